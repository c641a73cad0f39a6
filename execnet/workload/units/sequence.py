"""A generated sequence: a prompt and the tokens that follow it. Its marks are the moments at which each was chosen."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ...graph.decoder import LOGITS, TOKENS, Decoder
from ...results.records import Generated, Generation, Prompts, Run
from ...schedule.engine import Outcome
from ...stats.intervals import FEWEST_FOR_A_MEDIAN, median_interval
from ...stats.samples import Grouping, Samples
from ...stats.timings import Timings
from ...tensors.spec import Values
from ..mixes import SetMix
from .unit import Handover, Unit


@dataclass(kw_only=True)
class TokenSequence(Unit):
    decoder: Decoder
    prompt_lengths: list[int]
    """For each input set."""
    open_tokenizer: Callable[[], Any] | None = None
    """If the text is wanted."""
    batch: int = 1
    files: list[str] = field(default_factory=list)
    """Their names, if the model has several."""

    compared_metrics: ClassVar[tuple[str, ...]] = ("tpot", "ttft")
    marks_before_tokens: ClassVar[int] = 0
    least_budget_seconds = 120.0
    fewest_per_group = FEWEST_FOR_A_MEDIAN
    warm_ups_together = 0
    runs_in_streams = is_long = True

    @property
    def loop(self) -> Decoder:
        return self.decoder

    @property
    def calls(self) -> int:
        """The runs of different parts have no useful mean, so a profile counts them all as one."""
        return 1 if self.decoder.parts else self.decoder.new_tokens

    @property
    def lacking_metrics(self) -> set[str]:
        return {"encoder", "decoder", "rtfx"}

    def sampled(self, mix: SetMix, chosen: Sequence[int]) -> Self:
        self.decoder.answer_lengths.clear()
        return replace(self, mix=mix, prompt_lengths=[self.prompt_lengths[index] for index in chosen])

    def first_fetched(self, outputs: list[str]) -> list[str]:
        return [self.decoder.logits]

    def warm_up(self, input_sets: Sequence[int], workers: int) -> list[tuple[int, int]]:
        return [each for each in super().warm_up(input_sets, workers) if each != (self.mix.order[0], 0)]

    def whole_pass(self, streams: int, *, at_once: bool) -> int:
        return streams * len(self.mix.order)

    def profiled_runs(self, usual: int, most: int) -> int:
        return 4

    def _spans(self) -> list[str]:
        """The lengths of prompt in each group."""
        lengths, groups = np.array(self.prompt_lengths), np.array(self.mix.shape_of_set or [0] * self.mix.size)
        ends = [(lengths[groups == group].min(), lengths[groups == group].max()) for group in np.unique(groups)]
        return [f"{low:,}" if low == high else f"{low:,} to {high:,}" for low, high in ends]

    def grouping(self) -> Grouping:
        names = [f"{span} prompt tokens" for span in self._spans()] if self.mix.shapes else []
        return Grouping(names, self.mix.weights(), self.mix.shape_of_set)

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        """How many tokens each sequence has."""
        lengths, usual = self.decoder.answer_lengths, self.decoder.new_tokens
        return np.array([lengths.get(input_set, usual) for input_set in rows["input_set"].tolist()])

    def _to_first_token(self, rows: np.ndarray) -> np.ndarray:
        return rows[("first_mark", "second_mark")[self.marks_before_tokens]].astype(np.int64)

    def _series(self, rows: np.ndarray, at_once: float, *, queued: bool) -> dict[str, np.ndarray]:
        """By metric, its value for each sequence. An answer of one token has no time per token."""
        first, counts = rows["start"] + self._to_first_token(rows), self._counts(rows)
        series = {"ttft": (first - rows["scheduled" if queued else "start"]) / 1e6}
        if len(tpot := (rows["end"] - first)[counts > 1] / (counts[counts > 1] - 1) / 1e6):
            series |= {"tpot": tpot} | ({"tokens": at_once * self.batch * 1e3 / tpot} if tpot.all() else {})
        return series

    def own_metrics(self, groups: Iterable[np.ndarray], timings: Timings, *, queued: bool) -> dict[str, float]:
        """The median for each length of prompt, and the mean of those."""
        at_once = timings.count * timings.mean_ns / 1e9 / timings.seconds
        series = [self._series(rows, at_once, queued=queued) for rows in groups]
        names = [name for name in series[0] if all(name in each for each in series)]
        values = {name: float(np.mean([np.median(each[name]) for each in series])) for name in names}
        return values | ({"tokens": at_once * self.batch * 1e3 / values["tpot"]} if "tokens" in values else {})

    def compared_outputs(self, shown: list[str]) -> list[str]:
        return [LOGITS]

    def note_compared(self, input_set: int, outputs: Values) -> None:
        """One other token would change all that follow it, so both models are fed the baseline's from now on."""
        self.decoder.forced.setdefault(input_set, np.array(outputs[TOKENS]))

    def chosen_inputs(self, inputs: list[str]) -> list[str]:
        return [self.decoder.tokens]

    def handover(self, sets: Sequence[Values]) -> Handover:
        """Only the tokens, since two exports of one model can differ in all their other inputs."""
        options: dict[str, object] = {"prompt-tokens": None, "prompt": None, "with-encoder": None}
        options["new-tokens"] = self.decoder.new_tokens
        return Handover(options, [{self.decoder.tokens: values[self.decoder.tokens]} for values in sets])

    def follow(self, other: Unit, names: Mapping[str, str]) -> None:
        super().follow(other, names)
        if isinstance(other, TokenSequence):
            self.decoder.forced = other.decoder.forced

    def identity(self, shown: list[str]) -> str:
        return f"{super().identity(shown)}{self.decoder.new_tokens} new tokens"

    def add_to(self, run: Run, samples: Samples | None) -> None:
        prompts = self.by_prompt(samples) if samples and samples.count else []
        decoder = self.decoder
        count = decoder.longest_answer if decoder.only_answers else decoder.new_tokens
        run.generation = Generation(count, decoder.binding, len(self._spans()), prompts, batch=self.batch)
        run.generation.files, run.generation.stops = self.files, decoder.only_answers

    def by_prompt(self, samples: Samples) -> list[Prompts]:
        rows, found = samples.rows[samples.rows["failed"] == 0], []
        # How many sequences really ran at once, so that our own work between them counts against the rate.
        at_once = samples.count * samples.parts.get("service", samples.latency).mean / 1e9 / samples.seconds
        for group, span in enumerate(self._spans()):
            own = rows[samples.grouping.of(rows) == group]
            if not len(own):
                continue
            series = self._series(own, at_once, queued=samples.queued)
            values = {metric: float(np.median(each)) for metric, each in series.items()}
            intervals = {metric: bounds for metric, each in series.items() if (bounds := median_interval(each))}
            lengths = np.array(self.prompt_lengths)[own["input_set"]]
            prompt_rate = float(np.median(self.batch * lengths * 1e9 / self._to_first_token(own)))
            found.append(Prompts(span, float(lengths.mean()), len(own), values, intervals, prompt_rate))
            self._describe(found[-1], own)
        return found

    def _describe(self, found: Prompts, rows: np.ndarray) -> None:
        """Fill in what else there is to say about these sequences."""

    @cached_property
    def _tokenizer(self) -> Any:
        return self.open_tokenizer and self.open_tokenizer()

    def _text(self, tokens: list[int]) -> str | None:
        if self._tokenizer is None:
            return None
        if not self.decoder.opening:
            return str(self._tokenizer.decode(tokens))
        return str(self._tokenizer.decode([each for each in tokens if each not in self.decoder.opening.ends])).strip()

    def readable(self, outputs: Values) -> Values:
        if self._tokenizer is None or TOKENS not in outputs:
            return {}
        texts = [self._text(row) for row in np.atleast_2d(outputs[TOKENS]).tolist()]
        return {"text": texts if self.batch > 1 else texts[0]}

    def add_kept(self, run: Run, marked: Mapping[int, Outcome]) -> None:
        assert run.generation
        for number, outcome in sorted(marked.items()):
            step_ms = np.diff([outcome.start_ns, *outcome.marks[self.marks_before_tokens :]]) / 1e6
            for tokens in np.atleast_2d(outcome.outputs[TOKENS]).tolist():
                run.generation.sequences.append(Generated(number, tokens, step_ms.tolist(), self._text(tokens)))
