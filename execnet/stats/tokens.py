"""The figures of generated sequences: the time to the first token, and the time per later token."""

import math
from collections.abc import Sequence

import numpy as np

from ..results.records import Prompts
from .samples import Samples

FEWEST_FOR_AN_INTERVAL = 6
_MOST_INDEPENDENT = 16


def token_times_ms(rows: np.ndarray, new_tokens: int, *, queued: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each sequence: the time to its first token, and the mean time from one later token to the next."""
    first = rows["start"] + rows["first_token"]
    return (first - rows["scheduled" if queued else "start"]) / 1e6, (rows["end"] - first) / (new_tokens - 1) / 1e6


def median_interval(values: np.ndarray) -> tuple[float, float] | None:
    """A 95% interval that assumes no distribution. Neighbours are alike, so a long run counts as a few batches."""
    if len(values) < FEWEST_FOR_AN_INTERVAL:
        return None
    batches = sorted(float(np.median(each)) for each in np.array_split(values, min(len(values), _MOST_INDEPENDENT)))
    count, outside = len(batches), 0
    while 2 * sum(math.comb(count, below) for below in range(outside + 2)) <= 0.05 * 2**count:
        outside += 1
    median = float(np.median(values))
    return min(batches[outside], median), max(batches[-1 - outside], median)


def by_prompt(samples: Samples, prompt_lengths: Sequence[int]) -> list[Prompts]:
    """`prompt_lengths` has one for each input set."""
    rows, grouping = samples.rows[samples.rows["failed"] == 0], samples.grouping
    # How many sequences really ran at once, so that our own work between them counts against the rate.
    at_once = (
        samples.count * (samples.parts["service"] if samples.queued else samples.latency).mean / 1e9 / samples.seconds
    )
    found = []
    for group, name in enumerate(grouping.names or [f"{prompt_lengths[0]:,}"]):
        own = rows[grouping.of(rows) == group]
        if not len(own):
            continue
        ttft, tpot = token_times_ms(own, grouping.new_tokens, queued=samples.queued)
        series = {"ttft": ttft, "tpot": tpot, "tokens": at_once * 1e3 / tpot}
        lengths = np.array(prompt_lengths)[own["input_set"]]
        found.append(
            Prompts(
                name=name.removesuffix(" prompt tokens"),
                prompt_tokens=float(lengths.mean()),
                sequences=len(own),
                values={metric: float(np.median(each)) for metric, each in series.items()},
                intervals={metric: bounds for metric, each in series.items() if (bounds := median_interval(each))},
                prompt_tokens_per_s=float(np.median(lengths * 1e9 / own["first_token"])),
            )
        )
    return found
