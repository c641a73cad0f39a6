#!/usr/bin/env bash
# Installs the committed tree in each way that a user might, outside the checkout, and runs the main job each time.
#
#     bash scripts/check_installs.sh [ANOTHER_PYTHON...]
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
export UV_TOOL_DIR=$PWD/tools UV_TOOL_BIN_DIR=$PWD/tools/bin
python=$(python3 -c 'import sys; print(sys.executable)')
python3 -m venv uv
uv/bin/pip install -q uv
uv() { uv/bin/uv -q "$@"; }
git clone -q "$checkout" clone
uv build --python "$python" -o dist clone
wheel=$(echo "$PWD"/dist/*.whl) archive=$(echo "$PWD"/dist/*.tar.gz) url=git+file://$PWD/clone

works() { # FOLDER ENGINE DESCRIPTION
    "$1/bin/execnet" example:digits -d example:digit-7.txt --top-k 1 -P 2 | grep '1\. \[7\]' >/dev/null
    "$1/bin/execnet" bench example:digits -I 50 2>/dev/null | grep "$2 engine" >/dev/null
    echo "ok: $3"
}

python3 -m venv env
env/bin/pip install -q pytest-xdist "$wheel"
works env native "the wheel, with pip"
echo 'def test_nothing(): pass' >test_xdist.py
env/bin/pytest -q -n 2 test_xdist.py >/dev/null
echo "ok: pytest-xdist beside it"
compgen -G 'env/lib/*/site-packages/execnet_bench/api/option_types.pyi' >/dev/null
again() { env/bin/pip install -q --no-cache-dir --force-reinstall --no-deps "$1"; }
again "$archive"
works env native "the source archive, with pip"
again "$url"
works env native "a git URL, with pip"
CC=/bin/false again "$archive"
works env python "without a compiler"
env/bin/execnet doctor | grep 'not built' >/dev/null

for source in "$wheel" "$archive" "$url"; do
    uv tool install --python "$python" --force "$source"
    works tools native "$(basename "$source"), with uv tool"
done

for source in "file://$wheel" "$url"; do
    uv tool install --python "$python" --force "execnet-bench[all] @ $source"
    works tools native "$(basename "$source"), with the extra 'all'"
done
tools/execnet-bench/bin/python -c 'import huggingface_hub, matplotlib, onnx_ir, onnxslim, tokenizers'

uv venv --python "$python" openvino
uv pip install --python openvino/bin/python pip onnxruntime-openvino
runs_on_openvino() { # FOLDER
    "$1/bin/execnet" example:digits -c openvino --provider-option device_type=CPU 2>warnings | grep OpenVINO >/dev/null
    [ ! -s warnings ]
}
(
    PATH=$PWD/openvino/bin:$PATH PIP_QUIET=1
    export PIP_QUIET
    cd clone
    pip install -r requirements-without-runtime.txt && pip install --no-deps .
)
runs_on_openvino openvino
works openvino native "the README's recipe beside onnxruntime-openvino, which still runs"

uv pip install --python openvino/bin/python onnxruntime
repair=$(openvino/bin/execnet example:digits 2>&1 >/dev/null | sed -n 's/.*Repair it with: //p')
PATH=$PWD/uv/bin:$PATH UV_NO_PROGRESS=1 bash -c "${repair:?two builds drew no warning}" >/dev/null 2>&1
runs_on_openvino openvino
echo "ok: two builds over each other draw a warning, whose command repairs them"

step=$(sed -n '/# On a self-hosted runner/,/dvc" pull/{p;/dvc" pull/q}' clone/action.yml)
action() { # RUNTIME
    rm -rf execnet
    PYTHON=$python RUNNER_OS=Linux RUNNER_TEMP=$PWD GITHUB_ACTION_PATH=$PWD/clone RUNTIME=$1 bash -eo pipefail -c "$step"
}
echo 'onnxruntime==1.24.1' >requirements.txt
action onnxruntime-openvino
runs_on_openvino execnet
echo "ok: the Action installs exactly the runtime that it is given"
printf 'model = "m.tflite"\nprompt = "Hello"\n' >execnet.toml
action ""
execnet/bin/python -c 'import ai_edge_litert, onnxruntime, tokenizers; assert onnxruntime.__version__ == "1.24.1"'
echo "ok: otherwise it installs the project's own, and the extras that the cases need"

for other in "$@"; do
    for runtime in onnxruntime==1.24.1 onnxruntime; do
        uv venv --clear --python "$other" other
        uv pip install --python other/bin/python "$wheel" "$runtime"
        works other native "$(other/bin/python -V) with $(uv pip freeze --python other/bin/python | grep onnxruntime)"
    done
done
