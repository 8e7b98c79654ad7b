"""The kinds of SVM. Each is one class here and one entry of `FORMULATIONS`.

Most pose a dual problem for the one solver (see `solver/problem.py`) and decode its solution with
LIBSVM's scaling. The solver loads numba, so it is imported only when a problem is solved.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from svmcli.errors import SvmError
from svmcli.svm import heuristics
from svmcli.svm.batches import PairBatch
from svmcli.svm.novelty import offset_for_new_rows
from svmcli.svm.params import SVMParams

if TYPE_CHECKING:
    from svmcli.kernels.operator import KernelOperator
    from svmcli.solver.features import Landmarks
    from svmcli.solver.problem import Path

Array = np.ndarray


@dataclass(frozen=True)
class KernelMatrix:
    """The kernel matrix between a batch's variables.

    landmarks: if given, their Nystrom approximation takes its place.
    n_solves: how many candidates share it, which decides how much of it is worth keeping.
    """

    operator: "KernelOperator"
    landmarks: "Landmarks | None"
    n_solves: int


@dataclass(frozen=True)
class BatchSolution:
    """The decision functions of a batch's problems, for each cost of a path.

    coef, fitted: (costs, entries) each entry's coefficient and decision value.
    intercept, objective, converged, iterations: (costs, problems).
    """

    coef: Array
    fitted: Array
    intercept: Array
    objective: Array
    converged: Array
    iterations: Array


@dataclass(frozen=True)
class DualProblem:
    """A batch's dual problems at cost 1. The arrays have one value for each variable.

    start: a feasible point, which also fixes the sum of the variables; None is all zeros.
    group: splits the variables into two sums (0 and 1); None is one sum.
    """

    linear_term: Array
    lower: Array
    upper: Array
    start: Array | None = None
    group: Array | None = None
    epsilon: float = 0.0


class Formulation:
    """How one kind of SVM is trained.

    parameters: which of the fields cost, epsilon, nu and quantile of `SVMParams` it reads.
    libsvm_type: the `svm_type` of a LIBSVM model that predicts in the same way.
    bounded: whether the coefficients have bounds, which also makes most of them 0.
    balanced: whether the coefficients of each decision function sum to 0.
    variables_per_row: how many dual variables stand for each row.
    """

    name: ClassVar[str]
    task: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]]
    libsvm_type: ClassVar[str]
    loss: ClassVar[str] = "hinge"
    bounded: ClassVar[bool] = True
    balanced: ClassVar[bool] = True
    variables_per_row: ClassVar[int] = 1

    def check(self, params: SVMParams, y: Array | None, weights: Array, n_classes: int) -> None:
        """Raise `SvmError` if the parameters are infeasible for these rows."""

    def problem(self, batch: PairBatch, weights: Array, params: SVMParams) -> DualProblem:
        """Return the dual problems at cost 1. `weights` include the class weights."""
        raise NotImplementedError

    def matrix_bytes(self, n_rows: int) -> int:
        """Return the memory for the kernel matrix of one exact problem, if it is kept whole."""
        return heuristics.lazy_block_bytes(n_rows)

    def tolerance(self, params: SVMParams) -> float:
        """Return the largest violation of the optimality conditions that the solver may leave."""
        return params.tol

    def solve(self, matrix: KernelMatrix, batch: PairBatch, path: list[SVMParams]) -> BatchSolution:
        """Solve the batch for parameters that differ only in their rising costs."""
        from svmcli.solver.path import solve_path
        from svmcli.solver.problem import Problem, ProblemBatch

        params = path[0]
        dual = self.problem(batch, batch.weights_with(params.class_weight), params)
        size = len(dual.linear_term)
        start = np.zeros(size) if dual.start is None else dual.start
        group = np.zeros(size, np.uint8) if dual.group is None else dual.group
        problem = Problem(dual.linear_term, dual.lower, dual.upper, start, group, dual.epsilon)
        index = batch.index if self.variables_per_row == 1 else np.arange(size)
        problems = ProblemBatch(problem, self.variables_per_row * batch.edges, index)
        costs = np.array([each.cost if "cost" in self.parameters else 1.0 for each in path], float)
        solved = solve_path(
            matrix.operator,
            problems,
            costs,
            self.tolerance(params),
            params.max_iter,
            landmarks=matrix.landmarks,
            n_solves=matrix.n_solves,
        )
        return self.decode(batch, dual, solved)

    def decode(self, batch: PairBatch, dual: DualProblem, solved: "Path") -> BatchSolution:
        """Return the decision functions of the solver's answer.

        The objective has LIBSVM's sign: b'Kb / 2 - t'b + epsilon |b|_1, for the linear term t.
        """
        b = solved.coef
        terms = dual.epsilon * np.abs(b) - b * (dual.linear_term + solved.gradient) / 2
        objective = np.add.reduceat(terms, self.variables_per_row * batch.edges[:-1], axis=1)
        multipliers = solved.multipliers
        intercept = multipliers[..., 0] if dual.group is None else multipliers.mean(axis=-1)
        n_entries = len(batch.index)
        kernel_sums = (dual.linear_term - solved.gradient)[:, :n_entries]
        fitted = kernel_sums + batch.per_entry(intercept)
        if self.variables_per_row > 1:
            b = b.reshape(len(b), -1, n_entries).sum(axis=1)
        return BatchSolution(b, fitted, intercept, objective, solved.converged, solved.iterations)


class CSVC(Formulation):
    """C-support vector classification (Cortes and Vapnik, 1995)."""

    name = "c_svc"
    libsvm_type = "c_svc"
    task = "classification"
    parameters = ("cost",)

    def problem(self, batch: PairBatch, weights: Array, params: SVMParams) -> DualProblem:
        signed = batch.y * weights
        return DualProblem(batch.y, np.minimum(signed, 0), np.maximum(signed, 0))


class NuSVC(Formulation):
    """Nu-support vector classification (Scholkopf, Smola, Williamson and Bartlett, 2000)."""

    name = "nu_svc"
    libsvm_type = "nu_svc"
    task = "classification"
    parameters = ("nu",)

    def check(self, params: SVMParams, y: Array | None, weights: Array, n_classes: int) -> None:
        """Each class of a pair must be able to carry half of nu times the pair's weight."""
        assert y is not None
        assert params.nu is not None
        totals = np.bincount(y, weights, n_classes) * (params.class_weight or 1)
        totals = totals[totals > 0]
        largest = 2 * totals.min() / (totals.min() + totals.max())
        if params.nu > largest * (1 + 1e-12):
            raise SvmError(
                f"nu {params.nu:g} is infeasible for classes this unequal",
                cure=f"the largest feasible nu is {np.floor(largest * 1e4 + 1e-9) / 1e4:g}",
            )

    def problem(self, batch: PairBatch, weights: Array, params: SVMParams) -> DualProblem:
        signed = batch.y * weights
        lower = np.minimum(signed, 0)
        upper = np.maximum(signed, 0)
        halves = params.nu * np.add.reduceat(weights, batch.edges[:-1]) / 2
        start = _fill_in_order(upper, batch.edges, halves)
        start -= _fill_in_order(-lower, batch.edges, halves)
        group = (batch.y < 0).astype(np.uint8)
        return DualProblem(np.zeros(len(signed)), lower, upper, start, group)

    def tolerance(self, params: SVMParams) -> float:
        """The solution is divided by its margin afterwards, which magnifies what is left undone."""
        return params.tol / 2

    def decode(self, batch: PairBatch, dual: DualProblem, solved: "Path") -> BatchSolution:
        """The margin is a result here. Scaling it to 1 gives the equivalent C-classifier."""
        raw = super().decode(batch, dual, solved)
        margin = (solved.multipliers[..., 1] - solved.multipliers[..., 0]) / 2
        margin = np.where(margin > 0, margin, 1)
        return replace(
            raw,
            coef=raw.coef / batch.per_entry(margin),
            fitted=raw.fitted / batch.per_entry(margin),
            intercept=raw.intercept / margin,
            objective=raw.objective / margin**2,
        )


