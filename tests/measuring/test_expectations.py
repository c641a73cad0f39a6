import random
from pathlib import Path

import check_operators
import numpy as np
import pytest
from graphs import Builder
from language_models import exported_by_optimum
from support import floats, giving, identity, scaling

import execnet_bench as execnet


def test_a_wrong_output_is_described(cli):
    Path("y.txt").write_text("2 2.5 2")
    done = cli("run", scaling(), "--fill ones -I 3 -P 2 --expect y.txt")
    assert done.code == 1
    for phrase in (
        "expect y",
        "3 of 3 wrong",
        "at [1]: 2.0, expected 2.5",
        "largest error 0.5",
        "cosine similarity 0.99",
    ):
        assert phrase in done.out
    assert [cli("run m.onnx --fill ones --expect y.txt", flag).code for flag in ("--atol 0.6", "--rtol 0.25")] == [0, 0]


def test_consistency_holds_for_a_pure_model_and_fails_for_a_random_one(cli):
    graph = Builder()
    graph.output("y", graph.node("RandomUniformLike", graph.input("x", [50])), [50])
    models = (scaling(), graph.save(Path("random.onnx")))
    assert [cli("run", model, "-P 2 -I 6 --check-consistency").code for model in models] == [0, 1]
    assert cli("run m.onnx --check-consistency").code == 1, "one inference checks nothing"


def test_nan_is_warned_about_even_when_nothing_is_printed(cli):
    assert "not-finite" in cli("run", scaling(float("nan")), "-N").notices


def test_a_seeded_sample_of_the_operator_cases():
    drawn = random.Random(0).sample(check_operators.all_cases(), 200)
    cases = [case for case in drawn if check_operators.plain_runtime_passes(case)]
    codes = {
        case.name: (check_operators.exit_code(case), check_operators.exit_code(case, perturbed=True)) for case in cases
    }
    assert len(cases) > 80
    assert {name: pair for name, pair in codes.items() if pair != (0, 1)} == {}


def test_a_lost_output_of_strings_fails(cli):
    graph = Builder()
    x = graph.input("x", [3])
    graph.output("y", x, [3])
    graph.output("label", graph.node("Cast", x, to=8), [3], object)
    assert cli("run", graph.save(Path("m.onnx")), "--output-dir answers").code == 0
    assert "fails expect label" in cli("run", identity(), "--expect answers").out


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


@pytest.mark.parametrize("command", ["run", "bench -I 2 --warmup 0"])
def test_generated_tokens_are_checked(cli, command):
    exported_by_optimum()
    generating = "m.onnx --prompt-tokens 3 --new-tokens 4"
    assert cli("run", generating, "--output-dir o").code == 0
    checks = cli(command, generating, "--expect o/inference_0 --json -").json["checks"]
    assert [(each["check"], each["held"]) for each in checks] == [("expect tokens", True)]
    np.save("o/inference_0/tokens.npy", np.load("o/inference_0/tokens.npy") + 1)
    assert cli(command, generating, "--expect o/inference_0").code == 1


def test_expecting_nothing_but_nan_fails(cli):
    execnet.run(scaling(np.nan), write_outputs_to_file="y.npy")
    assert cli("run m.onnx --expect y.npy").code == 1


@pytest.mark.parametrize(
    ("got", "expected", "flags", "code"),
    [
        (floats(0, 0), floats(3e-6, -8e-6), "", 1),
        (floats(0, 0), floats(3e-6, -8e-6), "--rtol 0.01", 1),
        (floats(0, 0), floats(3e-6, -8e-6), "--atol 1e-5", 0),
        (floats(0, 0), floats(3e-6, -np.inf), "", 1),
        (floats(3e-6, 1e-10), floats(3.001e-6, 0), "", 0),
        (floats(1, 0), floats(1, 8e-6), "", 0),
        (floats(1e-7, 0), floats(0, 0), "", 0),
        (np.float16([3e-6, 1e-6]), floats(3e-6, 1e-6), "", 0),
        (np.float16([0, 0]), floats(3e-9, 1e-9), "", 1),
    ],
)
def test_the_default_tolerance_follows_the_size_of_the_expected_values(cli, got, expected, flags, code):
    np.save("x.npy", got)
    np.save("y.npy", expected)
    done = cli("run", identity((2,), got.dtype.type), "-d x.npy --expect y.npy", flags)
    assert done.code == code
    assert ("small-expected-values" in done.notices) == bool(code and np.isfinite(expected).all())


def test_too_few_inferences_for_the_expected_sets_are_refused(cli):
    assert cli("run", scaling(), "--input-sets 3 --save-inputs fed --output-dir answers").code == 0
    done = cli("run m.onnx -d fed -I 1 --expect answers")
    done.refused(2, "3 input sets", "Raise -I")
    assert not done.out


def test_a_joined_file_that_is_checked_in_part_fails(cli):
    command = ("run", identity(("n", 2)), "--input-sets 3")
    assert cli(*command, "-w y.npy").code == 0
    done = cli(*command, "-I 2 --expect y.npy")
    assert done.code == 1
    assert "only 2 of the 3 input sets" in done.out


@pytest.mark.parametrize("command", ["run", "bench -I 2 --warmup 0"])
def test_large_expected_files_are_read_when_they_are_needed(cli, command):
    model = scaling(shape=(70_000,))
    assert cli("run", model, "--input-sets 2 -N --output-dir answers").code == 0
    assert cli(command, model, "--input-sets 2 --expect answers").code == 0
    wrong = np.load("answers/inference_1/y.npy")
    wrong[69_999] += 1
    np.save("answers/inference_1/y.npy", wrong)
    assert "at [69999]" in cli(command, model, "--input-sets 2 --expect answers").out
