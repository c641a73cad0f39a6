"""How often a rate that `--find-rate` found holds in a fresh run, while one and a half times that rate breaks.

    python scripts/check_rate_search.py FOLDER [SEARCHES]

It makes ten searches on int8 MiniLM at 32 tokens, and goes on from FOLDER/trials.jsonl if it is stopped.
"""

import sys
from pathlib import Path

from trials import Key, Trials, execnet

MODEL = "hf:Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"
BENCH = ("bench", MODEL, "--dim", "sequence_length=32", "--require", "p99<30ms")


def trial(_key: Key, number: int) -> dict:
    result, _, seconds = execnet(*BENCH, "--find-rate")
    rate = result["runs"][0]["found_rate_per_s"]
    if rate is None:
        return {"rate": None, "seconds": seconds, "codes": [None, None], "trials": result["runs"][0]["rate_trials"]}
    codes = [execnet(*BENCH, "--rate", rate * share, "--seed", 100 + number)[1] for share in (1, 1.5)]
    return {"rate": rate, "seconds": seconds, "codes": codes, "trials": result["runs"][0]["rate_trials"]}


if __name__ == "__main__":
    log = Trials(Path(sys.argv[1]))
    log.run({("find-rate",): int(sys.argv[2]) if sys.argv[2:] else 10}, trial)
    codes = [each["codes"] for each in log.read("find-rate")]
    held, broke = sum(at_rate == 0 for at_rate, _ in codes), sum(above == 1 for _, above in codes)
    print(
        f"Of {len(codes)}: the rate held in {held}, 1.5 times it broke in {broke}, and both in {codes.count([0, 1])}."
    )
