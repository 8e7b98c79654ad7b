"""The kernel operator on a GPU.

A block of values is one matrix product and one element-wise pass. The GPU holds one copy of the
data, and a few blocks. Work too small to repay a transfer stays on the CPU, as does all of SMO.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np

from svmcli.kernels import heuristics, shapes
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.kernels.expansion import Term
from svmcli.kernels.gpu.device import GpuMatrix, has_true_float32
from svmcli.kernels.gpu.shapes import bessel_function, shaped
from svmcli.kernels.kernel import Kernel, Rows
from svmcli.kernels.operator import ErrorBound, KernelColumns, KernelOperator, Product
from svmcli.kernels.vectors import Bessel, ByFeature, Dot, squared_distances
from svmcli.runtime.control import Control
from svmcli.runtime.deadline import check_deadline

Array = np.ndarray

# The multiply-adds of one call from which it repays the transfers and the launches.
MIN_CALL_WORK = 2e7
# A squared distance below this share of the row's squared norm has lost digits in the matrix
# product, and is computed again from differences.
_NEAR = 2e-3
# float32 is not used if the matrix product puts a typical value off by more roundings than this.
_MAX_FLOAT32_ROUNDINGS = 1000


class GpuOperator(CpuOperator):
    """Computes large blocks and products of dense rows on the GPU.

    The solver's products and blocks use float32 when it asks for that, within this class's own
    error bound. Predictions are always computed in float64.
    """

    def __init__(self, kernel: Kernel, data: Rows, control: Control, device: str = "gpu") -> None:
        super().__init__(kernel, data, control)
        self.matrix = GpuMatrix(data, device)

    def on(self, data: Rows) -> Self:
        other = super().on(data)
        other.matrix.device = self.matrix.device
        return other

    def block(self, rows: Array, cols: KernelColumns = None, dtype: Any = np.float64) -> Array:
        columns = self._columns(cols)
        block = self._gpu_block(rows, columns, dtype, np.float64)
        return super().block(rows, columns, dtype) if block is None else block

    def matvec(
        self, rows: Array, cols: KernelColumns, weights: Array, dtype: Any = np.float64
    ) -> Array:
        columns = self._columns(cols)

        def compute(cupy: Any) -> Array:
            gpu_weights = cupy.asarray(np.ascontiguousarray(weights, np.float64))
            sums = cupy.zeros((len(weights), len(columns)))
            for down, across, values in self._blocks(cupy, rows, columns, dtype):
                sums[:, across] += gpu_weights[:, down] @ values
            return cupy.asnumpy(sums)

        sums = self._run(compute, len(rows) * len(columns))
        return super().matvec(rows, columns, weights, dtype) if sums is None else sums

    def expansion_error(self, terms: list[Term], dtype: Any = np.float32) -> float:
        """Predictions on the GPU have no quicker precision than float64."""
        return np.inf

    def cache_rows(self, dtype: Any, n_uses: int) -> None:
        """Keep no rows: the GPU computes them again."""

    def _products(self, X: Rows, control: Control, dtype: Any) -> Product:
        if self.work(len(self) * len(X)) < MIN_CALL_WORK:
            return super()._products(X, control, dtype)
        return KernelOperator._products(self, X, control, dtype)

    def _fill_square(self, rows: Array | None, block: Array) -> None:
        every = np.arange(len(self)) if rows is None else rows
        square = None
        # Every value comes back to the host, which repays only the work of wide rows.
        if self.work_per_value >= heuristics.MIN_CACHED_WORK:
            square = self._gpu_block(every, self._columns(rows), block.dtype, block.dtype)
        if square is None:
            super()._fill_square(rows, block)
            return
        # SMO can cycle on a matrix that rounding has left unsymmetric.
        np.maximum(square, square.T, out=block[:, : len(every)])
        block[:, len(every) :] = 0

    def _find_error_bound(self) -> ErrorBound:
        """Add to the CPU's bound what a matrix product loses of a squared distance.

        That is some roundings of the squared norms. Laplace's kernel is steep in a small squared
        distance, but those under `_NEAR` of the norm are computed again, as all are in float64.
        """
        bound = super()._find_error_bound()
        code, gamma, _, _ = self.kernel.form
        slope = shapes.largest_slope(code, gamma)
        if not (slope and self.is_dense):
            return bound
        roundings = 3 + self.data.shape[1] ** 0.5 / 2
        if "squared radii" not in self._shared:
            self._shared["squared radii"] = squared_distances(self.data, self._origin())
        # A value is large only for a column within about 1 / slope of the row.
        radii = slope * np.sqrt(self._shared["squared radii"][self.index]) + 1
        lost = roundings * radii * (_NEAR**-0.5 if code == shapes.EXPONENTIAL else 1.5 * radii)
        needs_float64 = bound.needs_float64 or not lost.mean() <= _MAX_FLOAT32_ROUNDINGS
        if needs_float64:
            lost = np.fmin(lost, roundings / _NEAR)
        error_scale = bound.error_scale + lost
        return ErrorBound(bound.norms, error_scale, float(error_scale.mean()), needs_float64)

    def _origin(self) -> Array:
        """Return the mean row. Distances lose the fewest digits around it."""
        return self._points.origin(with_bits=False)

    def _run(self, compute: Callable[[Any], Array], n_values: int) -> Array | None:
        """Return `compute(cupy)`, or None if the CPU is to do the work."""
        is_small = not n_values or self.work(n_values) < MIN_CALL_WORK
        return None if is_small else self.matrix.run(compute)

    def _gpu_block(self, rows: Array, columns: Self, dtype: Any, precision: Any) -> Array | None:
        """Return K[rows, columns] as `dtype`, from values that are computed in `precision`."""

        def compute(cupy: Any) -> Array:
            block = np.empty((len(rows), len(columns)), dtype)
            for down, across, values in self._blocks(cupy, rows, columns, precision):
                block[down, across] = cupy.asnumpy(values.astype(dtype, copy=False))
            return block

        return self._run(compute, len(rows) * len(columns))

    def _blocks(
        self, cupy: Any, rows: Array, columns: Self, dtype: Any
    ) -> Iterator[tuple[slice, slice, Any]]:
        """Yield ranges of the rows and of the columns, with their part of K in float64 on the GPU.

        The values are computed in the precision `dtype`.
        """
        if not (self.is_dense and has_true_float32(cupy)):
            dtype = np.float64
        width = self.data.shape[1]
        n_values = self.matrix.block_values
        if isinstance(self.kernel.measure, ByFeature):
            n_values = max(1, n_values // width)
        row_step = max(1, min(len(rows), int(n_values**0.5), n_values // width))
        column_step = max(1, n_values // max(row_step, 4 * width))
        row_index = cupy.asarray(self.index[rows])
        column_index = cupy.asarray(columns.index)
        starts = product(range(0, len(rows), row_step), range(0, len(columns), column_step))
        for first_row, first_column in starts:
            check_deadline(self.control)
            down = slice(first_row, first_row + row_step)
            across = slice(first_column, first_column + column_step)
            X = self.matrix.uploaded(cupy)[row_index[down]]
            Z = columns.matrix.uploaded(cupy)[column_index[across]]
            yield down, across, shaped(cupy, self._raw_values(cupy, X, Z, dtype), self.kernel.form)

    def _raw_values(self, cupy: Any, X: Any, Z: Any, dtype: Any) -> Any:
        """Return the measure's values between two sets of rows on the GPU."""
        measure = self.kernel.measure
        if isinstance(measure, ByFeature):
            return measure.combine(X[:, None], Z)
        if isinstance(measure, Dot):
            return X.astype(dtype, copy=False) @ Z.astype(dtype, copy=False).T
        n_plain = X.shape[1] - measure.n_warps
        distances = self._squared_distances(cupy, X[:, :n_plain], Z[:, :n_plain], dtype)
        for warp in range(n_plain, X.shape[1]):
            distances += np.abs(X[:, warp, None] - Z[:, warp]).astype(dtype, copy=False)
        if isinstance(measure, Bessel):
            return measure.of_distances(distances, cupy, partial(bessel_function, cupy))
        return distances

    def _squared_distances(self, cupy: Any, X: Any, Z: Any, dtype: Any) -> Any:
        """Return |x - z|^2, as the dot product of (-2 x, |x|^2, 1) and (z, 1, |z|^2)."""
        origin = cupy.asarray(self._origin()[: X.shape[1]])
        x, x_norms, x_ones = _centered(cupy, X, origin)
        z, z_norms, z_ones = _centered(cupy, Z, origin)
        left = cupy.concatenate([-2 * x, x_norms, x_ones], axis=1).astype(dtype, copy=False)
        right = cupy.concatenate([z, z_ones, z_norms], axis=1).astype(dtype, copy=False)
        distances = left @ right.T
        if dtype == np.float64 or self.kernel.form[0] == shapes.EXPONENTIAL:
            # A product that has overflowed is NaN, and is computed again too.
            near_rows, near_columns = cupy.nonzero(~(distances >= (_NEAR * x_norms).astype(dtype)))
            step = max(1, self.matrix.block_values // (4 * X.shape[1]))
            for start in range(0, len(near_rows), step):
                i = near_rows[start : start + step]
                j = near_columns[start : start + step]
                distances[i, j] = np.square(X[i] - Z[j]).sum(axis=1).astype(dtype)
        return distances


def _centered(cupy: Any, X: Any, origin: Any) -> tuple[Any, Any, Any]:
    """Return rows less the origin, and as columns their squared norms and ones."""
    centered = X - origin
    return centered, np.square(centered).sum(axis=1, keepdims=True), cupy.ones((len(X), 1))
