"""The one driver that trains SVMs: for `fit`, for the folds of `tune`, and for the estimators.

Candidates are grouped once, by what they can share:

    family      one measure between rows, so one set of cached distances or dot products
      kernel    one kernel matrix
        path    parameters that differ only in cost, where each solution starts the next

Each batch of class pairs is one task, which solves every path of a family.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels import Kernel, Rows
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.kernels.devices import on_device
from svmcli.kernels.operator import KernelOperator
from svmcli.runtime.control import Control
from svmcli.runtime.host import available_memory
from svmcli.solver.features import Landmarks
from svmcli.svm import approximation, heuristics
from svmcli.svm.batches import BatchPlan, PairBatch, missing_class_intercepts, plan_batches
from svmcli.svm.fitted import FittedSVM, TrainingRows
from svmcli.svm.formulations import BatchSolution, KernelMatrix, formulation_of
from svmcli.svm.params import SVMParams

Array = np.ndarray
# Positions in the list of parameters, by rising cost.
CostPath: TypeAlias = list[int]

# A training row with y f(x) above this is classified correctly, whatever the solver's tolerance.
_SURE_MARGIN = 0.1


def fit_svm(
    X: Rows,
    y: Array | None,
    weights: Array | None,
    params: SVMParams,
    control: Control | None = None,
    n_classes: int | None = None,
    keep_vectors: bool = False,
) -> FittedSVM:
    """Return the compact result of `fit_svms` for a list of one, or raise its error."""
    (svm,) = fit_svms(X, y, weights, [params], control, n_classes)
    if isinstance(svm, SvmError):
        raise svm
    return svm.compact(keep_vectors)


def fit_svms(
    X: Rows,
    y: Array | None,
    weights: Array | None,
    params: Sequence[SVMParams],
    control: Control | None = None,
    n_classes: int | None = None,
) -> list[FittedSVM | SvmError]:
    """Fit one SVM for each set of parameters, all of one task, or give the reason why it failed.

    y holds class codes or targets, and is None in novelty detection. Rows of weight 0, and classes
    of weight 0, are left out. The SVMs refer to X, and those of a cost path share one list of
    support vectors; `FittedSVM.compact` gives one its own.
    """
    control = control or Control()
    weights = np.ones(X.shape[0]) if weights is None else np.asarray(weights, float)
    if not weights.any():
        raise SvmError("there are no rows to train on: none has a weight above zero")
    if y is None or params[0].task != "classification":
        n_classes = 0
    else:
        n_classes = n_classes or int(y.max()) + 1
    data = _Data(y, weights, n_classes)
    families, errors = _group(params, data)
    results: dict[int, FittedSVM | SvmError] = dict(errors)
    for kernels in families:
        try:
            results.update(_fit_family(X, data, params, kernels, control))
        except SvmError as error:
            results.update({at: error for paths in kernels for path in paths for at in path})
    return [results[position] for position in range(len(params))]


@dataclass(frozen=True)
class _Data:
    """The targets and weights of the training rows. `n_classes` is 0 if there are no classes."""

    y: Array | None
    weights: Array
    n_classes: int

    def without_classes(self, class_weight: tuple[float, ...] | None) -> "_Data":
        """Return the data with no weight on the rows whose class has none."""
        if not self.n_classes or class_weight is None or all(class_weight):
            return self
        weights = self.weights * (np.array(class_weight)[self.y] > 0)
        if not weights.any():
            raise SvmError("there are no rows to train on: none has a weight above zero")
        return replace(self, weights=weights)


def _group(
    params: Sequence[SVMParams], data: _Data
) -> tuple[list[list[list[CostPath]]], dict[int, SvmError]]:
    """Return the cost paths of each kernel of each family, and the infeasible parameters."""
    families: dict[Hashable, dict[Kernel, dict[Hashable, CostPath]]] = defaultdict(dict)
    errors = {}
    for position in sorted(range(len(params)), key=lambda at: params[at].cost):
        each = params[position]
        try:
            formulation = formulation_of(each)
            weights = data.without_classes(each.class_weight).weights
            formulation.check(each, data.y, weights, data.n_classes)
        except SvmError as error:
            errors[position] = error
            continue
        # Landmarks are chosen for one kernel.
        shared = each.kernel.measure if each.rank is None else each.kernel
        left_out = tuple(code for code, weight in enumerate(each.class_weight or ()) if not weight)
        family = families[shared, each.rank, formulation.variables_per_row, left_out]
        apart_from_cost = tuple(
            value for name, value in vars(each).items() if name not in ("cost", "kernel")
        )
        family.setdefault(each.kernel, {}).setdefault(apart_from_cost, []).append(position)
    grouped = [[list(paths.values()) for paths in family.values()] for family in families.values()]
    return grouped, errors


@dataclass(frozen=True)
class _Family:
    """What the tasks of a family share. `kernels` holds the cost paths of each kernel."""

    operator: KernelOperator
    data: _Data
    kernels: list[list[list[SVMParams]]]
    landmarks: Landmarks | None
    n_batches: int


@dataclass(frozen=True)
class _BatchResult:
    """What is kept of one batch's solution for one cost path.

    pairs: (problems,) their positions among all the pairs.
    coef: (costs, kept) the coefficients that are not 0 at every cost. They belong in the rows
        `coef_rows` of `FittedSVM.coef`, and to the training rows or landmarks `vectors`.
    intercept, objective, converged, iterations: (costs, problems).
    fitted: (costs, rows) the training rows' decision values, if there is only one pair.
    doubtful: the training rows that may lose one of these pairs, if there is only one cost.
    """

    pairs: Array
    coef: Array
    coef_rows: Array
    vectors: Array
    intercept: Array
    objective: Array
    converged: Array
    iterations: Array
    fitted: Array | None
    doubtful: Array | None


def _fit_family(
    X: Rows,
    data: _Data,
    params: Sequence[SVMParams],
    kernels: list[list[CostPath]],
    control: Control,
) -> dict[int, FittedSVM | SvmError]:
    """Fit the cost paths of one family, and return the results by their positions in `params`."""
    paths = [path for own in kernels for path in own]
    first = params[paths[0][0]]
    data = data.without_classes(first.class_weight)
    # Tasks bring their own limits, and this operator may be sent to another machine.
    on_cpu = CpuOperator(first.kernel, first.kernel.measure.embed(X), Control())
    dtype = np.float32 if first.rank is None else np.float64
    operator = on_device(on_cpu, control.device, _n_values(first, X) * len(kernels), dtype)
    rank = None
    if first.rank is not None:
        rank = approximation.choose_rank(first, int(np.count_nonzero(data.weights)), control)
    work_per_value = None if rank else operator.work_per_value
    plans = plan_batches(data.y, data.weights, data.n_classes, work_per_value)
    by_kernel = [[[params[at] for at in path] for path in own] for own in kernels]
    candidates = [params[at] for path in paths for at in path]
    task_bytes = _task_bytes(control, operator, plans, rank, candidates)
    landmarks = None if rank is None else _landmarks(X, operator, data, first, rank, control)
    family = _Family(operator, data, by_kernel, landmarks, len(plans))
    by_batch = control.distribute(
        partial(_solve_batch, family), plans, "fitting class pairs", task_bytes
    )
    results: dict[int, FittedSVM | SvmError] = {}
    for number, path in enumerate(paths):
        parts = [batch[number] for batch in by_batch if batch]
        errors = [part for part in parts if isinstance(part, SvmError)]
        solved = [part for part in parts if isinstance(part, _BatchResult)]
        if errors and len(path) > 1:  # the fault may lie in only some of the costs
            results.update(_fit_family(X, data, params, [[[at] for at in path]], control))
        elif errors:
            results[path[0]] = errors[0]
        else:
            svms = _assemble([params[at] for at in path], solved, family, X)
            results.update(zip(path, svms, strict=True))
    return results


def _n_values(params: SVMParams, X: Rows) -> int:
    """Return roughly how many kernel values a fit computes, which decides on its device."""
    n_rows = X.shape[0]
    if params.kernel.name == "linear":
        return 0  # a large linear problem is solved on its weights
    if params.rank is None:
        return n_rows**2
    return heuristics.NYSTROM_PASSES * n_rows * (params.rank or heuristics.default_rank(n_rows))


def _task_bytes(
    control: Control,
    operator: KernelOperator,
    plans: list[BatchPlan],
    rank: int | None,
    params: list[SVMParams],
) -> int:
    """Return the memory that one batch needs, or raise an error if there is not that much."""
    n_rows = max((len(plan.rows) for plan in plans), default=0)
    width = operator.data.shape[1] if operator.is_dense else 0
    problem_rows = max((plan.max_problem_rows for plan in plans), default=0)
    matrix_bytes = max(formulation_of(each).matrix_bytes(problem_rows) for each in params)
    need = heuristics.task_bytes(n_rows, width, len(params), rank, matrix_bytes)
    # Without --memory, a task may exceed the default budget if the machine has the room.
    is_too_large = need > heuristics.MIN_BUDGET and need > control.whole_budget
    if is_too_large and (control.memory or need > available_memory()):
        raise SvmError(
            f"training on {n_rows:,} rows needs about {need / 1e9:.2g} GB of working memory, "
            f"and the limit is {control.whole_budget / 1e9:.2g} GB",
            cure="raise --memory, or use fewer rows or columns",
        )
    return need


def _landmarks(
    X: Rows, operator: KernelOperator, data: _Data, params: SVMParams, rank: int, control: Control
) -> Landmarks:
    """Fit the pilot model on a sample, and return the landmarks that reproduce it best."""
    local = replace(control, spread=None)
    rows = approximation.pilot_rows(data.weights, rank, params.seed)
    y = None if data.y is None else data.y[rows]
    pilot_params = approximation.pilot_params(params)
    pilot = fit_svm(X[rows], y, None, pilot_params, local, data.n_classes)
    whole = operator.take(operator.index, local)
    return approximation.find_landmarks(X, whole, rows, pilot, rank)


def _solve_batch(
    family: _Family, plan: BatchPlan, control: Control
) -> list[_BatchResult | SvmError]:
    """Return the batch's result for each cost path, or nothing if time ran out before it began."""
    if family.n_batches > 1 and control.expired():
        return []
    data = family.data
    batch = plan.build(data.y, data.weights, data.n_classes)
    variables_per_row = formulation_of(family.kernels[0][0][0]).variables_per_row
    rows = np.concatenate([batch.rows] * variables_per_row)
    operator = family.operator.take(rows, control, len(family.kernels))
    results: list[_BatchResult | SvmError] = []
    for paths in family.kernels:
        operator.set_kernel(paths[0][0].kernel)
        matrix = KernelMatrix(operator, family.landmarks, sum(map(len, paths)))
        for path in paths:
            try:
                solution = formulation_of(path[0]).solve(matrix, batch, path)
                results.append(_keep(solution, batch, matrix, data))
            except SvmError as error:
                results.append(error)
    return results


