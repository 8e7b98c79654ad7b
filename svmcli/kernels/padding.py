"""Memory for SIMD code: rows padded to whole vectors, on cache lines, in recycled buffers."""

import math
import threading
import weakref
from bisect import bisect_left, insort
from typing import Any

import numpy as np

from svmcli.kernels import heuristics

# Rows are padded to this many elements on every processor and in both precisions.
PAD = 64
CACHE_LINE_BYTES = 64

# Buffers that no array refers to, by size. The lock is reentrant, since a finaliser takes it.
_idle_buffers: list[np.ndarray] = []
_IDLE_LOCK = threading.RLock()


def padded(count: int) -> int:
    """Round a count up to a multiple of PAD."""
    return -(-count // PAD) * PAD


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return an uninitialised array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not size:
        return np.empty(shape, dtype)
    raw = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


def recycled(size: int) -> np.ndarray:
    """Return at least `size` aligned bytes, in memory that has been used before if there is any.

    Fresh pages from the system cost more than filling them with kernel values does. The memory
    comes back when the last array that refers to it has gone.
    """
    if not heuristics.MIN_RECYCLED_BYTES <= size <= heuristics.MAX_IDLE_BYTES // 2:
        return aligned((size,), np.uint8)
    with _IDLE_LOCK:
        place = bisect_left(_idle_buffers, size, key=len)
        buffer = _idle_buffers.pop(place) if place < len(_idle_buffers) else None
    if buffer is None:
        # A power of two leaves room to grow, and pages that are never touched cost nothing.
        buffer = aligned((1 << (size - 1).bit_length(),), np.uint8)
    # Views of this array keep it alive, rather than the buffer under it.
    lent = np.frombuffer(buffer.data, np.uint8)
    weakref.finalize(lent, _take_back, buffer).atexit = False
    return lent


def _take_back(buffer: np.ndarray) -> None:
    with _IDLE_LOCK:
        insort(_idle_buffers, buffer, key=len)
        while sum(map(len, _idle_buffers)) > heuristics.MAX_IDLE_BYTES:
            del _idle_buffers[0]
