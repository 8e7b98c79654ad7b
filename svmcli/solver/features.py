"""Explicit features F with K = FF', for Newton's method on the weights.

Products are split into fixed ranges of rows and summed in order, with BLAS held to one thread by
the caller, so that they do not depend on the number of threads.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from svmcli.kernels import Rows
from svmcli.kernels.operator import KernelOperator
from svmcli.kernels.vectors import dense
from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control
from svmcli.runtime.deadline import check_deadline
from svmcli.solver import heuristics

Array = np.ndarray


def from_lower_triangle(lower: Array) -> Array:
    """Return the symmetric matrix that has this lower triangle."""
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


class FeatureMap(ABC):
    """The matrix F, which has a row of `width` features for each variable of a problem."""

    width: int
    control: Control

    @abstractmethod
    def times(self, w: Array) -> Array:
        """Return F w."""

    @abstractmethod
    def transpose_times(self, b: Array) -> Array:
        """Return F'b."""

    @abstractmethod
    def rows(self, variables: Array) -> Array:
        """Return F[variables] as a dense array."""

    @abstractmethod
    def take(self, variables: Array) -> "FeatureMap":
        """Return the map for some of the variables."""

    def add_outer_products(
        self, total: Array, variables: Array, weights: Array, group: Array
    ) -> None:
        """Add to `total` the weighted outer products of these variables' rows.

        Each row is bordered by two more columns, which mark the members of each group. Only the
        total's lower triangle is kept right. Raises TimeUp if the deadline passes.
        """
        order = self.width + 2
        step = max(heuristics.MAX_HELD_FEATURE_VALUES // order, 256)
        n_strips = max(2, -(-order // heuristics.HESSIAN_STRIP_ROWS))
        strips = list(pairwise(order * strip // n_strips for strip in range(n_strips + 1)))
        for start in range(0, len(variables), step):
            check_deadline(self.control)
            part = slice(start, start + step)
            rows = self._bordered(variables[part], group[part])
            self._add_in_strips(total, rows, weights[part], strips[::-1])

    def _bordered(self, variables: Array, group: Array) -> Array:
        rows = np.empty((len(variables), self.width + 2))
        rows[:, -2:] = group[:, None] == (0, 1)
        step = max(256, 2**16 // self.width)

        def fill(start: int, share: Control) -> None:
            rows[start : start + step, :-2] = self.rows(variables[start : start + step])

        self.control.map(fill, range(0, len(rows), step))
        return rows

    def _add_in_strips(
        self, total: Array, rows: Array, weights: Array, strips: list[tuple[int, int]]
    ) -> None:
        def add(strip: tuple[int, int], share: Control | None = None) -> None:
            start, stop = strip
            total[start:stop, :stop] += (rows[:, start:stop] * weights[:, None]).T @ rows[:, :stop]

        if rows.size * rows.shape[1] > heuristics.MIN_THREADED_WORK:
            self.control.map(add, strips)
        else:
            for strip in strips:
                add(strip)


class LinearFeatures(FeatureMap):
    """The features of the linear kernel: the rows of a dense or sparse matrix."""

    def __init__(self, X: Rows, control: Control) -> None:
        self.X = X
        self.control = control
        self.width = X.shape[1]

    def times(self, w: Array) -> Array:
        X = self.X
        if not isinstance(X, np.ndarray):
            return X @ w
        return np.concatenate(self.control.map(lambda part, _: X[part] @ w, self._ranges(len(X))))

    def transpose_times(self, b: Array) -> Array:
        X = self.X
        used = np.flatnonzero(b != 0)
        if len(used) > len(b) // 4 and isinstance(X, np.ndarray):
            return self._sum(lambda part, _: b[part] @ X[part], len(b))
        return self._sum(lambda part, _: b[used[part]] @ X[used[part]], len(used))

    def rows(self, variables: Array) -> Array:
        return dense(self.X[variables])

    def take(self, variables: Array) -> "LinearFeatures":
        return LinearFeatures(self.X[variables], self.control)

    def _ranges(self, count: int) -> list[slice]:
        step = max(heuristics.FEATURE_VALUES_PER_TASK // self.width, 512)
        return [slice(start, start + step) for start in range(0, count, step)]

    def _sum(self, task: Callable[[slice, Control], Array], count: int) -> Array:
        """Return the sum of the task's results over the ranges of `count` rows."""
        total = np.zeros(self.width)
        ranges = self._ranges(count)
        step = heuristics.FEATURE_TASKS_AT_ONCE
        for start in range(0, len(ranges), step):
            for part in self.control.map(task, ranges[start : start + step]):
                total += part
        return total


class Landmarks:
    """The basis of a Nystrom approximation (Williams and Seeger 2001).

    vectors: the landmarks, as a model stores them. origins: the training rows they came from.
    operator: the kernel operator on them, made from the one on the training rows.
    whitening: the inverse of R, the upper triangular factor of their kernel matrix R'R.
    """

    def __init__(self, training: KernelOperator, vectors: Rows, origins: Array, R: Array) -> None:
        self.vectors = vectors
        self.origins = origins
        self.operator = training.on(training.kernel.measure.embed(vectors))
        self.operator.control = Control(jobs=1)
        self.whitening = np.linalg.inv(R)

    def coefficients(self, operator: KernelOperator, coef: Array) -> Array:
        """Turn solutions (m, the operator's rows) into coefficients (m, rank) of the landmarks."""
        features = NystromFeatures(operator, self)
        with serial_blas():
            return np.array([self.whitening @ features.transpose_times(b) for b in coef])


class NystromFeatures(FeatureMap):
    """Kernel values with the landmarks, whitened.

    The features are never stored: a product computes its kernel values as it goes. A product
    always finishes, since even a solve that is cut short needs one more to report its result.
    """

    def __init__(self, operator: KernelOperator, landmarks: Landmarks) -> None:
        self.landmarks = landmarks
        self.control = operator.control
        self.width = len(landmarks.whitening)
        self._operator = operator
        untimed = replace(operator.control, deadline=None)
        every = np.arange(len(operator))
        self._rows = operator.take(every, untimed)
        self._serial_rows = operator.take(every, replace(untimed, jobs=1))
        self._basis = landmarks.operator.take(np.arange(self.width), untimed)

    def times(self, w: Array) -> Array:
        weights = self.landmarks.whitening @ w
        return self._basis.matvec(np.arange(self.width), self._rows, weights[None])[0]

    def transpose_times(self, b: Array) -> Array:
        used = np.flatnonzero(b != 0)
        sums = self._rows.matvec(used, self.landmarks.operator, b[None, used])[0]
        return sums @ self.landmarks.whitening

    def rows(self, variables: Array) -> Array:
        return (
            self._serial_rows.block(variables, self.landmarks.operator) @ self.landmarks.whitening
        )

    def take(self, variables: Array) -> "NystromFeatures":
        return NystromFeatures(self._operator.take(variables), self.landmarks)
