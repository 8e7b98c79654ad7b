"""The one problem that every formulation becomes.

    maximise  t'b - epsilon |b|_1 - b'Kb / 2,  lower <= b <= upper,  each group's sum of b fixed

With the gradient G = t - Kb, raising b_i gains G_i - epsilon a unit (+ epsilon while b_i < 0),
and lowering it loses G_i + epsilon (- epsilon while b_i > 0). The gap is the most that a rise
and a fall within one group can gain together; a solution is optimal when it is within tolerance.
"""

from dataclasses import dataclass

import numpy as np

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

    def take(self, index: Array) -> "Problem":
        arrays = self.target, self.lower, self.upper, self.start, self.group
        target, lower, upper, start, group = (array[index] for array in arrays)
        return Problem(target, lower, upper, start, group, self.epsilon)

    def widened(self, growth: float) -> "Problem":
        lower, upper, start = self.lower * growth, self.upper * growth, self.start * growth
        return Problem(self.target, lower, upper, start, self.group, self.epsilon)

    def sums(self, b: Array) -> Array:
        """(2,): by group."""
        if not self.group.any():
            return np.array([b.sum(), 0.0])
        return np.array([b[self.group == 0].sum(), b[self.group == 1].sum()])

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
    def limits(self) -> tuple[Array, Array, Array, float]:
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

    def objective(self, problem: Problem) -> float:
        """With LIBSVM's sign: b'Kb / 2 - t'b + epsilon |b|_1."""
        gain = (self.coef * (problem.target + self.gradient)).sum() / 2
        return float(problem.epsilon * np.abs(self.coef).sum() - gain)
