"""What becomes of a run's outputs. They are only set aside while it runs, and looked at afterwards."""

from array import array
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..measuring.expectations import Expectations
from ..measuring.loaded_model import LoadedModel
from ..measuring.overwriting import written_files
from ..measuring.presentation import Presenter
from ..results.records import Output
from ..schedule.traffic import Ticket, Traffic
from ..sources.locate import locate
from ..support import files
from ..support.errors import UsageError
from ..support.units import counted
from ..tensors import folders, formats
from ..tensors.compare import has_non_finite, identical, leaves
from ..tensors.describe import describe
from ..tensors.spec import Spec, Values
from ..tensors.text import read_labels

_MAX_WAITING_BYTES = 256 * 2**20
_BYTES_PER_RECORD = 4096
MAX_OUTPUT_FOLDERS = 100_000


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
        self._model, self._options, self._subfolder, self._retain = model, model.settings.outputs, subfolder, retain
        self._presenter = Presenter(model)
        self.expectations = Expectations(model)
        self.records: list[list[Output]] = []
        self.values: list[Values] = []
        self._labels = read_labels(locate(self._options.labels)) if self._options.labels else []
        self._waiting: list[_Distinct] = []
        self._latest: dict[tuple[int, int], _Distinct] = {}
        self._waiting_bytes = self._count = 0
        self._for_files: dict[int, tuple[int, Values]] = {}
        self._written_ids: set[int] = set()
        self._written_names: set[str] = set()
        self._files = written_files(model.settings)
        self._check_destinations(total)

    def _check_destinations(self, total: int) -> None:
        options, shown = self._options, self._model.workload.shown
        if options.output_dir and total > MAX_OUTPUT_FOLDERS:
            raise UsageError(
                f"--output-dir makes one folder per inference, and the limit is {MAX_OUTPUT_FOLDERS:,}. Lower -I."
            )
        made: list[Path] = []
        for folder in map(Path, filter(None, (options.output_dir, options.save_inputs))):
            files.check_writable(folder, folder=True)
            made += [folder.resolve(), *folder.resolve().parents]
        for path in self._files:
            if path.parent.exists() or path.parent.resolve() not in made:  # -w may write into a folder to come
                files.check_writable(path)
        if self._files and not options.postprocess:
            if self._file_sets(shown) > total:
                raise UsageError(
                    f"-w has files for {self._file_sets(shown)} inferences, but only {total} will run. Raise -I."
                )
            for index, path in enumerate(self._files):
                formats.check_format(path, self._spec(shown[index % len(shown)]))

    def _file_sets(self, names: list[str]) -> int:
        if len(self._files) % len(names):
            raise UsageError(
                f"-w has {counted(len(self._files), 'file')} for {counted(len(names), 'output')} "
                f"({', '.join(names[:8])}). Give one for each, choose outputs with -o, or use --output-dir."
            )
        return len(self._files) // len(names)

    def _spec(self, name: str) -> Spec:
        declared = () if self._options.postprocess else self._model.workload.outputs
        return next((spec for spec in declared if spec.name == name), Spec(name, ""))

    def attach(self, traffic: Traffic) -> None:
        options = self._options
        traffic.keep = self._keep
        needs_all = self._files or options.output_dir or options.expect or options.check_consistency or self._retain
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
            self._store(distinct, values)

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

    def _store(self, distinct: _Distinct, values: Values) -> None:
        sets = self._file_sets(list(values)) if self._files else 0
        if sets or self._options.output_dir:
            for inference_id in distinct.ids:
                if sets and inference_id >= self._for_files.get(inference_id % sets, (0,))[0]:
                    self._for_files[inference_id % sets] = (inference_id, values)
                if self._options.output_dir:
                    folder = Path(self._options.output_dir, self._subfolder, f"inference_{inference_id}")
                    self._written_ids.add(inference_id)
                    self._written_names.update(values)
                    folders.write_folder(folder, values, [self._spec(name) for name in values])

    def finish(self) -> None:
        self._settle()
        if self._options.output_dir and self._written_ids:
            self._remove_earlier(self._options.output_dir, "inference", self._written_ids, self._written_names)
        if self._options.save_inputs:
            self._save_inputs(self._options.save_inputs)
        for slot, (_, values) in self._for_files.items():
            for index, (name, value) in enumerate(values.items()):
                formats.write_value(self._files[slot * len(values) + index], value, self._spec(name))

    def _save_inputs(self, target: str) -> None:
        workload = self._model.workload
        for index, values in enumerate(workload.sets):
            folders.write_folder(Path(target, self._subfolder, f"set_{index}"), values, workload.inputs)
        self._remove_earlier(target, "set", range(len(workload.sets)), workload.sets[0])

    def _remove_earlier(self, target: str, prefix: str, written: Container[int], names: Iterable[str]) -> None:
        """What a longer run has left would otherwise be read together with this run's."""
        if kept := folders.remove_others(Path(target, self._subfolder), prefix, written, names):
            self._model.notices.add(
                "stale-folder",
                f"{kept[0]} is left from another run and holds files that this one does not write. Remove it.",
            )
