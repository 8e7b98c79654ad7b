"""Problems on the same rows, and which solvers take them."""

from dataclasses import replace

import numpy as np

from svmcli.blas import serial_blas
from svmcli.control import Control
from svmcli.kernels import Kernel, Rows
from svmcli.kernels.blocks import Points
from svmcli.solver.ascent import WarmStarts
from svmcli.solver.coordinates import Coordinates
from svmcli.solver.decomposition import MAX_ERROR_RATIO
from svmcli.solver.designs import FeatureMap, Landmarks, Matrix, Nystrom
from svmcli.solver.gram import WHOLE_BLOCK, Gram
from svmcli.solver.newton import solve_by_weights
from svmcli.solver.precision import BlockSolver, too_rough
from svmcli.solver.problem import Path, Problem, ProblemBatch, Solution
from svmcli.solver.walk import walk

Array = np.ndarray

# A linear problem's Newton steps factorise a matrix of this order at most.
WIDEST_DESIGN = 2500
# Up to this many rows, SMO is often done before Newton's method would be.
SMO_FIRST = 2560
# So is coordinate descent, from this many sparse columns.
COORDINATES_FIRST = 200
_MAX_ITERATIONS = 20_000_000
_MAX_ITERATIONS_A_ROW = 2000
_PATIENCE_IN_A_WALK = 25_000


