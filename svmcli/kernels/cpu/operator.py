"""The kernel operator on the CPU: SIMD tiles, a row cache, and numpy for small predictions.

Importing this file does not load numba, because a small prediction takes less time than that.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from svmcli.kernels import heuristics
from svmcli.kernels.cpu.points import Points
from svmcli.kernels.expansion import Term
from svmcli.kernels.kernel import RAW, Kernel, Rows
from svmcli.kernels.operator import MAX_FLOAT32_SIZE, KernelColumns, KernelOperator, Product
from svmcli.kernels.padding import PAD, aligned, padded
from svmcli.kernels.shapes import largest_slope, shape
from svmcli.runtime.control import Control
from svmcli.runtime.deadline import obeying

if TYPE_CHECKING:
    from svmcli.kernels.cpu.blocks import PackedColumns
    from svmcli.kernels.cpu.fixed_point import FixedPoints

Array = np.ndarray


class CpuOperator(KernelOperator):
    """Computes kernel values on the control's threads, whose number never changes a bit of them.

    Nor does the memory budget: a value is the same whether it is computed or read from the cache.
    """

    _packings: dict[tuple[Any, bool], PackedColumns]
    _cache: RowCache | None
    # The index of the operator that this one was taken from, and the rows that were taken.
    _taken_from: tuple[Array, Array] | None

    def __init__(self, kernel: Kernel, data: Rows, control: Control) -> None:
        super().__init__(kernel, data, control)
        self._points = Points(kernel.measure, data, self.is_dense)

    @property
    def work_per_value(self) -> int:
        return self._points.work_per_value

    def take(self, rows: Array, control: Control | None = None, n_kernels: int = 1) -> Self:
        part = super().take(rows, control, n_kernels)
        part._taken_from = self.index, rows
        return part

    def on(self, data: Rows) -> Self:
        other = super().on(data)
        other._points = self._points.alike(data)
        return other

    def block(self, rows: Array, cols: KernelColumns = None, dtype: Any = np.float64) -> Array:
        columns = self._columns(cols)
        packed = self._packed(columns, dtype)
        block = aligned((len(rows), packed.size), dtype)
        places = np.arange(len(rows))
        packed.fill(self._points, self.index[rows], self.kernel.form, block, places, self.control)
        return block[:, : len(columns)]

    def matvec(
        self, rows: Array, cols: KernelColumns, weights: Array, dtype: Any = np.float64
    ) -> Array:
        columns = self._columns(cols)
        cache = self._cache
        if cache is not None and cache.values.dtype == dtype:
            wanted = self._positions_of(columns)
            if wanted is not None and self._cache_pays(cache, rows, len(columns)):
                return self._matvec_from_cache(cache, rows, weights)[:, wanted]
        packed = self._packed(columns, dtype)
        form = self.kernel.form
        return packed.weighted_sums(self._points, self.index[rows], form, weights, self.control)

    def cache_rows(self, dtype: Any, n_uses: int) -> None:
        least = heuristics.MIN_CACHED_WORK_OF_ALL_USES / (n_uses * self.n_kernels)
        if self.work_per_value < max(least, heuristics.MIN_CACHED_WORK):
            return
        if self._cache is None or self._cache.values.dtype != dtype:
            self._cache = None
            size = padded(len(self))
            room = heuristics.CACHE_SHARE * self.control.budget / (size * np.dtype(dtype).itemsize)
            n_slots = min(int(room) // PAD * PAD, size)
            if n_slots:
                self._cache = RowCache(self._packed(self, dtype), n_slots, self.control)

    def compiled_rows(self, dtype: Any) -> tuple[Array, tuple[int, int]] | None:
        points = self._points
        if not self.is_dense or points.measure.n_warps:
            return None
        return points.matrix(dtype, points.has_bits), points.tile_measure(dtype, points.has_bits)

    def lazy_block(self, rows: Array, dtype: Any) -> tuple[Array, Any] | None:
        compiled = self.compiled_rows(dtype)
        if compiled is None:
            return None
        X, measure = compiled
        columns = self.take(rows)
        panels = self._packed(columns, dtype).panels(self.control)
        self._whole_block = None
        block = self.scratch("block", (len(rows), padded(len(rows))), dtype)
        np.fill_diagonal(block, columns.diagonal())
        is_known = np.zeros(len(rows), np.uint8)
        return block, (X, columns.index, panels, measure, self.kernel.form, is_known)

    def _products(self, X: Rows, control: Control, dtype: Any) -> Product:
        if dtype is None:
            return self._numpy_products(X, control)
        if dtype == np.int16:
            return self._fixed_point_products(X, control)
        return self._tile_products(dtype, X, control)

    def expansion_error(self, terms: list[Term], dtype: Any = np.float32) -> float:
        """Return a bound for the distance kernels on dense rows, and infinity for the others.

        A kernel value is off by some roundings, and by more far from the vectors' mean. It is
        large only for a row near its vector, so the bound holds for any row.
        """
        slope = largest_slope(*self.kernel.form[:2])
        if not (slope and self.is_dense and len(self)):
            return np.inf
        radii = self._points.radii[self.index]
        if not all(1 / MAX_FLOAT32_SIZE < size < MAX_FLOAT32_SIZE for size in (radii.max(), slope)):
            return np.inf
        roundings = 50 + self.data.shape[1] ** 0.5 + 10 * slope * radii
        squared_error = max(
            np.square(weights * roundings[rows]).sum(axis=1).max() for rows, weights, _ in terms
        )
        error = float(np.sqrt(2 * squared_error) * np.finfo(np.float32).eps)
        if dtype == np.float32:
            return error
        is_plain = not (self._points.has_bits or self.kernel.measure.n_warps)
        if not is_plain or self.work_per_value < heuristics.MIN_FIXED_POINT_WORK:
            return np.inf
        return error + self._fixed_points.expansion_error(terms, slope)

    @property
    def _fixed_points(self) -> FixedPoints:
        if "fixed points" not in self._shared:
            from svmcli.kernels.cpu.fixed_point import FixedPoints

            self._shared["fixed points"] = FixedPoints.of(self._points)
        return self._shared["fixed points"]

    def _numpy_products(self, chunk: Rows, control: Control) -> Product:
        with np.errstate(over="ignore", invalid="ignore"), obeying(control):
            raw = self.kernel.measure.against(chunk)(self.data)
            values = shape(np.ascontiguousarray(raw.T), *self.kernel.form)

        def product(rows: Array, weights: Array) -> Array:
            return np.einsum("mr,nr->mn", weights, values.take(self.index[rows], axis=1))

        return product

    def _tile_products(self, dtype: Any, chunk: Rows, control: Control) -> Product:
        from svmcli.kernels.cpu.blocks import PackedColumns

        source = self._points
        form = self.kernel.form
        parts = [
            (places, PackedColumns(points, np.arange(len(places)), dtype, points.has_bits))
            for places, points in source.alike_in_parts(chunk)
        ]

        def product(rows: Array, weights: Array) -> Array:
            index = self.index[rows]
            if len(parts) == 1:
                return parts[0][1].weighted_sums(source, index, form, weights, control)
            sums = np.empty((len(weights), chunk.shape[0]))
            for places, packed in parts:
                sums[:, places] = packed.weighted_sums(source, index, form, weights, control)
            return sums

        return product

    def _fixed_point_products(self, chunk: Rows, control: Control) -> Product:
        from svmcli.kernels.cpu.blocks import PackedColumns

        source = self._fixed_points
        points = source.alike(chunk)
        packed = PackedColumns(points, np.arange(len(chunk)), np.float32, with_bits=False)
        form = source.in_steps(self.kernel.form)

        def product(rows: Array, weights: Array) -> Array:
            sums = packed.weighted_sums(source, self.index[rows], form, weights, control)
            sums[:, ~points.fits] = np.nan
            return sums

        return product

    def _forget_rows(self) -> None:
        super()._forget_rows()
        self._packings = {}
        self._cache = None
        self._taken_from = None

    def _radii(self) -> Array | None:
        return self._points.radii[self.index] if self.is_dense else None

    def _packed(self, columns: CpuOperator, dtype: Any) -> PackedColumns:
        """Return the rows of an operator, packed to be compared with the rows of this one."""
        with_bits = self._points.shares_bits(columns._points)
        key = np.dtype(dtype), with_bits
        if key not in columns._packings:
            from svmcli.kernels.cpu.blocks import PackedColumns

            columns._packings[key] = PackedColumns(columns._points, columns.index, *key)
        return columns._packings[key]

    def _positions_of(self, columns: CpuOperator) -> Array | slice | None:
        """Return where these columns lie among this operator's rows, if they are taken from it."""
        if columns is self:
            return slice(len(self))
        if columns._taken_from is not None and columns._taken_from[0] is self.index:
            return columns._taken_from[1]
        return None

    def _cache_pays(self, cache: RowCache, rows: Array, n_columns: int) -> bool:
        """Whether whole cached rows cost less than the wanted columns computed afresh.

        A row that finds a free slot counts as free, since a support vector needs it anyway.
        """
        n_missing = int(np.count_nonzero(cache.slot_of[rows] < 0))
        n_evicting = max(0, n_missing - (len(cache.values) - cache.n_filled))
        per_column = len(rows) * heuristics.CACHE_READ_WORK + n_evicting * self.work_per_value
        return len(self) * per_column < len(rows) * n_columns * self.work_per_value

    def _matvec_from_cache(self, cache: RowCache, rows: Array, weights: Array) -> Array:
        sums = np.zeros((len(weights), cache.columns.size))
        form = self.kernel.form
        for start in range(0, len(rows), len(cache.values)):
            part = slice(start, start + len(cache.values))
            slots = cache.fetch(rows[part])
            cache.columns.add_stored(
                cache.values, slots, form, weights[:, part], sums, self.control
            )
        return sums

    def _fill_square(self, rows: Array | None, block: Array) -> None:
        packed = self._packed(self._columns(rows), block.dtype)
        form = self.kernel.form
        cache = self._cache
        if cache is None or cache.values.dtype != block.dtype:
            packed.fill_square(form, block, self.control)
            return
        if rows is None:
            rows = np.arange(len(self))
            if self.n_kernels > 1:
                cache.fetch_all()
        slots = cache.slot_of[rows]
        known = np.flatnonzero(slots >= 0)
        if self.is_dense and len(known) < len(rows) / 2:
            packed.fill_square(form, block, self.control)
            return
        block[:, len(rows) :] = 0
        packed.fill_from_stored(cache.values, slots[known], rows, form, block, known, self.control)
        unknown = np.flatnonzero(slots < 0)
        if len(unknown):
            packed.fill(self._points, packed.index[unknown], form, block, unknown, self.control)


