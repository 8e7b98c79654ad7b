"""Compiled comparisons of one string with a vector's worth of others at a time.

A string is an array of positive codes. A panel (positions, lanes) holds one string in each lane,
padded with zeros, which match nothing.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from svmcli.kernels.compiling import compiled, inner
from svmcli.kernels.kernel import Block, Rows
from svmcli.kernels.simd import VECTOR_BYTES, fma, lanes, load, splat, store

Array = np.ndarray
_LANES = VECTOR_BYTES // 8


def in_lanes(
    Z: Rows,
    compare: Callable[..., None],
    settings: tuple[Any, ...],
    rows_in_a_call: int = sys.maxsize,
) -> Block:
    """Blocks from `compare`. Strings of like length share a panel, to waste little on padding."""
    lengths = np.diff(Z.indptr)
    order = np.argsort(lengths, kind="stable")
    members = [order[start : start + _LANES] for start in range(0, len(order), _LANES)]
    panels = [np.zeros((lengths[rows[-1]], _LANES)) for rows in members]
    for panel, rows in zip(panels, members, strict=True):
        for lane, row in enumerate(rows):
            panel[: lengths[row], lane] = Z.data[Z.indptr[row] : Z.indptr[row + 1]]

    def block(X: Rows) -> Array:
        values = np.empty((X.shape[0], len(order)))
        part = np.empty((X.shape[0], _LANES))
        starts = X.indptr.astype(np.int64)
        for panel, rows in zip(panels, members, strict=True):
            for first in range(0, len(part), rows_in_a_call):
                compare(X.data, starts[first:], panel, part[first:][:rows_in_a_call], *settings)
            values[:, rows] = part[:, : len(rows)]
        return values

    return block


@inner
def _matches(panel: Array, position: int, code: float) -> Any:
    """1 in the lanes that hold `code` at this position, 0 in the others."""
    difference = load(panel, position * lanes(panel)) - code
    return np.maximum(1 - difference * difference, 0)


@compiled
def subsequences(
    codes: Array, starts: Array, panel: Array, values: Array, length: int, decay: float
) -> None:
    """Lodhi's recursion. prefix[l, j] is K'_l of the letters seen so far with the first j of t.

    Longer subsequences are updated first, so that each reads the level below as it was.
    """
    width = lanes(panel)
    size = len(panel)
    level = (size + 1) * width
    prefix = np.empty(length * level)
    match = np.empty(level)
    for row in range(len(values)):
        prefix[:level] = 1.0
        prefix[level:] = 0.0
        total = splat(panel, 0)
        for letter in range(starts[row], starts[row + 1]):
            for j in range(size):
                found = _matches(panel, j, codes[letter]) * (decay * decay)
                store(match, j * width, found)
                total = fma(found, load(prefix, (length - 1) * level + j * width), total)
            for here in range((length - 1) * level, 0, -level):
                tail = splat(panel, 0)
                for j in range(0, size * width, width):
                    tail = fma(tail, decay, load(match, j) * load(prefix, here - level + j))
                    after = here + j + width
                    store(prefix, after, fma(load(prefix, after), decay, tail))
        store(values, row * width, total)


@compiled
def aligned_runs(codes: Array, starts: Array, panel: Array, values: Array, degree: int) -> None:
    """A run of r <= d matches ends one substring of each length up to r.

    Their weights sum to r (2d + 1 - r) / (d (d + 1)).
    """
    for row in range(len(values)):
        run = total = splat(panel, 0)
        for j in range(min(len(panel), starts[row + 1] - starts[row])):
            run = np.minimum(run + 1, degree) * _matches(panel, j, codes[starts[row] + j])
            total = fma(run, (2 * degree + 1) - run, total)
        store(values, row * lanes(panel), total / (degree * (degree + 1)))
