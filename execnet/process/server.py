"""The child's end of a case process. Until it has looked for its dependencies, it imports none of them."""

import importlib.util
import os
import pickle
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from ..support import files, interrupts, progress, system, windows
from ..support.errors import presentable
from .pipes import pickle_as_numpy_2

_NEEDED = ("onnxruntime", "numpy", "msgspec")
_PARENT_CHECK_SECONDS = 0.5
_pipes: list[BinaryIO] = []


def serve(parent: int) -> None:
    _follow(parent)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what libraries print must not reach the pipe
    if os.name == "posix" and not system.LINUX:
        threading.Thread(target=_exit_when_orphaned, args=(parent,), daemon=True).start()
    if system.WINDOWS:
        windows.listen_for_stop(os.getpid())
    with suppress(OSError):  # the parent may have gone already
        _send(replies, "pid", os.getpid())
    _serve_on(requests, replies)
    interrupts.leave(0)


def _follow(parent: int) -> None:
    system.die_with_parent()
    if os.name == "posix":
        if os.getppid() != parent:  # it died before we could ask to die with it
            os._exit(1)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # our process group may write to the terminal too


def _serve_on(requests: BinaryIO, replies: BinaryIO) -> None:
    _pipes[:] = requests, replies
    try:
        interrupts.install()
        if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
            _send(replies, "missing", missing)
        else:
            system.import_numpy_without_threads()
            pickle_as_numpy_2()
            _answer(requests, replies)
    except (EOFError, BrokenPipeError, KeyboardInterrupt):
        pass
    except Exception:
        if interrupts.received() is None:  # else it is a signal that came inside an import
            raise


def fork(socket_fd: int, folder: Path | None) -> int:
    """In a fork server: start a child on the two pipes that wait in the socket, and return its id."""
    import socket

    with socket.fromfd(socket_fd, socket.AF_UNIX, socket.SOCK_STREAM) as connection:
        pipes = socket.recv_fds(connection, 1, 2)[1]
    parent = os.getpid()
    if pid := os.fork():
        for pipe in pipes:
            os.close(pipe)
        return pid
    code = 1
    try:
        _follow(parent)
        os.close(socket_fd)
        for stream in _pipes:
            stream.close()
        for pipe in pipes:
            os.set_inheritable(pipe, False)
        if folder is not None:
            os.chdir(folder)
        _serve_on(os.fdopen(pipes[0], "rb"), os.fdopen(pipes[1], "wb"))
        files.remove_scratch_folders()
        code = 0
    finally:
        os._exit(code)  # it must never return into the server's own loop


def reap(pid: int, timeout: float | None) -> tuple[int, int | None]:
    """In a fork server: a child's id and its exit code, which is None if it still runs after the time-out."""
    deadline = time.monotonic() + (timeout or 0)
    while True:
        ended, status = os.waitpid(pid, 0 if timeout is None else os.WNOHANG)
        if ended or time.monotonic() >= deadline:
            return pid, os.waitstatus_to_exitcode(status) if ended else None
        time.sleep(0.002)


def _exit_when_orphaned(parent: int) -> None:
    """macOS cannot be asked to end a process with its parent, and does not report a closed pipe reliably."""
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_SECONDS)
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
