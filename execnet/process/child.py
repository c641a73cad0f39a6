"""The parent's end of a case process: start it, call into it, suspend it, end it."""

import math
import os
import pickle
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, Protocol, TypeVar

from ..runtimes.onnx import has_plugin_package
from ..settings import RUNTIME_VERSION_KEYS, Settings
from ..support import clock, interrupts, progress, system, windows
from ..support.errors import ModelError, UsageError, reason
from . import interpreter
from .pipes import Lent, pickle_as_numpy_2

T = TypeVar("T")
_TO_HAND_OVER = 0.8
_TO_EXIT = 2.0
_WAKE_EVERY_SECONDS = 0.1  # on Windows, Ctrl-C does not end a wait
# The other environment need not have execnet: the child loads this very folder, and nothing else of ours.
_BOOTSTRAP = """
import importlib.util as u, os, sys
name, folder, parent = sys.argv[1:]
if sys.version_info < (3, 11):
    sys.exit("execnet needs Python 3.11 or later, and %s is older." % sys.executable)
sys.path[:] = filter(None, sys.path)
spec = u.spec_from_file_location(name, os.path.join(folder, "__init__.py"), submodule_search_locations=[folder])
sys.modules[name] = u.module_from_spec(spec)
spec.loader.exec_module(sys.modules[name])
__import__(name + ".process.server", fromlist=["serve"]).serve(int(parent))
"""


class Process(Protocol):
    """What a child needs of subprocess.Popen. A forked process has the same."""

    pid: int
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None
    returncode: Any

    def send_signal(self, number: int, /) -> None: ...

    def kill(self) -> None: ...

    def wait(self, timeout: float | None = None) -> int: ...


def spawn(settings: Settings, folder: Path | None = None, passed_fds: Sequence[int] = ()) -> Process:
    import subprocess  # most commands start no process

    python = interpreter.executable(settings)
    package = [__name__.partition(".")[0], str(Path(__file__).parents[1]), str(os.getpid())]
    try:
        process = subprocess.Popen(
            [python, "-c", _BOOTSTRAP, *package],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            env=interpreter.variables(settings),
            pass_fds=passed_fds,
            # A terminal's Ctrl-C is ours to pass on.
            process_group=None if system.WINDOWS else 0,
            creationflags=windows.NEW_PROCESS_GROUP if system.WINDOWS else 0,
        )
    except OSError as error:
        raise ModelError(f"Cannot start {python}: {reason(error)}.") from None
    if system.WINDOWS:
        windows.end_with_us(process.pid)
    return process


