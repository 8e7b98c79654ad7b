"""What a metric is computed from, and the weighted sums that metrics share."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

# The squares and fourth powers of numbers within this factor of 1 neither vanish nor overflow.
_MAX_PLAIN_SIZE = 1e50


class Counts(NamedTuple):
    """The weight of the rows in each cell of each class's table against the rest: (..., k)."""

    true_positives: np.ndarray
    false_negatives: np.ndarray
    false_positives: np.ndarray
    true_negatives: np.ndarray

    @property
    def actual(self) -> np.ndarray:
        return self.true_positives + self.false_negatives

    @property
    def predicted(self) -> np.ndarray:
        return self.true_positives + self.false_positives

    @property
    def total(self) -> np.ndarray:
        return self.actual + self.false_positives + self.true_negatives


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
    groups: (n,) codes, equal for rows that are not independent. Only intervals read them.
    error_cost: the costs of a false positive and of a false negative.
    quantile: the quantile that the predicted numbers aim at.
    """

    task: str
    truth: np.ndarray
    predicted: np.ndarray
    labels: tuple[str, ...] = ()
    positive: int | None = None
    scores: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    error_cost: tuple[float, float] | None = None
    quantile: float | None = None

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

    @cached_property
    def group_codes(self) -> np.ndarray:
        """Each row's group, counting from 0. Without groups, each row is its own."""
        if self.groups is None:
            return np.arange(len(self))
        return np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def n_groups(self) -> int:
        return int(self.group_codes.max(initial=-1)) + 1

    @cached_property
    def unit(self) -> float:
        """The size by which a regression's errors are divided before they are squared."""
        return float(safe_unit(self.truth if self.truth.any() else self.predicted.ravel())[0])

    def scaled_errors(self) -> np.ndarray:
        """Return a regression's (..., n) errors, divided by `unit`."""
        errors = self.predicted - self.truth
        return errors if self.unit == 1 else errors / self.unit

    def take(self, rows: np.ndarray) -> "Predictions":
        """Return the rows given by an array of indices or by a mask."""
        return replace(
            self,
            truth=self.truth[rows],
            predicted=self.predicted[..., rows],
            scores=None if self.scores is None else self.scores[..., rows, :],
            probabilities=None if self.probabilities is None else self.probabilities[..., rows, :],
            weights=None if self.weights is None else self.weights[..., rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted mean of (..., n) values over the rows."""
        weights = self.row_weights
        return ratio(np.einsum("...n,...n->...", values, weights), weights.sum(-1))

    def of_true_class(self, by_class: np.ndarray) -> np.ndarray:
        """Return each row's entry for its own class: (..., n, k) to (..., n)."""
        return by_class[..., np.arange(len(self)), self.truth]

    @cached_property
    def counts(self) -> Counts:
        weights = self.row_weights
        k = self.n_classes
        wrong = self.predicted != self.truth
        true_positives = class_sums(self.truth, weights * ~wrong, k)
        errors = weights * wrong
        false_negatives = class_sums(self.truth, errors, k)
        false_positives = class_sums(self.predicted, errors, k)
        actual = true_positives + false_negatives
        negatives = actual.sum(-1, keepdims=True) - actual
        true_negatives = np.maximum(negatives - false_positives, 0)
        return Counts(true_positives, false_negatives, false_positives, true_negatives)


def class_sums(codes: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """Return the sum of (..., n) weights for each of k codes: (..., k)."""
    batch = weights.shape[:-1]
    cells = codes.astype(np.intp, copy=False) + k * np.arange(prod(batch)).reshape(*batch, 1)
    return np.bincount(cells.ravel(), weights.ravel(), k * prod(batch)).reshape(*batch, k)


def safe_unit(values: np.ndarray) -> np.ndarray:
    """Return (..., 1) divisors that make (..., n) values safe to square: 1 for ordinary sizes."""
    size = np.fmax.reduce(np.abs(values), axis=-1, keepdims=True, initial=0)
    is_ordinary = (size > 1 / _MAX_PLAIN_SIZE) & (size < _MAX_PLAIN_SIZE)
    return np.where(is_ordinary | (size == 0) | np.isinf(size), 1.0, size)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Return top / bottom, and NaN where the bottom is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)


def mean_of_defined(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Return the mean over the last axis, leaving out NaN."""
    kept = ~np.isnan(values) * weights
    return ratio((np.nan_to_num(values) * kept).sum(-1), kept.sum(-1))


def baseline(like: Predictions, prior: np.ndarray | float | None = None) -> Predictions:
    """Return the same rows predicted without predictors: as the commonest class, or the mean.

    With costs of errors the class is the cheaper one, and with a quantile the number is that.
    `prior` holds the training rows' class sizes (k,) or that number. It defaults to these rows'.
    """
    n = len(like)
    if like.task != "classification":
        if prior is None and like.quantile is not None:
            prior = float(np.quantile(like.truth, like.quantile))
        center = like.mean(like.truth) if prior is None else prior
        return replace(like, predicted=np.full(n, center, float))
    sizes = like.counts.actual if prior is None else np.asarray(prior, float)
    shares = np.broadcast_to(ratio(sizes, sizes.sum()), (n, like.n_classes))
    if like.error_cost is not None:
        false_positive, false_negative = like.error_cost
        is_positive = np.arange(like.n_classes) == like.positive
        sizes = sizes * np.where(is_positive, false_negative, false_positive)
    return replace(like, predicted=np.full(n, sizes.argmax()), scores=None, probabilities=shares)


def mean_and_standard_error(by_fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over the last axis and its standard error, leaving out NaN."""
    mean = mean_of_defined(by_fold)
    count = (~np.isnan(by_fold)).sum(-1)
    unit = safe_unit(by_fold)
    variance = mean_of_defined(((by_fold - mean[..., None]) / unit) ** 2)
    return mean, unit[..., 0] * np.sqrt(ratio(variance, np.maximum(count - 1, 0)))
