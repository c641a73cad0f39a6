"""The lines on memory over time, and on the first use of a shape."""

from collections.abc import Iterator

from ..results.records import Run
from ..support.units import counted, show_bytes, show_ms


def input_name(run: Run, input_set: int, shape: str) -> str:
    name = run.source_of(input_set) or f"input set {input_set}"
    return f"{name} ({shape})" if shape else name


def memory(run: Run) -> Iterator[tuple[str, str]]:
    """Nothing for one input on which the memory levels off, as it nearly always does."""
    found = run.memory_history
    if not found or (found.trend != "keeps growing" and run.input_sets == 1):
        return
    held = show_bytes(found.held_mb * 1e6)
    trends = {
        "levels off": f"levels off at {held}",
        "is returned": f"is returned after an inference, down to {held}",
        "keeps growing": f"keeps growing, by {show_bytes(found.growth_mb_per_1000 * 1e6)} in 1,000 inferences",
    }
    yield "memory over time", trends[found.trend]
    if found.raised_by is not None:
        cause = input_name(run, found.raised_by, found.raised_by_shape)
        is_kept = found.trend == "levels off" and "CPUExecutionProvider" in run.nodes_by_provider
        cure = "; 'execnet sweep --goal memory' may lower it" if is_kept else ""
        yield "", f"{cause} raised it by {show_bytes(found.raised_mb * 1e6)}{cure}"


def first_use(run: Run) -> Iterator[tuple[str, str]]:
    if not (found := run.first_use):
        return
    worst = input_name(run, found.worst_set, found.worst_shape)
    times = f"{worst} took {show_ms(found.worst_first_ms)}, and {show_ms(found.worst_later_ms)} later"
    if found.worst_first_ms <= found.worst_later_ms:
        yield "a shape's first use", "no slower than later ones"
    elif found.shapes == 1:
        yield "a shape's first use", times
    else:
        usual = f"{show_ms(found.median_extra_ms)} more" if found.median_extra_ms > 0 else "no more"
        yield "a shape's first use", f"{usual} than later ones, as the median of {counted(found.shapes, 'shape')}"
        yield "", f"at worst, {times}"
