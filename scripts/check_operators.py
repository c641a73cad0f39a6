"""How many of ONNX's operator cases that plain onnxruntime passes also pass through -d and --expect.

python scripts/check_operators.py
"""

import os
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # here, and in every child

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import execnet_bench


def all_cases() -> list[Any]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return sorted(collect_testcases(), key=lambda case: case.name)


def _plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return (
        [_plain(each) for each in value] if isinstance(value, list) else value if value is None else np.asarray(value)
    )


def _is_close(got: Any, wanted: Any, case: Any) -> bool:
    if isinstance(wanted, list):
        return len(got) == len(wanted) and all(_is_close(*pair, case) for pair in zip(got, wanted, strict=True))
    if wanted is None or got.shape != wanted.shape:
        return got is wanted
    if wanted.dtype.kind == "f":
        return bool(np.allclose(got, wanted, case.rtol, case.atol, equal_nan=True))
    return bool((got == wanted).all())


def plain_runtime_passes(case: Any) -> bool:
    onnxruntime.set_default_logger_severity(4)
    inputs, outputs = (_plain(list(values)) for values in case.data_sets[0])
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString())
        feeds = {each.name: value for each, value in zip(case.model.graph.input, inputs, strict=True)}
        return _is_close(session.run(None, feeds), outputs, case)
    except Exception:
        return False


def _perturbed(value: Any) -> Any:
    """With one element wrong, or one too many."""
    if isinstance(value, list):
        return [_perturbed(value[0]), *value[1:]] if value else [np.zeros(1, np.float32)]
    if value is None or not value.size:
        return np.ones(2, np.float32)
    flat = value.flatten()
    flat[-1] = "wrong" if flat.dtype.kind in "OU" and flat[-1] != "wrong" else 1 if -0.5 < flat[-1] < 0.5 else 0
    return flat.reshape(value.shape)


def _write(path: Path, value: Any, declared: onnx.ValueInfoProto) -> None:
    converters = {"sequence_type": numpy_helper.from_list, "optional_type": numpy_helper.from_optional}
    path.write_bytes(
        converters.get(declared.type.WhichOneof("value"), numpy_helper.from_array)(value).SerializeToString()
    )


def exit_code(case: Any, *, perturbed: bool = False) -> int:
    inputs, outputs = (_plain(list(values)) for values in case.data_sets[0])
    outputs = [_perturbed(outputs[0]), *outputs[1:]] if perturbed else outputs
    with tempfile.TemporaryDirectory() as name:
        (data := Path(name, "test_data_set_0")).mkdir()
        onnx.save(case.model, model := Path(name, "model.onnx"))
        for role, values, ports in (
            ("input", inputs, case.model.graph.input),
            ("output", outputs, case.model.graph.output),
        ):
            for at, (value, declared) in enumerate(zip(values, ports, strict=True)):
                _write(data / f"{role}_{at}.pb", value, declared)
        try:
            return execnet_bench.run(model, data=data, expect=data, rtol=case.rtol, atol=case.atol).exit_code
        except execnet_bench.ExecnetError as error:
            return error.exit_code


if __name__ == "__main__":
    counts: Counter[str] = Counter()
    for each in all_cases():
        counts["cases"] += 1
        if plain_runtime_passes(each):
            codes = exit_code(each), exit_code(each, perturbed=True)
            counts.update(
                {"plain onnxruntime passes": 1, "execnet passes": codes[0] == 0, "fail when perturbed": codes[1] == 1}
            )
            if codes != (0, 1):
                print(f"{each.name}: exit {codes[0]}, and {codes[1]} when perturbed")
    print(dict(counts))
