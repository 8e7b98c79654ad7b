"""Feature weights for a distance kernel, learned by gradient descent on a leave-one-out loss.

Adam follows the gradient of `leave_one_out` on small samples of the rows.

The logarithm of a feature's weight is a sum of effects: one for all features, and one for each
group that the feature belongs to. Normal priors pull the effects to 0, so that few rows give nearly
equal weights.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmcli.blas import serial_blas
from svmcli.kernels import card
from svmcli.steps.leave_one_out import SoftmaxLoss, SquaredLoss, leave_one_out_gradient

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


class Grouping(NamedTuple):
    """Each feature's group (features,), and the prior standard deviation of a group's effect."""

    groups: Array
    prior_sd: float


class Relevance(NamedTuple):
    """The weights (features,) of the squared differences at gamma 1, and the ridge for them."""

    weights: Array
    ridge: float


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
