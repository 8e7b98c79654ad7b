"""Feature weights for a distance kernel, learned by gradient descent on a leave-one-out loss.

A least-squares SVM with the kernel matrix K and a ridge has the leave-one-out residuals
a / diag(V), where V = (K + ridge I)^-1 and a = V y. Their loss therefore has a closed-form gradient
with respect to K (Rasmussen and Williams 2006, section 5.4.2), and through K with respect to each
feature's weight. Adam follows that gradient on small samples of the rows.

The logarithm of a feature's weight is a sum of effects: one for all features, and one for each
group that the feature belongs to. Normal priors pull the effects to 0, so that few rows give nearly
equal weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmcli.blas import serial_blas
from svmcli.kernels import KERNELS, card, shapes

Array = np.ndarray

# A sample has one in 40 of the rows, within these limits. A step's time grows with their cube.
ROWS_PER_SAMPLED_ROW = 40
MIN_BATCH_ROWS = 400
MAX_BATCH_ROWS = 800
# This first share of the steps finds the weights roughly, for which the smallest samples do.
ROUGH_SHARE = 0.75
# Every third sample is the neighbourhood of one row, which shows how rough the target is nearby.
LOCAL_BATCH_EVERY = 3
# Samples are drawn from at most this many values of the table, to bound the memory.
MAX_POOL_VALUES = 8_000_000
# More than half of what one step's temporary arrays take, and under glibc's limit of 32 MiB.
TEMPORARY_BYTES = 24_000_000
# There is one step for each 100 rows, within these limits.
ROWS_PER_STEP = 100
MIN_STEPS = 30
MAX_STEPS = 80
# Adam's step length in log weights (shorter if there are more steps), the decay of its two
# moments, and its damping.
LEARNING_RATE = 0.35
MOMENTUM = 0.7
SQUARE_MOMENTUM = 0.95
DAMPING = 0.05
# Where the descent starts: the features' total variance, and the ridge.
FIRST_VARIANCE = {"rbf": 0.37, "laplace": 0.37, "matern": 0.12}
FIRST_RIDGE = 0.135
# All rows support a narrower kernel than a sample, so weights grow by this power of their ratio.
NARROWING = 0.2
# From this many multiply-adds, a step takes the CPU longer than its dozens of calls take a GPU.
MIN_GPU_STEP_WORK = 3e8
# A smaller ridge makes the float32 factorisation fail.
MIN_RIDGE = 1e-4
# Beyond this squared distance every kernel value is negligible, and would be a slow denormal.
MAX_SQUARED_DISTANCE = {"rbf": 30.0, "laplace": 900.0, "matern": 300.0}

# The derivative of each kernel (at gamma 1) by the squared distance, from its values K and that
# distance. Laplace's is unbounded at 0, so it is capped.
SLOPES: dict[str, Callable[[Array, Array], Array]] = {
    "rbf": lambda K, squared: -K,
    "laplace": lambda K, squared: K * -0.5 / np.maximum(np.sqrt(squared), 0.01),
    "matern": lambda K, squared: K * -1.5 / (1 + np.sqrt(3 * squared)),
}


class Grouping(NamedTuple):
    """Each feature's group (features,), and the prior standard deviation of a group's effect."""

    groups: Array
    prior_sd: float


class Relevance(NamedTuple):
    """The weights (features,) of the squared differences at gamma 1, and the ridge for them."""

    weights: Array
    ridge: float


@dataclass
class SquaredLoss:
    """The log of the mean squared residual, scaled as a normal log-likelihood."""

    targets: Array

    def slope(self, rows: Array, residuals: Array) -> Array:
        """Return the derivative of the loss by each residual (rows, 1)."""
        return residuals / (np.square(residuals).mean() + 1e-12)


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

    def slope(self, rows: Array, residuals: Array) -> Array:
        """Return the derivative of the loss by each residual (rows, outputs)."""
        truth = self.indicators[rows]
        outputs = np.zeros(truth.shape)
        outputs[:, : residuals.shape[1]] = self.targets[rows] - residuals
        for _ in range(3):
            self._newton_step(outputs, truth)
        errors = truth - self._probabilities(outputs)
        return (self.sharpness * errors[:, : residuals.shape[1]]).astype(np.float32)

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
    Z: Array, rows: Array, loss: Loss, row_weights: Array, kernel: str, ridge: float, xp: Any = np
) -> tuple[Array, float]:
    """Return the derivatives of a sample's loss by the log of each weight, and by the ridge.

    Z: (rows, features), the sample's centred features times the roots of their weights.
    xp: numpy, or cupy to hold the matrices on a GPU.
    Raises LinAlgError if the ridge is too small for the precision.
    """
    Z = xp.asarray(Z)
    squares = Z * Z
    norms = squares.sum(axis=1)
    squared = (-2 * Z) @ Z.T
    squared += norms
    squared += norms[:, None]
    xp.clip(squared, 0, MAX_SQUARED_DISTANCE[kernel], out=squared)
    xp.fill_diagonal(squared, 0)
    K = shapes.shape(squared, KERNELS[kernel].shape, 1.0, 0.0, 0)
    system = K + 1  # The constant stands for the intercept.
    xp.fill_diagonal(system, 2 + ridge)
    V = _inverse(xp, system)
    a = V @ xp.asarray(loss.targets[rows])
    diagonal = V.diagonal()[:, None]
    residuals = a / diagonal
    slope = row_weights[rows, None] * loss.slope(rows, card.to_host(xp, residuals))
    scaled_slope = xp.asarray(slope) / diagonal
    by_kernel = _weighted_square(V, (scaled_slope * residuals).sum(axis=1))
    by_kernel -= (V @ scaled_slope) @ a.T
    by_distance = by_kernel * SLOPES[kernel](K, squared)
    xp.fill_diagonal(by_distance, 0)
    totals = by_distance.sum(axis=0) + by_distance.sum(axis=1)
    by_weight = totals @ squares - 2 * (Z * (by_distance @ Z)).sum(axis=0)
    return card.to_host(xp, by_weight), float(by_kernel.trace())


def _inverse(xp: Any, matrix: Any) -> Any:
    """Return the inverse of a positive definite matrix, or raise LinAlgError."""
    if xp is np:
        from svmcli.lapack import positive_definite_inverse

        return positive_definite_inverse(matrix)
    inverse = xp.linalg.inv(matrix)
    # CuPy does not look at whether the factorisation failed.
    if not float(inverse.diagonal().min()) > 0:
        raise np.linalg.LinAlgError
    return inverse


def _weighted_square(V: Array, weights: Array) -> Array:
    """Return V' diag(weights) V from products of the form A'A, which take half the work."""
    scaled = V * np.sqrt(np.abs(weights))[:, None]
    positive = scaled[weights >= 0]
    negative = scaled[weights < 0]
    square = positive.T @ positive
    if len(negative):
        square -= negative.T @ negative
    return square


def _gradient_on(
    device: str, shape: tuple[int, ...], gradient: Callable[[Any], tuple[Array, float]]
) -> tuple[Array, float]:
    """Return `gradient(xp)`, from the GPU if it may be used and a sample of this shape gains."""
    found = None
    if device != "cpu" and _step_work(*shape) >= MIN_GPU_STEP_WORK:
        what = "a sample for the column weights"
        found = card.on_card(lambda xp, _: gradient(xp), device, what)
    return found or gradient(np)


def _step_work(n_rows: int, n_features: int) -> float:
    """Return about how many multiply-adds the gradient of one sample takes."""
    return n_rows**2 * (n_rows + 2 * n_features)


class _Effects:
    """The map from the parameters to the features' log weights, and the parameters' prior."""

    def __init__(self, groupings: Sequence[Grouping]) -> None:
        sizes = [int(each.groups.max()) + 1 for each in groupings]
        starts = np.cumsum([0, *sizes])
        self.index = np.array([each.groups for each in groupings]) + starts[:-1, None]
        self.precision = np.repeat([each.prior_sd**-2 for each in groupings], sizes)
        # An effect on exactly the features of an earlier one would only double its step.
        members = np.bincount(self.index.ravel())
        self.free = np.ones(starts[-1], bool)
        for level in range(1, len(groupings)):
            for earlier in self.index[:level]:
                pairs = earlier * starts[-1] + self.index[level]
                _, pair, shared = np.unique(pairs, return_inverse=True, return_counts=True)
                same = (shared[pair] == members[earlier]) & (
                    shared[pair] == members[self.index[level]]
                )
                self.free[self.index[level][same]] = False

    def weights(self, parameters: Array) -> Array:
        return np.exp(parameters[self.index].sum(axis=0))

    def gradient(self, by_weight: Array, parameters: Array, prior_share: float) -> Array:
        of_loss = np.bincount(self.index.ravel(), np.tile(by_weight, len(self.index)))
        return self.free * (of_loss + prior_share * self.precision * parameters)


def learn_relevance(
    X: Array,
    y: Array,
    classify: bool,
    row_weights: Array,
    groupings: Sequence[Grouping],
    kernel: str,
    check_time: Callable[[], None],
    device: str,
) -> Relevance:
    """Learn a weight for each column of X (rows, features), whatever the order of the rows.

    y: class codes, or a standardised target. X and y must both vary.
    """
    import svmcli.lapack  # noqa: F401  (its library must be loaded before BLAS is limited)

    random = np.random.default_rng(0)
    n_rows, n_features = X.shape
    batch_rows = int(np.clip(n_rows // ROWS_PER_SAMPLED_ROW, MIN_BATCH_ROWS, MAX_BATCH_ROWS))
    batch_rows = min(batch_rows, n_rows)
    by_content = np.lexsort((y, np.einsum("ij,j->i", X, random.normal(size=n_features))))
    pool = random.permutation(by_content)[: max(batch_rows, MAX_POOL_VALUES // n_features)]
    centred = X[pool] - X[pool].mean(axis=0)
    unit = FIRST_VARIANCE[kernel] / centred.var(axis=0).sum()
    features = (centred * np.sqrt(unit)).astype(np.float32)
    squares = np.square(features)
    loss = SoftmaxLoss(y[pool]) if classify else SquaredLoss(y[pool, None].astype(np.float32))
    relative_weights = (row_weights[pool] / row_weights[pool].mean()).astype(np.float32)
    effects = _Effects([Grouping(np.zeros(n_features, np.intp), np.inf), *groupings])
    # A sample carries a share of the evidence. The square lets large tables stray further.
    prior_share = (batch_rows / n_rows) ** 2
    n_steps = int(np.clip(n_rows // ROWS_PER_STEP, MIN_STEPS, MAX_STEPS))
    parameters = np.append(np.zeros(len(effects.free)), np.log(FIRST_RIDGE))
    adam = _Adam(n_steps)
    work = (1 - ROUGH_SHARE) * n_steps * _step_work(batch_rows, n_features)
    if not card.takes_gpu(device, work, is_serial=True):
        device = "cpu"
    _keep_freed_memory()
    with serial_blas():
        for step in range(1, n_steps + 1):
            check_time()
            weights = effects.weights(parameters).astype(np.float32)
            ridge = float(np.exp(parameters[-1]))
            size = batch_rows if step > ROUGH_SHARE * n_steps else min(batch_rows, MIN_BATCH_ROWS)
            rows = _batch(features, squares, weights, size, step % LOCAL_BATCH_EVERY == 0, random)
            Z = features[rows] * np.sqrt(weights)
            Z -= Z.mean(axis=0)
            gradient = partial(
                leave_one_out_gradient, Z, rows, loss, relative_weights, kernel, ridge + MIN_RIDGE
            )
            try:
                by_weight, by_ridge = _gradient_on(device, Z.shape, gradient)
            except np.linalg.LinAlgError:
                parameters[-1] += 1
                continue
            by_effect = effects.gradient(by_weight, parameters[:-1], prior_share)
            parameters -= adam.step(np.append(by_effect, by_ridge * ridge), step)
    weights = effects.weights(parameters) * unit * (n_rows / batch_rows) ** NARROWING
    return Relevance(weights, float(np.exp(parameters[-1])) + MIN_RIDGE)


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's temporary arrays to the system, only to ask again.

    It keeps up to twice the largest block that was ever freed (see mallopt(3)). Without this, page
    faults take a third of the time.
    """
    np.empty(TEMPORARY_BYTES, np.uint8)


