"""--feed: the outputs that become the next step's inputs."""

import re
from collections.abc import Mapping, Sequence

from ..graph.flow import Flow
from ..graph.roles import Role
from ..graph.state import fits, next_values
from ..support.errors import UsageError
from ..support.options import Assignment
from ..tensors.spec import Spec, show_shape
from .names import unknown


def resolve_feeds(given: Sequence[Assignment], outputs: Sequence[Spec], inputs: Sequence[Spec]) -> dict[str, str]:
    by_output, by_input = {spec.name: spec for spec in outputs}, {spec.name: spec for spec in inputs}
    feeds: dict[str, str] = {}
    for feed in given:
        pattern, target = feed.name, feed.value
        expression = "(.*)".join(map(re.escape, pattern.split("*")))
        matches = [match for name in by_output if (match := re.fullmatch(expression, name))]
        if not matches:
            raise unknown(pattern, by_output, "output", "--feed")
        for match in matches:
            name = "".join(a + b for a, b in zip(target.split("*"), (*match.groups(), ""), strict=True))
            if name not in by_input:
                raise unknown(name, by_input, "input", "--feed")
            output, taken = by_output[match[0]], by_input[name]
            if not fits(output, taken):
                raise UsageError(
                    f"--feed: output '{output.name}' is {output.type_name} {show_shape(output.shape)}, which input "
                    f"'{name}', {taken.type_name} {show_shape(taken.shape)}, cannot take."
                )
            if name in feeds.values() or output.name in feeds:
                raise UsageError(f"--feed names '{output.name}' or '{name}' twice.")
            feeds[output.name] = name
    return feeds


def suggested_feeds(
    outputs: Sequence[Spec], inputs: Sequence[Spec], roles: Mapping[str, Role], flow: Flow | None
) -> list[str]:
    """--feed values for the outputs that look like the next value of an input."""
    found: dict[str, None] = {}
    stepping = [spec for spec in inputs if ".encoder." not in spec.name]  # an encoder's cache is computed once
    for name, output in next_values(stepping, outputs, roles, flow).items():
        (head, _, tail), (output_head, _, output_tail) = name.partition("."), output.partition(".")
        if tail and tail == output_tail:
            rest = "*.decoder.*" if ".decoder." in name else "*"
            found[f"{output_head}.{rest}={head}.{rest}"] = None
        elif not tail:
            found[f"{output}={name}"] = None
    return list(found)
