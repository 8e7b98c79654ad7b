"""The compiled loops of the string kernels, which compare one string with several at a time.

A string is an array of positive codes. A panel (positions, lanes) holds one string in each lane
of a SIMD vector, padded with zeros, which match nothing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from svmcli.kernels import heuristics
from svmcli.kernels.cpu.simd import VECTOR_BYTES, broadcast, fma, lanes, load, splat, store
from svmcli.kernels.kernel import Block, Rows
from svmcli.runtime.compiling import compiled, inner
from svmcli.runtime.deadline import checkpoint

Array = np.ndarray

_LANES = VECTOR_BYTES // 8


def blocks_against(
    Z: Rows, compare: Callable[..., None], settings: tuple[Any, ...], steps_per_row: int
) -> Block:
    """Return blocks against the strings Z, from one of the compiled functions of this file.

    `steps_per_row` is about how many vector steps one row takes with one panel.
    """
    panels = _panels(Z)
    step = max(1, heuristics.STRING_STEPS_PER_CALL // steps_per_row)

    def block(X: Rows) -> Array:
        values = np.empty((X.shape[0], Z.shape[0]))
        part = np.empty((X.shape[0], _LANES))
        starts = X.indptr.astype(np.int64)
        for members, panel in panels:
            for first in range(0, len(part), step):
                checkpoint()
                compare(X.data, starts[first:], panel, part[first : first + step], *settings)
            values[:, members] = part[:, : len(members)]
        return values

    return block


def own_subsequences(X: Rows, length: int, decay: float) -> Array:
    """Return the subsequence kernel's value between each string and itself."""
    values = np.empty(X.shape[0])
    part = np.empty((1, _LANES))
    for members, panel in _panels(X):
        checkpoint()
        subsequences(np.empty(0), np.array([0, len(panel)], np.int64), panel, part, length, decay)
        values[members] = part[0, : len(members)]
    return values


def _panels(Z: Rows) -> list[tuple[Array, Array]]:
    """Return (row numbers, panel) pairs. Strings of like length share a panel, to pad little."""
    lengths = np.diff(Z.indptr)
    order = np.argsort(lengths, kind="stable")
    panels = []
    for start in range(0, len(order), _LANES):
        members = order[start : start + _LANES]
        panel = np.zeros((lengths[members[-1]], _LANES))
        for lane, row in enumerate(members):
            panel[: lengths[row], lane] = Z.data[Z.indptr[row] : Z.indptr[row + 1]]
        panels.append((members, panel))
    return panels


@inner
def _matches(panel: Array, position: int, code: Any) -> Any:
    """Return 1 in the lanes that hold the vector `code` at this position, and 0 in the others."""
    difference = load(panel, position * lanes(panel)) - code
    return np.maximum(1 - difference * difference, 0)


@compiled
def subsequences(
    codes: Array, starts: Array, panel: Array, values: Array, length: int, decay: float
) -> None:
    """Fill values (rows, lanes) by the recursion of Lodhi et al. (2002).

    prefix[l, j] is their K'_l between the row's letters so far and the panel's first j. Longer
    subsequences are updated first, so that each reads the level below as it was. With no `codes`,
    each lane of the panel is compared with itself.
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
            code = broadcast(codes, letter) if len(codes) else load(panel, letter * width)
            # This is 0 in a lane whose own string has ended, so that padding matches no padding.
            weight = np.minimum(code, 1) * (decay * decay)
            for j in range(size):
                found = _matches(panel, j, code) * weight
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
    """Fill values (rows, lanes) with the weighted-degree kernel of degree d.

    A run of r <= d matching letters ends one substring of each length up to r. The weights of
    those substrings sum to r (2d + 1 - r) / (d (d + 1)).
    """
    for row in range(len(values)):
        run = splat(panel, 0)
        total = splat(panel, 0)
        for j in range(min(len(panel), starts[row + 1] - starts[row])):
            code = broadcast(codes, starts[row] + j)
            run = np.minimum(run + 1, degree) * _matches(panel, j, code)
            total = fma(run, (2 * degree + 1) - run, total)
        store(values, row * lanes(panel), total / (degree * (degree + 1)))
