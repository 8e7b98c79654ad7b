"""Principal components."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.blas import serial_blas
from svmcli.control import Control
from svmcli.steps.columns import NUMBER, SPARSE, Columns
from svmcli.steps.setting import Setting
from svmcli.steps.step import FeatureOrigin, Step, TidyRow, joint_columns


@dataclass(frozen=True, eq=False)
class Pca(Step):
    """Replace columns by their principal components; it neither centres nor scales them first.

    loadings: (columns, outputs); each component's largest loading is positive.
    sdev: (outputs,) the singular values over sqrt(n - 1).
    """

    name = "pca"
    takes = (NUMBER, SPARSE)
    settings: ClassVar = {"num_comp": Setting(int, 5, "The most components to keep", 1)}
    saved: ClassVar = {"outputs": "outputs", "loadings": "loadings", "sdev": "sdev"}

    outputs: list[str]
    loadings: np.ndarray
    sdev: np.ndarray

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        matrix = data.complete_matrix(columns)
        count = min(settings.num_comp, *matrix.shape)
        singular, vectors = _right_singular(matrix, count)
        order = np.argsort(-singular, kind="stable")[:count]
        loadings = np.ascontiguousarray(vectors[:, order])
        loadings *= np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(count)])
        outputs = data.fresh_names([f"PC{number + 1}" for number in range(count)])
        return cls(columns, outputs, loadings, singular[order] / max(matrix.shape[0] - 1, 1) ** 0.5)

    def apply(self, data: Columns, control: Control) -> Columns:
        with serial_blas():
            scores = data.matrix(self.columns) @ self.loadings
        return data.without(self.columns).with_numbers(self.outputs, np.ascontiguousarray(scores.T))

    def tidy(self) -> list[TidyRow]:
        found: list[TidyRow] = []
        for output, sdev, loadings in zip(self.outputs, self.sdev, self.loadings.T, strict=True):
            pairs = zip(self.columns, loadings.tolist(), strict=True)
            found += [(output, "sdev", float(sdev)), *((n, f"in {output}", x) for n, x in pairs)]
        return found

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        return dict.fromkeys(
            self.outputs, FeatureOrigin(joint_columns(origins[n] for n in self.columns))
        )


def _right_singular(matrix: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest singular values or more, unordered, and their (columns, k) vectors."""
    rows, width = matrix.shape
    if not isinstance(matrix, np.ndarray):
        if 2 * count < min(rows, width) and matrix.count_nonzero():
            from scipy.sparse.linalg import svds

            start = np.random.default_rng(0).normal(size=min(rows, width))
            with serial_blas():
                _, singular, vectors = svds(matrix, count, v0=start)
            return singular, vectors.T
        matrix = matrix.toarray()
    with serial_blas():
        triangle = np.linalg.qr(matrix, mode="r") if rows > width else matrix
        _, singular, vectors = np.linalg.svd(triangle, full_matrices=False)
    return singular, vectors.T