class PathSolver:
    """Solves problems on the rows points[rows], sharing what it can between them.

    SMO on blocks suits kernels of high rank. A linear problem goes to coordinate descent if it is
    sparse, and to Newton's method if it is narrow. Only the last is indifferent to the cost, so
    each solver gets about the time that the next would take, and then hands over for good.
    """

    def __init__(self, points: Points, rows: Array, control: Control, kernels: int = 1) -> None:
        self.points = points
        self.rows = rows
        self.control = control
        self._gram = Gram(points, rows, control, kernels > 1)

    def use(self, kernel: Kernel, landmarks: Landmarks | None, problems: int) -> None:
        """Set the kernel for the next `problems`, approximated if there are landmarks."""
        self.kernel = kernel
        self.landmarks = landmarks
        count = len(self.rows)
        self._design: FeatureMap | None = None
        self._origin: Array | None = None
        self._coordinates: Coordinates | None = None
        self._by_weights = landmarks is not None
        self._patience = 0
        self._gram.use(kernel, problems > 2)
        if kernel.name != "linear" or landmarks is not None:
            return
        width = self.points.rows.shape[1]
        if narrow := width <= min(count, WIDEST_DESIGN):
            self._by_weights = count > SMO_FIRST
            self._patience = 10_000 + count * self.points.width**2 // 50
        if not self.points.tiled and count > WHOLE_BLOCK and width >= COORDINATES_FIRST:
            work = width**2 * (width + count / 20) if narrow else 3 * count**2
            self._coordinates = Coordinates(self._own_rows(), work, self.control)

    def solve(self, stack: ProblemBatch, scales: Array, tolerance: float, most: int | None) -> Path:
        """For each of the rising scales of the bounds. Several problems must fit in one block.

        `most` limits the steps of each. Without it there is still a limit, so that every fit ends.
        """
        if most is None:
            most = _MAX_ITERATIONS + _MAX_ITERATIONS_A_ROW * len(self.rows)
        path = Path.empty(len(scales), stack)
        walked = self._gram.one_block and not (self._by_weights or self._coordinates)
        settled = self._walk(stack, scales, tolerance, most, path) if walked else path.converged
        for number in np.flatnonzero(~settled.all(axis=0)).tolist():
            own = slice(*stack.edges[number : number + 2])
            first = int(settled[:, number].argmin())
            # A walk ends on the first step that it could not finish.
            reached = min(path.converged[:, number].sum() + walked, len(scales))
            begun = [path.get(step, number, own) for step in range(first, reached)]
            ascent = WarmStarts(stack.problem.take(own), scales[first:], begun)
            series = self if len(stack.edges) == 2 else self._of(stack.index[own])
            series._finish(ascent, tolerance, most)
            for step, found in enumerate(ascent.tried(), first):
                path.put(step, number, own, found)
        return path

    def landmark_coef(self, coef: Array) -> Array:
        """An approximate solution as coefficients of the landmarks."""
        assert self.landmarks is not None and self._design is not None
        with serial_blas():
            return self.landmarks.whiten @ self._design.combine(coef)

    def _walk(
        self, stack: ProblemBatch, scales: Array, tolerance: float, most: int, path: Path
    ) -> Array:
        """Begin the path, and say which of its entries (scales, problems) need nothing more."""
        gram = self._gram
        problem = stack.problem
        gram.dtype = gram.precision_for(tolerance)
        largest = len(self.rows) if len(stack.edges) == 2 else int(np.diff(stack.edges).max())
        spare = gram.spare(largest)
        walk(
            gram.block(gram.everything),
            (stack.edges, stack.index, problem.target, problem.start),
            problem.limits,
            scales,
            (
                gram.size * gram.rounding,
                (MAX_ERROR_RATIO * tolerance / gram.typical_roughness) ** 2,
            ),
            tolerance,
            0 if self.control.expired() else min(self._patience or _PATIENCE_IN_A_WALK, most),
            (spare if len(stack.edges) == 2 else np.empty_like(spare), spare),
            tuple(vars(path).values()),
        )
        roughness = np.maximum.reduceat(gram.roughness[stack.index], stack.edges[:-1])
        return path.converged & ~too_rough(roughness, path.noise, tolerance)

    def _of(self, index: Array) -> "PathSolver":
        """For one problem of a stack, in the precision in which it was begun."""
        series = PathSolver(self.points, self.rows[index], self.control)
        series.use(self.kernel, None, 1)
        series._gram.dtype = self._gram.dtype
        return series

    def _finish(self, ascent: WarmStarts, tolerance: float, most: int) -> None:
        for step, problem in ascent.unsolved():
            if not self._coordinates:
                break
            found = self._coordinates.solve(problem, tolerance, ascent.start(step), most)
            ascent.found[step] = found
            if not found.converged:
                self._coordinates = None
        if not self._by_weights:
            self._by_weights = self._by_blocks(ascent, tolerance, most)
        for step, problem in ascent.unsolved() if self._by_weights else ():
            warm = ascent.solution(step - 1)
            growth = ascent.growths[step]
            ascent.found[step] = self._newton(problem, tolerance, warm, growth, most)

    def _by_blocks(self, ascent: WarmStarts, tolerance: float, most: int) -> bool:
        """Says whether it hands over to Newton's method."""
        solver = BlockSolver(self._gram, tolerance, min(self._patience or most, most))
        impatient = solver.most < most
        for step, problem in ascent.unsolved():
            found = ascent.found[step] = solver.solve(problem, ascent.start(step))
            if impatient and not found.converged and not self.control.expired():
                break
        certified = solver.certify(ascent.problems, ascent.tried())
        ascent.found[: len(certified)] = certified
        in_time = not self.control.expired()
        return len(certified) < len(ascent.found) or (
            impatient and in_time and any(ascent.unsolved())
        )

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

    def _own_rows(self) -> Rows:
        X = self.points.rows
        return X if np.array_equal(self.rows, np.arange(X.shape[0])) else X[self.rows]

    def _make_design(self, problem: Problem) -> FeatureMap:
        if self.landmarks is not None:
            return Nystrom(self.points, self.rows, self.landmarks, self.control)
        X = self._own_rows()
        # When the variables sum to 0, moving the origin changes only the level.
        balanced = abs(problem.start.sum()) <= 1e-12 * np.abs(problem.start).sum()
        if balanced and isinstance(X, np.ndarray):
            sample = X[:: max(1, len(X) // 1000)]
            if np.any(np.abs(sample.mean(axis=0)) > 10 * np.maximum(sample.std(axis=0), 1)):
                self._origin = sample.mean(axis=0)
                X = X - self._origin
        return Matrix(X, self.control)
