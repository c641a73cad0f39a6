"""Each check accounts for what it was asked to cover, and fails if it judged nothing."""

import json
from pathlib import Path

import junitparser
import numpy as np
import pytest
from graphs import Builder
from hypothesis import given, settings
from hypothesis import strategies as st
from support import commit, git, scaling

import execnet_bench as execnet

LIMITS = ["--min-cosine 0.999", "--max-abs-error 0.001", "--min-top1-agreement 99%"]


def giving(path, **outputs):
    """A model with these outputs, whatever it is fed."""
    graph = Builder()
    graph.input("x", [1])
    for name, value in outputs.items():
        graph.output(name, graph.constant(value), np.shape(value), np.asarray(value).dtype)
    return graph.save(Path(path))


def floats(*values):
    return np.array(values, np.float32)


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


def test_a_candidate_that_newly_gives_nan_fails_the_starting_file(cli, fake):
    git("init", "-b", "main")
    cli("gate --init", scaling(2))
    commit()
    scaling(np.nan)
    assert cli("gate --junit gate.xml").code == 1
    (suite,) = junitparser.JUnitXml.fromfile("gate.xml")
    assert [case.name for case in suite if not case.is_passed] == ["finite outputs"]


def test_a_new_model_must_be_finite_on_every_input_set(cli, fake):
    Path("old").mkdir()
    Path("x.json").write_text('[{"x": [1, 1, 1]}, {"x": [3e38, 1, 1]}]')
    Path("execnet.toml").write_text(f'model = "{scaling()}"\nbaseline = "old"\ndata = "x.json"')
    assert cli("gate").code == 1


def test_without_limits_a_lost_output_or_a_new_nan_draws_a_warning(cli, fake):
    done = cli("compare", giving("a.onnx", y=floats(1), z=floats(1)), giving("b.onnx", y=floats(np.nan)))
    assert done.code == 0
    assert "'z' cannot be compared" in done.err
    assert "'y' holds NaN or Inf" in done.err


@pytest.mark.parametrize("command", ["run", "bench -I 2 --warmup 0"])
@pytest.mark.parametrize("names", [("boxes.npy", "scores.npy"), ("output_0.pb", "output_1.pb")])
def test_an_expected_output_that_the_model_has_lost_fails(cli, command, names):
    Path("golden").mkdir()
    whole = giving("m.onnx", boxes=floats(1), scores=floats(2))
    execnet.run(whole, write_outputs_to_file=[f"golden/{name}" for name in names])
    np.save("golden/x.npy", floats(0))
    assert cli(command, whole, "--expect golden").code == 0
    done = cli(command, giving("m.onnx", boxes=floats(1)), "--expect golden")
    assert done.code == 1
    assert "no such output" in done.out
    assert cli(command, "m.onnx --expect golden -o boxes").code == 0


def test_an_output_that_some_sets_have_no_value_for_is_named(cli):
    Path("y.json").write_text('[{"y": [1], "z": [2]}, {"y": [1]}]')
    done = cli("run", giving("m.onnx", y=floats(1), z=floats(2)), "--input-sets 2 --expect y.json")
    assert "'z' was not checked: --expect has no value for it in 1 of its 2 sets" in done.err


def test_expecting_nothing_but_nan_fails(cli):
    execnet.run(scaling(np.nan), write_outputs_to_file="y.npy")
    assert cli("run m.onnx --expect y.npy").code == 1


def test_input_sets_beyond_the_end_of_a_sequence_are_named(cli, fake):
    flags = "--feed next_state=state --input-sets 10 --steps 4 --min-cosine 0.9"
    assert "6 input sets was not checked" in cli("compare example:stream example:stream", flags).err


def test_a_tail_that_one_shape_is_too_rare_for_fails_at_once(cli, fake):
    fake.cost = lambda _: 4
    done = cli("compare", scaling(shape=["n"]), "m.onnx --dim n=1,2 --metric p99")
    assert done.code == 1
    assert fake.seconds < 30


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
    assert "'c' got the values of 'b'" in done.err


