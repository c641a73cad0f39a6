"""`run`: N inferences, some at once, with each one's times and outputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from ..measuring import context
from ..measuring.concurrency import concurrency, usable_cpus
from ..measuring.loaded_model import LoadedModel
from ..measuring.measurement import Measurement, pause_notices
from ..measuring.record import build_run
from ..measuring.subject import Subject
from ..process import pipes
from ..process.child import where_it_must_run
from ..process.supervisor import Supervisor
from ..results.notices import Notices
from ..results.records import Check
from ..results.result import Result
from ..schedule.traffic import Traffic
from ..stats.samples import Samples, most_rows
from ..support import clock, interrupts
from ..support.errors import Cancelled, ExecnetError, ModelError, UsageError, presentable
from ..support.units import counted, show_ms
from ..tensors.folders import file_stems
from ..tensors.spec import Values
from ..workload.lazy import Reading
from .lines import Lines
from .listing import Lister, Listing
from .off_the_clock import count_only_inferences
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


def run(subjects: Sequence[Subject], *, retain: bool = False, listing: Listing | None = None) -> Ran:
    """With a `listing`, each inference is printed as it completes."""
    if listing is None:
        return where_it_must_run(subjects[0].settings, _run, subjects, retain)
    with pipes.lent(pipes.STDIN) as stdin, pipes.lent(pipes.STDOUT) as stdout:
        return where_it_must_run(subjects[0].settings, _run_listed, subjects, listing, stdin, stdout)


def _run(subjects: Sequence[Subject], retain: bool) -> Ran:
    return _Runner(subjects, retain=retain).run()


def _run_listed(subjects: Sequence[Subject], listing: Listing, stdin: pipes.Lent, stdout: pipes.Lent) -> Ran:
    return _Runner(subjects, listing=listing, descriptors=(stdin.descriptor, stdout.descriptor)).run()


def _refuse_too_many_rows(total: int, models: int) -> None:
    if total > (most := most_rows() // models):
        raise UsageError(
            f"The rows of {total:,} inferences do not fit in the free memory, which holds about {most:,}. "
            "Use --format jsonl, which prints each row without keeping it, or lower -I."
        )


class _Runner:
    def __init__(
        self,
        subjects: Sequence[Subject],
        *,
        retain: bool = False,
        listing: Listing | None = None,
        descriptors: tuple[int, int] = (pipes.STDIN, pipes.STDOUT),
    ) -> None:
        self._settings, self._retain = subjects[0].settings, retain
        self._models = [LoadedModel(subject, reading=Reading.IN_TURN) for subject in subjects]
        self._lines: Lines | None = None
        if self._settings.inputs.reads_stdin:
            self._lines = Lines(self._models[0], open(descriptors[0], "rb", closefd=False))  # noqa: SIM115
        self._lister = Lister(listing.form, descriptors[1], self._on_reader_left) if listing else None
        self._keeps_rows = (listing is None or listing.keeps_rows) and not self._lines
        self._total = self._settings.load.iterations or self._default_total()
        if self._keeps_rows:
            _refuse_too_many_rows(self._total, len(subjects))
        self._supervisor = Supervisor(self._settings.session.timeout)
        planned = concurrency(self._settings, None if self._lines else self._total)
        self._measurement = Measurement(self._models, planned, self._supervisor.stop)
        self._keepers = self._new_keepers()
        for model, keeper in zip(self._models, self._keepers, strict=True):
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

    def _new_keepers(self) -> list[OutputKeeper]:
        stems = file_stems(model.name for model in self._models) if len(self._models) > 1 else {}
        keeper = partial(OutputKeeper, retain=self._retain, describes=self._keeps_rows)
        return [keeper(model, 1 if self._lines else self._total, stems.get(model.name, "")) for model in self._models]

    def _on_reader_left(self) -> None:
        """A reader that has seen enough, such as head, ends the run, unless a file or a check needs the rest."""
        is_checked = self._settings.limits.threshold_time or any(each.has_own_use for each in self._keepers)
        if self._lines or not (self._keeps_rows or is_checked):
            self._has_reader_left = True
            self._supervisor.stop.set()

    def run(self) -> Ran:
        result, measurement = self._result, self._measurement
        try:
            self._supervisor.run(self._work)
        except ModelError as error:
            if not any(each.finished for each in measurement.traffic):
                raise
            result.case().add_error(error)
        finally:
            measurement.finish()
            if self._lister and self._began_ns and not interrupts.has_stuck_work():
                self._lister.end()
        result.complete = not self._supervisor.stop.is_set() or (
            self._has_reader_left and not self._supervisor.interrupted
        )
        if self._lines and result.complete and not any(each.finished for each in measurement.traffic):
            raise UsageError("-d - found no lines on stdin. Pipe in JSON Lines, with one input set on each line.")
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
            is_python_busy = self._lister is not None or not model.workload.binds_ahead
            if model.picks_native(matters=is_concurrent and (is_python_busy or model.file.size < _NATIVE_BELOW_BYTES)):
                try:
                    model.switch_to_native()
                except ModelError as refusal:  # it may refuse a guessed size before anything runs
                    model.guess_again(refusal, "native")
            measurement.check()
        self._supervisor.status = self._status
        if self._lister:
            is_gathered = measurement.concurrency.mode == "futures" and not self._lines
            self._lister.begin(self._models, in_order_of_ids=is_gathered)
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
            keeper.attach(traffic)
            if self._lister:
                self._lister.follow(model, keeper, traffic, self._began_ns, self._lines)
        is_off_the_clock = bool(self._lister) or any(each.keeps_all for each in self._keepers)
        at_once, room = self._at_once()
        pauses = is_off_the_clock and at_once >= room
        try:
            with self._models[0].phase("inferences"):
                measurement.measure(count=self._total, as_requests=True, inputs=self._lines, pauses_for_outputs=pauses)
        finally:
            if is_off_the_clock or not all(model.workload.binds_ahead for model in self._models):
                count_only_inferences(measurement.traffic, min(at_once, room))
        measurement.note_memory()

    def _at_once(self) -> tuple[int, int]:
        """How many inferences run at once, and how many the CPUs have room for."""
        planned, models = self._measurement.concurrency, len(self._models)
        workers = planned.workers * (models if planned.mode == "futures" else 1)
        threads = max(model.threads.count for model in self._models) or 1
        return min(workers, planned.in_flight * models), max(1, usable_cpus(self._settings) // threads)

    def _warm_up(self) -> None:
        """Only if asked: otherwise the first inference that is printed is the first that ran."""
        asked, measurement = self._settings.length.warmup, self._measurement
        if not asked or not (asked.count or asked.seconds):
            return
        if self._lines:
            self._lines.wait_for_good_line()
            if not self._lines.has_good_line:
                return
        measurement.begin(cap=measurement.concurrency.in_flight, endless=bool(asked.seconds))
        with self._models[0].phase("warm-up"):  # what fails here is reported when it fails again
            measurement.measure(asked.seconds or math.inf, asked.count or math.inf, as_requests=True)
        self._warm_ups = measurement.samples

    def _status(self) -> tuple[str, float | None]:
        done, total = sum(each.finished for each in self._measurement.traffic), self._total * len(self._models)
        if not self._began_ns:
            return "warming up", None
        return (
            (counted(done, "inference"), None) if self._lines else (f"{done:,} of {total:,} inferences", done / total)
        )

    def _conclude(self) -> None:
        traffic = self._measurement.traffic
        origin_ns = min((each.samples.first_scheduled_ns for each in traffic), default=0)
        if self._lister:  # as in the printed rows
            origin_ns = self._began_ns
        if not self._began_ns:  # it ended during the warm-up
            traffic.clear()
        for model, keeper in zip(self._models, self._keepers, strict=True):
            if traffic:  # taken out, so that a million rows are freed before the next are converted
                self._add_run(model, keeper, traffic.pop(0), origin_ns)
            elif model.engine:
                facts = model.facts(hashing=False)
                context.add_measured(self._result, build_run(facts), facts)

    def _add_run(self, model: LoadedModel, keeper: OutputKeeper, traffic: Traffic, origin_ns: int) -> None:
        result, samples = self._result, traffic.samples
        succeeded = samples.count + samples.paused
        try:
            keeper.finish()
        except ExecnetError as error:
            if not succeeded:
                raise
            result.case(model.name).add_error(error)
            samples.rows["output"][samples.rows["output"] >= len(keeper.records)] = -1
        if model.concurrency.mode == "futures":  # gathered in the order of submission
            samples.rows[:] = samples.rows[samples.rows["id"].argsort(kind="stable")]
        if succeeded:
            result.case(model.name).checks += [*keeper.expectations.checks(), *self._threshold(model.name, samples)]
        if isinstance(traffic.first_error, Exception) and not isinstance(traffic.first_error, Cancelled):
            result.case(model.name).add_error(presentable(traffic.first_error))
        facts = model.facts(hashing=result.complete)
        earliest = self._warm_ups[self._models.index(model)] if self._warm_ups else samples
        if self._warm_ups:
            facts.run.warmup = f"{counted(earliest.count, 'inference')}, as asked"
        if len(first := earliest.rows[earliest.rows["id"] == 0]):
            facts.run.first_inference_ms = float(first["end"][0] - first["start"][0]) / 1e6
        run = build_run(facts, samples, origin_ns, outputs=keeper.records)
        if traffic.marked and not self._settings.outputs.do_not_print_output:
            model.workload.unit.add_kept(run, traffic.marked)
        notices = [*self._notices(model, samples), *pause_notices(samples, origin_ns)]
        context.add_measured(result, run, facts, notices)

    def _threshold(self, name: str, samples: Samples) -> list[Check]:
        limit_ms, slowest_ms = self._settings.limits.threshold_time, samples.latency.max / 1e6
        if not limit_ms:
            return []
        if not samples.count:
            return [Check(name, f"max<={limit_ms:g}ms", False, "no inference was timed")]
        return [Check(name, f"max<={limit_ms:g}ms", slowest_ms <= limit_ms, f"slowest {show_ms(slowest_ms)}")]

    def _notices(self, model: LoadedModel, samples: Samples) -> Notices:
        notices, sets = Notices(), len(model.workload.sets)
        if self._total < sets and not self._has_reader_left:
            notices.add(
                "unrun-sets", f"Only {self._total:,} of the {counted(sets, 'input set')} ran. Raise -I to run them all."
            )
        return notices
