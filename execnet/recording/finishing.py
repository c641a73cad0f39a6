"""From what each process wrote while it ran to one folder for each model."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..support import system
from . import CALLS, INDEX, ORDER, TERMS, UNFINISHED, stored
from .agent.sampling import MOST_SAMPLES, Sample
from .stored import FORMAT, RecordedModel, Recording, Shapes, Terms

_ROW = np.dtype([("shape", "<u4"), ("thread", "<u4"), ("start_ns", "<i8"), ("ns", "<i8")])
_ORDER = np.dtype([("model", "<u4"), ("shape", "<u4"), ("thread", "<u4"), ("start_ns", "<i8"), ("ns", "<i8")])


@dataclass(eq=False)
class _Calls:
    """Of one shape, in all the processes."""

    shapes: Shapes
    samples: list[Sample] = field(default_factory=list)
    place: tuple[int, int] = (0, 0)
    """The numbers of its model and of itself."""


@dataclass
class _Model:
    session: dict[str, Any]
    file: Path
    by_inputs: dict[str, _Calls] = field(default_factory=dict)

    @property
    def called(self) -> list[_Calls]:
        return [each for each in self.by_inputs.values() if each.shapes.calls]

    @property
    def ns(self) -> int:
        return sum(each.shapes.ns for each in self.called)


def finish(folder: Path, end_ns: int = 0) -> None:
    """Without `end_ns`, the application is taken to have ended with its last call."""
    raw = folder / UNFINISHED
    terms, known = stored.read(raw / TERMS, Terms), dict[str, _Model]()
    processes = [_read_process(journal, known) for journal in sorted(raw.glob("*.jsonl"))]
    models = sorted((each for each in known.values() if each.called), key=lambda each: -each.ns)
    names, moved = _names(models), dict[Path, Path]()
    for number, (name, model) in enumerate(zip(names, models, strict=True)):
        for at, calls in enumerate(model.called):
            calls.place = (number, at)
        (folder / name).mkdir(0o700, exist_ok=True)
        if model.file.parent == raw and model.file.exists():
            moved[model.file] = model.file.replace(folder / name / f"model{_suffix(model)}")
        model.file = moved.get(model.file, model.file)
        _write_model(folder / name, model, Path(terms.folder))
    order = _order(processes, terms.start_ns)
    with open(os.open(folder / ORDER, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        np.save(file, order)
    in_models_ns = round(sum(model.ns for model in models) * _share_without_overlap(order))
    last_ns = int((order["start_ns"] + order["ns"]).max(initial=0))
    wall_ns = max(end_ns - terms.start_ns, last_ns, in_models_ns)
    stored.write(folder / INDEX, Recording(FORMAT, names, wall_ns, in_models_ns, system.cpu_model()))
    shutil.rmtree(raw, ignore_errors=True)


def _entries(journal: Path) -> Iterator[dict[str, Any]]:
    """The process may have been killed in the middle of a line."""
    with suppress(ValueError):
        yield from map(json.loads, journal.read_bytes().splitlines())


def _array(path: Path, dtype: np.dtype) -> np.ndarray:
    content = path.read_bytes() if path.exists() else b""
    return np.frombuffer(content, dtype, len(content) // dtype.itemsize)


def _read_process(journal: Path, known: dict[str, _Model]) -> tuple[list[_Calls], np.ndarray]:
    """Adds its calls to the models. Returns what its numbers for shapes stand for, and its rows."""
    sessions: list[tuple[dict[str, Any], Path]] = []
    numbered: list[_Calls] = []
    for entry in _entries(journal):
        if "session" in entry:
            sessions.append((entry["session"], _file_of(entry["session"], journal.parent)))
            continue
        (session, file), inputs = sessions[entry["model"]], entry["inputs"]
        # A replay gives the same inputs each time, so calls that leave one out count as another model.
        key = json.dumps([str(file), session["options"], session["not_replayed"], sorted(inputs)], sort_keys=True)
        by_inputs = known.setdefault(key, _Model(session, file)).by_inputs
        numbered.append(by_inputs.setdefault(json.dumps(inputs, sort_keys=True), _Calls(Shapes(inputs, 0, 0))))
    rows = _array(journal.with_suffix(".calls"), _ROW)
    rows = rows[rows["shape"] < len(numbered)]
    counts, times = (np.bincount(rows["shape"], weights).tolist() for weights in (None, rows["ns"]))
    later = _array(journal.with_suffix(".totals"), np.dtype("<i8,<i8")).tolist()
    for totals in (zip(counts, times, strict=True), later):
        for calls, (count, ns) in zip(numbered, totals, strict=False):
            calls.shapes.calls += count
            calls.shapes.ns += round(ns)
    for path in journal.parent.glob(f"{journal.stem}+*.npz"):
        _, shape, _, rank = path.stem.split("+")
        if int(shape) < len(numbered):
            numbered[int(shape)].samples.append(Sample(float(rank), int(shape), 0, 0, str(path)))
    return numbered, rows


def _file_of(session: dict[str, Any], raw: Path) -> Path:
    """The application's own file, unless that has changed or gone and there is a copy."""
    copy = raw / session.get("copy", "none")
    with suppress(KeyError, OSError):
        status = os.stat(session["path"])
        if (status.st_size, status.st_mtime_ns) == (session["bytes"], session["modified"]):
            return Path(session["path"])
    return copy if copy.exists() or "path" not in session else Path(session["path"])


