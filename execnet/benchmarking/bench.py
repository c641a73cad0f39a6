"""`bench`: how fast a model is, and how sure we are."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from ..measuring import context, length, limits, loops
from ..measuring.case import Case
from ..measuring.concurrency import concurrency
from ..measuring.expectations import Expectations
from ..measuring.presentation import Presenter
from ..measuring.subject import Subject
from ..measuring.surroundings import Surroundings
from ..process.child import where_it_must_run
from ..process.supervisor import Supervisor
from ..results import Check, Pace, RateTrial, Result, Run
from ..schedule.traffic import Traffic
from ..stats import stopping
from ..stats.samples import Samples
from ..stats.summary import groups_of, record
from ..stats.symptoms import symptoms
from ..support import clock, interrupts
from ..support.errors import ModelError, UsageError
from ..support.units import LATENCY_METRICS, figure
from ..tensors.compare import has_non_finite
from . import rate_search

COLD_STARTS = 5


def measure(subjects: Sequence[Subject]) -> Result:
    return where_it_must_run(subjects[0].settings, measure_here, subjects)


def measure_here(subjects: Sequence[Subject]) -> Result:
    return _Measurement(subjects).run()


class _Measurement:
    def __init__(self, subjects: Sequence[Subject]) -> None:
        settings = self._settings = subjects[0].settings
        self._limits = limits.limits_of(settings)
        self._length = length.Length.of(settings, self._limits)
        self._shape = concurrency(settings, settings.load.iterations)
        self._cold_starts = settings.length.cold or COLD_STARTS * any(each.metric == "cold" for each in self._limits)
        self._refuse_clashes()
        self._cases = [Case(subject) for subject in subjects]
        self._supervisor = Supervisor(settings.session.timeout)
        self._result = context.new_result("bench")
        self._traffic: list[Traffic] = []
        self._overloaded = False
        self._rate = self._shape.rate

    def _refuse_clashes(self) -> None:
        settings, outputs = self._settings, self._settings.outputs
        if settings.length.evict_cache and not self._cold_starts:
            raise UsageError("--evict-cache applies to cold starts. Add --cold N.")
        if (outputs.postprocess or outputs.dequantize_output) and not outputs.expect:
            raise UsageError(
                "bench shows no outputs, so --postprocess and -l matter only with --expect. Leave them out."
            )
        if settings.length.find_rate and not any(limit.metric in LATENCY_METRICS for limit in self._limits):
            raise UsageError("--find-rate needs a limit on latency, such as --require 'p99<30ms'.")
        if settings.length.find_rate and (settings.load.iterations or settings.length.target_error):
            raise UsageError(
                "--find-rate chooses each trial's length, up to --duration. Leave out -I and --target-error."
            )

    def _only_cold(self) -> bool:
        """--cold alone asks for nothing warm."""
        asked = self._settings.changed().keys() & {
            "iterations",
            "duration",
            "target-error",
            "warmup",
            "find-rate",
            "streams",
        }
        warm = (
            asked or self._shape.mode != "sync" or any(limit.metric not in ("cold", "load") for limit in self._limits)
        )
        return bool(self._cold_starts) and not warm

    def run(self) -> Result:
        result = self._result
        try:
            self._supervisor.run(self._work)
        except ModelError as error:
            if not any(each.samples.count for each in self._traffic):
                raise
            result.errors.append(context.problem("", error))
        finally:
            for case in () if interrupts.has_stuck_work() else self._cases:
                case.close()
        result.complete = not self._supervisor.stop.is_set()
        for case, traffic in zip(self._cases, self._traffic, strict=False):
            traffic.flush()
            self._conclude(case, traffic.samples)
        if result.complete and not result.errors:
            result.checks += [limits.check(case.run, limit) for case in self._cases for limit in self._limits]
        context.add_cases(result, self._cases)
        return result

    def _work(self) -> None:
        settings, shape = self._settings, self._shape
        several = len(self._cases) if shape.mode == "futures" else 1
        for case, priority in zip(self._cases, settings.load.priority or [None] * len(self._cases), strict=True):
            case.run.priority = priority
            case.configure(shape, shape.workers * several if len(self._cases) > 1 else None)
            self._start(case)
            self._supervisor.check()
        if not self._only_cold():
            self._warm_up()
            if settings.length.find_rate:
                self._find_rate()
            elif self._rate:
                self._open_loop(self._rate, self._length)
            else:
                with (
                    self._measuring(),
                    closing(loops.closed_loop(settings, shape, self._traffic, self._supervisor.stop)) as loop,
                ):
                    length.measure_closed(loop, self._traffic, self._length, self._supervisor.stop)
        for case in self._cases:
            self._supervisor.check()
            case.save_optimized_model()
            case.close()  # its pages could not be evicted while we hold them
            self._start_cold(case)

    def _start(self, case: Case) -> None:
        presenter, expectations = Presenter(case), Expectations(case)
        case.start()
        case.workload = case.workload.shuffled(self._settings.inputs.seed)
        if not self._only_cold() and case.wants_native(case.typical_ns()):
            case.switch_to_native()
        for worker in range(self._shape.workers if self._settings.length.warmup != "0" else 0):
            for input_set in case.workload.one_set_per_shape():
                case.execute(input_set, worker)
                self._supervisor.check()
        case.note_memory()
        for number, (input_set, step, outputs) in enumerate(case.outputs_of_every_set()):
            broken = [name for name, value in outputs.items() if has_non_finite(value)]
            case.warnings += [
                f"The output '{name}' holds NaN or Inf, which can change the timing." for name in broken[:1]
            ]
            if not self._settings.outputs.expect:
                break
            expectations.judge(presenter.present(input_set, outputs), input_set, step, number, 1)
        self._result.checks += expectations.checks()

    def _fresh_traffic(self, *, queued: bool = False) -> list[Traffic]:
        deadline_ns = (self._settings.load.period or math.inf) * 1e9
        return [
            case.traffic(Samples(case.workload.grouping(), queued=queued, deadline_ns=deadline_ns), endless=True)
            for case in self._cases
        ]

    def _warm_up(self) -> None:
        self._supervisor.status = lambda: ("warming up", None)
        traffic, stop = self._fresh_traffic(), self._supervisor.stop
        with (
            self._cases[0].phase("warm-up"),
            closing(loops.closed_loop(self._settings, self._shape, traffic, stop)) as loop,
        ):
            ended = length.warm_up(loop, traffic, self._settings.length.warmup, stop)
        for case in self._cases:
            case.run.warmup = ended
            if case.workload.feedback:  # a cache reaches its full size only in a whole sequence
                case.note_memory()
        self._supervisor.check()

    @contextmanager
    def _measuring(self, rate: float | None = None) -> Iterator[None]:
        self._traffic, self._origin_ns = self._fresh_traffic(queued=rate is not None), clock.now_ns()
        doing = f"at {figure(rate)}/s" if rate else "measuring"

        def status() -> tuple[str, float]:
            done = self._traffic[0].finished
            return f"{doing}: {done:,} inferences", max(
                done / self._length.count, clock.seconds_since(self._origin_ns) / self._length.seconds
            )

        self._supervisor.status = status
        surroundings = Surroundings()
        with self._cases[0].phase("steady state"):
            yield
        for case in self._cases:
            case.run.cpu_cores = surroundings.cores_used()
        self._result.warnings = surroundings.warnings()

    def _open_loop(self, rate: float, how_long: length.Length, trial: int = 0) -> None:
        self._rate = rate
        settings = self._settings.updated({"seed": (self._settings.inputs.seed + trial) % 2**32})
        with (
            self._measuring(rate),
            closing(loops.open_loop(settings, rate, self._traffic, self._supervisor.stop)) as loop,
        ):
            length.measure_open(loop, self._traffic, how_long)
        busy_ns = sum(each.samples.parts["service"].mean * rate for each in self._traffic if each.samples.count)
        self._overloaded = loop.overloaded or busy_ns >= 1e9 * min(
            self._shape.workers, self._shape.streams or self._shape.workers
        )

    def _find_rate(self) -> None:
        traffic = self._fresh_traffic()
        with closing(loops.closed_loop(self._settings, self._shape, traffic, self._supervisor.stop)) as loop:
            loop.measure(0.5)
        self._supervisor.check()
        on_latency = [limit for limit in self._limits if limit.metric in LATENCY_METRICS]
        trials: list[RateTrial] = []

        def holds(rate: float, confirming: bool) -> bool:
            seconds = self._settings.length.duration or rate_search.trial_seconds(rate, on_latency, length.MAX_SECONDS)
            # Any error in the median will do: a trial ends when its limits are decided.
            self._open_loop(rate, length.Length(seconds, math.inf, 1.0, on_latency), len(trials))
            self._supervisor.check()
            samples = [each.samples for each in self._traffic]
            trials.append(
                rate_search.trial_verdict(rate, samples, on_latency, overloaded=self._overloaded, confirming=confirming)
            )
            return trials[-1].held

        for case in self._cases:
            case.run.rate_trials = trials
        found = rate_search.highest_rate(min(each.samples.count / each.samples.seconds for each in traffic), holds)
        for case in self._cases:
            case.run.found_rate_per_s = found
            detail = f"{figure(found)}/s" if found else "none of the rates tried holds the limits"
            self._result.checks.append(Check(case.run.name, "a rate is found", found is not None, detail))

    def _start_cold(self, case: Case) -> None:
        if not self._cold_starts:
            return
        from ..measuring.cold import ColdStarter

        starter = ColdStarter(case.settings, case.model.files, case.workload, case.threads, case.run.providers)
        for done in range(self._cold_starts):
            self._supervisor.status = lambda done=done: (f"cold start {done + 1}", done / self._cold_starts)  # type: ignore[misc]
            self._supervisor.check()
            starter.once()
            case.run.cold = starter.summary()

    def _conclude(self, case: Case, samples: Samples) -> None:
        run = case.run
        record(run, samples, self._origin_ns, case.workload.items)
        if not samples.count:
            return
        if samples.queued:
            run.pace = self._pace(samples)
        if not self._result.complete:
            run.stopped = "when interrupted"
        elif not self._settings.length.find_rate and not self._overloaded:
            run.stopped, run.stable = length.ending(samples, self._length)
        if self._overloaded and not self._settings.length.find_rate:
            self._result.checks.append(self._overload(run, samples))
        elif run.stable is False and not samples.queued and math.isfinite(stopping.worst_error(samples)):
            case.warnings.append(
                "Timing did not settle, so the figures are unstable. Try a longer --duration, or a quieter machine."
            )
        case.warnings += [] if self._overloaded else symptoms(samples)

    def _pace(self, samples: Samples) -> Pace:
        pace = Pace(
            self._rate or 0.0, loops.arrival_kind(self._settings), groups_of(samples.parts, samples), self._overloaded
        )
        if period := self._settings.load.period:
            pace.streams, pace.period_ms, pace.missed = self._shape.streams, period * 1e3, samples.missed
            pace.real_time_factor = samples.parts["service"].mean / 1e9 / period
        return pace

    def _overload(self, run: Run, samples: Samples) -> Check:
        served = samples.count / samples.seconds
        rates = f"{figure(self._rate or 0)}/s were offered and {figure(served)}/s served"
        return Check(run.name, "keeps up", False, f"overloaded: {rates}. Lower the rate, or add workers")
