"""The solver for K = FF' with few columns in F: linear and low-rank SVMs.

It is the proximal method of multipliers with semismooth Newton steps (Li, Sun and Toh 2018,
for the lasso). Around a centre c, each variable responds to its residual r = t - Fw - level:

    b = clip(slope * soft(c / slope + r)),  slope = its bound / smoothing

and Newton's method finds the weights and levels at which w = F'b and the sums of b are right.
Then b becomes the centre, and the smoothing narrows. Newton steps are indifferent to the scale of
the columns and of the cost, their matrix involves only the free variables, and every other
variable lies exactly on a bound.
"""

import math

import numpy as np

from svmcli.solver import huber, smo
from svmcli.solver.designs import Design
from svmcli.solver.problem import Problem, Solution

Array = np.ndarray

_NARROWING = 4
_MOST_STEPS, _MOST_STAGES = 2000, 40
STATS = {}


def solve_by_weights(
    design: Design, problem: Problem, tolerance: float, warm: Solution | None, growth: float = 1.0
) -> Solution:
    """Solve, starting near `warm`: the solution for bounds `growth` times narrower."""
    newton = _Newton(design, problem, tolerance)
    smoothing = newton.first_smoothing()
    if warm is not None:
        newton.start_at(newton.combine(warm.coef), warm.levels, warm.coef * growth)
        smoothing /= Q["warm"]
    elif len(problem.target) > max(Q["from"], Q["per"] * design.width):
        newton.start_from_sample()
        smoothing /= Q["samp"]
    newton.run(smoothing)
    return newton.solution


class _Newton:
    def __init__(self, design: Design, problem: Problem, tolerance: float) -> None:
        self.design, self.problem, self.tolerance = design, problem, tolerance
        n = len(problem.target)
        self.bound = np.maximum(problem.upper, -problem.lower)
        self.sums = np.bincount(problem.group, problem.start, 2)
        self.w, self.residual = np.zeros(design.width), problem.target.copy()
        self.b, self.combined = np.zeros(n), np.zeros(design.width)
        self.free, self.moments = np.zeros(n, bool), np.zeros((design.width + 2,) * 2)
        self.levels = np.zeros(2)
        self.steps, self.ends = _MOST_STEPS, np.empty((2, 2))

    def start_at(self, w: Array, levels: Array, centre: Array) -> None:
        self.w, self.b, self.combined = w, centre, self.combine(centre)
        self.residual = self.problem.target - self.design.times(w) - levels[self.problem.group]

    def start_from_sample(self) -> None:
        """Take the weights from a rough solution on a few rows, whose bounds stand for all."""
        problem, n = self.problem, len(self.b)
        chosen = np.sort(np.random.default_rng(0).choice(n, n // Q["div"], replace=False))
        part, growth = problem.take(chosen), n / len(chosen)
        part = Problem(part.target, part.lower * growth, part.upper * growth, part.start * growth, part.group, part.epsilon)
        rough = _Newton(self.design.take(chosen), part, self.tolerance)
        smoothing = rough.first_smoothing()
        rough.sums = self.sums
        rough._minimise(smoothing)
        rough._minimise(smoothing / 4)
        self.start_at(rough.w, rough.levels, (problem.lower + problem.upper) / 2)

    def run(self, smoothing: float) -> None:
        first, solution = smoothing, None
        for _ in range(_MOST_STAGES):
            before = self.b
            self._minimise(smoothing)
            drift = smoothing * np.abs((self.b - before) / self.bound).max()
            stop = self.steps <= 0 or self.design.control.expired()
            if drift <= self.tolerance or stop:
                solution = self._solution()
                if solution.converged or stop:
                    break
            share = math.log(first / max(drift, self.tolerance)) / math.log(2 * first / self.tolerance)
            self.design.control.report("solving", min(max(share, 0), 1))
            smoothing = max(smoothing / _NARROWING, self.tolerance / 2)
        self.solution = solution or self._solution()

    def first_smoothing(self) -> float:
        """About the spread of the residuals, so that most variables begin free."""
        problem = self.problem
        spread = problem.target.std()
        if not problem.target.any():
            spread = self.design.times(self.combine(problem.start)).std()
        return max(2 * float(spread), 100 * self.tolerance)

    def _minimise(self, smoothing: float) -> None:
        """Newton steps for one centre, until they are small beside the smoothing."""
        problem, design = self.problem, self.design
        slope = self.bound / smoothing
        box = slope, problem.lower, problem.upper, problem.epsilon
        offset = self.b / slope + problem.epsilon * np.sign(self.b) * 0
        u = offset + self.residual
        self._respond(u, box)
        while self.steps > 0 and not design.control.expired():
            self.steps -= 1
            STATS["steps"] = STATS.get("steps", 0) + 1
            excess = self.sums - np.bincount(problem.group, self.b, 2)
            gradient = np.concatenate([self.w - self.combined, excess])
            direction = self._direction(gradient, smoothing)
            dw, descent = direction[:-2], float(direction @ gradient)
            if not descent < 0:
                break
            q = design.times(dw) + direction[-2:][problem.group]
            length = huber.line_search(u, q, self.b, box, descent, float(dw @ dw))
            self.w += length * dw
            self.levels += length * direction[-2:]
            u -= length * q
            changed = self._respond(u, box)
            if not changed and abs(length - 1) < 0.02:
                break
            if smoothing > self.tolerance and np.abs(q[self.free]).max(initial=np.inf if not self.free.any() else 0) < LOOSE * smoothing:
                break
        self.residual = u - offset

    def _respond(self, u: Array, box: huber.Box) -> int:
        """Set b from u, keep F'b and the moments in step, and count the changes of freedom."""
        b, free = np.empty_like(u), np.empty_like(self.free)
        huber.respond(u, box, b, free)
        self.combined += self.combine(b - self.b)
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

    def combine(self, values: Array) -> Array:
        variables = np.flatnonzero(values)
        return self.design.combine(variables, values[variables])

    def _direction(self, gradient: Array, smoothing: float) -> Array:
        hessian = self.moments / smoothing
        diagonal = np.einsum("ii->i", hessian)
        # The small terms keep the matrix regular when no variable of a group is free.
        diagonal *= 1 + 1e-13
        diagonal[:-2] += 1
        diagonal[-2:] += 1e-8 * self.bound.min() / smoothing
        scale = 1 / np.sqrt(np.abs(diagonal))
        hessian *= scale
        hessian *= scale[:, None]
        return -scale * np.linalg.solve(hessian, scale * gradient)

    def _solution(self) -> Solution:
        """The variables, judged by a gradient that is computed afresh."""
        problem = self.problem
        self.combined = self.combine(self.b)
        G = problem.target - self.design.times(self.combined)
        gap = smo.gap(self.b, G, problem.limits, self.ends)
        excess = np.abs(self.sums - np.bincount(problem.group, self.b, 2)).max()
        converged = gap <= self.tolerance and excess <= 1e-9 * np.abs(self.b).sum()
        levels = smo.levels(self.b, G, problem.limits, self.ends)
        return Solution(self.b, G, levels, bool(converged), np.zeros(len(G)))
LOOSE=0.3
Q={"warm":16,"from":1e9,"per":50,"samp":8,"div":8}
