import threading

import pytest

from execnet_bench import AsyncCallbackManager, Priority, Status, Threadpool
from execnet_bench.schedule.engine import Outcome, Request

LEVELS = {"H": Priority.HIGH, "M": Priority.MEDIUM, "L": Priority.LOW}


class Memory:
    """A request's state is what it does."""

    def __init__(self, network_id=0):
        self.network_id = network_id
        self.threads = set()

    def execute(self, request):
        self.threads.add(threading.current_thread())
        return Outcome(1, 2, request.state())


def submit(pool, manager, work, priority=Priority.MEDIUM, network=0):
    pool.schedule(network, Request(state=work), priority, manager.get_new_callback())


@pytest.mark.parametrize(
    ("queued", "order"),
    [
        ("L" * 4 + "M" * 9 + "H" * 30, "HHHMHHHMHHHMHHHL" * 2),
        ("L" * 4 + "H" * 9, "HHHL" * 3),
        ("L" * 4 + "M" * 9, "MMML" * 3),
        ("M" * 9 + "H" * 30, "HHHMHHHMHHHMHHH" * 2),
    ],
)
def test_priorities_expire_after_three_turns(queued, order):
    manager = AsyncCallbackManager()
    with Threadpool(1) as pool:
        pool.load_working_memories([Memory()])
        with pool.held():
            for letter in queued:
                submit(pool, manager, lambda letter=letter: letter, LEVELS[letter])
    assert "".join(manager.get_notified_callback().outputs for _ in queued).startswith(order)


def test_jobs_queued_for_an_unloaded_network_still_run():
    manager, release = AsyncCallbackManager(), threading.Event()
    with Threadpool(1) as pool:
        pool.load_working_memories([Memory()])
        for _ in range(3):
            submit(pool, manager, release.wait)
        pool.unload_working_memories(0)
        with pytest.raises(LookupError):
            pool.schedule(0, Request(), Priority.LOW, None)
        release.set()
    assert [manager.get_notified_callback().status for _ in range(3)] == [Status.SUCCESS] * 3


def test_a_failure_reaches_its_callback_and_the_worker_lives_on():
    manager = AsyncCallbackManager()
    with Threadpool(1) as pool:
        pool.load_working_memories([Memory()])
        submit(pool, manager, lambda: 1 / 0)
        submit(pool, manager, lambda: "fine")
        failed, after = manager.get_notified_callback(), manager.get_notified_callback()
    assert (failed.inference_id, failed.status, type(failed.error)) == (0, Status.FAILURE, ZeroDivisionError)
    assert (after.status, after.outputs, after.start_ns, after.end_ns) == (Status.SUCCESS, "fine", 1, 2)


def test_callbacks_come_in_completion_order():
    manager, release = AsyncCallbackManager(), threading.Event()
    with Threadpool(2) as pool:
        pool.load_working_memories([Memory(), Memory()])
        submit(pool, manager, release.wait)
        submit(pool, manager, int)
        assert manager.get_notified_callback().inference_id == 1
        release.set()
        assert manager.get_notified_callback().inference_id == 0
    with pytest.raises(LookupError):
        manager.get_notified_callback()


def test_each_worker_keeps_to_its_own_memory_of_each_network():
    manager, together = AsyncCallbackManager(), threading.Barrier(2)
    networks = [[Memory(network), Memory(network)] for network in range(2)]
    with Threadpool(2) as pool:
        for network in map(pool.load_working_memories, networks):
            for _ in range(6):
                submit(pool, manager, together.wait, network=network)
    (first, second), (third, fourth) = networks
    assert first.threads == third.threads != second.threads == fourth.threads
    assert len(first.threads) == len(second.threads) == 1


def test_misuse_raises_in_the_caller():
    with Threadpool(2) as pool:
        for memories in ([], [Memory()], [Memory(0), Memory(1)]):
            with pytest.raises(ValueError, match="working memories"):
                pool.load_working_memories(memories)
        with pytest.raises(LookupError):
            pool.unload_working_memories(7)
        pool.load_working_memories([Memory(), Memory()])
        pool.terminate()
        with pytest.raises(RuntimeError, match="terminated"):
            pool.schedule(0, Request(), Priority.LOW, None)
