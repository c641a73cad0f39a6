"""`sweep`: which settings to ship."""

import math
from dataclasses import replace

from ..benchmarking import rate_search
from ..cases import rules
from ..measuring import context, overwriting
from ..measuring.subject import Subject, label
from ..metrics import GOALS
from ..results.records import Check, Sweep, SweepCase
from ..results.result import Result
from ..stats import ranking, sequential
from ..support.errors import ExecnetError, ModelError, UsageError
from ..support.units import counted, listed, show_budget
from . import choice
from . import variations as varying
from .race import Race

_FINALISTS = 3
_LOADS_TO_CONFIRM = 4


def sweep(subject: Subject, variations: varying.Variations, goal: str) -> Result:
    return _Sweeper(subject, variations, goal).run()


def _check_rules(cases: dict[str, SweepCase], subjects: dict[str, Subject], goal: str) -> None:
    """Options that clash in some cases fail only those."""
    errors = []
    for name, subject in subjects.items():
        try:
            rules.check("sweep", [subject.settings.updated({"find-rate": goal == "rate"})], goal=goal)
        except UsageError as error:
            errors.append(error)
            cases[name].status, cases[name].note = "failed", str(error)
    if len(errors) == len(cases):
        raise errors[0]


class _Sweeper:
    def __init__(self, subject: Subject, variations: varying.Variations, goal: str) -> None:
        choices = varying.choices_of(subject, variations, goal)
        keys = list(dict.fromkeys(key for each in choices for key in each))
        self._varier = varying.Varier(subject, keys)
        if self._varier.batch and GOALS.get(goal) == "throughput" and not subject.settings.inputs.items:
            subject = subject.with_options({"items": self._varier.batch})  # else the smallest batch would always win
            self._varier = varying.Varier(subject, keys)
        self._base = subject
        cases = {(name := label(each) or "defaults"): SweepCase(name, each) for each in choices}
        subjects = {name: self._varier.subject(name, case.options) for name, case in cases.items()}
        _check_rules(cases, subjects, goal)
        self._goal, self._metric, self._limits = goal, GOALS[goal], subject.settings.limits.all
        overwriting.refuse(list(subjects.values()))
        self._race = Race(cases, subjects, subject, goal)
        self._rates: dict[str, float] = {}
        self._result = context.new_result("sweep")
        self._result.sweep = self._sweep = Sweep(goal, list(cases.values()))
        if self._varier.dimensions and self._metric == "throughput" and not self._base.settings.inputs.items:
            self._result.case().notices.add(
                "throughput-without-items",
                "Throughput counts inferences, whatever their size. "
                f"To rank sizes fairly, add --items {self._varier.dimensions[0]}.",
            )

    def run(self) -> Result:
        try:
            self._race.survey_all()
            self._race.run()
            if self._goal == "rate":
                self._search_rates()
        except KeyboardInterrupt:
            self._result.complete = False
        chosen = self._conclude()
        if (sample := self._race.sample).left_out:
            text = f"Only {len(sample.chosen):,} of the {sample.total:,} input sets fit in the budget. Raise --budget."
            self._result.case().notices.add("untimed-sets", text)
        if chosen and self._result.complete:
            try:
                self._sweep.conclusion += self._confirm(chosen)
            except KeyboardInterrupt:
                self._result.complete = False
            except ExecnetError as error:
                self._sweep.conclusion += f" It could not be confirmed: {error}"
        return self._result

    def _search_rates(self) -> None:
        race = self._race
        runs = {name: race.sides[name].run() for name in race.live}
        by_throughput = sorted(runs, key=lambda name: -(runs[name].metric("throughput") or 0))
        quickest = sorted(runs, key=lambda name: runs[name].metric("p50") or math.inf)[:1]
        finalists = list(dict.fromkeys([*by_throughput[: _FINALISTS - 1], *quickest, *by_throughput]))[:_FINALISTS]
        for name in by_throughput:
            if name not in finalists:
                race.drop(name, "behind", "not a finalist")
        if finalists:
            choice.require_time_for_searches(race.budget, len(finalists))
        for done, name in enumerate(finalists):
            searching = choice.searching(race.subjects[name], race.budget, len(finalists) - done)
            try:
                found = choice.measured_afresh(searching)
            except ExecnetError as error:
                race.drop(name, "failed", str(error))
                continue
            if rate := found.runs[0].found_rate_per_s:
                self._rates[name] = rate
            else:
                race.drop(name, "breaks_limit", "no rate holds the limits")
        most = max(map(self._served, race.live), default=0.0)
        for name in [name for name in race.live if self._served(name) * rate_search.RESOLUTION < most]:
            race.drop(name, "behind")

    def _served(self, name: str) -> float:
        items = self._race.sides[name].survey.workload.unit.mix.items
        return self._rates.get(name, 0.0) * (sum(items) / len(items) if items else 1)

    def _conclude(self) -> str | None:
        """Fill in the table, and return the case to recommend."""
        sweep, race = self._sweep, self._race
        for name in list(race.live):
            if race.cases[name].rounds and (check := race.broken_limit(name)):
                race.drop(name, "breaks_limit", f"{check.check}: {check.detail}")
        for name, side in race.sides.items():
            if side.readings:
                run = side.run(found_rate_per_s=self._rates.get(name))
                context.add_measured(self._result, run, side.survey.facts)
                race.cases[name].values = run.figures()
        points = {
            case.name: (case.values["p50"], case.values["throughput"]) for case in sweep.cases if "p50" in case.values
        }
        for name in ranking.frontier(points):
            race.cases[name].on_frontier = True
        live = [name for name in race.live if race.gaps(name, name) and (self._goal != "rate" or name in self._rates)]
        if not live:
            self._nothing_qualifies()
            return None
        leading = max(live, key=self._served) if self._goal == "rate" else race.leader(live)
        for name, case in race.cases.items():
            if self._goal == "rate":
                case.ratio = self._served(leading) / self._served(name) if name in self._rates else None
            elif behind_by := race.gaps(name, leading):
                case.ratio = sequential.estimate(behind_by).ratio
        for name in live:
            race.cases[name].status = "best" if len(live) == 1 else "tie"
        sweep.cases.sort(key=lambda case: (case.name not in live, case.ratio or math.inf))
        if held_back := race.held_back(leading):
            for name in (*live, *held_back):
                race.cases[name].status = "tie"
            sweep.conclusion = (
                f"No winner: other work kept the threads of {listed(held_back, 3)} waiting for a CPU. "
                "Run this again on a quiet machine."
            )
            return None
        unmeasured = sum(case.status == "unmeasured" for case in sweep.cases) if self._result.complete else 0
        sweep.winner = leading if len(live) == 1 and not unmeasured else None
        if sweep.winner:
            sweep.conclusion = f"{leading} is best for {self._goal}."
        elif unmeasured:
            needed = show_budget(4 * race.budget.spent * len(sweep.cases) / len(race.sides))
            cause = f"the budget ended before {counted(unmeasured, 'case')} could be loaded"
            sweep.conclusion = f"No winner: {cause}. Try --budget {needed}."
            return None
        else:
            so_far = "" if self._result.complete else ", so far"
            sweep.conclusion = (
                f"No winner: {counted(len(live), 'case')} cannot be told apart{so_far}. One of them is {leading}."
            )
        choice.recommend(sweep, race.sides[leading])
        return leading

    def _nothing_qualifies(self) -> None:
        statuses = {case.status for case in self._race.cases.values()}
        if not self._result.complete:
            self._sweep.conclusion = "Interrupted before any case could be ranked."
        elif "breaks_limit" in statuses:
            self._sweep.conclusion = "No case holds the limits."
            self._result.case(self._base.name).checks.append(
                Check(self._base.name, " and ".join(each.text for each in self._limits), False, "no case holds it")
            )
        else:
            self._sweep.conclusion = "Every case failed."
            self._result.case(self._base.name).add_error(ModelError("Every case of the sweep failed."))

    def _confirm(self, name: str) -> str:
        chosen = self._race.subjects[name]
        budget = self._race.budget
        if self._goal == "rate":
            return choice.confirm_rate(self._result, chosen, self._rates[name], budget)
        if budget.is_given and budget.left < _LOADS_TO_CONFIRM * budget.loading_seconds / len(self._race.sides):
            return " The budget left no time to confirm that."
        seconds = budget.left if budget.is_given else None
        return choice.confirm(self._result, chosen, self._rival(chosen), self._metric, seconds)

    def _rival(self, chosen: Subject) -> Subject:
        """The defaults, on as much work. If only sizes were varied, that is the choice itself: then the runner-up."""
        defaults = replace(self._base, name="defaults")
        if not self._varier.dimensions or (self._metric == "throughput" and defaults.settings.inputs.items):
            return defaults
        defaults = defaults.with_options({"dim": chosen.settings.inputs.dim})
        others = (
            self._race.subjects[case.name] for case in self._sweep.cases if case.ratio and case.name != chosen.name
        )
        return next(others, defaults) if defaults.settings == chosen.settings else defaults
