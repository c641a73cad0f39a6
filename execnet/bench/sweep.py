"""`sweep`: which settings to ship."""

import math
import random
from dataclasses import replace

from .. import clock, progress
from ..case import rules
from ..case.child import Child
from ..case.subject import Subject
from ..errors import ExecnetError, ModelError, UsageError
from ..results import Check, Result, Sweep, SweepCase
from ..runtime.snippet import session_code
from ..stats import ranking, sequential
from ..stats.readings import log_ratio
from ..units import LATENCY_METRICS, METRICS, counted, figure, show_change
from . import compare, context, limits, measure, rate_search, rounds, sweep_cases
from .rounds import Contender

GOALS = {"latency": "p50", "throughput": "throughput", "memory": "memory", "cold": "cold", "rate": "throughput"}
BUDGET_SECONDS = 60.0
_HEAT = 6
_FINALISTS = 3
_RATE_SHARES = (1.0, 0.85, 0.7)
_ROUNDS_BEFORE_LIMITS = 3


def sweep(subject: Subject, variations: sweep_cases.Variations, goal: str = "latency") -> Result:
    return _Sweeper(subject, variations, goal).run()


class _Sweeper:
    def __init__(self, subject: Subject, variations: sweep_cases.Variations, goal: str) -> None:
        if goal not in GOALS:
            raise UsageError(f"There is no goal '{goal}'. Choose from: {', '.join(GOALS)}.")
        self._goal, self._metric, self._limits = goal, GOALS[goal], limits.limits_of(subject.settings)
        self._refuse_clashes(subject)
        choices = sweep_cases.choices_of(subject, variations)
        self._varier = sweep_cases.Varier(subject, list(dict.fromkeys(key for choice in choices for key in choice)))
        self._base, self._tolerance = subject, subject.settings.judging.tolerance
        self._cases = {(name := compare.label(choice) or "defaults"): SweepCase(name, choice) for choice in choices}
        self._subjects = {name: self._varier.subject(name, case.options) for name, case in self._cases.items()}
        self._contenders: dict[str, Contender] = {}
        self._scores: dict[str, dict[int, float]] = {name: {} for name in self._cases}
        self._live: list[str] = []
        self._rates: dict[str, float] = {}
        self._result = context.new_result("sweep")
        self._result.sweep = self._sweep = Sweep(goal, list(self._cases.values()))

    def _refuse_clashes(self, subject: Subject) -> None:
        load = subject.settings.load
        if self._goal == "rate" and not any(limit.metric in LATENCY_METRICS for limit in self._limits):
            raise UsageError("--goal rate needs a limit on latency, such as --require 'p99<30ms'.")
        if self._metric == "throughput" and (load.rate or load.period):
            raise UsageError(f"With --rate or --period the arrivals set the {self._goal}. Leave them out.")
        if subject.settings.length.evict_cache and self._goal != "cold":
            raise UsageError("--evict-cache applies to cold starts. Add --goal cold.")

    def run(self) -> Result:
        try:
            self._meet_all()
            self._race()
            if self._goal == "rate":
                self._search_rates()
        except KeyboardInterrupt:
            self._result.complete = False
        chosen = self._conclude()
        if chosen and self._result.complete:
            try:
                self._confirm(chosen)
            except KeyboardInterrupt:
                self._result.complete = False
            except ExecnetError as error:
                self._sweep.conclusion += f" It could not be compared with the defaults: {error}"
        return self._result

    def _meet_all(self) -> None:
        errors = []
        searching = {"find-rate": self._goal == "rate"}
        for done, (name, subject) in enumerate(self._subjects.items()):
            progress.report(f"loading {name}", done / len(self._subjects))
            try:
                rules.check(subject.settings.updated(searching))
                self._contenders[name] = Contender.meet(subject)
                self._live.append(name)
            except ExecnetError as failure:
                errors.append(failure)
                self._cases[name].status, self._cases[name].note = "failed", str(failure)
        if len(errors) == len(self._cases) and len({str(error) for error in errors}) == 1:
            raise errors[0]
        rounds.agree_on_engine(list(self._contenders.values()))
        if self._varier.dimensions and self._metric == "throughput" and not self._base.settings.inputs.items:
            self._result.warnings.append(
                f"Throughput counts inferences, whatever their size. "
                f"To rank sizes fairly, add --items {self._varier.dimensions[0]}."
            )

    def _race(self) -> None:
        budget, began, draw = self._base.settings.judging.budget or BUDGET_SECONDS, clock.now_ns(), random.Random()
        for played in range(compare.MAX_ROUNDS):
            if not self._live:
                return
            progress.report(
                f"round {played + 1}: {counted(len(self._live), 'case')} left", clock.seconds_since(began) / budget
            )
            self._play(played, draw)
            still_open = self._drop_losers(played + 1)
            out_of_time = clock.seconds_since(began) >= budget and played + 1 >= compare.ENOUGH_ROUNDS
            if out_of_time or (not still_open and played + 1 >= _ROUNDS_BEFORE_LIMITS):
                return

    def _play(self, played: int, draw: random.Random) -> None:
        """In heats, which bound the memory. The leader runs in each, and anchors the scores."""
        anchor = self._contenders[ranking.leader(self._scores, self._live) if played else self._live[0]]
        others = [self._contenders[name] for name in self._live if name != anchor.name]
        draw.shuffle(others)
        for start in range(0, len(others) or 1, _HEAT - 1):
            heat = others[start : start + _HEAT - 1]
            if self._metric == "cold" and any(limit.metric != "cold" for limit in self._limits):
                rounds.play([anchor, *heat], "p50", draw, forgiving=True)
            elif self._metric != "cold" and any(limit.metric == "cold" for limit in self._limits):
                rounds.play([anchor, *heat], "cold", draw, forgiving=True)
            rounds.play([anchor, *heat], self._metric, draw, forgiving=True)
            for each in (anchor, *heat):
                if each.error is None and anchor.error is None:
                    score = log_ratio(anchor.readings[-1], each.readings[-1], self._metric)
                    self._scores[each.name] |= {} if score is None else {played: score}
                    self._cases[each.name].rounds = len(self._scores[each.name])
                elif each.error is not None:
                    self._drop(each.name, "failed", str(each.error))
            if anchor.error:
                return

    def _drop(self, name: str, status: str, note: str = "") -> None:
        self._live.remove(name)
        self._cases[name].status, self._cases[name].note = status, note  # type: ignore[assignment]

    def _broken_limit(self, name: str) -> Check | None:
        run = self._contenders[name].run() if self._limits else None
        return next((check for limit in self._limits if run and not (check := limits.check(run, limit)).held), None)

    def _drop_losers(self, played: int) -> bool:
        """Returns whether any case's standing is still open."""
        if played < _ROUNDS_BEFORE_LIMITS or not self._live:
            return True
        # A case that breaks a limit now may hold it on more samples, so it goes only after a fair number of rounds.
        broken = {name: check for name in self._live if (check := self._broken_limit(name))}
        for name, check in broken.items() if played >= sequential.MIN_ROUNDS else ():
            self._drop(name, "breaks_limit", f"{check.check}: {check.detail}")
        eligible = [name for name in self._live if name not in broken]
        if self._goal == "rate" or not eligible:  # the closed loop only picks the finalists
            return played < sequential.MIN_ROUNDS
        leading, alpha = ranking.leader(self._scores, eligible), sequential.ALPHA / max(1, len(self._cases) - 1)
        standings = {
            name: ranking.standing(self._scores, name, leading, self._tolerance, alpha)
            for name in self._live
            if name != leading
        }
        # If the leader later breaks a limit, those behind it are needed again.
        if self._limits and played < sequential.MIN_ROUNDS:
            return True
        for name in [name for name, standing in standings.items() if standing == "behind"]:
            self._drop(name, "behind")
        return "open" in standings.values()

    def _search_rates(self) -> None:
        runs = {name: self._contenders[name].run() for name in self._live}
        by_throughput = sorted(runs, key=lambda name: -(runs[name].metric("throughput") or 0))
        quickest = sorted(runs, key=lambda name: runs[name].metric("p50") or math.inf)[:1]
        finalists = list(dict.fromkeys([*by_throughput[: _FINALISTS - 1], *quickest, *by_throughput]))[:_FINALISTS]
        for name in by_throughput:
            if name not in finalists:
                self._drop(name, "behind", "not a finalist")
                continue
            found = self._in_child(self._subjects[name].with_options({"find-rate": True}))
            if rate := found.runs[0].found_rate_per_s:
                self._rates[name] = rate
            else:
                self._drop(name, "breaks_limit", "no rate holds the limits")
        for name in [
            name
            for name in self._live
            if self._served(name) * rate_search.RESOLUTION < max(map(self._served, self._live))
        ]:
            self._drop(name, "behind")

    def _served(self, name: str) -> float:
        items = self._contenders[name].survey.workload.items
        return self._rates.get(name, 0.0) * (sum(items) / len(items) if items else 1)

    def _in_child(self, subject: Subject) -> Result:
        with Child(subject.settings) as child:
            found = child.call_patiently(measure.measure_here, [subject])
        if not found.complete:
            raise KeyboardInterrupt
        if found.errors:
            raise ModelError(f"{subject.name}: {found.errors[0].message}")
        return found

    def _conclude(self) -> str | None:
        """Fill in the table, and return the case to recommend."""
        sweep = self._sweep
        for name in list(self._live):
            if self._scores[name] and (check := self._broken_limit(name)):
                self._drop(name, "breaks_limit", f"{check.check}: {check.detail}")
        for name, contender in self._contenders.items():
            if contender.readings:
                run = contender.run()
                run.found_rate_per_s = self._rates.get(name)
                context.add_run(self._result, run, contender.survey.warnings)
                self._cases[name].values = {
                    key: value for key in (*METRICS, "rate") if (value := run.metric(key)) is not None
                }
        points = {
            case.name: (case.values["p50"], case.values["throughput"]) for case in sweep.cases if "p50" in case.values
        }
        for name in ranking.frontier(points):
            self._cases[name].on_frontier = True
        live = [name for name in self._live if self._scores[name] and (self._goal != "rate" or name in self._rates)]
        if not live:
            self._nothing_qualifies()
            return None
        leading = max(live, key=self._served) if self._goal == "rate" else ranking.leader(self._scores, live)
        for name, case in self._cases.items():
            if self._goal == "rate":
                case.ratio = self._served(leading) / self._served(name) if name in self._rates else None
            elif behind_by := ranking.gaps(self._scores, name, leading):
                case.ratio = sequential.estimate(behind_by).ratio
        for name in live:
            self._cases[name].status = "best" if len(live) == 1 else "tie"
        sweep.winner = leading if len(live) == 1 else None
        if sweep.winner:
            sweep.conclusion = f"{leading} is best for {self._goal}."
        else:
            so_far = "" if self._result.complete else ", so far"
            sweep.conclusion = (
                f"No winner: {counted(len(live), 'case')} cannot be told apart{so_far}. One of them is {leading}."
            )
        sweep.cases.sort(key=lambda case: (case.name not in live, case.ratio or math.inf))
        self._recommend(self._contenders[leading])
        return leading

    def _nothing_qualifies(self) -> None:
        statuses = {case.status for case in self._cases.values()}
        if not self._result.complete:
            self._sweep.conclusion = "Interrupted before any case could be ranked."
        elif "breaks_limit" in statuses:
            self._sweep.conclusion = "No case holds the limits."
            self._result.checks.append(
                Check(self._base.name, " and ".join(each.text for each in self._limits), False, "no case holds it")
            )
        else:
            self._sweep.conclusion = "Every case failed."
            self._result.errors.append(context.problem(self._base.name, ModelError("Every case of the sweep failed.")))

    def _recommend(self, contender: Contender) -> None:
        subject, survey = self._subjects[contender.name], contender.survey
        settings = subject.settings.updated(dict.fromkeys(("require", "tolerance", "budget", "evict-cache", "arrival")))
        self._sweep.flags = settings.flags()
        path = (
            subject.source if subject.path.name in subject.source and ":" not in subject.source else subject.path.name
        )
        lines = ["import onnxruntime as ort", "", session_code(path, settings, survey.threads, survey.run.providers)]
        if (workers := contender.shape.workers) > 1:
            shared = (
                "each with a session of its own" if settings.threads.session_per_worker else "which share this session"
            )
            lines.append(f"# Call session.run from {workers} threads, {shared}.")
        if settings.memory.allocator == "mimalloc":
            lines.append("# Start Python with LD_PRELOAD=libmimalloc.so.2.")
        if settings.threads.cpus:
            lines.append(f"# Measured on {counted(settings.threads.cpus, 'CPU')}.")
        self._sweep.python = "\n".join(lines)

    def _confirm(self, name: str) -> None:
        """On fresh measurements: the best of many is lucky as well as good."""
        subject = self._subjects[name]
        if self._goal == "rate":
            self._confirm_rate(subject)
            return
        rival = self._rival(subject)
        judging = {"metric": self._metric, "require": None, "budget": None}
        chosen = replace(subject, name=f"{name} (again)" if name == rival.name else name)
        found = compare.compare([rival.with_options(judging), chosen.with_options(judging)], explain=False)
        self._result.complete &= found.complete
        self._result.comparisons += found.comparisons
        them = "the defaults" if rival.name == "defaults" else rival.name
        for comparison in found.comparisons:
            change = show_change(comparison.ratio or 1)
            self._sweep.conclusion += {
                "faster": f" Fresh measurements confirm that it beats {them} ({change}).",
                "same": f" On fresh measurements it equals {them}.",
                "slower": f" On fresh measurements it loses to {them} ({change}).",
            }.get(comparison.verdict, f" Fresh measurements could not tell it from {them}.")

    def _confirm_rate(self, subject: Subject) -> None:
        """The machine may have slowed since the search, so a rate that fails gives way to a lower one."""
        for attempt, share in enumerate(_RATE_SHARES, 1):
            rate, seed = self._rates[subject.name] * share, (subject.settings.inputs.seed + 100 * attempt) % 2**32
            fresh = self._in_child(subject.with_options({"rate": rate, "seed": seed, "duration": "10s"}))
            held = "did not hold" if fresh.exit_code else "held"
            self._sweep.conclusion += f" A fresh run at {figure(rate)}/s {held} the limits."
            if not fresh.exit_code:
                break
        self._result.checks += fresh.checks

    def _rival(self, chosen: Subject) -> Subject:
        """The defaults, on as much work. If only sizes were varied, that is the choice itself: then the runner-up."""
        defaults = replace(self._base, name="defaults")
        if not self._varier.dimensions or (self._metric == "throughput" and defaults.settings.inputs.items):
            return defaults
        defaults = defaults.with_options({"dim": chosen.settings.inputs.dim})
        others = (self._subjects[case.name] for case in self._sweep.cases if case.ratio and case.name != chosen.name)
        return next(others, defaults) if defaults.settings == chosen.settings else defaults
