"""The files that a run writes: -w, --output-dir and --save-inputs."""

from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from ..measuring.loaded_model import LoadedModel
from ..measuring.overwriting import written_files
from ..support import files
from ..support.errors import UsageError
from ..tensors import folders
from ..tensors.spec import Values
from .written_outputs import WrittenOutputs, output_spec

MAX_OUTPUT_FOLDERS = 100_000


class OutputFiles:
    def __init__(self, model: LoadedModel, total: int, subfolder: str = "") -> None:
        """Refuses, before anything runs, what could not be written."""
        self._model, self._options, self._subfolder = model, model.settings.outputs, subfolder
        self._written_ids: set[int] = set()
        self._written_names: set[str] = set()
        self._files = written_files(model.settings)
        self._check_destinations(total)
        self._written = WrittenOutputs(model, self._files, total) if self._files else None

    @property
    def need_outputs(self) -> bool:
        return bool(self._files or self._options.output_dir)

    def _check_destinations(self, total: int) -> None:
        options = self._options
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

    def add(self, values: Values, input_set: int, step: int, ids: Sequence[int]) -> None:
        """The inferences `ids` all gave these values. They may come in any order."""
        if self._written:
            self._written.add(values, input_set, step, ids)
        if self._options.output_dir:
            specs = [output_spec(self._model, name) for name in values]
            self._written_names.update(values)
            for inference_id in ids:
                self._written_ids.add(inference_id)
                folder = Path(self._options.output_dir, self._subfolder, f"inference_{inference_id}")
                folders.write_folder(folder, values, specs)

    def finish(self) -> None:
        if self._options.output_dir and self._written_ids:
            self._remove_earlier(self._options.output_dir, "inference", self._written_ids, self._written_names)
        if self._options.save_inputs:
            self._save_inputs(self._options.save_inputs)
        if self._written:
            self._written.finish()

    def _save_inputs(self, target: str) -> None:
        workload = self._model.workload
        names: set[str] = set()
        for index, values in enumerate(workload.sets):
            names.update(values)
            folders.write_folder(Path(target, self._subfolder, f"set_{index}"), values, workload.inputs)
        self._remove_earlier(target, "set", range(len(workload.sets)), names)

    def _remove_earlier(self, target: str, prefix: str, written: Container[int], names: Iterable[str]) -> None:
        """What a longer run has left would otherwise be read together with this run's."""
        if kept := folders.remove_others(Path(target, self._subfolder), prefix, written, names):
            self._model.notices.add(
                "stale-folder",
                f"{kept[0]} is left from another run and holds files that this one does not write. Remove it.",
            )
