import json
from pathlib import Path

import numpy as np
import pytest
from graphs import layers
from support import scaling

from execnet_bench import Settings
from execnet_bench.comparing import compare
from execnet_bench.comparing.terms import Terms
from execnet_bench.measuring.subject import Subject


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


@pytest.mark.parametrize(
    ("flags", "code"),
    [("", 4), ("--max-undetected 10%", 1), ("--max-undetected 200%", 0), ("--max-undetected 200% --strict", 4)],
)
def test_a_noisy_runner_is_inconclusive(cli, fake, flags, code):
    fake.noise = 0.2
    done = cli("compare", chain(2), chain(2), "--budget 4s", flags)
    assert done.code == code
    assert "inconclusive" in done.notices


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


def test_models_that_take_different_inputs_are_not_comparable(cli, fake):
    cli("compare", scaling(), scaling(shape=[4], name="other.onnx")).refused(2, "cannot take the baseline's inputs")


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


def test_one_slow_shape_within_a_range_of_shapes_is_found(cli, fake):
    Path("x.json").write_text(json.dumps([{"x": [1] * length} for length in range(1, 21)]))
    fake.cost = lambda each: 3 if each.name == "new" and each.inputs["x"].size == 20 else 1
    done = cli("compare", scaling(shape=["n"], name="old.onnx"), scaling(shape=["n"], name="new.onnx"), "-d x.json")
    assert done.code == 1
    assert "Slower on n=16..20" in done.out


@pytest.mark.parametrize(("shares_inputs", "verdict"), [(True, "same"), (False, "slower")])
def test_the_caller_can_say_whether_the_sides_share_their_inputs(fake, shares_inputs, verdict):
    fake.cost = lambda inference: len(inference.inputs["x"])
    sides = [Subject.of(str(chain(2)), Settings.of(dim=f"rows={rows}", min_cosine=0.99)) for rows in (2, 3)]
    found = compare.compare(*sides, Terms(guards_outputs=True, shares_inputs=shares_inputs))
    (comparison,) = found.comparisons
    assert (comparison.verdict, bool(comparison.agreement)) == (verdict, shares_inputs)
    assert ("inputs from 2x4 to 3x4" in comparison.differences) != shares_inputs
    assert all(check.held for check in found.checks)


def test_an_inconclusive_comparison_passes_if_it_rules_out_a_large_slowdown(cli, fake):
    fake.noise = 0.04
    done = cli("compare", chain(2), chain(2), "--budget 8s --tolerance 0.1%")
    assert (done.code, "inconclusive" in done.notices) == (0, True)


def test_the_headline_says_that_the_outputs_differ_and_the_exit_code_stays(cli, fake):
    done = cli("compare", scaling(2, name="a.onnx"), scaling(2000, name="b.onnx"))
    assert done.code == 0
    assert "The outputs differ: 'y' is 1,000 times as large." in done.out.splitlines()[0]
    assert "differ" not in cli("compare a.onnx", scaling(2.01, name="b.onnx")).out.splitlines()[0]


def test_a_shape_is_named_by_its_sizes_where_an_exporter_made_the_names_up(cli, fake):
    fake.cost = lambda each: 2 if each.name == "new" and each.inputs["x"].shape[1] == 9 else 1
    sides = [scaling(shape=[2, "p2o.DynamicDimension.1"], name=name) for name in ("old.onnx", "new.onnx")]
    assert "Slower on 2x9 (" in cli("compare", *sides, "--dim p2o.DynamicDimension.1=4,9").out
