"""One smoothed problem of `newton`, minimised over the weights and the levels."""

import math
from copy import copy

import numpy as np

from svmcli.blas import serial_blas
from svmcli.solver import huber
from svmcli.solver.designs import FeatureMap
from svmcli.solver.problem import Problem

Array = np.ndarray

# Leaps pay when there are this many values, and this many rows for each column.
_LEAP_VALUES = 2_000_000
_LEAP_ROWS_A_COLUMN = 50
_CHOLESKY_FROM = 200


class Smoothed:
    """The point (w, levels), and what Newton's method needs to know there.

    b, free: each variable's response, and whether it is on a sloping piece.
    combined: F'b. moments: the design's, over the free variables, weighted by their bounds.
    swing: how far the last few steps would have moved each residual at their full length.
    """

    def __init__(self, design: FeatureMap, problem: Problem, steps: int) -> None:
        self.design = design
        self.problem = problem
        self.allowed = steps
        self.used = 0
        n = len(problem.target)
        width = design.width
        self.bound = np.maximum(problem.upper, -problem.lower)
        self.sums = problem.sums(problem.start)
        self.w = np.zeros(width)
        self.levels = np.zeros(2)
        self.combined = np.zeros(width)
        self.residual = problem.target
        self.centre = np.zeros(n)
        self.swing = np.zeros(n)
        self.b = np.zeros(n)
        self.free = np.zeros(n, bool)
        self.moments = np.zeros((width + 2, width + 2))

    def move_to(self, w: Array, levels: Array, centre: Array) -> None:
        self.w = w
        self.levels = levels
        self.centre = centre
        self.residual = self.problem.target - self.design.times(w) - levels[self.problem.group]

    def may_go_on(self) -> bool:
        return self.used < self.allowed and not self.design.control.expired()

    def minimise(self, smoothing: float, exactly: bool = False) -> float:
        """Then b becomes the centre. Returns how far the free variables' residuals are from 0."""
        self.smoothing = smoothing
        self.exactly = exactly
        offset = self.centre / self.bound * smoothing
        u = offset + self.residual
        self._respond(u)
        self._descend(u)
        drift = smoothing * np.abs((self.b - self.centre) / self.bound).max()
        self.residual = u - offset
        self.centre = self.b
        return float(drift)

    def _descend(self, u: Array, trust: float = math.inf) -> bool:
        """Move u in place; say whether it reached the minimum before it had moved by `trust`."""
        box = self._box()
        start = u.copy() if trust < math.inf else None
        while self.may_go_on():
            b = self.b
            excess = self.sums - self.problem.sums(self.b)
            gradient = np.concatenate([self.w - self.combined, excess])
            leap = self._leap(u) if start is None else None
            direction, whole = leap or (self._direction(gradient), True)
            dw = direction[:-2]
            descent = float(direction @ gradient)
            if not descent < 0:
                self._respond(u)
                return True
            q = self.design.times(dw) + direction[-2:][self.problem.group]
            if start is None:
                self.swing = np.maximum(self.swing / 2, np.abs(q))
            length = huber.line_search(u, q, b, box, descent, float(dw @ dw))
            self.w = self.w + length * dw
            self.levels = self.levels + length * direction[-2:]
            u -= length * q
            changed = self._respond(u)
            if (whole and not changed and abs(length - 1) < 0.02) or self._near_enough(q):
                return True
            if whole and leap and not self.exactly and changed < self.free.sum() / 20:
                return True
            if start is not None and np.abs(u - start).mean() > trust:
                break
        return False

    def _near_enough(self, q: Array) -> bool:
        """Whether a full step moves nine in ten free variables little, beside the smoothing."""
        far = np.count_nonzero(np.abs(q[self.free]) > 0.3 * self.smoothing)
        return not self.exactly and bool(10 * far < np.count_nonzero(self.free))

    def _leap(self, u: Array) -> tuple[Array, bool] | None:
        """With many rows: the sum of several steps that see only the variables nearly free.

        The others are held on their bounds, which is right so long as they move little. Some rows,
        like those of a rare category, swing far, and count as nearly free from further away.
        Also says whether the steps reached their minimum.
        """
        n = len(u)
        width = self.design.width
        if n * width < _LEAP_VALUES or n < _LEAP_ROWS_A_COLUMN * width or not self.swing.any():
            return None
        box = self._box()
        reach = 2 * self.smoothing + 0.02 + self.swing
        near = np.flatnonzero(_responses(u + reach, box)[0] != _responses(u - reach, box)[0])
        if not 0 < len(near) < n / 2:
            return None
        few = copy(self)
        few.design, few.problem = self.design.take(near), self.problem.take(near)
        few.bound = self.bound[near]
        few.b = self.b[near]
        few.free = self.free[near]
        few.sums = self.sums - self.problem.sums(self.b) + few.problem.sums(few.b)
        whole = few._descend(u[near], reach[near].mean() / 2)
        self.b = self.b.copy()
        self.used = few.used
        self.b[near] = few.b
        self.free[near] = few.free
        self.combined = few.combined
        self.moments = few.moments
        return np.concatenate([few.w - self.w, few.levels - self.levels]), whole

    def _box(self) -> huber.Box:
        problem = self.problem
        return self.bound / self.smoothing, problem.lower, problem.upper, problem.epsilon

    def _respond(self, u: Array) -> int:
        """Set b from u, keep F'b and the moments in step, and count the changes of freedom."""
        b, free = _responses(u, self._box())
        self.combined = self.combined + self.design.combine(b - self.b)
        changed = np.flatnonzero(free != self.free)
        entering = changed
        if len(changed) >= np.count_nonzero(free):
            self.moments[:] = 0
            entering = np.flatnonzero(free)
        weights = self.bound[entering] * np.where(free[entering], 1, -1)
        self.design.add_moments(self.moments, entering, weights, self.problem.group[entering])
        self.b = b
        self.free = free
        return len(changed)

    def _direction(self, gradient: Array) -> Array:
        self.used += 1
        # The Hessian times the smoothing. The small terms keep it regular when few are free.
        diagonal = np.abs(self.moments.diagonal()) * (1 + 1e-14)
        diagonal[:-2] += self.smoothing
        diagonal[-2:] += 1e-10 * self.bound.min()
        return _solve_symmetric(self.moments, diagonal, -self.smoothing * gradient)


def _responses(u: Array, box: huber.Box) -> tuple[Array, Array]:
    b = np.empty_like(u)
    free = np.empty(len(u), bool)
    huber.respond(u, box, b, free)
    return b, free


def _solve_symmetric(lower: Array, diagonal: Array, right: Array) -> Array:
    """Solve a positive definite system that rounding may have spoilt, given its lower triangle."""
    if len(lower) > _CHOLESKY_FROM:
        from scipy.linalg.lapack import dposv

        matrix = lower.copy()
        np.fill_diagonal(matrix, diagonal)
        with serial_blas():
            *_, solution, failed = dposv(matrix.T, right, overwrite_a=True)
        if not failed:
            return solution
    matrix = np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
    scale = diagonal**-0.5
    np.fill_diagonal(matrix, diagonal)
    matrix *= scale
    matrix *= scale[:, None]
    try:
        return scale * np.linalg.solve(matrix, scale * right)
    except np.linalg.LinAlgError:
        return scale * np.linalg.lstsq(matrix, scale * right)[0]
