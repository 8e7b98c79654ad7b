"""Train a local model.

1. Learn an embedding on samples of the rows, and fit the low-rank model in it.
2. Learn a second embedding on neighbourhoods and the residuals, which shows finer structure.
3. Fit the residuals in each cell of several partitions.
"""

from dataclasses import replace

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels import Rows
from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control
from svmcli.svm.local.cells import fit_cells
from svmcli.svm.local.low_rank import fit_low_rank, working_residuals
from svmcli.svm.local.model import (
    MAX_FEATURES,
    LocalParts,
    LocalSVM,
    Standardization,
    low_rank_form,
)
from svmcli.svm.params import SVMParams
from svmcli.svm.relevance.descent import Descent, shuffled_rows
from svmcli.svm.relevance.leave_one_out import MIN_RIDGE, SoftmaxLoss, SquaredLoss

Array = np.ndarray

# The rows that give the features' scales.
SUMMARY_ROWS = 30_000
# The steps that each embedding takes, on two samples each. The second has one step for so many
# rows, within its limits, since more rows can show finer structure.
FIRST_STEPS = 14
SECOND_STEPS = (30, 50)
ROWS_PER_STEP = 3000
SAMPLE_ROWS = 400
# The second embedding starts from equal weights, where it can find a column that matters only in
# fine detail, and from halfway to the first, where useless columns do not hide the others.
# A start is the share of the first log weights that it keeps, and a factor on all weights. A table
# has one for so many rows, and two at least, since the loss has local minima.
STARTS = ((0.0, 20.0), (0.5, 20.0), (0.0, 2.0), (0.5, 2.0), (0.0, 6.0), (0.5, 6.0))
ROWS_PER_START = 40_000
# A row far on the right side of the boundary keeps this share of the mean weight in its cells.
MIN_WEIGHT_SHARE = 0.1


def fit_local(
    X: Rows,
    y: Array,
    weights: Array | None,
    inputs: Array,
    params: SVMParams,
    n_classes: int,
    control: Control,
    learn_cost: bool = True,
) -> LocalSVM:
    """Fit a local model. If the deadline passes, return the finished parts as unconverged.

    inputs: (features,) the number of the input column that each feature comes from.
    n_classes: 0 in regression, where y is standardized.
    learn_cost: learn the cells' cost with their embedding, and ignore that of `params`.
    """
    if not isinstance(X, np.ndarray) or X.shape[1] > MAX_FEATURES:
        what = f"a local model takes at most {MAX_FEATURES:,} features, and no sparse ones"
        raise SvmError(what, "--local", "leave it out")
    weights = np.ones(len(y)) if weights is None else weights
    if params.class_weight is not None:
        weights = weights * np.array(params.class_weight)[y]
    rows = shuffled_rows(X, y, params.seed)
    rows = rows[weights[rows] > 0]
    standardization = _standardization(X[rows[:SUMMARY_ROWS]])
    X = standardization(X)[rows]
    y = y[rows]
    weights = np.maximum(weights[rows] / weights[rows].mean(), 1e-9)
    logistic = n_classes == 2
    Y = _targets(y, n_classes)

    descent = Descent(X, inputs, params.kernel.name, params.seed, warps=True)
    pooled = slice(descent.pool_rows)
    has_classes = n_classes and np.ptp(y[pooled])
    losses = [SoftmaxLoss(y[pooled]) if has_classes else SquaredLoss(Y) for _ in range(2)]
    cells = None
    with serial_blas():
        descent.run(losses, weights, [SAMPLE_ROWS] * FIRST_STEPS, 3, control)
        form = low_rank_form(params)
        ridge = descent.ridge + MIN_RIDGE
        low_rank, finished = fit_low_rank(
            X, Y, weights, inputs, descent.embedding, form, ridge, logistic, control
        )
        if finished:
            residuals, curvature = working_residuals(
                Y, low_rank.outputs(X, form, control), logistic
            )
            floored = np.maximum(curvature, MIN_WEIGHT_SHARE * curvature.mean())
            residuals = (residuals * (curvature / floored)[:, None]).astype(np.float32)
            weights = weights * floored / floored.mean()
            descent = _second_descent(descent, residuals, weights, control)
            finished = not control.expired()
        if learn_cost:
            params = replace(params, cost=float(f"{1 / max(descent.ridge, MIN_RIDGE):.3g}"))
        if finished:
            problem = X, residuals, weights, descent.embedding, params.kernel.form
            cells, finished = fit_cells(*problem, 1 / params.cost, params.seed, control)
    support = rows[: len(low_rank.landmarks)]
    parts = LocalParts(standardization, low_rank, cells)
    return LocalSVM.of(replace(params, rank=len(support)), n_classes, support, finished, parts)


def _second_descent(first: Descent, residuals: Array, weights: Array, control: Control) -> Descent:
    """Learn an embedding for the residuals from each start, and return the best."""
    loss = SquaredLoss(residuals[: first.pool_rows] / np.float32(residuals.std() or 1))
    n_steps = int(np.clip(len(residuals) // ROWS_PER_STEP, *SECOND_STEPS))
    starts = STARTS[: max(2, len(residuals) // ROWS_PER_START)]
    descents = [first.restarted(*start, max(first.ridge, 1.0)) for start in starts]
    for descent in descents:
        descent.run([loss, loss], weights, [SAMPLE_ROWS] * n_steps, 1, control)
    return min(descents, key=lambda descent: descent.error)


def _standardization(X: Array) -> Standardization:
    """Center each feature. Divide it by its standard deviation, or its range if it is binary."""
    low = X.min(axis=0)
    high = X.max(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        center = X.mean(axis=0)
        scale = np.where(
            (np.equal(X, low) | np.equal(X, high)).all(axis=0), high - low, X.std(axis=0)
        )
    if not np.isfinite(scale).all():
        raise SvmError("a feature is too large to compute with", cure="rescale its column")
    return Standardization(center, np.where(scale > 0, scale, 1))


def _targets(y: Array, n_classes: int) -> Array:
    """Return (rows, outputs): the number, whether it is the first of two classes, or indicators."""
    if not n_classes:
        return y[:, None].astype(np.float32)
    return (y[:, None] == np.arange(n_classes if n_classes > 2 else 1)).astype(np.float32)
