"""The reports that a command line names. However it ends, none of them goes on saying what an earlier command found."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from ..report.exports import EXPORTS, holds_a_measurement, may_replace
from ..support import files, interrupts, system
from ..support.errors import ExecnetError, WriteError, reason
from . import streams

if TYPE_CHECKING:
    from ..results.result import Result

_MAX_SUMMARY_BYTES = 1_000_000  # GitHub drops a step's summary past 1 MiB
_WITHOUT_A_RESULT = ("inspect", "doctor", "armnn", "record")
_ONLY_PRINTING = {"-h", "--help", "--help-all", "--version", "--requirements"}


class ReportFiles:
    """It reads the words itself, so that it also knows the reports of a command line that cannot be parsed."""

    def __init__(self, command: str, words: Sequence[str]) -> None:
        self._kind = command
        self._is_settled = command in _WITHOUT_A_RESULT or not _ONLY_PRINTING.isdisjoint(words)
        self._words = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
        pairs = list(pairwise(["", *self._words]))
        named = takewhile(lambda pair: pair[0] != "--", pairs)
        self._paths = {flag[2:]: Path(word) for flag, word in named if _is_a_report(flag) and word[:1] not in "-"}
        others = (word for flag, word in pairs if not _is_a_report(flag))
        self._other_paths = [Path(each) for word in others for each in {word, word.rpartition("=")[2]}]

    def begin(self) -> None:
        """Mark the earlier reports as unfinished, which is what stays if the process is killed."""
        if self._is_settled:
            return
        if paths := {name: path for name, path in self._replaceable().items() if files.has_content(path)}:
            self._write(paths, self.without_figures(None))

    def end_early(self, error: ExecnetError | None) -> None:
        """For a command that ends without a result. Without an error, it was interrupted."""
        if self._is_settled or not (self._paths or os.environ.get("GITHUB_STEP_SUMMARY")):
            return
        with interrupts.deferred():
            result = self.without_figures(error)
            self._write(self._replaceable(), result)
            _add_to_step_summary(result)

    def deliver(self, paths: dict[str, Path], result: "Result") -> list[ExecnetError]:
        """Write a command's result, and return what could not be written."""
        self._is_settled = True
        if not (result.runs or result.comparisons):
            kept = {name: path for name, path in paths.items() if holds_a_measurement(name, path)}
            paths = {name: path for name, path in paths.items() if name not in kept}
            for path in kept.values():
                streams.note(f"Nothing was measured, so {path} keeps the earlier measurement.")
        return self._write(paths, result) + _add_to_step_summary(result)

    def _replaceable(self) -> dict[str, Path]:
        """Before the command's inputs are known, any other word of it may name one."""
        found: dict[str, Path] = {}
        for name, path in self._paths.items():
            with suppress(ExecnetError, OSError, ValueError):
                files.check_writable(path)
                files.refuse_overwriting([(name, path)], [*self._other_paths, *found.values()])
                if not EXPORTS[name].needs_samples and may_replace(name, path) and not holds_a_measurement(name, path):
                    found[name] = path
        return found

    def without_figures(self, error: ExecnetError | None) -> "Result":
        """The result of a command that has measured nothing."""
        system.import_numpy_without_threads()
        from ..measuring.context import new_result
        from ..results.private_values import options_among

        result = new_result(self._kind)
        result.unsaved_options += options_among(self._words)
        if error:
            result.case().add_error(error)
        result.complete = error is not None
        return result

    @staticmethod
    def _write(paths: dict[str, Path], result: "Result") -> list[ExecnetError]:
        errors: list[ExecnetError] = []
        for name, path in paths.items():
            try:
                with files.replacing(path) as file:
                    file.writelines(chunk.encode(errors="replace") for chunk in EXPORTS[name].text(result))
            except ExecnetError as error:
                errors.append(error)
                if files.has_content(path) and not holds_a_measurement(name, path):
                    with suppress(OSError):  # this works on a full disk too
                        os.truncate(path, 0)
        return errors


def _is_a_report(flag: str) -> bool:
    return flag.startswith("--") and flag[2:] in EXPORTS


def _add_to_step_summary(result: "Result") -> list[ExecnetError]:
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if summary and (result.kind in ("compare", "gate", "calibrate") or result.cases):
        try:
            with open(summary, "ab") as file:
                text = "".join(EXPORTS["markdown"].text(result)).encode(errors="replace")
                room = max(0, _MAX_SUMMARY_BYTES - file.tell())
                file.write(text if len(text) <= room else text[:room].rpartition(b"\n")[0] + b"\n\n(cut off)\n")
        except OSError as error:
            return [WriteError(f"Cannot write GITHUB_STEP_SUMMARY, {summary}: {reason(error)}.")]
    return []
