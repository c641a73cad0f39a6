"""The [[accepted]] tables of a gate file: reading them, and adding one without touching the rest of the file."""

import json
import re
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
    data = files.read_bytes(path, _MAX_BYTES)
    text, encoding = files.decoded(data), files.encoding_of(data)
    try:
        is_nested = "tool" in tomllib.loads(text)
        added = "" if text.endswith("\n") else "\n"
        added += "".join(_table("tool.execnet.accepted" if is_nested else "accepted", case, each) for each in entries)
        if not files.is_valid(data, encoding):
            added = "".join(each if each.isascii() else f"\\U{ord(each):08x}" for each in added)
        if "\r\n".encode(encoding) in data:
            added = added.replace("\n", "\r\n")
        data += added.encode(encoding, errors="replace")
        tomllib.loads(files.decoded(data))
    except ValueError as error:
        raise UsageError(
            f"An [[accepted]] table cannot be added to {path} ({error}), so it is unchanged. "
            "Write its inline tables as [tables], and try again."
        ) from None
    with files.replacing(path) as file:
        file.write(data)


def _table(header: str, case: str, entry: Acceptance) -> str:
    values = (case, entry.reason, f"{entry.up_to - 1:.1%}", entry.metric, entry.baseline_sha256, entry.candidate_sha256)
    pairs = zip(_KEYS, (*values, entry.differences), strict=True)
    return f"\n[[{header}]]\n" + "".join(f"{key} = {_quoted(value)}\n" for key, value in pairs if value)


def _quoted(text: str) -> str:
    """JSON's escapes are TOML's, but TOML forbids a bare DEL too."""
    return re.sub("\x7f", r"\\u007f", json.dumps(text, ensure_ascii=False))
