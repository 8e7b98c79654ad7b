"""Measures between rows of numbers, dense or sparse."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels.kernel import Block, Measure, Rows

_TERMS_AT_ONCE = 1 << 18


def dense(X: Rows) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.toarray()


def squared_norms(X: Rows) -> np.ndarray:
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    return type(X)((X.data**2, X.indices, X.indptr), shape=X.shape).sum(axis=1)


def _by_feature(Z: Rows, reduce: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Block:
    """Blocks from `reduce`, which takes (rows, 1, p) and (columns, p) and removes the last axis."""
    Z = dense(Z)
    step = max(1, _TERMS_AT_ONCE // max(Z.size, 1))

    def block(X: Rows) -> np.ndarray:
        values = np.empty((X.shape[0], len(Z)))
        for start in range(0, len(values), step):
            values[start : start + step] = reduce(dense(X[start : start + step])[:, None], Z)
        return values

    return block


def _overlap(Z: Rows, minimum: bool = False) -> Block:
    from svmcli.kernels.overlap import overlap

    return overlap(Z, minimum)


@dataclass(frozen=True)
class Dot(Measure):
    """x'z"""

    def against(self, Z: Rows) -> Block:
        if isinstance(Z, np.ndarray):
            return _by_feature(Z, lambda x, z: (x * z).sum(axis=-1))
        return _overlap(Z)

    def diagonal(self, X: Rows) -> np.ndarray:
        return squared_norms(X)


@dataclass(frozen=True)
class Distance(Measure):
    """|x - z|^2"""

    def against(self, Z: Rows) -> Block:
        if isinstance(Z, np.ndarray):
            return _by_feature(Z, lambda x, z: np.square(x - z).sum(axis=-1))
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


@dataclass(frozen=True)
class Jaccard(Measure):
    """shared / (size of x + size of z - shared), and 1 between two empty rows.

    Tanimoto shares x'z of the size x'x; with `minimum`, sum(min(x, z)) of the size sum(x).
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
class Anova(Measure):
    """(sum over features of exp(-gamma (x - z)^2))^degree"""

    gamma: float
    degree: int

    def against(self, Z: Rows) -> Block:
        return _by_feature(
            Z, lambda x, z: np.exp(-self.gamma * np.square(x - z)).sum(axis=-1) ** self.degree
        )

    def diagonal(self, X: Rows) -> np.ndarray:
        return np.full(X.shape[0], np.float64(X.shape[1]) ** self.degree)


@dataclass(frozen=True)
class Bessel(Measure):
    """(J(r) order! (2 / r)^order)^degree, with r = gamma |x - z| and J of the given order."""

    gamma: float
    order: int
    degree: int

    def against(self, Z: Rows) -> Block:
        from scipy.special import jv

        distances = Distance().against(Z)
        # Near 0, where J underflows and the power overflows, use the series in -r^2 / 4.
        series = np.cumprod([1, *(1 / (k * (k + self.order)) for k in range(1, 12))])

        def block(X: Rows) -> np.ndarray:
            r = self.gamma * np.sqrt(distances(X))
            with np.errstate(all="ignore"):
                value = jv(self.order, r) * math.gamma(self.order + 1) * (2 / r) ** self.order
            value[r < 1] = np.polyval(series[::-1], -np.square(r[r < 1]) / 4)
            return value**self.degree

        return block

    def diagonal(self, X: Rows) -> np.ndarray:
        return np.ones(X.shape[0])


@dataclass(frozen=True)
class Spline(Measure):
    """The product over features of 1 + xz (1 + m) - (x + z) m^2 / 2 + m^3 / 3, m = min(x, z)."""

    def against(self, Z: Rows) -> Block:
        return _by_feature(Z, self._product)

    def diagonal(self, X: Rows) -> np.ndarray:
        return self._product(dense(X), dense(X))

    @staticmethod
    def _product(x: np.ndarray, z: np.ndarray) -> np.ndarray:
        m = np.minimum(x, z)
        return (1 + x * z * (1 + m) - m * m * ((x + z) / 2 - m / 3)).prod(axis=-1)
