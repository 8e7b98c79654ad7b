"""Metrics of predicted numbers."""

import numpy as np

from svmcli.metrics.predictions import Predictions, ratio


def mse(rows: Predictions) -> np.ndarray:
    return rows.mean(np.square(rows.predicted - rows.truth))


def rmse(rows: Predictions) -> np.ndarray:
    return np.sqrt(mse(rows))


def mae(rows: Predictions) -> np.ndarray:
    return rows.mean(np.abs(rows.predicted - rows.truth))


def mape(rows: Predictions) -> np.ndarray:
    shares = np.abs(ratio(rows.predicted - rows.truth, rows.truth))
    return 100 * rows.mean(np.where(rows.row_weights > 0, shares, 0))


def r2(rows: Predictions) -> np.ndarray:
    return 1 - ratio(mse(rows), rows.mean(_centred(rows, rows.truth) ** 2))


def rsq(rows: Predictions) -> np.ndarray:
    truth = _centred(rows, rows.truth)
    predicted = _centred(rows, rows.predicted)
    covariance = rows.mean(truth * predicted)
    slopes = (ratio(covariance, rows.mean(values**2)) for values in (truth, predicted))
    return np.minimum(np.multiply(*slopes), 1)


def _centred(rows: Predictions, values: np.ndarray) -> np.ndarray:
    """Values less their mean. Shifting by one of them first turns a constant into exact zeros."""
    shifted = values - values[..., :1]
    return shifted - rows.mean(shifted)[..., None]
