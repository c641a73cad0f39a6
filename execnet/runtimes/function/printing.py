"""What the user's code prints must not get into the results, nor come again with every load and every inference."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_thread = threading.local()


class _Stream:
    """Stands for stdout or stderr. Swapping those for each call would lose what other threads write meanwhile."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.users = stream, 0

    def write(self, text: str) -> int:
        target = getattr(_thread, "target", self.stream)
        return len(text) if target is None else int(target.write(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def intercepting() -> Iterator[None]:
    """Models may be closed in any order, so the streams stay until the last of them."""
    ours = {name: getattr(sys, name) for name in ("stdout", "stderr")}
    ours = {name: each if isinstance(each, _Stream) else _Stream(each) for name, each in ours.items()}
    for name, each in ours.items():
        each.users += 1
        setattr(sys, name, each)
    try:
        yield
    finally:
        for name, each in ours.items():
            each.users -= 1
            if not each.users and getattr(sys, name) is each:
                setattr(sys, name, each.stream)


@contextmanager
def silenced() -> Iterator[None]:
    """This thread only, inside `intercepting`."""
    _thread.target = None
    try:
        yield
    finally:
        del _thread.target


@contextmanager
def printing(*, shown: bool) -> Iterator[None]:
    """Around a load. What is shown goes to stderr."""
    level = logging.root.manager.disable
    _thread.target = (sys.stderr.stream if isinstance(sys.stderr, _Stream) else sys.stderr) if shown else None
    logging.disable(level if shown else logging.WARNING)
    try:
        with intercepting():
            yield
    finally:
        del _thread.target
        logging.disable(level)
