"""The child's end of a case process. Until it has looked for its dependencies, it imports none of them."""

import importlib.util
import os
import pickle
import select
import signal
import threading
from typing import Any, BinaryIO

from ..support import interrupts, progress, system
from ..support.errors import presentable

_NEEDED = ("onnxruntime", "numpy", "msgspec")


def serve(parent: int) -> None:
    system.die_with_parent()
    if os.name == "posix":
        if os.getppid() != parent:  # it died before we could ask to die with it
            os._exit(1)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # our process group may write to the terminal too
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what libraries print must not reach the pipe
    if os.name == "posix" and not system.LINUX:
        threading.Thread(target=_exit_when_closed, args=(requests,), daemon=True).start()
    try:
        interrupts.install()
        if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
            _send(replies, "missing", missing)
        else:
            system.import_numpy_without_threads()
            _answer(requests, replies)
    except (EOFError, BrokenPipeError, KeyboardInterrupt):
        pass
    except Exception:
        if interrupts.received() is None:  # else it is a signal that came inside an import
            raise
    interrupts.leave(0)


def _exit_when_closed(requests: BinaryIO) -> None:
    watch = select.poll()
    watch.register(requests, select.POLLHUP)
    watch.poll()
    os._exit(1)


def _send(replies: BinaryIO, kind: str, value: Any) -> None:
    with interrupts.deferred():
        pickle.dump((kind, value), replies, protocol=5)
        replies.flush()


def _answer(requests: BinaryIO, replies: BinaryIO) -> None:
    kept = None
    while True:
        watched = pickle.load(requests)
        progress.listener = (lambda *status: _send(replies, "progress", status)) if watched else None
        try:
            target, arguments = pickle.load(requests)
            if not target:
                return
            value = (getattr(kept, target) if isinstance(target, str) else target)(*arguments)
        except ModuleNotFoundError as error:
            _send(replies, "missing", [{"PIL": "pillow"}.get(error.name or "", error.name)])
        except Exception as error:
            _send(replies, "error", presentable(error))
        else:
            if isinstance(target, type):
                kept, value = value, None
            _send(replies, "value", value)
