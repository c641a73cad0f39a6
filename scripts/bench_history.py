"""How often a search through 200 commits names the right one beside the bursty hog, and none where there is no step.

    python scripts/bench_history.py FOLDER [MODEL [TRIALS]]

Each history has 40 versions of a real model, with other weights each time, a rename and a broken file. The step of 5%
is at a random version. MODEL is openWakeWord by default, or MiniLM. The script goes on from FOLDER/trials.jsonl.
"""

import random
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import hog
import onnx
from bench_gate import Benchmark
from real_models import with_other_weights
from trials import Key, Trials, execnet

GIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "core.compression=0"]


def build(project: Path, model: onnx.ModelProto, slower: onnx.ModelProto, draw: random.Random) -> str:
    """Returns the commit at which `slower` takes over."""

    def git(*words: str) -> str:
        done = subprocess.run(
            [*GIT, "-c", "gc.auto=0", *words], cwd=project, check=True, capture_output=True, text=True
        )
        return done.stdout.strip()

    shutil.rmtree(project, ignore_errors=True)
    project.mkdir()
    git("init", "-b", "main")
    step, renamed, broken = draw.sample(range(1, 39), 3)
    path, cause = project / "first-name.onnx", ""
    for version in range(40):
        if version == renamed:
            path = path.rename(project / "model.onnx")
        content = with_other_weights(slower if version >= step else model, version).SerializeToString()
        # Just before the step, a broken version would be a suspect too.
        path.write_bytes(content[: len(content) // 2] if version == broken != step - 1 else content)
        git("add", "-A")
        git("commit", "-m", f"Train further ({version})")
        cause = git("rev-parse", "--short", "HEAD") if version == step else cause
        if version == 0:
            git("tag", "v1.0")
        for _ in range(4):
            git("commit", "--allow-empty", "-m", "Other work")
    subprocess.run(["sync"], check=True)
    return cause


def trial(key: Key, number: int) -> dict:
    _, name, kind = key
    models = Benchmark(folder)
    model = onnx.load(models.original(name))
    slower = models.slowed(name, model, 0.05) if kind == "step" else model
    cause = build(folder / "history", model, slower, random.Random(f"{kind}{number}"))
    with hog.beside("bursty"):
        result, code, seconds = execnet("compare", "git:v1.0..HEAD:model.onnx", folder=folder / "history")
    named = [each["comparison"]["candidate"] for each in result["bisection"]["causes"]]
    is_right = (named, code) == (([cause], 1) if kind == "step" else ([], 0))
    return {"right": is_right, "named": named, "cause": cause, "code": code, "seconds": seconds}


if __name__ == "__main__":
    folder, name, count = Path(sys.argv[1]).absolute(), *[*sys.argv[2:], *["openWakeWord", "20"][len(sys.argv) - 2 :]]
    log = Trials(folder)
    log.run({("history", name, kind): int(count) for kind in ("step", "none")}, trial)
    for kind in ("step", "none"):
        found = log.read("history", name, kind)
        seconds = [each["seconds"] for each in found]
        right = f"right in {sum(each['right'] for each in found)} of {len(found)}"
        times = f"a median of {statistics.median(seconds):.0f} s and at most {max(seconds):.0f} s"
        print(f"{name}, {kind}: {right}, in {times}")
