"""One set of tests for both schedulers: the same order, ids, statuses and outputs."""

import ctypes
import itertools
import shutil
import subprocess
import threading
from pathlib import Path

import needs
import numpy as np
import pytest
from support import lookup, wait_for

from execnet_bench import ModelError, Priority
from execnet_bench.schedule import arrivals
from execnet_bench.schedule.dispatch import Dispatched
from execnet_bench.schedule.engine import NativeCalls, Outcome
from execnet_bench.schedule.interface import Arrivals, Plan
from execnet_bench.schedule.native_scheduler import NativeScheduler
from execnet_bench.schedule.open_loop import OpenLoop
from execnet_bench.schedule.traffic import Traffic
from execnet_bench.stats.samples import Samples
from execnet_bench.support import clock

FUNCTION = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int32, ctypes.POINTER(ctypes.c_int64))
MODES = pytest.mark.parametrize("mode", ["pool", "futures"])


class Network:
    """Its inference is a Python function of the input set, which either scheduler can call."""

    ids = itertools.count()

    def __init__(self, work, workers):
        self.id, self.work, self.outputs = next(self.ids), work, {}
        self.held, self._handles = {}, itertools.count(1)
        self.functions = FUNCTION(self._run), FUNCTION(self._keep)
        self.memories = [Memory(self, worker) for worker in range(workers)]

    def _hold(self, value):
        self.held[handle := next(self._handles)] = value
        return handle

    def _run(self, context, input_set, times):
        times[0] = clock.now_ns()
        try:
            self.outputs[context] = self.work(input_set)
        except Exception as error:
            return self._hold(error)
        finally:
            times[1] = clock.now_ns()

    def _keep(self, context, _input_set, size):
        size[0] = 8
        return self._hold(self.outputs[context])


class Memory:
    def __init__(self, network, worker):
        self.network_id, self._network, self._worker = network.id, network, worker

    def execute(self, request):
        start = clock.now_ns()
        outputs = self._network.work(request.input_set)
        return Outcome(start, clock.now_ns(), outputs if request.keep_outputs else None)

    def native_calls(self):
        run, keep = (ctypes.cast(each, ctypes.c_void_p).value for each in self._network.functions)
        held = self._network.held
        return NativeCalls(run, keep, self._worker + 1, held.get, held.pop, held.pop)


@pytest.fixture(params=["python", "native"])
def carry_out(request):
    assert request.param == "python" or needs.native_scheduler()

    def run(mode, plan, *traffic, stop=None):
        in_python = OpenLoop if plan.arrivals else Dispatched
        kind = in_python if request.param == "python" else NativeScheduler
        scheduler = kind(mode, traffic, id, stop or threading.Event())
        try:
            return scheduler.run(plan)
        finally:
            scheduler.close()
            assert not any(each.memories[0]._network.held for each in traffic), "every result has been freed"

    return run


def traffic(workers, work=int, *, cap=1000, queued=False, **details):
    return Traffic(Network(work, workers).memories, Samples(cap=cap, queued=queued), **details)


def requests(count, in_flight):
    return Plan(count=count, in_flight=in_flight, as_requests=True)


def failing_on(*bad):
    def work(input_set):
        if input_set in bad:
            raise ModelError(f"set {input_set} is bad")
        return input_set

    return work


@MODES
def test_all_that_are_in_flight_run_at_once(carry_out, mode):
    together = threading.Barrier(4, timeout=60)
    carry_out(mode, requests(12, 4), each := traffic(4, lambda _: together.wait()))
    assert sorted(each.samples.rows["id"]) == list(range(12))
    assert set(each.samples.rows["worker"]) == {0, 1, 2, 3}
    assert each.samples.failed == 0


@MODES
def test_none_is_lost_past_the_cap_on_rows_or_the_end_of_a_ring(carry_out, mode):
    carry_out(mode, requests(36_000, 1), each := traffic(1, cap=100, order=[0, 1, 2]))
    assert list(each.samples.count_by_set) == [12_000] * 3
    assert list(each.samples.rows["id"]) == list(range(100))


