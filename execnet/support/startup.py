"""A short command spends most of its time importing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

leaves_at_once = False
"""Whether the interpreter's own ending can be skipped. It takes a twentieth of a short run, and only frees memory."""
owns_the_process = False
"""A library leaves the garbage collector to its host."""


@contextmanager
def importing() -> Iterator[None]:
    """What a module makes lives to the end, so the garbage collector need not look at it, now or at the exit."""
    if not (owns_the_process and gc.isenabled()):
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
