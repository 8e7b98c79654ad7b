"""The compiled loops of a partition. They are apart so that opening a model needs no numba."""

import numpy as np

from svmcli.runtime.compiling import compiled, inner

Array = np.ndarray


@inner
def _projection(Z: Array, row: int, coordinates: Array, directions: Array, node: int) -> float:
    total = 0.0
    for k in range(coordinates.shape[1]):
        total += Z[row, coordinates[node, k]] * directions[node, k]
    return total


@compiled
def project(Z: Array, rows: Array, coordinates: Array, direction: Array, along: Array) -> None:
    """Set `along` to the projections of Z[rows] on one direction (1, size)."""
    for at in range(len(rows)):
        along[at] = _projection(Z, rows[at], coordinates, direction, 0)


@compiled
def route(
    Z: Array, coordinates: Array, directions: Array, thresholds: Array, children: Array, ends: Array
) -> None:
    """Set `ends` to the negative child at which each row of Z leaves the tree."""
    # Several rows go down together, so that the processor can overlap their steps.
    for start in range(0, len(Z), 16):
        rows = range(start, min(start + 16, len(Z)))
        for row in rows:
            ends[row] = 0
        is_moving = True
        while is_moving:
            is_moving = False
            for row in rows:
                node = ends[row]
                if node >= 0:
                    along = _projection(Z, row, coordinates, directions, node)
                    ends[row] = children[node, int(along > thresholds[node])]
                    is_moving = True
