"""The one problem that every formulation becomes.

    maximise  t'b - epsilon |b|_1 - b'Kb / 2,  lower <= b <= upper,  each group's sum of b fixed

With the gradient G = t - Kb, raising b_i gains G_i - epsilon a unit (+ epsilon while b_i < 0),
and lowering it loses G_i + epsilon (- epsilon while b_i > 0). The gap is the most that a rise
and a fall within one group can gain together; a solution is optimal when it is within tolerance.
"""

from dataclasses import dataclass

import numpy as np

from svmcli.solver import conditions

Array = np.ndarray


@dataclass(frozen=True)
class Problem:
    """Arrays have one entry for each variable, and lower <= 0 <= upper.

    start: a feasible point, which also fixes the sums.
    group: 0, or 0 and 1 (uint8).
    """

    target: Array
    lower: Array
    upper: Array
    start: Array
    group: Array
    epsilon: float = 0.0

    def take(self, index: Array | slice) -> "Problem":
        arrays = self.target, self.lower, self.upper, self.start, self.group
        target, lower, upper, start, group = (array[index] for array in arrays)
        return Problem(target, lower, upper, start, group, self.epsilon)

    def widened(self, growth: float) -> "Problem":
        lower = self.lower * growth
        upper = self.upper * growth
        start = self.start * growth
        return Problem(self.target, lower, upper, start, self.group, self.epsilon)

    def sums(self, b: Array) -> Array:
        """(2,): by group."""
        if not self.group.any():
            return np.array([b.sum(), 0.0])
        return np.array([b[self.group == 0].sum(), b[self.group == 1].sum()])

    def judge(self, b: Array, G: Array) -> tuple[float, Array]:
        """The gap at b, and the levels (2,)."""
        ends = np.empty((2, 2))
        levels = np.empty(2)
        gap = conditions.gap(b, G, self.limits, ends)
        conditions.levels(b, G, self.limits, ends, levels)
        return gap, levels

    def violations(self, b: Array, G: Array) -> Array:
        """(2, n): each variable's gap to its best partner, by rising and by falling."""
        ends = np.empty((2, 2))
        sides = np.empty((2, len(b)))
        conditions.gap(b, G, self.limits, ends)
        conditions.violations(b, G, self.limits, ends, sides)
        return sides

    def free(self, b: Array) -> Array:
        """(n,): whether each variable is off its bounds, and off the kink at 0."""
        return (self.lower < b) & (b < self.upper) & (b != 0)

    def balanced(self, b: Array, free: Array) -> Array:
        """b with the right sums, moving only its free variables if they have the room."""
        b = b.copy()
        for group, lack in enumerate(self.sums(self.start) - self.sums(b)):
            room = ((self.upper if lack > 0 else self.lower) - b) * (self.group == group)
            if abs(room[free].sum()) > abs(lack):
                b[free] += room[free] * (lack / room[free].sum())
            elif abs(lack) > 1e-14 * np.abs(b).sum() and room.any():
                b += room * min(lack / room.sum(), 1)
        return b

    @property
    def limits(self) -> conditions.Limits:
        """What compiled code needs to know which way a variable can move."""
        return self.lower, self.upper, self.group, self.epsilon


@dataclass(frozen=True)
class Solution:
    """A solver's answer, from which it can also start on a problem with other bounds.

    levels: for each group, the gradient that its free variables share.
    noise: for each variable, the summed squares of the roundings that its gradient carries.
    """

    coef: Array
    gradient: Array
    levels: Array
    converged: bool
    noise: Array
    iterations: int = 0


@dataclass(frozen=True)
class ProblemBatch:
    """Problems laid end to end in one: number s has the variables edges[s] to edges[s + 1].

    index: for each variable, its row of the kernel matrix. A lone problem has them all, in order.
    """

    problem: Problem
    edges: Array
    index: Array


@dataclass(frozen=True)
class Path:
    """Solutions of a stack, with its bounds multiplied by each of several scales.

    coef, gradient: (scales, variables). levels: (scales, problems, 2).
    converged, iterations: (scales, problems). noise: the same, for a problem's roughest gradient.
    """

    coef: Array
    gradient: Array
    levels: Array
    converged: Array
    noise: Array
    iterations: Array

    @classmethod
    def empty(cls, scales: int, stack: ProblemBatch) -> "Path":
        shape = scales, len(stack.edges) - 1
        coef, gradient = np.empty((2, scales, len(stack.index)))
        levels = np.zeros((*shape, 2))
        converged = np.zeros(shape, bool)
        return cls(coef, gradient, levels, converged, np.zeros(shape), np.zeros(shape, np.intp))

    def get(self, step: int, number: int, own: slice) -> Solution:
        """Of the problem with this number, whose variables are `own`."""
        b = self.coef[step, own]
        G = self.gradient[step, own]
        at = (step, number)
        noise = np.full(len(b), self.noise[at])
        return Solution(b, G, self.levels[at], self.converged[at], noise, int(self.iterations[at]))

    def put(self, step: int, number: int, own: slice, found: Solution) -> None:
        at = step, number
        self.coef[step, own] = found.coef
        self.gradient[step, own] = found.gradient
        self.levels[at] = found.levels
        self.converged[at] = found.converged
        self.noise[at] = found.noise.max()
        self.iterations[at] = found.iterations
