"""What the file that --init writes checks of a model's signature, its outputs and the noise."""

import tomllib
from pathlib import Path

import junitparser
import numpy as np
import pytest
from graphs import Builder
from support import commit, git, scaling

FILE = Path("execnet.toml")
WEIGHTS, UNRELATED = np.random.default_rng(0).normal(size=(2, 16, 10)).astype(np.float32)


def model(
    weights=WEIGHTS, then=None, *, outputs=("y", "z"), x="x", shape=("batch", 16), dtype=np.float32, declared=None
):
    """`then` gets the graph and the scores, and gives the output 'y'. 'z' is the input."""
    graph = Builder()
    given = graph.input(x, shape)
    scores = graph.node("MatMul", given, weights)
    for name in outputs:
        if name == "z":
            graph.output(name, given)
        else:
            graph.output(name, then(graph, scores) if then else scores, declared, dtype)
    return graph.save(Path("m.onnx"))


def applying(operator, *constants, **attributes):
    return lambda graph, x: graph.node(operator, x, *map(np.float32, constants), **attributes)


def ones_for_all(graph, x):
    return graph.node("Add", graph.node("Mul", x, np.float32(0)), np.arange(10, dtype=np.float32))


def masked(graph, x):
    return graph.node("Add", x, np.float32([-np.inf] + [0] * 9))


def positives(graph, x):
    """As many as the values make it, like a detector's boxes."""
    return graph.node("Compress", x, graph.node("Reshape", graph.node("Greater", x, np.float32(0)), [-1]))


@pytest.fixture
def gated(cli, fake):
    """Commits the model with its starting file, and starts a branch."""
    fake.cost = lambda _: 10

    def start(path, flags=""):
        git("init", "-b", "main")
        assert cli("gate --init", path, flags).code == 0
        commit()
        git("switch", "-c", "change")

    return start


def headline(done):
    return done.out.splitlines()[0]


def assert_fails_until_accepted(cli, words):
    done = cli("gate")
    assert done.code == 1, done
    assert words in headline(done)
    assert "--accept m.onnx --reason" in done.out
    assert cli("gate --accept m.onnx --reason 'A new task'").code == 0
    done = cli("gate --json r.json --junit r.xml")
    assert (done.code, cli("report r.json").code) == (0, 0)
    assert words in done.out
    assert "A new task" in done.out
    assert junitparser.JUnitXml.fromfile("r.xml").failures == 0


OTHER_VALUES = {
    "all zeros": {"then": applying("Mul", 0)},
    "the same for every input": {"then": ones_for_all},
    "correlation of only": {"weights": WEIGHTS[:, ::-1]},
    "only -1.00": {"weights": -WEIGHTS},
    "1,000 times as large": {"weights": WEIGHTS * 1000},
    "2 times as large": {"weights": WEIGHTS * 2},
    "0.5 times as large": {"weights": WEIGHTS / 2},
    "other outputs": {"weights": UNRELATED},
    "now holds -Inf": {"then": masked},
}
OTHER_SIGNATURES = {
    "output 'z' is gone": {"outputs": ["y"]},
    "output 'more' is new": {"outputs": ["y", "z", "more"]},
    "output 'y' is now 'scores'": {"outputs": ["scores", "z"]},
    "another order": {"outputs": ["z", "y"]},
    "output 'y' is now empty": {"then": lambda graph, x: graph.node("Slice", x, [0], [0], [1])},
    "output 'y' is [1, 3] in place of [1, 10]": {"weights": WEIGHTS[:, :3]},
    "is [10] in place of [1, 10]": {"then": lambda graph, x: graph.node("Reshape", x, [-1])},
    "float64 in place of float32": {"then": applying("Cast", to=11), "dtype": np.float64},
    "input 'x' is now 'pixels'": {"x": "pixels"},
    "takes [1, 16] in place of [batch, 16]": {"shape": (1, 16)},
    "takes [batch, 8] in place of [batch, 16]": {"shape": ("batch", 8), "weights": WEIGHTS[:8]},
}


@pytest.mark.parametrize("words", OTHER_VALUES | OTHER_SIGNATURES)
def test_a_gross_change_fails_until_it_is_accepted(cli, gated, words):
    gated(model())
    model(**(OTHER_VALUES | OTHER_SIGNATURES)[words])
    assert_fails_until_accepted(cli, words)


@pytest.mark.parametrize(
    "change", [{"weights": np.round(WEIGHTS * 3) / 3}, {"shape": ("rows", "width")}, {"declared": ["batch", 10]}]
)
def test_a_harmless_change_passes(cli, gated, change):
    gated(model())
    model(**change)
    assert cli("gate").code == 0


@pytest.mark.parametrize("flags", ["-o z", "--postprocess p.py:last"])
def test_the_signature_is_that_of_the_whole_model(cli, gated, flags):
    Path("p.py").write_text("def last(inputs, outputs):\n    return outputs['z']")
    gated(model(), flags)
    model(WEIGHTS[:, :3])
    assert_fails_until_accepted(cli, "[1, 3] in place of [1, 10]")


def test_a_candidate_that_cannot_take_the_inputs_is_still_timed(cli, fake, gated):
    gated(model())
    model(WEIGHTS[:8], x="small", shape=("n", 8))
    fake.cost = lambda inference: 20 if "small" in inference.inputs else 10
    assert_fails_until_accepted(cli, "input 'x' is now 'small'")
    (entry,) = tomllib.loads(FILE.read_text())["accepted"]
    assert (entry["changes"], entry["metric"]) == (["signature"], "p50")


