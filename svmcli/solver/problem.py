"""The one dual problem that every formulation becomes. It has a variable b for each row:

    maximise  t'b - epsilon |b|_1 - b'Kb / 2,  lower <= b <= upper,  each group's sum of b fixed

In LIBSVM's terms (Chang and Lin 2011, section 2), b_i is y_i alpha_i, or alpha_i - alpha_i* in
regression, and K is Q without the signs. The nu formulations have two groups, and the others one.

The gradient is G = t - Kb. Raising b_i gains G_i - epsilon for a unit step (+ epsilon while
b_i < 0), and lowering it loses G_i + epsilon (- epsilon while b_i > 0). The gap, or KKT violation,
is the most that a rise and a fall within one group can gain together. It is LIBSVM's m - M, and a
solution is optimal when it is within the tolerance.
"""

from dataclasses import dataclass, replace

import numpy as np

from svmcli.solver import kkt

Array = np.ndarray


@dataclass(frozen=True)
class Problem:
    """The data of a dual problem. Arrays have one entry for each variable.

    linear_term: t.
    lower, upper: the bounds, with lower <= 0 <= upper.
    start: a feasible point, which also fixes the sums.
    group: each variable's group, 0 or 1, as uint8.
    """

    linear_term: Array
    lower: Array
    upper: Array
    start: Array
    group: Array
    epsilon: float = 0.0

    def take(self, index: Array | slice) -> "Problem":
        """Return the problem's data for some of its variables."""
        return Problem(
            self.linear_term[index],
            self.lower[index],
            self.upper[index],
            self.start[index],
            self.group[index],
            self.epsilon,
        )

    def at_cost(self, cost: float) -> "Problem":
        """Return the problem with its bounds and its start multiplied by `cost`."""
        return replace(
            self, lower=self.lower * cost, upper=self.upper * cost, start=self.start * cost
        )

    @property
    def limits(self) -> kkt.Limits:
        """What compiled code needs to know which way a variable can move."""
        return self.lower, self.upper, self.group, self.epsilon

    def sums(self, b: Array) -> Array:
        """Return the sum of b in each of the two groups."""
        if not self.group.any():
            return np.array([b.sum(), 0.0])
        return np.array([b[self.group == 0].sum(), b[self.group == 1].sum()])

    def kkt_violation(self, b: Array, G: Array) -> tuple[float, Array]:
        """Return the gap at b, and the multipliers (2,) of the groups' sums."""
        extremes = np.empty((2, 2))
        multipliers = np.empty(2)
        gap = kkt.gap(b, G, self.limits, extremes)
        kkt.multipliers(b, G, self.limits, extremes, multipliers)
        return gap, multipliers

    def violations(self, b: Array, G: Array) -> Array:
        """Return (2, n): what each variable gains with its best partner, rising and falling."""
        extremes = np.empty((2, 2))
        violations = np.empty((2, len(b)))
        kkt.gap(b, G, self.limits, extremes)
        kkt.violations(b, G, self.limits, extremes, violations)
        return violations

    def is_free(self, b: Array, among: Array | slice = slice(None)) -> Array:
        """Return whether each of these variables is off its bounds, and off the kink at 0."""
        values = b[among]
        return (self.lower[among] < values) & (values < self.upper[among]) & (values != 0)

    def with_exact_sums(self, b: Array, is_free: Array) -> Array:
        """Return b with the right sums, moving only its free variables if they have the room."""
        b = b.copy()
        for group, lack in enumerate(self.sums(self.start) - self.sums(b)):
            bound = self.upper if lack > 0 else self.lower
            room = (bound - b) * (self.group == group)
            if abs(room[is_free].sum()) > abs(lack):
                b[is_free] += room[is_free] * (lack / room[is_free].sum())
            elif abs(lack) > 1e-14 * np.abs(b).sum() and room.any():
                b += room * min(lack / room.sum(), 1)
        return b


@dataclass(frozen=True)
class Solution:
    """A solver's answer, from which another solve can also start.

    coef, gradient: b and G.
    multipliers: for each group, the gradient that its free variables share; LIBSVM's -rho.
    squared_error_bound: for each variable, the summed squares of the roundings in its gradient.
        The gradient is off by at most its root times the operator's `error_scale`.
    """

    coef: Array
    gradient: Array
    multipliers: Array
    converged: bool
    squared_error_bound: Array
    iterations: int = 0


@dataclass(frozen=True)
class ProblemBatch:
    """Problems on one kernel matrix, such as pairs of classes, laid end to end in one `Problem`.

    edges: problem number s has the variables edges[s] to edges[s + 1].
    index: each variable's row of the kernel matrix. A lone problem has all the rows, in order.
    """

    problem: Problem
    edges: Array
    index: Array

    def __len__(self) -> int:
        return len(self.edges) - 1

    def variables(self, number: int) -> slice:
        """Return the variables of the problem with this number."""
        return slice(self.edges[number], self.edges[number + 1])


@dataclass(frozen=True)
class Path:
    """The solutions of a batch of problems at each of several costs.

    coef, gradient: (costs, variables).
    multipliers: (costs, problems, 2).
    converged, iterations: (costs, problems).
    squared_error_bound: (costs, problems), the largest among a problem's variables.
    """

    coef: Array
    gradient: Array
    multipliers: Array
    converged: Array
    squared_error_bound: Array
    iterations: Array

    @classmethod
    def unsolved(cls, batch: ProblemBatch, costs: Array) -> "Path":
        """Return the path that has every problem at its start, with t in place of the gradient."""
        shape = len(costs), len(batch)
        coef = costs[:, None] * batch.problem.start
        gradient = np.empty_like(coef)
        gradient[:] = batch.problem.linear_term
        multipliers = np.zeros((*shape, 2))
        converged = np.zeros(shape, bool)
        iterations = np.zeros(shape, np.intp)
        return cls(coef, gradient, multipliers, converged, np.zeros(shape), iterations)

    def get(self, step: int, number: int, variables: slice) -> Solution:
        """Return the solution of problem `number`, which has these variables, at one cost."""
        coef = self.coef[step, variables]
        return Solution(
            coef,
            self.gradient[step, variables],
            self.multipliers[step, number],
            self.converged[step, number],
            np.full(len(coef), self.squared_error_bound[step, number]),
            int(self.iterations[step, number]),
        )

    def put(self, step: int, number: int, variables: slice, solution: Solution) -> None:
        """Store what `get` returns."""
        self.coef[step, variables] = solution.coef
        self.gradient[step, variables] = solution.gradient
        self.multipliers[step, number] = solution.multipliers
        self.converged[step, number] = solution.converged
        self.squared_error_bound[step, number] = solution.squared_error_bound.max()
        self.iterations[step, number] = solution.iterations
