"""The outer level of the kernel solver: working sets, shrinking, and the float64 guarantee.

Work is done in float32 while a bound on the rounding in each gradient allows it. Gradients that
are too rough to certify optimality are computed again in float64, and if that keeps undoing the
solution, or rounding outgrows the gap, the rest of the work is done in float64.
"""

import math

import numpy as np

from svmcli.kernels.simd import aligned, padded
from svmcli.solver import smo
from svmcli.solver.gram import Gram
from svmcli.solver.problem import Problem, Solution

Array = np.ndarray

WHOLE_BLOCK = 1024
_SMALLEST_SET, _LARGEST_SET = 256, 1024
_SHRINK_BELOW = 0.6
_ITERATIONS_AT_ONCE = 200_000
_CHECKS = 3
_NONE = np.empty(0, np.intp)
STATS = {}
P = dict(keep=.5, spread=.7, zone=.33, inner=4, grow=2, lo=512, hi=1024, whole=1024, shrink=.6, slack=0)


def solve_by_blocks(
    gram: Gram,
    problem: Problem,
    tolerance: float,
    warm: Solution | None,
    iterations: int,
    double: bool = False,
) -> Solution:
    """Solve from `warm`, or from the problem's start, in at most so many SMO iterations."""
    if warm is None:
        gram.dtype = np.float64 if double or gram.needs_double or tolerance < 1e-5 else np.float32
    return _Descent(gram, problem, tolerance, warm, iterations).run()


