"""One-against-one: the class pairs, and how their decision values become one value a class."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

Array = np.ndarray

# How sharply `class_margins` follows a class's worst pair, per unit of decision value. Saved
# calibrations were learned with this value, so it must not change.
SOFT_MIN_SHARPNESS = 4.0
# Values this close are equal but for rounding, which differs between machines and in ONNX.
TIE = 1e-11
# Larger decision values are cut to this, so that their fourth powers stay finite.
_MAX_DECISION = 1e50


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    """Return (0, 1), (0, 2), ...: the order of the decision values.

    Each decision value is positive for the first class of its pair.
    """
    return list(combinations(range(n_classes), 2))


def pair_count(n_classes: int) -> int:
    """Return the number of decision values for a row, which is 1 if there are no classes."""
    return max(n_classes * (n_classes - 1) // 2, 1)


def pair_index(first: Array, second: Array, n_classes: int) -> Array:
    """Return the position in `class_pairs` of each pair, where first < second."""
    return first * (2 * n_classes - first - 3) // 2 + second - 1


def pairs_of_class(code: int, n_classes: int) -> Array:
    """Return the positions (classes - 1,) of a class's pairs, ordered by the other class."""
    others = np.delete(np.arange(n_classes), code)
    return pair_index(np.minimum(others, code), np.maximum(others, code), n_classes)


def _against_later_classes(decision: Array, n_classes: int) -> Iterator[tuple[int, Array]]:
    """Yield each class with its decision values (later classes, ..., rows) against those."""
    by_pair = np.moveaxis(decision, -1, 0)
    start = 0
    for code in range(n_classes - 1):
        stop = start + n_classes - 1 - code
        yield code, by_pair[start:stop]
        start = stop


def _sum_in_order(values: Array) -> Array:
    """Sum over the first axis. Unlike `sum`, it rounds the same for one row as for many."""
    return np.add.accumulate(values, axis=0)[-1]


def class_scores(decision: Array, n_classes: int) -> Array:
    """Return ranking scores (..., rows, classes) from decision values (..., rows, pairs).

    For two classes these are the decision value and its negative. For more, a class scores its
    votes plus its summed decision values, squeezed into (-1/3, 1/3) so that they only break ties.
    """
    if n_classes == 2:
        return np.concatenate([decision, -decision], axis=-1)
    votes = np.zeros((n_classes, *decision.shape[:-1]))
    sums = np.zeros_like(votes)
    for code, values in _against_later_classes(decision, n_classes):
        votes[code] += (values > TIE).sum(axis=0)
        votes[code + 1 :] += values < -TIE
        sums[code] += values.sum(axis=0)
        sums[code + 1 :] -= values
    return np.moveaxis(votes + sums / (3 * (np.abs(sums) + 1)), 0, -1)


def class_margins(decision: Array, n_classes: int) -> Array:
    """Return each class's margin (..., rows, classes) from decision values (..., rows, pairs).

    A margin is the soft minimum of the class's decision values d against the other classes:
    -log(sum of exp(-s asinh(d))) / s, where asinh tames the long tails of a linear kernel. Unlike
    votes, margins are continuous, so they can be averaged and calibrated. A single decision value
    (two classes, or no classes) is returned as it is.
    """
    if n_classes <= 2:
        return decision
    totals = np.zeros((n_classes, *decision.shape[:-1]))
    for code, values in _against_later_classes(decision, n_classes):
        # exp(asinh(|d|)) is |d| + sqrt(d^2 + 1), and two squarings raise it to the power s = 4.
        sizes = np.minimum(np.abs(values, order="C"), _MAX_DECISION)
        large = np.square(np.square(sizes + np.sqrt(sizes * sizes + 1)))
        small = 1 / large
        wins = values > 0
        totals[code] += _sum_in_order(np.where(wins, small, large))
        totals[code + 1 :] += np.where(wins, large, small)
    return np.moveaxis(np.log(totals) / -SOFT_MIN_SHARPNESS, 0, -1)


def wins_every_pair(decision: Array, n_classes: int, margin: float) -> Array:
    """Return whether some class (..., rows) wins each of its pairs by more than the margin."""
    unbeaten = np.ones((n_classes, *decision.shape[:-1]), bool)
    for code, values in _against_later_classes(decision, n_classes):
        unbeaten[code] &= (values > margin).all(axis=0)
        unbeaten[code + 1 :] &= values < -margin
    return np.asarray(unbeaten.any(axis=0))


def vote(decision: Array, n_classes: int) -> Array:
    """Return the class codes (..., rows) with most votes. The decision values break ties."""
    if n_classes == 2:
        return (decision[..., 0] < -TIE).astype(np.intp)
    return best_class(class_scores(decision, n_classes))


def best_class(scores: Array) -> Array:
    """Return the code (..., rows) of the highest score. Of tied classes, the first wins."""
    return (scores >= scores.max(axis=-1, keepdims=True) - TIE).argmax(axis=-1)
