"""Whole commands. scripts/check_platforms.sh runs these on Arm and on Windows too."""

import os
import platform
from pathlib import Path

import pytest
from graphs import layers
from support import commit, git, scaling, spawned


@pytest.mark.parametrize("mode", ["", "-P 2", "--simultaneous-iterations 2"])
def test_run_finds_the_digit(mode):
    done = spawned("run example:digits -d example:digit-7.txt --top-k 1 -I 4", mode)
    assert done.code == 0, done
    assert "1. [7]" in done.out
    assert "the same for inferences 0 to 3" in done.out


def test_bench_measures_and_names_the_machine():
    result = spawned("bench example:digits -P 2 --duration 200ms --cold 1 --json -").json
    assert result["runs"][0]["summary"]["count"] > 10
    assert result["runs"][0]["cold"]["count"] == 1
    assert result["machine"]["cpu"] not in ("", platform.machine())


def test_armnn_runs():
    done = spawned("armnn -c GpuAcc,CpuAcc -m example:digits -d example:digit-7.txt -P 2 -I 2 -w scores.txt")
    assert done.code == 0, done
    assert Path("scores.txt").is_file()


def test_compare_judges_the_outputs_in_processes_of_its_own():
    done = spawned(
        "compare", scaling(), scaling(3, name="new.onnx"), "--threads 1 --budget 1s --max-abs-error 0 --json -"
    )
    assert done.code == 1, done
    assert done.json["comparisons"][0]["rounds"] >= 1
    assert [check["held"] for check in done.json["checks"]] == [False]


def test_a_gate_finds_its_baseline_in_git():
    os.mkdir("models")
    git("init", "-b", "main")
    layers(Path("models/a.onnx"), 2, 8)
    scaling(name="models/b.onnx")
    assert spawned("gate --init models/a.onnx models/b.onnx --threads 1").code == 0
    commit()
    scaling(3, name="models/b.onnx")
    done = spawned("gate --budget 1s --max-abs-error 0 --json -")
    assert done.code == 1, done
    assert [each["identical"] for each in done.json["comparisons"]] == [True, False]
    assert done.json["comparisons"][1]["baseline_commit"] == git("rev-parse", "HEAD").stdout.decode().strip()
