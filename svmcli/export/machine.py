"""Kernel values and decision values as graph operators."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add, mul

import numpy as np

from svmcli.errors import SvmError
from svmcli.export.graph import Tensor, check_size
from svmcli.kernels import Kernel
from svmcli.kernels.vectors import dense, squared_norms
from svmcli.svm import FittedSVM, class_pairs

Array = np.ndarray


def check_kernel(kernel: Kernel) -> None:
    if kernel.name != "linear" and kernel.name not in KERNEL_VALUES:
        raise SvmError(
            f"ONNX cannot express the {kernel.name} kernel",
            cure=f"fit with one of linear, {', '.join(KERNEL_VALUES)}",
        )


def decisions(machine: FittedSVM, X: Tensor) -> Tensor:
    """(rows, pairs), as `FittedSVM.decision`."""
    kernel = machine.spec.kernel
    vectors = machine.vectors
    if not len(machine.support):
        return X.spoiled() + machine.intercept
    if kernel.name == "linear":
        return X @ machine.weights().T + machine.intercept
    check_size(8 * vectors.shape[0] * vectors.shape[1])
    values = KERNEL_VALUES[kernel.name](X, dense(vectors), **kernel.settings)
    if len(machine.counts) < 3:
        return values @ machine.coef.T + machine.intercept
    # A class's vectors give its part in each of its k - 1 pairs; a pair then adds its two parts.
    k = machine.n_classes
    edges = np.cumsum(machine.counts)[:-1]
    members = np.split(np.arange(len(machine.support)), edges)
    parts = Tensor.beside(*(values.take(own) @ machine.coef[:, own].T for own in members))
    first, second = np.array(class_pairs(k)).T
    sums = parts.take(first * (k - 1) + second - 1) + parts.take(second * (k - 1) + first)
    return sums + machine.intercept


# Gamma is folded into the vectors, since onnxruntime rounds a factor beside MatMul to float32.
def _poly(X: Tensor, Z: Array, gamma: float, coef0: float, degree: int) -> Tensor:
    return (X @ (gamma * Z.T) + float(coef0)).op("Pow", float(degree))


def _sigmoid(X: Tensor, Z: Array, gamma: float, coef0: float) -> Tensor:
    return (X @ (gamma * Z.T) + float(coef0)).op("Tanh")


def _rbf(X: Tensor, Z: Array, gamma: float) -> Tensor:
    """|x - z|^2 = x'x + z'z - 2 x'z, which cancels least around the mean of the vectors."""
    X = X - Z.mean(axis=0)
    Z = Z - Z.mean(axis=0)
    exponent = X @ (2 * gamma * Z.T) - gamma * squared_norms(Z) - (X * X).sum() * float(gamma)
    return exponent.op("Min", 0.0).op("Exp")


def _features(X: Tensor, Z: Array) -> Iterator[tuple[Tensor, Tensor]]:
    """Each feature's (rows, 1) and (vectors,), so that nothing has the size of all three."""
    return ((X.take([place]), X.graph.constant(column)) for place, column in enumerate(Z.T))


def _squared_differences(X: Tensor, Z: Array) -> Iterator[Tensor]:
    return (difference * difference for difference in (x - z for x, z in _features(X, Z)))


def _laplace(X: Tensor, Z: Array, gamma: float) -> Tensor:
    """By differences, because a square root would magnify the rounding of the way of `_rbf`."""
    return (reduce(add, _squared_differences(X, Z)).op("Sqrt") * -float(gamma)).op("Exp")


def _anova(X: Tensor, Z: Array, gamma: float, degree: int) -> Tensor:
    terms = ((square * -float(gamma)).op("Exp") for square in _squared_differences(X, Z))
    return reduce(add, terms).op("Pow", float(degree))


def _spline(X: Tensor, Z: Array) -> Tensor:
    def factor(x: Tensor, z: Tensor) -> Tensor:
        m = x.op("Min", z)
        return 1.0 + x * z * (1.0 + m) - m * m * ((x + z) / 2.0 - m / 3.0)

    return reduce(mul, (factor(x, z) for x, z in _features(X, Z)))


def _precomputed(X: Tensor, Z: Array) -> Tensor:
    return X.take(Z[:, 0])


# Each gives (rows, vectors) from the rows, the vectors and the kernel's settings.
KERNEL_VALUES: dict[str, Callable[..., Tensor]] = {
    "poly": _poly,
    "rbf": _rbf,
    "sigmoid": _sigmoid,
    "laplace": _laplace,
    "anova": _anova,
    "spline": _spline,
    "precomputed": _precomputed,
}
