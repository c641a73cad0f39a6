from pathlib import Path

import numpy as np
import pytest
from graphs import Builder, layers
from support import scaling

import execnet_bench as execnet
from execnet_bench.comparing import agreement, compare


def chain(count):
    """On the fake runtime, its time is in proportion to `count`."""
    return layers(Path(f"{count}.onnx"), count, 4, "rows")


@pytest.mark.parametrize(("count", "verdict", "code"), [(20, "same", 0), (21, "slower", 1), (19, "faster", 0)])
def test_verdicts_and_exit_codes(cli, fake, count, verdict, code):
    done = cli("compare", chain(20), chain(count), "--json -")
    (found,) = done.json["comparisons"]
    assert (found["verdict"], done.code) == (verdict, code)
    assert found["low"] < count / 20 < found["high"]
    assert found["rounds"] < 10, "it stops once it is decided"


@pytest.mark.parametrize(("flags", "code"), [("", 0), ("--strict", 4), ("--max-undetected 10%", 1)])
def test_a_noisy_runner_is_inconclusive(cli, fake, flags, code):
    fake.noise = 0.2
    done = cli("compare", chain(2), chain(2), "--budget 4s", flags)
    assert done.code == code
    assert "smallest change that could have been seen" in done.err


def test_sides_may_differ_in_an_option_alone(cli, fake):
    fake.cost = lambda inference: 1 / inference.threads
    done = cli("compare", chain(2), "--baseline threads=1 --candidate threads=2")
    assert done.out.startswith("The comparison passed")
    assert "\n2 threads=2 is faster than 2 threads=1: p50 -50" in done.out


def test_a_slowdown_on_a_rare_shape_does_not_hide(cli, fake):
    fake.cost = lambda inference: 1.2 if inference.name == "3" and len(inference.inputs["x"]) == 9 else 1
    done = cli("compare", chain(2), chain(3), "--dim rows=1:70%,4:25%,9:5% --json -")
    (found,) = done.json["comparisons"]
    assert done.code == 1
    assert found["ratio"] < 1.02
    assert [each["group"] for each in found["groups"] if each["verdict"] == "slower"] == ["rows=9"]


@pytest.mark.parametrize(
    ("flag", "code"),
    [("--max-abs-error 3.9", 1), ("--max-abs-error 4", 0), ("--min-cosine 0.5", 1), ("--min-top1-agreement 60%", 1)],
)
def test_wrong_answers_in_any_input_set_fail(cli, fake, flag, code):
    graph = Builder()
    graph.output("y", graph.node("Abs", graph.input("x", [3])), [3])
    Path("x.json").write_text('[{"x": [1, 2, 3]}, {"x": [-2, 0, 1]}]')
    assert cli("compare", scaling(1), graph.save(Path("abs.onnx")), "-d x.json --tolerance 900%", flag).code == code


def test_agreement_is_judged_on_what_the_postprocessing_returns(fake):
    Path("mine.py").write_text("def sign(inputs, outputs):\n    return outputs['y'] > 0\n")
    sides = scaling(2, name="a.onnx"), scaling(3, name="b.onnx")
    raw, signs = (execnet.compare(*sides, postprocess=each).comparisons[0] for each in (None, "mine.py:sign"))
    assert raw.agreement[0].max_abs_error > 0
    assert signs.agreement[0].max_abs_error == 0
    assert raw.representative is False


def test_models_that_take_different_inputs_are_not_comparable(cli, fake):
    cli("compare", scaling(), scaling(shape=[4], name="other.onnx")).refused(2, "cannot take the baseline's inputs")


@pytest.mark.parametrize(
    ("change", "verdict", "code"),
    [
        ({"ratio": 1.05}, "inconclusive", 0),
        ({"ratio": 1.3}, "slower", 1),
        ({"engine": "other"}, "slower", 1),
        ({"engine": "other", "ratio": 0.01}, "not_comparable", 2),
        ({"cpu": "other"}, "not_comparable", 2),
        ({"work": "x"}, "not_comparable", 2),
    ],
)
def test_saved_results_allow_for_drift(cli, brief, change, verdict, code):
    result = execnet.measure(scaling(), iterations=100)
    run = result.runs[0]
    run.summary.p50_ms, run.summary.intervals_ms = 1.0, {"p50": (0.999, 1.001)}
    result.save("a.json")
    run.summary.p50_ms = change.get("ratio", 2.0)
    run.workload_sha256 += change.get("work", "")
    run.engine = change.get("engine", run.engine)
    result.machine.cpu += change.get("cpu", "")
    result.save("b.json")
    done = cli("compare a.json b.json --json -")
    assert (done.json["comparisons"][0]["verdict"], done.code) == (verdict, code)


@pytest.mark.parametrize(
    "flags",
    [
        "example:encoder --dim sequence=4:90%,8:10% --metric throughput -P 2",
        "example:stream --feed next_state=state --steps 4 --streams 2 --period 1ms",
        "example:digits --metric cold",
    ],
)
def test_a_real_round_gives_a_ratio_for_each_kind_of_workload(cli, monkeypatch, flags):
    monkeypatch.setattr(compare, "MAX_ROUNDS", 1)
    (found,) = cli("compare", flags, "--candidate optimization-level=basic --json -").json["comparisons"]
    assert found["rounds"] == 1
    assert found["verdict"] == "inconclusive"
    assert np.isfinite(found["ratio"])


@pytest.mark.parametrize(("after", "held"), [(0.0001, False), (-0.9, False), (0.900001, True)])
def test_a_cosine_does_not_vouch_for_a_single_number(after, held):
    sides = [[{"score": np.array([[value]], np.float32)}] for value in (0.9, after)]
    result, judging = execnet.Result(), execnet.Settings.of(min_cosine=0.99).judging
    agreement.judge(result, "m", agreement.agreement(*sides), judging, sides[1])
    assert [check.held for check in result.checks] == [held]
