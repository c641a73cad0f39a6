"""`optimize`: make candidates, race them, repair the fast ones that break a limit, and confirm the best."""

import filecmp
import importlib.util
import math
import pickle
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import msgspec

from .. import runtimes
from ..comparing import agreement
from ..comparing.compare import compare_all
from ..comparing.terms import Terms
from ..measuring import context, sampling
from ..measuring.concurrency import usable_cpus
from ..measuring.sampling import Sample
from ..measuring.subject import Subject
from ..measuring.survey import Survey, survey
from ..results.notices import Notices
from ..results.records import Attempt, Check, Optimization
from ..results.result import CaseResult, Result
from ..support import clock, files, progress, system
from ..support.errors import ExecnetError, UsageError, missing_extra
from ..support.units import counted, show_bytes
from . import choice, limits, making, recipes
from .candidate import Candidate, breach, merged
from .crew import Call, Crew
from .making import Job, Made
from .recipes import Recipe, Situation
from .repair import Repair
from .split import split

_LARGEST_MODEL_BYTES = 2 * 10**9
_USUAL_SECONDS, _MOST_SECONDS = 240.0, 3600.0
_USUAL_BYTES, _USUAL_NS = 100e6, 200e6
# Shares of the budget: by when a stage must end, and how long one of its parts may take.
_MADE_BY, _REPAIRED_BY, _COMBINED_BY, _LAST_TRY_BY = 0.35, 0.72, 0.75, 0.92
_FOR_A_RECIPE, _FOR_A_RACE, _FOR_A_REPAIR, _FOR_CONFIRMING = 0.2, 0.1, 0.35, 0.15
_MOST_REPAIRS, _MOST_CONFIRMATIONS, _RIVALS = 2, 3, 2
_RACE_TOLERANCE, _WORTH_A_REPAIR = 0.05, 0.1
_NOTICES_KEPT = ("bad-row", "cpu-fallback")
_COPIES_IN_A_RECIPE, _PROCESS_BYTES, _LARGEST_CREW = 8, 300e6, 8


def optimize(subject: Subject, target: Path, goal: str) -> Result:
    _refuse_others(subject)
    if not all(map(importlib.util.find_spec, ("onnxslim", "onnx_ir"))):
        raise missing_extra("optimize", "optimize", "onnxslim onnx-ir")
    began = clock.now_ns()
    progress.report("loading")
    return _Search(survey(subject), target, goal, began).run()


def _refuse_others(subject: Subject) -> None:
    if subject.settings.inputs.generates:
        raise UsageError(
            f"optimize takes one .onnx file that runs in one call, and {subject.source} generates text. "
            "To choose among its exports, use compare."
        )
    if runtimes.for_file(subject.path).name != "onnxruntime" or not (file := subject.open()).graph:
        raise UsageError(f"optimize works only on .onnx models, and {subject.source} is not one. Export it to ONNX.")
    if file.size > _LARGEST_MODEL_BYTES:
        limit = show_bytes(_LARGEST_MODEL_BYTES)
        raise UsageError(f"{subject.source} is over optimize's limit of {limit}. Make variants, and use compare.")


