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

    @property
    def limits(self) -> tuple[Array, Array, Array, float]:
        """What compiled code needs to know which way a variable can move."""
        return self.lower, self.upper, self.group, self.epsilon


@dataclass(frozen=True)
class Solution:
    """A solver's answer, from which it can also start on a problem with other bounds.

    levels: for each group, the gradient that its free variables share.
    noise: for each variable, the squared size of the steps whose rounding its gradient carries.
    """

    coef: Array
    gradient: Array
    levels: Array
    converged: bool
    noise: Array

    def objective(self, problem: Problem) -> float:
        """With LIBSVM's sign: b'Kb / 2 - t'b + epsilon |b|_1."""
        gain = (self.coef * (problem.target + self.gradient)).sum() / 2
        return float(problem.epsilon * np.abs(self.coef).sum() - gain)
