"""The vocabulary that settings.py declares its options in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import units
from .errors import suggestion

Parser = Callable[[Any], Any]


@dataclass(frozen=True)
class Option:
    """One option. Its flag, its TOML key, the name that `sweep` varies and its saved record all come from this."""

    help: str
    metavar: str = ""
    parse: Parser = str
    """Takes what was typed or a native value; raises ValueError that says what was expected."""
    show: Callable[[Any], str] = str
    """The inverse of `parse`."""
    short: str = ""
    alias: str = ""
    names_files: bool = False
    """Whether the value names files that are read, which a cluster must be sent."""


def switch(text: str, short: str = "") -> Option:
    return Option(text, "", boolean, lambda value: "on" if value else "off", short)


def boolean(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("on", "true", "yes", "1", "off", "false", "no", "0"):
        raise ValueError("expected on or off")
    return word in ("on", "true", "yes", "1")


def whole(low: int, high: int) -> Parser:
    def parse(value: object) -> int:
        try:
            number = int(str(value))
        except ValueError:
            number = low - 1
        if not low <= number <= high:
            raise ValueError(f"expected a whole number from {low} to {high:,}")
        return number

    return parse


def between(parse: Parser, low: float, high: float, show: Callable[[float], str] = "{:,g}".format) -> Parser:
    def checked(value: object) -> Any:
        amount = parse(value)
        if not low <= amount <= high:
            raise ValueError(f"expected a value from {show(low)} to {show(high)}")
        return amount

    return checked


def one_of(*words: str) -> Parser:
    def parse(value: object) -> str:
        word = str(value).strip().lower()
        if word not in words:
            raise ValueError(f"there is no such choice. {suggestion(word, words)[:-1]}")
        return word

    return parse


def choice(text: str, *words: str) -> Option:
    return Option(text, "|".join(words), one_of(*words))


def timed(text: str) -> Option:
    return Option(text, "TIME", units.duration, show_duration)


def show_duration(seconds: float) -> str:
    return f"{seconds:.12g}s" if seconds >= 1 else f"{seconds * 1000:.12g}ms"


def sized(text: str, low: int, high: int) -> Option:
    return Option(text, "SIZE", between(units.size, low, high, units.show_bytes), _show_size)


def _show_size(count: int) -> str:
    return next(
        (f"{count >> bits}{unit}" for bits, unit in ((20, "MiB"), (10, "KiB")) if count % 2**bits == 0), f"{count}"
    )


def percent(text: str, low: float = 0.0, high: float = 10.0) -> Option:
    return Option(text, "PERCENT", between(units.fraction, low, high, units.show_percent), units.show_percent)


def comma_list(parse: Parser) -> Parser:
    """For a repeatable option that also takes several values at once."""
    return lambda value: tuple(parse(word.strip()) for word in str(value).split(",") if word.strip())


def signed(value: object) -> float:
    text = str(value).strip()
    return -units.number(text[1:]) if text.startswith("-") else units.number(text)


def assignment(value: object) -> str:
    key, equals, _ = str(value).partition("=")
    if not key or not equals:
        raise ValueError("expected a name, '=' and a value")
    return str(value)


def sized_name(value: object) -> str:
    whole(0, 2**31)(assignment(value).rpartition("=")[2])
    return str(value)


def count_or_duration(value: object) -> str:
    text = str(value).strip()
    whole(0, 10**9)(text) if text.isdecimal() else units.duration(text)
    return text


def function_reference(value: object) -> str:
    path, _, name = str(value).rpartition(":")
    if not path or not name.isidentifier():
        raise ValueError("expected a file and a function in it, such as data.py:sentences")
    return str(value)
