"""The blocks for profiles, and for what changed between two."""

from collections.abc import Iterator, Sequence

from ..results.records import Change, Explanation, KnownCause, Profile
from ..support.units import counted, show_ms
from .blocks import Block, Facts, Heading, Picture, Table, Text

_LISTED = 15
_LISTED_CHANGES = 8
_WELL_MATCHED = 0.8
_MOST = 0.75


def profile(found: Profile, listed: int = _LISTED) -> Iterator[Block]:
    total = found.kernels_ms + found.outside_ms or 1.0

    def share(ms: float) -> list[str]:
        return [show_ms(ms), f"{ms / total:.1%}"]

    cost = found.profiled_ms / found.unprofiled_ms - 1 if found.unprofiled_ms else 0.0
    outside = "scheduling, and the profiler's own bookkeeping"
    if found.has_launch_times:
        outside = "the device's work, and the copies"
        yield Text(
            "The runtime did not time the device, so this profile cannot show where the device's time goes. "
            "The times of operators and nodes below are only those of launching them.",
            "unsure",
        )
    yield Facts(
        [
            ("profiled", f"{show_ms(found.profiled_ms)} an inference, over {counted(found.runs, 'run')} after warm-up"),
            ("in kernels", " = ".join(share(found.kernels_ms))),
            (
                "outside any kernel",
                f"{' = '.join(share(found.outside_ms))}: {outside}",
            ),
            ("profiler's cost", f"{cost:+.0%}: an inference takes {show_ms(found.unprofiled_ms)} without it"),
        ]
    )
    yield from (Text(known_cause(each), "unsure") for each in found.known_causes)
    yield from _by_shape(found)
    rows = [[each.name, *share(each.ms), f"{each.calls:g}", _short(each.provider)] for each in found.operators[:listed]]
    yield Table(["operator", "time", "share", "calls", "provider"], rows, "lrrrl", "Time by operator")
    yield Picture("operators", found)
    rows = [
        [each.name, each.operator, *share(each.ms), f"{each.calls:g}", _short(each.provider), each.shapes]
        for each in found.nodes[:listed]
    ]
    yield Table(["node", "operator", "time", "share", "calls", "provider", "shapes"], rows, "llrrrll", "Time by node")
    if rest := found.nodes[listed:]:
        yield Text(
            f"{len(rest):,} more nodes take {show_ms(sum(each.ms for each in rest))}. --format csv lists them all.",
            "quiet",
        )


def known_cause(found: KnownCause) -> str:
    return f"{found.share:.0%} of the time goes to {found.cause}. {found.cure}"


def _by_shape(found: Profile) -> Iterator[Block]:
    if not found.shapes:
        return
    rows = []
    for shape in found.shapes:
        costliest = ", ".join(f"{each.name} {each.ms / (shape.ms or 1):.0%}" for each in shape.operators[:3])
        rows.append([shape.name, f"{shape.runs:,}", show_ms(shape.ms), costliest])
    yield Table(["group", "runs", "time", "costliest operators"], rows, "lrrl", "Time by group")
    yield Text(
        f"The times below are means over all these runs. The nodes' shapes are those of {found.shapes[-1].name}.",
        "quiet",
    )


def _short(provider: str) -> str:
    return provider.removesuffix("ExecutionProvider")


def explanation(found: Explanation) -> Iterator[Block]:
    yield Heading("What changed", f"from {found.baseline} to {found.candidate}, in profiled runs")
    nodes, operators = ([each for each in changes if each.clear] for changes in (found.nodes, found.operators))
    if found.graph_changes:
        yield Text(" ".join(found.graph_changes))
    if nodes:
        yield _changes("node", nodes)
    elif found.nodes:
        yield Text("No single node changed by more than the noise of the profile.")
    if operators:
        yield _changes("operator", operators)
    if nodes or operators:
        yield Text("The profiler slows each node down, so these times are higher than in ordinary runs.", "quiet")
    if found.matched_share is not None and found.matched_share < _WELL_MATCHED:
        yield Text(f"Only {found.matched_share:.0%} of the time is spent on nodes that both models have.", "quiet")


def cause(found: Explanation) -> str:
    """The likeliest reason for a slowdown in a sentence or two, and then any known cause with its cure."""
    known_ms = sum(each.ms for each in found.known_causes)
    says_it_all = bool(known_ms) and known_ms >= _MOST * sum(map(difference_ms, found.nodes))
    change = "".join(found.graph_changes[:1]) if says_it_all else _main_change(found)
    return " ".join([change, *map(known_cause, found.known_causes)]).strip()


def _main_change(found: Explanation) -> str:
    slower = [each for each in found.nodes if each.clear and difference_ms(each) > 0]
    slower = slower or [each for each in found.operators if each.clear and difference_ms(each) > 0]
    if not found.nodes:
        return " ".join(dict.fromkeys([*found.graph_changes[:1], *found.graph_changes[-1:]]))
    if not slower:
        return " ".join([*found.graph_changes[:1], "No single node is clearly slower."])
    worst = slower[0]
    is_named = worst.graph_change.startswith(worst.name) and worst.baseline_ms is not None
    subject = "It" if is_named else _name(worst)
    if worst.baseline_ms is None:
        timing = f"{subject} takes {show_ms(worst.candidate_ms or 0)}."
    else:
        timing = f"{subject} went from {show_ms(worst.baseline_ms)} to {show_ms(worst.candidate_ms or 0)}."
    return f"{worst.graph_change or next(iter(found.graph_changes), '')} {timing}".lstrip()


def difference_ms(change: Change) -> float:
    return (change.candidate_ms or 0.0) - (change.baseline_ms or 0.0)


def _name(change: Change) -> str:
    if change.name == change.operator:
        return change.name
    earlier = f", was {change.baseline_operator}" if change.baseline_operator else ""
    return f"{change.name} ({change.operator}{earlier})"


def _changes(title: str, changes: Sequence[Change]) -> Table:
    def cells(each: Change) -> list[str]:
        before = "added" if each.baseline_ms is None else show_ms(each.baseline_ms)
        after = "removed" if each.candidate_ms is None else show_ms(each.candidate_ms)
        return [_name(each), before, after, f"{'+' if difference_ms(each) > 0 else ''}{show_ms(difference_ms(each))}"]

    def weight(each: Change) -> tuple[bool, float]:
        return each is changes[0], abs(difference_ms(each))  # the worst slowdown is always listed

    largest = sorted(changes, key=weight, reverse=True)[:_LISTED_CHANGES]
    rows = [cells(each) for each in sorted(largest, key=difference_ms, reverse=True)]
    return Table([title, "baseline", "candidate", "change"], rows, "lrrr", f"By {title}")
