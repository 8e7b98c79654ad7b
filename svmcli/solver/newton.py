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

from svmcli.blas import serial_blas
from svmcli.control import Control
from svmcli.solver.designs import FeatureMap, Matrix
from svmcli.solver.problem import Problem, Solution
from svmcli.solver.smoothed import Smoothed

Array = np.ndarray

MAX_STEPS = 2000
_MAX_STAGES = 40
_NARROWING = 4
# From this many rows, and this many for each column, an eighth to a sixteenth give the start.
_SAMPLE_FROM = 20_000
_SAMPLE_FROM_A_COLUMN = 30
_SAMPLED_A_COLUMN = 12


def solve_by_weights(
    design: FeatureMap,
    problem: Problem,
    tolerance: float,
    warm: Solution | None = None,
    growth: float = 1.0,
    steps: int = MAX_STEPS,
) -> Solution:
    """Solve, starting near `warm`: the solution for bounds `growth` times narrower."""
    point = Smoothed(design, problem, min(steps, MAX_STEPS))
    # About the spread of the residuals, so that most variables begin free.
    residuals = (
        problem.target if problem.target.any() else design.times(design.combine(problem.start))
    )
    first = max(2 * float(residuals.std()), 100 * tolerance)
    if warm is None:
        smoothing = _start_from_sample(point, first)
    else:
        levels = warm.levels * (np.bincount(problem.group, minlength=2) > 0)
        point.move_to(design.combine(warm.coef), levels, warm.coef * growth)
        smoothing = first / _NARROWING**2
    for stage in range(_MAX_STAGES):
        drift = point.minimise(smoothing, exactly=smoothing <= tolerance)
        last = stage == _MAX_STAGES - 1 or not point.may_go_on()
        if drift <= tolerance or last:
            solution = _judged(point, tolerance)
            if solution.converged or last:
                break
        share = math.log(first / max(drift, tolerance)) / math.log(first / tolerance)
        design.control.report("solving", max(share, 0))
        smoothing = max(smoothing / _NARROWING, tolerance / 2)
    return solution


def _start_from_sample(point: Smoothed, first: float) -> float:
    """With many rows, take the weights from a rough solution on a few that stand for all.

    Returns the smoothing to go on with.
    """
    problem = point.problem
    n = len(point.b)
    if n < max(_SAMPLE_FROM, _SAMPLE_FROM_A_COLUMN * point.design.width):
        return first
    size = np.clip(_SAMPLED_A_COLUMN * point.design.width, n // 16, n // 8)
    rows = np.sort(np.random.default_rng(0).choice(n, size, replace=False))
    part = problem.take(rows).widened(n / len(rows))
    rough = Smoothed(point.design.take(rows), part, point.allowed)
    smoothing = _start_from_sample(rough, first)
    rough.minimise(smoothing)
    while smoothing > first / 10:
        smoothing /= _NARROWING
        rough.minimise(smoothing)
    point.move_to(rough.w, rough.levels, (problem.lower + problem.upper) / 2)
    return smoothing / 2


def _judged(point: Smoothed, tolerance: float) -> Solution:
    """The variables with their sums made exact, and a gradient computed afresh."""
    design = point.design
    problem = point.problem
    b = problem.balanced(point.b, point.free)
    combined = design.combine(b)
    G = problem.target - design.times(combined)
    point.combined = combined + design.combine(point.b - b)
    gap, levels = problem.judge(b, G)
    return Solution(b, G, levels, gap <= tolerance, np.zeros(len(G)), point.used)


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
