"""The outer level of the kernel solver: working sets and shrinking, in the matrix's precision.

It keeps a bound on the rounding that its steps add to the gradients, which `precision` judges.
"""

import math
from dataclasses import dataclass

import numpy as np

from svmcli.kernels import KERNELS
from svmcli.kernels.blocks import PackedColumns
from svmcli.solver import conditions, faces, selection, smo
from svmcli.solver.gram import Gram
from svmcli.solver.newton import solve_dense
from svmcli.solver.problem import Problem, Solution

Array = np.ndarray

# No working set is larger, and a shrunken problem of this size is one block.
LARGEST_SET = 2048
# A working set is thrice the variables that moved last time, within these sizes. Wide data can
# afford more rounds, and has less to spare for kernel values of variables that do not move.
_MIN_SET = 768
_MIN_SET_IF_WIDE = 256
_WIDE = 200
_SHRINK_BELOW = 0.6
# A problem that fits in one block, and still goes on after this many rounds, is ill-conditioned.
_ROUNDS_BEFORE_WHOLE = 100
_ITERATIONS_AT_ONCE = 100_000
_MAX_PATIENCE = 4_000_000
# Steps are no use once the bound on their rounding is this many times the gap.
MAX_ERROR_RATIO = 20
_NONE = np.empty(0, np.intp)


def descend(gram: Gram, problem: Problem, tolerance: float, start: Solution, most: int) -> Solution:
    """Go on from `start` until the gap, as its gradient has it, is within the tolerance.

    It stops short after `most` iterations in all, at the deadline, or if rounding drowns the gap.
    """
    descent = _Descent(gram, tolerance, start.iterations, most)
    whole = _Part(gram.everything, problem, start.coef.copy(), start.gradient.copy())
    reached = descent.run(whole)
    noise = start.noise + descent.steps_squared * gram.rounding**2
    levels = problem.judge(whole.b, whole.G)[1]
    return Solution(whole.b, whole.G, levels, reached, noise, descent.used)


@dataclass(frozen=True)
class _Part:
    """Some variables by number, with their own problem, values b and gradient G."""

    variables: Array
    problem: Problem
    b: Array
    G: Array

    def take(self, index: Array) -> "_Part":
        return _Part(self.variables[index], self.problem.take(index), self.b[index], self.G[index])