class RowCache:
    """Whole rows of the matrix, like LIBSVM's kernel cache. The least recently used makes way.

    It holds raw distances or dot products, so it serves every gamma and cost of a search.
    """

    def __init__(self, columns: PackedColumns, n_slots: int, control: Control) -> None:
        self.columns = columns
        self.values = aligned((n_slots, columns.size), columns.dtype)
        self.slot_of = np.full(len(columns.index), -1)
        self.n_filled = 0
        self._control = control
        self._row_in = np.full(n_slots, -1)
        self._last_use = np.zeros(n_slots, np.int64)
        self._clock = 0

    def fetch(self, rows: Array) -> Array:
        """Return the slots of these rows, computing the missing ones.

        The rows must be distinct, and no more than there are slots.
        """
        self._clock += 1
        slots = self.slot_of[rows]
        self._last_use[slots[slots >= 0]] = self._clock
        missing = rows[slots < 0]
        if len(missing):
            places = self._vacate(len(missing))
            columns = self.columns
            index = columns.index[missing]
            columns.fill(columns.points, index, RAW, self.values, places, self._control)
            self._assign(missing, places)
        return self.slot_of[rows]

    def fetch_all(self) -> None:
        """Fill an empty cache with every row, if it has the room."""
        count = len(self.slot_of)
        if not self.n_filled and count <= len(self.values):
            self.columns.fill_square(RAW, self.values, self._control)
            self._assign(np.arange(count), self._vacate(count))

    def _assign(self, rows: Array, slots: Array) -> None:
        self.slot_of[rows] = slots
        self._row_in[slots] = rows
        self._last_use[slots] = self._clock

    def _vacate(self, count: int) -> Array:
        """Return `count` slots: unused ones if there are enough, else the least recently used."""
        if self.n_filled + count <= len(self.values):
            self.n_filled += count
            return np.arange(self.n_filled - count, self.n_filled)
        self.n_filled = len(self.values)
        slots = np.argpartition(self._last_use, count - 1)[:count]
        evicted = self._row_in[slots]
        self.slot_of[evicted[evicted >= 0]] = -1
        self._row_in[slots] = -1
        return slots
