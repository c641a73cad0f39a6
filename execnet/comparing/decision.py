"""Which rounds one candidate still needs, and whose verdict stands.

One thread tells precisely whether a model does more work. The default threads tell, far less precisely, whether it has
also become less parallel. So where the user has not set the threads, both are measured.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ..metrics import METRICS
from ..results.records import DEFAULT_THREADS, ONE_THREAD, Comparison
from ..rounds.side import Side
from ..settings import Judging
from . import judging
from .pairing import Pairing

# Until one thread has decided, default threads that disagree with it get at most this share of the time.
_SHARE_OF_DEFAULT_THREADS = 0.2
_ROUNDS_ON_ONE_THREAD_FIRST = 12
_ROUNDS_WORTH_STARTING = 10
_CLEARLY = 1.1
_SCREENED_BELOW = 1.16
_NO_ROOM_FOR_THREADS = 0.45
ALPHA_SHARE_OF_DEFAULT_THREADS = 0.5


def can_use_one_thread(sides: Sequence[Side], options: Judging) -> bool:
    """Whether a comparison on one thread says something about these sides on their default threads."""
    metric = METRICS[options.metric]
    if metric.scope != "inference" or metric.is_tail or metric.higher_is_better:
        return False
    threading = set()
    for side in sides:
        settings, facts = side.subject.settings, side.survey.facts
        threads = settings.threads
        is_set = threads.number_of_threads or threads.thread_affinity or threads.global_thread_pool
        if is_set or threads.inter_op_threads or threads.parallel_execution:
            return False
        if facts.concurrency.mode != "sync" or not facts.environment.is_cpu_only or facts.threads.count == 1:
            return False
        entries = tuple(
            entry for entry in settings.session.session_config if "_op" in entry.name or "spin" in entry.name
        )
        threading.add((threads, entries))
    return len(threading) == 1


class Decision:
    def __init__(self, as_given: Pairing, one_thread: Pairing | None, options: Judging) -> None:
        self.as_given, self.one_thread, self._options = as_given, one_thread, options

    @property
    def pairings(self) -> list[Pairing]:
        return [self.as_given, self.one_thread] if self.one_thread else [self.as_given]

    def next_pairing(self, seconds_left: float, *, use_full_budget: bool = False) -> Pairing | None:
        """The first round is on the user's own settings, and is played whatever the budget."""
        given, one = self.as_given, self.one_thread

        def fits(pairing: Pairing) -> bool:
            return seconds_left > (pairing.field.last_seconds or given.field.last_seconds)

        if not given.played:
            return given
        if one is None:
            is_open = not given.is_hopeless and (use_full_budget or not given.is_finished)
            return given if is_open and fits(given) else None
        if given.is_decided and not use_full_budget:
            return given if fits(given) and not given.is_finished else None
        if one.has_interval and not given.has_interval and self._points_the_other_way() and fits(given):
            return given
        if (use_full_budget or not one.is_finished) and fits(one) and not one.is_hopeless:
            # Where one thread is slow to decide, the default threads may be the quicker way.
            is_behind = given.field.seconds + given.seconds_per_round < _SHARE_OF_DEFAULT_THREADS * one.field.seconds
            has_time = seconds_left > _ROUNDS_WORTH_STARTING * max(one.seconds_per_round, given.seconds_per_round)
            is_suspect = one.played >= _ROUNDS_ON_ONE_THREAD_FIRST and self._points_the_other_way()
            # One thread may take the whole budget, and a single round can miss a large loss.
            is_overdue = one.played >= 2 * _ROUNDS_ON_ONE_THREAD_FIRST and not (given.has_interval or self._has_no_room)
            return given if has_time and is_behind and (is_suspect or is_overdue) else one
        # One thread cannot see a loss of parallelism, which matters only if it found no slowdown.
        is_looked_at = given.has_interval or one.comparison.verdict == "slower" or self._is_screened()
        wants_more = self._points_the_other_way() or not is_looked_at
        if self._options.strict and self.comparison().is_doubtful:
            wants_more = True
        return given if wants_more and fits(given) else None

    @property
    def _has_no_room(self) -> bool:
        """Other work holds the CPUs, so more rounds could not show how parallel a model is."""
        return min(side.queued_share for side in self.as_given.sides) > _NO_ROOM_FOR_THREADS

    def _is_screened(self) -> bool:
        """Whether the turns within the default threads' few rounds already show that nothing large is lost there."""
        given, limit = self.as_given, 1 + self._options.tolerance
        if self._has_no_room:
            return True
        highest = judging.rough_bound(given.field.readings(given.sides[1]), METRICS[self._options.metric])
        return highest / given.allowance < limit * _SCREENED_BELOW

    def _points_the_other_way(self) -> bool:
        """Whether the default threads' estimate is clearly on another side of the tolerance than one thread's."""
        assert self.one_thread
        given, one = self.as_given.comparison, self.one_thread.comparison
        limit = 1 + self._options.tolerance
        for default, single in zip((given, *given.groups), (one, *one.groups), strict=False):
            if default.ratio is None or single.ratio is None:
                continue
            if single.ratio <= limit and default.ratio > limit * _CLEARLY:
                return True
            if single.ratio > limit and default.ratio < limit / _CLEARLY:
                return True
        return False

    def comparison(self) -> Comparison:
        given = self.as_given.comparison
        if self.one_thread is None or not self.one_thread.played:
            return _unless_the_load_decided(self.as_given)
        one = self.one_thread.comparison
        both = {"one_thread": one, "default_threads": given, "seconds": one.seconds + given.seconds}
        if self.as_given.is_decided:
            return replace(given, decided_on=DEFAULT_THREADS, **both)
        if _rules_out(given, one.verdict):
            note = f"On one thread the verdict is '{one.verdict}', but the default threads contradict it."
            return replace(given, note=note, **both)
        if self.one_thread.is_decided:
            # The budget has ended before a suspicion on the default threads could be looked into.
            is_open = one.verdict != "slower" and not self.as_given.has_interval and self._points_the_other_way()
        else:
            is_open = self.as_given.has_interval and (self._points_the_other_way() or _width(given) < _width(one))
        if is_open:
            return replace(given, **both)
        decided_on = ONE_THREAD if self.one_thread.is_decided else ""
        loss = _unseen_loss(given, one)
        return replace(one, decided_on=decided_on, unseen_parallelism_loss=loss, **both)


