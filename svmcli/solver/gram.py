"""The kernel matrix of one problem, as the solver sees it: blocks, products and a row cache.

The cache holds raw values, so it serves every gamma and cost of a search. It only ever saves
time: a value is the same to the last bit whether it was read or computed, so results do not
depend on the memory budget.
"""

from typing import Any

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels import Kernel, shapes, tiles
from svmcli.kernels.blocks import RAW, PackedColumns, Points
from svmcli.kernels.simd import PAD, aligned, padded

Array = np.ndarray

# A matrix up to this order is computed whole. An argmax in `smo` can name 4,096 variables.
WHOLE_BLOCK = 1024
WHOLE_BLOCK_IF_REPEATED = 4096
# So is one that takes fewer multiply-adds than the rounds of working sets would.
_WHOLE_BLOCK_WORK = 1e8
# Costs in multiply-adds: reading a cached value, and the width from which a cache pays.
_READ_COST = 12
_CACHE_FROM_WIDTH = 150
# Rows of a block that lay a power of two apart would all compete for a few sets of the cache.
_SKEW = 16
_NONE = np.empty(0, np.intp)


class RowCache:
    """Whole rows of raw values; the least recently used row makes way."""

    def __init__(self, columns: PackedColumns, slots: int) -> None:
        self.columns = columns
        self.values = aligned((slots, columns.size), columns.dtype)
        self.slot_of = np.full(len(columns.index), -1)
        self._owner = np.full(slots, -1)
        self._used = np.zeros(slots, np.int64)
        self._clock = self.filled = 0

    def fetch(self, variables: Array) -> Array:
        """The slots of these rows, which must be distinct and no more than there are slots."""
        self._clock += 1
        slots = self.slot_of[variables]
        self._used[slots[slots >= 0]] = self._clock
        missing = variables[slots < 0]
        if len(missing):
            places = self._vacate(len(missing))
            points = self.columns.points
            rows = self.columns.index[missing]
            self.columns.fill(points, rows, RAW, self.values, places)
            self.slot_of[missing] = places
            self._owner[places] = missing
            self._used[places] = self._clock
        return self.slot_of[variables]

    def fetch_all(self) -> None:
        """Fill an empty cache with every row, if it has the room."""
        count = len(self.slot_of)
        if not self.filled and count <= len(self.values):
            self.columns.fill_square(RAW, self.values)
            self.slot_of[:] = self._owner[:count] = self._vacate(count)

    def _vacate(self, count: int) -> Array:
        if self.filled + count <= len(self.values):
            self.filled += count
            return np.arange(self.filled - count, self.filled)
        self.filled = len(self.values)
        places = np.argpartition(self._used, count - 1)[:count]
        evicted = self._owner[places]
        self.slot_of[evicted[evicted >= 0]] = -1
        return places


