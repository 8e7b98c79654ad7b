"""The solver for K = FF' with few columns in F: linear and low-rank SVMs.

It is the proximal method of multipliers with semismooth Newton steps. Around a centre c, each
variable responds to its residual r = t - Fw - level:

    b = clip(slope * soft(c / slope + r)),  slope = its bound / smoothing

and Newton's method finds the weights and levels at which w = F'b and the sums of b are right.
Then b becomes the centre, and the smoothing narrows. Newton steps are indifferent to the scale of
the columns and of the cost, their matrix involves only the free variables, and every other
variable lies exactly on a bound.
"""

import math
from dataclasses import replace

import numpy as np

from svmcli.control import Control, serial_blas
from svmcli.solver import huber
from svmcli.solver.conditions import BLOCKED
from svmcli.solver.designs import Design, Matrix
from svmcli.solver.problem import Problem, Solution

Array = np.ndarray

MOST_STEPS = 2000
_MOST_STAGES = 40
STATS: dict = {}
Q = {
    "warm": 16,
    "from": 1e9,
    "per": 50,
    "samp": 8,
    "div": 8,
    "loose": 0.3,
    "narrow": 4,
    "first": 2,
    "inner": 2,
}


def solve_by_weights(
    design: Design,
    problem: Problem,
    tolerance: float,
    warm: Solution | None = None,
    growth: float = 1.0,
    steps: int = MOST_STEPS,
) -> Solution:
    """Solve, starting near `warm`: the solution for bounds `growth` times narrower."""
    newton = _Newton(design, problem, tolerance, steps)
    smoothing = newton.first_smoothing()
    if warm is not None:
        newton.start_at(design.combine(warm.coef), warm.levels, warm.coef * growth)
        smoothing /= Q["warm"]
    elif len(problem.target) > max(Q["from"], Q["per"] * design.width):
        newton.start_from_sample()
        smoothing /= Q["samp"]
    return newton.run(smoothing)


def solve_dense(
    K: Array, problem: Problem, b: Array, G: Array, tolerance: float, control: Control
) -> None:
    """Improve b and its gradient G in place, through a factor of the positive definite K."""
    with serial_blas():
        values, vectors = np.linalg.eigh(K)
        strong = values >= 1e-15 * values[-1]
        design = Matrix(vectors[:, strong] * np.sqrt(np.abs(values[strong])), control)
        target = G + design.times(design.combine(b))
        found = solve_by_weights(design, replace(problem, target=target, start=b), tolerance / 2)
        step = found.coef - b
        change = K @ step
        penalty = problem.epsilon * (np.abs(found.coef) - np.abs(b)).sum()
        if step @ (G - change / 2) > penalty:
            b[:] = found.coef
            G -= change


