"""Problems on the same rows: which solver takes each, and what it starts from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmcli.control import Control, serial_blas
from svmcli.kernels import Kernel
from svmcli.kernels.blocks import Points
from svmcli.solver.conditions import widen
from svmcli.solver.decomposition import solve_by_blocks
from svmcli.solver.designs import Design, Landmarks, Matrix, Nystrom
from svmcli.solver.gram import Gram
from svmcli.solver.newton import solve_by_weights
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
        if walked:
            self._walk(stack, scales, tolerance, most, path)
        for number in np.flatnonzero(~path.converged[-1]).tolist():
            own, first = slice(*stack.edges[number : number + 2]), path.converged[:, number].sum()
            series = self if len(stack.edges) == 2 else self._of(stack.index[own])
            start = series._resumed(path, first, own, number) if walked else None
            solutions = series._climb(
                stack.problem.take(own), scales[first:], tolerance, most, start
            )
            for step, found in enumerate(solutions, first):
                path.coef[step, own], path.gradient[step, own] = found.coef, found.gradient
                path.levels[step, number], path.converged[step, number] = (
                    found.levels,
                    found.converged,
                )
                path.iterations[step, number] += found.iterations
        return path

    def landmark_coef(self, coef: Array) -> Array:
        """An approximate solution as coefficients of the landmarks."""
        assert self.landmarks is not None and self._design is not None
        with serial_blas():
            return self.landmarks.whiten @ self._design.combine(coef)

    def _walk(self, stack: Stack, scales: Array, tolerance: float, most: int, path: Path) -> None:
        gram, problem = self._gram, stack.problem
        gram.dtype = gram.precision_for(tolerance)
        largest = len(self.rows) if len(stack.edges) == 2 else int(np.diff(stack.edges).max())
        spare = gram.spare(largest)
        walk(
            gram.block(gram.everything),
            (stack.edges, stack.index, problem.target, problem.start),
            problem.limits,
            scales,
            (gram.size, gram.roughness * gram.rounding),
            tolerance,
            0 if self.control.expired() else min(self._patience or _PATIENCE_IN_A_WALK, most),
            (spare if len(stack.edges) == 2 else np.empty_like(spare), spare),
            tuple(vars(path).values()),
        )

    def _of(self, index: Array) -> "Series":
        """For one problem of a stack, in the precision in which it was begun."""
        series = Series(self.points, self.rows[index], self.control)
        series.use(self.kernel, None, 1)
        series._gram.dtype = self._gram.dtype
        return series

    def _resumed(self, path: Path, step: int, own: slice, number: int) -> Solution:
        b, gram = path.coef[step, own], self._gram
        noise = np.full(len(b), np.square(b * gram.size).sum() * gram.rounding**2)
        used = path.iterations[step, number]
        return Solution(b, path.gradient[step, own], np.zeros(2), False, noise, used)

    def _climb(
        self, base: Problem, scales: Array, tolerance: float, most: int, start: Solution | None
    ) -> Iterator[Solution]:
        """One problem at each scale, from `start` and then from the solution before."""
        last = None
        for step, scale in enumerate(scales):
            problem, growth = base.widened(scale), scale / scales[step - 1]
            warm = last if last and last.converged else None
            if not self._by_weights:
                start = start if not step else warm and _widened(warm, problem, growth)
                spent, limit = start.iterations if start else 0, min(self._patience or most, most)
                last = solve_by_blocks(self._gram, problem, tolerance, start, limit - spent)
                self._by_weights = not (last.converged or limit == most or self.control.expired())
            if self._by_weights:
                last = self._newton(problem, tolerance, warm, growth, most)
            assert last is not None
            yield last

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
