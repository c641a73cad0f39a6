"""Whether the one long request among 400 short ones is blamed for MiniLM's memory, and what lowers it.

python scripts/check_memory.py FOLDER [bench|compare|sweep]...
"""

import random
import sys
from pathlib import Path

import numpy as np
from trials import execnet

MODEL = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
LONG = 250


def write_requests(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draw = random.Random(0)
    for number in range(401):
        ids = np.array([draw.choices(range(1000, 30000), k=512 if number == LONG else draw.randint(6, 24))])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        np.savez(folder / f"{number:03}.npz", **inputs)


def bench(*words: object) -> None:
    for flags in ((), ("--no-memory-pattern",)):
        (run,) = execnet("bench", *words, "-I", 802, *flags)[0]["runs"]
        found = run["memory_history"]
        cause = "no input" if found["raised_by"] is None else run["sources"][found["raised_by"]]
        peak = f"{run['memory']['peak_mb']:.0f} MB"
        print("bench", *flags, f"{peak}, {found['trend']}; {cause} raised it, and the long one is {LONG}.npz")


def compare(*words: object) -> None:
    (found,) = execnet("compare", *words, "--metric", "memory", "--candidate", "memory-pattern=false")[0]["comparisons"]
    print(f"compare {found['baseline_value']:.0f} MB against {found['candidate_value']:.0f} MB")


def sweep(*words: object) -> None:
    result, _, seconds = execnet("sweep", *words, "--goal", "memory")
    for case in result["sweep"]["cases"]:
        print(f"  {case['name']:45} {case['status']:8} {case['values'].get('memory', 0):.0f} MB")
    print(f"sweep, in {seconds:.0f} s:", result["sweep"]["conclusion"])


if __name__ == "__main__":
    requests = Path(sys.argv[1]) / "requests"
    write_requests(requests)
    for check in (bench, compare, sweep):
        if check.__name__ in sys.argv[2:] or not sys.argv[2:]:
            check(MODEL, "-d", requests)
