"""A pull request that changes only the pin of onnxruntime, on int8 MiniLM: the gate, and then the Action's two steps.

python scripts/check_upgrade.py FOLDER [OLD NEW]
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from trials import execnet

ROOT = Path(__file__).resolve().parents[1]


def make_repository(folder: Path, old: str, new: str) -> None:
    def git(*words: str) -> None:
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words], cwd=folder, check=True)

    folder.mkdir(parents=True)
    quantize_dynamic(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "int8.onnx")
    git("init", "-qb", "main")
    start = ["gate", "--init", "int8.onnx", "--dim", "sequence_length=32"]
    subprocess.run([sys.executable, "-m", "execnet_bench", *start], cwd=folder, check=True)
    for version in (old, new):
        (folder / "requirements.txt").write_text(f"onnxruntime=={version}\n")
        git("add", ".")
        git("commit", "-qm", f"Pin {version}")
        if version == old:
            git("switch", "-qc", "change")


def action(folder: Path) -> tuple[dict, int]:
    variables = {"PYTHON": sys.executable, "RUNNER_OS": "Linux", "RUNNER_TEMP": str(folder), "AGAINST": "HEAD^1"}
    variables |= {"GITHUB_ACTION_PATH": str(folder / "action"), "RESULTS": str(folder / "results")}
    if not (folder / "action").exists():  # pip builds in the folder that it installs
        subprocess.run(["git", "clone", "-q", ROOT, folder / "action"], check=True)
    install, gate = (step["run"] for step in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][1:])
    where = {"cwd": folder / "repository", "env": os.environ | variables}
    subprocess.run(["bash", "-eo", "pipefail", "-c", install], check=True, **where)
    code = subprocess.run(["bash", "-eo", "pipefail", "-c", gate], **where).returncode
    return json.loads((folder / "results/result.json").read_text()), code


def show(name: str, result: dict, code: int) -> None:
    (found,) = result["comparisons"]
    assert found["rounds"] and found["differences"].startswith("onnxruntime from"), found
    interval = f"{found['ratio']:.3f} ({found['low']:.3f}..{found['high']:.3f})"
    print(f"{name}: exit {code}, {found['differences']}, {found['verdict']}, {interval}")


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    if not (folder / "repository").exists():
        make_repository(folder / "repository", *(sys.argv[2:] or ("1.32.0", "1.24.1")))
    show("gate", *execnet("gate", folder=folder / "repository")[:2])
    show("Action", *action(folder))
