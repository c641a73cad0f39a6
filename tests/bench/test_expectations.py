import random
from pathlib import Path

import check_operators
from graphs import Builder
from support import scaling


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
    assert "NaN or Inf" in cli("run", scaling(float("nan")), "-N").err


def test_a_seeded_sample_of_the_operator_cases():
    drawn = random.Random(0).sample(check_operators.all_cases(), 200)
    cases = [case for case in drawn if check_operators.plain_runtime_passes(case)]
    codes = {
        case.name: (check_operators.exit_code(case), check_operators.exit_code(case, perturbed=True)) for case in cases
    }
    assert len(cases) > 80
    assert {name: pair for name, pair in codes.items() if pair != (0, 1)} == {}
