"""Whether rows resemble their neighbours, in time or in the file.

A random split of such rows tests each on a model that has seen its neighbours, and so flatters.
"""

import numpy as np
import pandas as pd

from svmcli.steps import Columns

# The lag-1 autocorrelation from which a target counts as following an order.
MIN_AUTOCORRELATION = 0.3
# In few rows it must also be this many standard errors, each 1 / sqrt(pairs).
MIN_STANDARD_ERRORS = 3
# The predictors' mean autocorrelation, within a class, from which neighbouring rows are alike.
MIN_PREDICTOR_AUTOCORRELATION = 0.15
# This many pairs of neighbours and this many columns are enough, however large the table.
SAMPLED_PAIRS = 2000
SAMPLED_COLUMNS = 32


def target_follows(order: np.ndarray, y: np.ndarray, has_classes: bool) -> bool:
    """Return whether the target is autocorrelated when the rows are taken in this order."""
    pairs = _neighbours(order)
    by_chance = MIN_STANDARD_ERRORS / np.sqrt(max(pairs.shape[1], 1))
    return _autocorrelation(y[pairs], has_classes) > max(MIN_AUTOCORRELATION, by_chance)


def neighbours_are_alike(columns: Columns, y: np.ndarray, has_classes: bool) -> bool:
    """Return whether adjacent rows share their target, and have like predictors too.

    Classes are judged one by one, so a file that is merely sorted by class does not count.
    """
    order = np.arange(len(y))
    names = [*columns.number_names, *columns.categories]
    if not (names and target_follows(order, y, has_classes)):
        return False
    classes = y if has_classes else np.zeros(len(y), np.intp)
    pairs = _neighbours(np.argsort(classes, kind="stable"))
    names = names[:: len(names) // (SAMPLED_COLUMNS + 1) + 1]
    values = pd.DataFrame(columns.take(pairs.ravel()).values(names).T)
    ranks = values.groupby(classes[pairs.ravel()]).rank(pct=True).fillna(0.5).to_numpy()
    found = [_autocorrelation(column.reshape(2, -1), is_category=False) for column in ranks.T]
    return bool(np.mean(found) > MIN_PREDICTOR_AUTOCORRELATION)


def _neighbours(order: np.ndarray) -> np.ndarray:
    """Return (2, pairs): evenly spaced rows of `order`, and the row after each."""
    count = min(SAMPLED_PAIRS, len(order) - 1)
    starts = np.linspace(0, len(order) - 2, count).astype(np.intp)
    return order[np.array([starts, starts + 1])]


def _autocorrelation(pairs: np.ndarray, is_category: bool) -> float:
    """Return 1 - (disagreement within pairs) / (disagreement by chance), for values (2, pairs).

    That is Cohen's kappa for a category, and Spearman's correlation for a number.
    """
    if not pairs.size or (pairs == pairs[0, 0]).all():
        return 0.0
    if is_category:
        shares = np.bincount(pairs.ravel()) / pairs.size
        return float(1 - (pairs[0] != pairs[1]).mean() / (1 - np.square(shares).sum()))
    ranks = pd.Series(pairs.ravel()).rank().to_numpy().reshape(2, -1)
    return float(1 - np.square(ranks[0] - ranks[1]).mean() / (2 * ranks.var()))
