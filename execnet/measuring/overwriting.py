"""No output of a command may replace one of its inputs, or another of its outputs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from .. import runtimes
from ..settings import Settings
from ..support import files
from ..support.errors import ExecnetError
from ..tensors.folders import entries, named_files
from .option_files import files_in, files_named_by
from .subject import Subject

_FOLDERS_WE_WRITE = {"--output-dir": r"inference_\d+", "--save-inputs": r"set_\d+"}


def refuse(subjects: Sequence[Subject], other_inputs: Sequence[Path] = (), folder: Path = Path()) -> None:
    """Also covers the reports that the command line has announced. The options' paths start from `folder`."""
    own = dict.fromkeys(output for subject in subjects for output in _outputs(subject.settings, folder))
    outputs = [*files.announced_outputs(), *own]
    inputs = list(other_inputs)
    if any(path.exists() for _, path in outputs):  # otherwise there is no need to read the models
        for subject in subjects:
            inputs += _inputs(subject, folder)
    files.refuse_overwriting(outputs, inputs)


def written_files(settings: Settings) -> list[Path]:
    """Those of -w."""
    parts = (part.strip() for text in settings.outputs.write_outputs_to_file for part in text.split(","))
    return [Path(part) for part in parts if part]


def _outputs(settings: Settings, folder: Path) -> Iterator[tuple[str, Path]]:
    yield from (("-w", folder / path) for path in written_files(settings))
    if target := settings.session.save_optimized_model:
        yield from (("--save-optimized-model", folder / name) for name in (target, f"{target}.data"))
    for flag, name in (("--output-dir", settings.outputs.output_dir), ("--save-inputs", settings.outputs.save_inputs)):
        if name and (folder / name).is_dir():
            ours = (path for path in files_in(folder / name) if re.fullmatch(_FOLDERS_WE_WRITE[flag], path.parent.name))
            yield from ((flag, path) for path in ours)


def _inputs(subject: Subject, folder: Path) -> list[Path]:
    paths, inputs, outputs = [subject.path], [], []
    with suppress(ExecnetError):  # whatever loads the model says what is wrong with it
        model = runtimes.open_model(subject.source, subject.path)
        paths += model.files
        if model.graph:
            inputs, outputs = ([spec.name for spec in specs] for specs in (model.graph.inputs, model.graph.outputs))
    named = files_named_by(subject.settings, folder)
    # Beside files that are named for tensors, a report is not read. It may therefore be written there again.
    unread: set[Path] = set()
    for parent in {path.parent for path in named}:
        with suppress(ExecnetError):
            listed = entries(parent)
            read = [*named_files(listed, inputs, "input").values(), *named_files(listed, outputs, "output").values()]
            if read and set(listed) <= set(named):
                unread |= {path for path in listed if path.suffix not in {each.suffix for each in read}}
    return paths + [path for path in named if path not in unread]
