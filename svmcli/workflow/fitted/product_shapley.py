"""Exact Shapley values of a sum of products, such as the decision function of an rbf kernel.

Let a product have one factor for each of d players, which is `own` if the player takes part and
`mean` if not. By Owen's multilinear extension (1972), the Shapley value of player j is

    (own_j - mean_j) x the integral over t from 0 to 1 of the product over the other players l of
    (mean_l + t (own_l - mean_l)).

The integrand is a polynomial of degree d - 1, so Gauss-Legendre quadrature with d / 2 nodes is
exact, and no subsets are enumerated.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from svmcli.kernels.compiling import compiled

# Products in one pass: enough for vector instructions, and few enough to stay in the cache.
_LANES = 64
# Small enough to stand for 0, and large enough that a product with it does not underflow.
_TINY = 1e-100


@cache
def quadrature(n_players: int, exact: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights on [0, 1] for a product of this many factors.

    The integrand is no steeper than exp(-d t), which 3 sqrt(d) nodes integrate to within rounding.
    If the result need not be `exact`, a fifth as many serve.
    """
    enough = (3 if exact else 0.6) * math.sqrt(n_players)
    n_nodes = min(math.ceil(n_players / 2), math.ceil(enough))
    nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
    return (nodes + 1) / 2, weights / 2


@compiled
def group_distances(X: np.ndarray, vectors: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the squared distances (groups, rows, vectors) within each group of features.

    X: (rows, features). vectors: (features, vectors). ends: (groups,) where each group stops.
    """
    n_vectors = vectors.shape[1]
    distances = np.zeros((len(ends), len(X), n_vectors))
    start = 0
    for group in range(len(ends)):
        for row in range(len(X)):
            sums = distances[group, row]
            for feature in range(start, ends[group]):
                value = X[row, feature]
                others = vectors[feature]
                for vector in range(n_vectors):
                    difference = value - others[vector]
                    sums[vector] += difference * difference
        start = ends[group]
    return distances


@compiled
def product_shapley(
    own: np.ndarray, mean: np.ndarray, coef: np.ndarray, nodes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the Shapley values (rows, players) of the sum of coef x product, for each row.

    own: (players, rows, products). mean: (players, products). coef: (products,).
    """
    n_players, n_rows, n_products = own.shape
    values = np.zeros((n_rows, n_players))
    base = np.zeros((n_players, _LANES))
    change = np.zeros((n_players, _LANES))
    before = np.empty((n_players, _LANES))
    sums = np.empty((n_players, _LANES))
    scale = np.empty(_LANES)
    product = np.empty(_LANES)
    for row in range(n_rows):
        sums[:] = 0
        for start in range(0, n_products, _LANES):
            count = min(_LANES, n_products - start)
            for lane in range(_LANES):
                scale[lane] = coef[start + lane] if lane < count else 0.0
            for player in range(n_players):
                means = mean[player, start:]
                owns = own[player, row, start:]
                for lane in range(count):
                    base[player, lane] = means[lane]
                    change[player, lane] = owns[lane] - means[lane]
            for node in range(len(nodes)):
                t = nodes[node]
                # The products of the factors before and after a player leave it out, without a
                # division that would fail where a factor underflows to 0.
                for lane in range(count):
                    product[lane] = weights[node] * scale[lane]
                for player in range(n_players):
                    for lane in range(count):
                        before[player, lane] = product[lane] * change[player, lane]
                        product[lane] *= base[player, lane] + t * change[player, lane]
                for lane in range(count):
                    product[lane] = 1.0
                for player in range(n_players - 1, -1, -1):
                    for lane in range(count):
                        sums[player, lane] += before[player, lane] * product[lane]
                        product[lane] *= base[player, lane] + t * change[player, lane]
        for player in range(n_players):
            for lane in range(_LANES):
                values[row, player] += sums[player, lane]
    return values


def product_shapley_on_card(
    xp: Any, own: Any, mean: Any, coef: Any, nodes: np.ndarray, weights: np.ndarray
) -> Any:
    """Return `product_shapley` for arrays of CuPy, which cannot run its loops.

    A player is left out of a product by division, for which a factor of 0 is made tiny.
    """
    change = own - mean[:, None]
    values = xp.zeros(own.shape[:2])
    for t, weight in zip(nodes.tolist(), weights.tolist(), strict=True):
        factors = mean[:, None] + t * change
        factors = xp.where(np.abs(factors) < _TINY, _TINY, factors)
        values += weight * ((change / factors * factors.prod(axis=0)) @ coef)
    return values.T
