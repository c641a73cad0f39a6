"""The time that a comparison or a sweep may take, from its first load to its last round."""

from ..results.notices import Notices
from ..settings import Settings
from ..support import clock
from ..workload.kinds import kind_of

USUAL_SECONDS, MOST_SECONDS = 30.0, 600.0
_USUAL_TOLERANCE, _LONGER_FOR_PRECISION = 0.02, 4
_FEWEST_ROUNDS = 40
_ROUNDS_IN_A_BUDGET = 24
_LATE_SHARE, _LATE_SECONDS = 0.1, 0.5


class Budget:
    """The user's holds as it is. The default grows with slow loads, long rounds and a narrow tolerance."""

    def __init__(self, settings: Settings, usual: float = USUAL_SECONDS) -> None:
        self._began, options = clock.now_ns(), settings.judging
        self.is_given = options.budget is not None
        self._usual = max(usual, kind_of(settings).least_budget_seconds)
        self._precision = min(_LONGER_FOR_PRECISION, max(1.0, _USUAL_TOLERANCE / options.tolerance))
        self.seconds = options.budget or self._usual * self._precision
        self.loading_seconds = 0.0

    @property
    def spent(self) -> float:
        return clock.seconds_since(self._began)

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    @property
    def for_a_round(self) -> float:
        return self.seconds / _ROUNDS_IN_A_BUDGET

    def start_rounds(self) -> None:
        self.loading_seconds = self.spent
        self.fit(0.0)

    def fit(self, seconds_per_round: float) -> None:
        if not self.is_given:
            for_rounds = max(self._usual, _FEWEST_ROUNDS * seconds_per_round) * self._precision
            self.seconds = self.loading_seconds + min(for_rounds, MOST_SECONDS)

    def notices(self) -> Notices:
        found = Notices()
        if self.is_given and -self.left > max(_LATE_SECONDS, _LATE_SHARE * self.seconds):
            found.add(
                "budget-stretched",
                f"Loading the models and one round took {self.spent:.1f} s, which is over the budget of "
                f"{self.seconds:g} s.",
            )
        return found