class Child(AbstractContextManager["Child"]):
    """Start and end it on one thread: on Linux it dies with the thread that started it."""

    def __init__(self, settings: Settings, folder: Path | None = None, start: Callable[..., Process] = spawn) -> None:
        interrupts.check()  # one that came while the last child was being closed was only noted
        pickle_as_numpy_2()
        self._python = interpreter.executable(settings)
        self._process = start(settings, folder)
        self.pid = self._process.pid
        """Replaced by the id that the child reports: on Windows, a virtual environment's Python is only a launcher."""
        self._is_suspended = False
        self._replies: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        threading.Thread(target=self._read, name="execnet-replies", daemon=True).start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as stream, suppress(Exception):
            while True:
                self._replies.put(pickle.load(stream))
        self._replies.put(("gone", None))

    def send(self, target: Callable[..., Any] | str, *arguments: Any) -> None:
        """Call a function. A class makes the object that the child keeps, and a name calls that object's method."""
        assert self._process.stdin
        with suppress(OSError):  # `receive` says why it is gone
            pickle.dump(progress.listener is not None, self._process.stdin)
            pickle.dump((target, arguments), self._process.stdin, protocol=5)
            self._process.stdin.flush()

    def receive(self, timeout: float | None = None) -> Any:
        """Raises what the call raised, or TimeoutError."""
        began = clock.now_ns()
        while True:
            left = math.inf if timeout is None else max(0.0, timeout - clock.seconds_since(began))
            try:
                kind, value = self._replies.get(timeout=min(left, _WAKE_EVERY_SECONDS))
            except Empty:
                if left <= _WAKE_EVERY_SECONDS:
                    raise TimeoutError from None
                continue
            if kind == "pid":
                self.pid = value
            elif kind == "progress":
                progress.report(*value)
            elif kind == "value":
                return value
            elif kind == "error":
                raise value
            elif kind == "missing":
                cure = f"{self._python} -m pip install {' '.join(value)}"
                raise UsageError(f"{self._python} lacks {', '.join(value)}. Run: {cure}")
            else:
                self._replies.put((kind, value))  # it stays gone for any later call
                raise self._death()

    def call(self, target: Callable[..., Any] | str, *arguments: Any) -> Any:
        self.send(target, *arguments)
        return self.receive()

    def call_interruptibly(self, function: Callable[..., T], *arguments: Any, timeout: float | None = None) -> T:
        """For a call that hands over what it has when interrupted."""
        self.send(function, *arguments)
        try:
            reply: T = self.receive(timeout)
        except KeyboardInterrupt:
            if system.WINDOWS:
                windows.ask_to_stop(self.pid)
            else:
                self._process.send_signal(signal.SIGTERM)
            try:
                reply = self.receive(_TO_HAND_OVER)
            except (TimeoutError, ModelError):
                raise KeyboardInterrupt from None
        return reply

    def _wait_for_exit(self, seconds: float) -> None:
        from subprocess import TimeoutExpired

        with suppress(TimeoutExpired):
            self._process.wait(seconds)

    def _death(self) -> ModelError:
        self._wait_for_exit(_TO_EXIT)
        code = self._process.returncode
        name = None if code is None else _crash_name(code)
        if name is None:
            return ModelError(f"The measuring process ({self._python}) ended without an answer, with exit code {code}.")
        if name == "SIGKILL":
            return ModelError("The measuring process was killed (SIGKILL). If memory ran out, use smaller inputs.")
        return ModelError(
            f"The measuring process crashed ({name}). Try --optimization-level none, or another onnxruntime."
        )

    def suspend(self) -> None:
        self._set_suspended(True)

    def resume(self) -> None:
        self._set_suspended(False)

    def _set_suspended(self, suspended: bool) -> None:
        # Windows counts how often a process has been suspended.
        if self._process.returncode is None and suspended != self._is_suspended:
            with suppress(ProcessLookupError):  # the next call says why it is gone
                system.suspend(self.pid, suspended)
        self._is_suspended = suspended

    def close(self, *, orderly: bool = False) -> None:
        with interrupts.deferred():
            if orderly:
                self.send("")
                self._wait_for_exit(_TO_EXIT if interrupts.received() is None else 0.2)
            self._process.kill()
            self._process.wait()
            assert self._process.stdin
            with suppress(OSError):
                self._process.stdin.close()

    def __exit__(self, error_type: object, *_: object) -> None:
        self.close(orderly=error_type is None)


def _crash_name(exit_code: int) -> str | None:
    if system.WINDOWS:
        return windows.crash_name(exit_code)
    if exit_code >= 0:
        return None
    return signal.Signals(-exit_code).name if -exit_code in set(signal.Signals) else f"signal {-exit_code}"


def needs_own_process(settings: Settings) -> bool:
    """Most of these settings cannot be undone for the life of a process, and a time-out may have to end it."""
    return bool(
        settings.threads.global_thread_pool
        or settings.threads.cpus
        or settings.providers.dynamic_backends_path
        or any(map(has_plugin_package, settings.providers.compute))
        or settings.memory.allocator == "mimalloc"
        or settings.memory.shares_arena
        or settings.session.timeout
        or settings.session.python
        or any(settings[key] for key in RUNTIME_VERSION_KEYS)
    )


def where_it_must_run(settings: Settings, function: Callable[..., T], *arguments: Any) -> T:
    """Call here, which spares a start-up, unless these settings need a process of their own."""
    if not needs_own_process(settings):
        return function(*arguments)
    lent = [each.descriptor for each in arguments if isinstance(each, Lent) and not system.WINDOWS]
    with Child(settings, start=partial(spawn, passed_fds=lent)) as child:
        return child.call_interruptibly(function, *arguments)
