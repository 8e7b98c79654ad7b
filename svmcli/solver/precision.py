"""The float64 guarantee: what is called converged has an exact gap within twice the tolerance.

Work is done in float32 while a bound on the rounding in each gradient allows it. Gradients that
are too rough to certify optimality are computed again in float64, and if that keeps undoing the
solution, or rounding outgrows the gap, the rest of the work is done in float64.
"""

from dataclasses import dataclass, replace

import numpy as np

from svmcli.solver.decomposition import LARGEST_SET, descend
from svmcli.solver.gram import Gram
from svmcli.solver.problem import Problem, Solution

Array = np.ndarray

_CHECKS = 3


def too_rough(roughness: Array, noise: Array, tolerance: float) -> Array:
    """Whether a gradient may be off by over half the tolerance."""
    return roughness * np.sqrt(noise) > tolerance / 2


@dataclass(frozen=True)
class BlockSolver:
    """Solves problems on one kernel matrix, each in at most `most` SMO iterations."""

    gram: Gram
    tolerance: float
    most: int

    def solve(self, problem: Problem, start: Solution | None) -> Solution:
        """As far as its own gradient can tell. `certify` has the last word."""
        gram = self.gram
        if start is None or gram.dtype is None:
            gram.dtype = gram.precision_for(self.tolerance)
        found = descend(gram, problem, self.tolerance, start or self._start(problem), self.most)
        for _ in range(_CHECKS):
            if found.converged or found.iterations >= self.most or gram.control.expired():
                break
            gram.dtype = np.float64
            (found,) = self._recomputed(problem, [found], gram.everything, np.float64)
            found = descend(gram, problem, self.tolerance, found, self.most)
        return found

    def certify(self, problems: list[Problem], solutions: list[Solution]) -> list[Solution]:
        """Go on until no gradient is rough enough to hide a gap of twice the tolerance.

        The problems differ only in their bounds, so one pass over the kernel checks them all.
        """
        gram, solutions, waiting = self.gram, list(solutions), list(range(len(solutions)))
        for check in range(2 * _CHECKS):
            doubts = {at: self._doubtful(problems[at], solutions[at]) for at in waiting}
            if not (waiting := [at for at in waiting if len(doubts[at])]):
                return solutions
            variables = np.unique(np.concatenate(list(doubts.values())))
            if check >= _CHECKS:
                gram.dtype = np.float64
                variables = gram.everything
            rough = [solutions[at] for at in waiting]
            exact = self._recomputed(problems[0], rough, variables, np.float64)
            for at, start in zip(waiting, exact, strict=True):
                solutions[at] = self.solve(problems[at], start)
        for at in waiting:
            solutions[at] = replace(solutions[at], converged=False)
        return solutions

    def _start(self, problem: Problem) -> Solution:
        gram = self.gram
        b = problem.start
        start = Solution(b, problem.target, np.zeros(2), False, np.zeros(len(b)))
        if not b.any():
            return start
        return self._recomputed(problem, [start], gram.everything, gram.dtype)[0]

    def _doubtful(self, problem: Problem, found: Solution) -> Array:
        """The variables whose rounding may hide a violation."""
        rough = too_rough(self.gram.roughness, found.noise, self.tolerance)
        if not (found.converged and rough.any()):
            return self.gram.everything[:0]
        error = self.gram.roughness * np.sqrt(found.noise)
        close = problem.violations(found.coef, found.gradient).max(axis=0) + error > -self.tolerance
        if np.count_nonzero(found.coef) <= LARGEST_SET:
            # The objective is taken from these gradients, and so few cost little.
            close |= found.coef != 0
        return np.flatnonzero(close & rough)

    def _recomputed(
        self, problem: Problem, solutions: list[Solution], variables: Array, dtype: type
    ) -> list[Solution]:
        """With the gradients of these variables computed afresh."""
        gram = self.gram
        coef = np.array([each.coef for each in solutions])
        support = np.flatnonzero(coef.any(axis=0))
        columns = gram.columns(variables, dtype)
        products = gram.product(support, coef[:, support], variables, columns)
        fresh = []
        for each, product in zip(solutions, products, strict=True):
            gradient = each.gradient.copy()
            noise = each.noise.copy()
            gradient[variables] = problem.target[variables] - product
            noise[variables] = gram.squared(gram.everything, each.coef) * np.finfo(dtype).eps ** 2
            fresh.append(replace(each, gradient=gradient, noise=noise))
        return fresh