class _Search:
    def __init__(self, first: Survey, target: Path, goal: str, began_ns: int) -> None:
        self._first, self._target, self._goal, self._began = first, target, goal, began_ns
        size = max(1.0, first.model_bytes / _USUAL_BYTES, first.typical_ns / _USUAL_NS)
        self._seconds = first.subject.settings.judging.budget or min(_MOST_SECONDS, size * _USUAL_SECONDS)
        self._split = split(first, self._seconds)
        settings = limits.with_default(first.subject.settings, has_data=not self._split.obstacle)
        self._original, self._limits = replace(first.subject, settings=settings), settings.judging
        self._candidates: list[Candidate] = []
        self._result = context.new_result("optimize")
        memory = first.facts.run.memory
        self._found = self._result.optimization = Optimization(
            goal,
            Attempt(first.name, "behind", 1.0, bytes=first.model_bytes, memory_mb=memory.peak_mb if memory else None),
            limits=agreement.limit_labels(self._limits),
            search_sets=len(self._split.search.chosen),
            confirming_sets=len(self._split.confirming.chosen),
            kept_outputs_because=self._split.obstacle,
        )
        room = system.available_memory() / (_PROCESS_BYTES + _COPIES_IN_A_RECIPE * first.model_bytes)
        self._crew_size = max(1, min(usable_cpus(settings), int(room), _LARGEST_CREW))
        self._job = self._make_job()

    def _make_job(self) -> Job:
        workload, path = self._first.workload, files.scratch_folder() / "workload"
        if workload.unit.can_be_sampled:
            workload = sampling.only(workload, self._split.search.chosen)
        path.write_bytes(pickle.dumps(workload))
        threads = max(1, usable_cpus(self._original.settings) // self._crew_size)
        return Job(self._original.with_options({"threads": threads, "thread-affinity": None}), path)

    @property
    def _spent(self) -> float:
        return clock.seconds_since(self._began) / self._seconds

    def _seconds_for(self, share: float, by: float = 1.0) -> float:
        return max(0.0, min(share, by - self._spent)) * self._seconds

    def _stage(self, name: str) -> AbstractContextManager[None]:
        return progress.as_part_of(name, lambda: self._spent)

    def run(self) -> Result:
        self._result.case().notices.take(self._first.facts.notices)
        self._result.versions |= self._first.facts.environment.versions
        winner = None
        try:
            self._make()
            self._race([each for each in self._candidates if each.made])
            self._repair_the_promising()
            self._combine()
            winner = self._confirm_the_best()
        except KeyboardInterrupt:
            self._result.complete = False
        self._found.is_confirmed = winner is not None
        self._note_what_is_undecided()
        self._candidates.sort(key=self._cost)
        choice.conclude(self._result, self._candidates, winner or self._leader(), self._first, self._target)
        return self._result

    def _make(self) -> None:
        original, seconds_each = Made(self._original.path), _FOR_A_RECIPE * self._seconds
        with self._stage("making"), Crew(self._original.settings, self._crew_size, reuses=False) as crew:
            chosen = self._recipes(crew)
            made: dict[str, Made] = {}
            for wave in ([each for each in chosen if not each.after], [each for each in chosen if each.after]):
                calls = [self._making(each, made.get(each.after, original)) for each in wave]
                results = crew.map(calls, self._seconds_for(1, _MADE_BY), seconds_each)
                for recipe, result in zip(wave, results, strict=True):
                    if isinstance(result, Made):
                        made[recipe.name] = result
                    if result is not None and not self._has_already(result, recipe):
                        self._candidates.append(Candidate.of(recipe.name, result, recipe.options))

    def _has_already(self, made: Made | ExecnetError, recipe: Recipe) -> bool:
        paths = [self._original.path, *(each.made.path for each in self._candidates if each.made)]
        return (
            isinstance(made, Made) and not recipe.options and any(filecmp.cmp(made.path, each, False) for each in paths)
        )

    def _recipes(self, crew: Crew) -> list[Recipe]:
        calls = [Call("profiling", making.profile, (self._job, self._original.path))]
        profile, providers = crew.map([*calls, Call("profiling", making.installed_providers, ())], math.inf)
        for each in (profile, providers):
            if isinstance(each, ExecnetError):
                raise each
        graph = self._original.open().graph
        assert graph
        shares = {each.name: each.ms / (profile.kernels_ms or 1) for each in profile.operators}
        found = recipes.applying(Situation(graph, shares, self._goal, self._original.settings, providers))
        return [each for each in found if each.keeps_outputs or not self._split.obstacle]

    def _making(self, recipe: Recipe, base: Made) -> Call:
        options = merged(self._original, recipe.options)
        return Call(recipe.name, making.make, (self._job, base, recipe.step, options, files.scratch_folder()))

    def _compare(
        self, candidates: Sequence[Candidate], sample: Sample, seconds: float, **options: object
    ) -> list[CaseResult]:
        metric = "throughput" if self._goal == "throughput" else "p50"
        baseline = self._original.with_options({"metric": metric, "budget": f"{max(1.0, seconds):.1f}s", **options})
        terms = Terms(explains=False, tries_one_thread=False, sample=sample)
        sides = [each.subject(baseline) for each in candidates]
        try:
            cases = compare_all(baseline, sides, terms).cases
        except ExecnetError as error:  # a lone candidate's failure is raised
            self._first.require_same_files()
            cases = [CaseResult(name=each.name) for each in candidates]
            for case in cases:
                case.add_error(error)
        return cases

    def _race(self, candidates: Sequence[Candidate]) -> None:
        if not candidates:
            return
        tolerance = max(_RACE_TOLERANCE, self._limits.tolerance)
        with self._stage("comparing"):
            seconds = self._seconds_for(_FOR_A_RACE)
            cases = self._compare(candidates, self._split.search, seconds, tolerance=f"{100 * tolerance:g}%")
        for candidate, case in zip(candidates, cases, strict=True):
            candidate.note(case, self._limits)
        if not all(case.complete for case in cases):
            raise KeyboardInterrupt

    def _cost(self, candidate: Candidate) -> float:
        """On the goal, as a ratio to the original."""
        record, original = candidate.record, self._found.original
        if record.ratio is None:
            return math.inf
        if self._goal == "size":
            return (record.bytes or math.inf) / (original.bytes or 1)
        return (record.memory_mb or math.inf) / (original.memory_mb or 1) if self._goal == "memory" else record.ratio

    def _gains(self, candidate: Candidate, over: Candidate | None = None, by: float = 0.0) -> bool:
        """Whatever the goal, a model that is slower is of no use."""
        is_slower = (candidate.record.ratio or math.inf) > 1 + self._limits.tolerance
        margin = 1 + max(by, self._limits.tolerance)
        return not is_slower and self._cost(candidate) * margin < (self._cost(over) if over else 1)

    def _contenders(self) -> list[Candidate]:
        return sorted((each for each in self._candidates if each.holds and self._gains(each)), key=self._cost)

    def _leader(self) -> Candidate | None:
        """Of those that are about equally good, the one that needs no settings and is closest to the original."""
        contenders = self._contenders()
        tied = [each for each in contenders if not self._gains(contenders[0], over=each)]
        return min(tied, key=lambda each: (bool(each.options), limits.error_of(each.record.agreement)), default=None)

    def _repair_the_promising(self) -> None:
        def promise(each: Candidate) -> float:
            """A small error takes few nodes to mend, and so leaves more of the gain."""
            return math.log(self._cost(each)) / math.sqrt(max(1e-3, limits.error_of(each.record.agreement)))

        broken = [each for each in self._candidates if each.record.status == "breaks_limit" and each.is_quantized]
        repairs = 0
        for candidate in sorted(filter(self._gains, broken), key=promise):
            seconds = self._seconds_for(_FOR_A_REPAIR, _REPAIRED_BY)
            has_time = not repairs or seconds > _FOR_A_REPAIR * self._seconds / 2
            if repairs < _MOST_REPAIRS and has_time and self._gains(candidate, self._leader(), by=_WORTH_A_REPAIR):
                repairs += 1
                if repaired := self._repair(candidate, seconds):
                    self._race([*self._contenders()[:_RIVALS], repaired])

    def _repair(self, broken: Candidate, seconds: float) -> Candidate | None:
        assert broken.made
        repair = broken.repair or Repair(
            self._job, broken.made, self._limits, for_size=self._goal in ("size", "memory")
        )
        unlike = broken.made if broken.record.status == "not_confirmed" else None
        sets, per_set = self._found.search_sets, self._split.search.seconds_per_set
        with self._stage(broken.recipe), Crew(self._original.settings, self._crew_size, reuses=True) as crew:
            try:
                made = repair.holding(crew, seconds, sets, per_set, unlike)
            except ExecnetError as error:
                self._candidates.append(Candidate.of(f"{broken.recipe}, partly in float", error, {}))
                return None
        if made is None:
            return None
        name = f"{broken.recipe}, {len(made.keep)} of {len(made.nodes)} in float"
        self._candidates.append(replace(Candidate.of(name, made, {}), recipe=broken.recipe, repair=repair))
        return self._candidates[-1]

    def _combine(self) -> None:
        """The best of the models that were made, with each setting that has helped the original."""
        contenders = self._contenders()
        settings = [each for each in contenders if each.options and self._gains(each, by=_RACE_TOLERANCE)][:_RIVALS]
        combined = [
            Candidate.of(f"{model.name}, {setting.name}", model.made, setting.options)
            for model in [each for each in contenders if not each.options][:1]
            for setting in settings
            if model.made and self._spent < _COMBINED_BY
        ]
        self._candidates += combined
        self._race([*contenders[:_RIVALS], *combined] if combined else [])

    def _confirm_the_best(self) -> Candidate | None:
        """The confirming inputs can only reject a model. Which is tried next never depends on their values."""
        for attempt in range(_MOST_CONFIRMATIONS):
            if (leader := self._leader()) is None or (attempt and self._spent > _LAST_TRY_BY):
                break
            is_accurate, objection = self._confirm(leader)
            if not objection:
                return leader
            leader.record.status, leader.record.note = "not_confirmed", objection
            if not is_accurate and leader.is_quantized and attempt + 1 < _MOST_CONFIRMATIONS:
                safer = self._repair(leader, self._seconds_for(_FOR_A_REPAIR, 1 - _FOR_CONFIRMING / 2))
                self._race([safer] if safer else [])
        return None

    def _confirm(self, candidate: Candidate) -> tuple[bool, str]:
        """Whether it is accurate, and what speaks against it."""
        metrics = [{}, {"metric": "memory"}] if self._goal == "memory" else [{}]
        cases = []
        for options in metrics:
            with self._stage("confirming"):
                seconds = max(self._seconds_for(_FOR_CONFIRMING), _FOR_CONFIRMING / 3 * self._seconds) / len(metrics)
                (case,) = self._compare([candidate], self._split.confirming, seconds, **options)
            if not case.complete:
                raise KeyboardInterrupt
            if case.errors:
                return True, case.errors[0].message
            if broken := breach(case.comparisons[0], self._limits):
                return False, f"On {counted(self._found.confirming_sets, 'other input set')}, it broke {broken}."
            verdict = case.comparisons[0].verdict
            is_the_goal = options is metrics[-1] and self._goal != "size"
            if verdict not in (("faster",) if is_the_goal else ("faster", "same")):
                return True, choice.OBJECTIONS[verdict]
            cases.append(case)
        for case in cases:
            case.comparisons = [msgspec.structs.replace(each, is_advice=True) for each in case.comparisons]
        cases[0].notices = Notices(each for each in cases[0].notices if each.code in _NOTICES_KEPT)
        self._result.add(cases[0])
        self._result.case(candidate.name).comparisons += [each for case in cases[1:] for each in case.comparisons]
        return True, ""

    def _note_what_is_undecided(self) -> None:
        """That nothing was faster can be said only if the candidates have had their chance."""
        if self._found.is_confirmed or not self._result.complete:
            return
        records = [each.record for each in self._candidates]
        is_cut_short = any(
            each.status == "unmeasured" or each.note == choice.OBJECTIONS["inconclusive"] for each in records
        )
        if is_cut_short or self._leader():
            detail = "The budget ended before a model could be confirmed. Raise --budget."
        elif all(each.status == "failed" for each in records):
            detail = "No candidate could be made and run."
        else:
            return
        self._result.case().checks.append(Check("", "the search is finished", False, detail, is_undecided=True))