def _suffix(model: _Model) -> str:
    with model.file.open("rb") as file:
        return {b"ORTM": ".ort", b"TFL3": ".tflite"}.get(file.read(8)[4:], ".onnx")


def _names(models: list[_Model]) -> list[str]:
    """That of its file, or of that file's folder where several files are named alike."""
    paths = [Path(each.session.get("path", "from_bytes")) for each in models]
    names, taken = [], {INDEX, CALLS, ORDER, UNFINISHED}
    for path in paths:
        is_shared = any(other.stem == path.stem and other.parent.name != path.parent.name for other in paths)
        stem = re.sub(r"[^\w.-]+", "_", f"{path.parent.name}_{path.stem}" if is_shared else path.stem, flags=re.ASCII)
        name = stem = stem[:60].strip("._-") or "model"
        number = 1
        while name.lower() in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name.lower())
        names.append(name)
    return names


def _write_model(folder: Path, model: _Model, started_in: Path) -> None:
    largest = max((each for each in model.called if each.samples), key=lambda each: each.shapes.elements, default=None)
    # Many processes may have kept more than one does. Every shape's first comes before any shape's second.
    turns = [
        (turn, calls is not largest, sample, calls.shapes)
        for calls in model.called
        for turn, sample in enumerate(sorted(calls.samples))
    ]
    kept = [(Path(sample.path), shapes) for _, _, sample, shapes in sorted(turns)[:MOST_SAMPLES]]
    for number, (path, shapes) in enumerate(sorted(kept, key=lambda each: int(each[0].name.split("+")[2])), 1):
        shapes.values.append(path.replace(folder / f"{number:02}.npz").name)
    session, sha256 = model.session, stored.sha256_of(model.file)
    place = _portable(model.file, folder, started_in) if sha256 or "path" in session else ""
    about = (session["outputs"], session["options"], session["not_replayed"])
    shapes_called = [each.shapes for each in model.called]
    stored.write(folder / CALLS, RecordedModel(FORMAT, session["runtime"], place, sha256, *about, shapes_called))


def _portable(file: Path, folder: Path, started_in: Path) -> str:
    """So that it holds in another checkout of the project, and does not name the user."""
    folder, file = folder.resolve(), file.resolve() if file.is_relative_to(folder.parent) else file
    if file.is_relative_to(folder.parent) or (file.is_relative_to(started_in) and folder.is_relative_to(started_in)):
        return Path(os.path.relpath(file, folder)).as_posix()
    home = os.path.expanduser("~")
    return f"~/{file.relative_to(home).as_posix()}" if file.is_relative_to(home) else file.as_posix()


def _order(processes: list[tuple[list[_Calls], np.ndarray]], start_ns: int) -> np.ndarray:
    pieces = [np.zeros(0, _ORDER)]
    for numbered, rows in processes:
        piece = np.zeros(len(rows), _ORDER)
        piece["model"], piece["shape"] = (
            np.array([each.place for each in numbered], int).reshape(-1, 2)[rows["shape"]].T
        )
        piece["thread"], piece["start_ns"], piece["ns"] = rows["thread"], rows["start_ns"] - start_ns, rows["ns"]
        pieces.append(piece)
    order = np.concatenate(pieces)
    return order[order["start_ns"].argsort(kind="stable")]


def _share_without_overlap(order: np.ndarray) -> float:
    """The time in which any call ran, over the time of all calls."""
    if not order["ns"].any():
        return 1.0
    ends = np.maximum.accumulate(order["start_ns"] + order["ns"])
    starts = np.maximum(order["start_ns"], np.concatenate([order["start_ns"][:1], ends[:-1]]))
    return float((ends - starts).sum() / order["ns"].sum())
