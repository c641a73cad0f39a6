"""`optimize`: make candidates, race them, repair the fast ones that break a limit, and confirm the best."""

import filecmp
import importlib.util
import math
import pickle
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from .. import runtimes
from ..comparing import agreement
from ..measuring import context, sampling
from ..measuring.concurrency import usable_cpus
from ..measuring.sampling import Sample
from ..measuring.subject import Subject
from ..measuring.survey import Survey, survey
from ..results.records import Attempt, Check, Optimization
from ..results.result import Result
from ..support import clock, files, progress, system
from ..support.errors import ExecnetError, UsageError, missing_extra
from ..support.units import show_bytes
from . import choice, limits, making, recipes
from .candidate import Candidate, merged
from .crew import Call, Crew
from .making import Job, Made
from .recipes import Recipe, Situation
from .repair import Repair
from .split import split
from .standings import Standings
from .trials import RACE_TOLERANCE, Answer, Trials

_LARGEST_MODEL_BYTES = 2 * 10**9
_USUAL_SECONDS, _MOST_SECONDS = 240.0, 3600.0
_USUAL_BYTES, _USUAL_NS = 100e6, 200e6
# Shares of the budget: by when a stage must end, and how long one of its parts may take.
_MADE_BY, _REPAIRED_BY, _COMBINED_BY, _LAST_TRY_BY = 0.6, 0.72, 0.75, 0.92
_FOR_A_RECIPE, _FOR_A_RACE, _FOR_A_REPAIR, _KEPT_FOR_CONFIRMING, _FOR_CONFIRMING = 0.3, 0.1, 0.35, 0.08, 0.5
_MOST_REPAIRS, _MOST_CONFIRMATIONS, _RIVALS = 2, 3, 2
_WORTH_A_REPAIR = 0.1
_COPIES_IN_A_RECIPE, _PROCESS_BYTES, _LARGEST_CREW = 8, 300e6, 8
_NOTHING_TO_QUANTIZE = "little of its time goes to float products or convolutions outside of subgraphs"


