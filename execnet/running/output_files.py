"""The files that a run writes: -w, --output-dir and --save-inputs."""

from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from ..measuring.loaded_model import LoadedModel
from ..measuring.overwriting import written_files
from ..support import files
from ..support.errors import UsageError
from ..support.units import counted
from ..tensors import folders, formats
from ..tensors.spec import Spec, Values

MAX_OUTPUT_FOLDERS = 100_000


class OutputFiles:
    def __init__(self, model: LoadedModel, total: int, subfolder: str = "") -> None:
        """Refuses, before anything runs, what could not be written."""
        self._model, self._options, self._subfolder = model, model.settings.outputs, subfolder
        self._for_files: dict[int, tuple[int, Values]] = {}
        self._written_ids: set[int] = set()
        self._written_names: set[str] = set()
        self._files = written_files(model.settings)
        self._check_destinations(total)

    @property
    def need_outputs(self) -> bool:
        return bool(self._files or self._options.output_dir)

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

    def add(self, values: Values, input_set: int, step: int, ids: Sequence[int]) -> None:
        """The inferences `ids` all gave these values. They may come in any order."""
        sets = self._file_sets(list(values)) if self._files else 0
        if sets or self._options.output_dir:
            for inference_id in ids:
                if sets and inference_id >= self._for_files.get(inference_id % sets, (0,))[0]:
                    self._for_files[inference_id % sets] = (inference_id, values)
                if self._options.output_dir:
                    folder = Path(self._options.output_dir, self._subfolder, f"inference_{inference_id}")
                    self._written_ids.add(inference_id)
                    self._written_names.update(values)
                    folders.write_folder(folder, values, [self._spec(name) for name in values])

    def finish(self) -> None:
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
