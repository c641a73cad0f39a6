"""`Pool`, as docs/python.md describes it."""

import asyncio
import gc
import itertools
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, Future, as_completed, wait
from contextlib import contextmanager
from pathlib import Path

import needs
import numpy as np
import pytest
from graphs import Builder
from onnx import TensorProto, helper
from support import floats, identity, lookup, looping, plain_run, scaling, wait_for

import execnet_bench as execnet
from execnet_bench import AsyncCallbackManager, ModelError, Pool, Priority, Status, UsageError
from execnet_bench.api import pool_jobs, pool_map
from execnet_bench.schedule.threadpool import Threadpool

X = floats(1, 2, 3)
PATIENCE = 60


def y(future):
    return future.result(PATIENCE).outputs["y"].tolist()


def workers_alive():
    return [thread for thread in threading.enumerate() if thread.name.startswith("execnet-worker")]


@pytest.fixture(autouse=True)
def leaves_no_thread():
    before = workers_alive()
    yield
    wait_for(lambda: set(workers_alive()) <= set(before))


@pytest.fixture(params=["python", "native", "litert"])
def doubling(request):
    """Makes a pool whose model doubles a row of any length."""
    if request.param == "litert":
        pytest.importorskip("ai_edge_litert", reason="LiteRT has no build for this Python")
        graph = pytest.importorskip("tflite_graphs").LiteBuilder()
        x = graph.input("x", [-1])
        graph.node("ADD", [x, x], graph.output("y", [-1]), "Add")
        return lambda: Pool(graph.save(Path("m.tflite")))
    if request.param == "native":
        needs.native_engine()
    return lambda: Pool(scaling(shape=["n"]), engine=request.param)


@contextmanager
def occupied(pool):
    """The pool's one worker is inside a callback until the block ends."""
    entered, released = threading.Event(), threading.Event()

    class Blocking:
        def notify(self, *_):
            entered.set()
            released.wait(PATIENCE)

    pool.submit(X, callback=Blocking())
    assert entered.wait(PATIENCE)
    try:
        yield released
    finally:
        released.set()


def test_a_future_has_the_outputs_the_times_and_the_worker(doubling):
    with doubling() as pool:
        futures = [pool.submit({"x": np.full(size % 4 + 1, size, "f")}) for size in range(40)]
        assert {type(each) for each in futures} == {Future}
        assert len(list(as_completed(futures, PATIENCE))) == 40
    assert [y(each) for each in futures] == [[2 * size] * (size % 4 + 1) for size in range(40)]
    for result in (each.result() for each in futures):
        assert isinstance(result, execnet.Inference)
        assert 0 < result.start_ns <= result.end_ns
        assert result.worker in (0, 1)


