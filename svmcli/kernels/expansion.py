"""Kernel expansions: weighted sums of kernel values with fixed vectors."""

import sys
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from svmcli.control import Control
from svmcli.kernels.kernel import Kernel, Rows
from svmcli.kernels.shapes import shape

# Which vectors (count,), their weights (m, count), and the outputs (m,) that the sums go to.
Term: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]

# Work is counted in multiply-adds.
_NUMPY_WORK = 5e7
_VALUES_IN_A_CHUNK = 1 << 19
_WORK_IN_A_CHUNK = 2e9
# Rough sums pay from this much work a row. The bound is ten times the largest error, or more.
_ROUGH_FROM = 20_000
_ROUGH_BOUND = 0.01


def _width(X: Rows) -> int:
    return X.shape[1] if isinstance(X, np.ndarray) and X.ndim == 2 else 32


def rows_for_numpy(vectors: Rows, outputs: int) -> int:
    """How many rows numpy can expand before numba would have loaded."""
    work = vectors.shape[0] * (_width(vectors) + min(outputs, 32)) + 1
    return 0 if "numba" in sys.modules else int(_NUMPY_WORK / work)


def linear_sums(X: Rows, weights: np.ndarray) -> np.ndarray:
    """X @ weights.T without BLAS, whose rounding varies with the batch and the threads."""
    return np.einsum("nj,mj->nm", X, weights) if isinstance(X, np.ndarray) else X @ weights.T


def linear_weights(vectors: Rows, terms: list[Term], outputs: int, balanced: bool) -> np.ndarray:
    """The linear kernel's expansions as (outputs, features). `balanced` weights sum to 0."""
    found = np.zeros((outputs, vectors.shape[1]))
    origin = None
    if balanced and isinstance(vectors, np.ndarray) and len(vectors):
        # The rounding in that sum must not be multiplied by a far origin.
        origin = vectors.mean(axis=0)
    for rows, weights, places in terms:
        own = vectors[rows] if origin is None else vectors[rows] - origin
        found[places] += linear_sums(own.T, weights).T
    return found


def single_error(kernel: Kernel, vectors: Rows, terms: list[Term]) -> float:
    """A bound on the error of sums in float32; infinite unless the kernel is a dense `rbf`.

    A kernel value is off by some roundings, more of them far from the vectors' mean. It is large
    only for a row near its vector, so the bound holds for any row.
    """
    if kernel.name != "rbf" or not isinstance(vectors, np.ndarray) or not len(vectors):
        return np.inf
    radii = np.linalg.norm(vectors - vectors.mean(axis=0), axis=1)
    if not 1e-15 < radii.max() < 1e15:
        return np.inf
    roundings = 50 + vectors.shape[1] ** 0.5 + 10 * kernel.settings["gamma"] ** 0.5 * radii
    squares = (np.square(weights * roundings[rows]).sum(axis=1).max() for rows, weights, _ in terms)
    return float(np.sqrt(2 * max(squares)) * np.finfo(np.float32).eps)


def expand(
    kernel: Kernel,
    vectors: Rows,
    terms: list[Term],
    outputs: int,
    X: Rows,
    control: Control,
    dtype: type = np.float64,
) -> np.ndarray:
    """The sums (rows of X, outputs). `vectors` and X are embedded, and both dense or both not."""
    n = X.shape[0]
    count = vectors.shape[0]
    width = _width(X)
    compiled = control.compiled
    if control.rough and sum(len(rows) for rows, _, _ in terms) * (width + 16) >= _ROUGH_FROM:
        compiled = True
        dtype = np.float32 if single_error(kernel, vectors, terms) <= _ROUGH_BOUND else dtype
    if compiled is None:
        compiled = n > rows_for_numpy(vectors, outputs)
    summer = _in_tiles(kernel, vectors, X, dtype) if compiled else _in_numpy(kernel, vectors, X)
    sums = np.zeros((n, outputs))

    def add_chunk(start: int, share: Control) -> None:
        chunk = slice(start, min(start + step, n))
        add = summer(chunk, share)
        part = np.zeros((outputs, chunk.stop - start))
        for rows, weights, places in terms:
            part[places] += add(rows, weights)
        sums[chunk] = part.T

    rows = min(_VALUES_IN_A_CHUNK / max(width, outputs), _WORK_IN_A_CHUNK / (count * width + 1))
    step = 64 * max(1, min(int(rows) // 64, 64))
    if n and count:
        control.map(add_chunk, range(0, n, step))
    return sums


_Summer: TypeAlias = Callable[[slice, Control], Callable[[np.ndarray, np.ndarray], np.ndarray]]


def _in_numpy(kernel: Kernel, vectors: Rows, X: Rows) -> _Summer:
    def summer(chunk: slice, control: Control) -> Callable[..., np.ndarray]:
        with np.errstate(over="ignore", invalid="ignore"):
            raw = kernel.measure.against(X[chunk])(vectors)
            values = shape(np.ascontiguousarray(raw.T), *kernel.form)
        return lambda rows, weights: np.einsum("mr,nr->mn", weights, values.take(rows, axis=1))

    return summer


def _in_tiles(kernel: Kernel, vectors: Rows, X: Rows, dtype: type) -> _Summer:
    from svmcli.kernels.blocks import PackedColumns, Points

    source = Points(kernel.measure, vectors)
    origin = source.origin if dtype == np.float32 else None

    def summer(chunk: slice, control: Control) -> Callable[..., np.ndarray]:
        points = Points(kernel.measure, X[chunk], origin)
        columns = PackedColumns(points, np.arange(chunk.stop - chunk.start), dtype, control)
        return lambda rows, weights: columns.weighted_sums(source, rows, kernel.form, weights)

    return summer
