"""stdout and stderr: results on one; progress, warnings and errors on the other."""

import codecs
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import click

from ..support import clock, progress, system
from ..support.errors import NEEDS_CODE, Failure, WriteError, is_closed_pipe, reason

_PLAINER = {"µ": "u", "±": "+-", "×": "x", "…": "..."}
_BAR_WIDTH = 20
_BAR_AFTER_SECONDS = 1.0


def prepare() -> None:
    """No locale and no closed stream may end in a traceback."""

    def plainer(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        return "".join(
            _PLAINER.get(each, ascii(each)[1:-1]) for each in error.object[error.start : error.end]
        ), error.end

    codecs.register_error("execnet", plainer)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        # Windows would write a file or a pipe in its old code page, which nothing that reads Markdown or CSV expects.
        encoding = "utf-8" if system.WINDOWS and "PYTHONIOENCODING" not in os.environ else None
        getattr(sys, name).reconfigure(encoding=encoding, errors="execnet")


@contextmanager
def writing() -> Iterator[None]:
    """A reader that has seen enough, such as head, is no error, and changes no exit code."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not is_closed_pipe(error):
            raise WriteError(f"Cannot write the output: {reason(error)}.") from None


def write(chunks: Iterable[str]) -> None:
    with writing():
        sys.stdout.writelines(chunks)


def write_lines(lines: Iterable[str]) -> None:
    write(f"{line}\n" for line in lines)


def write_utf8(chunks: Iterable[str]) -> None:
    """For formats that are UTF-8 whatever the locale."""
    with writing():
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunk.encode(errors="replace") for chunk in chunks)


def goes_to_a_file() -> bool:
    try:
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    except OSError:
        return False


def flush() -> None:
    write(())


def note(line: str) -> None:
    with suppress(OSError):
        click.echo(line, err=True, color=False if os.environ.get("NO_COLOR") else None)


def complain(label: str, message: str) -> None:
    from ..report.blocks import printable

    text = f"{label}: {printable(message)}"
    if sys.stderr.isatty():
        from ..report.terminal import wrapped

        text = "\n".join(wrapped(text, _columns()))
    note(click.style(f"{label}:", fg="yellow" if label == "Warning" else "red", bold=True) + text[len(label) + 1 :])


def _columns() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except OSError:
        return 80


def explain(message: str, failure: Failure | None, *, verbose: bool) -> None:
    from ..report.blocks import printable

    complain("Error", message)
    if failure and failure.code == NEEDS_CODE:
        note("\n" + "\n".join(f"    {printable(line)}".rstrip() for line in failure.raw.splitlines()))
    elif failure and verbose:
        for name in ("code", "node", "operator", "file", "function", "line"):
            if value := getattr(failure, name):
                note(f"  {name}: {printable(str(value))}")
        for line in failure.raw.splitlines():
            note(f"  {printable(line)}")


@contextmanager
def progress_bar(*, wanted: bool = True) -> Iterator[None]:
    """One line, redrawn by a thread that is not measuring, and only on a terminal."""
    from ..report.blocks import printable

    began, shown = clock.now_ns(), ""

    def draw(line: str) -> None:
        nonlocal shown
        if line != shown:
            with suppress(OSError):
                sys.stderr.write(f"\r{line[: _columns() - 1]}\x1b[K\r")
                sys.stderr.flush()
            shown = line

    def update(text: str, fraction: float | None) -> None:
        if clock.seconds_since(began) >= _BAR_AFTER_SECONDS:
            bar = "" if fraction is None else f"[{'#' * round(min(1.0, fraction) * _BAR_WIDTH):-<{_BAR_WIDTH}}] "
            draw(bar + printable(text))

    progress.listener = update if wanted and sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else None
    try:
        yield
    finally:
        progress.listener = None
        draw("")
