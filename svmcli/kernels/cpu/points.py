"""Rows in the form that the CPU's tiles read: numbers first, then 0/1 columns packed as bits.

The squared distance between two rows of indicators is the number of bits in which they differ,
and their dot product is the number that they share. One instruction counts 32 columns of many
rows, so a category costs about as much as a number or two, however many levels it has.
"""

import threading
from contextlib import nullcontext
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from svmcli.kernels import heuristics
from svmcli.kernels.kernel import Measure, Rows
from svmcli.kernels.vectors import Distance, squared_norms

Array = np.ndarray

# What the tiles do with a matrix: read values that it holds, or compare its rows in one of
# three ways. The last is the distance between `FixedPoints`.
STORED, DISTANCE, DOT, WHOLE_DISTANCE = range(4)
# A squared distance to which the last columns add their absolute differences, and hold no bits.
MIXED_DISTANCE = 4

# Tasks that share the training rows wait for one conversion, and do not each make a copy.
_CONVERSION_LOCK = threading.RLock()


class _Indicators(NamedTuple):
    """A matrix in two parts: the columns that are not indicators, and a bit for every column.

    The bits are packed in bytes, and are 0 for the columns among `numbers`.
    """

    is_indicator: Array
    numbers: Array
    bits: Array


class Points:
    """Embedded rows and their conversions, which are made on first use. Threads may share them.

    is_dense: whether the tiles compute the measure themselves, from `matrix`.
    reference: the points whose origin and indicator columns these use. Only points with the same
        reference can be compared in float32, or by their bits.
    """

    def __init__(
        self, measure: Measure, rows: Rows, is_dense: bool, reference: "Points | None" = None
    ) -> None:
        self.measure = measure
        self.rows = rows
        self.is_dense = is_dense
        self._reference = reference
        self._matrices: dict[tuple[Any, bool], Array] = {}
        self._means: dict[bool, Array] = {}
        if reference is not None:
            self._indicators = _split_like(rows, reference._indicators)

    def alike(self, rows: Rows) -> "Points":
        """Return other rows as points that can be compared with these."""
        return Points(self.measure, rows, self.is_dense, self._reference or self)

    def alike_in_parts(self, rows: Rows) -> list[tuple[Array, "Points"]]:
        """Return `alike(rows)` as (row numbers, points), with the rows that can have bits apart.

        So a row's values do not depend on whether its neighbours hold only 0 and 1.
        """
        whole = self.alike(rows)
        if whole.has_bits or self._indicators is None:
            return [(np.arange(rows.shape[0]), whole)]
        indicators = rows[:, self._indicators.is_indicator]
        is_binary = ((indicators == 0) | (indicators == 1)).all(axis=1)
        parts = np.flatnonzero(is_binary), np.flatnonzero(~is_binary)
        return [(part, self.alike(rows[part])) for part in parts if len(part)]

    @property
    def has_bits(self) -> bool:
        """Whether these rows can be compared by their bits."""
        return self._indicators is not None

    def shares_bits(self, other: "Points") -> bool:
        """Whether both have bits, for the same columns."""
        related = (self._reference or self) is (other._reference or other)
        return related and self.has_bits and other.has_bits

    def n_words(self, dtype: Any) -> int:
        """Return how many of the last columns of `matrix(dtype, with_bits=True)` hold bits."""
        return -(-self.rows.shape[1] // (8 * np.dtype(dtype).itemsize))

    def tile_measure(self, dtype: Any, with_bits: bool) -> tuple[int, int]:
        """Return the tiles' code, and how many last columns of `matrix` are bits or warps."""
        if self.measure.n_warps:
            return MIXED_DISTANCE, self.measure.n_warps
        kind = DISTANCE if isinstance(self.measure, Distance) else DOT
        return kind, self.n_words(dtype) if with_bits else 0

    @cached_property
    def work_per_value(self) -> int:
        """About how many multiply-adds the measure takes for one value."""
        if not self.is_dense:
            return heuristics.UNTILED_WORK
        if self._indicators is None:
            return self.rows.shape[1]
        return self._indicators.numbers.shape[1] + heuristics.WORD_WORK * self.n_words(np.float32)

    def matrix(self, dtype: Any, with_bits: bool) -> Array:
        """Return the rows as a C-ordered matrix. Words of bits pose as floats in it."""
        key = np.dtype(dtype), with_bits
        if key not in self._matrices:
            with _CONVERSION_LOCK if self._reference is None else nullcontext():
                if key not in self._matrices:
                    self._matrices[key] = self._convert(*key)
        return self._matrices[key]

    @cached_property
    def radii(self) -> Array:
        """The norm of each row as it is rounded to float32. Bits are not rounded."""
        matrix = self.matrix(np.float32, self.has_bits)
        if not self.has_bits:
            return np.sqrt(squared_norms(matrix), dtype=float)
        radii = np.sqrt(squared_norms(matrix[:, : -self.n_words(np.float32)]), dtype=float)
        # Rows that differ in a bit lie 1 apart, so their scale is not below that.
        return np.maximum(radii, 1)

    def _convert(self, dtype: np.dtype, with_bits: bool) -> Array:
        if dtype == np.float64 and not with_bits:
            return np.require(self.rows, np.float64, ["C", "W"])
        numbers = self._numbers(with_bits)
        n, width = numbers.shape
        n_words = self.n_words(dtype) if with_bits else 0
        matrix = np.empty((n, width + n_words), dtype)
        origin: Any = 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            if dtype == np.float32 and isinstance(self.measure, Distance):
                origin = (self._reference or self).origin(with_bits)
            np.subtract(numbers, origin, out=matrix[:, :width])
        if with_bits and self._indicators is not None:
            bits = self._indicators.bits
            first = width * dtype.itemsize
            matrix[:, -1] = 0
            matrix.view(np.uint8)[:, first : first + bits.shape[1]] = bits
        return matrix

    def _numbers(self, with_bits: bool) -> Array:
        """Return the columns that are not held as bits."""
        return self._indicators.numbers if with_bits and self._indicators else self.rows

    def origin(self, with_bits: bool) -> Array:
        """Return the mean row. Distances are rounded least around it, and do not depend on it."""
        if with_bits not in self._means:
            numbers = self._numbers(with_bits)
            mean = np.einsum("ij->j", numbers, dtype=float) / len(numbers)
            mean[len(mean) - self.measure.n_warps :] = 0  # Warps are exact in float32 as they are.
            self._means[with_bits] = mean
        return self._means[with_bits]

    @cached_property
    def _indicators(self) -> _Indicators | None:
        """The rows split into numbers and bits, if enough of their columns hold only 0 and 1."""
        X = self.rows
        if not self.is_dense or self.measure.n_warps or len(X) < heuristics.MIN_ROWS_FOR_INDICATORS:
            return None
        for rows in X[: heuristics.INDICATOR_SAMPLE_ROWS], X:
            is_one, is_indicator = _find_ones(rows)
            if np.count_nonzero(is_indicator) < heuristics.MIN_INDICATORS:
                return None
        return _split(X, is_one, is_indicator)


def _find_ones(X: Array) -> tuple[Array, Array]:
    """Return where X is 1, and which of its columns hold only 0 and 1."""
    is_one = X == 1
    is_binary = X == 0
    is_binary |= is_one
    return is_one, is_binary.all(axis=0)


def _split(X: Array, is_one: Array, is_indicator: Array) -> _Indicators:
    is_one &= is_indicator
    return _Indicators(is_indicator, X.compress(~is_indicator, axis=1), np.packbits(is_one, axis=1))


def _split_like(X: Rows, like: _Indicators | None) -> _Indicators | None:
    """Split X at the same columns as `like`, or return None if they are not all 0 or 1 in X."""
    if like is None:
        return None
    is_one, is_indicator = _find_ones(X)
    fits = is_indicator[like.is_indicator].all()
    return _split(X, is_one, like.is_indicator) if fits else None
