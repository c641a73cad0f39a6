"""Drawing a process's memory layout afresh.

Where a model's weights and small objects land decides how they share the CPU's caches. That gives each load a bias of
about 1%, which no length of measurement removes. It only averages out if each round has a layout of its own.
"""

import ctypes
import mmap
import os
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..support import system

_BLOCKS = 4000
_MADV_POPULATE_WRITE = 23  # from Linux 5.14 on


def scramble_heap() -> None:
    """Leave holes of random sizes for the next allocations to fall into. Only for Linux.

    Otherwise one model file always gets the same offsets, and names of another length would pass for a slowdown.
    """
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, (ctypes.c_void_p,)
    blocks = [libc.malloc(round(2 ** random.uniform(4, 11))) for _ in range(_BLOCKS)]
    for block in random.sample(blocks, _BLOCKS // 2):
        libc.free(block)


def move_to_new_pages() -> bool:
    """Returns whether it worked. Only for Linux, and a process whose runtime has no threads of its own.

    A forked copy holds on to the old pages, so that a write fault on each of them makes the kernel copy it.
    """
    libc = ctypes.CDLL(None)
    libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    libc.mincore.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
    system.release_free_memory()
    reading, writing = os.pipe()
    try:
        holder = os.fork()
    except OSError:
        holder = -1
    if holder == 0:
        try:
            os.close(writing)
            os.read(reading, 1)  # until the pipe closes, as it also does when we are killed
        finally:
            os._exit(0)
    try:
        if holder < 0:
            return False
        outcomes = [libc.madvise(start, length, _MADV_POPULATE_WRITE) for start, length in _resident_spans(libc)]
        return 0 in outcomes
    finally:
        os.close(reading)
        os.close(writing)
        if holder > 0:
            os.waitpid(holder, 0)


def _resident_spans(libc: ctypes.CDLL) -> Iterator[tuple[int, int]]:
    """The start and the length of each stretch of our own memory that has been touched."""
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        span, permissions, _, _, inode, *_ = line.split()
        if permissions != "rw-p" or inode != "0":
            continue
        start, end = (int(address, 16) for address in span.split("-"))
        resident = np.zeros((end - start) // mmap.PAGESIZE, np.uint8)
        if libc.mincore(start, end - start, resident.ctypes.data) == 0:
            edges = np.flatnonzero(np.diff(resident & 1, prepend=0, append=0)).tolist()
            for first, last in zip(edges[::2], edges[1::2], strict=True):
                yield start + first * mmap.PAGESIZE, (last - first) * mmap.PAGESIZE
