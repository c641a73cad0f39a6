"""The real open loop on a simulated clock, with a one-worker pool that computes when each job would run."""

import threading

import pytest

from execnet_bench.schedule import dispatch, open_loop
from execnet_bench.schedule.engine import Outcome
from execnet_bench.schedule.interface import Arrivals, Plan
from execnet_bench.schedule.traffic import Traffic
from execnet_bench.stats.samples import Samples
from execnet_bench.stats.symptoms import lateness
from execnet_bench.support import clock

MS = 1_000_000


class World:
    def __init__(self, monkeypatch, service, oversleep=0):
        self.now = self.free_at = 1
        self.service, self.oversleep, self.jobs = service, oversleep, 0
        monkeypatch.setattr(clock, "now_ns", lambda: self.now)
        monkeypatch.setattr(clock, "sleep_until", lambda due: setattr(self, "now", due + oversleep))
        monkeypatch.setattr(dispatch, "Threadpool", lambda *_: self)

    def load_working_memories(self, _memories):
        return 0

    def schedule(self, _network, _request, _priority, callback):
        start = max(self.now, self.free_at)
        self.free_at, self.jobs = start + self.service(self.jobs), self.jobs + 1
        callback.notify(0, Outcome(start, self.free_at), None)

    def run(self, rate, arrival, count, **details):
        traffic = Traffic([None], Samples(queued=True, **details))
        open_loop.OpenLoop("pool", [traffic], id, threading.Event()).run(
            Plan(count=count, arrivals=Arrivals(arrival, rate))
        )
        return traffic.samples


@pytest.mark.parametrize("load", [0.5, 0.7])
def test_the_mean_wait_is_an_md1_queues(monkeypatch, load):
    samples = World(monkeypatch, lambda _: MS // 10).run(load * 10_000, "poisson", 60_000)
    assert samples.parts["queue wait"].mean == pytest.approx(load * MS / 10 / (2 * (1 - load)), rel=0.05)


def test_a_stall_is_charged_to_every_request_that_it_delays(monkeypatch):
    world = World(monkeypatch, lambda job: 35 * MS if job == 2 else MS)
    samples = world.run(100, "constant", 8, deadline_ns=10 * MS)
    assert list(samples.latencies(samples.rows) // MS) == [1, 1, 35, 26, 17, 8, 1, 1]
    assert (samples.missed, lateness(samples)) == (3, None)


def test_our_own_lateness_is_shown_apart_and_warned_about(monkeypatch):
    samples = World(monkeypatch, lambda _: MS, oversleep=2 * MS).run(100, "constant", 50)
    assert (samples.parts["our lateness"].max, samples.parts["service"].max, samples.latency.max) == (
        2 * MS,
        MS,
        3 * MS,
    )
    assert "requests late" in lateness(samples)


def test_overload_ends_at_a_bounded_backlog(monkeypatch):
    class Stuck:
        network_id = 0

        def execute(self, _request):
            release.wait()
            return Outcome(1, 2)

    def cancel_and_release(pool, cancel=dispatch.Threadpool.cancel_queued):
        cancel(pool)
        release.set()

    release = threading.Event()
    monkeypatch.setattr(open_loop.arrivals, "MAX_BACKLOG", 50)
    monkeypatch.setattr(dispatch.Threadpool, "cancel_queued", cancel_and_release)
    traffic = Traffic([Stuck()], Samples(queued=True))
    loop = open_loop.OpenLoop("pool", [traffic], id, threading.Event())
    ending = loop.run(Plan(arrivals=Arrivals("constant", 1e6)))
    loop.close()
    assert ending == "overloaded"
    assert traffic.next_id == 50