def _batch(
    features: Array,
    squares: Array,
    weights: Array,
    size: int,
    local: bool,
    random: np.random.Generator,
) -> Array:
    """Return the rows of one sample: random ones, or those nearest to a random row."""
    if len(features) <= size:
        return np.arange(len(features))
    if not local:
        return random.choice(len(features), size, replace=False)
    centre = features[random.integers(len(features))]
    return np.argpartition(squares @ weights - features @ (2 * centre * weights), size)[:size]


class _Adam:
    """Adam (Kingma and Ba 2015), with a step length that falls to 0 over the second half."""

    def __init__(self, n_steps: int) -> None:
        self.n_steps = n_steps
        self.mean: Array | float = 0.0
        self.square: Array | float = 0.0

    def step(self, gradient: Array, number: int) -> Array:
        """Return what to subtract from the parameters at the step with this number, from 1."""
        self.mean = MOMENTUM * self.mean + (1 - MOMENTUM) * gradient
        self.square = SQUARE_MOMENTUM * self.square + (1 - SQUARE_MOMENTUM) * gradient**2
        mean = self.mean / (1 - MOMENTUM**number)
        spread = np.sqrt(self.square / (1 - SQUARE_MOMENTUM**number))
        rate = LEARNING_RATE * (MIN_STEPS / self.n_steps) ** 0.25
        rate *= min(1, 2 * (1 - number / (self.n_steps + 1)))
        return rate * mean / (spread + DAMPING)
