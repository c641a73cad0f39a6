"""A recorded application: each model's share of its time, and what a change would do to the whole."""

from collections.abc import Iterator

from ..results.records import Application, ModelShare
from ..support.units import show_change, show_ms
from .blocks import Block, Heading, Table, Text


def application(found: Application) -> Iterator[Block]:
    models = found.models
    recorded = sum(each.recorded_ms for each in models) or 1.0
    columns = {
        "model": [each.name for each in models],
        "calls": [f"{each.calls:,}" for each in models],
        "shapes": [f"{each.shapes:,}" for each in models],
        "recorded": [show_ms(each.recorded_ms) for each in models],
        "share": [f"{each.recorded_ms / recorded:.1%}" for each in models],
    }
    if replayed := [each.replayed_ms for each in models if each.replayed_ms]:
        columns["replayed"] = [show_ms(each.replayed_ms) if each.replayed_ms else "" for each in models]
    if any(each.ratio for each in models):
        columns["change"] = [show_change(each.ratio) if each.ratio else "" for each in models]
    elif len(replayed) == len(models):
        columns["replayed share"] = [f"{ms / sum(replayed):.1%}" for ms in replayed]
    elif not replayed:
        columns["input"] = [each.sizes for each in models]
    align = "".join("l" if name in ("model", "input") else "r" for name in columns)
    yield Heading("The application")
    yield Table(list(columns), list(zip(*columns.values(), strict=True)), align)
    outside_ms = found.wall_ms - found.in_models_ms
    yield Text(
        f"The recorded run took {show_ms(found.wall_ms)}. Of that, {show_ms(outside_ms)} "
        f"({outside_ms / (found.wall_ms or 1):.0%}) was outside the models, which includes starting and waiting.",
        "quiet",
    )
    yield from _effect(found, recorded)


def _changes_ms(model: ModelShare, ratio: float | None) -> tuple[float, float]:
    """The likely change, and the one if all of the recorded time changed alike.

    What a call takes only inside the application, as when another session's threads spin beside it, tends to stay.
    """
    own_ms = min(model.recorded_ms, model.replayed_ms or model.recorded_ms)
    return own_ms * ((ratio or 1) - 1), model.recorded_ms * ((ratio or 1) - 1)


def _effect(found: Application, recorded_ms: float) -> Iterator[Block]:
    changed = [each for each in found.models if each.ratio]
    if not changed:
        return
    change = sum(_changes_ms(each, each.ratio)[0] for each in changed) / recorded_ms
    low = sum(min(_changes_ms(each, each.low)) for each in changed) / recorded_ms
    high = sum(max(_changes_ms(each, each.high)) for each in changed) / recorded_ms
    has_interval = all(each.low and each.high for each in changed)
    interval = (
        f"{show_change(1 + low)} to {show_change(1 + high)}" if has_interval else "too few rounds for an interval"
    )
    wall_ms = found.wall_ms + change * found.in_models_ms
    yield Text(
        f"The time in all the models would change by {show_change(1 + change)} ({interval}). "
        f"The whole run would take {show_ms(wall_ms)} ({show_change(wall_ms / (found.wall_ms or 1))})."
    )
