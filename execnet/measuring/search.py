"""When guessed inputs do not run: a short search for ones that do."""

import itertools
from collections.abc import Callable

from ..support import clock
from ..support.errors import Cancelled, ModelError, OutOfMemory, UsageError
from ..workload.plan import Planner
from ..workload.workload import Workload

MAX_TRIES = 32
MAX_SECONDS = 20


def working_guess(planner: Planner, error: ModelError, attempt: Callable[[Workload], None]) -> Workload:
    """The first other guess that `attempt` runs. Raises `error`, with advice, if there is none."""
    if isinstance(error, Cancelled | OutOfMemory):
        raise error
    began = clock.now_ns()
    for guess in itertools.islice(planner.other_guesses(), MAX_TRIES):
        try:
            workload = planner.workload(guess)
            attempt(workload)
            return workload
        except Cancelled:
            raise
        except (ModelError, UsageError):
            if clock.seconds_since(began) > MAX_SECONDS:
                break
    advice = planner.advice(error.failure.node if error.failure else None, str(error))
    raise ModelError(f"{error} {advice}".strip(), error.failure)
