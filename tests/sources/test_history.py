"""Models from git's history."""

import os

import needs
from support import answer, commit, git, scaling, with_external_data


def test_a_model_from_history_brings_its_external_data():
    with_external_data(scaling(3, name="models/m.onnx"))
    commit()
    os.remove("models/weights.bin")
    with_external_data(scaling(5, name="models/m.onnx"))
    assert (answer("git:main:models/m.onnx"), answer("models/m.onnx")) == (3, 5)


def test_a_model_from_history_brings_its_lfs_content():
    needs.program("git-lfs")
    git("init", "-b", "main")
    git("lfs", "install", "--local")
    git("lfs", "track", "*.onnx")
    scaling(3)
    commit()
    scaling(5)
    assert git("show", "main:m.onnx").stdout.startswith(b"version https://git-lfs")
    assert answer("git:main:m.onnx") == 3