def _keep(
    solution: BatchSolution, batch: PairBatch, matrix: KernelMatrix, data: _Data
) -> _BatchResult:
    """Return the part of a solution that the fitted SVMs need."""
    if matrix.landmarks is None:
        kept = np.flatnonzero(solution.coef.any(axis=0))
        coef = solution.coef[:, kept]
        coef_rows = batch.coef_rows(kept)
        vectors = batch.rows[batch.index[kept]]
    else:
        # Variables that stand for one row have the same features, so the first can carry their sum.
        padding = ((0, 0), (0, len(matrix.operator) - len(batch.rows)))
        coef = matrix.landmarks.coefficients(matrix.operator, np.pad(solution.coef, padding))
        vectors = np.arange(coef.shape[1])
        coef_rows = np.full(len(vectors), batch.pairs[0])
    doubtful = None
    if data.n_classes > 2 and len(coef) == 1:
        doubtful = batch.rows[batch.index[batch.y * solution.fitted[0] < _SURE_MARGIN]]
    return _BatchResult(
        batch.pairs,
        coef,
        coef_rows,
        vectors,
        solution.intercept,
        solution.objective,
        solution.converged,
        solution.iterations,
        solution.fitted if data.n_classes <= 2 else None,
        doubtful,
    )


def _assemble(
    path: list[SVMParams], parts: list[_BatchResult], family: _Family, X: Rows
) -> list[FittedSVM]:
    """Join the batches' results into one SVM for each cost of a path."""
    data = family.data
    constants = missing_class_intercepts(data.y, data.weights, data.n_classes)
    intercept = constants[None].repeat(len(path), axis=0)
    objective = np.zeros(intercept.shape)
    iterations = np.zeros(intercept.shape, int)
    converged = np.full(len(path), len(parts) == family.n_batches)
    for part in parts:
        intercept[:, part.pairs] = part.intercept
        objective[:, part.pairs] = part.objective
        iterations[:, part.pairs] = part.iterations
        converged &= part.converged.all(axis=1)
    landmarks = family.landmarks
    if landmarks is None:
        support, counts, coef = _libsvm_layout(parts, data, len(path))
        operator = family.operator.take(family.operator.index)
        operator.set_kernel(path[0].kernel)
        training_rows = TrainingRows(X, operator)
    else:
        training_rows = None
        support = landmarks.origins
        counts = np.array([len(support)])
        coef = np.zeros((*intercept.shape, len(support)))
        for part in parts:
            coef[:, part.coef_rows, part.vectors] = part.coef
        path = [replace(params, rank=len(support)) for params in path]
    covers_all_rows = bool(parts) and bool(data.weights.all())
    fitted = parts[0].fitted if covers_all_rows else None
    unbeaten = None
    if covers_all_rows and converged[0] and parts[0].doubtful is not None:
        unbeaten = np.ones(len(data.weights), bool)
        for part in parts:
            unbeaten[part.doubtful] = False
    return [
        FittedSVM(
            params,
            data.n_classes,
            support,
            None if landmarks is None else landmarks.vectors,
            counts,
            coef[step],
            intercept[step],
            objective[step],
            bool(converged[step]),
            training_rows=training_rows,
            iterations=iterations[step],
            training_decision=None
            if fitted is None or not converged[step]
            else fitted[step, :, None],
            unbeaten=unbeaten,
        )
        for step, params in enumerate(path)
    ]


def _libsvm_layout(
    parts: list[_BatchResult], data: _Data, n_costs: int
) -> tuple[Array, Array, Array]:
    """Return the support vectors grouped by class, their counts, and `coef` for each cost."""
    if data.y is None or not data.n_classes:
        (part,) = parts
        return part.vectors, np.array([len(part.vectors)]), part.coef[:, None]
    is_support_vector = np.zeros(len(data.y), bool)
    for part in parts:
        is_support_vector[part.vectors] = True
    support = np.flatnonzero(is_support_vector)
    support = support[np.argsort(data.y[support], kind="stable")]
    column_of = np.empty(len(data.y), np.intp)
    column_of[support] = np.arange(len(support))
    coef = np.zeros((n_costs, data.n_classes - 1, len(support)))
    for part in parts:
        coef[:, part.coef_rows, column_of[part.vectors]] = part.coef
    return support, np.bincount(data.y[support], minlength=data.n_classes), coef
