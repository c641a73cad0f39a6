"""Options that clash are refused before any work, and options that are given are never lost."""

from pathlib import Path

import pytest
from language_models import exported_by_optimum
from support import scaling

import execnet_bench as execnet

LIMIT = 'baseline = false\nrequire = ["p50<1s"]'


@pytest.mark.parametrize(
    ("clash", "message"),
    [
        (f'{LIMIT}\nrate = 5\nperiod = "1s"', "both set the pace"),
        ('baseline = false\nrequire = ["missed<1%"]', "Add --period"),
        ('baseline = "old.onnx"\nmetric = "throughput"\nrate = 5', "arrivals set the throughput"),
        ('baseline = "old.onnx"\nbaseline-options = { arrival = "constant" }', "--arrival needs --rate"),
        ('baseline = "old.onnx"\nsave-optimized-model = "o.onnx"', "one file"),
        (f'{LIMIT}\nprompt-tokens = 4\nfill = "ones"', "does not apply when tokens"),
    ],
)
def test_a_clash_in_a_gates_last_case_is_found_before_any_case_runs(cli, fake, clash, message):
    scaling(), scaling(name="old.onnx")
    Path("execnet.toml").write_text(f'model = "m.onnx"\n[[case]]\n{LIMIT}\n[[case]]\nname = "last"\n{clash}\n')
    cli("gate").refused(2, "last: ", message)
    assert not fake.loads


def test_a_clash_is_found_before_a_model_is_fetched(cli, monkeypatch):
    monkeypatch.setattr("execnet_bench.sources.hub.download", pytest.fail)
    for command in ("bench", "compare hf:a/b/c.onnx"):
        cli(command, "hf:a/b/d.onnx --rate 5 --period 1s").refused(2, "both set the pace")


@pytest.mark.parametrize("command", ["compare m.onnx m.onnx --metric tokens", "sweep m.onnx --goal tokens"])
@pytest.mark.parametrize("pace", ["--rate 20", "--period 1s"])
def test_a_rate_that_the_arrivals_set_is_not_compared(cli, command, pace):
    cli(command, "--prompt-tokens 4", pace).refused(2, "arrivals set the tokens")


@pytest.mark.parametrize(
    "options",
    [
        "--save-optimized-model o.onnx",
        "--save-optimized-model o.onnx --candidate optimization-level=basic",
        "--baseline save-optimized-model=o.onnx --candidate save-optimized-model=./o.onnx",
        "m.onnx --candidate save-optimized-model=o.onnx",
    ],
)
def test_two_sides_never_write_one_file(cli, options):
    cli("compare", scaling(), "m.onnx", options).refused(2, "one file")
    assert not Path("o.onnx").exists()


def test_the_recorded_command_repeats_a_flag_that_equals_its_default(cli, fake):
    scaling(), scaling(3.0, name="old.onnx")
    Path("execnet.toml").write_text('model = "m.onnx"\nbaseline = "old.onnx"\ntolerance = "50%"\nseed = 3\n')
    first = cli("gate --tolerance 2% --seed 0 --json -").json
    assert first["command"] == ["execnet", "gate", "execnet.toml", "--seed", "0", "--tolerance", "2%"]
    again = cli(" ".join(first["command"][1:]), "--json -").json
    assert [each["comparisons"][0]["tolerance"] for each in (first, again)] == [0.02, 0.02]
    assert execnet.gate(settings=execnet.Settings.of(tolerance="2%")).comparisons[0].tolerance == 0.02


def test_saved_language_models_are_judged_on_both_of_their_metrics(cli):
    result = execnet.measure(exported_by_optimum(), prompt_tokens=4, new_tokens=3, iterations=30)
    (prompts,) = result.runs[0].generation.prompts
    for name, ttft in (("a.json", 1.0), ("b.json", 3.0)):
        prompts.values |= {"ttft": ttft, "tpot": 1.0}
        prompts.intervals |= {"ttft": (ttft, ttft), "tpot": (1.0, 1.0)}
        result.save(name)
    done = cli("compare a.json b.json --tolerance 20% --json -")
    assert [(each["metric"], each["verdict"]) for each in done.json["comparisons"]] == [
        ("tpot", "same"),
        ("ttft", "slower"),
    ]
    assert done.code == 1
    assert cli("compare a.json b.json --metric tpot").code == 0
