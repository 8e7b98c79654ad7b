"""The kernel operator on a GPU.

A block of values is one matrix product and one element-wise pass. Work too small to repay a
transfer stays on the CPU, as does all of SMO.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from svmcli.kernels import heuristics, shapes
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.kernels.expansion import Term
from svmcli.kernels.gpu import device as card
from svmcli.kernels.gpu.device import CardArrays
from svmcli.kernels.gpu.shapes import bessel_function, shaped
from svmcli.kernels.kernel import Kernel, Rows
from svmcli.kernels.operator import Columns, ErrorBound
from svmcli.kernels.vectors import Bessel, ByFeature, Distance, Dot, squared_distances
from svmcli.runtime.control import Control
from svmcli.runtime.deadline import check_deadline

Array = np.ndarray

# A squared distance below this share of the row's squared norm has lost digits in the matrix
# product, and is computed again from differences.
_NEAR = 2e-3
# float32 is not used if the matrix product puts a typical value off by more roundings than this.
_MAX_FLOAT32_ROUNDINGS = 1000
# From this work for a value, the card reads a kept row sooner than it computes the row again.
MIN_KEPT_WORK = 300
# The share of the card's free memory that the kept rows of one operator may take.
_KEPT_SHARE = 0.25


class GpuOperator(CpuOperator):
    """Computes large blocks and products of dense rows on the GPU.

    The solver's products and blocks use float32 when it asks for that, within this class's own
    error bound. Predictions are always computed in float64.

    device: "auto" goes on with the CPU if the card cannot hold the rows, and "gpu" fails.
    """

    _own_arrays: CardArrays
    # The precision in which raw values are kept on the card, if they are.
    _kept_dtype: Any

    def __init__(
        self,
        kernel: Kernel,
        data: Rows,
        control: Control,
        device: str = "gpu",
        resident: CardArrays | None = None,
    ) -> None:
        super().__init__(kernel, data, control)
        self.device = device
        self._resident = CardArrays() if resident is None else resident
        # Distances do not depend on the origin, and lose the fewest digits around the mean.
        self._origin = data.mean(axis=0) if len(data) else np.zeros(data.shape[1])

    def on(self, data: Rows) -> Self:
        other = super().on(data)
        other._origin = self._origin
        other.device = self.device
        return other

    def block(self, rows: Array, cols: Columns = None, dtype: Any = np.float64) -> Array:
        columns = self._columns(cols)

        def compute(xp: Any, max_values: int) -> Array:
            block = np.empty((len(rows), len(columns)), dtype)
            for part, values in self.card_blocks(xp, rows, columns, max_values):
                block[part] = xp.asnumpy(values.astype(dtype, copy=False))
            return block

        block = self._try_card(compute, len(rows) * len(columns))
        return super().block(rows, columns, dtype) if block is None else block

    def matvec(self, rows: Array, cols: Columns, weights: Array, dtype: Any = np.float64) -> Array:
        columns = self._columns(cols)

        def compute(xp: Any, max_values: int) -> Array:
            card_weights = xp.asarray(np.ascontiguousarray(weights, np.float64))
            sums = xp.zeros((len(weights), len(columns)))
            for part, values in self.card_blocks(xp, rows, columns, max_values, dtype):
                sums += card_weights[:, part] @ values
            return xp.asnumpy(sums)

        sums = self._try_card(compute, len(rows) * len(columns))
        return super().matvec(rows, columns, weights, dtype) if sums is None else sums

    def expand(
        self, X: Rows, terms: list[Term], n_outputs: int, control: Control, dtype: Any = np.float64
    ) -> Array:
        n_vectors = sum(len(rows) for rows, _, _ in terms)
        if self.work(n_vectors * len(X)) < card.MIN_CALL_WORK * len(terms):
            return super().expand(X, terms, n_outputs, control, dtype)
        source = self.take(np.arange(len(self)), replace(control, deadline=None))
        sums = np.zeros((n_outputs, len(X)))
        step = max(1, card.MAX_BLOCK_VALUES // max(X.shape[1], n_outputs, 256))
        for start in range(0, len(X), step):
            columns = source.on(X[start : start + step])
            for rows, weights, outputs in terms:
                sums[outputs, start : start + step] += source.matvec(rows, columns, weights)
        return sums.T

    def expansion_error(self, terms: list[Term], dtype: Any = np.float32) -> float:
        """Predictions on the card have no quicker precision."""
        return np.inf

    def cache_rows(self, dtype: Any, n_uses: int) -> None:
        """Keep raw values on the card for all the candidates, if they are costly and all fit."""
        work = self.data.shape[1] if self.is_dense else self.work_per_value
        xp, _ = card.find_gpu()
        if xp is None or work < MIN_KEPT_WORK or n_uses * self.n_kernels == 1:
            return
        dtype = self._precision(dtype)
        if self._kept_dtype is dtype:
            return
        free_bytes, _ = xp.cuda.Device().mem_info
        fits = len(self) ** 2 * np.dtype(dtype).itemsize <= _KEPT_SHARE * free_bytes
        self._kept_dtype = dtype if fits else None
        self._own_arrays = CardArrays()

    def card_blocks(
        self, xp: Any, rows: Array, columns: "GpuOperator", max_values: int, dtype: Any = np.float64
    ) -> Iterator[tuple[slice, Any]]:
        """Yield K[rows, columns] on the card in float64, a range of the rows at a time.

        The values are computed in the precision `dtype`.
        """
        dtype = self._precision(dtype)
        wanted = self._positions_of(columns) if self._kept_dtype is dtype else None
        if isinstance(wanted, np.ndarray):
            wanted = xp.asarray(wanted)
        width = self.data.shape[1]
        row_values = max(len(columns if wanted is None else self), width)
        if isinstance(self.kernel.measure, ByFeature):
            row_values *= width
        step = max(1, max_values // row_values)
        index = xp.asarray(self.index[rows])
        for start in range(0, len(rows), step):
            check_deadline(self.control)
            part = slice(start, start + step)
            if wanted is None:
                raw = self._raw_values(xp, index[part], columns, dtype, max_values)
            else:
                raw = self._kept_rows(xp, rows[part], max_values)[:, wanted]
            yield part, shaped(xp, raw, self.kernel.form)

    def _fill_square(self, rows: Array | None, block: Array) -> None:
        every = np.arange(len(self)) if rows is None else rows
        n = len(every)

        def compute(xp: Any, max_values: int) -> Array:
            parts = self.card_blocks(xp, every, self._columns(rows), max_values, block.dtype)
            square = xp.concatenate([values.astype(block.dtype) for _, values in parts], axis=0)
            # SMO can cycle on a matrix that rounding has left unsymmetric.
            return xp.asnumpy(xp.maximum(square, square.T))

        # Every value comes back to the host, which repays only the work of wide rows.
        is_wide = self.work_per_value >= heuristics.MIN_CACHED_WORK
        square = self._try_card(compute, n * n) if is_wide else None
        if square is None:
            super()._fill_square(rows, block)
        else:
            block[:, :n] = square
            block[:, n:] = 0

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
            self._shared["squared radii"] = squared_distances(self.data, self._origin)
        # A value is large only for a column within about 1 / slope of the row.
        radii = slope * np.sqrt(self._shared["squared radii"][self.index]) + 1
        lost = roundings * radii * (_NEAR**-0.5 if code == shapes.EXPONENTIAL else 1.5 * radii)
        needs_float64 = bound.needs_float64 or not lost.mean() <= _MAX_FLOAT32_ROUNDINGS
        if needs_float64:
            lost = np.fmin(lost, roundings / _NEAR)
        error_scale = bound.error_scale + lost
        return ErrorBound(bound.norms, error_scale, float(error_scale.mean()), needs_float64)

    def _forget_rows(self) -> None:
        super()._forget_rows()
        self._own_arrays = CardArrays()
        self._kept_dtype = None

    def _precision(self, dtype: Any) -> type:
        """Return the precision in which the card computes values that are wanted in `dtype`."""
        is_single = dtype == np.float32 and self.is_dense and card.has_true_float32()
        return np.float32 if is_single else np.float64

    def _try_card(self, compute: Callable[[Any, int], Array], n_values: int) -> Array | None:
        """Return `compute(cupy, values in a block)`, or None if the CPU is to do the work."""
        is_small = not n_values or self.work(n_values) < card.MIN_CALL_WORK
        if is_small or "card is full" in self._shared:
            return None

        def attempt(xp: Any, max_values: int) -> Array:
            if max_values < card.MAX_BLOCK_VALUES:  # The memory has run out.
                self._kept_dtype = None
                self._own_arrays.clear()
            return compute(xp, max_values)

        what = "{:,} rows of {:,} columns".format(*self.data.shape)
        result = card.on_card(attempt, self.device, what)
        if result is None:
            self._shared["card is full"] = True
        return result

    def _kept_rows(self, xp: Any, rows: Array, max_values: int) -> Any:
        """Return the raw values of these rows with all rows, computing each row only once."""
        n = len(self)
        dtype = self._kept_dtype
        raw, is_known = self._own_arrays.kept(
            "raw values", lambda: (xp.empty((n, n), dtype), np.zeros(n, bool))
        )
        missing = np.unique(rows[~is_known[rows]])
        if len(missing):
            index = xp.asarray(self.index[missing])
            raw[xp.asarray(missing)] = self._raw_values(xp, index, self, dtype, max_values)
            is_known[missing] = True
        return raw[xp.asarray(rows)]

    def _raw_values(
        self, xp: Any, index: Any, columns: "GpuOperator", dtype: Any, max_values: int
    ) -> Any:
        """Return the measure's values between the rows data[index] and the columns."""
        measure = self.kernel.measure
        X = self._matrix(xp)[index]
        Z = columns._column_factor(xp, dtype)
        if isinstance(measure, ByFeature):
            return measure.combine(X[:, None], Z)
        if isinstance(measure, Dot):
            return X.astype(dtype, copy=False) @ Z.T
        # |x - z|^2 is the dot product of (-2 x, |x|^2, 1) and (z, 1, |z|^2).
        centered, norms, ones = self._centered(xp, X)
        distances = xp.concatenate([-2 * centered, norms, ones], axis=1).astype(dtype) @ Z.T
        if dtype == np.float64 or self.kernel.form[0] == shapes.EXPONENTIAL:
            near_rows, near_columns = xp.nonzero(distances < (_NEAR * norms).astype(dtype))
            step = max(1, max_values // X.shape[1])
            for start in range(0, len(near_rows), step):
                i = near_rows[start : start + step]
                j = near_columns[start : start + step]
                differences = X[i] - columns._matrix(xp)[columns._card_index(xp)[j]]
                distances[i, j] = (differences * differences).sum(axis=1).astype(dtype)
        if isinstance(measure, Bessel):
            return measure.of_distances(distances, xp, partial(bessel_function, xp))
        return distances

    def _centered(self, xp: Any, X: Any) -> tuple[Any, Any, Any]:
        """Return rows less the origin, and as columns their squared norms and ones."""
        centered = X - self._own_arrays.kept("origin", lambda: xp.asarray(self._origin))
        return centered, (centered * centered).sum(axis=1, keepdims=True), xp.ones((len(X), 1))

    def _matrix(self, xp: Any) -> Any:
        """Return the data on the card. It is copied once, for all operators that share it."""
        return self._resident.kept(
            "data", lambda: xp.asarray(np.ascontiguousarray(self.data, np.float64))
        )

    def _card_index(self, xp: Any) -> Any:
        return self._own_arrays.kept("index", lambda: xp.asarray(self.index))

    def _column_factor(self, xp: Any, dtype: Any) -> Any:
        """Return this operator's rows on the card, as the right factor of the matrix product."""

        def make() -> Any:
            Z = self._matrix(xp)[self._card_index(xp)]
            if isinstance(self.kernel.measure, Distance | Bessel):
                centered, norms, ones = self._centered(xp, Z)
                Z = xp.concatenate([centered, ones, norms], axis=1)
            return Z.astype(dtype, copy=False)

        return self._own_arrays.kept(np.dtype(dtype).name, make)