def test_a_few_bad_rows_are_shown(cli, fake):
    rows = np.ones((1000, 8), np.float32)
    negated = np.concatenate([-rows[:4], rows[4:]])
    done = cli("compare", giving("a.onnx", y=rows), giving("b.onnx", y=negated), "--min-cosine 0.99")
    assert done.code == 0
    assert "worst row -1" in done.out
    assert "worst row has a cosine of -1.0000" in done.err


def test_a_candidate_that_is_too_slow_for_a_tail_fails(cli, fake):
    fake.cost = lambda inference: 30 if inference.name == "b" else 1
    done = cli("compare", scaling(name="a.onnx"), scaling(name="b.onnx"), "--metric p99")
    assert done.code == 1
    assert "The median went from" in done.out


def test_a_limit_that_held_on_a_thin_tail_draws_a_warning(cli, fake):
    assert "too few inferences to trust p99" in cli("bench", scaling(), "-I 20 --require 'p99<1s'").err


def test_every_spelling_of_case_is_kept(cli, fake):
    cases = "".join(f'[[{key}]]\nname = "{key}"\n' for key in ("case", "Case", "cases"))
    Path("execnet.toml").write_text(f'model = "{scaling()}"\nrequire = "p50<1s"\niterations = 1\n{cases}')
    assert cli("gate --json -").json["cases"] == ["case", "Case", "cases"]


def test_a_second_gate_file_that_is_not_run_draws_a_warning(cli, fake):
    Path("execnet.toml").write_text(f'model = "{scaling()}"\nrequire = "p50<1s"\niterations = 1')
    Path("pyproject.toml").write_text('[tool.execnet]\nmodel = "other.onnx"')
    assert "pyproject.toml were not run" in cli("gate").err


@pytest.mark.parametrize(("text", "warns"), [("1", True), ("0.5", True), ('"100%"', False), ("0.02", False)])
def test_a_bare_tolerance_that_was_meant_as_a_percentage_draws_a_warning(cli, fake, text, warns):
    Path("execnet.toml").write_text(f'model = "{scaling()}"\nbaseline = "m.onnx"\ntolerance = {text}')
    assert (f'write "{text}%"' in cli("gate").err) == warns
    assert (f'write "{text}%"' in cli("compare m.onnx m.onnx --tolerance", text).err) == warns


@pytest.mark.parametrize(("strict_case", "code"), [("steady", 0), ("noisy", 4)])
def test_strict_applies_to_its_own_case(cli, fake, strict_case, code):
    fake.noise_of_threads = 0.5
    cases = [
        f'[[case]]\nname = "{name}"\nthreads = {threads}\nstrict = {json.dumps(name == strict_case)}\n'
        for name, threads in (("steady", 1), ("noisy", 2))
    ]
    scaling(2, name="old/m.onnx")
    Path("execnet.toml").write_text(f'model = "{scaling(3)}"\nbaseline = "old"\nbudget = "3s"\n{"".join(cases)}')
    assert cli("gate --json r.json").code == code
    assert cli("report r.json").code == code


def test_a_sweep_cannot_hide_another_results_regression(cli):
    execnet.Result(sweep=execnet.results.Sweep("latency", [])).save("sweep.json")
    execnet.Result(comparisons=[execnet.results.Comparison("a", "b", "p50", "slower")]).save("compare.json")
    cli("report sweep.json compare.json").refused(2, "one at a time")


@pytest.mark.parametrize("wrong", [2.0, np.nan])
def test_armnn_says_how_many_values_differ(cli, wrong):
    np.save("y.npy", np.concatenate([floats(wrong), np.ones(99_999, np.float32)]))
    done = cli("armnn -c CpuAcc -N -m", giving("m.onnx", y=np.ones(100_000, np.float32)), "-C y.npy")
    assert done.code == 0
    assert "1 of the 100,000 values of 'y' differ" in done.err


def test_armnn_says_that_its_own_output_is_no_reference(cli):
    assert "cannot fail" in cli("armnn -c CpuAcc -m", scaling(), "-w y.txt -C y.txt").err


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
    assert cli("compare", baseline, baseline, *LIMITS).code == 0
    # A file may hold one sample without its batch axis, so --expect allows that axis.
    assert cli("run", candidate, "--expect golden.npz").code in ((0,) if kind == "extra axis" else (1, 2))
