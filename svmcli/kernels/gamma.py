"""Rules that take gamma from the training matrix."""

import numpy as np

from svmcli.kernels.kernel import Rows
from svmcli.kernels.vectors import squared_norms

_SIGEST_PAIRS = 20_000
_VALUES_AT_ONCE = 1 << 18


def scale(X: Rows, weights: np.ndarray | None = None) -> float:
    """1 / (the sum of the columns' n-1 variances), over the rows that have any weight."""
    X = _weighted_rows(X, weights)
    squares = total_squares(X, X.mean(axis=0))
    return (X.shape[0] - 1) / squares if squares > 0 else 1.0


def total_squares(X: Rows, origin: np.ndarray) -> float:
    """The sum of the rows' squared distances from `origin`, with no copy of X."""
    n = X.shape[0]
    step = max(1, _VALUES_AT_ONCE // X.shape[1])
    if isinstance(X, np.ndarray):
        return float(sum(squared_norms(X[i : i + step] - origin).sum() for i in range(0, n, step)))
    return float(squared_norms(X).sum() + (origin * (n * origin - 2 * X.sum(axis=0))).sum())


def sigest(X: Rows, weights: np.ndarray | None = None) -> float:
    """kernlab's rule: the mean of the inverse 10% and 90% quantiles of the squared distance.

    Pairs are drawn with a fixed seed from rows sorted by their norm, so file order is irrelevant.
    """
    X = _weighted_rows(X, weights)
    order = np.argsort(squared_norms(X), kind="stable")
    pairs = order[np.random.default_rng(0).integers(len(order), size=(_SIGEST_PAIRS, 2))]
    parts = np.array_split(pairs, 20)
    distances = np.concatenate([squared_norms(X[part[:, 0]] - X[part[:, 1]]) for part in parts])
    distances = distances[distances > 0]
    return float(np.mean(1 / np.quantile(distances, [0.1, 0.9]))) if len(distances) else 1.0


def _weighted_rows(X: Rows, weights: np.ndarray | None) -> Rows:
    return X if weights is None or weights.all() else X[np.flatnonzero(weights)]


GAMMA_RULES = {"scale": scale, "sigest": sigest}