def test_completions_come_in_the_order_in_which_they_ended(carry_out):
    third_has_started = threading.Event()

    def work(input_set):
        return third_has_started.wait(60) if input_set == 0 else input_set == 2 and third_has_started.set()

    carry_out("pool", requests(3, 2), each := traffic(2, work, order=[0, 1, 2]))
    assert each.samples.rows["id"][0] == 1


def test_after_three_jobs_the_next_queue_down_gets_one(carry_out):
    ran = []
    networks = [traffic(1, lambda _, level=level: ran.append(level.name[0]), priority=level) for level in Priority]
    carry_out("pool", requests(16, 16), *reversed(networks))
    assert "".join(ran) == "HHHMHHHMHHHMHHHLHHHMHMMLMMMLMMMLMMMLMLLLLLLLLLLL"


def test_futures_give_each_network_lanes_of_its_own(carry_out):
    together = threading.Barrier(4, timeout=60)
    networks = [traffic(2, lambda _: together.wait()) for _ in range(2)]
    carry_out("futures", requests(4, 2), *networks)
    assert [set(each.samples.rows["worker"]) for each in networks] == [{0, 1}, {2, 3}]


@MODES
def test_outputs_belong_to_their_own_inference(carry_out, mode):
    kept = {}

    def keep(ticket, outputs):
        kept[ticket.id] = outputs
        return ticket.id

    each = traffic(3, lambda input_set: input_set + 100, order=range(7), keep=keep, keep_first=40)
    carry_out(mode, requests(50, 3), each)
    assert kept == {number: number % 7 + 100 for number in range(40)}
    assert all(row["output"] == (row["id"] if row["id"] < 40 else -1) for row in each.samples.rows)


@MODES
def test_a_failed_request_is_a_row_and_the_rest_go_on(carry_out, mode):
    carry_out(mode, requests(9, 1), each := traffic(1, failing_on(1), order=[0, 1, 2]))
    assert list(each.samples.rows["failed"]) == [0, 1, 0] * 3
    assert str(each.first_error) == "set 1 is bad"


def test_when_every_set_has_failed_no_more_are_tried(carry_out):
    carry_out("pool", requests(10**9, 1), each := traffic(1, failing_on(0, 1), order=[0, 1]))
    assert each.samples.failed == 2


@pytest.mark.parametrize("plan", [Plan(in_flight=4), Plan(arrivals=Arrivals("constant", 1000))], ids=["closed", "open"])
def test_a_failure_ends_a_measurement(carry_out, plan):
    with pytest.raises(ModelError, match="set 2 is bad"):
        carry_out("pool", plan, traffic(2, failing_on(2), order=[0, 1, 2]))


@MODES
def test_a_fault_in_keeping_outputs_reaches_the_caller(carry_out, mode):
    with pytest.raises(ZeroDivisionError):
        carry_out(mode, requests(10**9, 3), traffic(3, keep=lambda *_: 1 / 0))


@pytest.mark.parametrize("plan", [Plan(in_flight=4), Plan(arrivals=Arrivals("poisson", 500))], ids=["closed", "open"])
def test_a_stop_ends_an_endless_plan_with_what_it_has(carry_out, plan):
    stop, turns = threading.Event(), itertools.count()
    carry_out("pool", plan, each := traffic(2, lambda _: next(turns) == 20 and stop.set()), stop=stop)
    assert each.samples.count > 20


@pytest.mark.parametrize(
    ("mode", "plan"),
    [
        ("pool", requests(60, 3)),
        ("futures", requests(60, 3)),
        ("pool", Plan(count=60, arrivals=Arrivals("constant", 1e6))),
    ],
)
def test_a_stream_takes_its_steps_one_after_another(carry_out, mode, plan):
    carry_out(mode, plan, each := traffic(3, streams=3, order=[0, 1, 2, 3]))
    for stream in range(3):
        rows = np.sort(each.samples.rows[each.samples.rows["stream"] == stream], order="id")
        assert list(rows["input_set"]) == [0, 1, 2, 3] * 5
        assert (rows["start"][1:] >= rows["end"][:-1]).all()