def optimize(subject: Subject, target: Path, goal: str) -> Result:
    _refuse_others(subject)
    if not all(map(importlib.util.find_spec, ("onnxslim", "onnx_ir"))):
        raise missing_extra("optimize", "optimize", "onnxslim onnx-ir")
    began = clock.now_ns()
    progress.report("loading")
    # The new file has every output, so all are checked, also those that a recorded application did not fetch.
    return _Search(survey(subject.with_options({"output-name": None})), target, goal, began).run()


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
        self._original = replace(first.subject, settings=settings)
        self._result, memory = context.new_result("optimize"), first.facts.run.memory
        self._found = self._result.optimization = Optimization(
            goal,
            Attempt(first.name, "behind", 1.0, bytes=first.model_bytes, memory_mb=memory.peak_mb if memory else None),
            limits=agreement.limit_labels(settings.judging),
            has_default_limit=settings != first.subject.settings,
            search_sets=len(self._split.search.chosen),
            confirming_sets=len(self._split.confirming.chosen),
            kept_outputs_because=self._split.obstacle,
        )
        self._candidates = Standings(self._found.original, goal, settings.judging.tolerance)
        self._trials = Trials(self._original, goal)
        room = system.available_memory() / (_PROCESS_BYTES + _COPIES_IN_A_RECIPE * first.model_bytes)
        self._crew_size = max(1, min(usable_cpus(settings), int(room), _LARGEST_CREW))
        self._job = self._job_on(self._split.search)

    def _job_on(self, sample: Sample) -> Job:
        workload, path = self._first.workload, files.scratch_folder() / "workload"
        path.write_bytes(
            pickle.dumps(sampling.only(workload, sample.chosen) if workload.unit.can_be_sampled else workload)
        )
        threads = max(1, usable_cpus(self._original.settings) // self._crew_size)
        return Job(self._original.with_options({"threads": threads, "thread-affinity": None}), path)

    @property
    def _spent(self) -> float:
        return clock.seconds_since(self._began) / self._seconds

    def _seconds_for(self, share: float, by: float = 1.0) -> float:
        return max(0.0, min(share, by - self._spent)) * self._seconds

    def _stage(self, name: str) -> AbstractContextManager[None]:
        return progress.as_part_of(name, lambda: self._spent)

    def _crew(self, *, reuses: bool) -> Crew:
        return Crew(self._original.settings, self._crew_size, reuses=reuses)

    def run(self) -> Result:
        self._result.case().notices.take(self._first.facts.notices)
        self._result.versions |= self._first.facts.environment.versions
        try:
            self._make(self._recipes())
            self._first_race()
            self._repair_the_promising()
            self._combine()
            self._found.is_confirmed = self._confirm_the_leader()
            self._note_what_is_undecided()
        except KeyboardInterrupt:
            self._result.complete = False
        self._first.require_same_files()
        ranked = sorted(self._candidates, key=self._candidates.cost)
        choice.conclude(self._result, ranked, self._candidates.leader, self._first, self._target)
        return self._result

    def _recipes(self) -> list[Recipe]:
        """Whatever is wrong with the original or the data comes up here, and is not blamed on a candidate."""
        jobs = [self._job] if self._split.obstacle else [self._job_on(self._split.confirming), self._job]
        calls = [Call("trying the data", making.require_usable_outputs, (job,)) for job in jobs]
        calls.append(Call("profiling", making.profile, (self._job, self._original.path)))
        calls.append(Call("profiling", making.installed_providers, ()))
        with self._stage(self._original.name), self._crew(reuses=True) as crew:
            results = crew.map(calls, math.inf)
        if error := next((each for each in results if isinstance(each, ExecnetError)), None):
            raise error
        *_, profile, providers = results
        graph = self._original.open().graph
        assert graph
        shares = {each.name: each.ms / (profile.kernels_ms or 1) for each in profile.operators}
        situation = Situation(graph, shares, self._goal, self._original.settings, providers)
        found = recipes.applying(situation)
        if situation.is_quantized and all(each.keeps_outputs for each in found):
            self._found.kept_outputs_because = "the model is quantized already. Give its float original instead"
        return [each for each in found if each.keeps_outputs or not self._split.obstacle]

    def _make(self, chosen: Sequence[Recipe]) -> None:
        made: dict[str, Made] = {}

        def call(recipe: Recipe) -> Call:
            base, options = made.get(recipe.after, Made(self._original.path)), merged(self._original, recipe.options)
            return Call(recipe.name, making.make, (self._job, base, recipe.step, options, files.scratch_folder()))

        bases = [each for each in chosen if each.step and not each.after]
        others = sorted((each for each in chosen if each not in bases), key=lambda each: each.keeps_outputs)
        with self._stage("making"), self._crew(reuses=False) as crew:
            for wave in (bases, others):
                results = crew.map([*map(call, wave)], self._seconds_for(1, _MADE_BY), _FOR_A_RECIPE * self._seconds)
                for recipe, result in zip(wave, results, strict=True):
                    if isinstance(result, Made):
                        made[recipe.name] = result
                    if result is not None and (recipe.options or not self._has_already(result)):
                        self._candidates.append(Candidate.of(recipe.name, result, recipe.options))
        lossy = {each.name for each in chosen if not each.keeps_outputs}
        if lossy.isdisjoint(each.name for each in self._candidates) and not self._found.kept_outputs_because:
            self._found.kept_outputs_because = _NOTHING_TO_QUANTIZE

    def _has_already(self, made: Made | ExecnetError) -> bool:
        paths = [self._original.path, *(each.made.path for each in self._candidates if each.made)]
        return isinstance(made, Made) and any(filecmp.cmp(made.path, each, shallow=False) for each in paths)

    def _race(self, candidates: Sequence[Candidate]) -> None:
        if candidates:
            with self._stage("comparing"):
                self._trials.race(candidates, self._split.search, self._seconds_for(_FOR_A_RACE))

    def _first_race(self) -> None:
        """Large outputs take far longer to check than to compute. A race that runs over for that raises the default."""
        before = self._spent
        self._race([each for each in self._candidates if each.made])
        if self._original.settings.judging.budget is None:
            self._seconds = min(_MOST_SECONDS, self._seconds * max(1.0, (self._spent - before) / _FOR_A_RACE))

    def _repair_the_promising(self) -> None:
        standings, repairs = self._candidates, 0
        for candidate in standings.worth_a_repair:
            seconds = self._seconds_for(_FOR_A_REPAIR, _REPAIRED_BY)
            has_time = not repairs or seconds > _FOR_A_REPAIR * self._seconds / 2
            if repairs < _MOST_REPAIRS and has_time and standings.gains(candidate, standings.leader, _WORTH_A_REPAIR):
                repairs += 1
                if repaired := self._repair(candidate, seconds):
                    self._race([*standings.contenders[:_RIVALS], repaired])
        if not any(each.repair for each in standings.contenders):  # then those near a limit have their chance
            for candidate in standings:
                if candidate.record.status == "near_limit":
                    candidate.record.status, candidate.is_mended = "behind", True

    def _repair(self, broken: Candidate, seconds: float) -> Candidate | None:
        assert broken.made
        limits, for_size = self._original.settings.judging, self._goal in ("size", "memory")
        repair = broken.repair or Repair(self._job, broken.made, limits, for_size=for_size)
        unlike = broken.made if broken.record.status == "not_confirmed" else None
        with self._stage(broken.recipe), self._crew(reuses=True) as crew:
            try:
                made = repair.holding(
                    crew, seconds, self._found.search_sets, self._split.search.seconds_per_set, unlike
                )
            except ExecnetError as error:
                self._candidates.append(Candidate.of(f"{broken.recipe}, partly in float", error, {}))
                return None
        if made is None:
            broken.record.is_beyond_repair = True
            return None
        name = f"{broken.recipe}, {len(made.keep)} of {len(made.nodes)} in float"
        self._candidates.append(
            replace(Candidate.of(name, made, {}), recipe=broken.recipe, repair=repair, is_mended=True)
        )
        return self._candidates[-1]

    def _combine(self) -> None:
        """The best of the models that were made, with each setting that has helped the original."""
        contenders = self._candidates.contenders
        settings = [each for each in contenders if each.options and self._candidates.gains(each, by=RACE_TOLERANCE)]
        combined = [
            Candidate.of(f"{model.name}, {setting.name}", model.made, setting.options)
            for model in [each for each in contenders if not each.options][:1]
            for setting in settings[:_RIVALS]
            if model.made and self._spent < _COMBINED_BY
        ]
        self._candidates += combined
        self._race([*contenders[:_RIVALS], *combined] if combined else [])

    def _confirm_the_leader(self) -> bool:
        """The confirming inputs can only reject a model. Which is tried next never depends on their values."""
        for attempt in range(_MOST_CONFIRMATIONS):
            if (leader := self._candidates.leader) is None or (attempt and self._spent > _LAST_TRY_BY):
                break
            seconds = max(self._seconds_for(_FOR_CONFIRMING), _KEPT_FOR_CONFIRMING * self._seconds)
            with self._stage("confirming"):
                answer, objection, evidence = self._trials.confirm(leader, self._split.confirming, seconds)
            if evidence:
                self._result.add(evidence)
            if answer in (Answer.CONFIRMED, Answer.TOO_NOISY):
                return answer is Answer.CONFIRMED
            leader.record.status, leader.record.note = "not_confirmed", objection
            if answer is Answer.INACCURATE and leader.is_quantized and attempt + 1 < _MOST_CONFIRMATIONS:
                safer = self._repair(leader, self._seconds_for(_FOR_A_REPAIR, 1 - _KEPT_FOR_CONFIRMING))
                self._race([safer] if safer else [])
        return False

    def _note_what_is_undecided(self) -> None:
        """That nothing was faster can be said only if the candidates have had their chance."""
        statuses, leader = {each.record.status for each in self._candidates}, self._candidates.leader
        if self._found.is_confirmed:
            return
        if "unmeasured" in statuses or (leader and self._candidates.gains(leader, by=RACE_TOLERANCE)):
            detail = "The budget was too short to finish the search. Raise --budget."
        elif statuses <= {"failed"}:
            detail = "No candidate could be made and run."
        else:
            return
        self._result.case().checks.append(Check("", "the search is finished", False, detail, is_undecided=True))
