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

import numpy as np

from svmcli.kernels.cpu.simd import add_to, fma, lanes, load, splat, store
from svmcli.runtime.compiling import compiled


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
def group_distances(
    X: np.ndarray, vectors: np.ndarray, ends: np.ndarray, is_warp: np.ndarray
) -> np.ndarray:
    """Return the squared distances (groups, rows, vectors) within each group of features.

    X: (rows, features). vectors: (features, padded vectors).
    ends: (groups,) where each group stops.
    is_warp: (features,) whether each adds its absolute difference, and not the square.
    """
    n_vectors = vectors.shape[1]
    distances = np.empty((len(ends), len(X), n_vectors))
    start = 0
    for group in range(len(ends)):
        for row in range(len(X)):
            for first in range(0, n_vectors, lanes(X)):
                sums = splat(X, 0)
                for feature in range(start, ends[group]):
                    difference = load(vectors, feature * n_vectors + first) - X[row, feature]
                    if is_warp[feature]:
                        sums = sums + np.abs(difference)
                    else:
                        sums = fma(difference, difference, sums)
                store(distances, (group * len(X) + row) * n_vectors + first, sums)
        start = ends[group]
    return distances


@compiled
def product_shapley(
    measures: np.ndarray,
    rate: float,
    mean: np.ndarray,
    coef: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return the Shapley values (rows, players) of the sum of coef x product, for each row.

    measures: (players, rows, products). The own factors are exp(-rate x these) or, if the rate is
        0, these themselves.
    mean: (players, products). coef: (products,). The products are padded to whole vectors.
    """
    n_players, n_rows, n_products = measures.shape
    width = lanes(coef)
    values = np.zeros((n_rows, n_players))
    # For each player, five vectors of scratch lie side by side, from the start of a cache line.
    size = 5 * width
    spare = np.empty(n_players * size + 8)
    scratch = spare[(-spare.ctypes.data % 64) // 8 :]
    base = 0
    change = width
    before = 2 * width
    integral = 3 * width
    total = 4 * width
    for row in range(n_rows):
        for at in range(0, n_players * size, size):
            store(scratch, at + total, splat(coef, 0))
        for start in range(0, n_products, width):
            for player in range(n_players):
                own = load(measures, (player * n_rows + row) * n_products + start)
                if rate:
                    own = np.exp(own * -rate)
                means = load(mean, player * n_products + start)
                store(scratch, player * size + base, means)
                store(scratch, player * size + change, own - means)
                store(scratch, player * size + integral, splat(coef, 0))
            for node in range(len(nodes)):
                t = nodes[node]
                # The products of the factors before and after a player leave it out, without a
                # division that would fail where a factor underflows to 0.
                product = load(coef, start) * weights[node]
                for at in range(0, n_players * size, size):
                    store(scratch, at + before, product)
                    product = product * fma(load(scratch, at + change), t, load(scratch, at + base))
                product = splat(coef, 1)
                for at in range((n_players - 1) * size, -1, -size):
                    summed = fma(load(scratch, at + before), product, load(scratch, at + integral))
                    store(scratch, at + integral, summed)
                    product = product * fma(load(scratch, at + change), t, load(scratch, at + base))
            for at in range(0, n_players * size, size):
                add_to(
                    scratch, at + total, load(scratch, at + integral) * load(scratch, at + change)
                )
        for player in range(n_players):
            for lane in range(width):
                values[row, player] += scratch[player * size + total + lane]
    return values
