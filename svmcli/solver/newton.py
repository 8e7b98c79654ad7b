"""The solver for K = FF' with few columns in F: linear and low-rank SVMs.

It is the proximal method of multipliers (Rockafellar 1976) with semismooth Newton steps. Around a
center c, each dual variable is a function of its residual r = t - Fw - multiplier:

    b = clip(slope * soft(c / slope + r)),  slope = its bound / smoothing

Newton's method finds the weights and multipliers at which w = F'b and the sums of b are right;
see `smoothed`. Then b becomes the center, and the smoothing narrows. Newton steps are indifferent
to the scale of the columns and of the cost, their matrix involves only the free variables, and
every other variable lies exactly on a bound.
"""

import math
from contextlib import suppress

import numpy as np

from svmcli.kernels.operator import TimeUp
from svmcli.solver import heuristics
from svmcli.solver.features import FeatureMap
from svmcli.solver.problem import Problem, Solution
from svmcli.solver.smoothed import SmoothedProblem

Array = np.ndarray

# Every solve ends: after this many Newton steps, or this many stages of smoothing.
MAX_STEPS = 2000
_MAX_STAGES = 60
# A warm start begins with this share of the widest smoothing.
_WARM_SMOOTHING = 1 / 16


def solve_by_newton(
    features: FeatureMap,
    problem: Problem,
    tolerance: float,
    warm: Solution | None = None,
    growth: float = 1.0,
    max_iter: int = MAX_STEPS,
) -> Solution:
    """Solve the problem, starting near `warm`: the solution for bounds `growth` times narrower."""
    smoothed = SmoothedProblem(features, problem, min(max_iter, MAX_STEPS))
    residuals = problem.linear_term
    if not residuals.any():
        residuals = features.times(features.transpose_times(problem.start))
    # This is about the spread of the residuals, so that most variables begin free.
    widest = max(2 * float(residuals.std()), 100 * tolerance)
    with suppress(TimeUp):
        if warm is None:
            smoothing = _start_from_sample(smoothed, widest)
        else:
            multipliers = warm.multipliers * (np.bincount(problem.group, minlength=2) > 0)
            smoothed.move_to(features.transpose_times(warm.coef), multipliers, warm.coef * growth)
            smoothing = widest * _WARM_SMOOTHING
        residual = math.inf
        for _ in range(_MAX_STAGES):
            exactly = (residual if smoothed.stages.follows_path else smoothing) <= tolerance
            residual = smoothed.minimise(smoothing, exactly)
            if not smoothed.may_go_on():
                break
            if residual <= tolerance:
                solution = _checked(smoothed, tolerance)
                if solution.converged:
                    return solution
            progress = math.log(widest / max(residual, tolerance)) / math.log(widest / tolerance)
            features.control.report("solving", max(progress, 0))
            smoothing = max(smoothing / smoothed.stages.narrowing, tolerance / 2)
    return _checked(smoothed, tolerance)


def _start_from_sample(smoothed: SmoothedProblem, widest: float) -> float:
    """With many rows, start from a rough solution on a sample. Return the smoothing to go on at."""
    problem = smoothed.problem
    n = len(smoothed.b)
    width = smoothed.features.width
    if n < max(heuristics.MIN_ROWS_FOR_SAMPLE, heuristics.MIN_ROWS_PER_FEATURE_FOR_SAMPLE * width):
        return widest
    size = np.clip(heuristics.SAMPLED_ROWS_PER_FEATURE * width, n // 16, n // 8)
    rows = np.sort(np.random.default_rng(0).choice(n, size, replace=False))
    # Each sampled row stands for several.
    sampled = problem.take(rows).at_cost(n / len(rows))
    sample = SmoothedProblem(smoothed.features.take(rows), sampled, smoothed.max_steps)
    smoothing = _start_from_sample(sample, widest)
    sample.minimise(smoothing)
    while smoothing > widest / 10:
        smoothing /= sample.stages.narrowing
        sample.minimise(smoothing)
    smoothed.move_to(sample.w, sample.multipliers, (problem.lower + problem.upper) / 2)
    return smoothing / 2


def _checked(smoothed: SmoothedProblem, tolerance: float) -> Solution:
    """Return the solution so far, with its sums made exact and its gradient computed afresh."""
    features = smoothed.features
    problem = smoothed.problem
    b = problem.with_exact_sums(smoothed.b, smoothed.is_free)
    w = features.transpose_times(b)
    G = problem.linear_term - features.times(w)
    # This also rids F'b of the rounding that its updates have gathered.
    smoothed.dual_w = w + features.transpose_times(smoothed.b - b)
    gap, multipliers = problem.kkt_violation(b, G)
    return Solution(b, G, multipliers, gap <= tolerance, np.zeros(len(G)), smoothed.n_steps)
