"""Whether two models give the same answers. A limit fails if it judged nothing."""

from pathlib import Path

import numpy as np
import pytest
from graphs import Builder
from hypothesis import given, settings
from hypothesis import strategies as st
from support import floats, giving, scaling

import execnet_bench as execnet
from execnet_bench.comparing import agreement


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


@pytest.mark.parametrize(("after", "held"), [(0.0001, False), (-0.9, False), (0.900001, True)])
def test_a_cosine_does_not_vouch_for_a_single_number(after, held):
    sides = [[{"score": np.array([[value]], np.float32)}] for value in (0.9, after)]
    result, judging = execnet.Result().case("m"), execnet.Settings.of(min_cosine=0.99).judging
    agreement.judge(result, agreement.agreement(*sides, {}), judging, sides[1])
    assert [check.held for check in result.checks] == [held]


def test_the_steps_that_an_accuracy_limit_leaves_out_are_named(cli, fake):
    done = cli("compare", scaling(), scaling(name="new.onnx"), "--feed y=x --max-abs-error 0")
    assert "Any step after the second was not checked" in done.err


LIMITS = ["--min-cosine 0.999", "--max-abs-error 0.001", "--min-top1-agreement 99%"]


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("values", [floats(np.nan, np.nan), floats(np.inf, np.inf), floats()], ids=str)
def test_outputs_without_a_finite_value_fail_every_accuracy_limit(cli, fake, limit, values):
    done = cli("compare", giving("a.onnx", y=values), giving("b.onnx", y=values), limit)
    assert done.code == 1
    assert "no finite value was compared" in done.out


def test_an_output_that_could_not_be_judged_is_named(cli, fake):
    both = {"y": floats(1, 2), "broken": floats(np.nan), "score": floats(3)}
    done = cli("compare", giving("a.onnx", **both), giving("b.onnx", **both, extra=floats(1)), LIMITS[2])
    assert done.code == 0
    for name in ("broken", "score", "extra"):
        assert any(f"'{name}'" in line and "was not checked" in line for line in done.err.splitlines())


def test_rows_of_nan_do_not_count_as_agreeing(cli, fake):
    rows = [[np.nan, np.nan]] * 199
    sides = giving("a.onnx", y=floats(*rows, [0, 1])), giving("b.onnx", y=floats(*rows, [1, 0]))
    assert cli("compare", *sides, LIMITS[2]).code == 1


def test_without_limits_a_lost_output_or_a_new_nan_draws_a_warning(cli, fake):
    done = cli("compare", giving("a.onnx", y=floats(1), z=floats(1)), giving("b.onnx", y=floats(np.nan)))
    assert done.code == 0
    assert "output-not-compared" in done.notices
    assert "not-finite" in done.notices


def test_input_sets_beyond_the_end_of_a_sequence_are_named(cli, fake):
    flags = "--feed next_state=state --input-sets 10 --steps 4 --min-cosine 0.9"
    assert "6 input sets was not checked" in cli("compare example:stream example:stream", flags).err


def difference_of(path, first, second, minuend):
    graph = Builder()
    names = [graph.input(first, [3]), graph.input(second, [3])]
    graph.output("y", graph.node("Sub", minuend, next(name for name in names if name != minuend)), [3])
    return graph.save(Path(path))


def test_inputs_of_equal_names_stay_paired(cli, fake):
    baseline = difference_of("old.onnx", "a", "b", "a")
    assert cli("compare", baseline, difference_of("wrong.onnx", "c", "a", "c"), "--max-abs-error 0").code == 1
    done = cli("compare", baseline, difference_of("right.onnx", "c", "a", "a"), "--max-abs-error 0 --json -")
    assert done.code == 0
    assert done.json["comparisons"][0]["paired_inputs"] == {"b": "c"}
    assert "paired-by-order" in done.notices


def test_renamed_inputs_of_one_shape_are_not_guessed(cli, fake):
    models = difference_of("old.onnx", "a", "b", "a"), difference_of("new.onnx", "d", "c", "c")
    cli("compare", *models).refused(2, "--pair a=d --pair b=c")
    assert cli("compare", *models, "--pair a=c --pair b=d --max-abs-error 0").code == 0


