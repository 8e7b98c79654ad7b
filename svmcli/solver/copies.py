"""Solve for the copies of a row as one variable. Tables of categories and counts have many.

Variables with the same row, linear term, bounds and group enter the objective only through their
sum. One variable with the summed bounds therefore has the same optimum, and they share its value.
"""

from dataclasses import dataclass, replace

import numpy as np

from svmcli.kernels.operator import KernelOperator
from svmcli.kernels.vectors import first_copies
from svmcli.solver import heuristics
from svmcli.solver.problem import Path, Problem, ProblemBatch

Array = np.ndarray

# A share of a bound that is this close to 0 or 1 differs from it only by rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Copies:
    """The sets of equal variables in a problem.

    firsts: (sets,) the first variable of each set.
    set_of: (variables,) the number of each variable's set.
    """

    problem: Problem
    firsts: Array
    set_of: Array

    @classmethod
    def find(cls, operator: KernelOperator, problem: Problem) -> "Copies | None":
        """Return the sets, or None if there are too few copies to repay merging them."""
        n = len(operator)
        if not operator.is_dense or n < heuristics.MIN_ROWS_FOR_MERGING:
            return None
        most = heuristics.MAX_DISTINCT_SHARE_FOR_MERGING * n
        rows = operator.first_copies()
        if np.count_nonzero(np.bincount(rows)) > most:
            return None
        terms = rows, problem.linear_term, problem.lower, problem.upper, problem.group
        firsts, set_of = np.unique(first_copies(np.column_stack(terms)), return_inverse=True)
        return cls(problem, firsts, set_of) if len(firsts) <= most else None

    def merged(self) -> ProblemBatch:
        """Return the problem that has one variable for each set."""
        counts = np.bincount(self.set_of)
        first = self.problem.take(self.firsts)
        lower = counts * first.lower
        upper = counts * first.upper
        start = np.clip(np.bincount(self.set_of, self.problem.start), lower, upper)
        problem = replace(first, lower=lower, upper=upper, start=start)
        return ProblemBatch(problem, np.array([0, len(counts)]), np.arange(len(counts)))

    def shared_out(self, path: Path, costs: Array) -> Path:
        """Return the merged problem's path for all variables.

        Each set fills its variables to their bounds in turn, so that few are support vectors.
        """
        totals = path.coef[:, self.set_of]
        bounds = costs[:, None] * np.where(totals > 0, self.problem.upper, self.problem.lower)
        n_filled = np.divide(totals, bounds, out=np.zeros_like(totals), where=totals != 0)
        ranks = self._ranks()
        shares = n_filled - ranks
        shares[shares < _ROUNDING * np.minimum(n_filled, 1)] = 0
        shares[shares > 1 - _ROUNDING] = 1
        return replace(path, coef=shares * bounds + 0.0, gradient=path.gradient[:, self.set_of])

    def _ranks(self) -> Array:
        """Return how many variables of its set come before each variable."""
        order = np.argsort(self.set_of, kind="stable")
        counts = np.bincount(self.set_of)
        ranks = np.empty(len(order))
        ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        return ranks
