"""Explicit features F with K = FF', for the solver that works on weights.

Products are split into fixed ranges of rows and summed in order, with BLAS held to one thread by
the caller, so that they do not depend on the number of threads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from svmcli.control import Control
from svmcli.kernels import Kernel, Rows
from svmcli.kernels.blocks import Columns, Points
from svmcli.kernels.simd import aligned
from svmcli.kernels.vectors import dense

Array = np.ndarray

_VALUES_IN_A_RANGE = 1 << 19
_RANGES_AT_ONCE = 8
_STRIP = 192


class Design:
    """The features of a problem's variables; variable i stands for row rows[i] of the data."""

    rows: Array
    width: int
    control: Control

    def times(self, w: Array) -> Array:
        """F w"""
        raise NotImplementedError

    def features(self, variables: Array) -> Array:
        """F[variables], dense."""
        raise NotImplementedError

    def take(self, variables: Array) -> "Design":
        raise NotImplementedError

    def combine(self, b: Array) -> Array:
        """F'b"""
        raise NotImplementedError

    def moments(self, variables: Array, weights: Array, group: Array) -> Array:
        """The weighted sum of outer products of (features, in group 0, in group 1)."""

        def of_range(part: slice, share: Control) -> Array:
            roots = np.sqrt(weights[part])[:, None]
            rows = np.empty((len(roots), self.width + 2))
            np.multiply(self.features(variables[part]), roots, out=rows[:, :-2])
            rows[:, -2:] = (group[part, None] == (0, 1)) * roots
            return rows.T @ rows

        return self._total(of_range, len(variables), np.zeros((self.width + 2,) * 2))

    def _ranges(self, count: int) -> list[slice]:
        step = max(_VALUES_IN_A_RANGE // self.width, 512)
        return [slice(start, start + step) for start in range(0, count, step)]

    def _total(self, task: Callable[[slice, Control], Array], count: int, total: Array) -> Array:
        ranges = self._ranges(count)
        for start in range(0, len(ranges), _RANGES_AT_ONCE):
            for part in self.control.map(task, ranges[start : start + _RANGES_AT_ONCE]):
                total += part
        return total


class Matrix(Design):
    """Rows of a dense or sparse matrix."""

    def __init__(self, X: Rows, control: Control) -> None:
        self.X, self.control = X, control
        self.rows, self.width = np.arange(X.shape[0]), X.shape[1]

    def times(self, w: Array) -> Array:
        if not isinstance(self.X, np.ndarray):
            return self.X @ w
        parts = self.control.map(lambda part, _: self.X[part] @ w, self._ranges(len(self.X)))
        return np.concatenate(parts)

    def features(self, variables: Array) -> Array:
        return dense(self.X[variables])

    def combine(self, b: Array) -> Array:
        used, total = np.flatnonzero(b != 0), np.zeros(self.width)
        if len(used) > len(b) // 4 and isinstance(self.X, np.ndarray):
            return self._total(lambda part, _: b[part] @ self.X[part], len(b), total)
        return self._total(lambda part, _: b[used[part]] @ self.X[used[part]], len(used), total)

    def take(self, variables: Array) -> "Matrix":
        return Matrix(self.X[variables], self.control)


class Landmarks:
    """Nystrom's features: kernel values with the chosen rows, times the inverse of R.

    R is upper triangular, and R'R is the kernel matrix of the chosen rows.
    """

    def __init__(self, points: Points, chosen: Array, kernel: Kernel, R: Array) -> None:
        self.points, self.chosen, self.kernel = points, chosen, kernel
        self.columns = Columns(points, chosen, np.float64, Control(jobs=1))
        self.whiten = np.linalg.inv(R)

    def features(self, rows: Array) -> Array:
        values = aligned((len(rows), self.columns.size), np.float64)
        self.columns.fill(self.points, rows, self.kernel.form, values, np.arange(len(rows)))
        # Strip by strip from the right, in place, which skips the zeros of the triangle.
        for stop in range(len(self.chosen), 0, -_STRIP):
            strip = slice(max(stop - _STRIP, 0), stop)
            values[:, strip] = values[:, :stop] @ self.whiten[:stop, strip]
        return values[:, : len(self.chosen)]


class Nystrom(Design):
    """The features are never stored: a product computes its kernel values as it goes."""

    def __init__(self, landmarks: Landmarks, rows: Array, control: Control) -> None:
        self.landmarks, self.rows, self.control = landmarks, rows, control
        self.width = landmarks.whiten.shape[1]
        self._columns = Columns(landmarks.points, rows, np.float64, control)

    def times(self, w: Array) -> Array:
        marks = self.landmarks
        return self._sums(self._columns, marks.chosen, marks.whiten @ w)

    def combine(self, b: Array) -> Array:
        marks, used = self.landmarks, np.flatnonzero(b != 0)
        columns = marks.columns.under(self.control)
        return self._sums(columns, self.rows[used], b[used]) @ marks.whiten

    def features(self, variables: Array) -> Array:
        return self.landmarks.features(self.rows[variables])

    def take(self, variables: Array) -> "Nystrom":
        return Nystrom(self.landmarks, self.rows[variables], self.control)

    def _sums(self, columns: Columns, rows: Array, weights: Array) -> Any:
        marks = self.landmarks
        return columns.weighted_sums(marks.points, rows, marks.kernel.form, weights[None])[0]
