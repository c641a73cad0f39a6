"""Breaks that the ordinary generated inputs cannot show."""

from pathlib import Path

import numpy as np
import pytest
from graphs import Builder
from support import commit, git

WEIGHTS, UNRELATED = np.random.default_rng(0).normal(0, 0.25, (2, 16, 64)).astype(np.float32)
ROUNDED = np.round(WEIGHTS * 64) / 64


@pytest.fixture
def gate(cli, fake):
    """Gates `make(**new)` against `make()`, and gives the exit code and the headline."""
    fake.cost = lambda _: 10

    def run(make, flags="", **new):
        if not Path(".git").exists():
            git("init", "-b", "main")
            assert cli("gate --init", make(), flags).code == 0
            commit()
            git("switch", "-c", "change")
        make(**new)
        done = cli("gate")
        return done.code, done.out.splitlines()[0]

    return run


def saved(graph, result):
    graph.output("y", result)
    return graph.save(Path("m.onnx"))


def encoder(weights=WEIGHTS, *, reads_mask=True, fill=0.0):
    graph = Builder()
    scores = graph.node("MatMul", graph.input("x", [1, 16]), weights)
    mask = graph.input("attention_mask", [1, 64], bool)
    return saved(graph, graph.node("Where", mask, scores, np.float32(fill)) if reads_mask else scores)


def recurrent(weights=WEIGHTS, shares=(1, 1), order=("state_h", "state_c")):
    graph = Builder()
    total = graph.node("MatMul", graph.input("x", [1, 16]), weights)
    for name, share in zip(order, shares, strict=True):
        total = graph.node("Add", total, graph.node("Mul", graph.input(name, [1, 64]), np.float32(share)))
    return saved(graph, total)


def batched(weights=WEIGHTS, rows=-1):
    graph = Builder()
    return saved(
        graph, graph.node("MatMul", graph.node("Reshape", graph.input("x", ["batch", 16]), [rows, 16]), weights)
    )


def detector(weights=WEIGHTS, least=4):
    graph = Builder()
    scores = graph.node("Reshape", graph.node("MatMul", graph.input("x", [1, 16]), weights), [-1])
    return saved(graph, graph.node("Compress", scores, graph.node("Greater", scores, np.float32(least))))


def saturated(weights=WEIGHTS, least=4):
    graph = Builder()
    return saved(graph, graph.node("Max", graph.node("MatMul", graph.input("x", [1, 16]), weights), np.float32(least)))


@pytest.mark.parametrize(
    ("make", "change", "words"),
    [
        (encoder, {"reads_mask": False}, "no longer depends on 'attention_mask'"),
        (encoder, {"fill": np.nan}, "holds NaN or Inf with a padded mask"),
        (recurrent, {"shares": (1, 0)}, "no longer depends on 'state_c'"),
        (recurrent, {"shares": (-1, 1)}, "with a state that is not zero"),
        (recurrent, {"order": ("state_c", "state_h")}, "the inputs are in another order"),
        (batched, {"rows": 1}, "no longer runs with a batch of 2"),
        (detector, {"least": 1e6}, "is now empty on strong noise"),
        (saturated, {"weights": UNRELATED}, "on strong noise"),
    ],
)
def test_a_break_fails_and_rounded_weights_pass(gate, make, change, words):
    assert gate(make, weights=ROUNDED) == (0, "The gate passed: 1 case (1 passed).")
    code, headline = gate(make, **change)
    assert (code, words in headline) == (1, True), headline


@pytest.mark.parametrize(("make", "change"), [(encoder, {"reads_mask": False}), (batched, {"rows": 1})])
def test_such_a_break_can_be_accepted(cli, gate, make, change):
    assert gate(make, **change)[0] == 1
    assert cli("gate --accept m.onnx --reason intended").code == 0
    assert cli("gate").code == 0


def test_a_state_that_is_fed_back_must_still_count(gate):
    def make(share=0.1):
        return recurrent(shares=(share, 1))

    assert "no longer depends on 'state_h'" in gate(make, "--feed y=state_h", share=0)[1]


def test_a_larger_batch_that_is_baked_in_fails(gate):
    assert "no longer runs with a batch of 1" in gate(batched, "--dim batch=4", rows=4)[1]


def test_a_probe_that_the_baseline_cannot_run_does_not_count(gate):
    assert gate(lambda weights=WEIGHTS: batched(weights, rows=1), weights=ROUNDED)[0] == 0


def test_data_that_is_all_zeros_does_not_hide_unrelated_weights(gate):
    np.save("d.npy", np.zeros((4, 16), np.float32))
    assert gate(batched, "-d d.npy", weights=ROUNDED)[0] == 0
    assert gate(batched, weights=UNRELATED)[0] == 1


@pytest.mark.parametrize("flags", ["--outputs-may-change", "--max-abs-error 0.001"])
def test_other_values_for_a_probe_break_no_limit_of_the_users(gate, flags):
    assert gate(recurrent, flags, shares=(-1, 1))[0] == 0


@pytest.mark.parametrize("make", [detector, saturated])
def test_a_changed_model_whose_outputs_showed_nothing_does_not_pass(cli, gate, make):
    code, headline = gate(lambda weights=WEIGHTS: make(weights, least=1e6), weights=UNRELATED)
    assert (code, "The outputs of m.onnx could not be checked" in headline) == (4, True)
    assert cli("gate --outputs-may-change").code == 0