class Gram:
    """K between the variables of a problem, where variable i stands for points[rows[i]].

    `series` says that several kernels will follow on these rows, so even a whole block is cached.
    """

    def __init__(self, points: Points, rows: Array, control: Control, series: bool = False) -> None:
        self.points = points
        self.rows = rows
        self.control = control
        self.series = series
        self.everything = np.arange(len(rows))
        self._dtype: Any = None
        self._buffers = [np.empty(0, np.uint8)] * 2
        self._whole: Array | None = None

    def use(self, kernel: Kernel, repeated: bool = False) -> None:
        """Take a kernel of the points' measure, and say whether several problems will share it."""
        self.kernel = kernel
        self._whole = None
        count = len(self.rows)
        cheap = count**2 * (self.points.width + 16) <= _WHOLE_BLOCK_WORK
        self.one_block = cheap or count <= (WHOLE_BLOCK_IF_REPEATED if repeated else WHOLE_BLOCK)
        code, gamma, coef0, degree = kernel.form
        raw = self.points.diagonal[self.rows]
        radii = self.points.radii[self.rows]
        with np.errstate(over="ignore", invalid="ignore"):
            bound = np.abs(shapes.shape(raw, code, gamma, abs(coef0), degree))
        if not np.all(bound < 1e150):
            raise SvmError(
                f"the {kernel.name} kernel overflows on these rows",
                cure="lower gamma or the degree, or scale the predictors",
            )
        # |K_ij| <= size_i size_j. A value is off by at most roughness_i size_j roundings.
        self.size = np.sqrt(bound)
        roundings = 4 + (self.points.width**0.5 / 4 if self.points.tiled else 0)
        if code == shapes.TANH:
            self.size = np.sqrt(np.maximum(gamma * raw + abs(coef0), 1))
        reach = {shapes.GAUSSIAN: gamma**0.5, shapes.EXPONENTIAL: gamma}.get(code, 0)
        self.roughness = (roundings * max(degree / 2, 1) + (reach and reach * radii)) * self.size
        self.typical_roughness = float(self.roughness.mean())
        self._needs_double = not (
            1e-10 < self.size.max() < 1e10 and max(radii.max(), raw.max() ** 0.5) < 1e15
        )

    def precision_for(self, tolerance: float) -> type:
        return np.float64 if self._needs_double or tolerance < 1e-5 else np.float32

    @property
    def dtype(self) -> Any:
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        if dtype != self._dtype:
            self._dtype = dtype
            self._whole = None
            self._cache = None
            self.rounding = float(np.finfo(dtype).eps)
            self.all_columns = self.columns(self.everything)
            row_bytes = self.all_columns.size * np.dtype(dtype).itemsize
            if self.points.width >= _CACHE_FROM_WIDTH:
                slots = min(self.control.budget * 3 // 4 // row_bytes, padded(len(self.rows)))
                if slots >= PAD:
                    self._cache = RowCache(self.all_columns, slots // PAD * PAD)

    def columns(self, variables: Array, dtype: Any = None) -> PackedColumns:
        return PackedColumns(self.points, self.rows[variables], dtype or self.dtype, self.control)

    def block(self, variables: Array) -> Array:
        """K between these variables, with padded rows. The next call overwrites it."""
        count = len(variables)
        whole = variables is self.everything
        if whole and self._whole is not None:
            return self._whole
        columns = self.all_columns if whole else self.columns(variables)
        block = self._scratch(0, count, padded(count) + _SKEW)
        cache = self._cache
        if cache is not None and whole and self.series:
            cache.fetch_all()
        known = _NONE if cache is None else np.flatnonzero(cache.slot_of[variables] >= 0)
        if cache is None or (self.points.tiled and len(known) < count / 2):
            columns.fill_square(self.kernel.form, block)
        else:
            block[:, count:] = 0
            tiles.gather(cache.values, cache.slot_of[variables[known]], variables, block, known)
            columns.reshape(block, known, self.kernel.form)
            if len(rest := np.delete(np.arange(count), known)):
                columns.fill(self.points, columns.index[rest], self.kernel.form, block, rest)
        self._whole = block if whole else None
        return block

    def product(
        self, moved: Array, weights: Array, variables: Array, columns: PackedColumns
    ) -> Array:
        """weights (m, moved) @ K[moved, variables], where `columns` stands for `variables`."""
        cache = self._cache
        if cache is None or columns.dtype != self.dtype or not self._pays(cache, moved, variables):
            return columns.weighted_sums(self.points, self.rows[moved], self.kernel.form, weights)
        sums = np.zeros((len(weights), cache.columns.size))
        for start in range(0, len(moved), len(cache.values)):
            part = slice(start, start + len(cache.values))
            slots = cache.fetch(moved[part])
            cache.columns.add_stored(cache.values, slots, self.kernel.form, weights[:, part], sums)
        return sums[:, variables]

    def squared(self, moved: Array, steps: Array) -> float:
        """What these steps add to the noise of a gradient, in squared roundings."""
        return float(np.square(steps * self.size[moved]).sum())

    def _pays(self, cache: RowCache, moved: Array, variables: Array) -> bool:
        """Whether whole cached rows cost less than the wanted columns computed afresh.

        A row that finds a free slot counts as free, since a support vector needs it anyway.
        """
        missing = int(np.count_nonzero(cache.slot_of[moved] < 0))
        evicting = max(0, missing - (len(cache.values) - cache.filled))
        whole_rows = len(self.rows) * (len(moved) * _READ_COST + evicting * self.points.width)
        return bool(whole_rows < len(moved) * len(variables) * self.points.width)

    def spare(self, count: int) -> Array:
        """Scratch for SMO on a block of this many variables."""
        return self._scratch(1, count + 8, padded(count)).ravel()

    def _scratch(self, which: int, rows: int, width: int) -> Array:
        """Buffers are kept, because fresh memory costs more than filling it does."""
        size = rows * width * np.dtype(self.dtype).itemsize
        if size > len(self._buffers[which]):
            self._buffers[which] = aligned((size if self.one_block else size * 3 // 2,), np.uint8)
        return self._buffers[which][:size].view(self.dtype).reshape(rows, width)
