"""The outer level of the kernel solver: working sets and shrinking.

Each round runs SMO on a working set's block of the kernel matrix, and then updates every gradient
by one product, as SVMlight (Joachims 1999) and ThunderSVM (Wen et al. 2018) do. When many variables
cannot take part in a violating pair, the others are solved alone, which LIBSVM calls shrinking.
With many rows the working set is a large pool of likely violators, solved by this same method.

It keeps a bound on the rounding that its steps add to the gradients, which `precision` judges.
"""

import itertools
import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from svmcli.kernels import KERNELS
from svmcli.kernels.cpu.tiles import RowSource
from svmcli.kernels.operator import KernelOperator, TimeUp
from svmcli.solver import heuristics, kkt, smo
from svmcli.solver.problem import Problem, Solution
from svmcli.solver.subspace import subspace_minimization
from svmcli.solver.working_set import bin_violations, select_working_set

Array = np.ndarray

# Steps are no use once the bound on their rounding is this many times the gap.
MAX_ERROR_RATIO = 20


def smo_scratch(operator: KernelOperator, count: int, dtype: type) -> Array:
    """Return the flat scratch array that `smo.solve_block` needs for this many variables."""
    return operator.scratch("smo", smo.scratch_shape(count), dtype).ravel()


@dataclass(frozen=True)
class _Subproblem:
    """Some variables by number, with their own problem, values b and gradient G."""

    variables: Array
    problem: Problem
    b: Array
    G: Array

    def take(self, index: Array) -> "_Subproblem":
        problem = self.problem.take(index)
        return _Subproblem(self.variables[index], problem, self.b[index], self.G[index])