def test_map_keeps_the_order_and_copies_a_buffer_that_is_used_again(doubling):
    def refilled(buffer):
        for number in range(600):
            buffer[:] = number
            yield buffer[: 1 + number // 100]

    with doubling() as pool:
        results = list(pool.map(refilled(np.zeros(6, "f"))))
        assert list(pool.map([])) == []
    assert [each.outputs["y"].tolist() for each in results] == [[2 * n] * (1 + n // 100) for n in range(600)]


@pytest.mark.parametrize(
    "bad", [{"z": X}, {}, {"x": None}, "text", [[1], [2, 3]], np.ones((2, 2), "f"), object(), {1: X}]
)
def test_a_bad_input_fails_only_its_own_future(doubling, bad):
    with doubling() as pool:
        before, failed, after = pool.submit(X), pool.submit(bad), pool.submit([4, 5])
    assert isinstance(failed.exception(), UsageError)
    assert (y(before), y(after)) == ([2, 4, 6], [8, 10])


def test_a_failure_in_the_runtime_fails_only_its_own_future():
    with Pool(lookup(), 1) as pool:
        failed, after = pool.submit([5]), pool.submit([1])
        assert isinstance(pool.submit([0.5]).exception(), UsageError)
    assert isinstance(failed.exception(), ModelError)
    assert failed.exception().failure.node == "find"
    assert y(after) == [20]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_changing_an_array_after_submit_changes_nothing(dtype):
    array = np.ones(3, dtype)
    with Pool(identity(), 1) as pool, occupied(pool):
        futures = [pool.submit(array), pool.submit(array[None][0].data)]
        array[:] = 7
    assert [y(each) for each in futures] == [[1, 1, 1]] * 2


def masked():
    graph = Builder()
    ids, mask = (graph.input(name, ["batch", "length"], np.int64) for name in ("input_ids", "attention_mask"))
    product = graph.node("Cast", graph.node("Mul", ids, mask), to=1)
    graph.output("y", graph.node("Add", product, graph.input("bias", [1])))
    graph.output("ids", ids, dtype=np.int64)
    return graph.save(Path("m.onnx"))


def test_a_missing_input_is_an_error_unless_it_is_a_mask_or_has_a_fill():
    with Pool(masked()) as pool:
        assert y(pool.submit({"input_ids": [[3, 4]], "bias": [1]})) == [[4, 5]]
        assert "no value for 'bias'" in str(pool.submit({"input_ids": [[3, 4]]}).exception())
        assert "does not name" in str(pool.submit([[3, 4]]).exception())
        misspelt = pool.submit({"input_ids": [[3]], "bias": [1], "atention_mask": [[0]]})
        assert "Did you mean 'attention_mask'?" in str(misspelt.exception())
    with Pool(masked(), fill={"bias": 10}, output_name="y") as pool:
        assert y(pool.submit([[3, 4]])) == [[13, 14]]
        assert y(pool.submit({"input_ids": [[3]], "bias": [1]})) == [[4]]
        assert list(pool.submit([[3]]).result().outputs) == ["y"]


def test_strings_and_a_model_in_memory():
    with Pool(identity(["n"], object).read_bytes()) as pool:
        assert y(pool.submit(["a", "é"])) == ["a", "é"]
        assert [each.outputs["y"].tolist() for each in pool.map([np.array(["b"]), ["c"]])] == [["b"], ["c"]]


def test_a_map_may_be_given_bare_and_is_copied():
    graph = Builder()
    kind = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    counts = graph.input("counts", None, kind)
    graph.output("y", graph.node("DictVectorizer", counts, domain="ai.onnx.ml", string_vocabulary=["a", "b"]))
    given = {"b": 2.0}
    with Pool(graph.model()) as pool:
        futures = [pool.submit(given), pool.submit({"counts": given})]
        given["b"] = 5.0
    assert [y(each) for each in futures] == [[[0, 2]]] * 2


@needs.linux
def test_a_forked_child_is_refused_and_does_not_hang():
    program = f"""
import os
import execnet_bench as execnet
with execnet.Pool("{scaling()}", threads=1) as pool:
    if os.fork():
        os.wait()
    else:
        try:
            pool.submit([1, 2, 3])
        except RuntimeError as error:
            print(error, flush=True)
        pool.close()
        os._exit(0)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=PATIENCE)
    assert "Make a pool in each process" in done.stdout


def test_minilm_gives_what_a_plain_session_gives(minilm):
    ids = np.array([[101, 7592, 2088, 102]])
    (expected,) = plain_run(minilm, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})
    with Pool(minilm, fill={"token_type_ids": "zeros"}) as pool:
        np.testing.assert_allclose(pool.submit(ids).result().outputs["last_hidden_state"], expected, atol=1e-5)


def test_priorities_decide_the_order():
    order = []
    with Pool(scaling(), 1) as pool, occupied(pool):
        for level in (Priority.LOW, "medium", "high"):
            pool.submit(X, priority=level, callback=lambda _, level=level: order.append(level))
        with pytest.raises(UsageError, match="high, medium, low"):
            pool.submit(X, priority="urgent")
    assert order == ["high", "medium", Priority.LOW]


def test_a_managers_callback_hears_of_every_ending():
    manager = AsyncCallbackManager()
    with Pool(scaling(), 1) as pool, occupied(pool):
        good, bad, cancelled = (pool.submit(each, callback=manager.get_new_callback()) for each in (X, "bad", X))
        assert cancelled.cancel()
        with pytest.raises(UsageError, match="get_new_callback"):
            pool.submit(X, callback=manager)
    done = sorted((manager.get_notified_callback(0) for _ in range(3)), key=lambda each: each.inference_id)
    assert [each.status for each in done] == [Status.SUCCESS, Status.FAILURE, Status.FAILURE]
    assert (done[0].outputs, done[0].end_ns) == (good.result().outputs, good.result().end_ns)
    assert done[1].error is bad.exception()
    assert wait([good, bad, cancelled], 0).not_done == set()


@pytest.mark.parametrize("error", [ValueError, SystemExit])
def test_a_callback_that_raises_costs_no_worker(error, monkeypatch):
    def faulty(_future):
        raise error

    monkeypatch.setattr(sys, "excepthook", lambda *_: None)
    with Pool(scaling(), 1) as pool:
        pool.submit(X, callback=faulty)
        assert y(pool.submit(X)) == [2, 4, 6]


def test_asyncio_can_await_it():
    async def both(pool):
        return await asyncio.gather(*(asyncio.wrap_future(pool.submit(x)) for x in (X, "bad")), return_exceptions=True)

    with Pool(scaling()) as pool:
        good, bad = asyncio.run(both(pool))
    assert good.outputs["y"].tolist() == [2, 4, 6]
    assert isinstance(bad, UsageError)


def test_map_reads_an_endless_source_only_a_little_ahead():
    numbers = itertools.count()
    with Pool(scaling(shape=[1])) as pool:
        results = pool.map(floats(number) for number in numbers)
        assert [each.outputs["y"][0] for each in itertools.islice(results, 3000)] == list(range(0, 6000, 2))
        assert next(numbers) <= 3000 + 6 * pool_map.MAX_CHUNK


@pytest.mark.parametrize(("each_ns", "largest"), [(pool_map.CHUNK_NS, 1), (pool_map.CHUNK_NS // 8, 8)])
def test_a_chunk_holds_only_as_many_sets_as_run_in_a_moment(monkeypatch, each_ns, largest):
    sizes = []

    def queue(chunk):
        sizes.append(len(chunk.inputs))
        chunk.future.set_result([pool_jobs.Inference({}, n * each_ns, (n + 1) * each_ns, 0) for n in range(sizes[-1])])

    monkeypatch.setattr(pool_map.clock, "now_ns", lambda: 0)
    assert len(list(pool_map.in_order(iter(range(100)), lambda _: {}, queue, 2))) == 100
    assert (sizes[0], max(sizes)) == (1, largest)


@pytest.mark.parametrize(("bad", "error"), [([5], ModelError), ("text", UsageError), (None, ZeroDivisionError)])
def test_map_gives_every_result_before_a_failure(bad, error):
    def source():
        yield from [np.array([1])] * 50
        yield bad or 1 / 0
        yield [0]

    found = []
    with Pool(lookup()) as pool:
        with pytest.raises(error) as raised:
            found.extend(pool.map(source()))
        assert y(pool.submit([0])) == [10]
        with pytest.raises(UsageError, match="use submit"):
            pool.map({"index": [0]})
    assert len(found) == 50
    assert "input set 50" in raised.value.__notes__[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"iterations": 3}, "--iterations has no effect on a Pool"),
        ({"timeout": "1s"}, "--timeout has no effect"),
        ({"settings": execnet.Settings.of(feed="y=x")}, "--feed has no effect"),
        ({"allocator": "mimalloc"}, "Preload"),
        ({"workers": 0}, "at least one worker"),
        ({"workers": -1}, "Bad value"),
        ({"thread": 1}, "Did you mean"),
        ({"log_verbosity": 1}, "needs --log-severity verbose"),
        ({"fill": "z=1"}, "no input 'z'"),
    ],
)
def test_an_option_that_it_cannot_honour_is_refused(options, words):
    with pytest.raises(UsageError, match=words):
        Pool(scaling(), **options)


def test_the_number_of_workers():
    for options, count in (({}, 2), ({"workers": 3}, 3), ({"settings": execnet.Settings.of(workers=1)}, 1)):
        before = len(workers_alive())
        with Pool(scaling(), **options):
            assert len(workers_alive()) - before == count


def test_a_model_that_does_not_load_raises_at_once():
    graph = Builder()
    graph.output("y", graph.node("Unheard", graph.input("x", [1]), domain="nowhere"))
    with pytest.raises(ModelError, match="Unheard"):
        Pool(graph.model())
    with pytest.raises(UsageError, match=r"absent\.onnx"):
        Pool("absent.onnx")


def test_a_closed_pool_takes_nothing_more():
    with Pool(scaling()) as pool:
        unread = pool.map([X])
    pool.close()
    for use in (lambda: pool.submit(X), lambda: pool.submit("bad"), lambda: pool.map([X]), lambda: next(unread)):
        with pytest.raises(RuntimeError, match="closed"):
            use()


def test_a_callback_may_close_the_pool_and_cancel_the_rest():
    with Pool(scaling(), 1) as pool, occupied(pool):
        first, second = pool.submit(X, callback=lambda _: pool.close(cancel_futures=True)), pool.submit(X)
    assert y(first) == [2, 4, 6]
    assert wait([second], 0).done == {second}
    with pytest.raises(CancelledError):
        second.result()


@pytest.mark.parametrize("while_closing", [False, True])
def test_ctrl_c_stops_what_runs_and_cancels_what_waits(monkeypatch, while_closing):
    def interrupted_once(threads, *, wait=True, terminate=Threadpool.terminate):
        if wait:
            monkeypatch.setattr(Threadpool, "terminate", terminate)
            raise KeyboardInterrupt
        terminate(threads, wait=False)

    with pytest.raises(KeyboardInterrupt), Pool(looping(), 1) as pool:
        endless, waiting = pool.submit(2**62), pool.submit(1)
        wait_for(endless.running)
        if not while_closing:
            raise KeyboardInterrupt
        monkeypatch.setattr(Threadpool, "terminate", interrupted_once)
    assert "stopped" in str(endless.exception(0))
    assert waiting.cancelled()


def test_another_commands_time_out_leaves_the_pool_alone():
    from execnet_bench.runtimes.bound import open_networks

    before = open_networks()
    with Pool(scaling()):
        assert open_networks() == before


def test_a_pool_that_is_dropped_finishes_its_work_and_ends():
    future = Pool(scaling()).submit(X)
    gc.collect()
    assert y(future) == [2, 4, 6]


def test_a_pool_that_is_never_closed_finishes_its_work_at_exit():
    program = f"""
import sys
import execnet_bench as execnet
assert "numpy" not in sys.modules
pool = execnet.Pool("{looping()}", 1)
for _ in range(3):
    pool.submit(20_000, callback=lambda future: print(future.result().outputs["y"]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["1.0"] * 3, "")
