"""Many small problems and costs on one dense kernel matrix, in a single compiled call.

A small solve takes less time than the Python around it would. This loop is the shortcut of
`path.solve_path`: it does the easy solves, and leaves the rest of each problem's path.
"""

import numpy as np

from svmcli.kernels.compiling import compiled, inner
from svmcli.kernels.padding import PAD
from svmcli.solver.kkt import Limits, gap, multipliers, rescale_warm_start
from svmcli.solver.smo import solve_block, subtract_product

Array = np.ndarray

# With this many SMO iterations in all, the call returns within about a second.
_ITERATIONS_PER_CALL = 1_500_000


@inner
def _copy_block(K: Array, rows: Array, block: Array) -> None:
    """Set the block to K[rows, rows], with the last column repeated as padding."""
    for i in range(len(rows)):
        for j in range(block.shape[1]):
            column = np.uintp(rows[np.uintp(min(j, len(rows) - 1))])
            block[np.uintp(i), np.uintp(j)] = K[np.uintp(rows[i]), column]


@compiled
def solve_small_paths(
    K: Array,
    batch: tuple[Array, Array, Array, Array],
    limits: Limits,
    costs: Array,
    rounding: tuple[Array, float],
    tolerance: float,
    iteration_budget: int,
    scratch: tuple[Array, Array],
    path: tuple[Array, Array, Array, Array, Array, Array],
) -> None:
    """Fill the arrays of an unsolved `Path`, up to each problem's first unconverged solution.

    batch: (edges, index, linear term, start).
    rounding: each row's norm times the precision, and the largest squared error bound to accept.
    iteration_budget: the SMO iterations for one problem at one cost.
    scratch: room for a problem's own block, and for `solve_block`.
    """
    edges, index, linear_terms, starts = batch
    roundings, max_squared_error = rounding
    coef, gradient, found_multipliers, converged, squared_error_bound, iterations = path
    extremes = np.empty((2, 2))
    iterations_left = _ITERATIONS_PER_CALL
    for number in range(len(edges) - 1):
        first = edges[number]
        last = edges[number + 1]
        m = last - first
        rows = index[first:last]
        linear_term = linear_terms[first:last]
        block = K
        if len(edges) > 2:
            width = -(-m // PAD) * PAD
            block = scratch[0][: m * width].reshape(m, width)
            _copy_block(K, rows, block)
        lower = np.empty(m)
        upper = np.empty(m)
        own_limits = lower, upper, limits[2][first:last], limits[3]
        sums_grow = False
        for i in range(first, last):
            sums_grow |= starts[i] != 0
        for step in range(len(costs)):
            b = coef[step, first:last]
            G = gradient[step, first:last]
            for i in range(m):
                lower[i] = limits[0][first + i] * costs[step]
                upper[i] = limits[1][first + i] * costs[step]
            if step:
                for i in range(m):
                    b[i] = coef[step - 1, first + i]
                    G[i] = gradient[step - 1, first + i]
                growth = costs[step] / costs[step - 1]
                rescale_warm_start(b, G, linear_term, own_limits, growth, sums_grow)
            else:
                subtract_product(block, b, G, np.empty(m, np.intp))
            budget = min(iteration_budget, iterations_left)
            used = solve_block(block, b, G, own_limits, tolerance, budget, scratch[1])
            iterations[step, number] = used
            iterations_left -= used
            squared_error = 0.0
            for i in range(m):
                squared_error += (b[i] * roundings[rows[i]]) ** 2
            squared_error_bound[step, number] = squared_error
            is_optimal = gap(b, G, own_limits, extremes) <= tolerance
            multipliers(b, G, own_limits, extremes, found_multipliers[step, number])
            if not (is_optimal and squared_error <= max_squared_error):
                break
            converged[step, number] = True
