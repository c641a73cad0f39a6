"""What crosses the pipes to a child: arrays, and our own stdin and stdout, which we lend to it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

STDIN, STDOUT = 0, 1
_GENERIC_READ, _GENERIC_WRITE = 0x80000000, 0x40000000


class Lent:
    """A descriptor that stays valid when it is sent to a child which was started with it."""

    def __init__(self, descriptor: int, windows_access: int = 0) -> None:
        self.descriptor, self._windows_access = descriptor, windows_access

    def __reduce__(self) -> tuple[Any, ...]:
        if sys.platform == "win32":
            import msvcrt
            from multiprocessing.reduction import DupHandle

            return _from_handle, (DupHandle(msvcrt.get_osfhandle(self.descriptor), self._windows_access),)
        return Lent, (self.descriptor,)


def _from_handle(handle: Any) -> Lent:
    import msvcrt

    return Lent(getattr(msvcrt, "open_osfhandle")(handle.detach(), 0))  # noqa: B009  (it exists only on Windows)


@contextmanager
def lent(descriptor: int) -> Iterator[Lent]:
    try:
        copy = os.dup(descriptor)
    except OSError:  # it is closed
        copy = os.open(os.devnull, os.O_RDWR)
    try:
        yield Lent(copy, _GENERIC_READ if descriptor == STDIN else _GENERIC_WRITE)
    finally:
        os.close(copy)


def pickle_as_numpy_2() -> None:
    """An old runtime runs on NumPy 1, which has another name for the module that a pickled array refers to."""
    if (numpy := sys.modules.get("numpy")) and numpy.__version__.startswith("1."):
        sys.modules["numpy._core.numeric"] = numpy.core.numeric
        numpy.core.numeric._frombuffer.__module__ = "numpy._core.numeric"
