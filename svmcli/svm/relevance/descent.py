"""Learn an embedding's weights by gradient descent on a leave-one-out loss.

Adam follows the gradient of `leave_one_out` on small samples of the rows.

The logarithm of a weight is a sum of effects: one for all weights, and one for each group that it
belongs to. Normal priors pull the effects to 0, so that few rows give nearly equal weights.
"""

import copy
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from svmcli.kernels.cpu.mixed import PackedCoordinates
from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control
from svmcli.svm.relevance.embedding import Embedding, all_ramps, quantile_knots
from svmcli.svm.relevance.leave_one_out import Loss, leave_one_out_gradient

Array = np.ndarray

# The prior standard deviations of the effects on a log weight. An encoding is the way in which a
# weight stands for its input column: as a plain number, as a ramp or as an indicator.
ENCODING_SD = 2.0
COLUMN_SD = 0.7
COLUMN_ENCODING_SD = 0.5
FEATURE_SD = 0.5
# A warp has about this many pieces. Its knots come from this many rows, and differ by more than
# float32's rounding.
WARP_PIECES = 12
KNOT_ROWS = 30_000
KNOT_ROUNDING = 1e-6
# Samples are drawn from at most this many values of the table, to bound the time and the memory.
MAX_POOL_VALUES = 8_000_000
# Neighbourhoods are found in coordinates that are updated at most this often in a run.
NEIGHBOR_UPDATES = 6
# Adam's step length in log weights for 30 steps (shorter if there are more), the decay of its two
# moments, and its damping.
LEARNING_RATE = 0.35
MOMENTUM = 0.7
SQUARE_MOMENTUM = 0.95
DAMPING = 0.05
# Where the descent starts: the coordinates' total variance, and the ridge.
FIRST_VARIANCE = {"rbf": 0.37, "laplace": 0.37, "matern": 0.12}
FIRST_RIDGE = 0.135


class Grouping(NamedTuple):
    """Each weight's group (weights,), and the prior standard deviation of a group's effect."""

    groups: Array
    prior_sd: float


def shuffled_rows(X: Array, y: Array, seed: int) -> Array:
    """Return the rows in a random order that depends on their content, not on their positions."""
    random = np.random.default_rng(seed)
    by_content = np.lexsort((y, np.einsum("ij,j->i", X, random.normal(size=X.shape[1]))))
    return random.permutation(by_content)


