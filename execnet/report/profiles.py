"""The blocks for profiles, and for what changed between two."""

from collections.abc import Iterator, Sequence

from ..results import Change, Explanation, Profile
from ..support.units import counted, show_ms
from .blocks import Block, Facts, Heading, Picture, Table, Text

_LISTED = 15
_LISTED_CHANGES = 8


def profile(found: Profile, listed: int = _LISTED) -> Iterator[Block]:
    total = found.kernels_ms + found.outside_ms or 1.0

    def share(ms: float) -> list[str]:
        return [show_ms(ms), f"{ms / total:.1%}"]

    cost = found.profiled_ms / found.unprofiled_ms - 1 if found.unprofiled_ms else 0.0
    yield Facts(
        [
            ("profiled", f"{show_ms(found.profiled_ms)} an inference, over {counted(found.runs, 'run')} after warm-up"),
            ("in kernels", " = ".join(share(found.kernels_ms))),
            (
                "outside any kernel",
                " = ".join(share(found.outside_ms)) + ": scheduling, and the profiler's own bookkeeping",
            ),
            ("profiler's cost", f"{cost:+.0%}: an inference takes {show_ms(found.unprofiled_ms)} without it"),
        ]
    )
    rows = [[each.name, *share(each.ms), f"{each.calls:g}", _short(each.provider)] for each in found.operators[:listed]]
    yield Table(["operator", "time", "share", "calls", "provider"], rows, "lrrrl")
    yield Picture("operators", found)
    rows = [
        [each.name, each.operator, *share(each.ms), f"{each.calls:g}", _short(each.provider), each.shapes]
        for each in found.nodes[:listed]
    ]
    yield Table(["node", "operator", "time", "share", "calls", "provider", "shapes"], rows, "llrrrll")
    if rest := found.nodes[listed:]:
        yield Text(
            f"{len(rest):,} more nodes take {show_ms(sum(each.ms for each in rest))}; --format csv lists all.", "quiet"
        )


def _short(provider: str) -> str:
    return provider.removesuffix("ExecutionProvider")


def explanation(found: Explanation) -> Iterator[Block]:
    yield Heading("What changed", f"from {found.baseline} to {found.candidate}, in profiled runs")
    yield _changes("node", found.nodes)
    yield _changes("operator", found.operators)


def difference_ms(change: Change) -> float:
    return (change.candidate_ms or 0.0) - (change.baseline_ms or 0.0)


def _changes(title: str, changes: Sequence[Change]) -> Table:
    def cells(each: Change) -> list[str]:
        before = "added" if each.baseline_ms is None else show_ms(each.baseline_ms)
        after = "removed" if each.candidate_ms is None else show_ms(each.candidate_ms)
        name = each.name if each.name == each.operator else f"{each.name} ({each.operator})"
        return [name, before, after, f"{'+' * (difference_ms(each) > 0)}{show_ms(difference_ms(each))}"]

    def weight(each: Change) -> tuple[bool, float]:
        reshaped = title == "operator" and None in (each.baseline_ms, each.candidate_ms)
        return reshaped or each is changes[0], abs(difference_ms(each))  # the worst slowdown is always listed

    largest = sorted(changes, key=weight, reverse=True)[:_LISTED_CHANGES]
    return Table(
        [title, "baseline", "candidate", "change"],
        [*map(cells, sorted(largest, key=difference_ms, reverse=True))],
        "lrrr",
    )
