import threading

import pytest

from execnet_bench.schedule.dispatch import DISPATCHERS, keep_in_flight
from execnet_bench.schedule.engine import Outcome
from execnet_bench.schedule.traffic import Traffic
from execnet_bench.stats.samples import Samples


class Memory:
    network_id = 0

    def __init__(self, work):
        self._work = work

    def execute(self, request):
        self._work(request)
        return Outcome(1, 2)


def run(mode, workers, in_flight, count, work, **details):
    traffic = Traffic([Memory(work) for _ in range(workers)], Samples(cap=100), **details)
    dispatcher = DISPATCHERS[mode]([traffic], lambda _: None)
    keep_in_flight(dispatcher, [traffic], in_flight, count, lambda: False)
    dispatcher.close()
    return traffic.samples


@pytest.mark.parametrize("mode", ["pool", "futures"])
def test_all_that_are_in_flight_run_at_once(mode):
    together = threading.Barrier(4, timeout=60)
    samples = run(mode, 4, 4, 12, lambda _: together.wait())
    assert (samples.count, samples.failed, sorted(samples.rows["id"])) == (12, 0, list(range(12)))


@pytest.mark.parametrize(("mode", "workers"), [("sync", 1), ("pool", 3), ("futures", 3)])
def test_none_is_lost_past_the_cap_on_rows(mode, workers):
    samples = run(mode, workers, workers, 3000, id, order=[0, 1, 2])
    assert (samples.count, len(samples.rows), list(samples.count_by_set)) == (3000, 100, [1000] * 3)


@pytest.mark.parametrize(("mode", "workers"), [("sync", 1), ("pool", 3), ("futures", 3)])
def test_a_fault_in_keeping_outputs_reaches_the_caller(mode, workers, monkeypatch):
    monkeypatch.setattr(Traffic, "finish", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(mode, workers, workers, 10**9, id)


@pytest.mark.parametrize(("mode", "workers"), [("sync", 1), ("pool", 2), ("futures", 5)])
def test_a_stream_has_its_own_state_and_its_steps_in_order(mode, workers):
    states = []

    def new_state():
        states.append([])
        return states[-1]

    def step(request):
        request.state.append(request.input_set)

    run(mode, workers, 5 if workers > 1 else 1, 40, step, order=[0, 1, 2, 3], streams=5, steps=4, new_state=new_state)
    assert states == [[0, 1, 2, 3]] * 10