class EpsilonSVR(Formulation):
    """Regression that ignores errors up to epsilon (Vapnik, 1995)."""

    name = "epsilon_svr"
    libsvm_type = "epsilon_svr"
    task = "regression"
    parameters = ("cost", "epsilon")

    def problem(self, batch: PairBatch, weights: Array, params: SVMParams) -> DualProblem:
        return DualProblem(batch.y, -weights, weights, epsilon=float(params.epsilon))


class NuSVR(Formulation):
    """Regression in which nu sets the tube's width. A row has a variable for each side of it."""

    name = "nu_svr"
    libsvm_type = "nu_svr"
    task = "regression"
    parameters = ("cost", "nu")
    variables_per_row = 2

    def problem(self, batch: PairBatch, weights: Array, params: SVMParams) -> DualProblem:
        zeros = np.zeros(len(weights))
        start = _fill_in_order(weights, batch.edges, params.nu * weights.sum() / 2)
        return DualProblem(
            linear_term=np.tile(batch.y, 2),
            lower=np.concatenate([zeros, -weights]),
            upper=np.concatenate([weights, zeros]),
            start=np.concatenate([start, -start]),
            group=np.repeat(np.array([0, 1], np.uint8), len(weights)),
        )


class QuantileSVR(Formulation):
    """Regression with the pinball loss (Takeuchi, Le, Sears and Smola, 2006)."""

    name = "quantile_svr"
    task = "regression"
    loss = "quantile"
    parameters = ("cost", "quantile")
    libsvm_type = "epsilon_svr"

    def problem(self, batch: PairBatch, weights: Array, params: SVMParams) -> DualProblem:
        assert params.quantile is not None
        return DualProblem(batch.y, (params.quantile - 1) * weights, params.quantile * weights)


