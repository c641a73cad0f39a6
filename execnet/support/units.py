"""Quantities as people type them, and as we print them. Each parser raises ValueError with the cure."""

import math
import re
from collections.abc import Iterable, Sequence

_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("", 1024))
}
_MAX_SECONDS = 30 * 86400


def _quantity(value: object, units: dict[str, float] | dict[str, int], expected: str) -> float:
    match = re.fullmatch(rf"\s*{_NUMBER}\s*(\S*)\s*", str(value), re.ASCII)
    if match and match[2].lower() in units:
        amount = float(match[1]) * units[match[2].lower()]
        if math.isfinite(amount) and amount >= 0:
            return amount
    raise ValueError(f"expected {expected}")


def number(value: object) -> float:
    return _quantity(value, {"": 1}, "a number, 0 or more")


def duration(value: object) -> float:
    """Seconds. The unit is required: a bare 500 could mean either."""
    seconds = _quantity(value, _SECONDS, "a duration with its unit, such as 500ms or 2s")
    if not 0 < seconds <= _MAX_SECONDS:
        raise ValueError("expected a duration above zero, and of 30 days at most")
    return seconds


def milliseconds(value: object) -> float:
    units = {unit: seconds * 1000 for unit, seconds in _SECONDS.items()} | {"": 1.0}
    return _quantity(value, units, "milliseconds, 0 or more")


def size(value: object) -> int:
    """Bytes."""
    return round(_quantity(value, _BYTES, "a size such as 64MiB or 1.5GB"))


def fraction(value: object) -> float:
    """'2%' or 0.02. A bare number above 1 is refused: whoever types 2 means 2%."""
    amount = _quantity(value, {"%": 0.01, "": 1.0}, "a percentage such as 2%")
    if amount > 1 and "%" not in str(value):
        raise ValueError(f"expected a percentage with its sign, such as {value}%")
    return round(amount, 12)


def rate(value: object) -> float:
    return _quantity(value, {"": 1, "/s": 1, "hz": 1}, "a number per second, such as 200 or 200/s")


def figure(value: float) -> str:
    """Three significant digits, but never an exponent for a large number."""
    if abs(value) >= 99.95:
        return f"{value:,.0f}"
    return f"{value:#.3g}".rstrip(".") if value else "0"


def show_ms(ms: float) -> str:
    if abs(ms) < 0.9995:
        return f"{figure(ms * 1000)} µs"
    return f"{figure(ms)} ms" if abs(ms) < 999.5 else f"{figure(ms / 1000)} s"


def show_budget(seconds: float) -> str:
    """Rounded up, as a user would type it."""
    step = 1 if seconds <= 10 else 5 if seconds <= 60 else 10 if seconds <= 120 else 60
    rounded = step * math.ceil(seconds / step)
    return f"{rounded}s" if step < 60 else f"{rounded // 60}min"


def show_bytes(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= scale:
            return f"{figure(count / scale)} {unit}"
    return f"{count:.0f} B"


def show_percent(share: float) -> str:
    return f"{share * 100:g}%"


def show_change(ratio: float) -> str:
    return f"{ratio - 1:+.1%}" if ratio < 11 else f"{figure(ratio)}x"


def show_cpus(kinds: Iterable[Iterable[int]]) -> str:
    """Groups of CPUs, each as taskset takes it."""
    return " and ".join(",".join(map(str, kind)) for kind in kinds)


def listed(names: Sequence[str], most: int) -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