@pytest.mark.parametrize("kind", ["constant", "poisson"])
def test_requests_are_due_as_planned_and_never_start_early(carry_out, kind):
    plan, networks = Plan(count=30, arrivals=Arrivals(kind, 2000, 7)), [traffic(2, queued=True) for _ in range(2)]
    assert carry_out("pool", plan, *networks) == "done"
    offsets, indexes = map(np.concatenate, zip(*arrivals.planned_arrivals(plan, 2), strict=True))
    for index, each in enumerate(networks):
        rows = np.sort(each.samples.rows, order="id")
        assert list(rows["scheduled"] - rows["scheduled"][0]) == list(offsets[indexes == index])
        assert len(rows) == 30
        assert (rows["scheduled"] <= rows["issued"]).all()
        assert (rows["issued"] <= rows["start"]).all()


def test_overload_ends_at_a_bounded_backlog(carry_out, monkeypatch):
    monkeypatch.setattr(arrivals, "MAX_BACKLOG", 50)

    def work(_input_set):  # until far more than that are due
        began = clock.now_ns()
        wait_for(lambda: clock.seconds_since(began) > 0.01)

    assert carry_out("pool", Plan(arrivals=Arrivals("constant", 1e6)), each := traffic(1, work)) == "overloaded"
    assert each.samples.count < each.next_id < 60


def test_arrivals_of_a_plan_that_ends_by_time_are_all_within_it():
    chunks = arrivals.planned_arrivals(Plan(seconds=1, arrivals=Arrivals("constant", 10_000)), 3)
    offsets, indexes = map(np.concatenate, zip(*chunks, strict=True))
    assert list(np.bincount(indexes)) == [10_000] * 3
    assert (np.diff(offsets) >= 0).all()


@pytest.mark.parametrize(("mode", "workers"), [("sync", 1), ("pool", 2), ("futures", 5)])
def test_in_python_a_stream_also_has_its_own_state(mode, workers):
    states = []

    class Stateful(Memory):
        def execute(self, request):
            request.state.append(request.input_set)
            return Outcome(1, 2)

    memories = [Stateful(Network(int, 0), 0)] * workers
    each = Traffic(
        memories, Samples(), [0, 1, 2, 3], streams=5, steps=4, new_state=lambda: states.append([]) or states[-1]
    )
    scheduler = Dispatched(mode, [each], id, threading.Event())
    scheduler.run(requests(40, 5 if workers > 1 else 1))
    scheduler.close()
    assert states == [[0, 1, 2, 3]] * 10


@pytest.mark.parametrize("flags", ["-P 2", "--simultaneous-iterations 3"])
def test_a_real_model_gives_the_same_rows_and_outputs_on_both(cli, flags):
    needs.native_scheduler()
    Path("x.json").write_text('[{"index": [0]}, {"index": [9]}, {"index": [1]}]')

    def inferences(engine):
        run = cli("run", lookup(), flags, "-d x.json -I 30 --json - --engine", engine).json["runs"][0]
        assert run["scheduler"] == engine
        rows = zip(*(run["samples"][column] for column in ("id", "input_set", "status", "output")), strict=True)
        return sorted((*row, output >= 0 and run["outputs"][output][0]["values"]) for *row, output in rows)

    assert inferences("native") == inferences("python")


@needs.linux
@pytest.mark.parametrize("sanitizers", ["thread", "address,leak,undefined"])
def test_the_native_scheduler_is_clean_under_the_sanitizers(sanitizers):
    build = [needs.program("gcc"), "-O1", "-g", "-std=c11", "-Wall", "-Werror", "-pthread", f"-fsanitize={sanitizers}"]
    source = ["-I", needs.ROOT / "execnet/schedule", Path(__file__).with_name("stress.c")]
    subprocess.run([*build, "-fno-sanitize-recover", *source, "-o", "stress"], check=True)
    # The sanitizers' runtimes need fewer random address bits than recent kernels use.
    unrandomized = ["setarch", "-R"] if shutil.which("setarch") else []
    done = subprocess.run([*unrandomized, "./stress"], capture_output=True, text=True, timeout=200)
    assert done.stderr == ""
    assert done.stdout == "ok\n"