KINDS = {
    "probabilities": (slice(None), {"then": applying("Softmax")}),
    "one number": (slice(1), {"then": applying("Sigmoid")}),
    "a large offset": (slice(None), {"then": applying("Add", 1000)}),
    "labels": (slice(None), {"then": applying("ArgMax", axis=1), "dtype": np.int64}),
    "masked logits": (slice(None), {"then": masked}),
    "a varying length": (slice(None), {"then": positives}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_output_tells_rounded_weights_from_unrelated_ones(cli, gated, kind):
    columns, options = KINDS[kind]
    gated(model(WEIGHTS[:, columns], **options))
    assert cli("gate").code == 0
    model(np.round(WEIGHTS[:, columns] * 16) / 16, **options)
    assert cli("gate").code == 0
    model(UNRELATED[:, columns], **options)
    assert cli("gate").code == 1


@pytest.mark.parametrize("width", [1, 10, 2000])
def test_a_model_with_random_outputs_passes(cli, gated, width):
    def noisy(graph, x):
        return graph.node("RandomNormalLike", x)

    gated(model(np.ones((16, width), np.float32), noisy))
    model(np.zeros((16, width), np.float32), noisy)
    done = cli("gate --json -")
    assert done.code == 0
    assert "'y'" in done.json["not_checked"][0]["what"]


@pytest.mark.parametrize(
    ("limit", "weights", "code"),
    [
        ("--min-cosine 0.99", WEIGHTS * 1000, 1),
        ("--min-top1-agreement 99%", WEIGHTS * 1000, 1),
        ("--min-cosine -1", -WEIGHTS, 0),
        ("--max-abs-error 1000", WEIGHTS * 3, 0),
    ],
)
def test_a_limit_replaces_the_default_as_far_as_it_can_see(cli, gated, limit, weights, code):
    gated(model(), limit)
    model(weights)
    assert cli("gate").code == code


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"weights": UNRELATED * 5}, 0),
        ({"then": applying("Mul", 0)}, 1),
        ({"then": ones_for_all}, 1),
        ({"then": applying("Mul", np.nan)}, 1),
        (OTHER_SIGNATURES["output 'y' is now empty"], 1),
        ({"outputs": ["y"]}, 1),
    ],
)
def test_a_team_can_say_once_that_values_may_change(cli, gated, change, code):
    gated(model(), "--outputs-may-change")
    assert "outputs-may-change = true" in FILE.read_text()
    model(**change)
    assert cli("gate").code == code


@pytest.mark.parametrize("factor", [2, 2.01], ids=["unchanged", "changed"])
def test_inputs_that_now_give_nan_fail(cli, gated, factor):
    code = "import numpy as np\ndef sets():\n    return [dict(x=np.float32([1, 2, x])) for x in (3, {})]"
    Path("p.py").write_text(code.format(4))
    gated(scaling(2), "--inputs p.py:sets")
    Path("p.py").write_text(code.format("np.nan"))
    scaling(factor)
    done = cli("gate")
    assert done.code == 1
    assert "fails finite outputs" in headline(done)
    assert "not-accepted" in cli("gate --accept m.onnx --reason x").notices


def test_a_new_model_of_zeros_draws_a_warning(cli, gated):
    gated(model())
    FILE.write_text(FILE.read_text() + f'\n[[case]]\nmodel = "{scaling(0, name="new.onnx")}"\n')
    done = cli("gate")
    assert (done.code, "constant-output" in done.notices) == (0, True)


def test_an_acceptance_holds_only_for_its_files(cli, gated):
    gated(model())
    model(UNRELATED)
    assert cli("gate --accept m.onnx --reason retrained").code == 0
    model(UNRELATED * 1.01)
    assert cli("gate").code == 1


def test_an_acceptance_holds_only_for_the_options_that_were_measured(cli, fake, gated):
    gated(scaling(2, ["n"]), "--dim n=8")
    fake.cost = lambda inference: 10 if inference.nodes == 1 else 20
    graph = Builder()
    graph.output("y", graph.node("Abs", graph.node("Mul", graph.input("x", ["n"]), np.float32(2))), ["n"])
    graph.save(Path("m.onnx"))
    assert cli("gate --accept m.onnx --reason x --dim n=2048").code == 0
    assert [cli("gate", flags).code for flags in ("", "--dim n=2048", "--dim n=2048 --budget 20s")] == [1, 0, 0]


def test_an_acceptance_holds_no_secret(cli, gated):
    gated(model())
    model(UNRELATED)
    flags = "--session-config licence=sesame --baseline session-config=licence=older"
    assert cli("gate --accept m.onnx --reason x", flags).code == 0
    assert not any(secret in FILE.read_text() for secret in ("sesame", "older"))
    assert [cli("gate", each).code for each in (flags, flags.replace("sesame", "other"))] == [0, 1]


def test_a_comparison_that_cannot_rule_out_10_percent_is_undecided(cli, fake, gated):
    gated(scaling(2))
    scaling(2.01)
    fake.noise = 0.3
    done = cli("gate --budget 4s --json r.json")
    assert (done.code, cli("report r.json").code) == (4, 4)
    assert "undecided" in headline(done)


def test_a_wide_tolerance_does_not_end_the_rounds_before_max_undetected_is_decided(cli, fake, gated):
    gated(scaling(2), "--max-undetected 10%")
    scaling(2.01)
    fake.noise = 0.08
    assert [cli("gate --tolerance 30%").code for _ in range(5)] == [0] * 5
