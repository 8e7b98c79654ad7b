"""The entry to the solvers: problems on one kernel matrix, solved along a path of rising costs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from svmcli.kernels import Rows
from svmcli.kernels.cpu.points import STORED
from svmcli.kernels.kernel import Form
from svmcli.kernels.operator import KernelOperator, TimeUp
from svmcli.kernels.padding import padded
from svmcli.runtime.blas import serial_blas
from svmcli.solver import heuristics
from svmcli.solver.coordinate_descent import CoordinateDescent
from svmcli.solver.copies import Copies
from svmcli.solver.decomposition import MAX_ERROR_RATIO, smo_scratch
from svmcli.solver.features import FeatureMap, Landmarks, LinearFeatures, NystromFeatures
from svmcli.solver.kkt import rescale_warm_start
from svmcli.solver.newton import solve_by_newton
from svmcli.solver.precision import CertifiedSolver, first_precision, is_imprecise
from svmcli.solver.problem import Path, Problem, ProblemBatch, Solution
from svmcli.solver.small_paths import solve_small_paths

Array = np.ndarray
# The first argument of `solve_small_paths`.
SmallKernel = tuple[Array, tuple[int, int], Form, Array, Array]

# Every solve ends: by default after this many iterations, and this many more for each row.
_MAX_ITERATIONS = 20_000_000
_MAX_ITERATIONS_PER_ROW = 2000


def solve_path(
    operator: KernelOperator,
    batch: ProblemBatch,
    costs: Array,
    tolerance: float,
    max_iter: int | None = None,
    *,
    landmarks: Landmarks | None = None,
    n_solves: int | None = None,
) -> Path:
    """Solve each problem of the batch at each cost, warm-starting from the cost before.

    costs: rising factors for the problems' bounds and starts.
    max_iter: the most iterations for one solve.
    landmarks: if given, the kernel is replaced by its Nystrom approximation on them.
    n_solves: how many costs share the operator's kernel, in this call and in others.

    A batch of several problems, which cannot have landmarks, saves the Python around each.
    Past the deadline of the operator's control, the rest of the path is returned unconverged.
    """
    costs = np.asarray(costs, float)
    copies = Copies.find(operator, batch.problem) if len(batch) == 1 else None
    if copies is not None:
        distinct = operator.take(copies.firsts, n_kernels=operator.n_kernels)
        merged = solve_path(
            distinct,
            copies.merged(),
            costs,
            tolerance,
            max_iter,
            landmarks=landmarks,
            n_solves=n_solves,
        )
        return copies.shared_out(merged, costs)
    path = Path.unsolved(batch, costs)
    if operator.control.expired():
        return path
    if max_iter is None:
        max_iter = _MAX_ITERATIONS + _MAX_ITERATIONS_PER_ROW * len(operator)
    solver = PathSolver(operator, tolerance, max_iter, landmarks, n_solves or len(costs))
    with suppress(TimeUp):
        solver.solve(batch, costs, path)
    was_cut_short = path.iterations[0].max() >= max_iter or operator.control.expired()
    if not (path.converged[0].all() or was_cut_short):
        problem = batch.problem
        operator.check_resolution(costs[0] * max(problem.upper.max(), -problem.lower.min()))
    return path


class WarmStarts:
    """Tracks one problem's solutions for rising costs, so that each can start from the last.

    solutions: for each step, the best so far; None where nothing has been tried.
    """

    def __init__(self, problem: Problem, costs: Array, begun: list[Solution]) -> None:
        self.problems = [problem.at_cost(cost) for cost in costs]
        self.growths = costs / np.roll(costs, 1)
        self.solutions: list[Solution | None] = [*begun, *[None] * (len(costs) - len(begun))]

    def unsolved(self) -> Iterator[tuple[int, Problem]]:
        """Yield the steps that have not converged, each with its problem."""
        for step, problem in enumerate(self.problems):
            if self.converged(step) is None:
                yield step, problem

    def converged(self, step: int) -> Solution | None:
        """Return the step's solution, if there is such a step and it has converged."""
        solution = self.solutions[step] if step >= 0 else None
        return solution if solution and solution.converged else None

    def start(self, step: int) -> Solution | None:
        """Return what has been done on this step, or else the solution before it, rescaled."""
        last = self.converged(step - 1)
        if self.solutions[step] or last is None:
            return self.solutions[step]
        problem = self.problems[step]
        b = last.coef.copy()
        G = last.gradient.copy()
        sums_grow = bool(problem.start.any())
        growth = self.growths[step]
        factor = rescale_warm_start(b, G, problem.linear_term, problem.limits, growth, sums_grow)
        return Solution(b, G, last.multipliers, False, last.squared_error_bound * factor**2)


