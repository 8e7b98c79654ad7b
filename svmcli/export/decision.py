"""Kernel values and decision values as graph operators."""

from collections.abc import Callable
from functools import partial

import numpy as np

from svmcli.errors import SvmError
from svmcli.export.graph import Tensor, check_size
from svmcli.export.local import local_decision_values, of_distances, row_distances
from svmcli.kernels import Kernel
from svmcli.kernels.vectors import dense, squared_norms
from svmcli.svm import FittedSVM, class_pairs
from svmcli.svm.local.model import LocalSVM

Array = np.ndarray


def check_kernel(kernel: Kernel) -> None:
    """Refuse a kernel that has no translation."""
    if kernel.name != "linear" and kernel.name not in KERNEL_VALUES:
        raise SvmError(
            f"ONNX cannot express the {kernel.name} kernel",
            cure=f"fit with one of linear, {', '.join(KERNEL_VALUES)}",
        )


def decision_values(svm: FittedSVM, X: Tensor) -> Tensor:
    """Return (rows, pairs), as `FittedSVM.decision_function` does."""
    kernel = svm.params.kernel
    if isinstance(svm, LocalSVM):
        return local_decision_values(svm, X)
    if kernel.name == "linear":
        return X @ svm.weights().T + svm.intercept
    if not len(svm.support):
        return X.zero_if_finite() + svm.intercept
    check_size(8 * svm.vectors.shape[0] * svm.vectors.shape[1])
    kernel_values = KERNEL_VALUES[kernel.name]
    if kernel.measure.n_warps:
        kernel_values = partial(_of_distance, kernel.name, n_warps=kernel.measure.n_warps)
    values = kernel_values(X, dense(svm.vectors), **kernel.settings)
    if len(svm.counts) < 3:
        return values @ svm.coef.T + svm.intercept
    # A class's vectors give its part in each of its k - 1 pairs, and a pair adds its two parts.
    k = svm.n_classes
    by_class = np.split(np.arange(len(svm.support)), np.cumsum(svm.counts)[:-1])
    parts = Tensor.beside(*(values.take(own) @ svm.coef[:, own].T for own in by_class))
    first, second = np.array(class_pairs(k)).T
    sums = parts.take(first * (k - 1) + second - 1) + parts.take(second * (k - 1) + first)
    return sums + svm.intercept


# Gamma is folded into the vectors, since onnxruntime rounds a factor beside MatMul to float32.
def _poly(X: Tensor, Z: Array, gamma: float, coef0: float, degree: int) -> Tensor:
    return (X @ (gamma * Z.T) + float(coef0)).op("Pow", float(degree))


def _sigmoid(X: Tensor, Z: Array, gamma: float, coef0: float) -> Tensor:
    return (X @ (gamma * Z.T) + float(coef0)).op("Tanh")


def _rbf(X: Tensor, Z: Array, gamma: float) -> Tensor:
    """Use |x - z|^2 = x'x + z'z - 2 x'z, which cancels least around the mean of the vectors."""
    X = X - Z.mean(axis=0)
    Z = Z - Z.mean(axis=0)
    exponent = X @ (2 * gamma * Z.T) - gamma * squared_norms(Z) - (X * X).sum() * float(gamma)
    return exponent.op("Min", 0.0).op("Exp")


def _of_distance(name: str, X: Tensor, Z: Array, gamma: float, n_warps: int = 0) -> Tensor:
    """Take |x - z| from differences, as a square root would magnify the rounding of `_rbf`."""
    vectors = X.graph.constant(Z)
    distances = X.by_row(lambda x: row_distances(x, vectors, Z.shape[1] - n_warps, n_warps))
    return of_distances(name, distances, gamma)


def _anova(X: Tensor, Z: Array, gamma: float, degree: int) -> Tensor:
    sums = X.by_row(lambda x: of_distances("rbf", x - Z, gamma).sum(keepdims=False))
    return sums.op("Pow", float(degree))


def _spline(X: Tensor, Z: Array) -> Tensor:
    def of_row(x: Tensor) -> Tensor:
        z = x.graph.constant(Z)
        m = x.op("Min", z)
        factors = 1.0 + x * z * (1.0 + m) - m * m * ((x + z) / 2.0 - m / 3.0)
        return factors.op("ReduceProd", [1], keepdims=0)

    return X.by_row(of_row)


# Each function returns the kernel's values (rows, vectors) from the rows, vectors and settings.
KERNEL_VALUES: dict[str, Callable[..., Tensor]] = {
    "poly": _poly,
    "rbf": _rbf,
    "sigmoid": _sigmoid,
    "laplace": partial(_of_distance, "laplace"),
    "matern": partial(_of_distance, "matern"),
    "anova": _anova,
    "spline": _spline,
    "precomputed": lambda X, Z: X.take(Z[:, 0]),
}
