"""A small model of how large a regression's error is in each row, for its intervals.

The logarithm of the scale is a sum of piecewise linear functions: one of the prediction, and one
of each column that the errors clearly depend on. It is fitted by ridge regression, whose
leave-one-out values are exact and cheap. They choose the penalty, and they give each row a scale
that its own error had no part in, as conformal scores need (Papadopoulos et al., 2008).
"""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmcli.files.saved import Saved
from svmcli.runtime.blas import serial_blas

Array = np.ndarray

# Stands for the prediction among the column numbers.
PREDICTION = -1
# Rows below which one scale for all is more reliable than a fitted one.
_MIN_ROWS = 50
# Columns that the scale may depend on, and the rows on which they are chosen.
_MAX_COLUMNS = 10
_MAX_SCREENING_ROWS = 10_000
# The quantiles of a column at which its function bends. It is constant beyond the outer two.
_KNOT_QUANTILES = (0.01, 0.08, 0.22, 0.4, 0.6, 0.78, 0.92, 0.99)
# Ridge penalties on the rise of the log scale between two knots, in rows.
_PENALTIES = (1000.0, 200.0, 50.0, 15.0, 5.0)
# The share of a row's scale that is added to its error, so that an exact hit has a logarithm.
_ERROR_FLOOR = 0.3
# Each pass takes that floor from the scales of the pass before.
_PASSES = 3


@dataclass(frozen=True, eq=False)
class ErrorScale(Saved):
    """log scale = sum over j of the line through (knots[j], values[j]), at column columns[j]."""

    columns: list[int]
    knots: list[Array]
    values: list[Array]

    def __post_init__(self) -> None:
        for column, knots, values in zip(self.columns, self.knots, self.values, strict=True):
            if operator.index(column) < PREDICTION or not 0 < knots.size == len(values):
                raise ValueError("the parts of the intervals' scale do not match")

    def predict(self, predicted: Array, X: Any) -> Array:
        """Return the scale (rows,) of each row's error, relative to that of a typical row."""
        total = np.zeros(len(predicted))
        for column, knots, values in zip(self.columns, self.knots, self.values, strict=True):
            total += np.interp(_column(column, predicted, X), knots, values)
        return np.exp(total)


def fit_error_scale(
    errors: Array, predicted: Array, X: Array | None
) -> tuple[ErrorScale | None, Array]:
    """Return the model, and the rows' leave-one-out scales, from their absolute errors (rows,).

    The model is None if it predicts the errors no better than one scale for all rows does.
    """
    constant = None, np.ones(len(errors))
    if len(errors) < _MIN_ROWS or not 0 < errors.mean() < np.inf:
        return constant
    errors = errors / np.median(errors[errors > 0])
    with serial_blas():
        log_errors = np.log(errors + _ERROR_FLOOR)
        knots = {}
        for column in [PREDICTION, *([] if X is None else _screen_columns(X, log_errors))]:
            quantiles = np.unique(np.quantile(_column(column, predicted, X), _KNOT_QUANTILES))
            if len(quantiles) > 1:
                knots[column] = quantiles
        if not knots:
            return constant
        ramps = np.hstack([_ramps(_column(at, predicted, X), own) for at, own in knots.items()])
        means = ramps.mean(axis=0)
        ridge = _Ridge(ramps - means)
        for _ in range(_PASSES):
            fit = ridge.fit(log_errors)
            if fit is None:
                return constant
            rises, held_out = fit
            level = log_errors.mean()
            log_errors = np.log(errors + _ERROR_FLOOR * np.exp(held_out))
    ends = np.cumsum([len(own) - 1 for own in knots.values()])
    values = [np.cumsum([0, *own]) for own in np.split(rises, ends[:-1])]
    values[0] -= means @ rises
    return ErrorScale(list(knots), list(knots.values()), values), np.exp(held_out - level)


def _column(column: int, predicted: Array, X: Any) -> Array:
    return predicted if column == PREDICTION else X[:, column]


def _ramps(values: Array, knots: Array) -> Array:
    """Return (rows, knots - 1) functions, each of which rises from 0 to 1 between two knots."""
    return np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)


def _screen_columns(X: Array, log_errors: Array) -> list[int]:
    """Return the columns with which the errors rise, fall or bend by more than chance allows."""
    step = -(-len(X) // _MAX_SCREENING_ROWS)
    target = _standardized(log_errors[::step])
    squeezed = np.tanh(_standardized(X[::step]))
    trend = target @ _standardized(squeezed)
    bend = target @ _standardized(np.abs(squeezed))
    # Without a dependence this is about chi-squared with two degrees of freedom.
    evidence = (trend**2 + bend**2) / len(target)
    best = np.argsort(-evidence, kind="stable")[:_MAX_COLUMNS]
    return best[evidence[best] > 2 * np.log(20 * X.shape[1])].tolist()


def _standardized(values: Array) -> Array:
    centered = values - values.mean(axis=0)
    with np.errstate(over="ignore"):
        spread = centered.std(axis=0)
    return centered / np.where(spread > 1e-12 * np.abs(values).max(axis=0), spread, np.inf)


class _Ridge:
    """Ridge regression with an intercept on centered features, for several targets in turn."""

    def __init__(self, features: Array) -> None:
        self.eigenvalues, self.basis = np.linalg.eigh(features.T @ features)
        self.rotated = features @ self.basis
        self.shrinkage = 1 / (self.eigenvalues[:, None] + _PENALTIES)
        self.leverages = 1 / len(features) + self.rotated**2 @ self.shrinkage

    def fit(self, target: Array) -> tuple[Array, Array] | None:
        """Return the coefficients and the leave-one-out values of the best penalty.

        Return None if the mean of the other rows does as well.
        """
        centered = target - target.mean()
        coef = (centered @ self.rotated)[:, None] * self.shrinkage
        residuals = (centered[:, None] - self.rotated @ coef) / (1 - self.leverages)
        losses = np.square(residuals).sum(axis=0)
        best = losses.argmin()
        if losses[best] >= np.square(centered / (1 - 1 / len(target))).sum():
            return None
        return self.basis @ coef[:, best], target - residuals[:, best]
