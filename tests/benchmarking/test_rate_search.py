"""The search for a rate, on simulated machines."""

import numpy as np
import pytest
from simulate_rate_search import Machine, score

from execnet_bench.benchmarking import queue_replay, rate_search


@pytest.fixture(autouse=True)
def few_replays(monkeypatch):
    monkeypatch.setattr(queue_replay, "_MOST_RUNS", 5)


def searched(machine, trial=None):
    machine.start(0)
    return rate_search.highest_rate(1e3 / machine.service_ms, machine.limits, 1, trial or machine.run)


@pytest.mark.parametrize(("workers", "latencies"), [(1, [4, 6, 5, 1]), (2, [4, 3, 2, 1])])
def test_a_request_waits_for_the_first_free_worker(workers, latencies):
    arrivals, services = np.array([0.0, 1, 3, 20]), np.array([4.0, 3, 1, 1])
    assert queue_replay.latencies_in_queue(arrivals, services, workers).tolist() == latencies


def test_a_new_run_on_a_drifting_machine_holds_the_rate_and_breaks_well_above_it():
    held, broke, seconds = score(Machine(drift=0.1), 20)
    assert held >= 0.9
    assert broke >= 0.7
    assert seconds < 40


def test_the_answer_is_lower_where_the_speed_has_varied():
    assert searched(Machine(drift=0.15, memory=3)) < 0.9 * searched(Machine())


@pytest.mark.parametrize("stalled", [0, 1, 2])
def test_one_stall_does_not_lower_the_rate(stalled):
    machine, tried = Machine(), []

    def trial(rate):
        machine.stalls_a_minute = 100 if len(tried) == stalled else 0
        tried.append(machine.run(rate))
        return tried[-1]

    found = searched(machine, trial)
    assert not tried[stalled].held
    assert found > 0.75 * searched(Machine())


@pytest.mark.parametrize("highest", [30, 110])
def test_real_failures_outweigh_a_replay_that_sees_no_trouble(highest):
    machine = Machine()
    found = searched(machine, lambda rate: machine.run(rate)._replace(held=rate <= highest))
    assert highest / 1.5 < found <= highest


def test_no_rate_is_found_for_a_model_that_is_slower_than_the_limit():
    assert searched(Machine(limit="p99<3ms")) is None


def test_a_search_that_cannot_settle_ends_on_a_trial_that_held():
    machine, verdicts = Machine(), iter([True, False, False, False, False, False, False, True])
    assert searched(machine, lambda rate: machine.run(rate)._replace(held=next(verdicts)))
    assert not list(verdicts)