class PathSolver:
    """Chooses the methods for the problems on one kernel matrix, and runs them in turn.

    SMO suits kernels of high rank. A linear problem goes to coordinate descent if it is sparse,
    and to Newton's method if it has few features. Only the last is indifferent to the cost, so
    each method gets about the time that the next would take, and then hands over for good.
    """

    def __init__(
        self,
        operator: KernelOperator,
        tolerance: float,
        max_iter: int,
        landmarks: Landmarks | None = None,
        n_solves: int = 1,
    ) -> None:
        self.operator = operator
        self.tolerance = tolerance
        self.max_iter = max_iter
        self.landmarks = landmarks
        self.n_solves = n_solves
        n = len(operator)
        self._uses_whole_block = heuristics.uses_whole_block(n, operator.work_per_value, n_solves)
        self._starts_with_newton = landmarks is not None
        self._suits_newton = False
        # The values that coordinate descent may read for one solve, if it is tried.
        self._coordinate_budget: float | None = None
        if landmarks is None and operator.kernel.name == "linear":
            self._plan_linear()

    def solve(self, batch: ProblemBatch, costs: Array, path: Path) -> None:
        """Fill an unsolved path. It stays consistent if TimeUp is raised."""
        # This refuses a kernel that overflows, whichever method runs.
        dtype = first_precision(self.operator.error_bound(), self.tolerance)
        starts_with_smo = not self._starts_with_newton and self._coordinate_budget is None
        n_begun = np.zeros(len(batch), int)
        finished = path.converged
        if starts_with_smo or len(batch) > 1:
            was_tried = self._solve_small(batch, costs, dtype, path)
            # The compiled loop ends on the first step that it could not finish.
            n_begun = was_tried * np.minimum(path.converged.sum(axis=0) + 1, len(costs))
            finished = path.converged & ~self._needs_check(batch, path)
        if finished.all():
            return
        # A solution that awaits its check in float64 must not count if time runs out first.
        solved = path.converged.copy()
        path.converged[:] = finished
        for number in np.flatnonzero(~finished.all(axis=0)).tolist():
            if self.operator.control.expired():
                return
            own = batch.variables(number)
            first = int(finished[:, number].argmin())
            begun = [
                replace(path.get(step, number, own), converged=solved[step, number])
                for step in range(first, n_begun[number])
            ]
            starts = WarmStarts(batch.problem.take(own), costs[first:], begun)
            solver = self
            if len(batch) > 1:
                operator = self.operator.take(batch.index[own])
                solver = PathSolver(operator, self.tolerance, self.max_iter, None, self.n_solves)
            solver._finish(starts, dtype)
            for step, solution in enumerate(starts.solutions, first):
                if solution is not None:
                    path.put(step, number, own, solution)

    def _plan_linear(self) -> None:
        operator = self.operator
        n = len(operator)
        n_features = operator.data.shape[1]
        self._suits_newton = n_features <= min(n, heuristics.MAX_NEWTON_FEATURES)
        self._starts_with_newton = self._suits_newton and n > heuristics.MAX_SMO_FIRST_ROWS
        is_large = n > heuristics.MAX_WHOLE_BLOCK_ROWS
        is_wide = n_features >= heuristics.MIN_COORDINATE_DESCENT_FEATURES
        if not operator.is_dense and is_large and is_wide:
            budget = heuristics.coordinate_descent_budget(n, n_features, self._suits_newton)
            self._coordinate_budget = budget

    def _smo_budget(self) -> int:
        """Return the iterations after which SMO stops, or hands over to Newton's method."""
        if not self._suits_newton:
            return self.max_iter
        operator = self.operator
        work = operator.data.shape[1] if operator.is_dense else operator.work_per_value
        return min(heuristics.iterations_worth_newton(len(operator), work), self.max_iter)

    def _needs_check(self, batch: ProblemBatch, path: Path) -> Array:
        """Return which solutions (costs, problems) have a gradient too imprecise to be trusted."""
        error_scales = self.operator.error_bound().error_scale[batch.index]
        largest = np.maximum.reduceat(error_scales, batch.edges[:-1])
        return is_imprecise(largest, path.squared_error_bound, self.tolerance)

    def _small_kernel(self, sizes: Array, dtype: type) -> tuple[SmallKernel, int, int] | None:
        """Return the kernel for the compiled loop, its largest problem, and its iteration budget.

        Return None if problems of these sizes are too large for it.
        """
        operator = self.operator
        form = operator.kernel.form
        budget = heuristics.SMALL_PATH_ITERATIONS
        max_rows = heuristics.MAX_SMO_FIRST_ROWS if self._suits_newton else heuristics.MAX_LAZY_ROWS
        is_lazy = heuristics.uses_lazy_rows(len(operator), len(sizes), operator.work_per_value)
        source = operator.compiled_rows(dtype) if is_lazy and sizes.min() <= max_rows else None
        if source is not None:
            largest = int(sizes[sizes <= max_rows].max())
            if self._suits_newton:
                budget = heuristics.LAZY_LINEAR_ITERATIONS
            return (*source, form, operator.index, operator.diagonal()), largest, budget
        if not self._uses_whole_block:
            return None
        operator.cache_rows(dtype, self.n_solves)
        K = operator.padded_block(None, dtype)
        kernel = K, (STORED, 0), form, np.arange(len(K)), K.diagonal().astype(float)
        return kernel, int(sizes.max()), self._smo_budget() if self._suits_newton else budget

    def _solve_small(self, batch: ProblemBatch, costs: Array, dtype: type, path: Path) -> Array:
        """Begin the path in the compiled loop, and return which problems it could take."""
        operator = self.operator
        problem = batch.problem
        sizes = batch.edges[1:] - batch.edges[:-1]
        plan = self._small_kernel(sizes, dtype)
        if plan is None:
            return np.zeros(len(batch), bool)
        kernel, largest, budget = plan
        X, (kind, _) = kernel[:2]
        block_shape = largest if len(batch) > 1 else 0, padded(largest)
        panel_shape = padded(largest), 0 if kind == STORED else X.shape[1]
        bound = operator.error_bound()
        max_error = MAX_ERROR_RATIO * self.tolerance / max(bound.mean_error_scale, 1e-100)
        solve_small_paths(
            kernel,
            (batch.edges, batch.index, problem.linear_term, problem.start),
            problem.limits,
            costs,
            (bound.norms * float(np.finfo(dtype).eps), max_error**2),
            self.tolerance,
            (min(budget, self.max_iter), largest),
            (
                operator.scratch("own block", block_shape, dtype).ravel(),
                operator.scratch("panels", panel_shape, dtype).ravel(),
                smo_scratch(operator, largest, dtype),
            ),
            (
                path.coef,
                path.gradient,
                path.multipliers,
                path.converged,
                path.squared_error_bound,
                path.iterations,
            ),
        )
        return sizes <= largest

    def _finish(self, starts: WarmStarts, dtype: type) -> None:
        """Solve the steps that are left. SMO goes on in the precision `dtype`."""
        if self._coordinate_budget is not None:
            self._by_coordinate_descent(starts, self._coordinate_budget)
        if self._starts_with_newton or self._by_smo(starts, dtype):
            self._by_newton(starts)

    def _by_coordinate_descent(self, starts: WarmStarts, budget: float) -> None:
        solver = CoordinateDescent(self._own_rows(), budget, self.operator.control)
        for step, problem in starts.unsolved():
            solution = solver.solve(problem, self.tolerance, starts.start(step), self.max_iter)
            starts.solutions[step] = solution
            if not solution.converged:
                return

    def _by_smo(self, starts: WarmStarts, dtype: type) -> bool:
        """Return whether Newton's method should take over."""
        control = self.operator.control
        budget = self._smo_budget()
        can_hand_over = budget < self.max_iter
        solver = CertifiedSolver(self.operator, self.tolerance, budget, self.n_solves, dtype)
        for step, problem in starts.unsolved():
            solution = solver.solve(problem, starts.start(step))
            starts.solutions[step] = solution
            if not solution.converged and (can_hand_over or control.expired()):
                break
        tried = [solution for solution in starts.solutions if solution]
        starts.solutions[: len(tried)] = solver.certify(starts.problems, tried)
        return can_hand_over

    def _by_newton(self, starts: WarmStarts) -> None:
        features = None
        origin = None
        with serial_blas():
            for step, problem in starts.unsolved():
                if self.operator.control.expired():
                    return
                if features is None:
                    features, origin = self._features(problem)
                warm = starts.converged(step - 1) if origin is None else None
                growth = starts.growths[step]
                solution = solve_by_newton(
                    features, problem, self.tolerance, warm, growth, self.max_iter
                )
                if origin is not None:
                    shift = origin @ features.transpose_times(solution.coef)
                    gradient = solution.gradient - shift
                    multipliers = solution.multipliers - shift
                    solution = replace(solution, gradient=gradient, multipliers=multipliers)
                starts.solutions[step] = solution

    def _features(self, problem: Problem) -> tuple[FeatureMap, Array | None]:
        """Return the features for Newton's method, and the origin that was subtracted, if any."""
        if self.landmarks is not None:
            return NystromFeatures(self.operator, self.landmarks), None
        X = self._own_rows()
        control = self.operator.control
        # When the variables sum to 0, moving the origin changes only the multipliers.
        sums_to_zero = abs(problem.start.sum()) <= 1e-12 * np.abs(problem.start).sum()
        if sums_to_zero and isinstance(X, np.ndarray):
            sample = X[:: max(1, len(X) // 1000)]
            origin = sample.mean(axis=0)
            if np.any(np.abs(origin) > 10 * np.maximum(sample.std(axis=0), 1)):
                return LinearFeatures(X - origin, control), origin
        return LinearFeatures(X, control), None

    def _own_rows(self) -> Rows:
        X = self.operator.data
        index = self.operator.index
        return X if np.array_equal(index, np.arange(X.shape[0])) else X[index]
