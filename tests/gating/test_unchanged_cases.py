"""Cases whose model and settings are the baseline's."""

from pathlib import Path

import pytest
from graphs import layers
from support import commit, git, scaling

import execnet_bench as execnet


@pytest.fixture
def gated(cli, fake):
    git("init", "-b", "main")
    for name in "ab":
        layers(Path(f"{name}.onnx"), 20, 4)
    assert cli("gate --init a.onnx b.onnx").code == 0
    commit()
    git("switch", "-c", "change")
    fake.loads.clear()
    fake.inferences = 0


def test_an_unchanged_case_is_loaded_and_run_once(cli, fake, gated):
    assert "require" not in Path("execnet.toml").read_text()
    done = cli("gate --json r.json")
    assert done.code == 0
    assert (len(fake.loads), fake.inferences) == (2, 2)
    for found in execnet.load_result("r.json").comparisons:
        assert found.verdict == "same"
        assert found.identical is True
        assert found.ratio == 1
        assert found.low == 1
        assert found.high == 1
    assert "unchanged" in done.out


def test_an_unchanged_case_keeps_its_own_limits(cli, gated):
    assert cli("gate --require 'p50<1us'").code == 1


@pytest.mark.parametrize("flag", ["--bencher", "--github-benchmark"])
def test_an_unchanged_case_is_timed_for_a_history(cli, gated, flag):
    assert cli("gate", flag, "history.json").code == 0
    assert "latency" in (text := Path("history.json").read_text()) or "a.onnx/p50" in text


def test_other_settings_or_other_weights_are_a_change(cli, fake):
    for folder, factor in (("old", 2), (".", 3)):
        scaling(factor, name=f"{folder}/weights.onnx")
        scaling(name=f"{folder}/options.onnx")
    other = '[[case]]\nmodel = "options.onnx"\ncandidate-options = { optimization-level = "basic" }'
    Path("execnet.toml").write_text(f'baseline = "old"\n[[case]]\nmodel = "weights.onnx"\n{other}')
    assert [each["identical"] for each in cli("gate --json -").json["comparisons"]] == [False, False]
