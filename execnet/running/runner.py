"""A run whose inferences are reported once they have all ended."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Any

from ..measuring import context
from ..measuring.concurrency import concurrency, usable_cpus
from ..measuring.loaded_model import LoadedModel
from ..measuring.measurement import Measurement
from ..measuring.off_the_clock import only_inferences
from ..measuring.record import build_run
from ..process.supervisor import Supervisor
from ..results.notices import Notices
from ..results.result import Result
from ..schedule.traffic import Traffic
from ..stats.samples import Samples, most_rows
from ..support import clock
from ..support.errors import ModelError, UsageError
from ..support.units import counted
from ..tensors.folders import file_stems
from ..tensors.spec import Values
from .conclusion import add_run
from .outputs import OutputKeeper

# Nothing has run yet, so the file's size stands in for its speed. Switching engines costs a second load.
_NATIVE_BELOW_BYTES = 32 * 2**20


@dataclass
class Ran:
    result: Result
    values: list[Values] = field(default_factory=list)
    """If they were asked for: the first model's outputs, by the number in its samples."""
    inputs: Sequence[Values] = field(default_factory=list)
    """Likewise, its input sets."""
    began_wall_ns: int = 0


class Runner:
    _is_listed = False
    """Whether Python prints each inference while others run."""

    def __init__(self, models: list[LoadedModel], *, retain: bool = False, keeps_rows: bool = True) -> None:
        self._models, self._settings = models, models[0].settings
        self._retain, self._keeps_rows = retain, keeps_rows
        self._total = self._settings.load.iterations or self._default_total()
        if keeps_rows:
            _refuse_too_many_rows(self._total, len(models))
        self._supervisor = Supervisor(self._settings.session.timeout)
        self._measurement = Measurement(models, concurrency(self._settings, self._known_total()), self._supervisor.stop)
        self._keepers = self._new_keepers()
        for model, keeper in zip(models, self._keepers, strict=True):
            if model.planner and keeper.keeps_all and not retain:
                model.planner.require_whole_data()
        self._result = context.new_result("run")
        self._began_wall_ns = self._began_ns = 0
        self._has_reader_left = False
        self._warm_ups: list[Samples] = []

    def _default_total(self) -> int:
        """Enough to fill what was asked for: the workers, the streams and their steps, and the input sets."""
        load, workload = self._settings.load, self._models[0].workload
        at_once = load.simultaneous_iterations or load.streams or load.thread_pool_size or 1
        if total := workload.unit.whole_pass(concurrency(self._settings).streams, at_once=at_once > 1):
            return total
        if load.priority:
            at_once = concurrency(self._settings).in_flight
        cycles = [len(model.workload.unit.mix.order) for model in self._models]
        return max(at_once, *cycles)

    def _known_total(self) -> int | None:
        return self._total

    def _new_keepers(self) -> list[OutputKeeper]:
        stems = file_stems(model.name for model in self._models) if len(self._models) > 1 else {}
        keeper = partial(OutputKeeper, retain=self._retain, describes=self._keeps_rows)
        return [keeper(model, self._known_total() or 1, stems.get(model.name, "")) for model in self._models]

    def run(self) -> Ran:
        result, measurement = self._result, self._measurement
        try:
            self._supervisor.run(self._work)
        except ModelError as error:
            if not any(each.finished for each in measurement.traffic):
                raise
            result.case().add_error(error)
        finally:
            self._finish()
        result.complete = not self._supervisor.stop.is_set() or (
            self._has_reader_left and not self._supervisor.interrupted
        )
        self._conclude()
        inputs = self._models[0].workload.sets if self._retain else []
        return Ran(result, self._keepers[0].values, inputs, self._began_wall_ns)

    def _work(self) -> None:
        measurement = self._measurement
        measurement.prepare()
        for model in self._models:
            model.load()
            # Beside other workers, an end time taken in Python includes the wait for the GIL.
            is_concurrent = measurement.concurrency.mode != "sync"
            is_python_busy = self._is_listed or not model.workload.binds_ahead
            if model.picks_native(matters=is_concurrent and (is_python_busy or model.file.size < _NATIVE_BELOW_BYTES)):
                try:
                    model.switch_to_native()
                except ModelError as refusal:  # it may refuse a guessed size before anything runs
                    model.guess_again(refusal, "native")
            measurement.check()
        self._begin()
        self._infer()
        while failing := self._never_ran():
            measurement.traffic = []
            for model, error in failing.items():
                model.guess_again(error, model.engine)
            self._keepers = self._new_keepers()
            self._infer()
            if again := [error for model, error in self._never_ran().items() if model in failing]:
                measurement.traffic = []
                raise again[0]
        measurement.finish()
        for model in self._models:
            model.save_optimized_model()

    def _never_ran(self) -> dict[LoadedModel, ModelError]:
        """The models whose guessed inputs failed before anything succeeded."""
        failing = {}
        for model, traffic in zip(self._models, self._measurement.traffic, strict=True):
            if (
                model.workload.is_tentative
                and not traffic.samples.count
                and isinstance(traffic.first_error, ModelError)
            ):
                failing[model] = traffic.first_error
        return failing

    def _infer(self) -> None:
        measurement = self._measurement
        self._warm_up()
        measurement.begin(cap=self._total if self._keeps_rows else 0, endless=False, lists_paused=True)
        self._began_wall_ns, self._began_ns = clock.wall_ns(), clock.now_ns()
        for model, keeper, traffic in zip(self._models, self._keepers, measurement.traffic, strict=True):
            self._attach(model, keeper, traffic)
        is_off_the_clock = self._is_listed or any(each.keeps_all for each in self._keepers)
        at_once, room = self._at_once()
        has_gaps = is_off_the_clock or not all(model.workload.binds_ahead for model in self._models)
        timing = only_inferences(measurement.traffic, min(at_once, room)) if has_gaps else nullcontext()
        with timing, self._models[0].phase("inferences"):
            self._measure(count=self._total, as_requests=True, pauses_for_outputs=is_off_the_clock and at_once >= room)
        measurement.note_memory()

    def _begin(self) -> None:
        self._supervisor.status = self._status

    def _attach(self, model: LoadedModel, keeper: OutputKeeper, traffic: Traffic) -> None:
        keeper.attach(traffic)

    def _measure(self, **plan: Any) -> None:
        self._measurement.measure(**plan)

    def _finish(self) -> None:
        self._measurement.finish()

    def _at_once(self) -> tuple[int, int]:
        """How many inferences run at once, and how many the CPUs have room for."""
        planned, models = self._measurement.concurrency, len(self._models)
        workers = planned.workers * (models if planned.mode == "futures" else 1)
        threads = max(model.threads.count for model in self._models) or 1
        return min(workers, planned.in_flight * models), max(1, usable_cpus(self._settings) // threads)

    def _warm_up(self) -> None:
        """Only if asked: otherwise the first inference that is printed is the first that ran."""
        asked, measurement = self._settings.length.warmup, self._measurement
        if not (asked and (asked.count or asked.seconds) and self._has_inputs()):
            return
        measurement.begin(cap=measurement.concurrency.in_flight, endless=bool(asked.seconds))
        with self._models[0].phase("warm-up"):  # what fails here is reported when it fails again
            measurement.measure(asked.seconds or math.inf, asked.count or math.inf, as_requests=True)
        self._warm_ups = measurement.samples

    def _has_inputs(self) -> bool:
        return True

    def _status(self) -> tuple[str, float | None]:
        done, total = sum(each.finished for each in self._measurement.traffic), self._total * len(self._models)
        if not self._began_ns:
            return "warming up", None
        if self._known_total() is None:
            return counted(done, "inference"), None
        return f"{done:,} of {total:,} inferences", done / total

    def _conclude(self) -> None:
        traffic = self._measurement.traffic
        first_ns = min((each.samples.first_scheduled_ns for each in traffic), default=0)
        origin_ns = self._began_ns if self._is_listed else first_ns  # as in the printed rows
        if not self._began_ns:  # it ended during the warm-up
            traffic.clear()
        for model, keeper, warm_up in zip_longest(self._models, self._keepers, self._warm_ups):
            if traffic:  # taken out, so that a million rows are freed before the next are converted
                add_run(self._result, model, keeper, traffic.pop(0), origin_ns, warm_up, self._notices(model))
            elif model.engine:
                facts = model.facts(hashing=False)
                context.add_measured(self._result, build_run(facts), facts)

    def _notices(self, model: LoadedModel) -> Notices:
        notices, sets = Notices(), len(model.workload.sets)
        if self._total < sets and not self._has_reader_left:
            notices.add(
                "unrun-sets", f"Only {self._total:,} of the {counted(sets, 'input set')} ran. Raise -I to run them all."
            )
        return notices


def _refuse_too_many_rows(total: int, models: int) -> None:
    if total > (most := most_rows() // models):
        raise UsageError(
            f"The rows of {total:,} inferences do not fit in the free memory, which holds about {most:,}. "
            "Use --format jsonl, which prints each row without keeping it, or lower -I."
        )
