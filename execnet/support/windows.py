"""What Windows has in place of signals and process groups."""

import ctypes
import signal
import threading
from functools import cache
from typing import Any

NEW_PROCESS_GROUP = 0x200
_FOREVER = 0xFFFFFFFF
_SET_QUOTA_AND_TERMINATE = 0x101
_EXTENDED_LIMITS, _KILL_ON_CLOSE = 9, 0x2000
_LIMITS_WORDS, _FLAGS_WORD = 36, 4  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64 bits, in words of 32
_CRASHES = {
    0xC0000005: "access violation",
    0xC000001D: "illegal instruction",
    0xC0000094: "division by zero",
    0xC00000FD: "stack overflow",
    0xC0000374: "heap corruption",
    0xC0000409: "abort",
    3: "abort",
}


@cache
def _kernel() -> Any:
    kernel = getattr(ctypes, "WinDLL")("kernel32")  # noqa: B009  (the name exists only on Windows)
    for function in (kernel.CreateEventW, kernel.CreateJobObjectW, kernel.OpenProcess):
        function.restype = ctypes.c_void_p
    return kernel


def _stop_event(pid: int) -> ctypes.c_void_p:
    return ctypes.c_void_p(_kernel().CreateEventW(None, True, False, f"execnet-stop-{pid}"))


def listen_for_stop(own_pid: int) -> None:
    """Turn `ask_to_stop` into a SIGTERM here. Sent from outside, that signal would end the process at once."""
    event = _stop_event(own_pid)

    def wait() -> None:
        if _kernel().WaitForSingleObject(event, ctypes.c_ulong(_FOREVER)) == 0:
            signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=wait, name="execnet-stop", daemon=True).start()


def ask_to_stop(pid: int) -> None:
    event = _stop_event(pid)
    _kernel().SetEvent(event)
    _kernel().CloseHandle(event)


@cache
def _job() -> ctypes.c_void_p:
    job, limits = ctypes.c_void_p(_kernel().CreateJobObjectW(None, None)), (ctypes.c_uint32 * _LIMITS_WORDS)()
    limits[_FLAGS_WORD] = _KILL_ON_CLOSE
    _kernel().SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
    return job


def end_with_us(pid: int) -> None:
    """Have the system end that process when this one ends, even while it is suspended."""
    process = ctypes.c_void_p(_kernel().OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
    _kernel().AssignProcessToJobObject(_job(), process)
    _kernel().CloseHandle(process)


def crash_name(exit_code: int) -> str | None:
    """None if the code is that of an ordinary exit."""
    if exit_code in _CRASHES or exit_code >= 0xC0000000:
        return _CRASHES.get(exit_code, f"{exit_code:#x}")
    return None
