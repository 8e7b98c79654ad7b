"""Many small problems and costs on one dense kernel matrix, in a single compiled call.

A small solve takes less time than the Python around it would. This loop does the easy ones, and
leaves each problem's path, from the first that is not easy, to `series`.
"""

import numpy as np

from svmcli.kernels.compiling import compiled, inner
from svmcli.kernels.simd import PAD
from svmcli.solver.conditions import Limits, gap, levels, widen
from svmcli.solver.smo import solve_block, subtract_product

Array = np.ndarray

# The call returns within about a second.
_ITERATIONS_IN_A_CALL = 1_500_000


@inner
def _copy_block(K: Array, rows: Array, block: Array) -> None:
    """K among `rows`, with the last column repeated as padding."""
    for i in range(len(rows)):
        for j in range(block.shape[1]):
            column = np.uintp(rows[np.uintp(min(j, len(rows) - 1))])
            block[np.uintp(i), np.uintp(j)] = K[np.uintp(rows[i]), column]


@compiled
def walk(
    K: Array,
    stack: tuple[Array, Array, Array, Array],
    limits: Limits,
    scales: Array,
    rounding: tuple[Array, float],
    tolerance: float,
    patience: int,
    scratch: tuple[Array, Array],
    path: tuple[Array, Array, Array, Array, Array, Array],
) -> None:
    """Fill the arrays of a `Path` up to and including each problem's first unconverged entry.

    stack: (edges, index, target, start).
    rounding: for each row of K, its size times the precision; and the noise at which to give up.
    scratch: room for a problem's own block, and for `solve_block`.
    """
    (edges, index, targets, starts) = stack
    (sizes, loudest) = rounding
    coef, gradient, found, converged, noise, iterations = path
    ends = np.empty((2, 2))
    left = _ITERATIONS_IN_A_CALL
    for s in range(len(edges) - 1):
        first = edges[s]
        last = edges[s + 1]
        rows = index[first:last]
        target = targets[first:last]
        m = last - first
        block = K
        if len(edges) > 2:
            width = -(-m // PAD) * PAD
            block = scratch[0][: m * width].reshape(m, width)
            _copy_block(K, rows, block)
        lower = np.empty(m)
        upper = np.empty(m)
        sums = False
        own = lower, upper, limits[2][first:last], limits[3]
        for step in range(len(scales)):
            b = coef[step, first:last]
            G = gradient[step, first:last]
            for i in range(m):
                lower[i] = limits[0][first + i] * scales[step]
                upper[i] = limits[1][first + i] * scales[step]
                b[i] = coef[step - 1, first + i] if step else starts[first + i] * scales[0]
                G[i] = gradient[step - 1, first + i] if step else target[i]
            if step:
                widen(b, G, target, own, scales[step] / scales[step - 1], sums)
            else:
                subtract_product(block, b, G, np.empty(m, np.intp))
                for value in b:
                    sums |= value != 0
            used = solve_block(block, b, G, own, tolerance, min(patience, left), scratch[1])
            iterations[step, s] = used
            left = left - used
            for i in range(m):
                noise[step, s] += (b[i] * sizes[rows[i]]) ** 2
            if not (gap(b, G, own, ends) <= tolerance and noise[step, s] <= loudest):
                break
            levels(b, G, own, ends, found[step, s])
            converged[step, s] = True
