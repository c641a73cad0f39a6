"""`run`: N inferences, some at once, with each one's times and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..measuring import context, loops
from ..measuring.case import Case
from ..measuring.concurrency import concurrency
from ..measuring.subject import Subject
from ..process.child import where_it_must_run
from ..process.supervisor import Supervisor
from ..results import Check, Result
from ..runtimes.onnx.failures import explained
from ..schedule.dispatch import DISPATCHERS, keep_in_flight
from ..schedule.traffic import Traffic
from ..stats.samples import Samples
from ..stats.summary import record
from ..support import clock, interrupts
from ..support.errors import Cancelled, ExecnetError, ModelError
from ..support.units import counted, show_ms
from ..tensors.folders import file_stems
from ..tensors.spec import Values
from .outputs import OutputKeeper

ROW_CAP = 1_000_000
# Nothing has run yet, so the file's size stands in for its speed. Switching engines costs a second load.
_NATIVE_BELOW_BYTES = 32 * 2**20


@dataclass
class Ran:
    result: Result
    values: list[Values] = field(default_factory=list)
    """If they were asked for: the first model's outputs, by the number in its samples."""
    inputs: list[Values] = field(default_factory=list)
    """Likewise, its input sets."""
    began_wall_ns: int = 0


def run(subjects: Sequence[Subject], *, retain: bool = False) -> Ran:
    return where_it_must_run(subjects[0].settings, _run, subjects, retain)


def _run(subjects: Sequence[Subject], retain: bool) -> Ran:
    return _Runner(subjects, retain).run()


