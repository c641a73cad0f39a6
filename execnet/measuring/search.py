"""When the inputs do not run: a short search for guesses that do, or else for the user's value that is to blame."""

import itertools
import shlex
from collections.abc import Callable

from ..results.notices import Notice
from ..settings import Given, words_of_options
from ..support import clock
from ..support.errors import Cancelled, ModelError, OutOfMemory, UsageError
from ..workload.plan import Planner
from ..workload.workload import Workload

MAX_TRIES = 32
MAX_SECONDS = 20
_SHOWN_WORDS = 12


def working_guess(
    planner: Planner, first: Workload, error: ModelError, attempt: Callable[[Workload], None]
) -> Workload:
    """The first other guess that `attempt` runs, with a warning. Raises `error`, with advice, if there is none."""
    if isinstance(error, Cancelled):
        raise error
    guessed, is_too_large, began = planner.guessed(), isinstance(error, OutOfMemory), clock.now_ns()

    def runs(workload: Workload) -> bool:
        try:
            attempt(workload)
        except Cancelled:
            raise
        except (ModelError, UsageError):
            return False
        return True

    for guess in itertools.islice(guessed.smaller() if is_too_large else guessed.others(), MAX_TRIES):
        try:
            workload = planner.workload(guess)
        except UsageError:
            continue
        if runs(workload):
            outcome = "ran out of memory" if is_too_large else "did not run"
            tried = _own_flags(first, workload) or "the size of the data"
            text = (
                f"The first guess at the inputs ({tried}) {outcome}, so another is used "
                f"({_own_flags(workload, first)}). Check that it suits the model."
            )
            workload.notices.insert(0, Notice("second-guess", text))
            return workload
        if clock.seconds_since(began) > MAX_SECONDS:
            break
    for flag, workload in itertools.islice(planner.without_each_choice(), MAX_TRIES):
        if runs(workload):
            raise type(error)(f"{error} The model runs without {flag}, so change that or leave it out.", error.failure)
        if clock.seconds_since(began) > 2 * MAX_SECONDS:
            break
    advice = "" if is_too_large else guessed.advice(error.failure.node if error.failure else None, str(error))
    shown = f"The guess was: {_shown(first.guesses)}" if first.guesses else ""
    raise type(error)(" ".join(filter(None, (str(error), advice, shown))), error.failure)


def _own_flags(workload: Workload, other: Workload) -> str:
    return _shown([guess for guess in workload.guesses if guess not in other.guesses])


def _shown(guesses: list[Given]) -> str:
    words = words_of_options(guesses)
    return shlex.join(words[:_SHOWN_WORDS]) + (" ..." if len(words) > _SHOWN_WORDS else "")
