"""Metrics of predicted numbers."""

import numpy as np

from svmcli.metrics.predictions import Predictions, ratio


def mse(rows: Predictions) -> np.ndarray:
    """Return the mean squared error, or NaN if a float cannot hold it."""
    scaled = _scaled_mse(rows)
    value = scaled * rows.unit * rows.unit
    return np.where((value == 0) & (scaled > 0), np.nan, value)


def rmse(rows: Predictions) -> np.ndarray:
    return np.sqrt(_scaled_mse(rows)) * rows.unit


def rmsle(rows: Predictions) -> np.ndarray:
    with np.errstate(divide="ignore"):
        errors = np.log1p(rows.predicted) - np.log1p(rows.truth)
    return np.sqrt(rows.mean(np.where(rows.row_weights > 0, errors, 0) ** 2))


def mae(rows: Predictions) -> np.ndarray:
    return rows.mean(np.abs(rows.scaled_errors())) * rows.unit


def mape(rows: Predictions) -> np.ndarray:
    shares = np.abs(ratio(rows.predicted - rows.truth, rows.truth))
    return 100 * rows.mean(np.where(rows.row_weights > 0, shares, 0))


def r2(rows: Predictions) -> np.ndarray:
    return 1 - ratio(_scaled_mse(rows), rows.mean(_centered(rows, rows.truth) ** 2))


def rsq(rows: Predictions) -> np.ndarray:
    """Return the squared correlation of truth and prediction, or 0 if it is negative."""
    truth = _centered(rows, rows.truth)
    predicted = _centered(rows, rows.predicted)
    covariance = np.maximum(rows.mean(truth * predicted), 0)
    slope_on_truth = ratio(covariance, rows.mean(truth**2))
    slope_on_predicted = ratio(covariance, rows.mean(predicted**2))
    return np.minimum(slope_on_truth * slope_on_predicted, 1)


def pinball(rows: Predictions) -> np.ndarray:
    """Return the mean loss that the true quantile minimises."""
    assert rows.quantile is not None
    excess = rows.truth - rows.predicted
    return rows.mean(np.maximum(rows.quantile * excess, (rows.quantile - 1) * excess))


def coverage(rows: Predictions) -> np.ndarray:
    return rows.mean(rows.truth <= rows.predicted)


def _scaled_mse(rows: Predictions) -> np.ndarray:
    return rows.mean(np.square(rows.scaled_errors()))


def _centered(rows: Predictions, values: np.ndarray) -> np.ndarray:
    """Return the values less their mean, divided by the rows' unit. A constant gives 0 exactly."""
    shifted = (values - values[..., :1]) / rows.unit
    return shifted - rows.mean(shifted)[..., None]
