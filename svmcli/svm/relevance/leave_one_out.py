"""The leave-one-out loss of a least-squares SVM, and its gradient by the features' weights.

With the kernel matrix K and a ridge, the leave-one-out residuals are a / diag(V), where
V = (K + ridge I)^-1 and a = V y. Their loss therefore has a closed-form gradient with respect to K
(Rasmussen and Williams 2006, section 5.4.2), and through K with respect to each feature's weight.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from svmcli.kernels import KERNELS, shapes
from svmcli.kernels.cpu.mixed import PackedCoordinates
from svmcli.runtime.compiling import compiled
from svmcli.runtime.lapack import positive_definite_inverse

Array = np.ndarray

# A smaller ridge makes the float32 factorisation fail.
MIN_RIDGE = 1e-4
# The slope of Laplace's kernel is unbounded at 0, so it is taken at this distance or more.
MIN_DISTANCE = 0.01


@dataclass
class SquaredLoss:
    """The log of the mean squared residual, scaled as a normal log-likelihood."""

    targets: Array

    def slope(self, rows: Array, residuals: Array, weights: Array) -> Array:
        """Return the derivative of the loss by each residual (rows, outputs)."""
        weighted = weights * residuals
        return weighted / ((weighted * residuals).mean() + 1e-12)


class SoftmaxLoss:
    """The log loss of a softmax of the outputs, whose sharpness and offsets follow the descent.

    Unlike the squared loss, it does not punish an output for being too far on the right side.
    Two classes share one output.
    """

    def __init__(self, classes: Array) -> None:
        self.classes = np.unique(classes, return_inverse=True)[1]
        self.indicators = np.eye(self.classes.max() + 1, dtype=np.float32)[self.classes]
        outputs = self.indicators[:, :1] if self.indicators.shape[1] == 2 else self.indicators
        self.targets = (outputs - outputs.mean(axis=0)) / np.sqrt(outputs.var(axis=0).mean())
        self.sharpness = 2.0
        self.offsets = np.zeros(self.indicators.shape[1])

    def slope(self, rows: Array, residuals: Array, weights: Array) -> Array:
        """Return the derivative of the loss by each residual (rows, outputs)."""
        truth = np.asfortranarray(self.indicators[rows])
        outputs = np.zeros(truth.shape, order="F")  # Sums over the few classes are quick so.
        outputs[:, : residuals.shape[1]] = self.targets[rows] - residuals
        for _ in range(3):
            self._newton_step(outputs, truth)
        errors = truth - self._probabilities(outputs)
        return (self.sharpness * weights * errors[:, : residuals.shape[1]]).astype(np.float32)

    def _probabilities(self, outputs: Array) -> Array:
        logits = self.sharpness * outputs + self.offsets
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def _newton_step(self, outputs: Array, truth: Array) -> None:
        """Move the sharpness and then the offsets by one damped and bounded Newton step."""
        shares = self._probabilities(outputs)
        means = (shares * outputs).sum(axis=1)
        gradient = ((shares - truth) * outputs).sum() + 0.1 * self.sharpness
        curvature = (shares * outputs**2).sum() - means @ means + 0.1
        self.sharpness = np.clip(self.sharpness - np.clip(gradient / curvature, -1, 1), 0.3, 30)
        shares = self._probabilities(outputs)
        curvatures = 2 * (shares * (1 - shares)).sum(axis=0) + 2
        self.offsets -= np.clip((shares - truth).sum(axis=0) / curvatures, -1, 1)


Loss = SquaredLoss | SoftmaxLoss


def leave_one_out_gradient(
    Z: Array, n_warps: int, rows: Array, loss: Loss, row_weights: Array, kernel: str, ridge: float
) -> tuple[Array, Array, float, float]:
    """Return the derivatives of a sample's loss, or raise LinAlgError if the ridge is too small.

    Z: (rows, coordinates) of the sample, centered, of which the last `n_warps` are warps.
    row_weights: (rows,) they divide the ridge, and multiply the loss.
    The derivatives are by the log of each feature's weight, by each row's warps (warps, rows), and
    by the ridge. Last comes the share of the targets' squares that is left in the residuals.
    """
    packed = PackedCoordinates(Z, n_warps)
    K = packed.block(form=(KERNELS[kernel].shape, 1.0, 0.0, 0))
    system = K + 1  # The constant stands for the intercept.
    np.fill_diagonal(system, 2 + MIN_RIDGE + ridge / row_weights)
    V = positive_definite_inverse(system)
    targets = loss.targets[rows]
    a = V @ targets
    diagonal = V.diagonal()[:, None]
    residuals = a / diagonal
    scaled_slope = loss.slope(rows, residuals, row_weights[:, None]) / diagonal
    # This is twice the derivative by K, in its symmetric form.
    by_kernel = _weighted_square(V, 2 * (scaled_slope * residuals).sum(axis=1))
    b = V @ scaled_slope
    by_kernel -= np.hstack([a, b]) @ np.hstack([b, a]).T
    by_ridge = float((by_kernel.diagonal() / row_weights).sum()) / 2
    by_distance = by_kernel
    by_distance *= _slopes(kernel, K, packed)
    np.fill_diagonal(by_distance, 0)
    plain, warps = np.hsplit(Z, [Z.shape[1] - n_warps])
    by_weight = by_distance.sum(axis=0) @ (plain * plain)
    by_weight -= (plain * (by_distance @ plain)).sum(axis=0)
    by_warp = np.empty((n_warps, len(Z)), np.float32)
    if n_warps:
        _signed_sums(by_distance, np.ascontiguousarray(warps.T), by_warp)
    left, whole = ((row_weights @ np.square(each)).sum() + 1e-12 for each in (residuals, targets))
    return by_weight, by_warp, by_ridge, float(left / whole)


def _slopes(kernel: str, K: Array, packed: PackedCoordinates) -> Array:
    """Return the derivative of the kernel values K by the squared distance. K is overwritten."""
    if kernel == "rbf":
        K *= -1
    elif kernel == "matern":
        np.multiply(packed.block(form=(shapes.EXPONENTIAL, 3**0.5, 0.0, 0)), -1.5, out=K)
    else:
        squared = packed.block()
        K /= np.sqrt(np.maximum(squared, MIN_DISTANCE**2, out=squared), out=squared)
        K *= -0.5
    return K


@partial(compiled, fastmath={"reassoc"})
def _signed_sums(G: Array, U: Array, sums: Array) -> None:
    """Set sums[j, i] to the sum over k of G[i, k] sign(U[j, i] - U[j, k])."""
    zero = np.float32(0)
    for i in range(len(G)):
        for j in range(len(U)):
            total = zero
            for k in range(len(G)):
                g = G[i, k]
                total += (g if U[j, i] > U[j, k] else zero) - (g if U[j, i] < U[j, k] else zero)
            sums[j, i] = total


def _weighted_square(V: Array, weights: Array) -> Array:
    """Return V' diag(weights) V from products of the form A'A, which take half the work."""
    order = np.argsort(weights, kind="stable")
    scaled = V[order]
    scaled *= np.sqrt(np.abs(weights[order]))[:, None]
    negative, positive = np.split(scaled, [np.count_nonzero(weights < 0)])
    square = positive.T @ positive
    if len(negative):
        square -= negative.T @ negative
    return square
