"""The vocabulary that settings.py declares its options in."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from . import units
from .errors import suggestion

Parser = Callable[[Any], Any]
Mix = tuple[tuple[int, float], ...]
"""Sizes, each with its share."""
_SIZE = r"[0-9]{1,18}(?:\s*:\s*[0-9.]+\s*%?)?"
_DIM = re.compile(rf"\s*(.+?)=\s*({_SIZE}(?:\s*,\s*{_SIZE})*)\s*(?:,|$)")


class Parsed(Struct, frozen=True):
    """A value with parts. It keeps the text that it came from, which is what a result records."""

    text: str

    def __str__(self) -> str:
        return self.text


class Assignment(Parsed, frozen=True):
    name: str
    value: str


class ProviderOption(Assignment, frozen=True):
    provider: str
    """Empty for the first."""


class FixedSize(Parsed, frozen=True):
    name: str
    size: int


class Dim(Parsed, frozen=True):
    name: str
    mix: Mix


class Warmup(Parsed, frozen=True):
    count: int = 0
    seconds: float = 0.0


class Files(Parsed, frozen=True):
    """What a shell made of a pattern."""

    paths: tuple[str, ...]

    @classmethod
    def of(cls, paths: Sequence[str]) -> "Files":
        return cls(" ".join(paths), tuple(paths))


class InMemory(Parsed, frozen=True):
    """What a Python caller gave in place of a file. It is held pickled, so that settings stay frozen and comparable."""

    pickled: bytes

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.text!r})"


class Function(InMemory, frozen=True):
    name: str
    search_path: tuple[str, ...]
    """The caller's sys.path, which has the modules that the function uses."""


class Option(Struct, frozen=True):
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


def assignment(value: object) -> Assignment:
    name, equals, rest = str(value).partition("=")
    if not name or not equals:
        raise ValueError("expected a name, '=' and a value")
    return Assignment(str(value), name, rest)


def output_and_input(value: object) -> Assignment:
    pair = assignment(value)
    if pair.name.count("*") != pair.value.count("*"):
        raise ValueError("both sides need the same number of '*'")
    return pair


def option_of_provider(value: object) -> ProviderOption:
    pair = assignment(value)
    provider, _, name = pair.name.rpartition(":")
    return ProviderOption(pair.text, name, pair.value, provider)


def fixed_size(value: object) -> FixedSize:
    name, _, size = assignment(value).text.rpartition("=")
    return FixedSize(str(value), name, whole(0, 2**31)(size))


def dims(value: object) -> tuple[Dim, ...]:
    """A dimension's name may hold '=' and ',', so the sizes decide where to cut."""
    text, found = str(value), []
    while text.strip():
        match = _DIM.match(text)
        if not match:
            raise ValueError("expected a name and a size, such as batch=4, or a mix such as batch=1:70%,4:30%")
        found.append(Dim(f"{match[1]}={match[2]}", match[1], _mix(match[2])))
        text = text[match.end() :]
    return tuple(found)


def _mix(text: str) -> Mix:
    parts = [part.partition(":") for part in text.split(",")]
    is_weighted = any(colon for _, colon, _ in parts)
    mix = tuple((int(size), units.fraction(share) if is_weighted else 1 / len(parts)) for size, _, share in parts)
    if len(dict(mix)) < len(mix):
        raise ValueError("a size stands twice")
    if abs(sum(share for _, share in mix) - 1) > 0.011 or any(share < 0.001 for _, share in mix):
        raise ValueError("the shares must be 0.1% or more, and add up to 100%")
    return mix


def count_or_duration(value: object) -> Warmup:
    text = str(value).strip()
    return Warmup(text, count=whole(0, 10**9)(text)) if text.isdecimal() else Warmup(text, seconds=units.duration(text))


def function_reference(value: object) -> str:
    path, _, name = str(value).rpartition(":")
    if not path or not name.isidentifier():
        raise ValueError("expected a file and a function in it, such as data.py:sentences")
    return str(value)


def version(value: object) -> str:
    if not isinstance(value, str):  # as a number, 1.20 is 1.2
        raise ValueError('expected a version in quotes, such as "1.20.1"')
    if not re.fullmatch(r"([a-z]+-)?[0-9]{1,4}(\.[0-9]{1,4}){1,2}((a|b|rc|\.post|\.dev)[0-9]{1,14})?", value):
        raise ValueError("expected a version, such as 1.20.1")
    return value
