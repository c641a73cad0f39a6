"""The [[accepted]] tables of a gate file: reading them, and adding one without touching the rest of the file."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from ..results.records import Acceptance, OutputChange
from ..support import files, units
from ..support.errors import UsageError, suggestion

_REQUIRED = ("case", "reason", "baseline-sha256", "candidate-sha256")
_OF_A_SLOWDOWN = ("up-to", "metric")
_TEXTS = (*_REQUIRED, *_OF_A_SLOWDOWN, "options-sha256", "differences")
_KEYS = (*_TEXTS, "changes")
_MAX_BYTES = 4 * 2**20


def read(tables: object, path: Path) -> dict[str, list[Acceptance]]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UsageError(f"{path}: 'accepted' holds the [[accepted]] tables that execnet gate --accept writes.")
    entries: dict[str, list[Acceptance]] = {}
    for number, table in enumerate(tables, 1):
        place = f"{path}, accepted change {number}"
        # A line that is added at the end of the file lands in the last of these tables, and must not be lost there.
        if unknown := next((key for key in table if key not in _KEYS), None):
            raise UsageError(
                f"{place}: unknown key '{unknown}'. If it belongs to a case, move it above [[accepted]]. "
                f"{suggestion(unknown, _KEYS)}"
            )
        entry = _entry(table, place)
        entries.setdefault(table["case"], []).append(entry)
    return entries


def _entry(table: dict[str, Any], place: str) -> Acceptance:
    table = dict.fromkeys(_TEXTS, "") | table
    changes, kinds = table.get("changes", []), get_args(OutputChange)
    if not isinstance(changes, list) or not all(each in kinds for each in changes):
        raise UsageError(f"{place}: 'changes' is a list that can hold {' and '.join(map(repr, kinds))}.")
    has_slowdown = not changes or any(table[key] for key in _OF_A_SLOWDOWN)
    required = (*_REQUIRED, *_OF_A_SLOWDOWN) if has_slowdown else _REQUIRED
    for key in _TEXTS:
        if not isinstance(table[key], str) or (key in required and not table[key].strip()):
            raise UsageError(f"{place} needs '{key}', as text. Remove it, and run execnet gate --accept again.")
    try:
        up_to = 1 + units.fraction(table["up-to"]) if has_slowdown else 1.0
    except ValueError as error:
        raise UsageError(f"{place}: bad value for 'up-to': {error}.") from None
    hashes = table["baseline-sha256"], table["candidate-sha256"]
    return Acceptance(
        table["reason"], up_to, table["metric"], *hashes, table["differences"], table["options-sha256"], changes
    )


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


def _table(case: str, entry: Acceptance) -> dict[str, object]:
    """The options may hold secrets, so only their hash is written."""
    table: dict[str, object] = {
        "case": case,
        "reason": entry.reason,
        "changes": entry.changes,
        "up-to": entry.metric and f"{entry.up_to - 1:.1%}",
        "metric": entry.metric,
        "baseline-sha256": entry.baseline_sha256,
        "candidate-sha256": entry.candidate_sha256,
        "options-sha256": entry.options_sha256,
    }
    return {key: value for key, value in table.items() if value}
