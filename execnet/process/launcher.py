"""Cheap processes: each is forked from a server that has made the slow imports, and has loaded no model."""

import os
import signal
import socket
import subprocess
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from ..settings import Settings
from ..support import interrupts, system
from ..support.errors import ExecnetError
from . import child, interpreter, server

_Python = tuple[str, ...]
"""An interpreter, and the folders that it takes its runtimes from."""


def _python_of(settings: Settings) -> _Python:
    return interpreter.executable(settings), *interpreter.runtime_folders(settings)


def can_fork(settings: Settings) -> bool:
    """A preloaded allocator and a device's driver keep state that a fork would share."""
    providers = settings.providers
    on_cpu = all(name.lower().removesuffix("executionprovider") == "cpu" for name in providers.compute)
    return system.LINUX and on_cpu and not providers.dynamic_backends_path and settings.memory.allocator != "mimalloc"


class Launcher(AbstractContextManager["Launcher"]):
    def __init__(self, warm_up: Callable[[], None]) -> None:
        """Each server calls `warm_up` once, to import what its children will need."""
        self._warm_up = warm_up
        self._servers: dict[_Python, _Server] = {}
        self._next_servers: dict[_Python, _Server] = {}

    def prepare(self, settings: Settings) -> None:
        """Start the server for these settings now, without waiting for it."""
        self._start_server(self._servers, settings)

    def prepare_renewal(self, settings: Settings) -> None:
        """The same for the server that will take over at `renew`."""
        self._start_server(self._next_servers, settings)

    def _start_server(self, servers: dict[_Python, "_Server"], settings: Settings) -> None:
        python = _python_of(settings)
        if can_fork(settings) and python not in servers:
            servers[python] = _Server(settings, self._warm_up)

    def wait_until_idle(self) -> None:
        """Until no server is still making its imports."""
        for each in (*self._servers.values(), *self._next_servers.values()):
            each.wait_until_warm()

    def start(self, settings: Settings, folder: Path | None = None, *, fresh: bool = False) -> child.Child:
        """A `fresh` process shares no memory with a server, as load times and memory figures require."""
        if fresh or not can_fork(settings):
            return child.Child(settings, folder)
        self.prepare(settings)
        return child.Child(settings, folder, self._servers[_python_of(settings)].fork)

    def renew(self) -> None:
        """End the servers, after their children. Later children come from new ones, with a new address layout."""
        while self._servers:
            self._servers.popitem()[1].close()
        self._servers, self._next_servers = self._next_servers, {}

    def close(self) -> None:
        while self._servers or self._next_servers:
            self.renew()

    def __exit__(self, *_: object) -> None:
        self.close()


class _Server:
    def __init__(self, settings: Settings, warm_up: Callable[[], None]) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._their_fd = theirs.fileno()
            self._child = child.Child(settings, start=partial(child.spawn, passed_fds=[self._their_fd]))
        self._child.send(warm_up)
        self._is_warm = False

    def wait_until_warm(self) -> None:
        if not self._is_warm:
            self._is_warm = True
            self._child.receive()

    def fork(self, _settings: Settings, folder: Path | None) -> "_Forked":
        self.wait_until_warm()
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        stdin, stdout = open(our_output, "wb"), open(our_input, "rb")  # noqa: SIM115
        try:
            with suppress(OSError):  # the call says why the server is gone
                socket.send_fds(self._socket, [b"."], [their_input, their_output])
            with interrupts.deferred():
                pid = self._child.call(server.fork, self._their_fd, folder)
        except BaseException:
            stdin.close()
            stdout.close()
            raise
        finally:
            os.close(their_input)
            os.close(their_output)
        return _Forked(self._child, pid, stdin, stdout)

    def close(self) -> None:
        self._child.close()
        self._socket.close()


class _Forked:
    """Its server reaps it only when asked, so its id cannot pass to another process while we may signal it."""

    def __init__(self, parent: child.Child, pid: int, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        self._server, self.pid = parent, pid
        self.stdin: IO[bytes] | None = stdin
        self.stdout: IO[bytes] | None = stdout
        self.returncode: int | None = None

    def send_signal(self, number: int) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is not None:
            return self.returncode
        try:
            self._server.send(server.reap, self.pid, timeout)
            # After an interruption, the answer to an earlier call may come first.
            while not (isinstance(answer := self._server.receive(), tuple) and answer[0] == self.pid):
                pass
            self.returncode = answer[1]
        except ExecnetError:  # the server is gone, and has taken its children along
            self.returncode = -signal.SIGKILL
        if self.returncode is None:
            raise subprocess.TimeoutExpired("a measuring process", timeout or 0)
        return self.returncode
