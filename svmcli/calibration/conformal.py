"""Prediction intervals and class sets, from how wrong the out-of-fold predictions were.

A new row that is exchangeable with n scored rows has a score no larger than the r-th smallest
of theirs with probability r / (n + 1) (Vovk, Gammerman and Shafer, 2005).
"""

from dataclasses import dataclass
from math import ceil, floor
from typing import Any

import numpy as np

from svmcli.calibration.error_growth import ErrorGrowth, fit_error_growth, relative_to_neighbors
from svmcli.calibration.error_scale import ErrorScale, fit_error_scale
from svmcli.errors import SvmError
from svmcli.files.saved import Saved
from svmcli.kernels import Rows
from svmcli.resampling.folds import Horizons

Array = np.ndarray

# Scores of one kind that a model keeps. Levels are then honoured in steps of 0.0001.
MAX_SCORES = 9999


@dataclass(frozen=True, eq=False)
class ConformalIntervals(Saved):
    """Intervals for a regression, which are wider where its errors are.

    scores: rising out-of-fold values of |residual| / (scale x growth).
    scale: the size of the error to expect in a row; None is the same for all rows.
    growth: how that size grows after the last training time, if it does.
    """

    scores: Array
    scale: ErrorScale | None = None
    growth: ErrorGrowth | None = None

    @classmethod
    def fit(
        cls, predicted: Array, y: Array, X: Rows | None, horizons: Horizons | None = None
    ) -> "ConformalIntervals":
        """Learn from out-of-fold predictions (rows,), which are NaN where no fold tested a row."""
        tested = np.flatnonzero(~np.isnan(predicted))
        errors = np.abs(y - predicted)[tested]
        is_dense = isinstance(X, np.ndarray) and X.ndim == 2
        matrix = X[tested] if X is not None and is_dense else None
        if horizons is None:
            scale, held_out_scales = fit_error_scale(errors, predicted[tested], matrix)
            return cls(_order_statistics(errors / held_out_scales), scale)
        # The scale must not learn which periods were hard, from the prediction or from columns
        # that only follow time, since later rows lie outside those periods.
        horizons = horizons.take(tested)
        relative = relative_to_neighbors(errors, horizons)
        scale, held_out_scales = fit_error_scale(relative, np.zeros(len(tested)), matrix)
        growth, sizes = fit_error_growth(errors / held_out_scales, horizons)
        return cls(_order_statistics(errors / held_out_scales / sizes), scale, growth)

    def check_level(self, level: float) -> None:
        """Raise `SvmError` unless there are enough scores to support the level."""
        _check_level(level, len(self.scores), "errors")

    def interval(
        self, predicted: Array, X: Rows | None, level: float, times: Array | float = np.nan
    ) -> tuple[Array, Array]:
        """Return the lower and upper limits around the predictions for the rows X at `times`."""
        self.check_level(level)
        margin = _score_limit(self.scores, level)
        scales = 1.0 if self.scale is None else self.scale.predict(predicted, X)
        if self.growth is not None:
            scales = scales * self.growth.predict(np.asarray(times))
        return predicted - margin * scales, predicted + margin * scales

    def fits(self, n_features: int) -> bool:
        """Return whether these intervals can belong to a matrix of this many columns."""
        return self.scale is None or max(self.scale.columns) < n_features


@dataclass(frozen=True, eq=False)
class ConformalSets(Saved):
    """Sets of classes that cover each class at the level, however rare it is (Vovk, 2012).

    scores: for each class, the rising out-of-fold values of 1 - P(class) on its own rows. A model
        of release 0.2.0 has one list for all the classes.
    """

    scores: list[Array]

    @classmethod
    def fit(cls, probabilities: Array, y: Array) -> "ConformalSets":
        """Learn from out-of-fold probabilities (rows, classes), NaN where no fold tested a row."""
        scores = 1 - probabilities[np.arange(len(y)), y]
        tested = ~np.isnan(scores)
        codes = range(probabilities.shape[1])
        return cls([_order_statistics(scores[tested & (y == code)]) for code in codes])

    def check_level(self, level: float) -> None:
        """Raise `SvmError` if no class has enough scores, so that every set would be full."""
        what = "errors" if len(self.scores) == 1 else "errors for its largest class"
        _check_level(level, max(map(len, self.scores)), what)

    def class_sets(self, probabilities: Array, level: float) -> Array:
        """Return whether each class (rows, classes) is in the row's set.

        A set always holds the likeliest class, and any class with too few rows to be ruled out.
        """
        self.check_level(level)
        limits = np.array([_score_limit(scores, level) for scores in self.scores])
        likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
        return likeliest | (1 - probabilities <= limits)

    def fits(self, n_classes: int) -> bool:
        """Return whether these sets can belong to a model of this many classes."""
        return len(self.scores) in (1, n_classes)

    def state(self) -> dict[str, Any]:
        counts = np.array([len(scores) for scores in self.scores])
        return {"scores": np.concatenate(self.scores), "class_counts": counts}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "ConformalSets":
        return cls(np.split(state["scores"], np.cumsum(state["class_counts"])[:-1]))


def _order_statistics(scores: Array) -> Array:
    """Return the scores in rising order, thinned evenly to at most `MAX_SCORES`."""
    scores = np.sort(scores)
    if len(scores) <= MAX_SCORES:
        return scores
    steps = np.arange(1, MAX_SCORES + 1) * (len(scores) + 1)
    return scores[(steps - 1) // (MAX_SCORES + 1)]


def _rank(level: float, n_scores: int) -> int:
    return max(1, ceil(level * (n_scores + 1) - 1e-9))


def _score_limit(scores: Array, level: float) -> float:
    """Return the score that a new row stays within with probability `level`."""
    rank = _rank(level, len(scores))
    return float(scores[rank - 1]) if rank <= len(scores) else np.inf


def _check_level(level: float, n_scores: int, what: str) -> None:
    if not 0 < level < 1:
        raise SvmError(f"the level {level:g} is not between 0 and 1", cure="give one such as 0.9")
    if _rank(level, n_scores) > n_scores:
        raise SvmError(
            f"the model's {n_scores} out-of-fold {what} cannot support the level {level:g}",
            cure=f"ask for {floor(1e4 * n_scores / (n_scores + 1)) / 1e4:g} or less",
        )
