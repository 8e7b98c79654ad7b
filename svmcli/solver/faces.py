"""Exact steps on the free variables, which end the zigzag of SMO on an ill-conditioned block."""

from dataclasses import replace

import numpy as np

from svmcli.blas import serial_blas
from svmcli.kernels.compiling import compiled, inner
from svmcli.solver.conditions import Limits
from svmcli.solver.problem import Problem
from svmcli.solver.smo import subtract_product

Array = np.ndarray

MAX_FREE = 2500


def iterations_worth(free: int) -> int:
    """About how many SMO iterations take as long as `subspace_minimization`."""
    return 1000 + free**2 // 80 + free**3 // 300_000


def subspace_minimization(K: Array, problem: Problem, b: Array, G: Array, free: Array) -> None:
    """Improve b and G in place, moving only the `free` variables, within their pieces."""
    face = problem.take(free)
    start = b[free]
    square = K.take(free, axis=0).take(free, axis=1).astype(float)
    # The ridge outweighs the rounding of K.
    np.einsum("ii->i", square)[:] *= 1 + max(np.finfo(K.dtype).eps * len(free) ** 0.5, 1e-9)
    try:
        with serial_blas():
            factor = np.linalg.cholesky(square)
    except np.linalg.LinAlgError:
        return
    lower = np.where(start > 0, 0, face.lower)
    upper = np.where(start < 0, 0, face.upper)
    slope = G[free] - problem.epsilon * np.sign(start)
    values = start.copy()
    follow(factor, slope - slope.mean(), (lower, upper, face.group, 0.0), values)
    within = replace(face, lower=lower, upper=upper, start=start)
    moved = b.copy()
    after = G.copy()
    moved[free] = within.balanced(values, (lower < values) & (values < upper))
    subtract(K, moved - b, after)
    if (moved[free] - start) @ (slope + (after - G)[free] / 2) > 0:
        b[:] = moved
        G[:] = after


@compiled
def subtract(K: Array, steps: Array, G: Array) -> None:
    subtract_product(K, steps, G, np.empty(len(steps), np.intp))


@compiled
def follow(factor: Array, direction: Array, limits: Limits, values: Array) -> None:
    """Take Newton's step as far as the first bound, fix that variable, and go on with the rest.

    factor: L with LL' the Hessian. direction: the slope, which becomes the step. Holding a sum or
    a variable still is a rank-one change of the inverse Hessian; `held` has those terms.
    """
    (lower, upper, group, _) = limits
    n = len(values)
    for i in range(n):
        for j in range(i):
            factor[j, i] = factor[i, j]
    held = np.empty((n + 2, n))
    done = np.zeros(n, np.uint8)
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
            if not done[i] and abs(room) < length * abs(direction[i]):
                length = room / direction[i]
                k = i
        for i in range(n):
            if not done[i]:
                values[i] = min(max(values[i] + length * direction[i], lower[i]), upper[i])
        if k < 0:
            return
        values[k] = upper[k] if direction[k] > 0 else lower[k]
        done[k] = 1
        for i in range(n):
            direction[i] *= 1 - length
        members[0] = k
        if not _hold(factor, members[:1], held[: count + 1], direction):
            return
        count += 1


@inner
def _hold(factor: Array, members: Array, held: Array, direction: Array) -> bool:
    """Keep the sum of these variables still: fill the last row of `held`, and turn the step."""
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
    """Solve LL' in place, with L below the diagonal and L' above. x is 0 before `first`."""
    n = len(x)
    for j in range(first, n):
        x[j] = own = x[j] / factor[j, j]
        for i in range(np.uintp(j + 1), np.uintp(n)):
            x[i] -= own * factor[np.uintp(j), i]
    for j in range(n - 1, -1, -1):
        x[j] = own = x[j] / factor[j, j]
        for i in range(np.uintp(j)):
            x[i] -= own * factor[np.uintp(j), i]