class _Descent:
    def __init__(self, gram: Gram, tolerance: float, used: int, allowed: int) -> None:
        self.gram = gram
        self.tolerance = tolerance
        self.used = used
        self.allowed = allowed
        self.first_gap = self.share = self.steps_squared = 0.0
        self.ends = np.empty((2, 2))

    def run(self, part: _Part) -> bool:
        """Bring the gap within the part to the tolerance, or say that it could not be done."""
        count = len(part.b)
        shrunken = part.variables is not self.gram.everything
        if self.gram.one_block or (shrunken and count <= LARGEST_SET):
            return self._solve_whole(part)
        columns = self.gram.columns(part.variables) if shrunken else self.gram.all_columns
        least = min(_MIN_SET if self.gram.points.width < _WIDE else _MIN_SET_IF_WIDE, count // 4)
        chosen = _NONE
        size = least
        age = np.zeros(count, np.intp)
        rounds = 0
        while (gap := self._gap(part)) > self.tolerance:
            if not self._worth_going_on(gap):
                return False
            if (rounds := rounds + 1) > _ROUNDS_BEFORE_WHOLE and count <= LARGEST_SET:
                return self._solve_whole(part)
            sides = self._violations(part)
            active = np.maximum(*sides) > 0
            if np.count_nonzero(active) < _SHRINK_BELOW * count:
                if not self._shrink(part, active):
                    return False
                continue
            # Of the free variables, those that have been in the set for the fewest rounds stay.
            free = chosen[
                (sides[:, chosen].min(axis=0) > -conditions.BLOCKED / 2) & (part.b[chosen] != 0)
            ]
            kept = free[np.argsort(age[free], kind="stable")[: size // 2]]
            chosen = selection.working_set(sides, part.problem.group, gap, kept, size)
            ages = age[kept]
            age[chosen] = 0
            age[kept] = ages + 1
            block = part.take(chosen)
            self._smo(block, self.gram.block(block.variables), max(self.tolerance, gap / 6))
            moved = self._adopt(part, chosen, block.b, slice(None), columns)
            if not moved:
                return False
            size = min(max(3 * moved, least), LARGEST_SET, count // 2)
        return gap <= self.tolerance

    def _shrink(self, part: _Part, active: Array) -> bool:
        """Solve for the variables that can violate, then update the rest once."""
        inside = np.flatnonzero(active)
        rest = np.flatnonzero(~active)
        smaller = part.take(inside)
        reached = self.run(smaller)
        part.G[inside] = smaller.G
        self._adopt(part, inside, smaller.b, rest, self.gram.columns(part.variables[rest]))
        return reached

    def _adopt(
        self, part: _Part, index: Array, values: Array, stale: Array | slice, columns: PackedColumns
    ) -> int:
        """Set b[index], bring the `stale` gradients up to date, and count the moves."""
        steps = values - part.b[index]
        part.b[index] = values
        changed = np.flatnonzero(steps)
        moved = part.variables[index[changed]]
        steps = steps[changed]
        part.G[stale] -= self.gram.product(moved, steps[None], part.variables[stale], columns)[0]
        self.steps_squared += self.gram.squared(moved, steps)
        return len(moved)

    def _solve_whole(self, part: _Part) -> bool:
        K = self.gram.block(part.variables)
        start = part.b.copy()
        earlier = self.steps_squared
        count = len(start)
        last_face = self.used
        definite = KERNELS[self.gram.kernel.name].definite
        # SMO gets about the time that Newton's method would take on this block.
        worth = min(count * count * (count + 200) // 300, _MAX_PATIENCE)
        patience: float = self.used + worth
        while (gap := self._gap(part)) > self.tolerance:
            if not self._worth_going_on(gap):
                return False
            if self.used > patience and definite:
                if K.dtype == np.float32 and self._rounding() > self.tolerance:
                    return False
                patience = math.inf
                square = K[:, :count].astype(float)
                solve_dense(square, part.problem, part.b, part.G, self.tolerance, self.gram.control)
                self.allowed = min(self.allowed, self.used + 10 * worth + _ITERATIONS_AT_ONCE)
            free = np.flatnonzero(part.problem.free(part.b))
            due = faces.iterations_worth(len(free))
            if definite and 2 < len(free) <= faces.MAX_FREE and self.used - last_face >= due:
                faces.subspace_minimization(K, part.problem, part.b, part.G, free)
                last_face = self.used
            used = self._smo(part, K, self.tolerance, due)
            self.steps_squared = earlier + self.gram.squared(part.variables, part.b - start)
            if not used:
                break
        return self._gap(part) <= self.tolerance

    def _smo(self, part: _Part, K: Array, tolerance: float, most: int = _ITERATIONS_AT_ONCE) -> int:
        budget = min(self.allowed - self.used, most, _ITERATIONS_AT_ONCE)
        limits = part.problem.limits
        spare = self.gram.spare(len(K))
        used = smo.solve_block(K, part.b, part.G, limits, tolerance, budget, spare)
        self.used += used
        return used

    def _gap(self, part: _Part) -> float:
        return conditions.gap(part.b, part.G, part.problem.limits, self.ends)

    def _violations(self, part: _Part) -> Array:
        """Against the ends that the last `_gap` found."""
        sides = np.empty((2, len(part.b)))
        conditions.violations(part.b, part.G, part.problem.limits, self.ends, sides)
        return sides

    def _worth_going_on(self, gap: float) -> bool:
        """Report progress, and see that there is time and that rounding has not drowned the gap."""
        self.first_gap = max(self.first_gap, gap)
        share = math.log(self.first_gap / gap) / math.log(self.first_gap / self.tolerance)
        self.share = max(self.share, share)
        self.gram.control.report("solving", self.share)
        in_time = self.used < self.allowed and not self.gram.control.expired()
        return in_time and self._rounding() < MAX_ERROR_RATIO * gap

    def _rounding(self) -> float:
        """What the steps have added to a typical gradient's error."""
        return self.gram.typical_roughness * self.gram.rounding * self.steps_squared**0.5
