from pathlib import Path

import pytest
from graphs import layers


@pytest.fixture
def five(fake):
    for name in "abcde":
        layers(Path(f"old/{name}.onnx"), 20, 4)
        layers(Path(f"{name}.onnx"), 25 if name == "c" else 20, 4)
    Path("execnet.toml").write_text('baseline = "old"\nmodel = "*.onnx"\nmin-cosine = 0.99')
