"""Blocks of kernel values on the CPU, split over threads without changing a single bit.

Dense distances and dot products come straight from the compiled tiles. Any other measure supplies
raw values, which then pass through the same tiles.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from svmcli.kernels import heuristics
from svmcli.kernels.cpu import tiles
from svmcli.kernels.cpu.points import STORED, Points
from svmcli.kernels.cpu.simd import VECTOR_BYTES
from svmcli.kernels.kernel import Block, Form
from svmcli.kernels.padding import aligned, padded
from svmcli.runtime.control import Control
from svmcli.runtime.deadline import check_deadline, obeying

Array = np.ndarray

_NO_PLACES = np.empty(0, np.intp)
_NO_SUMS = np.empty((0, 0))


class _Uses(NamedTuple):
    """What to do with values K: add weights @ K to `sums`, and write K to block[places]."""

    weights: Array
    sums: Array
    block: Array
    places: Array


class PackedColumns:
    """The rows points[index], laid out to be the columns of many blocks.

    Blocks have `size` columns, of which the last are padding. Each method raises TimeUp if the
    control's deadline passes.
    """

    def __init__(self, points: Points, index: Array, dtype: Any, with_bits: bool) -> None:
        self.points = points
        self.index = index
        self.dtype = np.dtype(dtype)
        self.size = padded(len(index))
        self._with_bits = with_bits
        self._lanes = VECTOR_BYTES // self.dtype.itemsize
        self._empty = np.empty((0, 0), dtype)
        self._panels: Array | None = None
        self._measure_block: Block | None = None

    def weighted_sums(
        self, source: Points, rows: Array, form: Form, weights: Array, control: Control
    ) -> Array:
        """Return weights (m, len(rows)) @ K(source[rows], these columns), in float64."""
        sums = np.zeros((len(weights), self.size))
        self._compute(source, rows, form, _Uses(weights, sums, self._empty, _NO_PLACES), control)
        return sums[:, : len(self.index)]

    def fill(
        self, source: Points, rows: Array, form: Form, block: Array, places: Array, control: Control
    ) -> None:
        """Set block[places] = K(source[rows], these columns), with finite values as padding."""
        self._compute(source, rows, form, _Uses(self._empty, _NO_SUMS, block, places), control)

    def fill_square(self, form: Form, block: Array, control: Control) -> None:
        """Set the block to K among these columns themselves, computing only half of it."""
        count = len(self.index)
        uses = _Uses(self._empty, _NO_SUMS, block, np.arange(count))
        self._compute(self.points, self.index, form, uses, control, square=True)
        block[:count, count:] = 0

    def add_stored(
        self, raw: Array, rows: Array, form: Form, weights: Array, sums: Array, control: Control
    ) -> None:
        """Add to `sums` what `weighted_sums` would return, from the known values raw[rows]."""
        self._sweep(raw, rows, form, _Uses(weights, sums, self._empty, _NO_PLACES), control)

    def fill_from_stored(
        self,
        raw: Array,
        rows: Array,
        columns: Array,
        form: Form,
        block: Array,
        places: Array,
        control: Control,
    ) -> None:
        """Set block[places] as `fill` would, from the known values raw[rows][:, columns]."""
        step = max(1, heuristics.VALUES_IN_CACHE // len(columns))
        parts = [slice(start, start + step) for start in range(0, len(rows), step)]
        control.map(lambda at, _: tiles.gather(raw, rows[at], columns, block, places[at]), parts)
        self._sweep(block, places, form, _Uses(self._empty, _NO_SUMS, block, places), control)

    def _compute(
        self,
        source: Points,
        rows: Array,
        form: Form,
        uses: _Uses,
        control: Control,
        square: bool = False,
    ) -> None:
        if not len(rows) or not self.size:
            return
        if self.points.is_dense:
            X = source.matrix(self.dtype, self._with_bits)
            self._sweep(X, rows, form, uses, control, self.panels(control), square)
            return
        step = tiles.TILE_ROWS * max(1, heuristics.MAX_RAW_VALUES // self.size // tiles.TILE_ROWS)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            raw = self._raw_values(source, rows[part], control)
            own = _Uses(uses.weights[:, part], uses.sums, uses.block, uses.places[part])
            self._sweep(raw, np.arange(len(raw)), form, own, control)

    def _raw_values(self, source: Points, rows: Array, control: Control) -> Array:
        """Return values from the measure's own code, padded with zeros."""
        if self._measure_block is None:
            self._measure_block = self.points.measure.against(self.points.rows[self.index])
        block = self._measure_block
        raw = np.zeros((len(rows), self.size), self.dtype)
        step = max(4, heuristics.VALUES_IN_CACHE // self.size)

        def measure(start: int, share: Control) -> None:
            with np.errstate(over="ignore", invalid="ignore"), obeying(share):
                values = block(source.rows[rows[start : start + step]])
                raw[start : start + step, : len(self.index)] = values

        control.map(measure, range(0, len(rows), step))
        return raw

    def _sweep(
        self,
        X: Array,
        rows: Array,
        form: Form,
        uses: _Uses,
        control: Control,
        panels: Array | None = None,
        square: bool = False,
    ) -> None:
        """Run the tiles on all threads. Without `panels`, X holds raw values."""
        weights = np.ascontiguousarray(uses.weights, self.dtype)
        work_per_value = heuristics.SHAPE_WORK + len(weights)
        if panels is None:
            panels = self._empty[None]
            measure = STORED, 0
        else:
            measure = self.points.tile_measure(self.dtype, self._with_bits)
            work_per_value += X.shape[1]

        def sweep(span: tuple[int, int], share: Control) -> None:
            check_deadline(share)
            tiles.sweep(X, rows, panels, *span, measure, form, weights, *uses[1:], square)

        control.map(sweep, self._spans(len(rows) * work_per_value, control))

    def _spans(self, work_per_column: float, control: Control) -> list[tuple[int, int]]:
        """Return ranges of panels, one for each task."""
        n_panels = self.size // self._lanes
        work = work_per_column * self.size * self.dtype.itemsize / 4
        if work < 2 * heuristics.MIN_TASK_WORK:
            return [(0, n_panels)]
        threads = control.threads
        wanted = heuristics.TASKS_PER_THREAD * threads if threads > 1 else 1
        wanted = min(wanted, int(work / heuristics.MIN_TASK_WORK))
        n_tasks = min(n_panels, max(wanted, int(work / heuristics.MAX_TASK_WORK)))
        return list(pairwise(n_panels * task // n_tasks for task in range(n_tasks + 1)))

    def panels(self, control: Control) -> Array:
        """Return the columns as the tiles read them. They are packed on first use."""
        if self._panels is None:
            X = self.points.matrix(self.dtype, self._with_bits)
            panels = aligned((self.size // self._lanes, X.shape[1], self._lanes), self.dtype)
            spans = self._spans(heuristics.PACKING_WORK * X.shape[1], control)
            control.map(lambda span, _: tiles.pack(X, self.index, panels, *span), spans)
            self._panels = panels
        return self._panels
