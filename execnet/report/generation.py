"""The blocks for a language model's tokens. For any other run there are none."""

from collections.abc import Iterator, Sequence

from ..metrics import show_metric
from ..results.records import Generation, Prompts, Run
from ..support.units import figure, show_ms
from .blocks import Block, Heading, Table, Text

_LISTED_SEQUENCES = 8


def _cell(found: Prompts, metric: str) -> str:
    if metric not in found.values:
        return ""
    value = found.values[metric]
    text = show_ms(value) if metric == "sequence" else show_metric(metric, value)
    if value and (bounds := found.intervals.get(metric)):
        text += f" ±{max(bounds[1] - value, value - bounds[0]) / value:.1%}"
    return text


def _row(found: Prompts) -> dict[str, str]:
    """By heading. What does not apply to this model is empty."""
    has_encoder = "encoder" in found.values
    return {
        "prompt tokens": found.name if found.prompt_tokens else "",
        "input": "" if found.prompt_tokens else found.name,
        "sound": f"{found.sound_s:.1f} s" if found.sound_s else "",
        "new tokens": f"{found.new_tokens:g}" if found.new_tokens else "",
        **{metric: _cell(found, metric) for metric in ("encoder", "ttft", "tpot", "tokens", "sequence", "rtfx")},
        "prompt rate": "" if has_encoder else f"{figure(found.prompt_tokens_per_s)}/s",
        "sequences": "" if has_encoder else f"{found.sequences:,}",
    }


def _table(rows: list[dict[str, str]]) -> Table:
    headings = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    sides = "".join("l" if name == "model" else "r" for name in headings)
    return Table(headings, [[row[name] for name in headings] for row in rows], sides, "Generation")


def setup(run: Run) -> Iterator[tuple[str, str]]:
    if not (generation := run.generation):
        return
    count = f"{generation.new_tokens:,} tokens"
    what = f"to the end of the text, or at most {count}" if generation.stops else f"{count} in each sequence"
    yield "generates", f"{what}, greedily" + (f", in batches of {generation.batch:,}" if generation.batch > 1 else "")
    yield "cache", generation.cache
    if generation.files:
        is_plain = "encoder_model.onnx" in generation.files
        yield "files", ", ".join(generation.files) + " (the plain precision)" * is_plain


def table(run: Run) -> Iterator[Block]:
    if not (generation := run.generation) or not generation.prompts:
        return
    yield _table([_row(each) for each in generation.prompts])
    note = (
        "ttft is the time to the first token, and tpot is the time per later token. tokens is the rate of those later "
        "tokens, over all streams."
    )
    if "encoder" in generation.prompts[0].values:
        note += " ttft and sequence include the encoder."
    if "rtfx" in generation.prompts[0].values:
        note += " rtfx is how many times faster than real time it is, for this much sound and this many tokens."
    note += " Each is a median over the sequences."
    if any(each.intervals for each in generation.prompts):
        note += " The ± gives its 95% interval."
    yield Text(note, "quiet")


def side_by_side(runs: Sequence[Run]) -> Table:
    return _table(
        [{"model": run.name} | _row(each) for run in runs if run.generation for each in run.generation.prompts]
    )


def sequences(run: Run) -> Iterator[Block]:
    listed = run.generation.sequences if run.generation else []
    if run.generation and run.generation.stops and listed:
        yield from _answers(run, run.generation)
        return
    for each in listed[:_LISTED_SEQUENCES]:
        yield Heading(f"Sequence {each.id}")
        steps = zip(each.tokens, each.step_ms, strict=False)
        rows = [[str(step), str(token), show_ms(ms)] for step, (token, ms) in enumerate(steps, 1)]
        yield Table(["step", "token", "time"], rows, "rrr", "Steps")
        if each.text is not None:
            yield Text(f"Text: {each.text}")
    if (more := len(listed) - _LISTED_SEQUENCES) > 0:
        yield Text(f"The steps of {more:,} more sequences are not listed. --json holds them.", "quiet")


def _answers(run: Run, generation: Generation) -> Iterator[Block]:
    """Every one, and each only once however often it was given."""
    input_sets = dict(zip(run.samples.id, run.samples.input_set, strict=True))
    lines = []
    for each in generation.sequences:
        text = " ".join(map(str, each.tokens)) if each.text is None else each.text
        is_cut = len(each.tokens) == generation.new_tokens
        label = run.source_of(input_sets.get(each.id, -1)) if run.input_sets > 1 else ""
        limit = f" [stopped at {generation.new_tokens:,} tokens]" * is_cut
        lines.append(f"{label or ('Tokens' if each.text is None else 'Text')}: {text}{limit}")
    yield from map(Text, dict.fromkeys(lines))
