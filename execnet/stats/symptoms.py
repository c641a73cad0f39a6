"""Signs that a measurement should not be trusted, each with what to try."""

import numpy as np

from ..results.notices import Notice
from ..support.units import show_ms
from .samples import Samples
from .series import Series

_ENOUGH = 100


def drift(series: Series) -> str | None:
    medians = [batch.quantile(0.5) for batch in series.batches(9)]
    early, late = medians[:3], medians[-3:]
    change = float(np.median(late) / np.median(early)) - 1
    if abs(change) < 0.05 or not (min(late) > max(early) or max(late) < min(early)):
        return None
    cure = "Try a longer --warmup." if change < 0 else "Look for heat or other work, and try a longer --duration."
    return f"Latency drifted by {change:+.0%} from the start of the run to its end. {cure}"


def two_modes(series: Series) -> str | None:
    """Two peaks at least 15% apart, each with a good share of the samples, and a valley between."""
    histogram = series.histogram()
    window = 50  # 5%
    density = np.convolve(histogram.counts, np.ones(window))
    main = int(density.argmax())
    far = np.where(np.abs(np.arange(len(density)) - main) >= 3 * window, density, 0)
    other = int(far.argmax())
    low, high = sorted((main, other))
    valley = low + int(density[low : high + 1].argmin())
    below = histogram.count_below(histogram.first + valley - window // 2) / series.count
    if far[other] < 0.04 * series.count or density[valley] > 0.3 * far[other] or not 0.15 <= below <= 0.85:
        return None
    first, second = (show_ms(histogram.quantile(q) / 1e6) for q in (below / 2, (1 + below) / 2))
    return (
        f"Latency has two modes, near {first} and {second}, so the median may jump between runs. "
        "Try --pin-workers or fewer threads, or a quieter machine."
    )


def outliers(series: Series) -> str | None:
    histogram = series.histogram()
    share = histogram.count_above(3 * histogram.quantile(0.5)) / series.count
    if share < 0.01:
        return None
    return (
        f"{share:.1%} of the inferences took over three times the median, which raises the mean and the p99. "
        "Stop other work on the machine, or try fewer threads."
    )


def lateness(samples: Samples) -> str | None:
    """Whether the requests that we issued late are a real part of the latency."""
    if not samples.count:
        return None
    late, latency = samples.parts["our lateness"].histogram(), samples.latency.histogram()
    for name, quantile in (("median", 0.5), ("99th percentile", 0.99)):
        if late.quantile(quantile) > 0.1 * latency.quantile(quantile):
            return (
                f"execnet sent the requests late (by {show_ms(late.quantile(quantile) / 1e6)} at the {name}), which "
                "distorts these latencies. Use fewer workers or threads to leave a CPU free, or read the 'service' row."
            )
    return None


def symptoms(samples: Samples) -> list[Notice]:
    """Judged on inferences that should be alike, so neither a mix of shapes nor a queue is a symptom."""
    found = {"late-requests": lateness(samples)} if samples.queued else {}
    largest = max(samples.alike, key=lambda series: series.count)
    if samples.queued and not samples.groups and samples.count >= _ENOUGH:
        found["drift"] = drift(samples.parts["service"])
    if not samples.queued and largest.count >= _ENOUGH:
        found = {"drift": drift(largest), "outliers": outliers(largest)}
        found["two-modes"] = None if samples.groups else two_modes(largest)
    return [Notice(code, text) for code, text in found.items() if text]
