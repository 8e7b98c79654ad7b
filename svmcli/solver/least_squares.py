"""The least-squares SVM (Suykens and Vandewalle, 1999), which is a linear system.

    minimise  |w|^2 / 2 + C sum_i weight_i (y_i - f(x_i))^2 / 2

The coefficients b and the intercept solve (K + D) b + intercept = y with sum b = 0, where the
diagonal D is 1 / (C weight). Conjugate gradients solve it, and only the preconditioner differs:

    up to MAX_CHOLESKY_ROWS rows    the Cholesky factor of K + D, so that one step is enough
    few explicit features F         the exact inverse of FF' + D, from the primal system
    otherwise                       that inverse for a Nystrom approximation of K, or a diagonal

As in the other solvers, a solution has converged when its residuals lie within the tolerance of
each other in float64.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels.operator import KernelOperator, TimeUp
from svmcli.kernels.vectors import squared_norms
from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control
from svmcli.runtime.lapack import cholesky, cholesky_solve
from svmcli.solver import heuristics
from svmcli.solver.features import (
    FeatureMap,
    Landmarks,
    LinearFeatures,
    NystromFeatures,
    from_lower_triangle,
)

Array = np.ndarray
LinearMap: TypeAlias = Callable[[Array], Array]

# Steps of conjugate gradients after which a fit gives up, unless it is given another limit.
_MAX_ITERATIONS = 5000
# About how many it takes without a factor of the kernel matrix. Each reads every row.
_TYPICAL_ITERATIONS = 20
# Times that it starts again from residuals in float64. Each gains several digits, or none will.
_MAX_REFINEMENTS = 8


@dataclass(frozen=True)
class LeastSquaresSolution:
    """coef, fitted: (rows,) the coefficients, and the decision values of the training rows."""

    coef: Array
    fitted: Array
    intercept: float
    converged: bool
    iterations: int


def solve_least_squares(
    operator: KernelOperator,
    y: Array,
    weights: Array,
    costs: list[float],
    tolerance: float,
    max_iter: int | None,
    landmarks: Landmarks | None,
) -> list[LeastSquaresSolution]:
    """Return the solution for each cost. Past the deadline, it is the best one so far."""
    operator.error_bound()  # refuses a kernel that overflows
    budget = _MAX_ITERATIONS if max_iter is None else max_iter
    with serial_blas():
        system = _choose_system(operator, weights, tolerance, landmarks)
        return [_solve(system, y, weights, cost, tolerance, budget) for cost in costs]


class _System(ABC):
    """Products with K, and approximate inverses of K + D."""

    control: Control

    @abstractmethod
    def prepare(self, cost: float) -> LinearMap:
        """Get ready for this cost, and return the preconditioner, whose results sum to 0."""

    @abstractmethod
    def product(self, b: Array) -> Array:
        """Return K b, in the quickest precision."""

    def exact_product(self, b: Array) -> Array:
        """Return K b in float64."""
        return self.product(b)

    def error(self, b: Array, n_steps: int) -> float:
        """Return a bound on the rounding that steps with the sum b leave in the residuals.

        By default products are exact, but nothing bounds what several steps gather.
        """
        return np.inf if n_steps > 1 else 0.0

    def intercept_shift(self, b: Array) -> float:
        """Return what to add to the intercept, if the system has moved the origin."""
        return 0.0


def _choose_system(
    operator: KernelOperator, weights: Array, tolerance: float, landmarks: Landmarks | None
) -> _System:
    """Choose by the shape of the data alone, so that the memory budget changes no result."""
    if landmarks is not None:
        return _Primal(NystromFeatures(operator, landmarks), operator, weights)
    is_small = len(operator) <= heuristics.MAX_CHOLESKY_ROWS
    if operator.kernel.name == "linear":
        width = operator.data.shape[1]
        if width <= min(len(operator), heuristics.MAX_NEWTON_FEATURES):
            return _NarrowLinear(operator, weights)
        if not is_small:
            return _WideLinear(operator, weights)
    return (_StoredKernel if is_small else _ComputedKernel)(operator, weights, tolerance)


def _solve(
    system: _System, y: Array, weights: Array, cost: float, tolerance: float, max_iter: int
) -> LeastSquaresSolution:
    """Run conjugate gradients, and again on the exact residuals while rounding may hide some."""
    ridge = 1 / (cost * weights)
    coef = np.zeros(len(y))
    residuals = y
    iterations = 0
    converged = False
    try:
        precondition = system.prepare(cost)
        for _ in range(_MAX_REFINEMENTS):
            step, estimate, used = _conjugate_gradients(
                system, ridge, precondition, residuals, tolerance / 2, max_iter - iterations
            )
            coef += step
            residuals = estimate
            iterations += used
            if system.error(step, iterations) > tolerance / 2:
                residuals = y - system.exact_product(coef) - ridge * coef
            converged = bool(np.ptp(residuals) <= tolerance)
            if converged or iterations >= max_iter or system.control.expired():
                break
    except TimeUp:
        converged = False
    except np.linalg.LinAlgError:
        raise SvmError(
            f"the squared loss has no solution at cost {cost:g}: the kernel matrix is not positive "
            "definite, or too nearly singular",
            cure="lower the cost, or choose another kernel or loss",
        ) from None
    intercept = float(np.average(residuals, weights=weights))
    fitted = y - ridge * coef - (residuals - intercept)
    intercept += system.intercept_shift(coef)
    return LeastSquaresSolution(coef, fitted, intercept, converged, iterations)


def _conjugate_gradients(
    system: _System,
    ridge: Array,
    precondition: LinearMap,
    target: Array,
    tolerance: float,
    max_iter: int,
) -> tuple[Array, Array, int]:
    """Return b with sum 0 whose residuals, target - (K + D) b, are level; those; and the steps."""
    b = np.zeros(len(target))
    residuals = target.copy()
    if np.ptp(residuals) == 0:
        return b, residuals, 0
    direction = np.zeros(len(b))
    previous = np.inf
    for iteration in range(max_iter):
        if (iteration and np.ptp(residuals) <= tolerance) or system.control.expired():
            return b, residuals, iteration
        centered = residuals - np.average(residuals, weights=1 / ridge)
        gradient = precondition(centered)
        current = centered @ gradient
        if not current > 0:
            return b, residuals, iteration
        direction = gradient + current / previous * direction
        try:
            image = system.product(direction) + ridge * direction
        except TimeUp:
            return b, residuals, iteration
        curvature = direction @ image
        if not curvature > 0:
            raise np.linalg.LinAlgError
        b += current / curvature * direction
        residuals -= current / curvature * image
        previous = current
    return b, residuals, max_iter


def _projected(inverse: LinearMap, n_rows: int) -> LinearMap:
    """Return the preconditioner, projected onto sum b = 0 (Gould, Hribar and Nocedal, 2001)."""
    normal = inverse(np.ones(n_rows))
    normal /= normal.sum()

    def apply(residuals: Array) -> Array:
        b = inverse(residuals - normal @ residuals)
        return b - normal * b.sum()

    return apply


class _Woodbury:
    """Solves (FF' + diag(1 / (C weights))) b + intercept = r with sum b = 0, through the primal."""

    def __init__(self, features: FeatureMap, weights: Array) -> None:
        self.features = features
        self.weights = weights
        moments = np.zeros((features.width + 2,) * 2)
        features.add_outer_products(
            moments, np.arange(len(weights)), weights, np.zeros(len(weights))
        )
        # The one group's border is the intercept's column.
        self.moments = from_lower_triangle(moments[:-1, :-1])

    def inverse(self, cost: float) -> LinearMap:
        weights = self.weights
        ridge = np.append(np.full(self.features.width, 1 / cost), 0)
        factor = cholesky(self.moments + np.diag(ridge))

        def apply(residuals: Array) -> Array:
            weighted = weights * residuals
            right_side = np.append(self.features.transpose_times(weighted), weighted.sum())
            w = cholesky_solve(factor, right_side[None])[0, :-1]
            errors = residuals - self.features.times(w)
            return cost * weights * (errors - np.average(errors, weights=weights))

        return apply


class _Primal(_System):
    """K = FF' for features that are few enough to factorise F'F."""

    def __init__(self, features: FeatureMap, operator: KernelOperator, weights: Array) -> None:
        self.features = features
        self.operator = operator
        self.weights = weights
        self.control = operator.control

    @cached_property
    def _woodbury(self) -> _Woodbury:
        return _Woodbury(self.features, self.weights)

    def prepare(self, cost: float) -> LinearMap:
        return self._woodbury.inverse(cost)

    def product(self, b: Array) -> Array:
        return self.features.times(self.features.transpose_times(b))


class _NarrowLinear(_Primal):
    """The linear kernel. Dense rows are centered, since a far origin would cost digits."""

    def __init__(self, operator: KernelOperator, weights: Array) -> None:
        self.X = operator.data[operator.index]
        self.origin = np.zeros(self.X.shape[1])
        if isinstance(self.X, np.ndarray):
            self.origin = self.X.mean(axis=0)
            self.X -= self.origin  # indexing has made a copy
        super().__init__(LinearFeatures(self.X, operator.control), operator, weights)

    def intercept_shift(self, b: Array) -> float:
        return -float(self.origin @ self.features.transpose_times(b))


class _WideLinear(_NarrowLinear):
    """The linear kernel on too many rows and columns for a factor, such as words."""

    def prepare(self, cost: float) -> LinearMap:
        diagonal = squared_norms(self.X) + 1 / (cost * self.weights)
        return _projected(lambda residuals: residuals / diagonal, len(diagonal))

    def product(self, b: Array) -> Array:
        return self.X @ (b @ self.X)


class _ComputedKernel(_System):
    """A kernel matrix whose values are computed for each product, or read from the row cache."""

    def __init__(self, operator: KernelOperator, weights: Array, tolerance: float) -> None:
        self.operator = operator
        self.weights = weights
        self.tolerance = tolerance
        self.control = operator.control
        self.bound = operator.error_bound()
        self.rows = np.arange(len(operator))
        self.dtype: Any = np.float64

    def _precision(self, cost: float) -> Any:
        """Return float32 if its roundings, as a random matrix, are small beside D."""
        if self.bound.needs_float64 or self.tolerance < heuristics.MIN_FLOAT32_TOLERANCE:
            return np.float64
        rounding = np.finfo(np.float32).eps * self.bound.mean_error_scale
        noise = 2 * rounding * np.linalg.norm(self.bound.norms)
        return np.float32 if 2 * noise * cost * self.weights.max() < 1 else np.float64

    @cached_property
    def _nystrom_features(self) -> Array:
        """Return features (rows, rank) that reproduce K on randomly drawn landmarks."""
        rank = heuristics.preconditioner_rank(len(self.rows))
        landmarks = np.sort(np.random.default_rng(0).choice(self.rows, rank, replace=False))
        columns = self.operator.block(self.rows, landmarks)
        eigenvalues, basis = np.linalg.eigh(columns[landmarks])
        kept = eigenvalues >= 1e-10 * eigenvalues[-1]
        return columns @ (basis[:, kept] / np.sqrt(np.maximum(eigenvalues[kept], 1e-300)))

    def prepare(self, cost: float) -> LinearMap:
        self.dtype = self._precision(cost)
        self.operator.cache_rows(self.dtype, _TYPICAL_ITERATIONS)
        features = self._nystrom_features
        # What the landmarks miss of K's diagonal joins D.
        missed = np.maximum(self.operator.diagonal() - squared_norms(features), 0)
        inverse_ridge = 1 / (missed + 1 / (cost * self.weights))
        return _Woodbury(LinearFeatures(features, self.control), inverse_ridge).inverse(1.0)

    def product(self, b: Array) -> Array:
        return self.operator.matvec(self.rows, None, b[None], self.dtype)[0]

    def exact_product(self, b: Array) -> Array:
        return self.operator.matvec(self.rows, None, b[None], np.float64)[0]

    def error(self, b: Array, n_steps: int) -> float:
        rounding = np.finfo(self.dtype).eps * self.bound.error_scale.max()
        return float(rounding * np.linalg.norm(b * self.bound.norms))


class _StoredKernel(_ComputedKernel):
    """A kernel matrix that is small enough to keep whole, and to factorise for each cost."""

    def prepare(self, cost: float) -> LinearMap:
        if self._precision(cost) == np.float32:
            try:
                return self._factorize(cost, np.float32)
            except np.linalg.LinAlgError:
                pass
        return self._factorize(cost, np.float64)

    def _factorize(self, cost: float, dtype: Any) -> LinearMap:
        n = len(self.rows)
        self.dtype = dtype
        self.matrix = self.operator.padded_block(None, dtype)[:, :n]
        shifted = self.operator.scratch("factor", (n, n), dtype)
        shifted[:] = self.matrix
        shifted[self.rows, self.rows] += 1 / (cost * self.weights)
        factor = cholesky(shifted)
        return _projected(lambda r: cholesky_solve(factor, r[None])[0].astype(float), n)

    def product(self, b: Array) -> Array:
        return (self.matrix @ b.astype(self.dtype)).astype(float)

    def exact_product(self, b: Array) -> Array:
        return self.product(b) if self.dtype == np.float64 else super().exact_product(b)
