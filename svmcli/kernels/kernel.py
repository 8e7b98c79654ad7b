"""What a kernel is: a measure between two rows, then an element-wise shape.

Kernels that share a measure share its values, whatever their gamma, coef0 or degree.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from svmcli.kernels.shapes import IDENTITY

# A dense array, a sparse CSR array, or a one-dimensional array of strings: one entry a row.
Rows: TypeAlias = Any
Block: TypeAlias = Callable[[Rows], np.ndarray]
Form: TypeAlias = tuple[int, float, float, int]


@dataclass(frozen=True)
class Measure:
    """A symmetric function of two rows. Equal measures give equal values."""

    def embed(self, X: Rows) -> Rows:
        """The form in which the other methods take rows; it can be indexed by row numbers."""
        return X

    def against(self, Z: Rows) -> Block:
        """A function from rows X to their float64 values (len(X), len(Z)) with the rows Z."""
        raise NotImplementedError

    def diagonal(self, X: Rows) -> np.ndarray:
        """Each row's value with itself."""
        rows = (X[i : i + 1] for i in range(X.shape[0]))
        return np.array([self.against(row)(row)[0, 0] for row in rows])

    def keep(self, X: Rows, support: np.ndarray) -> Rows:
        """What a model stores of its support vectors."""
        return X[support]

    def recall(self, vectors: Rows) -> Rows:
        """Stored support vectors, embedded."""
        return self.embed(vectors)


@dataclass(frozen=True)
class Normalized(Measure):
    """k(x, z) / sqrt(k(x, x) k(z, z)), and 0 for a row that has nothing to compare."""

    plain: Measure

    def embed(self, X: Rows) -> Rows:
        rows = self.plain.embed(X)
        sizes = np.sqrt(self.plain.diagonal(rows))
        return Labelled(rows, np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0))

    def against(self, Z: Rows) -> Block:
        block = self.plain.against(Z.rows)
        return lambda X: block(X.rows) * np.outer(X.labels, Z.labels)

    def diagonal(self, X: Rows) -> np.ndarray:
        return (X.labels > 0).astype(float)


@dataclass(frozen=True)
class Labelled:
    """Embedded rows with one number each, which follows them through indexing."""

    rows: Rows
    labels: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.labels.shape

    def __getitem__(self, index: Any) -> "Labelled":
        return Labelled(self.rows[index], self.labels[index])


@dataclass(frozen=True)
class Kernel:
    """A kernel with every setting resolved. `form` is the arguments of `shapes.shape`."""

    name: str
    settings: Mapping[str, Any] = field(hash=False)
    measure: Measure
    form: Form


@dataclass(frozen=True)
class KernelType:
    """One entry of the table of kernels.

    defaults: the settings that apply to it.
    measure: makes the measure from the resolved settings.
    takes: "vector", "string", "molecule" or "precomputed".
    definite: whether it is positive semi-definite, which the low-rank solver needs.
    """

    summary: str
    measure: Callable[[Mapping[str, Any]], Measure]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    shape: int = IDENTITY
    takes: str = "vector"
    definite: bool = True
