"""The solver for linear problems on wide, sparse rows: one variable at a time (Hsieh et al. 2008).

With w = X'b at hand, a step costs only the row's nonzero values. A lone step would break its
group's sum, so the sums are held by the method of multipliers: a variable sees the gradient
t - Xw - level - stiffness x (the excess in its sum), and the levels take up that excess after each
round. Names follow `conditions`.
"""

import math

import numpy as np

from svmcli.control import Control
from svmcli.kernels import Rows
from svmcli.kernels.compiling import compiled, inner
from svmcli.kernels.vectors import squared_norms
from svmcli.solver.conditions import Limits, offsets
from svmcli.solver.problem import Problem, Solution

Array = np.ndarray
Compressed = tuple[Array, Array, Array]

_STIFFNESS = 0.01
_VALUES_IN_A_CALL = 2e8


class Coordinates:
    """Problems on the sparse rows X. A `Solution` counts rounds as its iterations.

    patience: the values that it may read for one problem.
    """

    def __init__(self, X: Rows, patience: float, control: Control) -> None:
        self.X = X
        self.control = control
        self.norms = squared_norms(X).astype(float)
        self.rows = (
            X.indptr.astype(np.uint64),
            X.indices.astype(np.uint32),
            np.require(X.data, float, ["C", "W"]),
        )
        values_a_step = X.nnz / X.shape[0] + 20
        self.steps = patience / values_a_step
        self.steps_a_call = _VALUES_IN_A_CALL / values_a_step

    def solve(
        self, problem: Problem, tolerance: float, start: Solution | None, most: int
    ) -> Solution:
        """From `start`, in at most `most` rounds."""
        b = (start.coef if start else problem.start).copy()
        # By group: the level, and the excess.
        sums = np.array([start.levels if start else np.zeros(2), np.zeros(2)])
        width = np.mean(problem.upper - problem.lower)
        stiffness = _STIFFNESS * (self.norms.mean() + 1 / width)
        w = self.X.T @ b
        data = self.rows, self.norms + stiffness, problem.target
        left = self.steps
        aim = 0.8 * tolerance
        rounds = 0
        while True:
            budget = int(min(left, self.steps_a_call)), most - rounds
            steps, used, gap = _descend(data, problem.limits, stiffness, (b, w, sums), aim, budget)
            left = left - steps
            rounds = rounds + used
            last = left < 1 or rounds >= most or self.control.expired()
            if gap <= aim or last:
                found = self._judged(problem, b, tolerance, rounds)
                if found.converged or last:
                    return found
                aim /= 2
            self.control.report("solving", min(max(math.log(gap + aim, tolerance), 0), 1))

    def _judged(self, problem: Problem, b: Array, tolerance: float, rounds: int) -> Solution:
        """The variables with their sums made exact, and a gradient computed afresh."""
        b = problem.balanced(b, problem.free(b))
        G = problem.target - self.X @ (self.X.T @ b)
        gap, levels = problem.judge(b, G)
        return Solution(b, G, levels, gap <= tolerance, np.zeros(len(b)), rounds)


@compiled
def _descend(
    data: tuple[Compressed, Array, Array],
    limits: Limits,
    stiffness: float,
    state: tuple[Array, Array, Array],
    aim: float,
    budget: tuple[int, int],
) -> tuple[int, int, float]:
    """Rounds in random order, until one over all variables sees a gap within `aim`.

    A variable sits out while it is held on a bound by more than the last round's gap. Returns the
    steps and rounds used, which `budget` limits, and the last gap seen over all variables.
    """
    (rows, curvatures, target) = data
    (lower, upper, group, epsilon) = limits
    (b, w, sums) = state
    n = len(target)
    order = np.arange(n)
    count = n
    seed = np.uint64(budget[1])
    steps = 0
    rounds = 0
    gap = np.inf
    whole_gap = np.inf
    while steps <= budget[0] and rounds < budget[1]:
        seed = _shuffle(order[:count], seed)
        kept = 0
        top = 0.0
        bottom = 0.0
        for place in range(count):
            i = order[place]
            g = group[i]
            G = target[i] - _dot(rows, i, w) - sums[0, g] - stiffness * sums[1, g]
            rise, fall = offsets(b[i], lower[i], upper[i], epsilon)
            top = max(top, G + rise)
            bottom = min(bottom, G + fall)
            if max(G + rise, -G - fall) > -gap / 2:
                order[place] = order[kept]
                order[kept] = i
                kept = kept + 1
            if G + rise > 0 or G + fall < 0:
                pull = b[i] * curvatures[i] + G
                wanted = (pull - max(-epsilon, min(pull, epsilon))) / curvatures[i]
                new = max(lower[i], min(wanted, upper[i]))
                _add(rows, i, new - b[i], w)
                b[i], sums[1, g] = new, sums[1, g] + new - b[i]
        for g in range(2):
            sums[0, g] += stiffness * sums[1, g]
        steps = steps + count + 1
        rounds = rounds + 1
        gap = top - bottom + stiffness * max(abs(sums[1, 0]), abs(sums[1, 1]))
        if count == n:
            whole_gap = gap
            if gap <= aim:
                break
        count = n if gap <= max(aim, whole_gap / 30) else kept
    return steps, rounds, whole_gap


@inner
def _shuffle(order: Array, seed: np.uint64) -> np.uint64:
    """With Knuth's linear congruential numbers: numba's own generator is one for the thread."""
    for place in range(len(order) - 1, 0, -1):
        seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((seed >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
        order[place], order[other] = order[other], order[place]
    return seed


@inner
def _dot(rows: Compressed, i: int, w: Array) -> float:
    (starts, columns, values) = rows
    total = 0.0
    for entry in range(starts[i], starts[i + 1]):
        total += values[entry] * w[columns[entry]]
    return total


@inner
def _add(rows: Compressed, i: int, step: float, w: Array) -> None:
    starts, columns, values = rows
    for entry in range(starts[i], starts[i + 1]):
        w[columns[entry]] += step * values[entry]
