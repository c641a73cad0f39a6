"""A generated sequence: a prompt and the tokens that follow it. Its marks are the moments at which each was chosen."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...graph.decoder import LOGITS, TOKENS, Decoder
from ...results.records import Generated, Generation, Prompts, Run
from ...schedule.engine import Outcome
from ...stats.intervals import FEWEST_FOR_A_MEDIAN, median_interval
from ...stats.samples import Grouping, Samples
from ...stats.timings import Timings
from ...tensors.spec import Values
from .unit import Handover, Unit


@dataclass(kw_only=True)
class TokenSequence(Unit):
    decoder: Decoder
    prompt_lengths: list[int]
    """For each input set."""
    open_tokenizer: Callable[[], Any] | None
    """If the prompts were text."""

    compared_metrics = ("tpot", "ttft")
    least_budget_seconds = 120.0
    fewest_per_group = FEWEST_FOR_A_MEDIAN
    warm_ups_together = 0
    runs_in_streams = is_long = True

    @property
    def loop(self) -> Decoder:
        return self.decoder

    @property
    def calls(self) -> int:
        return self.decoder.new_tokens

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

    def _times_ms(self, rows: np.ndarray, *, queued: bool) -> tuple[np.ndarray, np.ndarray]:
        """For each sequence: the time to its first token, and the mean time from one later token to the next."""
        first = rows["start"] + rows["first_mark"]
        return (first - rows["scheduled" if queued else "start"]) / 1e6, (rows["end"] - first) / (self.calls - 1) / 1e6

    def own_metrics(self, groups: Iterable[np.ndarray], timings: Timings, *, queued: bool) -> dict[str, float]:
        """The median for each length of prompt, and the mean of those."""
        medians = [np.median(self._times_ms(rows, queued=queued), axis=1) for rows in groups]
        ttft, tpot = np.mean(medians, axis=0).tolist()
        at_once = timings.count * timings.mean_ns / 1e9 / timings.seconds
        return {"ttft": ttft, "tpot": tpot} | ({"tokens": at_once * 1e3 / tpot} if tpot else {})

    def compared_outputs(self, shown: list[str]) -> list[str]:
        return [LOGITS]

    def note_compared(self, input_set: int, outputs: Values) -> None:
        """One other token would change all that follow it, so both models are fed the baseline's from now on."""
        self.decoder.forced.setdefault(input_set, outputs[TOKENS].tolist())

    def chosen_inputs(self, inputs: list[str]) -> list[str]:
        return [self.decoder.tokens]

    def handover(self, sets: Sequence[Values]) -> Handover:
        """Only the tokens, since two exports of one model can differ in all their other inputs."""
        options: dict[str, object] = {"prompt-tokens": None, "prompt": None, "new-tokens": self.calls}
        return Handover(options, [{self.decoder.tokens: values[self.decoder.tokens]} for values in sets])

    def follow(self, other: Unit, names: Mapping[str, str]) -> None:
        super().follow(other, names)
        if isinstance(other, TokenSequence):
            self.decoder.forced = other.decoder.forced

    def identity(self, shown: list[str]) -> str:
        return f"{super().identity(shown)}{self.calls} new tokens"

    def add_to(self, run: Run, samples: Samples | None) -> None:
        prompts = self.by_prompt(samples) if samples and samples.count else []
        run.generation = Generation(self.calls, self.decoder.binding, len(self._spans()), prompts)

    def by_prompt(self, samples: Samples) -> list[Prompts]:
        rows, found = samples.rows[samples.rows["failed"] == 0], []
        # How many sequences really ran at once, so that our own work between them counts against the rate.
        at_once = samples.count * samples.parts.get("service", samples.latency).mean / 1e9 / samples.seconds
        for group, span in enumerate(self._spans()):
            own = rows[samples.grouping.of(rows) == group]
            if not len(own):
                continue
            ttft, tpot = self._times_ms(own, queued=samples.queued)
            series = {"ttft": ttft, "tpot": tpot, "tokens": at_once * 1e3 / tpot}
            values = {metric: float(np.median(each)) for metric, each in series.items()}
            intervals = {metric: bounds for metric, each in series.items() if (bounds := median_interval(each))}
            lengths = np.array(self.prompt_lengths)[own["input_set"]]
            prompt_rate = float(np.median(lengths * 1e9 / own["first_mark"]))
            found.append(Prompts(span, float(lengths.mean()), len(own), values, intervals, prompt_rate))
        return found

    @cached_property
    def _tokenizer(self) -> Any:
        return self.open_tokenizer and self.open_tokenizer()

    def readable(self, outputs: Values) -> Values:
        if self._tokenizer is None or TOKENS not in outputs:
            return {}
        return {"text": self._tokenizer.decode(outputs[TOKENS].tolist())}

    def add_kept(self, run: Run, marked: Mapping[int, Outcome]) -> None:
        assert run.generation
        for number, outcome in sorted(marked.items()):
            tokens, step_ms = outcome.outputs[TOKENS].tolist(), np.diff([outcome.start_ns, *outcome.marks]) / 1e6
            text = self.readable(outcome.outputs).get("text")
            run.generation.sequences.append(Generated(number, tokens, step_ms.tolist(), text))