class _Newton:
    def __init__(self, design: Design, problem: Problem, tolerance: float, steps: int) -> None:
        self.design, self.problem, self.tolerance = design, problem, tolerance
        self.allowed, self.used, n = min(steps, MOST_STEPS), 0, len(problem.target)
        self.bound = np.maximum(problem.upper, -problem.lower)
        self.sums = problem.sums(problem.start)
        self.w, self.levels = np.zeros(design.width), np.zeros(2)
        self.residual, self.b, self.combined = problem.target, np.zeros(n), np.zeros(design.width)
        self.free, self.moments = np.zeros(n, bool), np.zeros((design.width + 2,) * 2)

    def first_smoothing(self) -> float:
        """About the spread of the residuals, so that most variables begin free."""
        spread = self.problem.target.std()
        if not self.problem.target.any():
            spread = self.design.times(self.design.combine(self.problem.start)).std()
        return max(Q["first"] * float(spread), 100 * self.tolerance)

    def start_at(self, w: Array, levels: Array, centre: Array) -> None:
        self.w, self.levels = w, np.where(np.abs(levels) < BLOCKED / 2, levels, 0)
        self.b, self.combined = centre, self.design.combine(centre)
        self.residual = self.problem.target - self.design.times(w) - self.levels[self.problem.group]

    def start_from_sample(self) -> None:
        """Take the weights from a rough solution on a few rows, whose bounds stand for all."""
        problem, n = self.problem, len(self.b)
        chosen = np.sort(np.random.default_rng(0).choice(n, n // Q["div"], replace=False))
        part = problem.take(chosen).widened(n / len(chosen))
        rough = _Newton(self.design.take(chosen), part, self.tolerance, self.allowed)
        smoothing = rough.first_smoothing()
        for _ in range(Q["inner"]):
            rough._minimise(smoothing)
            smoothing /= 4
        self.start_at(rough.w, rough.levels, (problem.lower + problem.upper) / 2)

    def run(self, smoothing: float) -> Solution:
        first = smoothing
        for stage in range(_MOST_STAGES):
            centre = self.b
            self._minimise(smoothing)
            # How far the free variables' residuals are from zero.
            drift = smoothing * np.abs((self.b - centre) / self.bound).max()
            last = stage == _MOST_STAGES - 1 or not self._may_go_on()
            if drift <= self.tolerance or last:
                solution = self._solution()
                if solution.converged or last:
                    break
            share = math.log(first / max(drift, self.tolerance)) / math.log(first / self.tolerance)
            self.design.control.report("solving", min(max(share, 0), 1))
            smoothing = max(smoothing / Q["narrow"], self.tolerance / 2)
        return solution

    def _may_go_on(self) -> bool:
        return self.used < self.allowed and not self.design.control.expired()

    def _minimise(self, smoothing: float) -> None:
        """Newton steps for one centre: to the exact minimum at the last smoothing, else roughly."""
        problem, slope = self.problem, self.bound / smoothing
        box = slope, problem.lower, problem.upper, problem.epsilon
        offset = self.b / slope
        u = offset + self.residual
        self._respond(u, box)
        while self._may_go_on():
            self.used += 1
            STATS["steps"] = STATS.get("steps", 0) + len(u) / 1e5
            gradient = np.concatenate([self.w - self.combined, self.sums - problem.sums(self.b)])
            direction = self._direction(gradient, smoothing)
            dw, descent = direction[:-2], float(direction @ gradient)
            if not descent < 0:
                break
            q = self.design.times(dw) + direction[-2:][problem.group]
            length = huber.line_search(u, q, self.b, box, descent, float(dw @ dw))
            self.w, self.levels = self.w + length * dw, self.levels + length * direction[-2:]
            u -= length * q
            if not self._respond(u, box) and abs(length - 1) < 0.02:
                break
            rough = smoothing > self.tolerance and self.free.any()
            if rough and np.abs(q[self.free]).max() < Q["loose"] * smoothing:
                break
        self.residual = u - offset

    def _respond(self, u: Array, box: huber.Box) -> int:
        """Set b from u, keep F'b and the moments in step, and count the changes of freedom."""
        b, free = np.empty_like(u), np.empty_like(self.free)
        huber.respond(u, box, b, free)
        self.combined += self.design.combine(b - self.b)
        changed = np.flatnonzero(free != self.free)
        if len(changed) >= np.count_nonzero(free):
            self.moments = self._moments(np.flatnonzero(free))
        elif len(changed):
            self.moments += self._moments(changed[free[changed]])
            self.moments -= self._moments(changed[~free[changed]])
        self.b, self.free = b, free
        return len(changed)

    def _moments(self, variables: Array) -> Array:
        STATS["moments"] = STATS.get("moments", 0) + len(variables)
        return self.design.moments(variables, self.bound[variables], self.problem.group[variables])

    def _direction(self, gradient: Array, smoothing: float) -> Array:
        hessian = self.moments / smoothing
        diagonal = np.einsum("ii->i", hessian)
        # The small terms keep the matrix regular when too few variables are free.
        diagonal[:] = np.abs(diagonal) * (1 + 1e-14)
        diagonal[:-2] += 1
        diagonal[-2:] += 1e-10 * self.bound.min() / smoothing
        return -_solve_symmetric(hessian, gradient)

    def _solution(self) -> Solution:
        """The variables with their sums made exact, judged by a gradient computed afresh."""
        problem = self.problem
        b = problem.balanced(self.b, self.free)
        G = problem.target - self.design.times(self.design.combine(b))
        self.combined = self.design.combine(self.b)
        gap, levels = problem.judge(b, G)
        return Solution(b, G, levels, gap <= self.tolerance, np.zeros(len(G)), self.used)


def _solve_symmetric(matrix: Array, right: Array) -> Array:
    """Solve a positive definite system that rounding may have spoilt; `matrix` is overwritten."""
    if len(matrix) > 200:
        from scipy.linalg.lapack import dposv

        with serial_blas():
            *_, solution, failed = dposv(matrix.T, right, lower=True)
        if not failed:
            return solution
    scale = 1 / np.sqrt(np.diagonal(matrix))
    matrix *= scale
    matrix *= scale[:, None]
    try:
        return scale * np.linalg.solve(matrix, scale * right)
    except np.linalg.LinAlgError:
        return scale * np.linalg.lstsq(matrix, scale * right)[0]
