"""Many small problems and costs on one kernel matrix, in a single compiled call.

A small solve takes less time than the Python around it would. This loop is the shortcut of
`path.solve_path`: it does the easy solves, and leaves the rest of each problem's path.
"""

import numpy as np

from svmcli.kernels.cpu.points import STORED
from svmcli.kernels.cpu.simd import lanes
from svmcli.kernels.cpu.tiles import fill_row, pack
from svmcli.kernels.kernel import Form
from svmcli.kernels.padding import PAD
from svmcli.runtime.compiling import compiled
from svmcli.solver.kkt import Limits, gap, multipliers, rescale_warm_start
from svmcli.solver.smo import solve_block, subtract_product

Array = np.ndarray

# With this many SMO iterations in all, the call returns within about a second.
_ITERATIONS_PER_CALL = 1_500_000


@compiled
def solve_small_paths(
    kernel: tuple[Array, tuple[int, int], Form, Array, Array],
    batch: tuple[Array, Array, Array, Array],
    limits: Limits,
    costs: Array,
    rounding: tuple[Array, float],
    tolerance: float,
    budgets: tuple[int, int],
    scratch: tuple[Array, Array, Array],
    path: tuple[Array, Array, Array, Array, Array, Array],
) -> None:
    """Fill the arrays of an unsolved `Path`, up to each problem's first unconverged solution.

    kernel: (X, measure, form, rows of X, diagonal). Row i of the kernel matrix belongs to
        X[rows of X[i]]. With the measure STORED, X is that matrix itself.
    batch: (edges, index, linear term, start).
    rounding: each row's norm times the precision, and the largest squared error bound to accept.
    budgets: the SMO iterations for one problem at one cost, and the most rows of a problem.
        Larger problems are left as they are.
    scratch: flat room for a problem's own block, for its panels, and for `solve_block`.
    """
    X, measure, form, rows_of_X, diagonal = kernel
    iteration_budget, max_rows = budgets
    block_room, panel_room, spare = scratch
    edges, index, linear_terms, starts = batch
    roundings, max_squared_error = rounding
    coef, gradient, found_multipliers, converged, squared_error_bound, iterations = path
    extremes = np.empty((2, 2))
    iterations_left = _ITERATIONS_PER_CALL
    for number in range(len(edges) - 1):
        first = edges[number]
        last = edges[number + 1]
        m = last - first
        if m > max_rows:
            continue
        rows = index[first:last]
        linear_term = linear_terms[first:last]
        is_whole = len(edges) == 2 and measure[0] == STORED
        width = -(-m // PAD) * PAD
        K = X if is_whole else block_room[: m * width].reshape(m, width)
        p = 0 if measure[0] == STORED else X.shape[1]
        panels = panel_room[: width * p].reshape(width // lanes(X), p, lanes(X))
        own_rows = np.empty(0 if is_whole else m, np.intp)
        is_known = np.empty(len(own_rows), np.uint8)
        for i in range(len(own_rows)):
            own_rows[i] = rows_of_X[rows[i]]
            is_known[i] = 0
            K[i, i] = diagonal[rows[i]]
        if p:
            pack(X, own_rows, panels, np.intp(0), len(panels))
        source = X, own_rows, panels, measure, form, is_known
        lower = np.empty(m)
        upper = np.empty(m)
        own_limits = lower, upper, limits[2][first:last], limits[3]
        sums_grow = np.bool_(False)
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
                for i in range(m):
                    if b[i]:
                        fill_row(source, i, K)
                subtract_product(K, b, G, np.empty(m, np.intp))
            budget = min(iteration_budget, iterations_left)
            used = solve_block(K, source, b, G, own_limits, tolerance, budget, spare)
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
