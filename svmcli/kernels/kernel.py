"""What a kernel is: a measure between two rows, followed by an element-wise function, its shape.

The rbf kernel, for one, is the squared distance followed by exp(-gamma x). Kernels that share a
measure share its raw values, whatever their gamma, coef0 or degree.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from svmcli.kernels.shapes import IDENTITY

# A dense array, a sparse CSR array, or a one-dimensional array of strings, with one entry a row.
Rows: TypeAlias = Any
# A function from rows to their float64 values (rows, columns) with some fixed columns.
Block: TypeAlias = Callable[[Rows], np.ndarray]
# The arguments of `shapes.shape` after the values: (code, gamma, coef0, degree).
Form: TypeAlias = tuple[int, float, float, int]

# The form that leaves a measure's values as they are.
RAW: Form = (IDENTITY, 0.0, 0.0, 0)


@dataclass(frozen=True)
class Measure:
    """A symmetric function of two rows. Measures that compare equal give equal values."""

    @property
    def n_warps(self) -> int:
        """The number of features that `Distance` compares by their absolute difference."""
        return 0

    def embed(self, X: Rows) -> Rows:
        """Convert rows to the form that the other methods take, which row numbers can index."""
        return X

    def against(self, Z: Rows) -> Block:
        """Return a function from rows X to their float64 values (len(X), len(Z)) with Z."""
        raise NotImplementedError

    def diagonal(self, X: Rows) -> np.ndarray:
        """Return each row's value with itself."""
        rows = (X[i : i + 1] for i in range(X.shape[0]))
        return np.array([self.against(row)(row)[0, 0] for row in rows])

    def keep(self, X: Rows, support: np.ndarray) -> Rows:
        """Return what a model stores of its support vectors, which are X[support]."""
        return X[support]

    def recall(self, vectors: Rows) -> Rows:
        """Embed the support vectors that `keep` returned."""
        return self.embed(vectors)


@dataclass(frozen=True)
class Normalized(Measure):
    """The cosine k(x, z) / sqrt(k(x, x) k(z, z)), or 0 for a row that has nothing to compare."""

    plain: Measure

    def embed(self, X: Rows) -> Rows:
        rows = self.plain.embed(X)
        norms = np.sqrt(self.plain.diagonal(rows))
        return _ScaledRows(rows, np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0))

    def against(self, Z: Rows) -> Block:
        block = self.plain.against(Z.rows)
        return lambda X: block(X.rows) * np.outer(X.factors, Z.factors)

    def diagonal(self, X: Rows) -> np.ndarray:
        return (X.factors > 0).astype(float)


@dataclass(frozen=True)
class _ScaledRows:
    """Embedded rows with a factor for each, which follows them through indexing."""

    rows: Rows
    factors: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.factors.shape

    def __getitem__(self, index: Any) -> "_ScaledRows":
        return _ScaledRows(self.rows[index], self.factors[index])


@dataclass(frozen=True)
class Kernel:
    """A kernel with every setting resolved to a number."""

    name: str
    settings: Mapping[str, Any] = field(hash=False)
    measure: Measure
    form: Form


@dataclass(frozen=True)
class KernelType:
    """One entry of the table of kernels.

    measure: makes the measure from the resolved settings.
    defaults: the settings that apply to it, with their defaults.
    shape: the code of its element-wise function.
    takes: what its rows are: "vector", "string", "molecule" or "precomputed".
    definite: whether it is positive semi-definite, which the Newton steps need.
    gamma_power: the power to which a gamma rule's result is raised. A rule gives the inverse of a
        squared distance, so this is 0.5 where gamma multiplies the distance itself.
    """

    summary: str
    measure: Callable[[Mapping[str, Any]], Measure]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    shape: int = IDENTITY
    takes: str = "vector"
    definite: bool = True
    gamma_power: float = 1.0
