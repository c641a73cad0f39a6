from pathlib import Path

import pytest
from graphs import layers
from support import GATE_FILE, zoo


@pytest.fixture
def one_is_slower(fake):
    for folder, size in (("old", 2), (".", 9)):
        layers(Path(folder, "a.onnx"), size, 4)
        layers(Path(folder, "b.onnx"), 2, 4)


@pytest.fixture
def slowed(fake):
    zoo("old", a=20, b=20, c=20)
    zoo(".", a=24, b=20, c=20)
    Path("execnet.toml").write_text(GATE_FILE)
