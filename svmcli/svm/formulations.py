"""Each kind of SVM as data for the one solver, with LIBSVM's scaling of the results."""

from dataclasses import dataclass

import numpy as np

from svmcli.errors import SvmError
from svmcli.solver.problem import Path, Problem, ProblemBatch
from svmcli.svm.batches import PairBatch
from svmcli.svm.spec import DEFAULT_NOVELTY_NU, SVMParams

Array = np.ndarray


@dataclass(frozen=True)
class Fits:
    """The decision functions of a batch's pairs, for several specs.

    coef: (specs, pairs, rows of the batch), or of the landmarks.
    intercept, objective, converged, iterations: (specs, pairs).
    fitted: (specs, entries of the batch), each pair's decision values on its own rows.
    """

    coef: Array
    intercept: Array
    objective: Array
    converged: Array
    iterations: Array
    fitted: Array


def copies(spec: SVMParams) -> int:
    """The variables for each row: nu-regression has one for each side of the tube."""
    return 2 if spec.task == "regression" and spec.nu is not None else 1


def scale_of(spec: SVMParams) -> float:
    """What multiplies the bounds that `formulate` gives."""
    has_cost = spec.task == "regression" or (spec.task == "classification" and spec.nu is None)
    return spec.cost if has_cost else 1.0


def formulate(spec: SVMParams, batch: PairBatch) -> ProblemBatch:
    """The batch's problems at cost 1."""
    y = batch.y
    weights = batch.weights_for(spec)
    edges = batch.edges
    zeros = np.zeros(len(y))
    one_group = np.zeros(len(y), np.uint8)
    if spec.task == "novelty":
        start = _filled(weights, edges, (spec.nu or DEFAULT_NOVELTY_NU) * weights.sum())
        return ProblemBatch(Problem(zeros, zeros, weights, start, one_group), edges, batch.index)
    if spec.task == "regression" and spec.nu is not None:
        start = _filled(weights, edges, spec.nu * weights.sum() / 2)
        sides = (
            (y, y),
            (zeros, -weights),
            (weights, zeros),
            (start, -start),
            (one_group, one_group + 1),
        )
        target, lower, upper, start, group = map(np.concatenate, sides)
        return ProblemBatch(
            Problem(target, lower, upper, start, group), 2 * edges, np.arange(2 * len(y))
        )
    if spec.task == "regression":
        problem = Problem(y, -weights, weights, zeros, one_group, float(spec.epsilon))
        return ProblemBatch(problem, edges, batch.index)
    lower = np.minimum(y * weights, 0)
    upper = np.maximum(y * weights, 0)
    if spec.nu is None:
        return ProblemBatch(Problem(y, lower, upper, zeros, one_group), edges, batch.index)
    halves = spec.nu * np.add.reduceat(weights, edges[:-1]) / 2
    start = _filled(upper, edges, halves) - _filled(-lower, edges, halves)
    return ProblemBatch(
        Problem(zeros, lower, upper, start, (y < 0).astype(np.uint8)), edges, batch.index
    )


def _filled(room: Array, edges: Array, totals: Array | float) -> Array:
    """Each problem's total, poured into its rows in order."""
    before = np.cumsum(room) - room
    return np.clip(np.repeat(totals + before[edges[:-1]], np.diff(edges)) - before, 0, room)


def interpret(spec: SVMParams, batch: PairBatch, stack: ProblemBatch, path: Path) -> Fits:
    """The objective has LIBSVM's sign: b'Kb / 2 - t'b + epsilon |b|_1."""
    problem = stack.problem
    b = path.coef
    terms = problem.epsilon * np.abs(b) - b * (problem.target + path.gradient) / 2
    objective = np.add.reduceat(terms, stack.edges[:-1], axis=1)
    first = path.levels[..., 0]
    second = path.levels[..., 1]
    intercept = first if spec.nu is None or spec.task == "novelty" else (first + second) / 2
    owner = np.repeat(np.arange(len(batch.pairs)), np.diff(batch.edges))
    fitted = (problem.target - path.gradient)[:, : len(owner)] + intercept[:, owner]
    if len(batch.pairs) == 1:
        coef = b.reshape(len(b), copies(spec), -1).sum(axis=1, keepdims=True)
    else:
        coef = np.zeros((*intercept.shape, len(batch.rows)))
        coef[:, owner, stack.index] = b
    if spec.task == "classification" and spec.nu is not None:
        # The margin is a result here; scaling it to 1 gives the equivalent C-classifier.
        margin = np.where(second > first, (second - first) / 2, 1)
        coef = coef / margin[..., None]
        intercept = intercept / margin
        objective = objective / margin**2
        fitted = fitted / margin[:, owner]
    return Fits(coef, intercept, objective, path.converged, path.iterations, fitted)


def check_nu(spec: SVMParams, y: Array | None, weights: Array, n_classes: int) -> None:
    """Each class of a pair must be able to carry half of nu x the pair's weight."""
    if n_classes and y is not None and spec.nu is not None:
        totals = np.bincount(y, weights, n_classes) * (spec.class_weight or 1)
        totals = totals[totals > 0]
        largest = 2 * totals.min() / (totals.min() + totals.max())
        if spec.nu > largest * (1 + 1e-12):
            raise SvmError(
                f"nu {spec.nu:g} is infeasible for classes this unequal",
                cure=f"the largest feasible nu is {np.floor(largest * 1e4 + 1e-9) / 1e4:g}",
            )
