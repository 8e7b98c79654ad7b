"""Exact steps on the free variables, which end the zigzag of SMO on an ill-conditioned block."""

from dataclasses import replace

import numpy as np

from svmcli.control import serial_blas
from svmcli.kernels.compiling import compiled
from svmcli.solver.problem import Problem

Array = np.ndarray

MOST_FREE = 1200


def free_variables(problem: Problem, b: Array) -> Array:
    return np.flatnonzero((problem.lower < b) & (b < problem.upper) & (b != 0))


def iterations_worth(free: int) -> int:
    """About how many SMO iterations take as long as `descend_on_face`."""
    return 1500 + free**2 // 20 + free**3 // 5000


def descend_on_face(K: Array, problem: Problem, b: Array, G: Array, free: Array) -> None:
    """Improve b and G in place, moving only the `free` variables, within their pieces."""
    rows, start = K[free, : len(b)].astype(float), b[free]
    square, slope = rows[:, free], G[free] - problem.epsilon * np.sign(start)
    # The ridge outweighs the rounding of K, and the border keeps the sums.
    ridge = max(np.finfo(K.dtype).eps * len(free) ** 0.5, 1e-9) * np.diagonal(square)
    border = (problem.group[free, None] == np.unique(problem.group[free])) * np.mean(
        square.diagonal()
    )
    bordered = np.block(
        [[square + np.diag(ridge), border], [border.T, np.zeros((border.shape[1],) * 2)]]
    )
    with serial_blas():
        try:
            inverse = np.ascontiguousarray(np.linalg.inv(bordered)[: len(free), : len(free)])
        except np.linalg.LinAlgError:
            return
        lower = np.where(start > 0, 0, problem.lower[free])
        upper = np.where(start < 0, 0, problem.upper[free])
        values = start.copy()
        follow(inverse, inverse @ (slope - slope.mean()), lower, upper, values)
        moved = b.copy()
        moved[free] = values
        inside = np.zeros(len(b), bool)
        inside[free] = (lower < values) & (values < upper)
        moved = replace(problem, start=b).balanced(moved, inside)
        step = moved[free] - start
        change = step @ rows
        if (
            np.count_nonzero(moved != b) == np.count_nonzero(step)
            and step @ (slope - change[free] / 2) > 0
        ):
            b[:] = moved
            G -= change


@compiled
def follow(inverse: Array, direction: Array, lower: Array, upper: Array, values: Array) -> None:
    """Take Newton's step as far as the first bound, fix that variable, and go on with the rest.

    Fixing one is a rank-one change of the inverse, of which only the columns that are needed are
    formed: each from its original and the earlier ones, which `fixed` holds.
    """
    n = len(values)
    fixed, done = np.empty((n, n)), np.zeros(n, np.uint8)
    for count in range(n - 1):
        length, k = 1.0, -1
        for i in range(n):
            room = (upper[i] if direction[i] > 0 else lower[i]) - values[i]
            if not done[i] and abs(room) < length * abs(direction[i]):
                length, k = room / direction[i], i
        for i in range(n):
            if not done[i]:
                values[i] = min(max(values[i] + length * direction[i], lower[i]), upper[i])
        if k < 0:
            return
        values[k], done[k] = upper[k] if direction[k] > 0 else lower[k], 1
        column = fixed[count]
        for i in range(n):
            column[i] = inverse[k, i]
        for earlier in range(count):
            weight, other = fixed[earlier, k], fixed[earlier]
            for i in range(n):
                column[i] -= weight * other[i]
        if not column[k] > 0:
            return
        share, root = direction[k] / column[k], column[k] ** 0.5
        for i in range(n):
            direction[i] = (1 - length) * (direction[i] - share * column[i])
            column[i] /= root
