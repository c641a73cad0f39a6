"""The error types and their exit codes."""

import errno
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

EXIT_CHECK_FAILED = 1
EXIT_USAGE = 2
EXIT_CANNOT_RUN = 3
EXIT_UNDECIDED = 4
EXIT_INTERRUPTED = 130
NEEDS_CODE = "needs-code"
"""The code of a failure whose `raw` is lines for the user to write. They are always shown."""


@dataclass(frozen=True)
class Failure:
    """What went wrong in the runtime, taken apart."""

    code: str
    message: str
    node: str | None = None
    operator: str | None = None
    file: str | None = None
    function: str | None = None
    line: int | None = None
    raw: str = ""


class ExecnetError(Exception):
    """An error whose message is fit to show to the user as it is."""

    exit_code = EXIT_CANNOT_RUN

    def __init__(self, message: str, failure: Failure | None = None) -> None:
        super().__init__(message)
        self.failure = failure


class UsageError(ExecnetError):
    """Bad options, or a bad input file."""

    exit_code = EXIT_USAGE


class ModelError(ExecnetError):
    """A model could not be loaded or run as asked."""


class OutOfMemory(ModelError):
    """The machine or the arena had no room for it."""


class Cancelled(ModelError):
    """An inference that we stopped ourselves, or took off the queue. It is no failure of the model's."""


class WriteError(ExecnetError):
    """A result could not be written."""


class CheckFailed(ExecnetError, AssertionError):
    """What `Result.raise_for_status` raises. Test runners count it as a failed assertion."""

    def __init__(self, message: str, exit_code: int = EXIT_CHECK_FAILED, result: Any = None) -> None:
        super().__init__(message)
        self.exit_code, self.result = exit_code, result


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt name: the nearest known one, or else the list."""
    import difflib

    names = list(known)
    lowered = {each.lower(): each for each in names}
    if close := difflib.get_close_matches(name.lower(), lowered, n=1):
        return f"Did you mean '{lowered[close[0]]}'?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}."


def missing_extra(feature: str, extra: str, packages: str) -> UsageError:
    return UsageError(f"{feature} needs the '{extra}' extra. Install it with: pip install {packages}")


def reason(error: BaseException) -> str:
    """An exception's cause in a few words, without the errno and path that OSError adds."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def is_closed_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError) or (os.name == "nt" and error.errno == errno.EINVAL)


def blamed_on(name: str, error: ExecnetError) -> ExecnetError:
    """The same error, saying which of several models it is about."""
    return type(error)(f"{name}: {error}", error.failure)


def without_blame(name: str, error: ExecnetError) -> ExecnetError:
    """For a place that names the model by itself."""
    return type(error)(str(error).removeprefix(f"{name}: "), error.failure)


def presentable(error: Exception) -> ExecnetError:
    """Ours as it is, and any other exception said in one line. Its traceback is kept for --verbose."""
    if isinstance(error, ExecnetError):
        return error
    import traceback

    failure = Failure(type(error).__name__, reason(error), raw="".join(traceback.format_exception(error)))
    if isinstance(error, MemoryError):
        return ModelError("Memory ran out. Use smaller inputs (--dim, -s), fewer input sets or fewer workers.", failure)
    if isinstance(error, OSError):
        return ExecnetError(
            f"The system refused: {reason(error)}{f' ({error.filename})' if error.filename else ''}.", failure
        )
    return ExecnetError(f"Unexpected {type(error).__name__}: {error}. Please report it, with --verbose.", failure)
