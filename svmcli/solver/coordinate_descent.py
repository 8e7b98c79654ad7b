"""Dual coordinate descent, for linear problems on wide, sparse rows (Hsieh et al. 2008; LIBLINEAR).

With w = X'b at hand, a step on one variable costs only its row's nonzero values. Such a step breaks
its group's sum, which LIBLINEAR avoids by having no intercept. Here the sums are held by the method
of multipliers: a variable sees the gradient t - Xw - multiplier - penalty x (the excess in its
sum), and the multipliers take up that excess after each epoch. Names follow `kkt`.
"""

import math

import numpy as np

from svmcli.kernels import Rows
from svmcli.kernels.vectors import squared_norms
from svmcli.runtime.compiling import compiled, inner
from svmcli.runtime.control import Control
from svmcli.solver import heuristics
from svmcli.solver.kkt import Limits, offsets
from svmcli.solver.problem import Problem, Solution

Array = np.ndarray
# The (indptr, indices, data) of a CSR matrix.
Compressed = tuple[Array, Array, Array]

# The penalty on an excess in a sum, as a share of a typical curvature.
_PENALTY = 0.01


class CoordinateDescent:
    """Solves linear problems on the sparse rows X. Its iterations are epochs over the variables.

    value_budget: how many nonzero values it may read for one problem.
    """

    def __init__(self, X: Rows, value_budget: float, control: Control) -> None:
        self.X = X
        self.control = control
        self.norms = squared_norms(X).astype(float)
        self.rows = (
            X.indptr.astype(np.uint64),
            X.indices.astype(np.uint32),
            np.require(X.data, float, ["C", "W"]),
        )
        values_per_step = X.nnz / X.shape[0] + heuristics.COORDINATE_STEP_VALUES
        self.max_steps = value_budget / values_per_step
        self.steps_per_call = heuristics.COORDINATE_VALUES_PER_CALL / values_per_step

    def solve(
        self, problem: Problem, tolerance: float, start: Solution | None, max_iter: int
    ) -> Solution:
        """Solve from `start`, in at most `max_iter` epochs."""
        b = (start.coef if start else problem.start).copy()
        # The first row holds each group's multiplier, and the second the excess in its sum.
        sums = np.array([start.multipliers if start else np.zeros(2), np.zeros(2)])
        width = np.mean(problem.upper - problem.lower)
        penalty = _PENALTY * (self.norms.mean() + 1 / width)
        w = self.X.T @ b
        data = self.rows, self.norms + penalty, problem.linear_term
        left = self.max_steps
        target_gap = 0.8 * tolerance
        epochs = 0
        while True:
            budget = int(min(left, self.steps_per_call)), max_iter - epochs
            steps, used, gap = _descend(
                data, problem.limits, penalty, (b, w, sums), target_gap, budget
            )
            left -= steps
            epochs += used
            is_spent = left < 1 or epochs >= max_iter or self.control.expired()
            if gap <= target_gap or is_spent:
                solution = self._checked(problem, b, tolerance, epochs)
                if solution.converged or is_spent:
                    return solution
                target_gap /= 2
            self.control.report("solving", min(max(math.log(gap + target_gap, tolerance), 0), 1))

    def _checked(self, problem: Problem, b: Array, tolerance: float, epochs: int) -> Solution:
        """Return the solution at b, with its sums made exact and its gradient computed afresh."""
        b = problem.with_exact_sums(b, problem.is_free(b))
        G = problem.linear_term - self.X @ (self.X.T @ b)
        gap, multipliers = problem.kkt_violation(b, G)
        return Solution(b, G, multipliers, gap <= tolerance, np.zeros(len(b)), epochs)


@compiled
def _descend(
    data: tuple[Compressed, Array, Array],
    limits: Limits,
    penalty: float,
    state: tuple[Array, Array, Array],
    target_gap: float,
    budget: tuple[int, int],
) -> tuple[int, int, float]:
    """Run epochs in random order, until one over all variables sees a gap within `target_gap`.

    A variable is shrunk away while its gradient holds it on a bound by half the last epoch's gap.
    Return the steps and epochs used, which `budget` limits, and the last gap over all variables.
    """
    rows, curvatures, linear_term = data
    lower, upper, group, epsilon = limits
    b, w, sums = state
    n = len(linear_term)
    order = np.arange(n)
    count = n
    seed = np.uint64(budget[1])
    steps = 0
    epochs = 0
    gap = np.inf
    whole_gap = np.inf
    while steps <= budget[0] and epochs < budget[1]:
        seed = _shuffle(order[:count], seed)
        kept = 0
        top = 0.0
        bottom = 0.0
        for place in range(count):
            i = order[place]
            g = group[i]
            G = linear_term[i] - _dot(rows, i, w) - sums[0, g] - penalty * sums[1, g]
            rise, fall = offsets(b[i], lower[i], upper[i], epsilon)
            top = max(top, G + rise)
            bottom = min(bottom, G + fall)
            if max(G + rise, -G - fall) > -gap / 2:
                order[place] = order[kept]
                order[kept] = i
                kept += 1
            if G + rise > 0 or G + fall < 0:
                pull = b[i] * curvatures[i] + G
                wanted = (pull - max(-epsilon, min(pull, epsilon))) / curvatures[i]
                new = max(lower[i], min(wanted, upper[i]))
                _add(rows, i, new - b[i], w)
                sums[1, g] = sums[1, g] + new - b[i]
                b[i] = new
        for g in range(2):
            sums[0, g] += penalty * sums[1, g]
        steps += count + 1
        epochs += 1
        gap = top - bottom + penalty * max(abs(sums[1, 0]), abs(sums[1, 1]))
        if count == n:
            whole_gap = gap
            if gap <= target_gap:
                break
        count = n if gap <= max(target_gap, whole_gap / 30) else kept
    return steps, epochs, whole_gap


@inner
def _shuffle(order: Array, seed: np.uint64) -> np.uint64:
    """Shuffle in place, and return the next seed.

    The numbers are Knuth's linear congruential ones, because numba's generator is the thread's.
    """
    for place in range(len(order) - 1, 0, -1):
        seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((seed >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
        order[place], order[other] = order[other], order[place]
    return seed


@inner
def _dot(rows: Compressed, i: int, w: Array) -> float:
    """Return the dot product of row i and w."""
    starts, columns, values = rows
    total = 0.0
    for entry in range(starts[i], starts[i + 1]):
        total += values[entry] * w[columns[entry]]
    return total


@inner
def _add(rows: Compressed, i: int, step: float, w: Array) -> None:
    """Add `step` times row i to w."""
    starts, columns, values = rows
    for entry in range(starts[i], starts[i + 1]):
        w[columns[entry]] += step * values[entry]
