"""Interrupts runs at random moments, and counts those that crash, hang or leave a process behind.

python scripts/check_interrupts.py [COUNT]
"""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil

LONG = "example:encoder -I 5000000"
COMMANDS = [
    f"run {LONG} -N",
    f"run {LONG} -N -P 2",
    f"run {LONG} -N --simultaneous-iterations 4 --session-per-worker",
    f"run {LONG} -N -P 2 --global-thread-pool --arena-max-mem 1GiB",
    "run example:encoder -I 1000 -N --dim batch=64 --dim sequence=512",
    f"bench {LONG}",
    f"bench {LONG} -P 2 --timeout 1h",
    f"bench {LONG} --rate 300",
    "compare example:encoder example:encoder --tolerance 0.01%",
    "sweep example:encoder",
]


def left_behind(marker: str) -> bool:
    for process in psutil.process_iter():
        try:
            if process.environ().get("INTERRUPTED_RUN") == marker:
                return True
        except psutil.Error:
            continue
    return False


def trial(command: str, draw: random.Random) -> tuple[str, float]:
    number, marker = draw.choice([signal.SIGINT, signal.SIGTERM]), f"{os.getpid()}-{draw.random()}"
    words = [Path(sys.executable).with_name("execnet"), *command.split()]
    variables = os.environ | {"INTERRUPTED_RUN": marker}
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=variables)
    time.sleep(delay := draw.uniform(0.05, 1.0))
    process.send_signal(number)
    sent = time.monotonic()
    try:
        said = process.communicate(timeout=3)[1]
    except subprocess.TimeoutExpired:
        process.kill()
        print(f"{command}: hung on {number.name} at {delay:.3f} s\n{process.communicate()[1]}")
        return "hung", 3.0
    seconds = time.monotonic() - sent
    # Before our handlers are in place, the signal itself ends the process.
    if process.returncode not in (128 + number, -number) or "Traceback" in said or "Error" in said:
        print(f"{command}: exit {process.returncode}\n{said}")
        return "crashed", seconds
    return "left a process" if left_behind(marker) else "clean", seconds


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it is ignored
    draw = random.Random(0)
    trials = [trial(COMMANDS[at % len(COMMANDS)], draw) for at in range(int(sys.argv[1]) if sys.argv[1:] else 200)]
    times = sorted(seconds for _, seconds in trials)
    print(
        dict(Counter(outcome for outcome, _ in trials)),
        f"median {times[len(times) // 2]:.2f} s, slowest {times[-1]:.2f} s",
    )
