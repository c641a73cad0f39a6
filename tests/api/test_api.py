"""What a test suite or a script can give the Python API, and get from it."""

import re
import runpy
from pathlib import Path

import needs
import numpy as np
import onnx
import pytest
import write_references
from support import ONE_TWO_THREE, scaling

import execnet_bench as execnet


@pytest.mark.parametrize(
    "data",
    [{"x": ONE_TWO_THREE}, ONE_TWO_THREE, [{"x": ONE_TWO_THREE}], [ONE_TWO_THREE], {"x": [1, 2, 3]}, [1, 2, 3]],
    ids=str,
)
def test_the_python_api_takes_arrays(data):
    result = execnet.run(scaling(), data=data, expect={"y": 2 * ONE_TWO_THREE})
    assert result.runs[0].outputs[0][0].values == [2, 4, 6]
    assert [check.held for check in result.checks] == [True]
    assert execnet.run("m.onnx", data=data, expect=ONE_TWO_THREE).exit_code == 1


ONES = np.ones(3, np.float32)
OFFSET = 100


def shifted(inputs, outputs):
    return outputs["y"] + inputs["x"] + OFFSET


def test_a_model_may_be_bytes_or_a_proto():
    for model in (scaling().read_bytes(), onnx.load("m.onnx")):
        result = execnet.run(model, data=ONES, expect=2 * ONES)
        result.raise_for_status()
        assert result.runs[0].name == "model"
        assert not Path(result.runs[0].model.source).exists(), "the copy is removed"
    assert execnet.inspect(model).inputs[0].name == "x"
    with pytest.raises(execnet.UsageError, match="not a dict"):
        execnet.run({})


def test_functions_reach_the_measuring_processes():
    def inputs():
        yield from ({"x": ONES * scale} for scale in (1, 5))

    sides = [onnx.load(scaling(factor)) for factor in (2.0, 3.0)]
    result = execnet.compare(*sides, inputs=inputs, postprocess=shifted, threads=1, tolerance="900%", max_abs_error=1)
    (found,) = result.comparisons[0].agreement
    assert (found.output, found.sets, found.max_abs_error) == ("shifted", 2, 5)
    with pytest.raises(AssertionError, match=r"^The comparison FAILED. candidate fails max-abs-error 1") as raised:
        result.raise_for_status()
    assert (raised.value.exit_code, raised.value.result) == (1, result)
    assert re.fullmatch(r"<Result of compare: The comparison FAILED.* 1 \(shifted: 5 on <inputs .*:2\).>", repr(result))


@pytest.mark.parametrize("command", ["run", "measure", "profile", "compare", "sweep", "gate"])
def test_every_command_takes_arrays_and_its_result_can_be_saved(command):
    model = scaling(shape=["n"])
    Path("execnet.toml").write_text('model = "m.onnx"\nbaseline = false\n')
    arguments = {"compare": [model, model], "sweep": [model, {"seed": [1, 2]}], "gate": []}.get(command, [model])
    checks = {"expect": {"shifted": np.full(5, 103)}, "postprocess": shifted, "iterations": 5}
    options = {"profile": {}, "compare": {"tolerance": "900%", "threads": 1}, "sweep": {"budget": "1s"}}.get(
        command, checks
    )
    result = getattr(execnet, command)(*arguments, data=np.ones(5), **options)
    result.raise_for_status()
    result.save("r.json")
    assert {tuple(run.inputs[0].shape) for run in execnet.load_result("r.json").runs} == {(5,)}


def test_one_side_may_have_arrays_of_its_own():
    model = scaling(shape=["n"])
    scaling(shape=["n"], name="old/m.onnx")
    Path("execnet.toml").write_text('model = "m.onnx"\nbaseline = "old"\n')
    options = {"data": np.ones(5), "baseline": {"data": {"x": np.ones(4)}}, "budget": "1s"}
    for result in (execnet.compare(model, **options), execnet.gate(**options)):
        assert [run.inputs[0].shape for run in result.runs[:2]] == [[4], [5]]


def test_a_lambda_may_use_local_values():
    factor = 7
    result = execnet.run(scaling(), data=ONES, postprocess=lambda _, outputs: outputs["y"].sum() * factor)
    assert result.runs[0].outputs[0][0].values == [42]


def test_reports_are_written_from_a_result():
    result = execnet.run(scaling(), data=ONES, expect=ONES)
    for name, start in (
        ("r.md", "❌ The run FAILED."),
        ("r.xml", "<?xml"),
        ("r.txt", "The run FAILED."),
        ("r.csv", "run,"),
    ):
        result.write(name)
        assert Path(name).read_text("utf-8").startswith(start)
    with pytest.raises(execnet.UsageError, match="give format="):
        result.write("r.pdf")
    with pytest.raises(execnet.UsageError, match="Did you mean 'markdown'"):
        result.report("markdwn")


def test_the_option_types_follow_the_declarations():
    written = (needs.ROOT / "execnet/api/option_types.pyi").read_text("utf-8")
    assert written == write_references.option_types(), "Run scripts/write_references.py"
    types = runpy.run_path(str(needs.ROOT / "execnet/api/option_types.pyi"))
    assert {"threads", "min_cosine", "layers"} <= types["CompareOptions"].__optional_keys__
    assert "min_cosine" not in types["RunOptions"].__optional_keys__
