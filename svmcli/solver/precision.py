"""The float64 guarantee: what is called converged has an exact gap within twice the tolerance.

Work is done in float32 while a bound on the rounding in each gradient allows it. Gradients that
are too imprecise to certify optimality are computed again in float64. If that keeps undoing the
solution, or if rounding outgrows the gap, the rest of the work is done in float64.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from svmcli.kernels.operator import ErrorBound, KernelOperator, TimeUp
from svmcli.solver.decomposition import Decomposition
from svmcli.solver.heuristics import MAX_WORKING_SET, MIN_FLOAT32_TOLERANCE, uses_whole_block
from svmcli.solver.problem import Problem, Solution

Array = np.ndarray

# How often gradients are recomputed in one precision, before it is taken to be too coarse.
_MAX_CHECKS = 3


def first_precision(bound: ErrorBound, tolerance: float) -> type:
    """Return the precision in which to begin."""
    return np.float64 if bound.needs_float64 or tolerance < MIN_FLOAT32_TOLERANCE else np.float32


def is_imprecise(error_scale: Array, squared_error_bound: Array, tolerance: float) -> Array:
    """Return whether each gradient may be off by over half the tolerance."""
    return error_scale * np.sqrt(squared_error_bound) > tolerance / 2


class CertifiedSolver:
    """Solves some of the `n_solves` problems on one kernel matrix, each in `max_iter` SMO steps."""

    def __init__(
        self,
        operator: KernelOperator,
        tolerance: float,
        max_iter: int,
        n_solves: int,
        dtype: type,
    ) -> None:
        self.operator = operator
        self.tolerance = tolerance
        self.max_iter = max_iter
        self.n_solves = n_solves
        self.uses_whole_block = uses_whole_block(len(operator), operator.work_per_value, n_solves)
        self._use_precision(dtype)

    def solve(self, problem: Problem, start: Solution | None) -> Solution:
        """Solve until the solver's own gradient shows optimality. `certify` must confirm it."""
        if start is None:
            self._use_precision(first_precision(self.operator.error_bound(), self.tolerance))
            b = problem.start
            start = Solution(b, problem.linear_term, np.zeros(2), False, np.zeros(len(b)))
        solution = replace(start, converged=False)
        with suppress(TimeUp):
            if start.gradient is problem.linear_term and start.coef.any():
                (solution,) = self._recomputed(problem, [solution], None, self.dtype)
            solution = self._descend(problem, solution)
            for _ in range(_MAX_CHECKS):
                is_spent = solution.iterations >= self.max_iter or self.operator.control.expired()
                if solution.converged or is_spent:
                    break
                self._use_precision(np.float64)
                (solution,) = self._recomputed(problem, [solution], None, np.float64)
                solution = self._descend(problem, solution)
        return solution

    def certify(self, problems: list[Problem], solutions: list[Solution]) -> list[Solution]:
        """Go on until no gradient is imprecise enough to hide a gap of twice the tolerance.

        The problems differ only in their bounds, so one pass over the kernel checks them all.
        """
        solutions = list(solutions)
        waiting = list(range(len(solutions)))
        with suppress(TimeUp):
            for check in range(2 * _MAX_CHECKS):
                doubtful = {at: self._doubtful(problems[at], solutions[at]) for at in waiting}
                waiting = [at for at in waiting if len(doubtful[at])]
                if not waiting:
                    break
                variables: Array | None = np.unique(np.concatenate(list(doubtful.values())))
                if check >= _MAX_CHECKS:
                    self._use_precision(np.float64)
                    variables = None
                imprecise = [solutions[at] for at in waiting]
                exact = self._recomputed(problems[0], imprecise, variables, np.float64)
                for at, start in zip(waiting, exact, strict=True):
                    solutions[at] = self.solve(problems[at], start)
        for at in waiting:
            solutions[at] = replace(solutions[at], converged=False)
        return solutions

    def _use_precision(self, dtype: type) -> None:
        self.dtype = dtype
        self.operator.cache_rows(dtype, self.n_solves)

    def _descend(self, problem: Problem, start: Solution) -> Solution:
        decomposition = Decomposition(
            self.operator, self.dtype, self.tolerance, self.max_iter, self.uses_whole_block
        )
        return decomposition.solve(problem, start)

    def _doubtful(self, problem: Problem, solution: Solution) -> Array:
        """Return the variables whose rounding may hide a violation."""
        error_scale = self.operator.error_bound().error_scale
        imprecise = is_imprecise(error_scale, solution.squared_error_bound, self.tolerance)
        if not (solution.converged and imprecise.any()):
            return np.empty(0, np.intp)
        error = error_scale * np.sqrt(solution.squared_error_bound)
        violation = problem.violations(solution.coef, solution.gradient).max(axis=0)
        is_close = violation + error > -self.tolerance
        if np.count_nonzero(solution.coef) <= MAX_WORKING_SET:
            # The objective is taken from these gradients, and so few cost little.
            is_close |= solution.coef != 0
        return np.flatnonzero(is_close & imprecise)

    def _recomputed(
        self, problem: Problem, solutions: list[Solution], variables: Array | None, dtype: type
    ) -> list[Solution]:
        """Return the solutions with the gradients of these variables, or of all, made afresh."""
        coef = np.array([solution.coef for solution in solutions])
        support = np.flatnonzero(coef.any(axis=0))
        products = self.operator.matvec(support, variables, coef[:, support], dtype)
        which = slice(None) if variables is None else variables
        roundings = self.operator.error_bound().norms * float(np.finfo(dtype).eps)
        fresh = []
        for solution, product in zip(solutions, products, strict=True):
            gradient = solution.gradient.copy()
            gradient[which] = problem.linear_term[which] - product
            bound = solution.squared_error_bound.copy()
            bound[which] = np.square(solution.coef * roundings).sum()
            fresh.append(replace(solution, gradient=gradient, squared_error_bound=bound))
        return fresh
