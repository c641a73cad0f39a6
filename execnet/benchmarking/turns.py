"""`bench` with several models: they take turns, so that all of them meet the same machine."""

import math
import statistics
from collections.abc import Sequence
from contextlib import ExitStack

from ..measuring import context, limits
from ..measuring.measurement import untimed_notices
from ..measuring.subject import Subject
from ..measuring.survey import surveyors
from ..metrics import METRICS
from ..results.records import Run
from ..results.result import Result
from ..rounds.field import Field
from ..rounds.methods import FRESH_PROCESSES
from ..rounds.rounds import Rounds, Step
from ..rounds.side import Side, agree_on_engine
from ..stats import sequential
from ..support import clock, progress
from ..support.errors import ModelError, without_blame
from ..support.units import counted
from .length import Length

_TURN_SECONDS = 1.0


def in_turns(
    subjects: Sequence[Subject], result: Result, length: Length | None, cold_starts: int, row_cap: int
) -> None:
    """Without a `length` there are only cold starts. A model that fails has its error in the result."""
    sides: list[Side] = []
    began = clock.now_ns()
    try:
        with ExitStack() as stack:
            rounds = stack.enter_context(Rounds(subjects))
            for surveyor in surveyors(subjects, stack):
                try:
                    sides.append(Side(surveyor.survey(), row_cap))
                except ModelError as error:
                    result.case(surveyor.subject.name).add_error(error)
            agree_on_engine(sides)
            if sides and length:
                _play(rounds, sides, length)
            for done in range(cold_starts):
                progress.report(f"cold start {done + 1}", done / cold_starts)
                rounds.play([side for side in sides if side.error is None], Step(METRICS["cold"], FRESH_PROCESSES), 0)
    except KeyboardInterrupt:
        result.complete = False
    for side in sides:
        if side.error:
            result.case(side.name).add_error(without_blame(side.name, side.error))
        else:
            _conclude(side, side.run(origin_ns=began, warmup="in each round" * bool(length)), result)


def _play(rounds: Rounds, sides: list[Side], length: Length) -> None:
    for side in sides:
        side.most_samples = None if math.isinf(length.count) else int(length.count)
    field = Field(sides, METRICS["p50"], also=["p50"])
    while playing := [side for side in sides if side.error is None]:
        seconds = statistics.fmean(side.samples.active_ns for side in playing) / 1e9
        done = max(min(side.samples.count for side in playing) / length.count, seconds / length.seconds)
        if done >= 1 or _is_precise(field, playing, length):
            return
        progress.report(f"round {field.played + 1}: {counted(len(playing), 'model')}", done)
        field.play(rounds, playing, min(_TURN_SECONDS, length.seconds / sequential.MIN_ROUNDS))


def _is_precise(field: Field, sides: list[Side], length: Length) -> bool:
    """The machine's speed is part of each time, but the ratios between them can be known."""
    if length.target_error is None or not field.played or any(side.untimed_sets for side in sides):
        return False
    found = [sequential.estimate(field.gaps(side, sides[0]) or [0.0], 0.05) for side in sides]
    return all(each.high / each.ratio - 1 <= length.target_error for each in found)


def _conclude(side: Side, run: Run, result: Result) -> None:
    asked, case = side.subject.settings.limits.all, result.case(side.name)
    notices = untimed_notices(side.untimed_sets, len(side.workload.sets), "Raise --duration or -I.")
    if side.is_overloaded:
        case.checks.append(limits.overload_check(side.name, side.concurrency.rate or 0, side.samples))
    if result.complete:
        case.checks += [limits.check(run, limit) for limit in asked]
        notices += limits.doubts(run, asked)
    context.add_measured(result, run, side.survey.facts, notices)
