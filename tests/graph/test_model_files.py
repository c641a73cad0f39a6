import os
from pathlib import Path

import build_models
import needs
import numpy as np
import onnx
import pytest
import threadpoolctl
from support import commit, git, plain_run, scaling, with_external_data

import execnet_bench as execnet


def answer(model):
    return execnet.run(model, fill="ones").runs[0].outputs[0][0].values[0]


def test_external_data_is_found_through_a_link_and_hashed():
    model = with_external_data(scaling(3, name="folder/m.onnx"))
    Path("link.onnx").symlink_to(model)
    before = execnet.inspect("link.onnx").sha256
    assert answer("link.onnx") == 3
    Path("folder/weights.bin").write_bytes(np.float32(4).tobytes())
    assert answer(model) == 4
    assert execnet.inspect(model).sha256 != before
    os.remove("folder/weights.bin")
    with pytest.raises(execnet.UsageError, match=r"weights\.bin, which is missing"):
        answer(model)


def test_an_ort_file_runs():
    execnet.run(scaling(3), save_optimized_model="m.ort")
    assert (Path("m.ort").read_bytes()[4:8], answer("m.ort")) == (b"ORTM", 3)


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


def test_the_bundled_models_are_what_their_script_builds(tmp_path):
    with threadpoolctl.threadpool_limits(1):  # its matrices are too small to share out
        build_models.build(tmp_path)
    for name in ("encoder.onnx", "stream.onnx"):
        assert onnx.load(name).graph == onnx.load(needs.ROOT / "models" / name).graph
    seven = {"pixels": np.loadtxt("digit-7.txt", np.float32)[None]}
    np.testing.assert_allclose(
        plain_run("digits.onnx", seven), plain_run(needs.ROOT / "models/digits.onnx", seven), atol=0.01
    )
