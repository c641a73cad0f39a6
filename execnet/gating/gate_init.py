"""`gate --init`: a starting file that works as it is."""

import glob
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from ..cases import rules
from ..measuring.subject import Subject, own_settings
from ..measuring.survey import survey
from ..recording import is_recording
from ..recording.options import differences, gate_case, settings_for
from ..recording.reading import parts_of
from ..results.notices import Notices
from ..settings import Settings
from ..sources import git
from ..sources.locate import SCHEMES
from ..support import files
from ..support.errors import UsageError
from .baselines.baseline import WAYS_TO_NAME_A_BASELINE
from .baselines.commit import can_have_history
from .baselines.places import refuse_ambiguous
from .gate_file import FORMAT
from .patterns import matches_on_disk


def write_starting_file(
    path: Path, sources: Sequence[str], settings: Settings, against: str | None
) -> tuple[str, Notices]:
    """Returns a sentence about the baseline, and the warnings about the models."""
    if path.exists():
        raise UsageError(f"{path} exists already. Edit it, or remove it first.")
    if not sources:
        raise UsageError("--init needs the models to gate, as in: execnet gate --init model.onnx")
    models = list(dict.fromkeys(model for source in sources if not is_recording(source) for model in _models(source)))
    tables: dict[str, dict[str, object]] = {name: {"model": name} for name in _with_patterns(models)}
    cases, notices = {model: (model, settings) for model in models}, Notices()
    for part in (part for source in filter(is_recording, sources) for part in parts_of(Path(source).expanduser())):
        if part.name in cases:
            raise UsageError(f"Two recorded models are named {part.name}. Name one, and add the other case by hand.")
        table = tables[part.name] = gate_case(part, settings)
        cases[part.name] = str(table["model"]), settings_for(part, settings)
        notices.take(differences(part), case=part.name)
        if any(each.values for each in part.model.shapes):
            text = "Git ignores a recording that holds values, so CI will lack it. For CI, record with --shapes-only."
            notices.add("private-recording", text)
    for model, own in cases.values():
        rules.check("gate", [own_settings(model, own)])
    files.check_writable(path)
    top = git.top_of(Path()) if shutil.which("git") else None
    baseline = _baseline(top, against)
    comments, unguarded = "", []
    for name, (model, own) in cases.items():
        found = survey(Subject.of(model, own))
        notices.take(found.workload.notices, case=name)
        if guesses := found.facts.run.guesses:
            comments += f"# {ascii(model)[1:-1]}: {ascii(' '.join(guesses))[1:-1]}\n"
        if found.state_feeds:
            tables.setdefault(name, {"model": model})["feed"] = found.state_feeds
        if (
            baseline.startswith("git:")
            and not model.startswith(SCHEMES)
            and not can_have_history(Path(model).absolute())
        ):
            if settings.limits.all or settings.outputs.expect:  # the user has said what to hold it to
                tables.setdefault(name, {"model": model})["baseline"] = False
                unguarded.append(model)
            elif top:
                ways = (
                    f"{WAYS_TO_NAME_A_BASELINE} For a folder, add --against FOLDER. For fetch, write the file yourself."
                )
                raise UsageError(f"Git ignores {model} or does not hold it, so it can never have a baseline. {ways}")
    defaults = {"baseline": baseline, "tolerance": "2%", "seed": 0} | settings.changed()
    text = f"format = {FORMAT}\n\n" + tomlkit.dumps({"defaults": defaults, "case": list(tables.values())})
    if comments:  # as options, they would outlast the model or the config.json that they came from
        text += f'\n# These inputs are guesses. A case can set another size, as in dim = ["batch=8"].\n{comments}'
    files.write_text(path, text)
    if unguarded:
        return f"{', '.join(unguarded)} cannot have a baseline, and is held only to your limits.", notices
    return (
        f"The baseline is {baseline}{'' if top or against else ', so this folder must become a git repository'}.",
        notices,
    )


def _models(source: str) -> list[str]:
    if source.startswith(SCHEMES):
        return [source]
    paths = matches_on_disk(Path(), os.path.expanduser(source)) or [source]
    return [Path(os.path.relpath(path)).as_posix() for path in paths]


def _with_patterns(models: Sequence[str]) -> list[str]:
    """Where all of a folder's models are named, those that are added later belong too. A shell hides the pattern."""
    names = []
    for model in models:
        path = Path(model)
        pattern = (Path(glob.escape(str(path.parent))) / f"*{path.suffix}").as_posix()
        matched = matches_on_disk(Path(), pattern) if path.is_file() and path.suffix else []
        is_meant = len(matched) > 1 or (matched and path.parent != Path())
        names.append(pattern if is_meant and set(matched) <= set(models) else model)
    return list(dict.fromkeys(names))


def _baseline(top: Path | None, against: str | None) -> str:
    if against and Path(against).exists():
        if Path(against).is_dir():
            refuse_ambiguous(against, Path())
        return Path(os.path.relpath(against)).as_posix() + "/" * Path(against).is_dir()
    if against and (against.startswith(("example:", "hf:")) or against.count(":") >= 2):
        return against
    if against and top:
        git.commit_of(top, against.removeprefix("git:"))
        return f"git:{against.removeprefix('git:')}"
    if against:
        raise UsageError(f"The baseline {against} is no folder, and there is no git repository here. Check the path.")
    if branch := git.default_branch(top) if top else "main":
        return f"git:{branch}"
    raise UsageError("It is not clear which branch is the default one. Name it, as in: --against main")