class Decomposition:
    """One run of the decomposition method, with kernel values of precision `dtype`."""

    def __init__(
        self,
        operator: KernelOperator,
        dtype: type,
        tolerance: float,
        max_iter: int,
        uses_whole_block: bool,
    ) -> None:
        self.operator = operator
        self.dtype = dtype
        self.tolerance = tolerance
        self.max_iter = max_iter
        self.uses_whole_block = uses_whole_block
        self._bound = operator.error_bound()
        self._eps = float(np.finfo(dtype).eps)
        self._iterations = 0
        # The sum of (step x norm)^2 over the steps so far, which bounds their rounding.
        self._squared_steps = 0.0
        self._first_gap = 0.0
        self._progress = 0.0
        self._extremes = np.empty((2, 2))

    def solve(self, problem: Problem, start: Solution) -> Solution:
        """Go on from `start` until the gap, by the solver's own gradient, is within tolerance.

        It stops short after `max_iter` iterations, at the deadline, or if rounding hides the gap.
        """
        self._iterations = start.iterations
        variables = np.arange(len(self.operator))
        whole = _Subproblem(variables, problem, start.coef.copy(), start.gradient.copy())
        converged = self._solve(whole, self.tolerance)
        squared_error_bound = start.squared_error_bound + self._squared_steps * self._eps**2
        _, multipliers = problem.kkt_violation(whole.b, whole.G)
        return Solution(
            whole.b, whole.G, multipliers, converged, squared_error_bound, self._iterations
        )

    def _solve(self, part: _Subproblem, tolerance: float) -> bool:
        """Improve the subproblem in place, and return whether its gap is within the tolerance."""
        count = len(part.b)
        is_shrunken = count < len(self.operator)
        with suppress(TimeUp):
            if self.uses_whole_block or (is_shrunken and count <= heuristics.MAX_SHRUNKEN_BLOCK):
                return self._solve_as_block(part, tolerance)
            return self._solve_in_working_sets(part, tolerance)
        return False

    def _solve_in_working_sets(self, part: _Subproblem, tolerance: float) -> bool:
        operator = self.operator
        count = len(part.b)
        limits = part.problem.limits
        columns = operator.take(part.variables) if count < len(operator) else operator
        chosen = np.empty(0, np.intp)
        moved = chosen
        age = np.zeros(count, np.intp)
        bins = np.empty(count, np.uint16)
        for rounds in itertools.count():
            gap = self._gap(part)
            if gap <= tolerance or not self._is_worth_going_on(gap):
                break
            is_slow = rounds >= heuristics.MAX_ROUNDS_BEFORE_WHOLE_BLOCK
            if is_slow and count <= heuristics.MAX_WORKING_SET:
                return self._solve_as_block(part, tolerance)
            n_violators = bin_violations(part.b, part.G, limits, self._extremes, bins)
            if n_violators < heuristics.SHRINK_BELOW * count:
                if not self._shrink(part, tolerance):
                    return False
                continue
            size = heuristics.working_set_size(count, len(moved), operator.work_per_value)
            # Of the free variables, those that have been in the set for the fewest rounds stay.
            free = chosen[part.problem.is_free(part.b, chosen)]
            kept = free[np.argsort(age[free], kind="stable")[: size // 2]]
            room = np.empty(size + size // 8 + 64, np.intp)
            chosen = room[: select_working_set(bins, kept, size, self._iterations, room)]
            kept_ages = age[kept]
            age[chosen] = 0
            age[kept] = kept_ages + 1
            working_set = part.take(chosen)
            if size > heuristics.MAX_WORKING_SET:
                self._solve(working_set, max(tolerance, gap * heuristics.POOL_GAP_SHARE))
            else:
                block = self._block(working_set)
                self._smo(
                    working_set, *block, max(tolerance, gap * heuristics.WORKING_SET_GAP_SHARE)
                )
            moved, steps = self._steps(part, chosen, working_set.b)
            if not len(moved):
                break
            if columns is operator and rounds < heuristics.ROUNDS_TO_DECIDE_ON_CACHE:
                self._cache_if_mostly_free(working_set)
            part.G[:] -= self._gradient_change(moved, steps, columns)
            part.b[chosen] = working_set.b
        return gap <= tolerance

    def _cache_if_mostly_free(self, solved: _Subproblem) -> None:
        """Have the operator keep rows, if these variables suggest that most will move again."""
        n_free = np.count_nonzero(solved.problem.is_free(solved.b))
        if 2 * n_free > np.count_nonzero(solved.b):
            self.operator.cache_rows(self.dtype, heuristics.USES_OF_A_FREE_ROW)

    def _shrink(self, part: _Subproblem, tolerance: float) -> bool:
        """Solve for the violators alone, and then update the others' gradients once."""
        is_active = np.maximum(*part.problem.violations(part.b, part.G)) > 0
        active = np.flatnonzero(is_active)
        rest = np.flatnonzero(~is_active)
        shrunken = part.take(active)
        converged = self._solve(shrunken, tolerance)
        moved, steps = self._steps(part, active, shrunken.b)
        part.b[active] = shrunken.b
        part.G[active] = shrunken.G
        part.G[rest] -= self._gradient_change(moved, steps, part.variables[rest])
        return converged

    @staticmethod
    def _steps(part: _Subproblem, index: Array, values: Array) -> tuple[Array, Array]:
        """Return the variables that would change if b[index] took these values, and by how much."""
        steps = values - part.b[index]
        changed = np.flatnonzero(steps)
        return part.variables[index[changed]], steps[changed]

    def _gradient_change(
        self, moved: Array, steps: Array, columns: Array | KernelOperator
    ) -> Array:
        """Return steps @ K[moved, columns], and count its rounding."""
        self._squared_steps += self._squared(moved, steps)
        return self.operator.matvec(moved, columns, steps[None], self.dtype)[0]

    def _solve_as_block(self, part: _Subproblem, tolerance: float) -> bool:
        """Run SMO on the subproblem's whole block, helped by subspace steps if it is slow."""
        operator = self.operator
        gap = self._gap(part)
        if gap <= tolerance or not self._is_worth_going_on(gap):
            return gap <= tolerance
        K, source = self._block(part)
        start = part.b.copy()
        earlier_steps = self._squared_steps
        is_definite = KERNELS[operator.kernel.name].definite
        last_subspace_step = self._iterations
        while True:
            free = np.flatnonzero(part.problem.is_free(part.b))
            turn = heuristics.iterations_worth_a_subspace_step(len(free))
            is_due = self._iterations - last_subspace_step >= turn
            if is_definite and is_due and 2 < len(free) <= heuristics.MAX_SUBSPACE:
                subspace_minimization(K, source, part.problem, part.b, part.G, free)
                last_subspace_step = self._iterations
            used = self._smo(part, K, source, tolerance, turn)
            self._squared_steps = earlier_steps + self._squared(part.variables, part.b - start)
            gap = self._gap(part)
            if gap <= tolerance or not used or not self._is_worth_going_on(gap):
                return gap <= tolerance

    def _block(self, part: _Subproblem) -> tuple[Array, RowSource]:
        """Return the subproblem's block of the kernel matrix, and the source of its missing rows.

        Most variables that are on a bound stay there, so their rows are never needed.
        """
        operator = self.operator
        is_whole = len(part.b) == len(operator)
        block = None
        free_share = np.count_nonzero(part.problem.is_free(part.b)) / len(part.b)
        if not is_whole and heuristics.uses_lazy_block(operator.work_per_value, free_share):
            block = operator.lazy_block(part.variables, self.dtype)
        return block or (
            operator.padded_block(None if is_whole else part.variables, self.dtype),
            smo.all_rows_known(self.dtype),
        )

    def _smo(
        self,
        part: _Subproblem,
        K: Array,
        source: RowSource,
        tolerance: float,
        budget: float = math.inf,
    ) -> int:
        """Run SMO on the subproblem's block K, and return the iterations that it used."""
        budget = int(min(budget, self.max_iter - self._iterations, heuristics.ITERATIONS_PER_CALL))
        spare = smo_scratch(self.operator, len(K), self.dtype)
        limits = part.problem.limits
        used = smo.solve_block(K, source, part.b, part.G, limits, tolerance, budget, spare)
        self._iterations += used
        return used

    def _gap(self, part: _Subproblem) -> float:
        """Return the subproblem's gap, and keep its extremes."""
        return kkt.gap(part.b, part.G, part.problem.limits, self._extremes)

    def _is_worth_going_on(self, gap: float) -> bool:
        """Report progress, and return whether there is time and rounding has not hidden the gap."""
        control = self.operator.control
        self._first_gap = max(self._first_gap, gap)
        progress = math.log(self._first_gap / gap) / math.log(self._first_gap / self.tolerance)
        self._progress = max(self._progress, progress)
        control.report("solving", self._progress)
        in_time = self._iterations < self.max_iter and not control.expired()
        return in_time and self._typical_error() < MAX_ERROR_RATIO * gap

    def _squared(self, moved: Array, steps: Array) -> float:
        return float(np.square(steps * self._bound.norms[moved]).sum())

    def _typical_error(self) -> float:
        """Return a bound on what the steps have added to a typical gradient's error."""
        return self._bound.mean_error_scale * self._eps * self._squared_steps**0.5
