"""95% intervals from batches of successive inferences, since neighbours are correlated."""

import math

import numpy as np

from ..metrics import METRICS
from .series import Histogram, Series, bucket_edge

FEWEST_FOR_A_MEDIAN = 6
_MOST_INDEPENDENT = 16
SAMPLES_BEYOND_A_TAIL = 10
_BATCHES = 8
_STUDENT_T = 2.365  # two-sided 95% at seven degrees of freedom


def is_thin(count: int, quantile: float) -> bool:
    return quantile > 0.5 and round(count * (1 - quantile), 9) < SAMPLES_BEYOND_A_TAIL


def _standard_error(batches: list[Histogram], totals: list[float]) -> float:
    counts = np.array([batch.count for batch in batches])
    residuals = np.array(totals) - counts * sum(totals) / counts.sum()
    return math.sqrt(float((residuals**2).sum()) * _BATCHES / (_BATCHES - 1)) / int(counts.sum())


def interval(series: Series, metric: str) -> tuple[float, float] | None:
    """In nanoseconds; None if there are too few samples, or the metric has no interval."""
    quantile = METRICS[metric].quantile
    if series.count < _BATCHES or (metric != "mean" and (quantile is None or is_thin(series.count, quantile))):
        return None
    batches = series.batches(_BATCHES)
    if quantile is None:
        margin = _STUDENT_T * _standard_error(batches, [batch.total for batch in batches])
        return max(series.min, series.mean - margin), series.mean + margin
    # Woodruff's method: an interval for the share of samples below the estimate, read back through the distribution.
    whole = Histogram.merged(batches)
    bucket = whole.bucket_at(quantile)
    error = _standard_error(batches, [(b.count_below(bucket) + b.count_below(bucket + 1)) / 2 for b in batches])
    if quantile > 0.5:  # few tail samples can fall evenly by luck
        error = max(error, math.sqrt(quantile * (1 - quantile) / series.count))
        factor = math.exp(_STUDENT_T * error / (1 - quantile))  # on a log scale, since a share cannot pass zero
        shares = 1 - (1 - quantile) * factor, 1 - (1 - quantile) / factor
    else:
        shares = quantile - _STUDENT_T * error, quantile + _STUDENT_T * error
    low, high = bucket_edge(whole.bucket_at(shares[0])), bucket_edge(whole.bucket_at(shares[1]) + 1)
    return max(series.min, low), min(series.max, high)


def median_error(series: Series) -> float:
    """Half the width of the median's interval, as a share of its middle."""
    bounds = interval(series, "p50")
    return math.inf if bounds is None else (bounds[1] - bounds[0]) / max(1.0, bounds[1] + bounds[0])


def median_interval(values: np.ndarray) -> tuple[float, float] | None:
    """A 95% interval that assumes no distribution. Neighbours are alike, so a long run counts as a few batches."""
    if len(values) < FEWEST_FOR_A_MEDIAN:
        return None
    batches = sorted(float(np.median(each)) for each in np.array_split(values, min(len(values), _MOST_INDEPENDENT)))
    count, outside = len(batches), 0
    while 2 * sum(math.comb(count, below) for below in range(outside + 2)) <= 0.05 * 2**count:
        outside += 1
    median = float(np.median(values))
    return min(batches[outside], median), max(batches[-1 - outside], median)
