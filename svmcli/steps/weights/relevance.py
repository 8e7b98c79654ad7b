"""Feature weights for a distance kernel, learned by gradient descent on a leave-one-out loss.

Adam follows the gradient of `leave_one_out` on small samples of the rows.

The logarithm of a feature's weight is a sum of effects: one for all features, and one for each
group that the feature belongs to. Normal priors pull the effects to 0, so that few rows give nearly
equal weights.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control
from svmcli.steps.engine.step import require_time
from svmcli.steps.weights.leave_one_out import (
    Loss,
    SoftmaxLoss,
    SquaredLoss,
    leave_one_out_gradient,
)

Array = np.ndarray

# A sample has one in 40 of the rows, within these limits. A step's time grows with their cube.
ROWS_PER_SAMPLED_ROW = 40
MIN_BATCH_ROWS = 400
MAX_BATCH_ROWS = 800
# Larger samples than the least go this many to a step, on as many threads, for fewer steps.
LARGE_SAMPLES_PER_STEP = 2
# Every third sample is the neighbourhood of one row, which shows how rough the target is nearby.
LOCAL_BATCH_EVERY = 3
# Samples are drawn from at most this many values of the table, to bound the memory.
MAX_POOL_VALUES = 8_000_000
# More than half of what one step's temporary arrays take, and under glibc's limit of 32 MiB.
TEMPORARY_BYTES = 24_000_000
# There is one sample for each 100 rows, within these limits.
ROWS_PER_SAMPLE = 100
MIN_SAMPLES = 30
MAX_SAMPLES = 80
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


class _Pool:
    """The rows that samples are drawn from, in an order that does not depend on the table's.

    features: centred, and scaled by the root of `unit` to the variance at which the descent starts.
    """

    def __init__(
        self, X: Array, y: Array, row_weights: Array, kernel: str, batch_rows: int, seed: int
    ) -> None:
        self.kernel = kernel
        self.batch_rows = batch_rows
        self._random = np.random.default_rng(seed)
        n_features = X.shape[1]
        by_content = np.lexsort((y, np.einsum("ij,j->i", X, self._random.normal(size=n_features))))
        rows = self._random.permutation(by_content)
        rows = rows[: max(batch_rows, MAX_POOL_VALUES // n_features)]
        centred = X[rows]
        centred -= centred.mean(axis=0)
        self.unit = FIRST_VARIANCE[kernel] / centred.var(axis=0).sum()
        self.features = (centred * np.sqrt(self.unit)).astype(np.float32)
        self.y = y[rows]
        self._squares = np.square(self.features)
        self._row_weights = (row_weights[rows] / row_weights[rows].mean()).astype(np.float32)

    def sample(self, weights: Array, number: int) -> Array:
        """Return the rows of the sample with this number: random, or nearest to a random row."""
        size = self.batch_rows
        if len(self.y) <= size:
            return np.arange(len(self.y))
        if number % LOCAL_BATCH_EVERY:
            return self._random.choice(len(self.y), size, replace=False)
        centre = self.features[self._random.integers(len(self.y))]
        distances = self._squares @ weights - self.features @ (2 * centre * weights)
        return np.argpartition(distances, size)[:size]

    def gradient(
        self, weights: Array, ridge: float, sample: tuple[Array, Loss], _: Control
    ) -> Array:
        """Return the derivatives of a sample's loss by the log weights, and last by the ridge."""
        rows, loss = sample
        Z = self.features[rows] * np.sqrt(weights)
        Z -= Z.mean(axis=0)
        return np.append(
            *leave_one_out_gradient(Z, rows, loss, self._row_weights, self.kernel, ridge)
        )


def learn_relevance(
    X: Array,
    y: Array,
    classify: bool,
    row_weights: Array,
    groupings: Sequence[Grouping],
    kernel: str,
    seed: int,
    control: Control,
) -> Relevance:
    """Learn a weight for each column of X (rows, features), whatever the order of the rows.

    y: class codes, or a standardised target. X and y must both vary.
    """
    import svmcli.runtime.lapack  # noqa: F401  (its library must be loaded before BLAS is limited)

    n_rows, n_features = X.shape
    batch_rows = int(np.clip(n_rows // ROWS_PER_SAMPLED_ROW, MIN_BATCH_ROWS, MAX_BATCH_ROWS))
    batch_rows = min(batch_rows, n_rows)
    pool = _Pool(X, y, row_weights, kernel, batch_rows, seed)
    effects = _Effects([Grouping(np.zeros(n_features, np.intp), np.inf), *groupings])
    # A sample carries a share of the evidence. The square lets large tables stray further.
    prior_share = (batch_rows / n_rows) ** 2
    n_samples = int(np.clip(n_rows // ROWS_PER_SAMPLE, MIN_SAMPLES, MAX_SAMPLES))
    per_step = LARGE_SAMPLES_PER_STEP if batch_rows > MIN_BATCH_ROWS else 1
    n_steps = n_samples // per_step
    # A loss follows the descent, so samples that run together cannot share one.
    targets = pool.y if classify else pool.y[:, None].astype(np.float32)
    losses = [(SoftmaxLoss if classify else SquaredLoss)(targets) for _ in range(per_step)]
    parameters = np.append(np.zeros(len(effects.free)), np.log(FIRST_RIDGE))
    adam = _Adam(n_steps)
    _keep_freed_memory()
    with serial_blas():
        for step in range(1, n_steps + 1):
            require_time(control)
            weights = effects.weights(parameters).astype(np.float32)
            ridge = float(np.exp(parameters[-1]))
            numbered = enumerate(losses, start=(step - 1) * per_step + 1)
            samples = [(pool.sample(weights, number), loss) for number, loss in numbered]
            gradient = partial(pool.gradient, weights, ridge + MIN_RIDGE)
            try:
                gradients = control.map(gradient, samples)
            except np.linalg.LinAlgError:
                parameters[-1] += 1
                continue
            mean = np.mean(gradients, axis=0)
            by_effect = effects.gradient(mean[:-1], parameters[:-1], prior_share)
            parameters -= adam.step(np.append(by_effect, mean[-1] * ridge), step)
    weights = effects.weights(parameters) * pool.unit * (n_rows / batch_rows) ** NARROWING
    return Relevance(weights, float(np.exp(parameters[-1])) + MIN_RIDGE)


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's temporary arrays to the system, only to ask again.

    It keeps up to twice the largest block that was ever freed (see mallopt(3)). Without this, page
    faults take a third of the time.
    """
    np.empty(TEMPORARY_BYTES, np.uint8)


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
        rate = LEARNING_RATE * (MIN_SAMPLES / self.n_steps) ** 0.25
        rate *= min(1, 2 * (1 - number / (self.n_steps + 1)))
        return rate * mean / (spread + DAMPING)
