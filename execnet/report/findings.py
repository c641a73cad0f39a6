"""The blocks for `inspect` and `doctor`."""

import shlex
from collections.abc import Iterator

from ..results.findings import Diagnosis, Inspection
from ..support.units import show_bytes
from ..tensors.spec import show_shape
from .blocks import Block, Facts, Heading, Table, Text


def inspection(found: Inspection) -> Iterator[Block]:
    yield Heading(found.name, found.source)
    pairs = [("size", show_bytes(found.bytes)), ("sha256", found.sha256)]
    if found.parameters is not None:
        pairs.append(("parameters", f"{found.parameters:,}"))
    if found.opsets:
        pairs.append(("opsets", ", ".join(f"{name} {version}" for name, version in found.opsets.items())))
    if found.external_files:
        pairs.append(("external data", ", ".join(found.external_files[:8])))
    yield Facts(
        [*pairs, *((key, value if len(value) <= 200 else f"{value[:200]}...") for key, value in found.metadata.items())]
    )
    rows = [
        [
            role,
            each.name,
            each.dtype,
            show_shape(None if each.shape is None else tuple(each.shape)),
            "" if each.planned_shape is None else show_shape(each.planned_shape),
            each.quantization,
        ]
        for role, ports in (("input", found.inputs), ("output", found.outputs))
        for each in ports
    ]
    width = 6 if any(row[-1] for row in rows) else 5
    yield Table(
        ["role", "name", "type", "shape", "planned", "quantization"][:width],
        [row[:width] for row in rows],
        "l" * width,
        "Inputs and outputs",
    )
    given = dict.fromkeys(each.data for each in found.inputs if each.data)
    feeds = [word for feed in found.feeds for word in ("--feed", feed)]
    yield Facts(
        [("" if at else "inputs", data) for at, data in enumerate(given)]
        + [(label, shlex.join(words)) for label, words in (("guesses", found.guesses), ("state", feeds)) if words]
    )
    if found.guesses:
        yield Text("These guesses were not tried. If they fail, 'execnet run' tries others and says so.", "quiet")
    if found.operators:
        yield Table(
            ["operator", "count"], [[name, f"{count:,}"] for name, count in found.operators.items()], "lr", "Operators"
        )


def diagnosis(found: Diagnosis) -> Iterator[Block]:
    pairs = []
    for each in found.findings:
        pairs.append((each.topic, each.value))
        if each.advice:
            pairs.append(("", f"-> {each.advice}"))
    yield Facts(pairs)
