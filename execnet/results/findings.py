"""The records of the two commands that measure no model: `inspect` and `doctor`."""

import msgspec


class Port(msgspec.Struct):
    """An input or an output."""

    name: str
    dtype: str
    shape: list[int | str | None] | None
    planned_shape: list[int] | None = None
    quantization: str = ""
    data: str = ""
    """The given data's first set, and what is done to it."""


class Inspection(msgspec.Struct):
    name: str
    source: str
    sha256: str
    bytes: int
    inputs: list[Port]
    outputs: list[Port]
    guesses: list[str]
    """Command-line words that fix what would be guessed."""
    feeds: list[str]
    metadata: dict[str, str]
    opsets: dict[str, int]
    operators: dict[str, int]
    parameters: int | None
    external_files: list[str]


class Finding(msgspec.Struct):
    topic: str
    value: str
    advice: str = ""


class Diagnosis(msgspec.Struct):
    findings: list[Finding]
    can_run: bool = True
