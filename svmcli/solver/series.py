"""Problems on the same rows: which solver takes each, and what it starts from."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from svmcli.blas import serial_blas
from svmcli.control import Control
from svmcli.kernels import Kernel
from svmcli.kernels.blocks import Points
from svmcli.solver.conditions import widen
from svmcli.solver.decomposition import DROWNING
from svmcli.solver.designs import Design, Landmarks, Matrix, Nystrom
from svmcli.solver.gram import Gram
from svmcli.solver.newton import solve_by_weights
from svmcli.solver.precision import BlockSolver, too_rough
from svmcli.solver.problem import Path, Problem, Solution, Stack
from svmcli.solver.walk import walk

Array = np.ndarray

# A linear problem's Newton steps factorise a matrix of this order at most.
WIDEST_DESIGN = 2500
# Up to this many rows, SMO is often done before Newton's method would be.
SMO_FIRST = 2560
_MOST_ITERATIONS, _MOST_ITERATIONS_A_ROW = 20_000_000, 2000
_PATIENCE_IN_A_WALK = 25_000


class Series:
    """Solves problems on the rows points[rows], sharing what it can between them.

    SMO on blocks suits kernels of high rank. Its time grows with the cost when the rank is low,
    so linear problems go to Newton's method, small ones only once SMO has proved slow.
    """

    def __init__(self, points: Points, rows: Array, control: Control, kernels: int = 1) -> None:
        self.points, self.rows, self.control = points, rows, control
        self._gram = Gram(points, rows, control, kernels > 1)

    def use(self, kernel: Kernel, landmarks: Landmarks | None, problems: int) -> None:
        """Set the kernel for the next `problems`, approximated if there are landmarks."""
        self.kernel, self.landmarks, count = kernel, landmarks, len(self.rows)
        self._design: Design | None = None
        self._origin: Array | None = None
        linear = kernel.name == "linear"
        self._narrow = linear and self.points.rows.shape[1] <= min(count, WIDEST_DESIGN)
        self._by_weights = landmarks is not None or (self._narrow and count > SMO_FIRST)
        # SMO gets about the time that Newton's method would take.
        self._patience = 10_000 + count * self.points.width**2 // 50 if self._narrow else None
        self._gram.use(kernel, problems > 2)

    def solve(self, stack: Stack, scales: Array, tolerance: float, most: int | None) -> Path:
        """For each of the rising scales of the bounds. Several problems must fit in one block.

        `most` limits the steps of each. Without it there is still a limit, so that every fit ends.
        """
        if most is None:
            most = _MOST_ITERATIONS + _MOST_ITERATIONS_A_ROW * len(self.rows)
        path, walked = Path.empty(len(scales), stack), self._gram.one_block and not self._by_weights
        settled = self._walk(stack, scales, tolerance, most, path) if walked else path.converged
        for number in np.flatnonzero(~settled.all(axis=0)).tolist():
            own = slice(*stack.edges[number : number + 2])
            series = self if len(stack.edges) == 2 else self._of(stack.index[own])
            steps = range(int(settled[:, number].argmin()), len(scales))
            tried = range(steps[0], path.converged[:, number].sum() + walked)
            begun = [path.get(step, number, own) for step in steps if step in tried]
            base = stack.problem.take(own)
            solutions = series._finish(base, scales[steps[0] :], begun, tolerance, most)
            for step, found in zip(steps, solutions, strict=True):
                path.put(step, number, own, found)
        return path

    def landmark_coef(self, coef: Array) -> Array:
        """An approximate solution as coefficients of the landmarks."""
        assert self.landmarks is not None and self._design is not None
        with serial_blas():
            return self.landmarks.whiten @ self._design.combine(coef)

    def _walk(self, stack: Stack, scales: Array, tolerance: float, most: int, path: Path) -> Array:
        """Begin the path, and say which of its entries (scales, problems) need nothing more."""
        gram, problem = self._gram, stack.problem
        gram.dtype = gram.precision_for(tolerance)
        largest = len(self.rows) if len(stack.edges) == 2 else int(np.diff(stack.edges).max())
        spare = gram.spare(largest)
        walk(
            gram.block(gram.everything),
            (stack.edges, stack.index, problem.target, problem.start),
            problem.limits,
            scales,
            (gram.size * gram.rounding, (DROWNING * tolerance / gram.typical_roughness) ** 2),
            tolerance,
            0 if self.control.expired() else min(self._patience or _PATIENCE_IN_A_WALK, most),
            (spare if len(stack.edges) == 2 else np.empty_like(spare), spare),
            tuple(vars(path).values()),
        )
        roughness = np.maximum.reduceat(gram.roughness[stack.index], stack.edges[:-1])
        return path.converged & ~too_rough(roughness, path.noise, tolerance)

    def _of(self, index: Array) -> "Series":
        """For one problem of a stack, in the precision in which it was begun."""
        series = Series(self.points, self.rows[index], self.control)
        series.use(self.kernel, None, 1)
        series._gram.dtype = self._gram.dtype
        return series

    def _finish(
        self, base: Problem, scales: Array, begun: list[Solution], tolerance: float, most: int
    ) -> list[Solution]:
        """One problem at each scale. The first few have been `begun`."""
        problems, growths = [base.widened(scale) for scale in scales], scales / np.roll(scales, 1)
        found: list[Solution] = []
        if not self._by_weights:
            solver = BlockSolver(self._gram, tolerance, min(self._patience or most, most))
            for problem, growth, start in zip_longest(problems, growths, begun):
                if start is None and found and found[-1].converged:
                    start = _widened(found[-1], problem, growth)
                found.append(start if start and start.converged else solver.solve(problem, start))
                if self._hands_over(found[-1], most):
                    break
            found = solver.certify(problems, found)
            self._by_weights = any(self._hands_over(each, most) for each in found)
        for step in range(len(problems)) if self._by_weights else ():
            if step == len(found) or not found[step].converged:
                warm = found[step - 1] if step and found[step - 1].converged else None
                solution = self._newton(problems[step], tolerance, warm, growths[step], most)
                found[step : step + 1] = [solution]
        return found

    def _hands_over(self, found: Solution, most: int) -> bool:
        """Whether SMO has had its turn at a problem that Newton's method can take."""
        impatient = self._patience is not None and self._patience < most
        return impatient and not found.converged and not self.control.expired()

    def _newton(
        self, problem: Problem, tolerance: float, warm: Solution | None, growth: float, most: int
    ) -> Solution:
        with serial_blas():
            design = self._design = self._design or self._make_design(problem)
            if self._origin is None:
                return solve_by_weights(design, problem, tolerance, warm, growth, most)
            found = solve_by_weights(design, problem, tolerance, None, 1.0, most)
            shift = self._origin @ design.combine(found.coef)
        return replace(found, gradient=found.gradient - shift, levels=found.levels - shift)

    def _make_design(self, problem: Problem) -> Design:
        if self.landmarks is not None:
            return Nystrom(self.points, self.rows, self.landmarks, self.control)
        X = self.points.rows
        X = X if np.array_equal(self.rows, np.arange(X.shape[0])) else X[self.rows]
        # When the variables sum to 0, moving the origin changes only the level.
        balanced = abs(problem.start.sum()) <= 1e-12 * np.abs(problem.start).sum()
        if balanced and isinstance(X, np.ndarray):
            sample = X[:: max(1, len(X) // 1000)]
            if np.any(np.abs(sample.mean(axis=0)) > 10 * np.maximum(sample.std(axis=0), 1)):
                self._origin = sample.mean(axis=0)
                X = X - self._origin
        return Matrix(X, self.control)


def _widened(last: Solution, problem: Problem, growth: float) -> Solution:
    b, G = last.coef.copy(), last.gradient.copy()
    factor = widen(b, G, problem.target, problem.limits, growth, bool(problem.start.any()))
    return Solution(b, G, last.levels, False, last.noise * factor**2)
