"""95% confidence intervals for any metric, and for the difference between two models.

One method serves all: Rubin's (1981) Bayesian bootstrap, which gives each row a random gamma
weight, with one more row added against each limit (see `extremes`). For a proportion this
is close to the exact Clopper-Pearson interval.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmcli.metrics.catalog import Metric
from svmcli.metrics.extremes import paired_shifts, shifts
from svmcli.metrics.predictions import Predictions, ratio

TAIL = 0.025
REPLICATES = 1000
SAMPLED_ROWS = 2000
SAMPLED_ROWS_PER_CLASS = 20


class Estimate(NamedTuple):
    """A value and its 95% interval from `n` rows. An undefined value is NaN and has a reason."""

    metric: str
    estimate: float
    lower: float
    upper: float
    n: int
    reason: str | None = None


def estimates(rows: Predictions, metrics: Sequence[Metric], seed: int = 0) -> list[Estimate]:
    """Each metric with its interval. `rows` has no leading axes."""
    return _contrast([rows], metrics, seed)


def differences(
    first: Predictions, second: Predictions, metrics: Sequence[Metric], seed: int = 0
) -> list[Estimate]:
    """First minus second, for two models' predictions of the same rows with the same weights."""
    return _contrast([first, second], metrics, seed)


def _contrast(models: list[Predictions], metrics: Sequence[Metric], seed: int) -> list[Estimate]:
    """Estimates for one model, or for the first of two less the second."""
    if models[0].weights is not None:
        models = [rows.take(models[0].row_weights > 0) for rows in models]
    n = len(models[0])
    values = _values(models, metrics)
    limits = np.full((len(metrics), 2), np.nan)
    defined = np.flatnonzero(~np.isnan(values)).tolist()
    if n > 1 and defined:
        with np.errstate(over="ignore", invalid="ignore"):
            margins = _margins(models, [metrics[index] for index in defined], seed)
        limits[defined] = values[defined, None] + margins
    found = []
    for metric, value, limit in zip(metrics, values.tolist(), limits, strict=True):
        low, high = metric.bounds
        lower, upper = limit.clip(*((low, high) if len(models) == 1 else (low - high, high - low)))
        reason = (metric.undefined if n else "there are no rows") if np.isnan(value) else None
        found.append(Estimate(metric.name, value, float(lower), float(upper), n, reason))
    return found


def _values(models: Sequence[Predictions], metrics: Sequence[Metric]) -> np.ndarray:
    first, *second = (np.array([metric(rows) for metric in metrics]) for rows in models)
    return first - second[0] if second else first


def _margins(models: list[Predictions], metrics: Sequence[Metric], seed: int) -> np.ndarray:
    """What to add to each value for its lower and upper limit: (metrics, 2)."""
    random = np.random.default_rng(seed % 2**64)
    weights = models[0].row_weights / models[0].row_weights.max()
    chosen, stands_for = _sample(models, random)
    sample = [replace(rows.take(chosen), weights=weights[chosen] * stands_for) for rows in models]

    # A row that stands for c rows gets the sum of c exponential weights.
    drawn = weights[chosen] * random.standard_gamma(stands_for, (REPLICATES, len(chosen)))
    replicates = _values([replace(rows, weights=drawn) for rows in sample], metrics)
    deviations = replicates - _values(sample, metrics)[:, None]

    typical = (weights**2).sum() / weights.sum()
    if len(sample) == 1:
        moves = shifts(sample[0], metrics, typical)
    else:
        moves = paired_shifts(sample[0], sample[1], metrics, typical)
    # The added row's weight is exponential too; its quantiles are less noisy than draws.
    added = -np.log1p(-(np.arange(REPLICATES) + 0.5) / REPLICATES)
    lower = np.quantile(deviations + moves[:, :1] * added, TAIL, axis=1)
    upper = np.quantile(deviations + moves[:, 1:] * added, 1 - TAIL, axis=1)
    return np.column_stack([np.minimum(lower, 0), np.maximum(upper, 0)])


def _sample(
    models: list[Predictions], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A few thousand rows, and how many rows each stands for.

    Only the spread of the replicates comes from these. Rows that sway a metric (rare classes, rare
    mistakes, large errors, large weights) are the likeliest to be taken, and the extremes are sure.
    """
    rows = models[0]
    n = len(rows)
    size = max(SAMPLED_ROWS, SAMPLED_ROWS_PER_CLASS * rows.n_classes)
    if n <= size:
        return np.arange(n), np.ones(n)
    appeals = [rows.row_weights, *(appeal for model in models for appeal in _appeals(model))]
    if len(models) == 2 and rows.task == "classification":
        appeals.append(_rarity((rows.predicted != models[1].predicted).astype(np.intp)))
    chance = np.minimum(size * sum(each / each.sum() for each in appeals) / len(appeals), 1)
    # Systematic sampling within each class keeps the classes' sizes.
    order = random.permutation(n)
    if rows.task == "classification":
        order = order[np.argsort(rows.truth[order].astype(np.uint16), kind="stable")]
    passed = np.floor(np.cumsum(chance[order]) + random.random())
    chosen = order[np.diff(passed, prepend=0) > 0]
    return chosen, 1 / chance[chosen]


def _appeals(rows: Predictions) -> list[np.ndarray]:
    """Measures, each up to a factor, of how much each row sways the metrics."""
    if rows.task == "novelty":
        return [_rarity(rows.predicted.astype(np.intp))]
    if rows.task == "regression":
        errors = rows.predicted - rows.truth
        sizes = errors, np.nan_to_num(ratio(errors, rows.truth)), rows.truth - rows.truth.mean()
        return [_by_rank(-np.abs(size)) for size in sizes]
    wrong = rows.predicted != rows.truth
    appeals = [_rarity(2 * codes.astype(np.intp) + wrong) for codes in (rows.truth, rows.predicted)]
    if rows.ranking is not None:
        appeals.append(_by_rank(rows.of_true_class(rows.ranking)))
    return appeals


def _rarity(codes: np.ndarray) -> np.ndarray:
    return 1 / np.bincount(codes)[codes]


def _by_rank(values: np.ndarray) -> np.ndarray:
    """1 for the smallest value, 1/2 for the next, and so on."""
    appeal = np.empty(len(values))
    appeal[np.argsort(values)] = 1 / np.arange(1, len(values) + 1)
    return appeal
