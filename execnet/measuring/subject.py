"""What is to be measured, in a form that can be sent to another process."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..graph import parts
from ..graph.model_file import ModelFile
from ..metrics import METRICS
from ..runtimes import open_model
from ..settings import NEW_TOKENS, Settings
from ..sources import genai
from ..sources.locate import SCHEMES, locate, short_name
from ..tensors.spec import Values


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
    twin: "Subject | None" = None
    """The model that will be given this one's inputs."""

    @classmethod
    def of(cls, source: str, settings: Settings, name: str = "") -> "Subject":
        return cls.at(locate(source), source, settings, name or short_name(source))

    @classmethod
    def at(cls, path: Path, source: str, settings: Settings, name: str) -> "Subject":
        """A language model's folder stands for its decoder, with its own options."""
        file = parts.decoder_in(path) if parts.is_model_folder(path) else path
        return cls(name, source, file, genai.with_its_options(settings, path))

    def open(self) -> ModelFile:
        return open_model(self.source, self.path, self.settings.session.signature, whole=self.settings.inputs.generates)

    def with_options(self, options: Mapping[str, object]) -> "Subject":
        return replace(self, settings=self.settings.updated(options))


def own_settings(source: str, settings: Settings) -> Settings:
    """With the options that a model's folder brings. Nothing is fetched for it."""
    is_judged_so = any(METRICS[name].is_of_generation for name in settings.judged_metrics)
    if source.startswith(SCHEMES) and is_judged_so and not settings.inputs.generates:
        return settings.updated({"new-tokens": NEW_TOKENS})  # it may be such a folder, which planning will check
    return genai.with_its_options(settings, Path(os.path.expanduser(source)))


def distinct_names(sources: Sequence[str]) -> list[str]:
    """The shortest names that tell these models apart."""
    names = [short_name(source) for source in sources]
    if len(set(names)) < len(set(sources)):
        has_formats = len({Path(source).suffix for source in sources}) == len(set(sources))
        names = [Path(source).name if has_formats else source for source in sources]
    repeats = Counter(names)
    return [f"{name} #{names[: at + 1].count(name)}" if repeats[name] > 1 else name for at, name in enumerate(names)]


def label(options: Mapping[str, object]) -> str:
    """What tells one model under these options from the same under others."""
    texts = {key: ",".join(map(str, value)) if isinstance(value, list) else value for key, value in options.items()}
    return " ".join(f"{key}={text}" for key, text in texts.items())


def subjects_of(sources: Sequence[str], settings: Settings) -> list[Subject]:
    """Models that run side by side under one set of options."""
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
    settings, starts = subject.settings, tuple(f"{name}=" for name in foreign)
    own = {key: [each for each in settings[key] if each.name not in foreign] for key in ("dim", "fix-dim")}
    for key in ("fill", "input-tensor-shape", "input-tensor-data"):  # only a model's names tell where theirs end
        own[key] = [each for each in settings[key] if not str(each).startswith(starts)]
    return subject.with_options({key: values or None for key, values in own.items()})
