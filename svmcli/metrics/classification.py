"""Metrics of predicted classes and of class probabilities.

A function of `Counts` gives one value for each class against the rest: (..., k).
"""

from collections.abc import Callable

import numpy as np

from svmcli.metrics.predictions import Counts, Predictions, mean_of_defined, ratio


def precision(counts: Counts) -> np.ndarray:
    return ratio(counts.hits, counts.called)


def recall(counts: Counts) -> np.ndarray:
    return ratio(counts.hits, counts.actual)


def specificity(counts: Counts) -> np.ndarray:
    return ratio(counts.rejections, counts.rejections + counts.false_alarms)


def npv(counts: Counts) -> np.ndarray:
    return ratio(counts.rejections, counts.rejections + counts.misses)


def j_index(counts: Counts) -> np.ndarray:
    return recall(counts) + specificity(counts) - 1


def balanced_accuracy(counts: Counts) -> np.ndarray:
    return (recall(counts) + specificity(counts)) / 2


def f1(counts: Counts) -> np.ndarray:
    """The harmonic mean of precision and recall, so undefined where either is."""
    defined = (counts.actual > 0) & (counts.called > 0)
    return ratio(2 * counts.hits, (counts.actual + counts.called) * defined)


def detection_prevalence(counts: Counts) -> np.ndarray:
    return ratio(counts.called, counts.total)


def over_classes(rate: Callable[[Counts], np.ndarray]) -> Callable[[Predictions], np.ndarray]:
    """The metric that is the positive class's rate, or else the mean over the classes."""

    def metric(rows: Predictions) -> np.ndarray:
        rates = rate(rows.counts)
        return mean_of_defined(rates) if rows.positive is None else rates[..., rows.positive]

    return metric


def accuracy(rows: Predictions) -> np.ndarray:
    return rows.mean(rows.predicted == rows.truth)


def error(rows: Predictions) -> np.ndarray:
    return rows.mean(rows.predicted != rows.truth)


def _chance_disagreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The chance that draws from two sets of class sizes differ."""
    others = second.sum(-1, keepdims=True) - second
    return ratio((first * others).sum(-1), first.sum(-1) * second.sum(-1))


def kappa(rows: Predictions) -> np.ndarray:
    """Cohen's kappa: 1 - error / error expected by chance."""
    return 1 - ratio(error(rows), _chance_disagreement(rows.counts.actual, rows.counts.called))


def mcc(rows: Predictions) -> np.ndarray:
    """Matthews' correlation, in Gorodkin's form for any number of classes."""
    actual = rows.counts.actual
    called = rows.counts.called
    spread = _chance_disagreement(actual, actual) * _chance_disagreement(called, called)
    return ratio(_chance_disagreement(actual, called) - error(rows), np.sqrt(spread))


def log_loss(rows: Predictions) -> np.ndarray:
    assert rows.probabilities is not None
    own = rows.of_true_class(rows.probabilities)
    return rows.mean(-np.log(np.maximum(own, np.finfo(float).eps)))


def brier(rows: Predictions) -> np.ndarray:
    """Half the squared error summed over classes: for two, the usual (p - y)^2."""
    assert rows.probabilities is not None
    gaps = rows.probabilities - (rows.truth[:, None] == np.arange(rows.n_classes))
    return rows.mean(np.einsum("...k,...k->...", gaps, gaps)) / 2
