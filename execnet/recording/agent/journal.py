"""What one process writes while it runs. Nothing waits in a buffer, so it may end in any way at any moment."""

from __future__ import annotations

import functools
import hashlib
import json
import math
import os
import random
import struct
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from .room import Room, append, opened
from .sampling import Sample, grade_of, surplus

_ROW = struct.Struct("<IIqq")
"""A call: its shape, its thread, its start and its duration."""
_TOTAL = struct.Struct("<qq")
"""For each shape, once the rows have no more room: the calls since then, and their time."""
_MOST_SHAPES = 4096
_MODELS_SHARING_THE_LIMIT = 8
_NPZ_OVERHEAD = 512


class Model:
    """One model under one set of options."""

    def __init__(self, number: int, most_bytes: float) -> None:
        self.number, self.most_bytes = number, most_bytes
        self.bytes_per_element = 0.0
        self.shapes: dict[Any, Shape] = {}
        self.by_size: dict[int, Shape] = {}
        self.samples: list[Sample] = []

    def displaced_by(self, new: Sample) -> list[Sample] | None:
        """None if the new one is not kept. A single call may be larger than the model's share."""
        samples = [*self.samples, new]
        gone = surplus(samples, self.most_bytes and max(self.most_bytes, *(each.size for each in samples)))
        return None if new in gone else gone


class Shape:
    def __init__(self, model: Model, number: int, inputs: Any, elements: int) -> None:
        self.model, self.number, self.inputs, self.elements = model, number, inputs, elements
        self.rank_to_beat = 1.0
        self.later_calls = self.later_ns = 0

    def wants(self, rank: float) -> bool:
        """Decided before the values are copied, which can take as long as the call."""
        if rank >= self.rank_to_beat:
            return False
        size = max(1, round(self.elements * self.model.bytes_per_element))
        if self.model.displaced_by(Sample(rank, self.number, grade_of(self.elements), size, "")) is None:
            self.rank_to_beat = rank
        return rank < self.rank_to_beat


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        with open(os.path.join(folder, "terms.json"), encoding="utf-8") as file:
            terms = json.load(file)
        self._keeps_values, self._bytes_per_model = terms["values"], terms["limit"] / _MODELS_SHARING_THE_LIMIT
        self._files, self._rows, self._lines = (Room(folder, k, terms["limit"]) for k in ("files", "calls", "shapes"))
        self._stem = os.path.join(folder, f"{os.getpid()}_{os.urandom(4).hex()}")
        self._lock = threading.RLock()  # a signal handler may run a model too
        self._random = random.Random()  # the application's own random numbers must stay as they are
        self._models: dict[str, Model] = {}
        self._shapes = 0
        self._has_rows = True
        self._open: dict[str, tuple[int, os.stat_result]] = {}
        self._problems: set[str] = set()

    def note_problem(self, error: BaseException) -> None:
        if (kind := type(error).__name__) not in self._problems:
            self._problems.add(kind)
            with suppress(Exception):  # NumPy's messages can quote the values
                cause = str(error) if isinstance(error, OSError) else kind
                append(f"{self._stem}.problem", f"Some calls could not be recorded: {cause}\n".encode())

    def source(self, model: Any) -> dict[str, Any]:
        """Where a path or bytes can be found later. What may soon be gone is copied."""
        if not isinstance(model, (str, os.PathLike)):
            return {"copy": self._copy(model, 1.0), "bytes": len(model)}
        path = os.path.abspath(model)
        status = os.stat(path)
        found = {"path": path, "bytes": status.st_size, "modified": status.st_mtime_ns}
        if path.startswith(tempfile.gettempdir() + os.sep) and status.st_size < self._bytes_per_model:
            with open(path, "rb") as file:
                found["copy"] = self._copy(file.read(), 0.5)
        return found

    def _copy(self, content: bytes, share: float) -> str:
        path = os.path.join(self.folder, f"{hashlib.sha256(content).hexdigest()[:16]}.model")
        with self._lock:
            if not os.path.exists(path) and self._files.take(len(content), share):
                self._write_whole(path, lambda file: file.write(content))
        return os.path.basename(path)

    def _write_whole(self, path: str, write: Callable[[Any], object]) -> None:
        with open(opened(f"{self._stem}.part", os.O_TRUNC), "wb") as file:
            write(file)
        os.replace(f"{self._stem}.part", path)

    def _add_line(self, line: str) -> None:
        if not self._lines.take(len(line) + _TOTAL.size + 1):
            raise OSError("the models and their shapes have no more room. Raise --max-size.")
        append(f"{self._stem}.jsonl", f"{line}\n".encode())

    def _shape(self, description: str, inputs: Any) -> Shape:
        if (model := self._models.get(description)) is None:
            self._add_line(f'{{"session": {description}}}')
            model = self._models[description] = Model(len(self._models), self._bytes_per_model)
        if shape := model.shapes.get(inputs):
            return shape
        elements = sum(math.prod(sizes) for _, sizes in inputs if sizes is not None)
        size = round(32 * math.log1p(elements))
        if len(model.shapes) >= _MOST_SHAPES and size in model.by_size:  # one within 3% stands for it
            return model.by_size[size]
        self._add_line(json.dumps({"model": model.number, "inputs": dict(inputs)}))
        shape = model.shapes[inputs] = model.by_size[size] = Shape(model, self._shapes, inputs, elements)
        self._shapes += 1
        return shape

    def begin(self, description: str, inputs: Any, read: Callable[[], dict[str, Any]]) -> Callable[[int, int], None]:
        """`inputs` is pairs of a name and a shape. Returns what to call with the times, if the call succeeds."""
        with self._lock:
            shape, rank = self._shape(description, inputs), self._random.random()
            is_kept = self._keeps_values and inputs == shape.inputs and shape.wants(rank)
        values = read() if is_kept else None  # now, since the call may overwrite them
        return functools.partial(self._end, shape, rank, values)

    def _end(self, shape: Shape, rank: float, values: dict[str, Any] | None, start: int, end: int) -> None:
        with self._lock:
            self._has_rows = self._has_rows and self._rows.take(_ROW.size)
            if self._has_rows:
                thread = threading.get_native_id() & 0xFFFFFFFF
                os.write(self._file("calls", os.O_APPEND), _ROW.pack(shape.number, thread, start, end - start))
            else:
                shape.later_calls += 1
                shape.later_ns += end - start
                file = self._file("totals", 0)
                os.lseek(file, shape.number * _TOTAL.size, os.SEEK_SET)
                os.write(file, _TOTAL.pack(shape.later_calls, shape.later_ns))
            if values:
                self._keep(shape, rank, values, start)

    def _file(self, kind: str, flags: int) -> int:
        """The application may have closed it, and given its number to a file of its own."""
        try:
            descriptor, status = self._open[kind]
            if os.path.samestat(os.fstat(descriptor), status):
                return descriptor
        except (KeyError, OSError):
            pass
        descriptor = opened(f"{self._stem}.{kind}", flags)
        self._open[kind] = descriptor, os.fstat(descriptor)
        return descriptor

    def _keep(self, shape: Shape, rank: float, values: dict[str, Any], start: int) -> None:
        names, model = sorted(name for name, _ in shape.inputs), shape.model
        arrays: dict[str, Any] = {str(names.index(name)): value for name, value in values.items()}
        size = sum(array.nbytes + _NPZ_OVERHEAD for array in arrays.values())
        model.bytes_per_element = size / max(1, shape.elements)
        path = f"{self._stem}+{shape.number}+{start}+{rank:.12f}.npz"
        new = Sample(rank, shape.number, grade_of(shape.elements), size, path)
        if (gone := model.displaced_by(new)) is None:
            shape.rank_to_beat = rank
            return
        freed = sum(old.size for old in gone)
        if not self._files.take(max(0, size - freed)):  # from now on, a new one must displace another
            shape.rank_to_beat, model.most_bytes = rank, sum(old.size for old in model.samples)
            return
        self._files.free(max(0, freed - size))
        for old in gone:
            model.samples.remove(old)
            os.remove(old.path)
            next(each for each in model.shapes.values() if each.number == old.shape).rank_to_beat = old.rank
        self._write_whole(new.path, lambda file: np.savez(file, **arrays))
        model.samples.append(new)


