"""Shards may be merged only if they were cut from one suite, with the same models and options."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..cases.case import Case, Comparing
from ..measuring.option_files import files_named_by
from ..support.errors import ExecnetError


def fingerprints(cases: Sequence[Case]) -> dict[str, str]:
    """Of all sides' models, options and data, wherever those lie. A case whose files are not here has none."""

    @cache  # cases often share their data
    def hash_file(path: Path) -> bytes:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    found = {}
    for case in cases:
        facts = [step.terms.accepted for step in case.steps if isinstance(step, Comparing)]
        digest = hashlib.sha256(
            repr([facts, *(side.settings.changed() for side in case.subjects)]).encode(errors="replace")
        )
        with suppress(ExecnetError, OSError):
            for side in case.subjects:
                for path in (*side.open().files, *files_named_by(side.settings, case.folder)):
                    digest.update(hash_file(path))
            found[case.name] = digest.hexdigest()
    return found
