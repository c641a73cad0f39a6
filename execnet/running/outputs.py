"""What becomes of a run's outputs. They are set aside, and looked at in batches unless a row needs them at once."""

from array import array
from dataclasses import dataclass, field
from functools import partial

from ..measuring.expectations import Expectations
from ..measuring.loaded_model import LoadedModel
from ..measuring.presentation import Presenter
from ..results.records import Output
from ..schedule.traffic import Ticket, Traffic
from ..sources.locate import locate
from ..support.errors import ExecnetError
from ..tensors.compare import has_non_finite, identical, leaves
from ..tensors.describe import describe
from ..tensors.labels import Labels
from ..tensors.spec import Values
from .output_files import OutputFiles

_MAX_WAITING_BYTES = 256 * 2**20
_MAX_WAITING_ONCE_BYTES = 4 * 2**20  # where no input set runs twice, waiting saves no work
_BYTES_PER_RECORD = 4096


@dataclass
class _Distinct:
    """Outputs that one or more inferences of one input set gave, bit for bit."""

    number: int
    input_set: int
    step: int
    values: Values
    own_inputs: Values | None
    ids: array = field(default_factory=lambda: array("q"))
    presented: Values | None = None
    records: list[Output] | None = None


class OutputKeeper:
    def __init__(
        self, model: LoadedModel, total: int, subfolder: str = "", *, retain: bool = False, describes: bool = True
    ) -> None:
        """Refuses, before anything runs, what could not be carried out. With `retain`, `values` holds them all.

        Without `describes`, `records` stays empty.
        """
        self._describes = describes and not model.settings.outputs.do_not_print_output
        self._max_waiting = _MAX_WAITING_BYTES if total > len(model.workload.sets) else _MAX_WAITING_ONCE_BYTES
        self._model, self._options, self._retain = model, model.settings.outputs, retain
        self._presenter = Presenter(model)
        self.expectations = Expectations(model, total)
        self.records: list[list[Output]] = []
        self.values: list[Values] = []
        self._labels = Labels(locate(self._options.labels)) if self._options.labels else None
        if self._labels and not self._options.postprocess:
            self._labels.require_fit([spec for spec in model.workload.outputs if spec.name in model.workload.shown])
        self._waiting: list[_Distinct] = []
        self._latest: dict[tuple[int, int], _Distinct] = {}
        self._waiting_bytes = self._count = 0
        self._files = OutputFiles(model, total, subfolder)

    @property
    def has_own_use(self) -> bool:
        """Whether the outputs are wanted for more than printing."""
        options = self._options
        return bool(self._files.need_outputs or options.expect or options.check_consistency or self._retain)

    @property
    def keeps_all(self) -> bool:
        return self.has_own_use or not self._options.do_not_print_output

    def attach(self, traffic: Traffic) -> None:
        traffic.keep = self._keep
        if not self.keeps_all:  # then only to look for NaN
            traffic.keep_first = min(len(self._model.workload.sets), 16)

    def _keep(self, ticket: Ticket, values: Values) -> int:
        if self._waiting_bytes > self._max_waiting:
            self._settle()
        key, own_inputs = (ticket.request.input_set, ticket.step), ticket.request.inputs
        distinct = self._latest.get(key) if own_inputs is None else None
        if distinct is None or not identical(distinct.values, values):
            distinct = self._latest[key] = _Distinct(self._count, *key, values, own_inputs)
            self._count += 1
            self._waiting.append(distinct)
            held = (each.nbytes for part in (values, own_inputs or {}) for _, each in leaves(part))
            self._waiting_bytes += _BYTES_PER_RECORD + sum(held)
        distinct.values = values  # the native scheduler gives the same object again, which needs no comparing
        distinct.ids.append(ticket.id)
        self._waiting_bytes += distinct.ids.itemsize
        return distinct.number if self._retain or self._describes else -1

    def shown(self, ticket: Ticket) -> tuple[Values, list[Output]]:
        """The outputs of the inference that was kept last, and their ranking if one was asked for."""
        distinct = self._latest[ticket.request.input_set, ticket.step]
        try:
            return self._presented(distinct), self._records(distinct) if self._options.top_k else []
        except ExecnetError:
            if distinct.own_inputs is not None:  # the other lines still run
                self._waiting.pop()
            raise

    def _presented(self, distinct: _Distinct) -> Values:
        if distinct.presented is None:
            distinct.presented = self._presenter.present(distinct.input_set, distinct.values, distinct.own_inputs)
        return distinct.presented

    def _records(self, distinct: _Distinct) -> list[Output]:
        if distinct.records is None:
            options, values = self._options, self._presented(distinct)
            labels = self._labels.for_outputs(values) if self._labels else {}
            style = partial(describe, full=options.full_output, top_k=options.top_k or 0)
            distinct.records = [
                each for name, value in values.items() for each in style(name, value, labels=labels.get(name, ()))
            ]
        return distinct.records

    def _settle(self) -> None:
        waiting = self._waiting
        self._waiting, self._latest, self._waiting_bytes = [], {}, 0
        for distinct in waiting:
            values = self._presented(distinct)
            if self._retain:
                self.values.append(values)
            if self._describes:
                self.records.append(self._records(distinct))
            self._warn(values)
            self._model.note_empty_outputs(distinct.values)
            self.expectations.judge(values, distinct.input_set, distinct.step, min(distinct.ids), len(distinct.ids))
            self._files.add(values, distinct.input_set, distinct.step, distinct.ids)

    def _warn(self, values: Values) -> None:
        notices = self._model.notices
        for name, value in values.items():
            if has_non_finite(value):
                notices.add("not-finite", f"The output '{name}' holds NaN or Inf. Check the inputs.")

    def finish(self) -> None:
        self._settle()
        self._files.finish()
