"""Rows rounded to 16-bit integers, for distances that need only decide a vote.

One instruction multiplies and adds twice as many of these as of float32 numbers. The sums are
exact, so the only error is that each number moves by up to a step.
"""

from typing import Any

import numpy as np

from svmcli.kernels import shapes
from svmcli.kernels.cpu.points import WHOLE_DISTANCE, Points
from svmcli.kernels.expansion import Term
from svmcli.kernels.kernel import Form
from svmcli.runtime.compiling import compiled

Array = np.ndarray

# In steps. Within these limits, a difference fits 16 bits and a squared distance fits 32.
_MAX_NUMBER = 16_383
_MAX_RADIUS = 32_767
# The share of these limits that the reference rows take, which leaves room for their rounding.
_FILL = 0.95
# Five times the largest standard deviation of a dithered rounding, which is half a step.
_ERROR_IN_STEPS = 2.5


class FixedPoints(Points):
    """Dense rows as whole numbers of steps from an origin. Two of them pose as one float32.

    fits: (rows,) whether each row is within the limits. The others' distances mean nothing.
    """

    def __init__(self, like: Points, rows: Array, origin: Array, step: float) -> None:
        super().__init__(like.measure, rows, is_dense=True)
        self.center = origin
        self.step = step
        n_rows, width = rows.shape
        self._numbers_in_steps = np.zeros((n_rows, width + width % 2), np.int16)
        self.fits = np.empty(n_rows, bool)
        matrix = np.require(rows, np.float64, ["C", "W"])
        _round(matrix, origin, 1 / step, self._numbers_in_steps, self.fits)

    @classmethod
    def of(cls, points: Points) -> "FixedPoints":
        """Return the points, with the finest step that holds them all.

        They and the origin are dithered, so that equal numbers do not all err in one direction.
        """
        origin = points.origin(with_bits=False)
        largest = np.maximum(points.rows.max(axis=0) - origin, origin - points.rows.min(axis=0))
        step = max(largest.max() / _MAX_NUMBER, points.radii.max() / _MAX_RADIUS) / _FILL
        random = np.random.default_rng(0)
        rows = random.uniform(-step / 2, step / 2, points.rows.shape)
        rows += points.rows
        return cls(points, rows, origin + step * random.random(len(origin)), float(step))

    def alike(self, rows: Array) -> "FixedPoints":
        return FixedPoints(self, rows, self.center, self.step)

    def matrix(self, dtype: Any, with_bits: bool) -> Array:
        return self._numbers_in_steps.view(np.float32)

    def tile_measure(self, dtype: Any, with_bits: bool) -> tuple[int, int]:
        return WHOLE_DISTANCE, 0

    def in_steps(self, form: Form) -> Form:
        """Return the form of the same distance kernel, for distances that are counted in steps."""
        code, gamma, coef0, degree = form
        return code, gamma * self.step ** (2 if code == shapes.GAUSSIAN else 1), coef0, degree

    def expansion_error(self, terms: list[Term], slope: float) -> float:
        """Return a bound on what rounding does to the decision function of a classifier.

        `slope` bounds the kernel's. The vectors' roundings add up like random errors, by the
        Euclidean norm of the coefficients. A new row's rounding acts through the function's
        gradient, whose square the sum of their sizes bounds, by the optimality conditions.
        """
        norms = max(
            (np.linalg.norm(weights, axis=1) + np.abs(weights).sum(axis=1) ** 0.5).max()
            for _, weights, _ in terms
        )
        # A pair of classes has two terms.
        return float(_ERROR_IN_STEPS * self.step * slope * norms * min(len(terms), 2) ** 0.5)


@compiled
def _round(X: Array, origin: Array, steps_per_unit: float, rounded: Array, fits: Array) -> None:
    """Write X in steps from the origin, and whether each row is within the limits."""
    beyond = _MAX_NUMBER + 1.0
    for i in range(len(X)):
        squared_radius = np.int64(0)
        largest = np.int32(0)
        for k in range(np.uintp(X.shape[1])):
            steps = (X[i, k] - origin[k]) * steps_per_unit
            steps = steps if steps < beyond else beyond
            steps = steps if steps > -beyond else -beyond
            whole = np.int32(np.rint(steps))
            rounded[i, k] = whole
            squared_radius += whole * whole
            largest = np.maximum(largest, np.abs(whole))
        fits[i] = largest <= _MAX_NUMBER and squared_radius <= _MAX_RADIUS**2
