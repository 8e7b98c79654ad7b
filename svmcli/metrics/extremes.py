"""The rows that a test set may have missed, and how far one of them would move each metric.

A bootstrap knows only the rows that it saw: with no error among them its interval has no width,
and with skewed errors it is too short. `intervals` therefore allows for one more row, as bad or
as good as is plausible.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from svmcli.metrics.catalog import Metric
from svmcli.metrics.predictions import Predictions, ratio

# One row moves a metric most in a rare class, so only this many of the rarest are tried.
EXTREME_CLASSES = 3
# The largest errors from which the length of their tail is estimated.
TAIL_ROWS = 10
# How far past the largest error a new one may lie, in units of the tail's Hill index. This value
# gives 95% coverage in benchmarks/coverage.py.
TAIL_REACH = 1.0


def shifts(rows: Predictions, metrics: Sequence[Metric], weight: float) -> np.ndarray:
    """Return how far one row of that weight can move each metric down and up: (metrics, 2)."""
    grow = {"classification": _with_classes, "regression": _with_numbers, "novelty": _with_flags}
    grown = grow[rows.task](rows)
    added = len(grown) - len(rows)
    # The first line of weights has none of the added rows, and each later line has one.
    weights = np.hstack(
        [np.tile(rows.row_weights, (added + 1, 1)), weight * np.eye(added + 1, added, -1)]
    )
    grown = replace(grown, weights=weights)
    values = np.array([metric(grown) for metric in metrics])
    moves = np.nan_to_num(values - values[:, :1])
    return np.column_stack([moves.min(axis=1), moves.max(axis=1)])


def paired_shifts(
    first: Predictions, second: Predictions, metrics: Sequence[Metric], weight: float
) -> np.ndarray:
    """Return the `shifts` of first minus second, from a row that harms only one of the models."""
    worse_side = [int(metric.direction <= 0) for metric in metrics]
    harm = (np.arange(len(metrics)), worse_side)
    moves = [shifts(first, metrics, weight)[harm], -shifts(second, metrics, weight)[harm]]
    apart = {needs: _disagreement(first, second, needs) for needs in {m.needs for m in metrics}}
    return np.sort(np.column_stack(moves)) * [[apart[metric.needs]] for metric in metrics]


def _disagreement(first: Predictions, second: Predictions, needs: str) -> float:
    """Return the largest gap between two models on one row, from 0 (none) to 1 (best to worst).

    Similar models fail on the same rows, so a missed row moves their difference only this much.
    """
    if first.task == "regression":
        losses = np.square([rows.scaled_errors() for rows in (first, second)])
        return float(np.ptp(losses, axis=0).max() / (losses.max() or 1))
    if needs == "predicted":
        return 1.0
    return float(np.abs(_comparable_scores(first, needs) - _comparable_scores(second, needs)).max())


def _comparable_scores(rows: Predictions, needs: str) -> np.ndarray:
    """Return each row's probabilities, or the share of the rows that it outscores: (n, k)."""
    if needs == "probabilities":
        assert rows.probabilities is not None
        return rows.probabilities
    assert rows.ranking is not None
    places = [np.searchsorted(np.sort(scores), scores) for scores in rows.ranking.T]
    return np.column_stack(places) / len(rows)


def _extended(rows: Predictions, **added: np.ndarray) -> Predictions:
    present = {name: getattr(rows, name) for name in added if getattr(rows, name) is not None}
    fields: dict = {name: np.concatenate([old, added[name]]) for name, old in present.items()}
    return replace(rows, **fields)


def _with_flags(rows: Predictions) -> Predictions:
    flags = np.array([False, True])
    return _extended(rows, truth=flags, predicted=flags)


def _with_classes(rows: Predictions) -> Predictions:
    """For each pair of the rarest classes, add a row of one confidently predicted as the other."""
    sizes = rows.counts.actual
    rarest = np.argsort(np.where(sizes > 0, sizes, np.inf), kind="stable")[:EXTREME_CLASSES]
    truth, predicted = (codes.ravel() for codes in np.meshgrid(rarest, rarest))
    is_predicted = predicted[:, None] == np.arange(rows.n_classes)
    doubt = 0.0
    if rows.probabilities is not None:
        least = max(rows.probabilities.min(), 1 / (rows.n_classes * len(rows)))
        doubt = min(least, rows.of_true_class(rows.probabilities).min())
    return _extended(
        rows,
        truth=truth,
        predicted=predicted,
        scores=np.where(is_predicted, np.inf, -np.inf),
        probabilities=np.where(is_predicted, 1 - doubt * (rows.n_classes - 1), doubt),
    )


def _with_numbers(rows: Predictions) -> Predictions:
    """Add rows past the largest error and relative error, and two rows that are predicted well.

    One of those is exact, at the mean. The other has the farthest target, and is predicted as well
    as any of the far targets was, in proportion to its distance from the mean.
    """
    truth = rows.truth
    errors = rows.predicted - rows.truth
    worst, stretch = _tail(errors)
    worst_relative, stretch_relative = _tail(np.nan_to_num(ratio(errors, truth)))
    distances = np.abs(truth - truth.mean())
    far = np.argsort(-distances)[:TAIL_ROWS]
    far_error = distances[far[0]] * np.nan_to_num(ratio(np.abs(errors[far]), distances[far])).min()
    added_truth = np.r_[truth[[worst, worst_relative, far[0]]], truth[distances.argmin()]]
    added_errors = [
        errors[worst] * stretch,
        errors[worst_relative] * stretch_relative,
        far_error,
        0,
    ]
    return _extended(rows, truth=added_truth, predicted=added_truth + added_errors)


def _tail(values: np.ndarray) -> tuple[int, float]:
    """Return the row of the largest magnitude, and the factor by which a new row might exceed it.

    The factor grows with Hill's (1975) index: the mean log excess of the largest few.
    """
    sizes = np.abs(values)
    top = np.log(np.sort(sizes[sizes > 0])[-1 - min(TAIL_ROWS, len(sizes) // 4) :])
    index = min(np.mean(top[1:] - top[0]), 1) if len(top) > 1 else 0
    return int(sizes.argmax()), float(np.exp(TAIL_REACH * index))
