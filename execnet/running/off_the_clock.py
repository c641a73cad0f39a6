"""Taking the reading of inputs and the handling of outputs out of a run's throughput."""

from collections.abc import Sequence

import numpy as np

from ..schedule.traffic import Traffic


def count_only_inferences(traffic: Sequence[Traffic], side_by_side: int) -> None:
    """Shorten the measured time to what the inferences need without the gaps between them.

    `side_by_side` is how many can run at once at full speed. The time is never less than the busiest worker's.
    """
    ran = [each for each in traffic if each.samples.count]
    if not ran:
        return
    busy_ns = np.zeros(max(len(each.busy_ns) for each in ran))
    for each in ran:
        busy_ns[: len(each.busy_ns)] += each.busy_ns
    needed_ns = max(busy_ns.max(), busy_ns.sum() / side_by_side)
    share = min(1.0, needed_ns / max(1.0, *(each.samples.active_ns for each in ran)))
    for each in ran:
        each.samples.active_ns *= float(share)
