"""A series of problems on the same rows: which solver takes each, and what it starts from."""

from dataclasses import replace

import numpy as np

from svmcli.control import Control, serial_blas
from svmcli.kernels import Kernel
from svmcli.kernels.blocks import Points
from svmcli.solver.decomposition import WHOLE_BLOCK, solve_by_blocks
from svmcli.solver.designs import Design, Landmarks, Matrix, Nystrom
from svmcli.solver.gram import Gram
from svmcli.solver.newton import solve_by_weights
from svmcli.solver.problem import Problem, Solution

Array = np.ndarray

# A Newton step factorises a matrix of this order at most.
WIDEST_DESIGN = 2500
_MOST_ITERATIONS, _MOST_ITERATIONS_A_ROW = 20_000_000, 2000


class Series:
    """Solves problems whose variable i stands for points[rows[i]], sharing what it can.

    SMO on blocks suits kernels of high rank. Its time grows with the cost when the rank is low,
    so linear problems go to Newton's method, small ones only once SMO has proved slow.
    """

    def __init__(self, points: Points, rows: Array, control: Control, many: bool) -> None:
        self.points, self.rows, self.control = points, rows, control
        self._gram = Gram(points, rows, control, many)

    def use(self, kernel: Kernel, landmarks: Landmarks | None, problems: int) -> None:
        """Set the kernel for the problems that follow, approximated if there are landmarks."""
        self.kernel, self.landmarks = kernel, landmarks
        self._design: Design | None = None
        self._origin: Array | None = None
        count = len(self.rows)
        self._narrow = kernel.name == "linear" and self.points.rows.shape[1] <= min(
            count, WIDEST_DESIGN
        )
        self._by_weights = landmarks is not None or (self._narrow and count > WHOLE_BLOCK)
        self._gram.use(kernel, problems > 1)

    def solve(
        self, problem: Problem, tolerance: float, growth: float | None, most: int | None
    ) -> Solution:
        """`growth` says that the problem is the last one with its bounds that many times wider.

        `most` limits the steps. Without it there is still a limit, so that every fit ends.
        """
        self._most = _MOST_ITERATIONS + _MOST_ITERATIONS_A_ROW * len(self.rows)
        self._most = self._most if most is None else most
        warm = self._last if growth is not None and self._last.converged else None
        self._last = self._solve(problem, tolerance, warm, growth or 1.0)
        return self._last

    def landmark_coef(self, solution: Solution) -> Array:
        """An approximate solution as coefficients of the landmarks."""
        assert self.landmarks is not None and self._design is not None
        with serial_blas():
            return self.landmarks.whiten @ self._design.combine(solution.coef)

    def _solve(
        self, problem: Problem, tolerance: float, warm: Solution | None, growth: float
    ) -> Solution:
        if self._by_weights:
            return self._newton(problem, tolerance, warm, growth)
        start = warm and _widened(warm, problem, growth)
        # SMO gets about the time that Newton's method would take.
        count = len(self.rows)
        patience = 10_000 + count * self.points.width**2 // 50 if self._narrow else self._most
        found = solve_by_blocks(self._gram, problem, tolerance, start, min(patience, self._most))
        if found.converged or self._most <= patience or self.control.expired():
            return found
        self._by_weights = True
        return self._newton(problem, tolerance, None, 1.0)

    def _newton(
        self, problem: Problem, tolerance: float, warm: Solution | None, growth: float
    ) -> Solution:
        with serial_blas():
            self._design = self._design or self._make_design(problem)
            solution = solve_by_weights(self._design, problem, tolerance, warm, growth, self._most)
            if self._origin is None:
                return solution
            shift = self._origin @ self._design.combine(solution.coef)
        return replace(solution, gradient=solution.gradient - shift, levels=solution.levels - shift)

    def _make_design(self, problem: Problem) -> Design:
        if self.landmarks is not None:
            return Nystrom(self.landmarks, self.rows, self.control)
        X = self.points.rows
        X = X if np.array_equal(self.rows, np.arange(X.shape[0])) else X[self.rows]
        # When the variables sum to 0, moving the origin changes only the level.
        balanced = abs(problem.start.sum()) <= 1e-12 * np.abs(problem.start).sum()
        if balanced and isinstance(X, np.ndarray):
            sample = X[:: max(1, len(X) // 1000)]
            if np.any(np.abs(sample.mean(axis=0)) > 10 * sample.std(axis=0)):
                self._origin = sample.mean(axis=0)
                X = X - self._origin
        return Matrix(X, self.control)


def _widened(last: Solution, problem: Problem, growth: float) -> Solution:
    """A start within wider bounds.

    Scaling the last solution keeps variables on their bounds, which is right while many are; once
    the margin is nearly hard, the solution hardly moves. The objective decides between the two.
    """
    sums = problem.target - last.gradient
    gain = (last.coef * problem.target).sum() - problem.epsilon * np.abs(last.coef).sum()
    best = gain / max((last.coef * sums).sum(), 1e-300)
    if not problem.start.any() and best < 1 + KEEP[0] * (growth - 1):
        return last
    coef = last.coef * growth
    for bound in problem.lower, problem.upper:
        np.copyto(coef, bound, where=np.abs(coef - bound) <= 1e-12 * np.abs(bound))
    gradient = problem.target - growth * sums
    return Solution(coef, gradient, last.levels, False, last.noise * growth**2)


KEEP = [0.2]
