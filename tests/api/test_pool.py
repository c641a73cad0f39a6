"""Programs that use the pool as docs/python.md describes it, with no private name."""

from types import SimpleNamespace

import pytest

from execnet_bench import AsyncCallbackManager, Priority, Status, Threadpool


def callbacks_of(execute, requests):
    """The pool runs what is queued before it ends. So a callback that has not come by then never will."""
    manager = AsyncCallbackManager()
    with Threadpool(1) as pool:
        network = pool.load_working_memories([SimpleNamespace(network_id=7, execute=execute)])
        for request in requests:
            pool.schedule(network, request, Priority.MEDIUM, manager.get_new_callback())
    return [manager.get_notified_callback(timeout=0) for _ in requests]


@pytest.mark.parametrize("kind", [tuple, list])
def test_a_memory_may_return_a_plain_start_end_and_outputs(kind):
    done = callbacks_of(lambda request: kind([10, 20, request * 2]), [1, 2, 3])
    assert [(each.inference_id, each.outputs) for each in done] == [(0, 2), (1, 4), (2, 6)]
    assert {(each.status, each.start_ns, each.end_ns, each.error) for each in done} == {(Status.SUCCESS, 10, 20, None)}


@pytest.mark.parametrize("error", [ValueError(), MemoryError(), SystemExit(), KeyboardInterrupt()], ids=repr)
def test_whatever_a_memory_raises_reaches_its_callback(error):
    def execute(request):
        if request == "bad":
            raise error
        return 1, 2, request

    failed, after = callbacks_of(execute, ["bad", "good"])
    assert (failed.status, failed.error) == (Status.FAILURE, error)
    assert (after.status, after.outputs) == (Status.SUCCESS, "good")


@pytest.mark.parametrize("nonsense", [None, 3, (), (1,), tuple(range(9))], ids=repr)
def test_a_memory_that_returns_nonsense_fails_only_that_inference(nonsense):
    failed, after = callbacks_of(lambda request: request, [nonsense, (1, 2, "good")])
    assert failed.status == Status.FAILURE
    assert isinstance(failed.error, Exception)
    assert (after.status, after.outputs) == (Status.SUCCESS, "good")
