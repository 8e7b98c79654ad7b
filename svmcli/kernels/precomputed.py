"""The measure whose values the user supplies."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmcli.kernels.kernel import Block, Measure, Rows
from svmcli.kernels.vectors import dense


@dataclass(frozen=True)
class _Numbered:
    """Some rows of `matrix`, by number. A training row's number is also its column."""

    matrix: np.ndarray
    numbers: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape

    def __getitem__(self, index: Any) -> "_Numbered":
        return _Numbered(self.matrix, self.numbers[index])


@dataclass(frozen=True)
class Precomputed(Measure):
    """Each row holds its kernel value with every training row. A model keeps only row numbers."""

    def embed(self, X: Rows) -> Rows:
        return _Numbered(dense(X), np.arange(X.shape[0]))

    def against(self, Z: Rows) -> Block:
        return lambda X: Z.matrix[np.ix_(Z.numbers, X.numbers)].T

    def diagonal(self, X: Rows) -> np.ndarray:
        return X.matrix[X.numbers, X.numbers]

    def keep(self, X: Rows, support: np.ndarray) -> Rows:
        return support[:, None].astype(float)

    def recall(self, vectors: Rows) -> Rows:
        return _Numbered(vectors, vectors[:, 0].astype(np.intp))
