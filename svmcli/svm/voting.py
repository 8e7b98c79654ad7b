"""One-against-one: the class pairs, and how their decision values choose a class."""

from itertools import combinations

import numpy as np


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    """(0, 1), (0, 2), ...: the order of decision columns. Each is positive for its first class."""
    return list(combinations(range(n_classes), 2))


def pair_count(n_classes: int) -> int:
    """The decisions for a row: one without classes."""
    return max(n_classes * (n_classes - 1) // 2, 1)


def class_scores(decision: np.ndarray, n_classes: int) -> np.ndarray:
    """Ranking scores (..., rows, classes) from decision values (..., rows, pairs).

    For two classes these are the decision value and its negative. For more, a class scores its
    votes plus its summed decision values, squeezed into (-1/3, 1/3) so that they only break ties.
    """
    if n_classes == 2:
        return np.concatenate([decision, -decision], axis=-1)
    votes = np.zeros((n_classes, *decision.shape[:-1]))
    lean = np.zeros_like(votes)
    by_pair = np.moveaxis(decision, -1, 0)
    start = 0
    for first in range(n_classes - 1):
        later = slice(first + 1, None)
        values = by_pair[start : (start := start + n_classes - 1 - first)]
        votes[first] += (values > 0).sum(axis=0)
        votes[later] += values < 0
        lean[first] += values.sum(axis=0)
        lean[later] -= values
    return np.moveaxis(votes + lean / (3 * (np.abs(lean) + 1)), 0, -1)


def vote(decision: np.ndarray, n_classes: int) -> np.ndarray:
    """Class codes (..., rows): the most votes, with ties broken by the decision values."""
    if n_classes == 2:
        return (decision[..., 0] < 0).astype(np.intp)
    return class_scores(decision, n_classes).argmax(axis=-1)
