"""Metrics of predicted classes and of class probabilities.

A function of `Counts` gives one value for each class against the rest: (..., k).
"""

from collections.abc import Callable

import numpy as np

from svmcli.metrics.predictions import Counts, Predictions, mean_of_defined, ratio

# `--class-weight auto` raises the rarer of two classes to this share of the total weight.
MIN_CLASS_SHARE = 0.2


def precision(counts: Counts) -> np.ndarray:
    return ratio(counts.true_positives, counts.predicted)


def recall(counts: Counts) -> np.ndarray:
    return ratio(counts.true_positives, counts.actual)


def specificity(counts: Counts) -> np.ndarray:
    return ratio(counts.true_negatives, counts.true_negatives + counts.false_positives)


def npv(counts: Counts) -> np.ndarray:
    return ratio(counts.true_negatives, counts.true_negatives + counts.false_negatives)


def j_index(counts: Counts) -> np.ndarray:
    return recall(counts) + specificity(counts) - 1


def class_balanced_accuracy(counts: Counts) -> np.ndarray:
    return (recall(counts) + specificity(counts)) / 2


def f1(counts: Counts) -> np.ndarray:
    """Return the harmonic mean of precision and recall. It is 0 for a class never predicted."""
    return ratio(2 * counts.true_positives, counts.actual + counts.predicted)


def detection_prevalence(counts: Counts) -> np.ndarray:
    return ratio(counts.predicted, counts.total)


def over_classes(rate: Callable[[Counts], np.ndarray]) -> Callable[[Predictions], np.ndarray]:
    """Return the metric that is the positive class's rate, or else the mean over the classes."""

    def metric(rows: Predictions) -> np.ndarray:
        rates = rate(rows.counts)
        return mean_of_defined(rates) if rows.positive is None else rates[..., rows.positive]

    return metric


def accuracy(rows: Predictions) -> np.ndarray:
    return rows.mean(rows.predicted == rows.truth)


def error(rows: Predictions) -> np.ndarray:
    return rows.mean(rows.predicted != rows.truth)


def balanced_accuracy(rows: Predictions) -> np.ndarray:
    """Return the mean recall of the classes that have rows. Of two classes, both must have some."""
    recalls = recall(rows.counts)
    return recalls.mean(axis=-1) if rows.n_classes == 2 else mean_of_defined(recalls)


def raised_shares(sizes: np.ndarray) -> np.ndarray:
    """Return the shares of classes of these sizes (..., k), with the rarer of two raised."""
    shares = ratio(sizes, sizes.sum(axis=-1, keepdims=True))
    if sizes.shape[-1] != 2:
        return shares
    has_both = (sizes > 0).all(axis=-1, keepdims=True)
    return np.where(has_both, shares.clip(MIN_CLASS_SHARE, 1 - MIN_CLASS_SHARE), shares)


def weighted_accuracy(rows: Predictions) -> np.ndarray:
    """Return the mean of the classes' recalls, weighted by their `raised_shares`."""
    return (raised_shares(rows.counts.actual) * np.nan_to_num(recall(rows.counts))).sum(axis=-1)


def error_cost(rows: Predictions) -> np.ndarray:
    """Return the mean cost of a row. Any error but a missed positive is a false positive."""
    assert rows.error_cost is not None
    false_positive, false_negative = rows.error_cost
    prices = np.where(rows.truth == rows.positive, false_negative, false_positive)
    return rows.mean(prices * (rows.predicted != rows.truth))


def _chance_disagreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the chance that draws from two sets of class sizes differ."""
    others = second.sum(-1, keepdims=True) - second
    return ratio((first * others).sum(-1), first.sum(-1) * second.sum(-1))


def kappa(rows: Predictions) -> np.ndarray:
    """Return Cohen's kappa: 1 - error / error expected by chance."""
    return 1 - ratio(error(rows), _chance_disagreement(rows.counts.actual, rows.counts.predicted))


def mcc(rows: Predictions) -> np.ndarray:
    """Return Matthews' correlation, in Gorodkin's form for any number of classes."""
    actual = rows.counts.actual
    predicted = rows.counts.predicted
    spread = _chance_disagreement(actual, actual) * _chance_disagreement(predicted, predicted)
    return ratio(_chance_disagreement(actual, predicted) - error(rows), np.sqrt(spread))


def log_loss(rows: Predictions) -> np.ndarray:
    assert rows.probabilities is not None
    own = rows.of_true_class(rows.probabilities)
    return rows.mean(-np.log(np.maximum(own, np.finfo(float).eps)))


def brier(rows: Predictions) -> np.ndarray:
    """Return half the squared error summed over classes: for two, the usual (p - y)^2."""
    assert rows.probabilities is not None
    gaps = rows.probabilities - (rows.truth[:, None] == np.arange(rows.n_classes))
    return rows.mean(np.einsum("...k,...k->...", gaps, gaps)) / 2
