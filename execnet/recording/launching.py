"""Running the application as if execnet were not between it and its caller."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from ..support import interrupts, system
from ..support.errors import UsageError, reason

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGWINCH", "SIGBREAK")
_GROUP_SIGNAL_SECONDS = 0.05


class _Witness:
    """A process in our group that nobody knows of, so it gets only the signals that go to the whole group.

    The application has had those already, as with Ctrl-C, and many take a second one to mean 'now'.
    """

    def __init__(self, numbers: Sequence[int]) -> None:
        (questions, self._ask), (self._hear, answers) = os.pipe(), os.pipe()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        if (pid := os.fork()) == 0:
            try:
                os.close(self._ask)
                while asked := os.read(questions, 1):
                    time.sleep(_GROUP_SIGNAL_SECONDS)
                    os.write(answers, b"y" if asked[0] in signal.sigpending() and signal.sigwait(asked) else b"n")
            finally:
                os._exit(0)
        self._pid = pid
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.close(questions)
        os.close(answers)

    def has_seen(self, number: int) -> bool:
        with suppress(OSError):
            os.write(self._ask, bytes([number]))
            return os.read(self._hear, 1) == b"y"
        return False

    def close(self) -> None:
        os.close(self._ask)
        os.close(self._hear)
        os.waitpid(self._pid, 0)


def run(command: Sequence[str], environment: dict[str, str]) -> int:
    """Returns the exit code, or minus the signal that ended it. Afterwards, these signals do nothing."""
    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    for number in interrupts.ignored_at_start:  # the application inherits that
        signal.signal(number, signal.SIG_IGN)
    numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    witness = _Witness(numbers) if os.name == "posix" else None  # a Windows console tells all its processes
    process: subprocess.Popen[bytes] | None = None
    waiting: list[int] = []
    busy = threading.Lock()  # a handler can interrupt another, and the witness takes one question at a time

    def pass_on(number: int, _frame: object) -> None:
        waiting.append(number)
        while waiting and process and witness and busy.acquire(blocking=False):
            if process.returncode is None and not witness.has_seen(waiting[0]):
                process.send_signal(waiting[0])
            del waiting[0]
            busy.release()

    for number in numbers:
        signal.signal(number, pass_on)
    tie = system.die_with_parent if system.LINUX else None  # SIGKILL cannot be passed on
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=tie)
        while witness and waiting:  # these came before it had started
            process.send_signal(waiting.pop(0))
        return process.wait()
    except OSError as error:
        cure = f" For a script, write: -- python {command[0]}" if command[0].endswith(".py") else ""
        raise UsageError(f"Cannot start {command[0]}: {reason(error)}.{cure}") from None
    finally:
        if witness:
            witness.close()


def die_of(number: int) -> NoReturn:
    """As the application did. A shell ends a loop only if its command died of Ctrl-C."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the application's
    with suppress(OSError):
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)
