"""Rules that take gamma from the training matrix.

Each gives the inverse of a typical squared distance. `KernelType.gamma_power` adapts that to the
kernels in which gamma multiplies the distance itself.
"""

import numpy as np

from svmcli.kernels.kernel import Rows
from svmcli.kernels.ranges import MAX_VALUE, MIN_SPREAD, check_range
from svmcli.kernels.vectors import squared_distances, squared_norms

_SIGEST_PAIRS = 20_000


def scale(X: Rows, weights: np.ndarray | None = None) -> float:
    """Return 1 / (the sum of the columns' n-1 variances), over the rows that have any weight."""
    X = _weighted_rows(X, weights)
    with np.errstate(over="ignore", invalid="ignore"):
        squares = total_squares(X, X.mean(axis=0))
    return (X.shape[0] - 1) / squares if squares > 0 else 1.0


def total_squares(X: Rows, origin: np.ndarray | float) -> float:
    """Return the sum of the rows' squared distances from `origin`, without copying X.

    Raises OutOfRange if the squares overflow or underflow.
    """
    n = X.shape[0]
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(X, np.ndarray):
            total = squared_distances(X, origin).sum()
        else:
            total = squared_norms(X).sum() + (origin * (n * origin - 2 * X.sum(axis=0))).sum()
    if not MIN_SPREAD < total < MAX_VALUE:
        check_range(X)
    return float(total)


def sigest(X: Rows, weights: np.ndarray | None = None) -> float:
    """Return kernlab's estimate: the mean of the inverse 10% and 90% quantiles of |x - z|^2.

    Pairs are drawn with a fixed seed from rows sorted by their norm, so file order is irrelevant.
    """
    X = _weighted_rows(X, weights)
    check_range(X)
    order = np.argsort(squared_norms(X), kind="stable")
    pairs = order[np.random.default_rng(0).integers(len(order), size=(_SIGEST_PAIRS, 2))]
    parts = np.array_split(pairs, 20)
    distances = np.concatenate([squared_norms(X[part[:, 0]] - X[part[:, 1]]) for part in parts])
    distances = distances[distances > np.finfo(float).tiny]
    return float(np.mean(1 / np.quantile(distances, [0.1, 0.9]))) if len(distances) else 1.0


def _weighted_rows(X: Rows, weights: np.ndarray | None) -> Rows:
    return X if weights is None or weights.all() else X[np.flatnonzero(weights)]


GAMMA_RULES = {"scale": scale, "sigest": sigest}
