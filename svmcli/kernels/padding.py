"""Memory for SIMD code: rows padded to whole vectors, and aligned on cache lines."""

import math
from typing import Any

import numpy as np

# Rows are padded to this many elements on every processor and in both precisions.
PAD = 64
CACHE_LINE_BYTES = 64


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
