"""Each kind of SVM as data for the one solver, with LIBSVM's scaling of the results."""

from dataclasses import dataclass

import numpy as np

from svmcli.errors import SvmError
from svmcli.solver.problem import Problem, Solution
from svmcli.svm.spec import DEFAULT_NOVELTY_NU, Spec

Array = np.ndarray


@dataclass(frozen=True)
class Fit:
    """One decision function over the rows of its problem. `fitted` is its value on them.

    margin: what the solver's values were divided by to put the margins at +1 and -1.
    """

    coef: Array
    intercept: float
    objective: float
    converged: bool
    fitted: Array
    margin: float = 1.0
    iterations: int = 0


def copies(spec: Spec) -> int:
    """The variables for each row: nu-regression has one for each side of the tube."""
    return 2 if spec.task == "regression" and spec.nu is not None else 1


def formulate(spec: Spec, y: Array, weights: Array) -> Problem:
    """The problem for targets y (+1 and -1 in classification) and positive row weights."""
    zeros, one_group = np.zeros(len(weights)), np.zeros(len(weights), np.uint8)
    if spec.task == "novelty":
        total = (spec.nu or DEFAULT_NOVELTY_NU) * weights.sum()
        return Problem(zeros, zeros, weights, _filled(weights, total), one_group)
    if spec.task == "regression":
        bound = spec.cost * weights
        if spec.nu is None:
            return Problem(y, -bound, bound, zeros, one_group, float(spec.epsilon))
        start = _filled(bound, spec.nu * bound.sum() / 2)
        parts = (y, y), (zeros, -bound), (bound, zeros), (start, -start), (one_group, one_group + 1)
        target, lower, upper, start, group = map(np.concatenate, parts)
        return Problem(target, lower, upper, start, group)
    bound = y * weights * (spec.cost if spec.nu is None else 1)
    lower, upper = np.minimum(bound, 0), np.maximum(bound, 0)
    if spec.nu is None:
        return Problem(y, lower, upper, zeros, one_group)
    half = spec.nu * weights.sum() / 2
    start = _filled(upper, half) - _filled(-lower, half)
    return Problem(zeros, lower, upper, start, (y < 0).astype(np.uint8))


def _filled(room: Array, total: float) -> Array:
    """`total` poured into the rows in order."""
    return np.clip(total - (np.cumsum(room) - room), 0, room)


def interpret(spec: Spec, problem: Problem, solution: Solution) -> Fit:
    coef, objective = solution.coef, solution.objective(problem)
    sums, (first, second) = problem.target - solution.gradient, solution.levels
    intercept = (first + second) / 2 if problem.group.any() else first
    margin = 1.0
    if copies(spec) == 2:
        coef, sums = coef.reshape(2, -1).sum(axis=0), sums[: len(sums) // 2]
    elif spec.task == "classification" and spec.nu is not None and second > first:
        # The margin is a result here; scaling it to 1 gives the equivalent C-classifier.
        margin = (second - first) / 2
        coef, sums, intercept = coef / margin, sums / margin, intercept / margin
        objective /= margin**2
    converged, fitted = solution.converged, sums + intercept
    return Fit(coef, float(intercept), objective, converged, fitted, margin, solution.iterations)


def check_nu(spec: Spec, class_totals: Array) -> None:
    """Each class of a pair must be able to carry half of nu x the pair's weight."""
    if spec.task == "classification" and spec.nu is not None:
        totals = class_totals[class_totals > 0]
        largest = 2 * totals.min() / (totals.min() + totals.max())
        if spec.nu > largest * (1 + 1e-12):
            raise SvmError(
                f"nu {spec.nu:g} is infeasible for classes this unequal",
                cure=f"the largest feasible nu is {np.floor(largest * 1e4 + 1e-9) / 1e4:g}",
            )
