"""Explicit features F with K = FF', for the solver that works on weights.

Products are split into fixed ranges of rows and summed in order, with BLAS held to one thread by
the caller, so that they do not depend on the number of threads.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from svmcli.control import Control
from svmcli.kernels import Kernel, Rows
from svmcli.kernels.blocks import PackedColumns, Points
from svmcli.kernels.simd import aligned
from svmcli.kernels.vectors import dense

Array = np.ndarray

_VALUES_IN_A_RANGE = 1 << 19
_VALUES_AT_ONCE = 1 << 21
_WORK_FOR_THREADS = 2e7
_RANGES_AT_ONCE = 8
_STRIP = 192


class FeatureMap:
    """The features of a problem's variables, `width` for each."""

    width: int
    control: Control

    def times(self, w: Array) -> Array:
        """F w"""
        raise NotImplementedError

    def features(self, variables: Array) -> Array:
        """F[variables], dense."""
        raise NotImplementedError

    def take(self, variables: Array) -> "FeatureMap":
        raise NotImplementedError

    def combine(self, b: Array) -> Array:
        """F'b"""
        raise NotImplementedError

    def add_moments(self, total: Array, variables: Array, weights: Array, group: Array) -> None:
        """Add the weighted outer products of (features, in group 0, in group 1) to `total`.

        Only its lower triangle is kept right.
        """
        size = self.width + 2
        step = max(_VALUES_AT_ONCE // size, 256)
        edges = np.linspace(size, 0, max(2, -(-size // _STRIP)) + 1).astype(int).tolist()
        for start in range(0, len(variables), step):
            part = slice(start, start + step)
            rows = self._bordered(variables[part], group[part])
            add = partial(_add_strip, total, rows, weights[part, None])
            self._sharing(rows.size * size).map(add, list(pairwise(edges)))

    def _bordered(self, variables: Array, group: Array) -> Array:
        rows = np.empty((len(variables), self.width + 2))
        step = max(256, 2**16 // self.width)
        rows[:, -2:] = group[:, None] == (0, 1)

        def fill(start: int, share: Control) -> None:
            rows[start : start + step, :-2] = self.features(variables[start : start + step])

        self.control.map(fill, range(0, len(rows), step))
        return rows

    def _sharing(self, work: int) -> Control:
        return self.control if work > _WORK_FOR_THREADS else replace(self.control, jobs=1)

    def _ranges(self, count: int) -> list[slice]:
        step = max(_VALUES_IN_A_RANGE // self.width, 512)
        return [slice(start, start + step) for start in range(0, count, step)]

    def _total(self, task: Callable[[slice, Control], Array], count: int, total: Array) -> Array:
        ranges = self._ranges(count)
        for start in range(0, len(ranges), _RANGES_AT_ONCE):
            for part in self.control.map(task, ranges[start : start + _RANGES_AT_ONCE]):
                total += part
        return total


def _add_strip(
    total: Array, rows: Array, weights: Array, edges: tuple[int, int], _: Control
) -> None:
    stop, start = edges
    total[start:stop, :stop] += (rows[:, start:stop] * weights).T @ rows[:, :stop]


class Matrix(FeatureMap):
    """Rows of a dense or sparse matrix."""

    def __init__(self, X: Rows, control: Control) -> None:
        self.X = X
        self.control = control
        self.width = X.shape[1]

    def times(self, w: Array) -> Array:
        if not isinstance(self.X, np.ndarray):
            return self.X @ w
        parts = self.control.map(lambda part, _: self.X[part] @ w, self._ranges(len(self.X)))
        return np.concatenate(parts)

    def features(self, variables: Array) -> Array:
        return dense(self.X[variables])

    def combine(self, b: Array) -> Array:
        used = np.flatnonzero(b != 0)
        total = np.zeros(self.width)
        if len(used) > len(b) // 4 and isinstance(self.X, np.ndarray):
            return self._total(lambda part, _: b[part] @ self.X[part], len(b), total)
        return self._total(lambda part, _: b[used[part]] @ self.X[used[part]], len(used), total)

    def take(self, variables: Array) -> "Matrix":
        return Matrix(self.X[variables], self.control)


class Landmarks:
    """The vectors of a Nystrom approximation, and the training rows that they came from.

    R is upper triangular, and R'R is their kernel matrix.
    """

    def __init__(self, vectors: Rows, origins: Array, kernel: Kernel, R: Array) -> None:
        self.vectors = vectors
        self.origins = origins
        self.form = kernel.form
        self.points = Points(kernel.measure, kernel.measure.embed(vectors))
        self.columns = PackedColumns(self.points, np.arange(len(R)), np.float64, Control(jobs=1))
        self.whiten = np.linalg.inv(R)


class Nystrom(FeatureMap):
    """Kernel values with the landmarks, times the inverse of R.

    The features are never stored: a product computes its kernel values as it goes.
    """

    def __init__(self, points: Points, rows: Array, landmarks: Landmarks, control: Control) -> None:
        self.points = points
        self.rows = rows
        self.landmarks = landmarks
        self.control = control
        self.width = len(landmarks.whiten)
        self._columns = PackedColumns(points, rows, np.float64, control)

    def times(self, w: Array) -> Array:
        marks = self.landmarks
        every = marks.columns.index
        weights = (marks.whiten @ w)[None]
        return self._columns.weighted_sums(marks.points, every, marks.form, weights)[0]

    def combine(self, b: Array) -> Array:
        marks = self.landmarks
        used = np.flatnonzero(b != 0)
        columns = marks.columns.under(self.control)
        sums = columns.weighted_sums(self.points, self.rows[used], marks.form, b[None, used])
        return sums[0] @ marks.whiten

    def features(self, variables: Array) -> Array:
        marks = self.landmarks
        rows = self.rows[variables]
        values = aligned((len(rows), marks.columns.size), np.float64)
        marks.columns.fill(self.points, rows, marks.form, values, np.arange(len(rows)))
        # Strip by strip from the right, in place, which skips the zeros of the triangle.
        for stop in range(self.width, 0, -_STRIP):
            strip = slice(max(stop - _STRIP, 0), stop)
            values[:, strip] = values[:, :stop] @ marks.whiten[:stop, strip]
        return values[:, : self.width]

    def take(self, variables: Array) -> "Nystrom":
        return Nystrom(self.points, self.rows[variables], self.landmarks, self.control)