class _Runner:
    def __init__(self, subjects: Sequence[Subject], retain: bool) -> None:
        self._settings, self._retain = subjects[0].settings, retain
        self._cases = [Case(subject) for subject in subjects]
        self._total = self._settings.load.iterations or self._default_total()
        self._shape = concurrency(self._settings, self._total)
        self._keepers = self._new_keepers()
        self._traffic: list[Traffic] = []
        self._began_wall_ns = 0
        self._supervisor = Supervisor(self._settings.session.timeout)

    def _default_total(self) -> int:
        """Enough to fill what was asked for: the workers, the streams and their steps, and the input sets."""
        load, workload = self._settings.load, self._cases[0].workload
        at_once = load.simultaneous_iterations or load.streams or load.thread_pool_size or 1
        if workload.steps:
            return (concurrency(self._settings).streams if at_once > 1 else 1) * workload.steps
        if load.priority:
            return concurrency(self._settings).in_flight
        return load.simultaneous_iterations or max(at_once, *(len(case.workload.order) for case in self._cases))

    def _new_keepers(self) -> list[OutputKeeper]:
        stems = file_stems(case.run.name for case in self._cases) if len(self._cases) > 1 else {}
        return [
            OutputKeeper(case, self._total, stems.get(case.run.name, ""), retain=self._retain) for case in self._cases
        ]

    def run(self) -> Ran:
        result = context.new_result("run")
        try:
            self._supervisor.run(self._work)
        except ModelError as error:
            if not any(each.finished for each in self._traffic):
                raise
            result.errors.append(context.problem("", error))
        finally:
            for case in () if interrupts.has_stuck_work() else self._cases:
                with case.phase("shutdown"):
                    case.close()
        result.complete = not self._supervisor.stop.is_set()
        if self._traffic:
            self._conclude(result)
        context.add_cases(result, self._cases)
        inputs = self._cases[0].workload.sets if self._retain else []
        return Ran(result, self._keepers[0].values, inputs, self._began_wall_ns)

    def _work(self) -> None:
        shape = self._shape
        callers = len(self._cases) * shape.in_flight
        for case, priority in zip(self._cases, self._settings.load.priority or [None] * len(self._cases), strict=True):
            case.run.priority = priority
            case.configure(shape, callers if shape.mode == "futures" else min(shape.workers, callers))
            if case.settings.session.engine == "native":
                case.native_obstacle()
            case.load()
            # Beside other workers, an end time taken in Python includes the wait for the GIL.
            if case.picks_native(matters=shape.mode != "sync" and case.model.size < _NATIVE_BELOW_BYTES):
                case.switch_to_native()
            self._supervisor.check()
        self._supervisor.status = self._status
        # There is no hidden warm-up: the first inference that is printed is the first that ran.
        self._dispatch()
        while failing := self._never_ran():
            self._traffic = []
            for case, error in failing:
                case.recover(error)
            self._keepers = self._new_keepers()
            self._dispatch()
            if again := [error for case, error in self._never_ran() if case in dict(failing)]:
                self._traffic = []
                raise again[0]
        for case in self._cases:
            case.save_optimized_model()

    def _never_ran(self) -> list[tuple[Case, ModelError]]:
        """The cases whose guessed inputs failed before anything succeeded."""
        pairs = zip(self._cases, self._traffic, strict=True)
        failing = [(case, each.first_error) for case, each in pairs if case.workload.guesses and not each.samples.count]
        return [(case, error) for case, error in failing if isinstance(error, ModelError)]

    def _dispatch(self) -> None:
        cap = min(self._total, ROW_CAP // len(self._cases))
        traffic = [case.traffic(Samples(case.workload.grouping(), cap=cap)) for case in self._cases]
        for keeper, each in zip(self._keepers, traffic, strict=True):
            keeper.attach(each)
        dispatcher = DISPATCHERS[self._shape.mode](traffic, loops.worker_setup(self._settings))
        self._traffic, self._began_wall_ns = traffic, clock.wall_ns()

        def stopping() -> bool:
            for each in traffic:
                if each.first_error and self._is_hopeless(each):
                    return True
            return self._supervisor.stop.is_set()

        try:
            with self._cases[0].phase("inferences"):
                keep_in_flight(dispatcher, traffic, self._shape.in_flight, self._total, stopping)
        finally:
            dispatcher.close()
        for case in self._cases:
            case.note_memory()

    @staticmethod
    def _is_hopeless(traffic: Traffic) -> bool:
        """A failed step breaks its stream; otherwise each input set gets its try."""
        traffic.flush()
        return traffic.new_state is not None or (not traffic.samples.count and traffic.finished >= len(traffic.order))

    def _status(self) -> tuple[str, float]:
        done, total = sum(each.finished for each in self._traffic), self._total * len(self._cases)
        return f"{done:,} of {total:,} inferences", done / total

    def _conclude(self, result: Result) -> None:
        for each in self._traffic:
            each.flush()
        origin_ns = min(each.samples.first_scheduled_ns for each in self._traffic)
        for case, keeper in zip(self._cases, self._keepers, strict=True):
            traffic = self._traffic.pop(0)
            samples, run = traffic.samples, case.run
            try:
                keeper.finish()
                keeper.save_inputs()
            except ExecnetError as error:
                if not samples.count:
                    raise
                result.errors.append(context.problem(run.name, error))
                samples.rows["output"][samples.rows["output"] >= len(keeper.records)] = -1
            if self._shape.mode == "futures":  # gathered in the order of submission
                samples.rows[:] = samples.rows[samples.rows["id"].argsort(kind="stable")]
            record(run, samples, origin_ns, case.workload.items)
            run.outputs = keeper.records
            if len(first := samples.rows[samples.rows["id"] == 0]):
                run.first_inference_ms = float(first["end"][0] - first["start"][0]) / 1e6
            result.checks += (
                [*keeper.expectations.checks(), *self._threshold(run.name, samples)] if samples.count else []
            )
            if traffic.first_error and not isinstance(traffic.first_error, Cancelled):
                result.errors.append(context.problem(run.name, explained(traffic.first_error, "An inference failed")))
            self._warn(case, samples)

    def _threshold(self, name: str, samples: Samples) -> list[Check]:
        limit_ms, slowest_ms = self._settings.limits.threshold_time, samples.latency.max / 1e6
        return (
            [Check(name, f"max<={limit_ms:g}ms", slowest_ms <= limit_ms, f"slowest {show_ms(slowest_ms)}")]
            if limit_ms
            else []
        )

    def _warn(self, case: Case, samples: Samples) -> None:
        sets = len(case.workload.sets)
        if self._total < sets:
            case.warnings.append(
                f"Only {self._total:,} of the {counted(sets, 'input set')} ran. Raise -I to run them all."
            )
        if not samples.holds_every_row:
            case.warnings.append(f"Only the first {len(samples.rows):,} inferences are listed; the summary covers all.")
