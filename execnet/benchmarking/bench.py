"""`bench`: how fast a model is, and how sure we are."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..measuring import context, limits
from ..measuring.concurrency import concurrency
from ..measuring.expectations import Expectations
from ..measuring.history import History
from ..measuring.loaded_model import LoadedModel
from ..measuring.measurement import Measurement, pause_notices, untimed_notices
from ..measuring.presentation import Presenter
from ..measuring.record import build_run, pace_of
from ..measuring.subject import Subject
from ..measuring.surroundings import Surroundings
from ..process.child import where_it_must_run
from ..process.supervisor import Supervisor
from ..results.notices import Notice, Notices
from ..results.records import Check, ColdStart, RateTrial
from ..results.result import Result
from ..settings import Settings
from ..stats import stopping
from ..stats.samples import ROW_CAP, Samples, most_rows
from ..stats.symptoms import symptoms
from ..support import clock
from ..support.errors import ModelError
from ..support.units import figure
from ..tensors.compare import has_non_finite
from ..workload.lazy import Reading
from . import length, rate_search

COLD_STARTS = 5
_ASKING_FOR_WARM_FIGURES = {"iterations", "duration", "target-error", "warmup", "find-rate", "streams"}


def bench(subjects: Sequence[Subject], *, every_row: bool = False) -> Result:
    """Several models take turns, unless a pool was asked for, which they then share."""
    settings = subjects[0].settings
    if len(subjects) == 1 or concurrency(settings).mode == "pool":
        return where_it_must_run(settings, bench_here, subjects, every_row)
    from .turns import in_turns

    result = context.new_result("bench")
    for subject in subjects if settings.outputs.expect else ():
        once = subject.with_options({"iterations": 1}).settings.without("require", "cold", "duration", "target-error")
        for found in bench([replace(subject, settings=once)]).by_case.values():
            found.runs.clear()
            result.add(found)
    how_long = None if _only_cold(settings) else length.Length.of(settings)
    in_turns(subjects, result, how_long, _cold_starts(settings), _row_cap(len(subjects), every_row=every_row))
    return result


def bench_here(subjects: Sequence[Subject], every_row: bool = False) -> Result:
    result = context.new_result("bench")
    _Benchmark(subjects, result, every_row).run()
    return result


def _cold_starts(settings: Settings) -> int:
    return settings.length.cold or COLD_STARTS * any(limit.metric == "cold" for limit in settings.limits.all)


def _only_cold(settings: Settings) -> bool:
    """--cold alone asks for nothing warm."""
    if not _cold_starts(settings) or concurrency(settings).mode != "sync" or settings.given & _ASKING_FOR_WARM_FIGURES:
        return False
    return all(limit.metric in ("cold", "load") for limit in settings.limits.all)


def _row_cap(models: int, *, every_row: bool) -> int:
    return most_rows() // models if every_row else ROW_CAP


class _Benchmark:
    def __init__(self, subjects: Sequence[Subject], result: Result, every_row: bool) -> None:
        settings = self._settings = subjects[0].settings
        self._result, self._every_row = result, every_row
        self._limits = settings.limits.all
        self._length = length.Length.of(settings)
        self._concurrency = concurrency(settings, settings.load.iterations)
        self._cold_starts = _cold_starts(settings)
        reading = Reading.AHEAD if len(subjects) > 1 else Reading.IF_THEY_FIT
        self._models = [LoadedModel(subject, reading=reading) for subject in subjects]
        self._output_checks = [(Presenter(model), Expectations(model)) for model in self._models]
        self._supervisor = Supervisor(settings.session.timeout)
        self._measurement = Measurement(self._models, self._concurrency, self._supervisor.stop)
        self._samples: list[Samples] = []
        self._origin_ns = 0
        self._rate = self._concurrency.rate
        self._overloaded = False
        self._findings: dict[str, Any] = {}
        """Fields of the runs, which all the models share."""
        self._cold: dict[str, ColdStart | None] = {}
        self._notices_of_surroundings: list[Notice] = []

    def run(self) -> None:
        result = self._result
        try:
            self._supervisor.run(self._work)
        except ModelError as error:
            if not result.runs and not any(samples.count for samples in self._samples):
                raise
            result.case(self._models[0].name if len(self._models) == 1 else "").add_error(error)
        finally:
            self._measurement.finish()
        result.complete = not self._supervisor.stop.is_set()
        result.case().notices.take(self._notices_of_surroundings)
        for index, model in enumerate(self._models):
            if model.engine:  # it got as far as loading
                self._conclude(model, self._samples[index] if self._samples else None)

    def _work(self) -> None:
        measurement = self._measurement
        measurement.prepare()
        measurement.history = History()
        measurement.load()
        for model in self._models:
            model.workload = model.workload.shuffled(self._settings.inputs.seed)
            if not _only_cold(self._settings) and model.wants_native(model.typical_ns()):
                measurement.switch_to_native(model)
        if not _only_cold(self._settings):
            self._supervisor.status = lambda: ("warming up", None)
            with self._models[0].phase("warm-up"):
                self._findings["warmup"] = measurement.warm_up(until_settled=True, memory="judged")
            self._measure()
        measurement.note_memory()
        measurement.check()
        for model, (presenter, expectations) in zip(self._models, self._output_checks, strict=True):
            self._check_outputs(model, presenter, expectations)
        measurement.finish()  # a model's pages could not be evicted while we hold them
        for model in self._models:
            model.save_optimized_model()
            self._start_cold(model)

    def _check_outputs(self, model: LoadedModel, presenter: Presenter, expectations: Expectations) -> None:
        """After the measurement, so that the copies are no part of the memory figure."""
        if model.workload.unit.is_long and not self._settings.outputs.expect:
            return
        for number, (input_set, step, outputs) in enumerate(model.outputs_of_every_set()):
            model.note_empty_outputs(outputs)
            if broken := next((name for name, value in outputs.items() if has_non_finite(value)), None):
                model.notices.add("not-finite", f"The output '{broken}' holds NaN or Inf, which can change the timing.")
            if not self._settings.outputs.expect:
                break
            expectations.judge(presenter.present(input_set, outputs), input_set, step, number, 1)
            self._measurement.check()
        if self._settings.outputs.expect:
            model.not_checked += model.workload.unit.unchecked(model.name, is_compared=False)
        self._result.case(model.name).checks += expectations.checks()

    def _measure(self) -> None:
        self._measurement.check()
        if self._settings.length.find_rate:
            self._find_rate()
        elif self._rate:
            self._open_loop(self._rate, self._length)
        else:
            with self._measuring():
                length.measure_closed(self._measurement, self._length)

    @contextmanager
    def _measuring(self, rate: float | None = None) -> Iterator[None]:
        cap = _row_cap(len(self._models), every_row=self._every_row)
        self._measurement.begin(queued=rate is not None, cap=cap)
        self._samples, self._origin_ns = self._measurement.samples, clock.now_ns()
        doing = f"at {figure(rate)}/s" if rate else "measuring"

        history = self._measurement.history
        assert history

        def status() -> tuple[str, float]:
            history.look()
            done, seconds = self._measurement.traffic[0].finished, clock.seconds_since(self._origin_ns)
            return f"{doing}: {done:,} inferences", max(done / self._length.count, seconds / self._length.seconds)

        self._supervisor.status = status
        surroundings = Surroundings()
        with self._models[0].phase("steady state"), history.timing(self._measurement.progress):
            yield
        self._findings["cpu_cores"] = surroundings.cores_used()
        if not self._models[0].workload.binds_ahead:  # without the reading
            self._findings["cpu_cores"] = (self._samples[0].cpu_ns or 0) / 1e9 / self._samples[0].seconds
        self._notices_of_surroundings = [*surroundings.notices(), *pause_notices(self._samples[0], self._origin_ns)]

    def _open_loop(self, rate: float, how_long: length.Length, trial: int = 0) -> None:
        self._rate = rate
        arrivals = self._measurement.arrivals(rate, (self._settings.inputs.seed + trial) % 2**32)
        with self._measuring(rate):
            ending = length.measure_open(self._measurement, arrivals, how_long)
        busy_workers = sum(samples.busy_workers(rate) for samples in self._samples)
        self._overloaded = ending == "overloaded" or busy_workers >= self._concurrency.most_at_once

    def _find_rate(self) -> None:
        measurement = self._measurement
        measurement.begin()
        measurement.measure(0.5)
        measurement.check()
        capacity = min(samples.count / samples.seconds for samples in measurement.samples)
        on_latency = [limit for limit in self._limits if limit.is_on_latency]
        trials: list[RateTrial] = []
        self._findings["rate_trials"] = trials

        def trial(rate: float) -> rate_search.Outcome:
            seconds = self._settings.length.duration or rate_search.trial_seconds(rate, on_latency, length.MAX_SECONDS)
            # Any error in the median will do: a trial ends when its limits are decided.
            self._open_loop(rate, length.Length(seconds, math.inf, 1.0, on_latency), len(trials))
            measurement.check()
            trials.append(rate_search.trial_verdict(rate, self._samples, on_latency, overloaded=self._overloaded))
            return rate_search.Outcome(trials[-1].held, self._samples)

        workers = self._concurrency.most_at_once
        found = rate_search.highest_rate(capacity, on_latency, workers, trial, measurement.own_work)
        self._findings["found_rate_per_s"] = found
        detail = f"{figure(found)}/s" if found else "none of the rates tried holds the limits"
        for model in self._models:
            self._result.case(model.name).checks.append(Check(model.name, "a rate is found", found is not None, detail))

    def _start_cold(self, model: LoadedModel) -> None:
        if not self._cold_starts:
            return
        from ..measuring.cold import ColdStarter

        starter = ColdStarter(model.settings, model.file.files, model.workload, model.threads, model.environment)
        done = 0
        self._supervisor.status = lambda: (f"cold start {done + 1}", done / self._cold_starts)
        while done < self._cold_starts:
            self._measurement.check()
            starter.once()
            self._cold[model.name] = starter.summary()
            done += 1

    def _conclude(self, model: LoadedModel, samples: Samples | None) -> None:
        result, facts = self._result, model.facts(hashing=self._result.complete)
        findings: dict[str, Any] = self._findings | {"cold": self._cold.get(model.name)}
        notices = []
        if samples is not None and samples.count:
            findings["pace"] = pace_of(facts, samples, self._rate, overloaded=self._overloaded)
            assert self._measurement.history
            findings |= self._measurement.history.findings(model.name, model.workload, samples)
            findings["stopped"], findings["stable"] = self._ending(samples)
            notices += self._doubts(model, samples, findings["stable"])
            if self._every_row and not samples.holds_every_row:
                text = f"Only the first {len(samples.rows):,} rows fit in memory. The summary covers every inference."
                notices.append(Notice("rows-left-out", text))
            if self._overloaded and not self._settings.length.find_rate:
                result.case(model.name).checks.append(limits.overload_check(model.name, self._rate or 0, samples))
        run = build_run(facts, samples, self._origin_ns, **findings)
        if result.complete and not result.errors:
            result.case(model.name).checks += [limits.check(run, limit) for limit in self._limits]
            notices += limits.doubts(run, self._limits)
        context.add_measured(result, run, facts, notices)

    def _ending(self, samples: Samples) -> tuple[str, bool | None]:
        if not self._result.complete:
            return "when interrupted", None
        if self._settings.length.find_rate or self._overloaded:
            return "", None
        return length.ending(self._models[0].workload.unit, samples, self._length)

    def _doubts(self, model: LoadedModel, samples: Samples, stable: bool | None) -> list[Notice]:
        if self._overloaded:
            return []
        unit, doubts = model.workload.unit, Notices()
        doubts += untimed_notices(unit.untimed_sets(samples.count_by_set), unit.mix.size, "Raise --duration or -I.")
        if any(each.code == "busy-machine" for each in self._notices_of_surroundings):
            return doubts  # that says all that drift, outliers and two modes would
        if stable is False and not samples.queued and math.isfinite(stopping.worst_error(samples)):
            doubts.add(
                "unstable",
                "The times kept changing, so the figures are unstable. Try a longer --duration, or a quieter machine.",
            )
        return doubts if unit.is_long else doubts + symptoms(samples)
