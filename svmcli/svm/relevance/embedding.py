"""The weighted coordinates in which a distance kernel compares rows.

A feature x with the weight w gives the coordinate sqrt(w) x, which is compared by its squared
difference. A feature with knots also gives a *warp* u(x): a rising, piecewise linear function
that is compared by |u(x) - u(z)|. That is the limit of ever finer ramps, in one coordinate.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svmcli.files.saved import Saved

Array = np.ndarray

# Values within this share of a column's usual size differ only by rounding, as cos(x) and cos(-x).
ROUNDING = 1e-13
# In a column that is mostly one value, each piece of the rest has about this many rows or more.
_MIN_ROWS_PER_PIECE = 60


@dataclass(frozen=True, eq=False)
class Embedding(Saved):
    """A map from features to coordinates: one for each feature, and then one for each warp.

    warped: (warps,) the features that have a warp.
    knots: for each of them, the rising values between which its warp is linear.
    weights: one for each feature, and then how far each piece of each warp rises.
    """

    warped: Array
    knots: tuple[Array, ...]
    weights: Array

    def __post_init__(self) -> None:
        is_feature = (self.warped >= 0) & (self.warped < self.n_features)
        if len(self.knots) != len(self.warped) or not is_feature.all():
            raise ValueError("the warps and the features do not match")

    @property
    def n_warps(self) -> int:
        return len(self.warped)

    @property
    def n_features(self) -> int:
        return len(self.weights) - len(self.warp_of_piece)

    @cached_property
    def warp_of_piece(self) -> Array:
        return np.repeat(np.arange(self.n_warps), [len(own) - 1 for own in self.knots])

    @cached_property
    def levels(self) -> list[Array]:
        """The value of each warp at its knots."""
        rises = self.weights[self.n_features :]
        return [np.cumsum([0, *rises[self.warp_of_piece == warp]]) for warp in range(self.n_warps)]

    def shares(self, X: Array) -> Array:
        """Return each feature's share of the mean squared distance between the rows X."""
        if not len(X):
            return np.zeros(self.n_features)
        distances = 2 * self.weights[: self.n_features] * X.var(axis=0, dtype=float)
        # The mean of |u - v| over all pairs is a weighted sum of the sorted values.
        by_rank = (4 * np.arange(len(X)) + 2 - 2 * len(X)) / len(X) ** 2
        for feature, knots, levels in zip(self.warped, self.knots, self.levels, strict=True):
            distances[feature] += (by_rank * np.interp(np.sort(X[:, feature]), knots, levels)).sum()
        return distances / (distances.sum() or 1)

    def with_weights(self, weights: Array) -> "Embedding":
        return replace(self, weights=weights)

    def __call__(self, X: Array) -> Array:
        """Return the float32 coordinates of the rows X (rows, features)."""
        n_features = self.n_features
        Z = np.empty((len(X), n_features + self.n_warps), np.float32)
        np.multiply(X, np.sqrt(self.weights[:n_features]).astype(X.dtype), out=Z[:, :n_features])
        for warp, feature in enumerate(self.warped):
            Z[:, n_features + warp] = np.interp(X[:, feature], self.knots[warp], self.levels[warp])
        return Z


def all_ramps(X: Array, features: Array, knots: tuple[Array, ...]) -> Array:
    """Return (rows, pieces): how far each row has come along each piece of these features."""
    if not knots:
        return X[:, :0]
    ramps = X.take(np.repeat(features, [len(own) - 1 for own in knots]), axis=1)
    ramps -= np.concatenate([own[:-1] for own in knots]).astype(X.dtype)
    ramps /= np.concatenate([np.diff(own) for own in knots]).astype(X.dtype)
    return np.clip(ramps, 0, 1, out=ramps)


def quantile_knots(ordered: Array, pieces: int, rounding: float = ROUNDING) -> Array:
    """Return knots for sorted values, or none if they have under three distinct values.

    They are quantiles of the rows and quartiles of the distinct values. A column that is mostly one
    value, such as 0, has few different quantiles, so its distinct values are cut more finely.
    """
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > 0)
    if len(starts):
        usual_size = np.quantile(np.abs(ordered[starts]), 0.75, method="higher")
        starts = starts[np.diff(ordered[starts], prepend=-np.inf) > rounding * usual_size]
    if len(starts) < 3:
        return np.empty(0)
    counts = np.diff(starts, append=len(ordered))
    ordered = np.repeat(ordered[starts], counts)
    n_others = len(ordered) - counts.max()
    distinct_pieces = 4
    if 2 * n_others < len(ordered):
        distinct_pieces = int(np.clip(n_others // _MIN_ROWS_PER_PIECE, 4, 4 * pieces))
    by_rows = evenly_spaced(ordered, pieces)
    return np.union1d(by_rows, evenly_spaced(ordered[starts], distinct_pieces))


def evenly_spaced(ordered: Array, pieces: int) -> Array:
    """Return the pieces + 1 values, the first and last included, that cut an array evenly."""
    return ordered[(np.arange(pieces + 1) * (len(ordered) - 1) + pieces // 2) // pieces]