class OneClass(Formulation):
    """Novelty detection (Scholkopf, Platt, Shawe-Taylor, Smola and Williamson, 2001)."""

    name = "one_class"
    libsvm_type = "one_class"
    task = "novelty"
    parameters = ("nu",)
    balanced = False

    def problem(self, batch: PairBatch, weights: Array, params: SVMParams) -> DualProblem:
        zeros = np.zeros(len(weights))
        start = _fill_in_order(weights, batch.edges, params.nu * weights.sum())
        return DualProblem(zeros, zeros, weights, start)

    def solve(self, matrix: KernelMatrix, batch: PairBatch, path: list[SVMParams]) -> BatchSolution:
        params = path[0]
        assert params.nu is not None
        # The coefficients sum to nu x the weights. If that is below 1, every gradient is tiny and
        # any point would pass the tolerance, so solve a magnified problem.
        scale = min(1.0, params.nu * batch.weights.sum())
        magnified = super().solve(matrix, replace(batch, weights=batch.weights / scale), path)
        coef = scale * magnified.coef
        intercept = scale * magnified.intercept
        sums = scale * magnified.fitted - intercept
        if params.nu_on_new_rows and magnified.converged.all():
            untimed = replace(matrix.operator.control, deadline=None)
            operator = matrix.operator.take(batch.index, untimed)
            if matrix.landmarks is None:
                support = np.flatnonzero(coef[0])
                sums[:, support] = operator.matvec(support, support, coef[:1, support])
            offset = -float(intercept[0, 0])
            intercept[:] = -offset_for_new_rows(
                operator, coef[0], sums[0], offset, batch.weights, params.nu
            )
        objective = scale**2 * magnified.objective
        return replace(
            magnified, coef=coef, fitted=sums + intercept, intercept=intercept, objective=objective
        )


class LeastSquaresSVR(Formulation):
    """Regression with the squared loss: kernel ridge regression with an intercept.

    It has no bounds and its cost enters the diagonal, so it is a linear system and no dual problem.
    """

    name = "ls_svr"
    task = "regression"
    loss = "squared"
    parameters = ("cost",)
    libsvm_type = "epsilon_svr"
    bounded = False

    def solve(self, matrix: KernelMatrix, batch: PairBatch, path: list[SVMParams]) -> BatchSolution:
        from svmcli.solver.least_squares import solve_least_squares

        params = path[0]
        weights = batch.weights_with(params.class_weight)
        costs = [each.cost for each in path]
        coef, fitted = np.empty((2, len(path), len(batch.index)))
        intercept, objective = np.empty((2, len(path), len(batch.pairs)))
        converged = np.empty(intercept.shape, bool)
        iterations = np.empty(intercept.shape, int)
        for problem, (start, stop) in enumerate(pairwise(batch.edges)):
            own = slice(start, stop)
            operator = matrix.operator
            if len(batch.pairs) > 1:
                operator = operator.take(batch.index[own])
            y = batch.y[own]
            solutions = solve_least_squares(
                operator, y, weights[own], costs, params.tol, params.max_iter, matrix.landmarks
            )
            for step, solution in enumerate(solutions):
                coef[step, own] = solution.coef
                fitted[step, own] = solution.fitted
                intercept[step, problem] = solution.intercept
                objective[step, problem] = -(solution.coef * y).sum() / 2
                converged[step, problem] = solution.converged
                iterations[step, problem] = solution.iterations
        return BatchSolution(coef, fitted, intercept, objective, converged, iterations)

    def matrix_bytes(self, n_rows: int) -> int:
        return heuristics.least_squares_bytes(n_rows)


class LeastSquaresSVC(LeastSquaresSVR):
    """Classification with the squared loss, which is that regression on the targets +1 and -1."""

    name = "ls_svc"
    task = "classification"
    libsvm_type = "c_svc"


def _fill_in_order(capacity: Array, edges: Array, totals: Array | float) -> Array:
    """Return values that sum to each problem's total, filling its variables one after another."""
    before = np.cumsum(capacity) - capacity
    targets = np.repeat(totals + before[edges[:-1]], np.diff(edges))
    return np.clip(targets - before, 0, capacity)


FORMULATIONS: dict[str, Formulation] = {
    formulation.name: formulation
    for formulation in (
        CSVC(),
        NuSVC(),
        LeastSquaresSVC(),
        EpsilonSVR(),
        NuSVR(),
        LeastSquaresSVR(),
        QuantileSVR(),
        OneClass(),
    )
}


@cache
def find_formulation(task: str, loss: str = "hinge", has_nu: bool = False) -> Formulation:
    """Return the formulation for a task and a loss, with or without the parameter nu."""
    matches = [each for each in FORMULATIONS.values() if each.task == task and each.loss == loss]
    if not matches:
        losses = dict.fromkeys(each.loss for each in FORMULATIONS.values() if each.task == task)
        raise SvmError(
            f"the {loss} loss does not apply to {task}", cure=f"use {' or '.join(losses)}"
        )
    for formulation in matches:
        if ("nu" in formulation.parameters) == has_nu:
            return formulation
    if has_nu:
        raise SvmError(f"nu does not apply to the {loss} loss", cure="leave one of them out")
    return matches[0]


def formulation_of(params: SVMParams) -> Formulation:
    """Return the formulation that these parameters choose."""
    return find_formulation(params.task, params.loss, params.nu is not None)
