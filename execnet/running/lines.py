"""`-d -`: input sets that come as JSON Lines, one inference for each line."""

import codecs
import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from ..measuring.loaded_model import LoadedModel
from ..support.errors import ExecnetError, UsageError, reason
from ..support.files import MAX_TEXT_BYTES
from ..tensors.cells import json_in
from ..tensors.spec import Values

STDIN = "stdin"


class Lines:
    """Yields each line's input set, or what is wrong with the line. It reads no line before that is asked for."""

    def __init__(self, model: LoadedModel, file: BinaryIO) -> None:
        assert model.planner
        self._planner, self._file = model.planner, file
        self._numbers: dict[int, int] = {}
        self._ahead: deque[Values | ExecnetError] = deque()
        self._rest = self._read()
        self._has_good_line = self._has_read = False
        # The model is loaded before the first line comes, so it was planned on guesses. They apply to no line.
        planned = model.workload
        self._workload = model.workload = replace(
            planned,
            sets=[planned.sets[0]],
            sources=dict.fromkeys(planned.sources, STDIN),
            origins=[STDIN],
            guesses=[],
            notices=[each for each in planned.notices if each.code not in ("assumed-size", "empty-input")],
            binds_ahead=False,
        )

    def __iter__(self) -> Iterator[Values | ExecnetError]:
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._rest

    def wait_for_good_line(self) -> bool:
        """Whether one came. It is then the workload's first input set."""
        while not self._has_good_line and (found := next(self._rest, None)) is not None:
            self._ahead.append(found)
        return self._has_good_line

    def take_source(self, inference_id: int) -> str:
        return f"{STDIN}:{self._numbers.pop(inference_id)}"

    def _read(self) -> Iterator[Values | ExecnetError]:
        ids = itertools.count()
        for number, line in enumerate(iter(self._next_line, b""), 1):
            if line.isspace():
                continue
            self._numbers[next(ids)] = number
            origin = f"Line {number} of {STDIN}"
            try:
                values = self._planner.set_from(json_in(line, origin), origin)
            except ExecnetError as error:
                yield error
                continue
            if not self._has_good_line:
                self._workload.sets, self._has_good_line = [values], True
            yield values

    def _next_line(self) -> bytes:
        try:
            line = self._file.readline(MAX_TEXT_BYTES + 1)
        except OSError as error:
            raise UsageError(f"Cannot read {STDIN}: {reason(error)}.") from None
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not self._has_read:
            raise UsageError(f"{STDIN} is UTF-16, and -d - reads UTF-8. Convert it, or give the .jsonl file to -d.")
        self._has_read = True
        if len(line) > MAX_TEXT_BYTES:
            raise UsageError(f"A line of {STDIN} is longer than the limit of 256 MiB. Give one input set per line.")
        return line
