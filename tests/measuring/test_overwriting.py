"""No output replaces an input."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import ONE_TWO_THREE, scaling, with_external_data

import execnet_bench as execnet


@pytest.fixture
def inputs():
    """A model with every kind of file that a command can read. Gives what they all hold."""
    with_external_data(scaling())
    scaling(name="old/m.onnx")
    execnet.run("m.onnx", save_inputs="in", output_dir="out", write_outputs_to_file="g.npy")
    Path("labels.txt").write_text("a\nb\nc\n")
    Path("x.txt").write_text("1 2 3")
    Path("mine.py").write_text("def make():\n    return {'x': [1, 2, 3]}\n")
    Path("execnet.toml").write_text('model = "m.onnx"\nbaseline = "old"\ndata = "x.txt"')
    Path("data").mkdir()
    np.save("data/x.npy", ONE_TWO_THREE)
    Path("data/y.txt").write_text("0 0 0")
    Path("link.npy").symlink_to("g.npy")
    os.link("g.npy", "hard.npy")
    Path("m.dot").symlink_to("x.txt")
    return lambda: {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "run m.onnx -w m.onnx",
        "run m.onnx -w old/../weights.bin",
        "run m.onnx --expect g.npy -w g.npy",
        "run m.onnx --expect y=link.npy -w ./g.npy",
        "run m.onnx --expect g.npy -w hard.npy",
        "run m.onnx --expect out --output-dir out",
        "run m.onnx -d in --save-inputs in",
        "run m.onnx -d in -w in/set_0/x.npy",
        "run m.onnx -d x=x.txt --csv x.txt",
        "run m.onnx --top-k 1 --labels labels.txt --markdown labels.txt",
        "run m.onnx --inputs mine.py:make --json mine.py",
        "run m.onnx -w r.json --json r.json",
        "run m.onnx --save-optimized-model weights.bin",
        "bench m.onnx --json weights.bin",
        "compare old/m.onnx m.onnx --candidate save-optimized-model=old/m.onnx",
        "gate --json execnet.toml",
        "gate --junit m.onnx",
        "gate --markdown old/m.onnx",
        "gate --json x.txt",
        "sweep m.onnx -d x.txt --json x.txt",
        "sweep m.onnx --vary data=x.txt,g.npy --json x.txt",
        "run m.onnx -d data/x.npy --expect data/y.txt -w data/y.txt",
        "profile m.onnx --trace weights.bin",
        "inspect m.onnx --json m.onnx",
        "armnn -c CpuAcc -m m.onnx -w m.onnx",
        "armnn -c CpuAcc -m m.onnx -d x.txt -w x.txt",
        "armnn -c CpuAcc -m m.onnx -C g.npy -w g.npy",
        "armnn -c CpuAcc -m m.onnx -d x.txt -v",
    ],
)
def test_no_output_replaces_an_input(cli, inputs, command):
    before = inputs()
    done = cli(command)
    assert done.code == (1 if command.startswith("armnn") else 2)
    assert "would overwrite" in done.out + done.err
    assert inputs() == before


@pytest.mark.parametrize(
    "command",
    [
        "run m.onnx -d in/set_0 --json in/set_0/result.json",
        "run m.onnx -d in --output-dir in/../out -w g.npy",
        "run m.onnx --expect out/inference_0 --output-dir .",
        "run m.onnx --json /dev/null --csv /dev/null",
    ],
)
def test_an_earlier_output_may_be_replaced(cli, inputs, command):
    assert [cli(command).code for _ in range(2)] == [0, 0]
