"""The range of values that each of a model's tensors takes, for static quantization."""

from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ...tensors.spec import Values
from .environment import runtime


def tensor_ranges(model: Path, input_sets: Iterable[Values], folder: Path) -> dict[str, list[float]]:
    """Each tensor's lowest and highest value. The runtime's calibrator writes to `folder`."""
    runtime()
    import onnx
    from onnxruntime.quantization import create_calibrator

    onnx.save(onnx.load(model), copy := folder / "calibrated.onnx")  # it would write beside the user's own file
    calibrator = create_calibrator(copy, augmented_model_path=str(folder / "augmented.onnx"))
    remaining = iter(input_sets)
    calibrator.collect_data(SimpleNamespace(get_next=lambda: next(remaining, None)))
    found = calibrator.compute_data()
    return {name: [float(np.ravel(each)[0]) for each in found[name].range_value] for name in found}
