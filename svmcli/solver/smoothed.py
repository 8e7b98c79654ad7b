"""One stage of `newton`: a primal problem with a smoothed loss, minimised by Newton's method.

The unknowns are the weights w and the multipliers. The gradient is (w - F'b, the lack in the sums
of b), and the Hessian is the identity on w plus the free variables' outer products, each times its
slope. As in Keerthi and DeCoste (2005), each step ends with a line search along the pieces.
"""

import math
from copy import copy

import numpy as np

from svmcli.runtime.blas import serial_blas
from svmcli.solver import heuristics, huber
from svmcli.solver.features import FeatureMap, from_lower_triangle
from svmcli.solver.problem import Problem

Array = np.ndarray


class SmoothedProblem:
    """The point (w, multipliers), and what Newton's method needs to know there.

    b, is_free: each dual variable's value, and whether it is on a sloping piece.
    dual_w: F'b, which equals w at the minimum.
    outer_products: those of the free variables' bordered rows, weighted by their bounds.
    recent_change: how far the last few steps would have moved each residual at full length.
    """

    def __init__(self, features: FeatureMap, problem: Problem, max_steps: int) -> None:
        n = len(problem.linear_term)
        width = features.width
        self.features = features
        self.problem = problem
        self.max_steps = max_steps
        self.n_steps = 0
        self.stages = heuristics.newton_stages(n, width)
        self.bound = np.maximum(problem.upper, -problem.lower)
        self.sums = problem.sums(problem.start)
        self.w = np.zeros(width)
        self.multipliers = np.zeros(2)
        self.residual = problem.linear_term
        self.center = np.zeros(n)
        self.b = np.zeros(n)
        self.is_free = np.zeros(n, bool)
        self.dual_w = np.zeros(width)
        self.outer_products = np.zeros((width + 2, width + 2))
        self.recent_change = np.zeros(n)

    def move_to(self, w: Array, multipliers: Array, center: Array) -> None:
        """Start from this point, with this center for the dual variables."""
        problem = self.problem
        self.w = w
        self.multipliers = multipliers
        self.center = center
        self.residual = problem.linear_term - self.features.times(w) - multipliers[problem.group]

    def may_go_on(self) -> bool:
        """Whether steps and time are left."""
        return self.n_steps < self.max_steps and not self.features.control.expired()

    def minimise(self, smoothing: float, exactly: bool = False) -> float:
        """Minimise at this smoothing, and make b the center.

        Return the largest residual among the free variables, which is 0 at the SVM's optimum.
        """
        self.smoothing = smoothing
        self.exactly = exactly
        if self.stages.follows_path and self.is_free.any():
            self._predict()
        offset = self.center / self.bound * smoothing
        u = offset + self.residual
        self._update_dual(u)
        self._descend(u)
        largest = smoothing * np.abs((self.b - self.center) / self.bound).max()
        self.residual = u - offset
        self.center = self.b
        return float(largest)

    def _predict(self) -> None:
        """Take the step that would follow the minimum to the new smoothing, if no freedom changed.

        This is the predictor of a path-following method. Without it the steeper slopes would send
        most free variables to a bound, from where they come back only a few at each step.
        """
        problem = self.problem
        distance_from_kink = self.residual - problem.epsilon * np.sign(self.b)
        change = distance_from_kink * self.is_free * self.bound / self.smoothing
        gradient = -np.concatenate([self.features.transpose_times(change), problem.sums(change)])
        direction = self._newton_direction(gradient)
        self.w = self.w + direction[:-2]
        self.multipliers = self.multipliers + direction[-2:]
        self.residual = self.residual - self._change_in_fit(direction)

    def _change_in_fit(self, direction: Array) -> Array:
        """Return what a full step along this direction takes from each residual."""
        return self.features.times(direction[:-2]) + direction[-2:][self.problem.group]

    def _descend(self, u: Array, trust_radius: float = math.inf) -> bool:
        """Take Newton steps, moving the variables' arguments u in place.

        Return whether the minimum was reached before u had moved by `trust_radius` on average.
        """
        box = self._box()
        is_shrunken = trust_radius < math.inf
        start = u.copy() if is_shrunken else u
        while self.may_go_on():
            lack = self.sums - self.problem.sums(self.b)
            gradient = np.concatenate([self.w - self.dual_w, lack])
            b = self.b
            shrunken_steps = None if is_shrunken else self._steps_on_nearly_free(u)
            direction, is_complete = shrunken_steps or (self._newton_direction(gradient), True)
            dw = direction[:-2]
            descent = float(direction @ gradient)
            if not descent < 0:
                self._update_dual(u)
                return True
            q = self._change_in_fit(direction)
            if not is_shrunken:
                self.recent_change = np.maximum(self.recent_change / 2, np.abs(q))
            length = huber.line_search(u, q, b, box, descent, float(dw @ dw))
            self.w = self.w + length * dw
            self.multipliers = self.multipliers + length * direction[-2:]
            u -= length * q
            n_changed = self._update_dual(u)
            is_exact = is_complete and not n_changed and abs(length - 1) < 0.02
            if is_exact or self._is_near_enough(q):
                return True
            has_settled = is_complete and n_changed < self.is_free.sum() / 20
            if shrunken_steps and has_settled and not self.exactly:
                return True
            if is_shrunken and np.abs(u - start).mean() > trust_radius:
                break
        return False

    def _is_near_enough(self, q: Array) -> bool:
        """Whether a full step q moves nine in ten free variables little, beside the smoothing."""
        n_far = np.count_nonzero(np.abs(q[self.is_free]) > self.stages.accuracy * self.smoothing)
        return not self.exactly and bool(10 * n_far < np.count_nonzero(self.is_free))

    def _steps_on_nearly_free(self, u: Array) -> tuple[Array, bool] | None:
        """Return the sum of several steps that see only the variables that are nearly free.

        This is shrinking: the others are held on their bounds, which is right so long as they move
        little. Some rows, like those of a rare category, move far, and count as nearly free from
        further away. Also return whether the steps reached their minimum. Return None if there
        are too few rows to gain by it.
        """
        n = len(u)
        if not (heuristics.newton_shrinks(n, self.features.width) and self.recent_change.any()):
            return None
        box = self._box()
        reach = 2 * self.smoothing + 0.02 + self.recent_change
        near = np.flatnonzero(_dual_values(u + reach, box)[0] != _dual_values(u - reach, box)[0])
        if not 0 < len(near) < n / 2:
            return None
        shrunken = copy(self)
        shrunken.features = self.features.take(near)
        shrunken.problem = self.problem.take(near)
        shrunken.bound = self.bound[near]
        shrunken.b = self.b[near]
        shrunken.is_free = self.is_free[near]
        shrunken.sums = self.sums - self.problem.sums(self.b) + shrunken.problem.sums(shrunken.b)
        is_complete = shrunken._descend(u[near], reach[near].mean() / 2)
        self.n_steps = shrunken.n_steps
        self.b = self.b.copy()
        self.b[near] = shrunken.b
        self.is_free[near] = shrunken.is_free
        self.dual_w = shrunken.dual_w
        direction = np.concatenate([shrunken.w - self.w, shrunken.multipliers - self.multipliers])
        return direction, is_complete

    def _box(self) -> huber.Box:
        problem = self.problem
        return self.bound / self.smoothing, problem.lower, problem.upper, problem.epsilon

    def _update_dual(self, u: Array) -> int:
        """Set b from u, with F'b and the outer products. Return how many changed their freedom."""
        b, is_free = _dual_values(u, self._box())
        self.dual_w = self.dual_w + self.features.transpose_times(b - self.b)
        changed = np.flatnonzero(is_free != self.is_free)
        self.b = b
        self.is_free = is_free
        added = changed
        if len(changed) >= np.count_nonzero(is_free):
            self.outer_products[:] = 0
            added = np.flatnonzero(is_free)
        weights = self.bound[added] * np.where(is_free[added], 1, -1)
        group = self.problem.group[added]
        self.features.add_outer_products(self.outer_products, added, weights, group)
        return len(changed)

    def _newton_direction(self, gradient: Array) -> Array:
        self.n_steps += 1
        # The matrix is the Hessian times the smoothing. Small terms keep it regular.
        diagonal = np.abs(self.outer_products.diagonal()) * (1 + 1e-14)
        diagonal[:-2] += self.smoothing
        diagonal[-2:] += 1e-10 * self.bound.min()
        return _solve_symmetric(self.outer_products, diagonal, -self.smoothing * gradient)


def _dual_values(u: Array, box: huber.Box) -> tuple[Array, Array]:
    """Return the variables' values at u, and whether each is free."""
    b = np.empty_like(u)
    is_free = np.empty(len(u), bool)
    huber.dual_values(u, box, b, is_free)
    return b, is_free


def _solve_symmetric(lower: Array, diagonal: Array, right: Array) -> Array:
    """Solve a positive definite system that rounding may have spoilt, given its lower triangle."""
    if len(lower) > heuristics.MIN_CHOLESKY_ORDER:
        from scipy.linalg.lapack import dposv

        matrix = lower.copy()
        np.fill_diagonal(matrix, diagonal)
        with serial_blas():
            *_, solution, failed = dposv(matrix.T, right, overwrite_a=True)
        if not failed:
            return solution
    matrix = from_lower_triangle(lower)
    scale = diagonal**-0.5
    np.fill_diagonal(matrix, diagonal)
    matrix *= scale
    matrix *= scale[:, None]
    try:
        return scale * np.linalg.solve(matrix, scale * right)
    except np.linalg.LinAlgError:
        return scale * np.linalg.lstsq(matrix, scale * right)[0]
