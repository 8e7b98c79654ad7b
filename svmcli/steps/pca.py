"""The steps that replace columns by their principal components."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import NUMBER, SPARSE, Columns, spans
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import FeatureOrigin, Step, TidyRow, joint_columns, require_time

# A full SVD cannot be interrupted, and takes a second or more once the rows and the columns both
# exceed this. Lanczos iteration is then faster, if few enough components are wanted.
_MAX_DIRECT_RANK = 1000
_MIN_RANK_PER_COMPONENT = 10
# A component with less than this share of the first one's spread is not whitened.
_MIN_SDEV_SHARE = 1e-7
# Cells that are factorized between two checks of the time.
_QR_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Pca(Step):
    """Replace columns by their principal components; it neither centers nor scales them first.

    loadings: (columns, outputs); each component's largest loading is positive.
    sdev: (outputs,) the singular values over sqrt(n - 1).
    """

    name = "pca"
    takes: ClassVar[tuple[str, ...]] = (NUMBER, SPARSE)
    settings: ClassVar = {"num_comp": Setting(int, 5, "The most components to keep", 1)}

    outputs: list[str]
    loadings: np.ndarray
    sdev: np.ndarray

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        matrix = data.complete_matrix(columns)
        count = min(settings.num_comp, *matrix.shape)
        singular, vectors = _right_singular(matrix, count, control)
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
        rows: list[TidyRow] = []
        for output, sdev, loadings in zip(self.outputs, self.sdev, self.loadings.T, strict=True):
            pairs = zip(self.columns, loadings.tolist(), strict=True)
            rows.append((output, "sdev", float(sdev)))
            rows += [(name, f"in {output}", loading) for name, loading in pairs]
        return rows

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        return dict.fromkeys(
            self.outputs, FeatureOrigin(joint_columns(origins[n] for n in self.columns))
        )


@dataclass(frozen=True, eq=False)
class Whiten(Pca):
    """Replace numbers by their centered principal components, each scaled to variance 1.

    Components that hold nothing but rounding are left out.
    """

    name = "whiten"
    takes = (NUMBER,)
    settings: ClassVar = {"num_comp": Setting(int, 20, "The most components to keep", 1)}

    center: np.ndarray

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        center = data.complete_matrix(columns).mean(axis=0)
        centered = data.with_numbers(columns, data.values(columns) - center[:, None])
        pca = Pca.learn(centered, columns, control, settings)
        count = max(1, int(np.count_nonzero(pca.sdev > _MIN_SDEV_SHARE * pca.sdev[0])))
        sdev = pca.sdev[:count]
        loadings = pca.loadings[:, :count] / np.where(sdev > 0, sdev, 1)
        return cls(columns, pca.outputs[:count], loadings, sdev, center)

    def apply(self, data: Columns, control: Control) -> Columns:
        centered = data.values(self.columns) - self.center[:, None]
        return super().apply(data.with_numbers(self.columns, centered), control)

    def scaled_outputs(self) -> list[str]:
        return self.outputs


def _right_singular(matrix: Any, count: int, control: Control) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` largest singular values or more, unordered, and (columns, k) vectors."""
    is_dense = isinstance(matrix, np.ndarray)
    size = np.abs(matrix if is_dense else matrix.data).max(initial=0)
    if is_dense:
        iterate = min(matrix.shape) > max(_MAX_DIRECT_RANK, _MIN_RANK_PER_COMPONENT * count)
    else:
        iterate = min(matrix.shape) > 2 * count
    with serial_blas():
        if iterate and size > 0:
            return _by_lanczos(matrix, count, size, control)
        triangle = _qr_triangle(matrix if is_dense else matrix.toarray(), control)
        _, singular, vectors = np.linalg.svd(triangle, full_matrices=False)
    return singular, vectors.T


def _by_lanczos(
    matrix: Any, count: int, size: float, control: Control
) -> tuple[np.ndarray, np.ndarray]:
    """Use ARPACK, on the matrix divided by its largest `size` so that squares stay finite."""
    from scipy.sparse.linalg import LinearOperator, svds

    def product(factor: Any, vectors: np.ndarray) -> np.ndarray:
        require_time(control)
        return factor @ vectors / size

    forward = partial(product, matrix)
    backward = partial(product, matrix.T)
    operator = LinearOperator(matrix.shape, forward, backward, forward, float, backward)
    start = np.random.default_rng(0).normal(size=min(matrix.shape))
    _, singular, vectors = svds(operator, count, v0=start)
    return singular * size, vectors.T


def _qr_triangle(matrix: np.ndarray, control: Control) -> np.ndarray:
    """Return a tall matrix's R factor, which has the same singular values and right vectors."""
    n_rows, width = matrix.shape
    if n_rows <= width:
        return matrix
    triangle: Any = np.empty((0, width))
    for rows in spans(n_rows, max(_QR_BLOCK_CELLS // width, 4 * width)):
        require_time(control)
        triangle = np.linalg.qr(np.vstack([triangle, matrix[rows]]), mode="r")
    return triangle
