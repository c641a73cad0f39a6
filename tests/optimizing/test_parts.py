import math
import os
import signal
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execnet_bench.comparing.agreement import agreement
from execnet_bench.optimizing import crew, harm, steps
from execnet_bench.optimizing.crew import Call, Crew, OutOfTime
from execnet_bench.settings import Settings
from execnet_bench.support import clock

AWKWARD = st.sampled_from("a -'\"\\\n\t#{}é\u2028")


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 8))
def test_the_search_finds_the_most_that_hold(count, most, at_once):
    tried = []

    def holds(numbers):
        tried.extend(numbers)
        return [each <= most for each in numbers]

    assert harm.most_that_hold(count, holds, at_once) == min(count, most)
    assert len(set(tried)) == len(tried)
    assert set(tried) <= set(range(1, count + 1))


def test_a_search_without_time_claims_nothing():
    assert harm.most_that_hold(10, lambda numbers: [None] * len(numbers), 2) == 0


def test_few_probes_single_out_the_harmful_node_among_many():
    nodes, left = [f"n{number}" for number in range(100)], [24]

    def measure(groups):
        left[0] -= len(groups)
        return [None if left[0] < 0 else len(group) + 1000.0 * ("n37" in group) for group in groups]

    harms = harm.harm_by_group(nodes, measure, 24, 2)
    assert sorted(name for group in harms for name in group) == sorted(nodes)
    assert harm.by_worth(harms, dict.fromkeys(nodes, 1.0))[-1] == ("n37",)


def test_a_node_that_gains_more_may_harm_more():
    assert harm.by_worth({("a",): 1.0, ("b",): 2.0}, {"a": 1, "b": 10}) == [("b",), ("a",)]


@given(st.lists(st.text(AWKWARD, max_size=150), max_size=5), st.text(AWKWARD))
def test_names_stay_text_in_the_script(names, path):
    step, found = steps.Step("", "", quantizes=("MatMul",)), {}
    exec(steps.script([step], names, path, path), found)
    assert (found["keep"], found["source"]) == (names, path)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
def test_a_killed_process_costs_only_its_own_call():
    calls = [Call("", signal.raise_signal, (signal.SIGKILL,)), Call("", os.getpid, ()), Call("", os.getpid, ())]
    with Crew(Settings(), 1, reuses=True) as workers:
        killed, first, second = workers.map(calls, math.inf)
    assert "SIGKILL" in str(killed)
    assert first == second != os.getpid()


def test_a_call_that_hangs_is_ended_at_its_share_of_the_time(monkeypatch):
    now, shown = [0], []

    def watch(text):
        shown.append(text)
        now[0] += 10**9 * (text == "hanging")

    monkeypatch.setattr(clock, "now_ns", lambda: now[0])
    monkeypatch.setattr(crew.progress, "report", watch)
    calls = [Call("hanging", eval, (f"__import__({threading.__name__!r}).Event().wait()",)), Call("", abs, (-1,))]
    with Crew(Settings(), 1, reuses=False) as workers:
        hung, value = workers.map(calls, math.inf, seconds_each=3)
    assert (type(hung), value, shown.count("hanging")) == (OutOfTime, 1, 3)


@pytest.mark.parametrize(
    ("before", "after", "error"),
    [
        ([[3.0, 4.0]], [[3.3, 4.4]], 0.1),
        ([[2.0], [1e-9]], [[2.0], [1e-3]], 1e-3),
        ([[998, 5]], [[999, 5]], 0.5),
        ([["a", "b"]], [["a", "c"]], 0.5),
        ([[0.0, 0.0]], [[0.0, 0.0]], 0),
        (np.uint8([[200, 0]]), np.uint8([[198, 0]]), 0.01),
    ],
)
def test_the_relative_error_sees_scale_and_labels(before, after, error):
    sides = (
        [{"y": np.asarray(each, object if isinstance(each[0], str) else None)} for each in side]
        for side in (before, after)
    )
    assert agreement(*sides, {})[0].max_relative_error == pytest.approx(error, rel=1e-3)
