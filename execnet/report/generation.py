"""The blocks for a language model's tokens. For any other run there are none."""

from collections.abc import Iterator, Sequence

from ..metrics import show_metric
from ..results.records import Prompts, Run
from ..support.units import figure, show_ms
from .blocks import Block, Heading, Table, Text

_METRICS = ("ttft", "tpot", "tokens")
_HEADERS = ["prompt tokens", "ttft", "tpot", "tokens", "prompt rate", "sequences"]
_LISTED_SEQUENCES = 8


def _cell(found: Prompts, metric: str) -> str:
    if metric not in found.values:
        return ""
    value, text = found.values[metric], show_metric(metric, found.values[metric])
    if value and (bounds := found.intervals.get(metric)):
        text += f" ±{max(bounds[1] - value, value - bounds[0]) / value:.1%}"
    return text


def _row(found: Prompts) -> list[str]:
    figures = [_cell(found, metric) for metric in _METRICS]
    return [found.name, *figures, f"{figure(found.prompt_tokens_per_s)}/s", f"{found.sequences:,}"]


def setup(run: Run) -> Iterator[tuple[str, str]]:
    if run.generation:
        yield "generates", f"{run.generation.new_tokens:,} tokens after each prompt, greedily"
        yield "cache", run.generation.cache


def table(run: Run) -> Iterator[Block]:
    if not (generation := run.generation) or not generation.prompts:
        return
    yield Table(_HEADERS, [_row(each) for each in generation.prompts], "r" * len(_HEADERS), "Generation")
    note = (
        "ttft is the time to the first token, and tpot is the time per later token. tokens is the rate of those later "
        "tokens, over all streams. Each is a median over the sequences."
    )
    if any(each.intervals for each in generation.prompts):
        note += " The ± gives its 95% interval."
    yield Text(note, "quiet")


def side_by_side(runs: Sequence[Run]) -> Table:
    rows = [[run.name, *_row(each)] for run in runs if run.generation for each in run.generation.prompts]
    return Table(["model", *_HEADERS], rows, "l" + "r" * len(_HEADERS), "Generation")


def sequences(run: Run) -> Iterator[Block]:
    listed = run.generation.sequences if run.generation else []
    for each in listed[:_LISTED_SEQUENCES]:
        yield Heading(f"Sequence {each.id}")
        steps = zip(each.tokens, each.step_ms, strict=False)
        rows = [[str(step), str(token), show_ms(ms)] for step, (token, ms) in enumerate(steps, 1)]
        yield Table(["step", "token", "time"], rows, "rrr", "Steps")
        if each.text is not None:
            yield Text(f"Text: {each.text}")
    if (more := len(listed) - _LISTED_SEQUENCES) > 0:
        yield Text(f"The steps of {more:,} more sequences are not listed. --json holds them.", "quiet")