current: Any = None


def start(folder: str) -> None:
    global current
    if current is None:
        current = Journal(folder)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_start_anew)


def _start_anew() -> None:
    global current
    try:
        current = Journal(current.folder)
    except Exception:  # the recording is over, and the parent's journal is not this process's to write
        current = None


def safely(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """No failure of ours reaches the application."""
    if current is None:
        return None
    try:
        return function(*args, **kwargs)
    except Exception as error:
        current.note_problem(error)
        return None


def after(owner: Any, name: str, note: Callable[..., object]) -> None:
    """Once this method has succeeded, `note` gets the same arguments."""
    if (method := getattr(owner, name, None)) is None:
        return

    @functools.wraps(method)
    def noting(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        safely(note, *args, **kwargs)
        return result

    setattr(owner, name, noting)


def timed(owner: Any, name: str, begin: Callable[..., Any]) -> None:
    """This method runs a model. `begin` gets the same arguments, and returns what `Journal.begin` does."""
    if (method := getattr(owner, name, None)) is None:
        return

    @functools.wraps(method)
    def recording(*args: Any, **kwargs: Any) -> Any:
        end, failure = None, None
        try:
            end = current and begin(*args, **kwargs)
        except Exception as error:
            failure = error.with_traceback(None)
        start_ns = time.perf_counter_ns()
        result = method(*args, **kwargs)
        end_ns = time.perf_counter_ns()
        if end:
            safely(end, start_ns, max(start_ns, end_ns))  # a test suite may have replaced the clock
        elif failure:  # only now is it clear that the arguments were not to blame
            safely(current.note_problem, failure)
        return result

    setattr(owner, name, recording)


def storable(value: Any) -> Any:
    """A copy that NumPy can save without pickle, or None."""
    array = np.array(value)
    if array.dtype.kind in "OS":
        texts = [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in array.flat]
        return np.array(texts, str).reshape(array.shape)
    return array if array.dtype.kind in "biufcU" and array.dtype.isbuiltin != 2 else None
