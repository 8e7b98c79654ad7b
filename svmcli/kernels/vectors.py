"""Measures between rows of numbers, dense or sparse."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.kernels.heuristics import VALUES_IN_CACHE
from svmcli.kernels.kernel import Block, Measure, Rows
from svmcli.runtime.deadline import checkpoint


def dense(X: Rows) -> np.ndarray:
    """Return dense or sparse rows as a dense array."""
    return X if isinstance(X, np.ndarray) else X.toarray()


def squared_norms(X: Rows) -> np.ndarray:
    """Return x'x for each of the dense or sparse rows."""
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    return type(X)((X.data**2, X.indices, X.indptr), shape=X.shape).sum(axis=1)


def squared_distances(X: np.ndarray, origin: np.ndarray | float) -> np.ndarray:
    """Return each dense row's squared distance from the origin, without copying X."""
    step = max(1, VALUES_IN_CACHE // X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        parts = [squared_norms(X[i : i + step] - origin) for i in range(0, len(X) or 1, step)]
    return np.concatenate(parts)


def first_copies(X: np.ndarray) -> np.ndarray:
    """Return for each dense row the number of an equal row, which is nearly always the first."""
    with np.errstate(over="ignore", invalid="ignore"):
        keys = np.einsum("ij,j->i", X, np.sin(np.arange(1.0, X.shape[1] + 1) ** 2))
    set_of, distinct = pd.factorize(keys, use_na_sentinel=False)
    rows = np.arange(len(X))
    firsts = np.full(len(distinct), len(X))
    np.minimum.at(firsts, set_of, rows)
    found = firsts[set_of]
    later = np.flatnonzero(found != rows)
    unequal = later[(X[later] != X[found[later]]).any(axis=1)]
    found[unequal] = unequal
    return found


def _by_feature(Z: Rows, reduce: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Block:
    """Return blocks against Z from `reduce`, for a few rows at a time.

    `reduce` takes arrays (rows, 1, p) and (columns, p), and returns (rows, columns).
    """
    Z = np.ascontiguousarray(dense(Z))
    step = max(1, VALUES_IN_CACHE // max(Z.size, 1))

    def block(X: Rows) -> np.ndarray:
        values = np.empty((X.shape[0], len(Z)))
        for start in range(0, len(values), step):
            checkpoint()
            rows = np.ascontiguousarray(dense(X[start : start + step]))
            values[start : start + step] = reduce(rows[:, None], Z)
        return values

    return block


def _overlap(Z: Rows, minimum: bool = False) -> Block:
    """Return `overlap.overlap`, whose import loads numba."""
    from svmcli.kernels.overlap import overlap

    return overlap(Z, minimum)


@dataclass(frozen=True)
class Dot(Measure):
    """The dot product x'z."""

    def against(self, Z: Rows) -> Block:
        if isinstance(Z, np.ndarray):
            return _by_feature(Z, lambda x, z: np.einsum("nj,mj->nm", x[:, 0], z))
        return _overlap(Z)

    def diagonal(self, X: Rows) -> np.ndarray:
        return squared_norms(X)


@dataclass(frozen=True)
class Distance(Measure):
    """The squared Euclidean distance |x - z|^2.

    n_warps: the last features of dense rows, which add |x - z| in place of its square. That is a
        squared Euclidean distance in another space, so every distance kernel stays positive
        definite. Their values are float32 numbers, so that float32 subtracts them without loss.
    """

    n_warps: int = 0

    def against(self, Z: Rows) -> Block:
        if isinstance(Z, np.ndarray):
            return _by_feature(Z, self._summed_differences)
        dots = _overlap(Z)
        norms = squared_norms(Z)

        def block(X: Rows) -> np.ndarray:
            sizes = np.add.outer(squared_norms(X), norms)
            values = sizes - 2 * dots(X)
            # What is left between equal rows is rounding, which a square root would magnify.
            return values * (values > 1e-14 * sizes)

        return block

    def diagonal(self, X: Rows) -> np.ndarray:
        return np.zeros(X.shape[0])

    def _summed_differences(self, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        plain, warps = np.split(x - z, [z.shape[1] - self.n_warps], axis=2)
        squares = np.einsum("nmj,nmj->nm", plain, plain)
        return squares + np.abs(warps).sum(axis=2) if self.n_warps else squares


@dataclass(frozen=True)
class Jaccard(Measure):
    """The ratio shared / (size of x + size of z - shared), or 1 between two empty rows.

    For the Tanimoto kernel, shared is x'z and a size is x'x. With `minimum`, which gives the
    MinMax kernel, they are sum(min(x, z)) and sum(x).
    """

    minimum: bool

    def embed(self, X: Rows) -> Rows:
        if self.minimum and X.size and X.min() < 0:
            raise SvmError("the minmax kernel needs counts, and some values are negative")
        return X

    def against(self, Z: Rows) -> Block:
        overlap = _overlap(Z, self.minimum)
        sizes = self._sizes(Z)

        def block(X: Rows) -> np.ndarray:
            shared = overlap(X)
            union = np.add.outer(self._sizes(X), sizes) - shared
            return np.divide(shared, union, out=np.ones_like(shared), where=union > 0)

        return block

    def diagonal(self, X: Rows) -> np.ndarray:
        return np.ones(X.shape[0])

    def _sizes(self, X: Rows) -> np.ndarray:
        return X.sum(axis=1) if self.minimum else squared_norms(X)


@dataclass(frozen=True)
class ByFeature(Measure):
    """A measure that is a formula in the features of two dense rows, on any device."""

    def combine(self, x: Any, z: Any) -> Any:
        """Return the values for arrays that broadcast, with the features on their last axis."""
        raise NotImplementedError

    def against(self, Z: Rows) -> Block:
        return _by_feature(Z, self.combine)


@dataclass(frozen=True)
class Anova(ByFeature):
    """kernlab's ANOVA kernel: (sum over features of exp(-gamma (x - z)^2))^degree."""

    gamma: float
    degree: int

    def combine(self, x: Any, z: Any) -> Any:
        return np.exp(-self.gamma * np.square(x - z)).sum(axis=-1) ** self.degree

    def diagonal(self, X: Rows) -> np.ndarray:
        return np.full(X.shape[0], np.float64(X.shape[1]) ** self.degree)


@dataclass(frozen=True)
class Bessel(Measure):
    """kernlab's Bessel kernel: (J(r) order! (2 / r)^order)^degree, where r = gamma |x - z|.

    J is the Bessel function of the first kind, of the given order.
    """

    gamma: float
    order: int
    degree: int

    def against(self, Z: Rows) -> Block:
        from scipy.special import jv

        distances = Distance().against(Z)
        return lambda X: self.of_distances(distances(X), np, jv)

    def of_distances(self, squared: Any, xp: Any, bessel_function: Callable[..., Any]) -> Any:
        """Return the values for squared distances, which are an array of numpy or of CuPy."""
        r = self.gamma * xp.sqrt(squared)
        with np.errstate(all="ignore"):
            value = bessel_function(self.order, r) * math.gamma(self.order + 1)
            value *= (2 / r) ** self.order
        # Near 0, where J underflows and the power overflows, use the series in -r^2 / 4.
        is_small = r < 1
        argument = r[is_small] ** 2 / -4
        series = 1.0
        for k in range(11, 0, -1):
            series = 1 + series * argument / (k * (k + self.order))
        value[is_small] = series
        value[xp.isinf(r)] = 0
        return value**self.degree

    def diagonal(self, X: Rows) -> np.ndarray:
        return np.ones(X.shape[0])


@dataclass(frozen=True)
class Spline(ByFeature):
    """kernlab's spline kernel, a product over the features.

    Each gives the factor 1 + xz (1 + m) - (x + z) m^2 / 2 + m^3 / 3, where m = min(x, z).
    """

    def diagonal(self, X: Rows) -> np.ndarray:
        return self.combine(dense(X), dense(X))

    def combine(self, x: Any, z: Any) -> Any:
        m = np.minimum(x, z)
        return (1 + x * z * (1 + m) - m * m * ((x + z) / 2 - m / 3)).prod(axis=-1)
