"""What a metric is computed from, and the weighted sums that metrics share."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np


class Counts(NamedTuple):
    """The weight of rows in each cell of each class's table against the rest: (..., k) each."""

    hits: np.ndarray
    misses: np.ndarray
    false_alarms: np.ndarray
    rejections: np.ndarray

    @property
    def actual(self) -> np.ndarray:
        return self.hits + self.misses

    @property
    def called(self) -> np.ndarray:
        return self.hits + self.false_alarms

    @property
    def total(self) -> np.ndarray:
        return self.actual + self.false_alarms + self.rejections


@dataclass(frozen=True, eq=False)
class Predictions:
    """Predictions for n rows. Leading axes (candidates, replicates) broadcast into the result.

    task: "classification", "regression" or "novelty".
    truth: (n,) class codes or numbers; ignored in novelty detection.
    predicted: (..., n) class codes or numbers; in novelty detection, true for an outlier.
    labels: the k class names, by code.
    positive: the code of the positive class. With None, classes are averaged.
    scores: (..., n, k), larger for a likelier class. If None, the probabilities rank the rows.
    probabilities: (..., n, k). A class unknown to the model has probability 0 and score -inf.
    weights: (..., n), not negative.
    """

    task: str
    truth: np.ndarray
    predicted: np.ndarray
    labels: tuple[str, ...] = ()
    positive: int | None = None
    scores: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return self.predicted.shape[-1]

    @property
    def n_classes(self) -> int:
        return len(self.labels)

    @property
    def ranking(self) -> np.ndarray | None:
        return self.probabilities if self.scores is None else self.scores

    @cached_property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else np.asarray(self.weights, float)

    def take(self, rows: np.ndarray) -> "Predictions":
        """The rows given by an array of indices or by a mask."""
        return replace(
            self,
            truth=self.truth[rows],
            predicted=self.predicted[..., rows],
            scores=None if self.scores is None else self.scores[..., rows, :],
            probabilities=None if self.probabilities is None else self.probabilities[..., rows, :],
            weights=None if self.weights is None else self.weights[..., rows],
        )

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean of (..., n) values over the rows."""
        weights = self.row_weights
        return ratio(np.einsum("...n,...n->...", values, weights), weights.sum(-1))

    def of_true_class(self, by_class: np.ndarray) -> np.ndarray:
        """Each row's entry for its own class: (..., n, k) to (..., n)."""
        return by_class[..., np.arange(len(self)), self.truth]

    @cached_property
    def counts(self) -> Counts:
        weights = self.row_weights
        k = self.n_classes
        wrong = self.predicted != self.truth
        hits = class_sums(self.truth, weights * ~wrong, k)
        errors = weights * wrong
        misses = class_sums(self.truth, errors, k)
        false_alarms = class_sums(self.predicted, errors, k)
        actual = hits + misses
        others = actual.sum(-1, keepdims=True) - actual
        return Counts(hits, misses, false_alarms, np.maximum(others - false_alarms, 0))


def class_sums(codes: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """The sum of (..., n) weights for each of k codes: (..., k)."""
    batch = weights.shape[:-1]
    cells = codes.astype(np.intp, copy=False) + k * np.arange(prod(batch)).reshape(*batch, 1)
    return np.bincount(cells.ravel(), weights.ravel(), k * prod(batch)).reshape(*batch, k)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and NaN where the bottom is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)


def mean_of_defined(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """The mean over the last axis, leaving out NaN."""
    kept = ~np.isnan(values) * weights
    return ratio((np.nan_to_num(values) * kept).sum(-1), kept.sum(-1))


def baseline(like: Predictions, prior: np.ndarray | float | None = None) -> Predictions:
    """The same rows, predicted without predictors: the commonest class, or the mean.

    prior: the training rows' class sizes (k,), or their mean; by default, those of these rows.
    """
    n = len(like)
    if like.task != "classification":
        centre = like.mean(like.truth) if prior is None else prior
        return replace(like, predicted=np.full(n, centre, float))
    sizes = like.counts.actual if prior is None else np.asarray(prior, float)
    shares = np.broadcast_to(ratio(sizes, sizes.sum()), (n, like.n_classes))
    return replace(like, predicted=np.full(n, sizes.argmax()), scores=None, probabilities=shares)
