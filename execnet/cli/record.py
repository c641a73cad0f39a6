"""execnet record"""

from pathlib import Path

import click

from ..support import units
from ..support.errors import ExecnetError, UsageError
from . import streams
from .flags import Command, Flag

_SMALLEST = 2**20


def _record(words: tuple[str, ...], to: str | None, max_size: str, shapes_only: bool) -> int:
    if not to or not words:
        raise UsageError("record takes a folder and a command, as in: execnet record --to calls -- python app.py")
    try:
        if (limit := units.size(max_size)) < _SMALLEST:
            raise ValueError("expected 1MiB or more")
    except ValueError as error:
        raise UsageError(f"Bad value '{max_size[:80]}' for --max-size: {error}.") from None
    from ..recording import launching
    from ..recording.record import record

    folder = Path(to).expanduser()
    done = record(folder, words, limit, values=not shapes_only)
    try:
        if done.has_calls:
            _summarize(folder)
    except ExecnetError as error:  # the exit code stays the application's
        done.warnings.append(str(error))
    for warning in done.warnings:
        streams.complain("Warning", warning)
    if done.code < 0:
        launching.die_of(-done.code)
    return done.code


def _summarize(folder: Path) -> None:
    import shlex

    from ..recording.shares import application_of
    from ..report import plain
    from ..report.application import application
    from ..report.blocks import Text

    size = units.show_bytes(sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()))
    ending = Text(f"The recording takes {size}. To replay it: execnet bench {shlex.quote(str(folder))}")
    if found := application_of(folder):
        streams.note("\n".join(["", *plain.lines([*application(found), ending])]))


def record() -> Command:
    return Command(
        "record",
        callback=_record,
        params=[
            click.Argument(["words"], nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]"),
            Flag(["--to"], metavar="DIR", help="The folder for the recording. It must be new or empty."),
            Flag(["--max-size"], metavar="SIZE", default="1GB", help="The most that it may take. [default: 1GB]"),
            Flag(["--shapes-only"], is_flag=True, help="Keep no input values, so that it can be committed."),
        ],
        context_settings={"allow_interspersed_args": False},
        help="Run a Python application unchanged, and record its calls of models. Exits as the application does.",
        epilog="\b\nExamples:\n  execnet record --to calls -- python app.py\n  execnet bench calls",
    )
