"""A CPU hog, until it is killed: one busy core, or bursts on all of them as on a shared runner.

python scripts/hog.py steady|bursty
"""

import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

MACHINES = ("quiet", "bursty", "steady")


@contextmanager
def beside(machine: str) -> Iterator[None]:
    """'bursty' is one process per core, each busy for 50 to 500 ms and then idle for 50 to 1000 ms.

    'steady' is four processes that never pause, and 'quiet' is none.
    """
    count = {"quiet": 0, "bursty": os.cpu_count() or 1, "steady": 4}[machine]
    hogs = [subprocess.Popen([sys.executable, __file__, machine]) for _ in range(count)]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


if __name__ == "__main__":
    parent = os.getppid()
    while os.getppid() == parent:
        until = time.monotonic() + random.uniform(0.05, 0.5)
        while time.monotonic() < until:
            pass
        if sys.argv[1] == "bursty":
            time.sleep(random.uniform(0.05, 1.0))