class Descent:
    """The weights of an embedding and the ridge of a least-squares SVM, while they are learned.

    X: (rows, features) in random order. Some feature must vary.
    inputs: (features,) the number of the input column that each feature comes from.
    warps: whether each feature with three values or more gets a warp.
    """

    def __init__(self, X: Array, inputs: Array, kernel: str, seed: int, warps: bool) -> None:
        self._kernel = kernel
        self._n_rows = len(X)
        self._pool = X[: max(1000, MAX_POOL_VALUES // X.shape[1])]
        self._random = np.random.default_rng(seed)
        columns = X[:KNOT_ROWS, : X.shape[1] if warps else 0].T
        by_feature = [quantile_knots(np.sort(own), WARP_PIECES, KNOT_ROUNDING) for own in columns]
        warped = np.flatnonzero([len(own) for own in by_feature])
        knots = tuple(by_feature[feature] for feature in warped)
        sample = X[:5000]
        ramps = all_ramps(sample, warped, knots)
        blank = Embedding(warped, knots, np.ones(X.shape[1] + ramps.shape[1]))
        # Each warp starts with as much of the mean distance as a feature of variance 1.
        shares = np.clip(ramps.mean(axis=0), 1e-3, 1 - 1e-3)
        rises = 1 / np.bincount(blank.warp_of_piece, shares * (1 - shares))[blank.warp_of_piece]
        variance = self._pool.var(axis=0).sum() + len(warped)
        weights = np.append(np.ones(X.shape[1]), rises) * FIRST_VARIANCE[kernel] / (variance or 1)
        self._start = blank.with_weights(weights)
        self._effects = _Effects(_groupings(sample, inputs, warped[blank.warp_of_piece]))
        self._parameters = np.append(np.zeros(len(self._effects.free)), np.log(FIRST_RIDGE))
        self._log_errors: list[float] = []

    @property
    def pool_rows(self) -> int:
        """The number of rows, the first, that samples are drawn from."""
        return len(self._pool)

    @property
    def embedding(self) -> Embedding:
        factors = self._effects.weights(self._parameters)
        return self._start.with_weights(self._start.weights * factors)

    @property
    def ridge(self) -> float:
        return float(np.exp(self._parameters[-1]))

    def restarted(self, kept_share: float, factor: float, ridge: float) -> "Descent":
        """Return a descent for another target, with a share of the log weights that were learned.

        All weights are then multiplied by the factor. Restarts draw the same random numbers.
        """
        other = copy.copy(self)
        other._random = copy.deepcopy(self._random)
        other._parameters = kept_share * self._parameters
        other._parameters[0] += np.log(factor)
        other._parameters[-1] = np.log(ridge)
        other._log_errors = []
        return other

    @property
    def error(self) -> float:
        """The share of the targets' squares that the last third of the steps left unexplained."""
        return float(np.exp(np.mean(self._log_errors[2 * len(self._log_errors) // 3 :] or 0)))

    def run(
        self,
        losses: Sequence[Loss],
        row_weights: Array,
        sample_sizes: Sequence[int],
        local_every: int,
        control: Control,
    ) -> None:
        """Take the steps, or as many as the deadline allows.

        losses: one for each sample of a step. They run on as many threads.
        sample_sizes: for each step, the rows in a sample. They must not fall.
        local_every: one sample in so many is the neighbourhood of a row, which shows how rough the
            target is nearby. The others are random rows.
        """
        row_weights = row_weights[: len(self._pool)]
        row_weights = (row_weights / row_weights.mean()).astype(np.float32)
        cumulative = np.cumsum(row_weights, dtype=float)
        # A sample carries a share of the evidence. The square lets large tables stray further.
        prior_share = min(1, sample_sizes[-1] / self._n_rows) ** 2
        n_steps = len(sample_sizes)
        adam = _Adam(n_steps)
        with serial_blas():
            for step, sample_rows in enumerate(sample_sizes):
                takes_samples = len(self._pool) > sample_rows
                if control.expired():
                    return
                embedding = self.embedding
                if takes_samples and step % max(5, n_steps // NEIGHBOR_UPDATES) == 0:
                    neighbors = _Neighbors(self._pool, embedding)
                samples = []
                for number, loss in enumerate(losses, start=step * len(losses) + 1):
                    if not takes_samples:
                        rows = np.arange(len(self._pool))
                    elif number % local_every:
                        rows = self._random.choice(len(self._pool), sample_rows, replace=False)
                    else:
                        row = cumulative.searchsorted(self._random.uniform(0, cumulative[-1]))
                        rows = neighbors.of(row, sample_rows)
                    samples.append((rows, loss))
                try:
                    found = control.map(partial(self._gradient, embedding, row_weights), samples)
                except np.linalg.LinAlgError:
                    self._parameters[-1] += 1
                    continue
                self._log_errors += [log_error for _, log_error in found]
                mean = np.mean([gradient for gradient, _ in found], axis=0)
                by_effect = self._effects.gradient(mean[:-1], self._parameters[:-1], prior_share)
                self._parameters -= adam.step(np.append(by_effect, mean[-1]), step + 1)

    def _gradient(
        self, embedding: Embedding, row_weights: Array, sample: tuple[Array, Loss], _: Control
    ) -> tuple[Array, float]:
        """Return a sample's derivatives by the log weights and the log ridge, and its log error."""
        rows, loss = sample
        X = self._pool[rows]
        Z = embedding(X)
        Z -= Z.mean(axis=0)
        by_weight, by_warp, by_ridge, error = leave_one_out_gradient(
            Z, embedding.n_warps, rows, loss, row_weights[rows], self._kernel, self.ridge
        )
        ramps = all_ramps(X, embedding.warped, embedding.knots)
        by_rise = np.einsum("pi,ip->p", by_warp[embedding.warp_of_piece], ramps)
        rises = embedding.weights[embedding.n_features :]
        return np.concatenate([by_weight, by_rise * rises, [by_ridge * self.ridge]]), np.log(error)


class _Neighbors:
    """Finds the rows nearest to a row."""

    def __init__(self, X: Array, embedding: Embedding) -> None:
        self._Z = embedding(X)
        self._packed = PackedCoordinates(self._Z, embedding.n_warps)

    def of(self, row: int, count: int) -> Array:
        (distances,) = self._packed.block(self._Z[row : row + 1])
        return np.argpartition(distances, count)[:count]


def _groupings(X: Array, inputs: Array, feature_of_piece: Array) -> list[Grouping]:
    """Group the weights all together, by encoding, by input column, by both, and each by itself."""
    at_an_end = (np.equal(X, X.min(axis=0)) | np.equal(X, X.max(axis=0))).mean(axis=0)
    # A plain number is seldom at an end of its range, a ramp mostly, and an indicator always.
    encodings = np.digitize(at_an_end, [0.5, 1])
    encodings[feature_of_piece] = 0
    encodings = np.append(encodings, np.ones_like(feature_of_piece))
    inputs = np.append(inputs, inputs[feature_of_piece])
    levels = (
        (np.zeros_like(inputs), np.inf),
        (encodings, ENCODING_SD),
        (inputs, COLUMN_SD),
        (3 * inputs + encodings, COLUMN_ENCODING_SD),
        (np.arange(len(inputs)), FEATURE_SD),
    )
    return [Grouping(np.unique(keys, return_inverse=True)[1], sd) for keys, sd in levels]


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
        rate = LEARNING_RATE * (30 / self.n_steps) ** 0.25
        rate *= min(1, 2 * (1 - number / (self.n_steps + 1)))
        return rate * mean / (spread + DAMPING)
