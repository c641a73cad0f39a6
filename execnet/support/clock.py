"""The one clock. Callers go through this module's names, so that a test can replace them."""

import time

now_ns = time.perf_counter_ns
wall_ns = time.time_ns
cpu_ns = time.process_time_ns


def sleep_until(deadline_ns: int) -> None:
    remaining = deadline_ns - now_ns()
    if remaining > 0:
        time.sleep(remaining / 1e9)


def seconds_since(start_ns: int) -> float:
    return (now_ns() - start_ns) / 1e9
