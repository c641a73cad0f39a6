"""The [[accepted]] tables of a gate file: reading them, and adding one without touching the rest of the file."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

from ..results.records import Acceptance
from ..support import files, units
from ..support.errors import UsageError, suggestion

_REQUIRED = ("case", "reason", "up-to", "metric", "baseline-sha256", "candidate-sha256")
_KEYS = (*_REQUIRED, "differences")
_MAX_BYTES = 4 * 2**20


def read(tables: object, path: Path) -> dict[str, list[Acceptance]]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UsageError(f"{path}: 'accepted' holds the [[accepted]] tables that execnet gate --accept writes.")
    entries: dict[str, list[Acceptance]] = {}
    for number, table in enumerate(tables, 1):
        place = f"{path}, accepted slowdown {number}"
        # A line that is added at the end of the file lands in the last of these tables, and must not be lost there.
        if unknown := next((key for key in table if key not in _KEYS), None):
            raise UsageError(
                f"{place}: unknown key '{unknown}'. If it belongs to a case, move it above [[accepted]]. "
                f"{suggestion(unknown, _KEYS)}"
            )
        table = {"differences": ""} | table
        for key in _KEYS:
            if not isinstance(table.get(key), str) or (key in _REQUIRED and not table[key].strip()):
                raise UsageError(f"{place} needs '{key}', as text. Remove it, and run execnet gate --accept again.")
        try:
            up_to = 1 + units.fraction(table["up-to"])
        except ValueError as error:
            raise UsageError(f"{place}: bad value for 'up-to': {error}.") from None
        ties = (table[key] for key in ("metric", "baseline-sha256", "candidate-sha256", "differences"))
        entries.setdefault(table["case"], []).append(Acceptance(table["reason"], up_to, *ties))
    return entries


def append(path: Path, case: str, entries: Sequence[Acceptance]) -> None:
    """The file is read afresh, since it may have been edited during the measurement."""
    import tomlkit

    text, encoding = files.decoded(files.read_bytes(path, _MAX_BYTES), path)
    tables = {"accepted": [_table(case, each) for each in entries]}
    try:
        added = tomlkit.dumps({"tool": {"execnet": tables}} if "tool" in tomllib.loads(text) else tables)
        added = f"\n{added}" if text.endswith("\n") else f"\n\n{added}"
        text += added.replace("\n", "\r\n") if "\r\n" in text else added
        tomllib.loads(text)
    except ValueError as error:
        raise UsageError(
            f"An [[accepted]] table cannot be added to {path} ({error}), so it is unchanged. "
            "Write its inline tables as [tables], and try again."
        ) from None
    with files.replacing(path) as file:
        file.write(text.encode(encoding, errors="replace"))


def _table(case: str, entry: Acceptance) -> dict[str, str]:
    values = (case, entry.reason, f"{entry.up_to - 1:.1%}", entry.metric, entry.baseline_sha256, entry.candidate_sha256)
    return {key: value for key, value in zip(_KEYS, (*values, entry.differences), strict=True) if value}