def test_renamed_inputs_are_paired_by_role_and_outputs_by_value(cli, fake):
    for path, names in (("old.onnx", ("input_ids", "attention_mask")), ("new.onnx", ("mask", "tokens"))):
        graph = Builder()
        for name in names:
            graph.output(f"{name}_out", graph.input(name, [1, 8], np.int64), [1, 8], np.int64)
        graph.save(Path(path))
    done = cli("compare old.onnx new.onnx --max-abs-error 0 --json -")
    assert done.code == 0
    assert done.json["comparisons"][0]["paired_inputs"] == {"input_ids": "tokens", "attention_mask": "mask"}
    assert "paired-by-order" not in done.notices


def test_a_few_bad_rows_are_shown(cli, fake):
    rows = np.ones((1000, 8), np.float32)
    negated = np.concatenate([-rows[:4], rows[4:]])
    done = cli("compare", giving("a.onnx", y=rows), giving("b.onnx", y=negated), "--min-cosine 0.99")
    assert done.code == 0
    assert "worst row -1" in done.out
    assert "bad-row" in done.notices


def harm(outputs, kind, draw):
    """Changes the outputs, and returns the limits that must see it."""
    name = str(draw.choice(list(outputs)))
    value, row = outputs[name].copy(), draw.integers(len(outputs[name]))
    must_see = LIMITS
    if kind == "one value":
        value[row, draw.integers(value.shape[1])] += 0.01
        must_see = LIMITS[1:2]
    elif kind == "scaled":
        value *= 1.5
        must_see = LIMITS[1:2]
    elif kind == "negated row":
        value[row] *= -1
    elif kind in ("nan", "inf"):
        value[row, draw.integers(value.shape[1])] = float(kind)
    elif kind == "type":
        value = value.astype(str).astype(object) if draw.random() < 0.5 else np.zeros(value.shape, np.int64)
    elif kind == "swapped":
        outputs["a"], outputs["b"] = outputs["b"], outputs["a"]
        return LIMITS[:2]
    elif kind == "lost":
        del outputs[name]
        return LIMITS
    else:
        shapes = {"flat": value.ravel(), "short": value[1:], "empty": value[:0], "extra axis": value[None]}
        value = (shapes | {"all nan": value * np.nan, "zeros": value * 0})[kind]
        must_see = LIMITS[:2] if kind == "zeros" else LIMITS
    outputs[name] = value
    return LIMITS[:2] if kind == "type" else must_see


HARMS = ["one value", "scaled", "negated row", "nan", "inf", "type", "swapped", "lost"]
HARMS += ["flat", "short", "empty", "extra axis", "all nan", "zeros"]


@pytest.mark.parametrize("kind", HARMS)
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32))
def test_no_accuracy_check_that_should_see_a_harmful_change_passes(cli, fake, monkeypatch, kind, seed):
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 0)
    draw = np.random.default_rng(seed)
    shape = draw.integers(2, 6, 2)
    outputs = {name: draw.normal(size=shape).astype(np.float32) for name in "ab"}
    np.savez("golden.npz", **outputs)
    baseline = giving("old.onnx", **outputs)
    must_see = harm(outputs, kind, draw)
    candidate = giving("new.onnx", **outputs)
    for limit in must_see:
        assert cli("compare", baseline, candidate, limit).code == 1, limit
    assert cli("compare", baseline, baseline, *LIMITS).code == 4, "the limits hold, and nothing was timed"
    # A file may hold one sample without its batch axis, so --expect allows that axis.
    assert cli("run", candidate, "--expect golden.npz").code in ((0,) if kind == "extra axis" else (1, 2))


def test_the_mean_error_is_over_all_values(cli, fake):
    Path("x.json").write_text('[{"x": [0, 0, 9]}, {"x": [1, 2, 3]}]')
    done = cli("compare", scaling(2, name="a.onnx"), scaling(3, name="b.onnx"), "-d x.json --json r.json")
    (found,) = execnet.load_result("r.json").comparisons[0].agreement
    assert found.mean_value_error == 2.5
    assert found.mean_abs_error == 6, "the saved field keeps its meaning"
    assert " 2.5 " in done.out


def test_each_row_counts_the_same_in_the_top1_agreement():
    right = np.tile(np.float32([0.9, 0.1]), (91, 1))
    baseline, candidate = [{"y": right[:1]}, {"y": right}], [{"y": right[:1, ::-1]}, {"y": right}]
    assert agreement.agreement(baseline, candidate, {})[0].top1_agreement == pytest.approx(91 / 92)
