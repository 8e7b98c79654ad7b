"""Blocks of kernel values for any kernel, split over threads without changing a single bit.

Dense distances and dot products come straight from compiled tiles. Any other measure supplies
raw values, which then pass through the same tiles.
"""

from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from svmcli.control import Control
from svmcli.kernels import tiles
from svmcli.kernels.kernel import Form, Measure, Rows
from svmcli.kernels.shapes import IDENTITY
from svmcli.kernels.simd import VECTOR_BYTES, aligned, padded
from svmcli.kernels.vectors import Distance, Dot, squared_norms

Array = np.ndarray

RAW: Form = (IDENTITY, 0.0, 0.0, 0)
_NO_PLACES = np.empty(0, np.intp)
_NO_SUMS = np.empty((0, 0))
# Work is counted in multiply-adds. A task is worth a thread from about 0.1 ms, and lasts 0.1 s
# at most, so that an interrupt is prompt.
_MIN_TASK = 8e6
_MAX_TASK = 5e9
_SHAPE_WORK = 16
_RAW_VALUES_AT_ONCE = 1 << 21


class Points:
    """Rows embedded for one measure. Threads may share them.

    Two sets of points can meet in float32 only if one has been given the other's `origin`.
    """

    def __init__(self, measure: Measure, rows: Rows, origin: Array | None = None) -> None:
        self.measure = measure
        self.rows = rows
        self._origin = origin
        plain = isinstance(rows, np.ndarray) and type(measure) in (Distance, Dot)
        self.tiled = (tiles.DOT if measure == Dot() else tiles.DISTANCE) if plain else tiles.STORED

    def matrix(self, dtype: Any) -> Array:
        return self._single if dtype == np.float32 else self._double

    @cached_property
    def _double(self) -> Array:
        return np.require(self.rows, np.float64, ["C", "W"])

    @cached_property
    def origin(self) -> Array:
        """Distances do not change with the origin, and are rounded least around the mean."""
        if self.tiled != tiles.DISTANCE:
            return np.zeros(1)
        return self.rows.mean(axis=0) if self._origin is None else self._origin

    @cached_property
    def _single(self) -> Array:
        with np.errstate(over="ignore"):
            return np.subtract(self.rows, self.origin, out=np.empty(self.rows.shape, np.float32))

    @cached_property
    def diagonal(self) -> Array:
        with np.errstate(all="ignore"):
            return self.measure.diagonal(self.rows)

    @cached_property
    def radii(self) -> Array:
        """The size of each row as it is rounded to float32; 0 where rows are not rounded."""
        if not self.tiled:
            return np.zeros(self.rows.shape[0])
        return np.sqrt(squared_norms(self._single), dtype=float)

    @property
    def width(self) -> int:
        """The multiply-adds in one value; other measures count as costly."""
        return self.rows.shape[1] if self.tiled else 1024


