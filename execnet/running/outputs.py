"""What becomes of a run's outputs. They are only set aside while it runs, and looked at afterwards."""

from array import array
from dataclasses import dataclass, field

from ..measuring.expectations import Expectations
from ..measuring.loaded_model import LoadedModel
from ..measuring.presentation import Presenter
from ..results.records import Output
from ..schedule.traffic import Ticket, Traffic
from ..sources.locate import locate
from ..tensors.compare import has_non_finite, identical, leaves
from ..tensors.describe import describe
from ..tensors.spec import Values
from ..tensors.text import read_labels
from .output_files import OutputFiles

_MAX_WAITING_BYTES = 256 * 2**20
_BYTES_PER_RECORD = 4096


@dataclass
class _Distinct:
    """Outputs that one or more inferences of one input set gave, bit for bit."""

    number: int
    input_set: int
    step: int
    values: Values
    ids: array = field(default_factory=lambda: array("q"))


class OutputKeeper:
    def __init__(self, model: LoadedModel, total: int, subfolder: str = "", *, retain: bool = False) -> None:
        """Refuses, before anything runs, what could not be carried out. With `retain`, `values` holds them all."""
        self._model, self._options, self._retain = model, model.settings.outputs, retain
        self._presenter = Presenter(model)
        self.expectations = Expectations(model, total)
        self.records: list[list[Output]] = []
        self.values: list[Values] = []
        self._labels = read_labels(locate(self._options.labels)) if self._options.labels else []
        self._waiting: list[_Distinct] = []
        self._latest: dict[tuple[int, int], _Distinct] = {}
        self._waiting_bytes = self._count = 0
        self._files = OutputFiles(model, total, subfolder)

    def attach(self, traffic: Traffic) -> None:
        options = self._options
        traffic.keep = self._keep
        needs_all = self._files.need_outputs or options.expect or options.check_consistency or self._retain
        if options.do_not_print_output and not needs_all:  # then only to look for NaN
            traffic.keep_first = min(len(self._model.workload.sets), 16)

    def _keep(self, ticket: Ticket, values: Values) -> int:
        key = (ticket.request.input_set, ticket.step)
        distinct = self._latest.get(key)
        if distinct is None or not identical(distinct.values, values):
            distinct = self._latest[key] = _Distinct(self._count, *key, values)
            self._count += 1
            self._waiting.append(distinct)
            self._waiting_bytes += _BYTES_PER_RECORD + sum(each.nbytes for _, each in leaves(values))
        distinct.ids.append(ticket.id)
        if self._waiting_bytes > _MAX_WAITING_BYTES:
            self._settle()
        return distinct.number if self._retain or not self._options.do_not_print_output else -1

    def _settle(self) -> None:
        options, waiting = self._options, self._waiting
        self._waiting, self._latest, self._waiting_bytes = [], {}, 0
        for distinct in waiting:
            values = self._presenter.present(distinct.input_set, distinct.values)
            if self._retain:
                self.values.append(values)
            if not options.do_not_print_output:
                style = {"full": options.full_output, "top_k": options.top_k or 0, "labels": self._labels}
                self.records.append([each for name, value in values.items() for each in describe(name, value, **style)])  # type: ignore[arg-type]
            self._warn(values)
            self._model.note_empty_outputs(distinct.values)
            self.expectations.judge(values, distinct.input_set, distinct.step, min(distinct.ids), len(distinct.ids))
            self._files.add(values, distinct.input_set, distinct.step, distinct.ids)

    def _warn(self, values: Values) -> None:
        notices = self._model.notices
        for name, value in values.items():
            if has_non_finite(value):
                notices.add("not-finite", f"The output '{name}' holds NaN or Inf. Check the inputs.")
        widths = {each.shape[-1] for _, each in leaves(values) if each.ndim}
        has_sequence = any(isinstance(each, list) for each in values.values())
        if self._labels and len(self._labels) not in widths and not has_sequence:
            notices.add(
                "label-count",
                f"--labels has {len(self._labels)} names, but no output has that many classes. Check that file.",
            )

    def finish(self) -> None:
        self._settle()
        self._files.finish()
