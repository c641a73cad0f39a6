"""What is to be measured, in a form that can be sent to another process."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..graph.model_file import ModelFile
from ..runtimes import open_model
from ..settings import Settings
from ..sources import genai
from ..sources.locate import locate, short_name
from ..support.errors import UsageError
from ..tensors.spec import Values
from . import rules

MAX_MODELS = 64
_NAMING_OPTIONS = ("dim", "fix-dim", "fill", "input-tensor-shape", "input-tensor-data")


@dataclass(frozen=True)
class Subject:
    name: str
    source: str
    path: Path
    settings: Settings
    given: Sequence[Values] = ()
    """Input sets that the caller already holds."""
    relative: Path | None = None
    """Another version of the model, whose configuration files count if this one has none."""

    @classmethod
    def of(cls, source: str, settings: Settings, name: str = "") -> "Subject":
        subject = cls.unchecked(source, settings, name)
        rules.check(subject.settings)
        return subject

    @classmethod
    def unchecked(cls, source: str, settings: Settings, name: str = "") -> "Subject":
        """For options that may clash until more are added."""
        path = locate(source)
        if genai.is_model_folder(path):
            settings, path = genai.with_its_options(settings, path), genai.decoder_file(path)
        return cls(name or short_name(source), source, path, settings)

    def open(self) -> ModelFile:
        return open_model(self.source, self.path, self.settings.session.signature)

    def with_options(self, options: Mapping[str, object]) -> "Subject":
        return replace(self, settings=self.settings.updated(options))


def distinct_names(sources: Sequence[str]) -> list[str]:
    """The shortest names that tell these models apart."""
    names = [short_name(source) for source in sources]
    if len(set(names)) < len(set(sources)):
        has_formats = len({Path(source).suffix for source in sources}) == len(set(sources))
        names = [Path(source).name if has_formats else source for source in sources]
    repeats = Counter(names)
    return [f"{name} #{names[: at + 1].count(name)}" if repeats[name] > 1 else name for at, name in enumerate(names)]


def subjects_of(sources: Sequence[str], settings: Settings) -> list[Subject]:
    """Models that run side by side under one set of options."""
    if not 0 < len(sources) <= MAX_MODELS:
        raise UsageError(f"Name from 1 to {MAX_MODELS} models, as in: execnet run model.onnx")
    if len(settings.load.priority) not in (0, len(sources)):
        raise UsageError(
            f"--priority needs one level for each model: {len(sources)}, not {len(settings.load.priority)}."
        )
    if len(sources) > 1 and (settings.session.save_optimized_model or settings.outputs.write_outputs_to_file):
        raise UsageError("-w and --save-optimized-model take one model. For the outputs of several, use --output-dir.")
    subjects = [
        Subject.of(source, settings, name) for source, name in zip(sources, distinct_names(sources), strict=True)
    ]
    if len(subjects) == 1:
        return subjects
    known = [_names_in(subject) for subject in subjects]
    return [_own_share(subject, set().union(*known) - own) for subject, own in zip(subjects, known, strict=True)]


def _names_in(subject: Subject) -> set[str]:
    graph = subject.open().graph
    inputs = graph.inputs if graph else []
    return {spec.name for spec in inputs} | {dim for spec in inputs for dim in spec.shape or () if isinstance(dim, str)}


def _own_share(subject: Subject, foreign: set[str]) -> Subject:
    """Without the NAME=VALUE options that are meant for another of the models."""
    given = subject.settings.changed()
    starts = tuple(f"{name}=" for name in foreign)
    return subject.with_options(
        {key: [text for text in given[key] if not text.startswith(starts)] for key in _NAMING_OPTIONS if key in given}
    )
