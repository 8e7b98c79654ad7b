"""A series of problems on the same rows: which solver takes each, and what it starts from."""

from dataclasses import replace

import numpy as np

from svmcli.control import Control, serial_blas
from svmcli.kernels import KERNELS, Kernel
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
    so linear problems go to Newton's method, and so do small ones on which SMO makes slow progress.
    """

    def __init__(self, points: Points, rows: Array, control: Control, many: bool) -> None:
        self.points, self.rows, self.control = points, rows, control
        self._gram = Gram(points, rows, control, many)

    def use(self, kernel: Kernel, landmarks: Landmarks | None = None) -> None:
        """Set the kernel for the problems that follow, approximated if there are landmarks."""
        self.kernel, self.landmarks = kernel, landmarks
        self._design: Design | None = None
        self._origin: Array | None = None
        count = len(self.rows)
        self._narrow = kernel.name == "linear" and self.points.rows.shape[1] <= min(
            count, WIDEST_DESIGN
        )
        self._by_weights = landmarks is not None or (self._narrow and count > WHOLE_BLOCK)
        self._gram.use(kernel)

    def solve(self, problem: Problem, tolerance: float, growth: float | None = None) -> Solution:
        """`growth` says that the problem is the last one with its bounds that many times wider."""
        warm = self._last if growth is not None and self._last.converged else None
        self._last = self._solve(problem, tolerance, warm, growth or 1.0)
        return self._last

    def landmark_coef(self, solution: Solution) -> Array:
        """An approximate solution as coefficients of the landmarks."""
        assert self.landmarks is not None and self._design is not None
        support = np.flatnonzero(solution.coef)
        with serial_blas():
            return self.landmarks.whiten @ self._design.combine(support, solution.coef[support])

    def _solve(
        self, problem: Problem, tolerance: float, warm: Solution | None, growth: float
    ) -> Solution:
        if self._by_weights:
            return self._newton(problem, tolerance, warm, growth)
        gram, count = self._gram, len(self.rows)
        most = _MOST_ITERATIONS + _MOST_ITERATIONS_A_ROW * count
        start = warm and _widened(warm, problem, growth)
        if count > WIDEST_DESIGN or not KERNELS[self.kernel.name].definite:
            return solve_by_blocks(gram, problem, tolerance, start, most)
        # SMO gets about the time that Newton's method would take.
        width = self.points.rows.shape[1] if self._narrow else count
        patience = 20_000 + count * width * (width + 200) // 300
        rough = solve_by_blocks(gram, problem, tolerance, start, patience)
        if rough.converged or self.control.expired():
            return rough
        exact = self._newton(problem, tolerance, None, 1.0)
        self._by_weights = self._narrow
        if self._narrow and exact.converged:
            return exact
        # The factor of K was rounded, so the answer is checked against K itself.
        feasible = np.allclose(
            *(np.bincount(problem.group, b, 2) for b in (exact.coef, problem.start)),
            rtol=0,
            atol=1e-9 * np.abs(exact.coef).sum(),
        )
        start_at = replace(problem, start=(exact if feasible else rough).coef)
        return solve_by_blocks(gram, start_at, tolerance, None, most, double=True)

    def _newton(
        self, problem: Problem, tolerance: float, warm: Solution | None, growth: float
    ) -> Solution:
        with serial_blas():
            self._design = self._design or self._make_design(problem)
            solution = solve_by_weights(self._design, problem, tolerance, warm, growth)
            if self._origin is None:
                return solution
            support = np.flatnonzero(solution.coef)
            shift = self._origin @ self._design.combine(support, solution.coef[support])
        return replace(solution, gradient=solution.gradient - shift, levels=solution.levels - shift)

    def _make_design(self, problem: Problem) -> Design:
        if self.landmarks is not None:
            return Nystrom(self.landmarks, self.rows, self.control)
        if not self._narrow:
            return Matrix(_factor(self._gram), self.control)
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


def _factor(gram: Gram) -> Array:
    """F with FF' = K, but for directions that are lost in rounding."""
    gram.dtype = np.float64
    values, vectors = np.linalg.eigh(gram.block(gram.everything)[:, : len(gram.rows)])
    strong = values > 1e-15 * values[-1]
    strong[-1] = True
    return np.ascontiguousarray(vectors[:, strong] * np.sqrt(np.abs(values[strong])))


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
KEEP=[.2]
