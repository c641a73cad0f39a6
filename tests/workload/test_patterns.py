"""-d and --expect take a pattern, or the files that a shell made of it."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import identity, picture

from execnet_bench.cli.data_words import gathered

CROPS = ["crops/1.npy", "crops/2.npy", "crops/10.npy"]


@pytest.fixture(autouse=True)
def crops():
    identity()
    Path("crops").mkdir()
    for number, name in enumerate(CROPS):
        np.save(name, np.full(3, number, np.float32))


def sources(done):
    assert done.code == 0, done
    return [Path(each).as_posix() for each in json.loads(done.out)["runs"][0]["sources"]]


@pytest.mark.parametrize(
    "words",
    [
        "m.onnx -d 'crops/*.npy'",
        "m.onnx -d 'x=**/*.npy'",
        f"m.onnx -d {' '.join(CROPS)} --top-k 1",
        f"-d {' '.join(CROPS)} m.onnx",
        f"--data={' '.join(CROPS)} m.onnx --expect {' '.join(CROPS)}",
        "m.onnx -d crops --expect 'crops/?*'",
    ],
)
def test_every_file_is_a_set_in_natural_order(cli, words):
    assert sources(cli(f"run {words} --json -")) == CROPS


def test_a_pattern_must_match(cli):
    done = cli("run m.onnx -d 'crops/*.png'")
    assert done.code == 2 and "no file matches crops/*.png" in done.err


def test_a_file_with_brackets_is_that_file(cli):
    np.save("crops/[12].npy", np.zeros(3, np.float32))
    assert sources(cli("run m.onnx -d 'crops/[12].npy' --json -")) == ["crops/[12].npy"]


def test_each_pattern_feeds_one_input(cli):
    for number in (1, 2):
        np.save(f"s{number}.npy", np.zeros((1, 3, 2, 2), np.float32))
        np.save(f"t{number}.npy", np.zeros(1, np.float32))
    done = cli("run", picture(3, timestep=True), "-d s1.npy s2.npy -d t1.npy t2.npy --json -")
    assert sources(done) == ["s1.npy, t1.npy", "s2.npy, t2.npy"]


@pytest.mark.parametrize("data", ["'crops/*.npy'", " ".join(CROPS)])
def test_no_matched_file_is_overwritten(cli, data):
    done = cli(f"run m.onnx -d {data} -I 1 -w crops/2.npy")
    assert done.code == 2 and "would overwrite" in done.err


@pytest.mark.parametrize(
    "line",
    ["-d x.npy a.onnx b.onnx", "-d x.npy a.json b.json", "-d x.json gate.toml", "-d x model", "-d x.pb model.pb"],
)
def test_models_after_the_data_stay_models(line):
    for name in line.split()[1:]:
        Path(name).touch()
    assert gathered(line.split(), ["-d"], needs_operand=True) == line.split()
