"""Runs that print each inference as it completes."""

from typing import Any

from ..measuring.loaded_model import LoadedModel
from ..schedule.traffic import Traffic
from ..support import interrupts
from ..support.errors import UsageError
from .lines import Lines
from .listing import Lister, Listing
from .outputs import OutputKeeper
from .runner import Runner


class ListedRunner(Runner):
    _is_listed = True

    def __init__(self, models: list[LoadedModel], listing: Listing, stdout: int, lines: Lines | None = None) -> None:
        super().__init__(models, keeps_rows=listing.keeps_rows)
        self._lister = Lister(listing.form, stdout, self._on_reader_left, lines)

    def _needs_the_rest(self) -> bool:
        is_checked = self._settings.limits.threshold_time or any(each.has_own_use for each in self._keepers)
        return bool(self._keeps_rows or is_checked)

    def _on_reader_left(self) -> None:
        """A reader that has seen enough, such as head, ends the run, unless a file or a check needs the rest."""
        if not self._needs_the_rest():
            self._has_reader_left = True
            self._supervisor.stop.set()

    def _attach(self, model: LoadedModel, keeper: OutputKeeper, traffic: Traffic) -> None:
        super()._attach(model, keeper, traffic)
        self._lister.follow(model, keeper, traffic, self._began_ns)

    def _begin(self) -> None:
        super()._begin()
        self._lister.begin(self._models)

    def _finish(self) -> None:
        super()._finish()
        if self._began_ns and not interrupts.has_stuck_work():
            self._lister.end()


class LineRunner(ListedRunner):
    """For `-d -`, whose lines may never end."""

    def __init__(self, model: LoadedModel, listing: Listing, stdin: int, stdout: int) -> None:
        self._lines = Lines(model, open(stdin, "rb", closefd=False))  # noqa: SIM115
        super().__init__([model], listing._replace(keeps_rows=False), stdout, self._lines)

    def _known_total(self) -> None:
        return None

    def _needs_the_rest(self) -> bool:
        return False

    def _has_inputs(self) -> bool:
        return self._lines.wait_for_good_line()

    def _measure(self, **plan: Any) -> None:
        super()._measure(inputs=self._lines, **plan)

    def _conclude(self) -> None:
        if self._result.complete and not any(each.finished for each in self._measurement.traffic):
            raise UsageError("-d - found no lines on stdin. Pipe in JSON Lines, with one input set on each line.")
        super()._conclude()