class _Descent:
    def __init__(
        self, gram: Gram, problem: Problem, tolerance: float, warm: Solution | None, iterations: int
    ) -> None:
        self.gram, self.problem, self.tolerance = gram, problem, tolerance
        self.iterations, self.ends = iterations, np.empty((2, 2))
        self.spare = np.empty(0, np.uint8)
        self.first_gap = self.share = self.fresh_noise = 0.0
        self.typical_roughness = float(gram.roughness.mean())
        if warm is not None:
            self.b, self.G, self.noise = warm.coef.copy(), warm.gradient.copy(), warm.noise.copy()
            return
        self.b, self.G = problem.start.copy(), problem.target.copy()
        self.noise = np.zeros(len(self.b))
        if self.b.any():
            self._recompute(gram.everything, gram.dtype)

    def run(self) -> Solution:
        converged = self._converge()
        if not converged and self.gram.dtype == np.float32 and self._may_go_on():
            self.gram.dtype = np.float64
            self._recompute(self.gram.everything, np.float64)
            converged = self._converge()
        limits = self.problem.limits
        smo.gap(self.b, self.G, limits, self.ends)
        levels = smo.levels(self.b, self.G, limits, self.ends)
        return Solution(self.b, self.G, levels, converged, self.noise)

    def _converge(self) -> bool:
        """Descend until no gradient is rough enough to hide a gap of twice the tolerance."""
        for _ in range(_CHECKS):
            self.fresh_noise = 0.0
            reached = self._descend(self.gram.everything, self.problem, self.b, self.G)
            self.noise += self.fresh_noise * np.finfo(self.gram.dtype).eps ** 2
            if not reached:
                return False
            doubtful = self._doubtful()
            if not len(doubtful):
                return True
            self._recompute(doubtful, np.float64)
        return False

    def _doubtful(self) -> Array:
        error = self.gram.roughness * np.sqrt(self.noise)
        if error.max() <= self.tolerance / 2:
            return _NONE
        smo.gap(self.b, self.G, self.problem.limits, self.ends)
        worst = smo.violations(self.b, self.G, self.problem.limits, self.ends).max(axis=0)
        return np.flatnonzero((error > self.tolerance / 2) & (worst + error > -self.tolerance))

    def _recompute(self, variables: Array, dtype: type) -> None:
        support = np.flatnonzero(self.b)
        columns = self.gram.columns(variables, dtype)
        product = self.gram.product(support, self.b[support], variables, columns)
        self.G[variables] = self.problem.target[variables] - product
        self.noise[variables] = self._noise(support, self.b[support]) * np.finfo(dtype).eps ** 2
        STATS["recompute"] = STATS.get("recompute", 0) + len(variables) * len(support)

    def _noise(self, moved: Array, steps: Array) -> float:
        return float(np.square(steps * self.gram.size[moved]).sum())

    def _descend(self, variables: Array, problem: Problem, b: Array, G: Array) -> bool:
        """Bring the gap among `variables` within tolerance; `problem`, b and G are theirs."""
        count, limits = len(variables), problem.limits
        columns = self.gram.all_columns if variables is self.gram.everything else None
        chosen, size, best, stalled = _NONE, _SMALLEST_SET, math.inf, 0
        age = np.zeros(count, int); size = P['lo']
        while (gap := smo.gap(b, G, limits, self.ends)) > self.tolerance:
            if not self._may_go_on() or self._too_rough(gap):
                return False
            self._report(gap)
            if count <= P['whole']:
                return self._solve_whole(variables, problem, b, G)
            sides = smo.violations(b, G, limits, self.ends)
            active = np.maximum(*sides) > -P['slack'] * gap
            if np.count_nonzero(active) < P['shrink'] * count:
                if not self._descend_on(active, variables, problem, b, G):
                    return False
                continue
            free = chosen[(sides[:, chosen] > -1e20).all(axis=0) & (b[chosen] != 0)]
            keep = int(size * P['keep'])
            if len(free) > keep: free = free[np.argsort(age[free], kind='stable')[:keep]]
            chosen = smo.working_set(sides, problem.group, gap, free, size, P['spread'], P['zone'])
            old = age[free] + 1; age[chosen] = 0; age[free] = old
            part, block = problem.take(chosen), self.gram.block(variables[chosen])
            after = b[chosen]
            self._smo(block, part, after, G[chosen], max(self.tolerance, gap / P['inner']))
            columns = columns or self.gram.columns(variables)
            moved = self._step(chosen, after, variables, b, G, slice(None), columns)
            if not moved:
                return False
            STATS["rounds"] = STATS.get("rounds", 0) + 1
            STATS["block"] = STATS.get("block", 0) + len(chosen) ** 2
            size = min(max(int(P['grow'] * moved), P['lo']), P['hi'])
        return gap <= self.tolerance

    def _descend_on(
        self, active: Array, variables: Array, problem: Problem, b: Array, G: Array
    ) -> bool:
        """Shrinking: solve for the active variables alone, then update the rest once."""
        inside, rest = np.flatnonzero(active), np.flatnonzero(~active)
        after, gradient = b[inside], G[inside]
        reached = self._descend(variables[inside], problem.take(inside), after, gradient)
        G[inside] = gradient
        self._step(inside, after, variables, b, G, rest, self.gram.columns(variables[rest]))
        return reached

    def _step(self, chosen, after, variables, b, G, updated, columns) -> int:
        steps = after - b[chosen]
        b[chosen] = after
        moved = np.flatnonzero(steps)
        moved, steps = variables[chosen[moved]], steps[moved]
        G[updated] -= self.gram.product(moved, steps, variables[updated], columns)
        self.fresh_noise += self._noise(moved, steps)
        STATS["update"] = STATS.get("update", 0) + len(moved) * len(columns.index)
        return len(moved)

    def _solve_whole(self, variables: Array, problem: Problem, b: Array, G: Array) -> bool:
        block, before = self.gram.block(variables), b.copy()
        STATS["whole"] = STATS.get("whole", 0) + len(b) ** 2
        noise = self.fresh_noise
        while True:
            used = self._smo(block, problem, b, G, self.tolerance)
            self.fresh_noise = noise + self._noise(variables, b - before)
            gap = smo.gap(b, G, problem.limits, self.ends)
            if not (gap > self.tolerance and used and self._may_go_on()) or self._too_rough(gap):
                return gap <= self.tolerance
            self._report(gap)

    def _smo(self, block: Array, problem: Problem, b: Array, G: Array, tolerance: float) -> int:
        size = (len(b) + 8) * padded(len(b)) * block.itemsize
        if size > len(self.spare):
            self.spare = aligned((size,), np.uint8)
        budget, spare = min(self.iterations, _ITERATIONS_AT_ONCE), self.spare.view(block.dtype)
        used = smo.solve_block(block, b, G, problem.limits, tolerance, budget, spare)
        self.iterations -= used
        STATS["iters"] = STATS.get("iters", 0) + used
        return used

    def _may_go_on(self) -> bool:
        return self.iterations > 0 and not self.gram.control.expired()

    def _too_rough(self, gap: float) -> bool:
        rounding = self.typical_roughness * np.finfo(self.gram.dtype).eps * self.fresh_noise**0.5
        return bool(rounding > 20 * gap)

    def _report(self, gap: float) -> None:
        self.first_gap = max(self.first_gap, gap)
        share = math.log(self.first_gap / gap) / math.log(self.first_gap / self.tolerance)
        self.share = max(self.share, share)
        self.gram.control.report("solving", self.share)
