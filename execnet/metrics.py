"""Every metric, declared once. Limits, --print, --metric, --goal and the reports all read this table."""

import operator
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from .support import units
from .support.options import Parsed

if TYPE_CHECKING:
    from .stats.timings import Timings


class Unit(Struct, frozen=True):
    name: str
    column_suffix: str
    parse: Callable[[str], float]
    show: Callable[[float], str]


def _parse_ms(text: str) -> float:
    return round(units.duration(text) * 1000, 9)


def _parse_mb(text: str) -> float:
    if not text[-1].isalpha():
        raise ValueError("expected a size with its unit, such as 'memory<200MB'")
    return units.size(text) / 1e6


MILLISECONDS = Unit("ms", "ms", _parse_ms, units.show_ms)
MEGABYTES = Unit("MB", "mb", _parse_mb, lambda value: units.show_bytes(value * 1e6))
PER_SECOND = Unit("1/s", "per_s", units.rate, lambda value: f"{units.figure(value)}/s")
TIMES = Unit("x", "x", lambda text: units.number(text.removesuffix("x")), lambda value: f"{units.figure(value)}x")
SHARE = Unit("%", "share", units.fraction, "{:.2%}".format)


class Metric(Struct, frozen=True):
    name: str
    unit: Unit
    scope: Literal["inference", "process", "search"]
    """Whether it comes from many inferences, from one process whatever that then runs, or from a search."""
    compute: Callable[["Timings"], float | None] | None = None
    """For the scope 'inference'."""
    higher_is_better: bool = False
    quantile: float | None = None
    is_latency: bool = False
    is_average: bool = False
    """Every inference counts in it, so a comparison may not leave the unusual ones out."""
    is_comparable: bool = False
    is_of_generation: bool = False
    worse: str = "is slower than"
    better: str = "is faster than"

    @property
    def is_tail(self) -> bool:
        return self.quantile is not None and self.quantile > 0.5

    @property
    def column(self) -> str:
        return f"{self.name}_{self.unit.column_suffix}"

    def cost(self, value: float) -> float:
        """The value on a scale where higher is worse. It is its own inverse."""
        return 1 / value if self.higher_is_better else value

    def value(self, timings: "Timings") -> float | None:
        return self.compute(timings) if self.compute else None


def _percentile(percent: int) -> Metric:
    quantile = percent / 100
    return Metric(
        f"p{percent}",
        MILLISECONDS,
        "inference",
        lambda timings: timings.quantile_ns(quantile) / 1e6,
        quantile=quantile,
        is_latency=True,
        is_comparable=True,
    )


def _of_unit(name: str) -> Callable[["Timings"], float | None]:
    return lambda timings: timings.of_unit.get(name)


# Add new metrics at the end: CSV files have their columns in this order.
# fmt: off
_TABLE = (
    Metric("min", MILLISECONDS, "inference", lambda timings: timings.min_ns / 1e6, is_latency=True),
    Metric("mean", MILLISECONDS, "inference", lambda timings: timings.mean_ns / 1e6,
           is_latency=True, is_average=True, is_comparable=True),
    _percentile(50),
    _percentile(90),
    _percentile(99),
    Metric("max", MILLISECONDS, "inference", lambda timings: timings.max_ns / 1e6, is_latency=True),
    Metric("first", MILLISECONDS, "process"),
    Metric("load", MILLISECONDS, "process", is_comparable=True),
    Metric("cold", MILLISECONDS, "process", is_comparable=True),
    Metric("throughput", PER_SECOND, "inference", lambda timings: timings.items_per_second,
           higher_is_better=True, is_average=True, is_comparable=True,
           worse="has less throughput than", better="has more throughput than"),
    Metric("memory", MEGABYTES, "process",
           is_comparable=True, worse="takes more memory than", better="takes less memory than"),
    Metric("missed", SHARE, "inference"),
    Metric("rate", PER_SECOND, "search", higher_is_better=True),
    Metric("cpu", MILLISECONDS, "inference", lambda timings: timings.cpu_ms, is_average=True, is_comparable=True,
           worse="takes more CPU time than", better="takes less CPU time than"),
    Metric("ttft", MILLISECONDS, "inference", _of_unit("ttft"), is_comparable=True, is_of_generation=True,
           worse="is slower to its first token than", better="is faster to its first token than"),
    Metric("tpot", MILLISECONDS, "inference", _of_unit("tpot"), is_comparable=True, is_of_generation=True,
           worse="is slower per token than", better="is faster per token than"),
    Metric("tokens", PER_SECOND, "inference", _of_unit("tokens"),
           higher_is_better=True, is_comparable=True, is_of_generation=True,
           worse="makes fewer tokens per second than", better="makes more tokens per second than"),
    Metric("encoder", MILLISECONDS, "inference", _of_unit("encoder"), is_comparable=True, is_of_generation=True,
           worse="has a slower encoder than", better="has a faster encoder than"),
    Metric("decoder", MILLISECONDS, "inference", _of_unit("decoder"), is_comparable=True, is_of_generation=True,
           worse="has a slower decoder than", better="has a faster decoder than"),
    Metric("rtfx", TIMES, "inference", _of_unit("rtfx"), higher_is_better=True, is_of_generation=True),
)
# fmt: on
METRICS = {metric.name: metric for metric in _TABLE}
LATENCIES = tuple(metric.name for metric in _TABLE if metric.is_latency)
COMPARABLE = tuple(metric.name for metric in _TABLE if metric.is_comparable)
LIMITABLE = tuple(metric.name for metric in _TABLE if metric.scope != "search")
# A sweep's goal, and the metric that its cases are raced on.
GOALS = {"latency": "p50", "rate": "throughput"} | {name: name for name in COMPARABLE}
GOALS_OF_OPTIMIZE = ("latency", "throughput", "memory", "size")
_OTHER_NAMES = {"median": "p50", "latency": "p50", "load-time": "load"}
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def show_metric(name: str, value: float) -> str:
    """A saved result may name a metric that this version lacks, and that one is shown without a unit."""
    return METRICS[name].unit.show(value) if name in METRICS else units.figure(value)


class Limit(Parsed, frozen=True):
    """A requirement such as p99<20ms."""

    metric: str
    comparison: str
    bound: float

    @property
    def is_on_latency(self) -> bool:
        return METRICS[self.metric].is_latency

    def holds(self, value: float) -> bool:
        return bool(_COMPARISONS[self.comparison](value, self.bound))


def parse_limit(value: object) -> Limit:
    text = "".join(str(value).split())
    match = re.fullmatch(r"([\w-]+)([<>]=?)(.+)", text)
    if not match:
        raise ValueError("expected a limit such as 'p99<20ms' or 'throughput>100', quoted against the shell")
    name = _OTHER_NAMES.get(match[1].lower(), match[1].lower())
    if name not in LIMITABLE:
        raise ValueError(f"expected one of {', '.join(LIMITABLE)}")
    return Limit(text, name, match[2], METRICS[name].unit.parse(match[3]))