class PackedColumns:
    """Some of the points, ready to be the columns of many blocks."""

    def __init__(self, points: Points, index: Array, dtype: Any, control: Control) -> None:
        self.points = points
        self.index = index
        self.dtype = dtype
        self.control = control
        self.size = padded(len(index))
        self._lanes = VECTOR_BYTES // np.dtype(dtype).itemsize
        self._nothing = np.empty((0, 0), dtype)

    def under(self, control: Control) -> "PackedColumns":
        """The same columns, and whatever is prepared of them, within other limits."""
        other = copy(self)
        other.control = control
        return other

    def weighted_sums(self, source: Points, rows: Array, form: Form, weights: Array) -> Array:
        """weights (m, len(rows)) @ K(source[rows], these columns), in float64."""
        sums = np.zeros((len(weights), self.size))
        self._compute(source, rows, form, weights, sums, self._nothing, _NO_PLACES)
        return sums[:, : len(self.index)]

    def fill(self, source: Points, rows: Array, form: Form, block: Array, places: Array) -> None:
        """block[places] = K(source[rows], these columns), with finite values in the padding."""
        self._compute(source, rows, form, self._nothing, _NO_SUMS, block, places)

    def fill_square(self, form: Form, block: Array) -> None:
        """block = K among these columns themselves, for half the work."""
        points = self.points
        places = np.arange(len(self.index))
        if not points.tiled:
            return self.fill(points, self.index, form, block, places)
        X = points.matrix(self.dtype)
        uses = (self._nothing, _NO_SUMS, block, places)
        self._sweep(X, self.index, points.tiled, form, *uses, square=True)
        block[: len(places), len(places) :] = 0

    def add_stored(self, raw: Array, rows: Array, form: Form, weights: Array, sums: Array) -> None:
        """Add to `sums` what `weighted_sums` would, from raw values that are known already."""
        self._sweep(raw, rows, tiles.STORED, form, weights, sums, self._nothing, _NO_PLACES)

    def reshape(self, block: Array, rows: Array, form: Form) -> None:
        """Turn the raw values in block[rows] into kernel values."""
        self._sweep(block, rows, tiles.STORED, form, self._nothing, _NO_SUMS, block, rows)

    def _compute(
        self,
        source: Points,
        rows: Array,
        form: Form,
        weights: Array,
        sums: Array,
        block: Array,
        places: Array,
    ) -> None:
        if self.points.tiled:
            matrix = source.matrix(self.dtype)
            self._sweep(matrix, rows, self.points.tiled, form, weights, sums, block, places)
            return
        step = tiles.TILE_ROWS * max(1, _RAW_VALUES_AT_ONCE // self.size // tiles.TILE_ROWS)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            raw = self._measured(source, rows[part])
            order = np.arange(len(raw))
            self._sweep(raw, order, tiles.STORED, form, weights[:, part], sums, block, places[part])

    def _measured(self, source: Points, rows: Array) -> Array:
        """Raw values from the measure's own code."""
        raw = np.zeros((len(rows), self.size), self.dtype)
        block = self._against
        step = max(4, (1 << 17) // self.size)

        def measure(start: int, control: Control) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                values = block(source.rows[rows[start : start + step]])
                raw[start : start + step, : len(self.index)] = values

        self.control.map(measure, range(0, len(rows), step))
        return raw

    def _sweep(
        self, X: Array, rows: Array, measure: int, form: Form, *uses: Array, square: bool = False
    ) -> None:
        weights, sums, block, places = uses
        weights = np.ascontiguousarray(weights, self.dtype)
        panels = self._panels if measure else self._nothing[None]
        work = len(rows) * ((X.shape[1] if measure else 0) + _SHAPE_WORK + len(weights))
        self.control.map(
            lambda span, _: tiles.sweep(
                X, rows, panels, *span, measure, form, weights, sums, block, places, square
            ),
            self._spans(work),
        )

    def _spans(self, work_per_column: float) -> list[tuple[int, int]]:
        """Ranges of panels, a few for each thread so that a slow thread can do less."""
        count = self.size // self._lanes
        work = work_per_column * self.size * np.dtype(self.dtype).itemsize / 4
        if work < 2 * _MIN_TASK:
            return [(0, count)]
        threads = self.control.threads
        wanted = min(work / _MIN_TASK, 4 * threads) if threads > 1 else 1
        tasks = min(count, int(max(wanted, work / _MAX_TASK)))
        return list(pairwise(count * task // tasks for task in range(tasks + 1)))

    @cached_property
    def _panels(self) -> Array:
        X = self.points.matrix(self.dtype)
        panels = aligned((self.size // self._lanes, X.shape[1], self._lanes), self.dtype)
        spans = self._spans(50 * X.shape[1])
        self.control.map(lambda span, _: tiles.pack(X, self.index, panels, *span), spans)
        return panels

    @cached_property
    def _against(self) -> Any:
        return self.points.measure.against(self.points.rows[self.index])
