"""Subspace minimisation: exact steps on the free variables, as an active-set method takes them.

They end the zigzag of SMO on an ill-conditioned block. Names follow `kkt`.
"""

from dataclasses import replace

import numpy as np

from svmcli.kernels.cpu.tiles import RowSource, fill_row
from svmcli.runtime.blas import serial_blas
from svmcli.runtime.compiling import compiled, inner
from svmcli.solver.kkt import Limits
from svmcli.solver.problem import Problem
from svmcli.solver.smo import subtract_product

Array = np.ndarray


def subspace_minimization(
    K: Array, source: RowSource, problem: Problem, b: Array, G: Array, free: Array
) -> None:
    """Improve b and G in place, moving only the `free` variables, and none of them past 0."""
    subproblem = problem.take(free)
    start = b[free]
    square = np.empty((len(free), len(free)))
    _gather(K, source, free, square)
    # The ridge outweighs the rounding of K.
    np.einsum("ii->i", square)[:] *= 1 + max(np.finfo(K.dtype).eps * len(free) ** 0.5, 1e-9)
    try:
        with serial_blas():
            factor = np.linalg.cholesky(square)
    except np.linalg.LinAlgError:
        return
    lower = np.where(start > 0, 0, subproblem.lower)
    upper = np.where(start < 0, 0, subproblem.upper)
    slope = G[free] - problem.epsilon * np.sign(start)
    values = start.copy()
    _projected_newton_step(
        factor, slope - slope.mean(), (lower, upper, subproblem.group, 0.0), values
    )
    within = replace(subproblem, lower=lower, upper=upper, start=start)
    moved = b.copy()
    after = G.copy()
    moved[free] = within.with_exact_sums(values, (lower < values) & (values < upper))
    _subtract_product(K, moved - b, after)
    improvement = (moved[free] - start) @ (slope + (after - G)[free] / 2)
    if improvement > 0:
        b[:] = moved
        G[:] = after


@compiled
def _gather(K: Array, source: RowSource, free: Array, square: Array) -> None:
    """Set the square to K[free][:, free], first computing the rows that K lacks."""
    for i in range(len(free)):
        fill_row(source, free[i], K)
        for j in range(len(free)):
            square[i, j] = K[np.uintp(free[i]), np.uintp(free[j])]


@compiled
def _subtract_product(K: Array, steps: Array, G: Array) -> None:
    """Subtract K @ steps from G, when called from Python."""
    subtract_product(K, steps, G, np.empty(len(steps), np.intp))


@compiled
def _projected_newton_step(factor: Array, direction: Array, limits: Limits, values: Array) -> None:
    """Take Newton's step as far as the first bound, fix that variable, and go on with the rest.

    `factor` is L, where LL' is the Hessian. `direction` comes as the slope, and becomes the step.
    Holding a sum or a variable still changes the inverse Hessian by a term of rank one, and the
    rows of `held` are those terms.
    """
    lower, upper, group, _ = limits
    n = len(values)
    for i in range(n):
        for j in range(i):
            factor[j, i] = factor[i, j]
    held = np.empty((n + 2, n))
    is_fixed = np.zeros(n, np.uint8)
    count = np.intp(0)
    _solve(factor, direction, 0)
    members = np.empty(n, np.intp)
    for g in range(2):
        size = 0
        for i in range(n):
            members[size] = i
            size += group[i] == g
        count += _hold(factor, members[:size], held[: count + 1], direction)
    while count < n:
        length = 1.0
        k = -1
        for i in range(n):
            room = (upper[i] if direction[i] > 0 else lower[i]) - values[i]
            if not is_fixed[i] and abs(room) < length * abs(direction[i]):
                length = room / direction[i]
                k = i
        for i in range(n):
            if not is_fixed[i]:
                values[i] = min(max(values[i] + length * direction[i], lower[i]), upper[i])
        if k < 0:
            return
        values[k] = upper[k] if direction[k] > 0 else lower[k]
        is_fixed[k] = 1
        for i in range(n):
            direction[i] *= 1 - length
        members[0] = k
        if not _hold(factor, members[:1], held[: count + 1], direction):
            return
        count += 1


@inner
def _hold(factor: Array, members: Array, held: Array, direction: Array) -> bool:
    """Constrain the sum of these variables: fill the last row of `held`, and turn the step.

    Return False if the constraint adds nothing to those before it.
    """
    column = held[-1]
    n = np.uintp(len(direction))
    for i in range(n):
        column[i] = 0
    for m in range(len(members)):
        column[members[m]] = 1
    _solve(factor, column, members[0] if len(members) else len(column))
    for earlier in range(len(held) - 1):
        other = held[earlier]
        weight = _total(other, members)
        for i in range(n):
            column[i] -= weight * other[i]
    own = _total(column, members)
    if not own > 0:
        return False
    share = _total(direction, members) / own
    scale = own**-0.5
    for i in range(n):
        direction[i] -= share * column[i]
        column[i] *= scale
    return True


@inner
def _total(values: Array, members: Array) -> float:
    total = 0.0
    for m in range(len(members)):
        total += values[members[m]]
    return total


@inner
def _solve(factor: Array, x: Array, first: int) -> None:
    """Replace x, which is 0 before `first`, by the solution z of LL'z = x.

    `factor` holds L below its diagonal, and L' above.
    """
    n = len(x)
    for j in range(first, n):
        own = x[j] / factor[j, j]
        x[j] = own
        for i in range(np.uintp(j + 1), np.uintp(n)):
            x[i] -= own * factor[np.uintp(j), i]
    for j in range(n - 1, -1, -1):
        own = x[j] / factor[j, j]
        x[j] = own
        for i in range(np.uintp(j)):
            x[i] -= own * factor[np.uintp(j), i]