def _unless_the_load_decided(pairing: Pairing) -> Comparison:
    found, (baseline, candidate) = pairing.comparison, pairing.sides
    loser, winner = (candidate, baseline) if found.verdict == "slower" else (baseline, candidate)
    if found.verdict not in ("slower", "faster") or not pairing.field.is_held_back(loser, winner):
        return found
    note = f"Other work kept the threads of {loser.name} waiting for a CPU. Compare them on a quiet machine."
    return replace(found, verdict="inconclusive", low=None, high=None, detectable=None, note=note)


def _width(comparison: Comparison) -> float:
    return comparison.high / comparison.low if comparison.high and comparison.low else math.inf


def _rules_out(default: Comparison, verdict: str) -> bool:
    """Whether the default threads' interval holds no ratio that has this verdict."""
    limit = 1 + default.tolerance
    parts = (default, *default.groups)
    if verdict == "slower":
        return all((each.high or math.inf) <= limit for each in parts)
    if verdict == "faster":
        return (default.low or 0) >= 1 / limit
    if verdict == "same":
        return (default.low or 0) > limit or (default.high or math.inf) < 1 / limit
    return False


def _unseen_loss(default: Comparison, one: Comparison) -> float | None:
    losses = []
    for many, single in zip((default, *default.groups), (one, *one.groups), strict=False):
        if many.high is None or single.ratio is None:
            return None
        losses.append(many.high / single.ratio - 1)
    return max(0.0, *losses)
