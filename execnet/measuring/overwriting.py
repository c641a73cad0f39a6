"""No output of a command may replace one of its inputs, or another of its outputs."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from .. import runtimes
from ..settings import Settings
from ..support import files
from ..support.errors import ExecnetError, UsageError
from ..tensors.folders import file_stems, named_files
from .option_files import files_in, paths_named_by
from .subject import Subject

_FOLDERS_WE_WRITE = {"--output-dir": r"inference_\d+", "--save-inputs": r"set_\d+"}


def refuse(subjects: Sequence[Subject], other_inputs: Sequence[Path] = (), folder: Path = Path()) -> None:
    """Also covers the reports that the command line has announced. The options' paths start from `folder`."""
    # With several models, `run` gives each a folder of its own.
    writes_folders = any(each.settings.outputs.output_dir or each.settings.outputs.save_inputs for each in subjects)
    stems = file_stems(each.name for each in subjects).values() if writes_folders and len(subjects) > 1 else ()
    all_settings = dict.fromkeys(subject.settings for subject in subjects)
    own = dict.fromkeys(output for settings in all_settings for output in _outputs(settings, folder, stems))
    outputs = [*files.announced_outputs.get(), *own]
    inputs = list(other_inputs)
    if any(path.exists() for _, path in outputs):  # otherwise there is no need to read the models
        names: dict[Settings, tuple[set[str], set[str]]] = {each: (set(), set()) for each in all_settings}
        for subject in {(each.path, each.settings): each for each in subjects}.values():
            inputs.append(subject.path)
            with suppress(ExecnetError):  # whatever loads the model says what is wrong with it
                model = runtimes.open_model(subject.source, subject.path)
                inputs += model.files
                if model.graph:
                    names[subject.settings][0].update(spec.name for spec in model.graph.inputs)
                    names[subject.settings][1].update(spec.name for spec in model.graph.outputs)
        for settings, (input_names, output_names) in names.items():
            for path in paths_named_by(settings, folder):
                inputs += _read_in(path, sorted(input_names), sorted(output_names)) if path.is_dir() else [path]
    files.refuse_overwriting(outputs, inputs)
    for flag, path in own:
        if flag == "-w" and path.suffix.lower() in runtimes.model_suffixes() and files.has_content(path):
            raise UsageError(f"-w would overwrite the model {path}. Choose another path.")


def written_files(settings: Settings) -> list[Path]:
    """Those of -w."""
    parts = (part.strip() for text in settings.outputs.write_outputs_to_file for part in text.split(","))
    return [Path(part) for part in parts if part]


def _outputs(settings: Settings, folder: Path, stems: Collection[str]) -> Iterator[tuple[str, Path]]:
    yield from (("-w", folder / path) for path in written_files(settings))
    if target := settings.session.save_optimized_model:
        yield from (("--save-optimized-model", folder / name) for name in (target, f"{target}.data"))
    for flag, name in (("--output-dir", settings.outputs.output_dir), ("--save-inputs", settings.outputs.save_inputs)):
        if name and (folder / name).is_dir():
            root = folder / name
            for parent in [root / stem for stem in stems] or [root]:
                ours = (
                    path for path in parent.glob("*_*/*") if re.fullmatch(_FOLDERS_WE_WRITE[flag], path.parent.name)
                )
                yield from ((flag, path) for path in ours)


def _read_in(folder: Path, inputs: Sequence[str], outputs: Sequence[str]) -> list[Path]:
    """Beside files that are named for tensors, a report is not read. It may therefore be written there again."""
    by_parent: dict[Path, list[Path]] = {}
    for path in files_in(folder):
        by_parent.setdefault(path.parent, []).append(path)
    read = []
    for paths in by_parent.values():
        named = [*named_files(paths, inputs, "input").values(), *named_files(paths, outputs, "output").values()]
        read += [path for path in paths if not named or path.suffix in {each.suffix for each in named}]
    return read
