"""The part of a local model that all rows share: an additive model plus a Nystrom kernel model.

It is a ridge regression, or for two classes a logistic one, on kernel values with a few landmarks,
on the features, and on fine ramps of each number. Each of those blocks has its own ridge, which
maximises the marginal likelihood (MacKay, 1992).
"""

from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np

from svmcli.files.saved import Saved
from svmcli.kernels.expansion import linear_sums
from svmcli.kernels.kernel import Form
from svmcli.runtime.control import Control
from svmcli.svm.relevance.embedding import Embedding, all_ramps, evenly_spaced

Array = np.ndarray

LANDMARKS = 400
# A number with at most this many distinct values gets a knot at each, and any other about
# `SMOOTH_PIECES`. If all numbers together would have more than `MAX_PIECES`, each gets fewer.
MAX_DISTINCT_KNOTS = 128
SMOOTH_PIECES = 40
MAX_PIECES = 640
# Rows in one product with the features, and the tasks among which the products are shared.
BLOCK_ROWS = 2048
TASKS = 16
# Newton's method for the logistic loss starts on this many rows or more, and each step has this
# many times the rows of the one before.
FIRST_SAMPLE_ROWS = 1500
SAMPLE_GROWTH = 4
RIDGE_UPDATES = 3
# The ridges at which those updates start.
INTERCEPT_RIDGE = 1e-3
FEATURE_RIDGE = 10.0
RAMP_RIDGE = 100.0
# A row's weight in a Newton step is at least this share of the mean, which damps the step.
MIN_CURVATURE_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class LowRank(Saved):
    """outputs = intercept + X slopes + a curve of each warped feature + K(X, landmarks) coef.

    landmarks: (rank, features), which the kernel compares in the `embedding`.
    coef, slopes: (outputs, rank) and (outputs, features).
    knots, curves: for each warped feature, its knots, and the curve's values (knots, outputs).
    """

    embedding: Embedding
    landmarks: Array
    coef: Array
    intercept: Array
    slopes: Array
    knots: tuple[Array, ...]
    curves: tuple[Array, ...]

    def __post_init__(self) -> None:
        (n_outputs,) = self.intercept.shape
        n_features = self.embedding.n_features
        if (
            self.coef.shape != (n_outputs, len(self.landmarks))
            or self.landmarks.shape[1:] != (n_features,)
            or self.slopes.shape != (n_outputs, n_features)
            or len(self.knots) != self.embedding.n_warps
            or [own.shape for own in self.curves] != [(len(own), n_outputs) for own in self.knots]
        ):
            raise ValueError("the parts of the low-rank model do not match")

    @cached_property
    def _vectors(self) -> Array:
        return self.embedding(self.landmarks)

    def outputs(self, X: Array, form: Form, control: Control) -> Array:
        """Return (rows, outputs) for the float32 features X."""
        blocks = [X[start : start + 4 * BLOCK_ROWS] for start in range(0, len(X), 4 * BLOCK_ROWS)]
        return np.concatenate(control.map(partial(self._block_outputs, form), blocks or [X]))

    def _block_outputs(self, form: Form, X: Array, _: Control) -> Array:
        from svmcli.kernels.cpu.mixed import cell_sums

        sums = np.empty((len(X), len(self.intercept)))
        rank = len(self.landmarks)
        cell = np.arange(rank), np.array([0, rank]), np.ascontiguousarray(self.coef, np.float32)
        rows = np.arange(len(X)), np.array([0, len(X)])
        cell_sums(
            self._vectors, *cell, self.embedding(X), *rows, self.embedding.n_warps, form, sums
        )
        sums += linear_sums(X, self.slopes) + self.intercept
        for feature, knots, curve in zip(
            self.embedding.warped, self.knots, self.curves, strict=True
        ):
            place = np.interp(X[:, feature], knots, np.arange(len(knots)))
            piece = np.minimum(place.astype(np.intp), len(knots) - 2)
            sums += curve[piece] + (place - piece)[:, None] * np.diff(curve, axis=0)[piece]
        return sums


def working_residuals(Y: Array, outputs: Array, logistic: bool) -> tuple[Array, Array]:
    """Return the residuals and the row weights (rows,) of a Newton step from these outputs."""
    if not logistic:
        return Y - outputs, np.ones(len(Y))
    shares = (1 + np.tanh(outputs / 2)) / 2
    curvature = np.maximum(shares * (1 - shares), MIN_CURVATURE_SHARE * max(Y.var(), 1e-4))
    return (Y - shares) / curvature, curvature[:, 0]


def fit_low_rank(
    X: Array,
    Y: Array,
    weights: Array,
    inputs: Array,
    embedding: Embedding,
    form: Form,
    ridge: float,
    logistic: bool,
    control: Control,
) -> tuple[LowRank, bool]:
    """Fit the model to rows in random order, and say whether the deadline let it see them all.

    Y: (rows, outputs), which is 0 or 1 if `logistic`.
    inputs: (features,) the input column of each. The features of a column share a ridge.
    ridge: the first guess for the kernel's block.
    """
    basis = _Basis(X, inputs, embedding, form)
    ridges = basis.first_ridges(ridge)
    sizes = [len(X)]
    # Under a deadline, too, the rows grow by steps, so that the last finished one can serve.
    while (logistic or control.deadline) and sizes[0] >= SAMPLE_GROWTH * FIRST_SAMPLE_ROWS:
        sizes.insert(0, sizes[0] // SAMPLE_GROWTH)
    beta = np.zeros((len(basis.blocks), Y.shape[1]))
    if logistic:
        ridges *= Y.var() + 1e-4
        sizes = [sizes[0]] * 3 + sizes
        share = np.clip(np.average(Y[:, 0], weights=weights), 1e-6, 1 - 1e-6)
        beta[0] = np.log(share / (1 - share))
    for step, size in enumerate(sizes):
        task = partial(_normal_equations, basis, X, Y, weights, beta if logistic else None, step)
        starts = np.array_split(np.arange(0, size, BLOCK_ROWS), min(TASKS, -(-size // BLOCK_ROWS)))
        products = control.map(task, starts, "fitting all rows", 16 * len(beta) ** 2)
        finished = [part for part in products if part is not None]
        if len(finished) < len(products):
            return basis.model(beta), False
        updates = RIDGE_UPDATES if step >= len(sizes) - 2 else 0
        beta, ridges = _solve(
            reduce(np.add, finished), basis.blocks, ridges, updates, logistic, size
        )
    return basis.model(beta), True


class _Basis:
    """The functions whose weighted sum is the model: 1, whitened kernel values, features, ramps.

    blocks: (functions,) which ridge each has.
    """

    def __init__(self, X: Array, inputs: Array, embedding: Embedding, form: Form) -> None:
        from svmcli.kernels.cpu.mixed import PackedCoordinates

        self._embedding = embedding
        self._form = form
        self._landmarks = X[:LANDMARKS].copy()
        self._packed = PackedCoordinates(embedding(self._landmarks), embedding.n_warps)
        values, vectors = np.linalg.eigh(self._packed.block(form=form).astype(float))
        is_resolved = values > 1e-5
        self._whitening = (vectors[:, is_resolved] / np.sqrt(values[is_resolved])).astype(X.dtype)
        self._knots = _fine_knots(X[:50_000], embedding)
        self._sizes = [1, self._whitening.shape[1], X.shape[1], *(len(k) - 1 for k in self._knots)]
        self.blocks = np.repeat(np.arange(len(self._sizes)), self._sizes)
        self.blocks[self.blocks == 2] = len(self._sizes) + inputs

    def first_ridges(self, kernel_ridge: float) -> Array:
        ridges = [INTERCEPT_RIDGE, kernel_ridge, FEATURE_RIDGE] + [RAMP_RIDGE] * len(self._knots)
        return np.repeat(ridges, self._sizes)

    def values(self, X: Array, n_spare: int) -> Array:
        """Return the functions' values (rows, functions), with some spare columns after them."""
        values = np.empty((len(X), len(self.blocks) + n_spare), np.float32)
        starts = [*np.cumsum(self._sizes[:3]), len(self.blocks)]
        one, kernel, features, ramps, _ = np.hsplit(values, starts)
        one[:] = 1
        np.matmul(self._packed.block(self._embedding(X), self._form), self._whitening, out=kernel)
        features[:] = X
        np.subtract(all_ramps(X, self._embedding.warped, self._knots), 0.5, out=ramps)
        return values

    def model(self, beta: Array) -> LowRank:
        """Return the model that gives the functions the weights beta (functions, outputs)."""
        intercept, kernel, slopes, *rises = np.vsplit(beta, np.cumsum(self._sizes)[:-1])
        curves = [np.cumsum([-own.sum(axis=0) / 2, *own], axis=0) for own in rises]
        coef = (self._whitening @ kernel).T.astype(np.float32, order="C")
        slopes = slopes.T.astype(np.float32, order="C")
        parts = coef, intercept[0], slopes, self._knots, tuple(curves)
        return LowRank(self._embedding, self._landmarks, *parts)


def _fine_knots(X: Array, embedding: Embedding) -> tuple[Array, ...]:
    """Return the knots of the additive curves, which are finer than those of the warps."""
    knots = []
    for feature, coarse in zip(embedding.warped, embedding.knots, strict=True):
        ordered = np.sort(X[:, feature])
        own = np.unique(ordered)
        if len(own) > MAX_DISTINCT_KNOTS:
            by_rows = evenly_spaced(ordered, 3 * SMOOTH_PIECES // 5)
            own = np.union1d(by_rows, evenly_spaced(own, 2 * SMOOTH_PIECES // 5))
        own = own[np.diff(own, prepend=-np.inf) > 1e-6]
        knots.append(own if len(own) > 1 else coarse)
    share = min(1, MAX_PIECES / max(1, sum(map(len, knots))))
    return tuple(evenly_spaced(own, max(1, int(share * (len(own) - 1)))) for own in knots)


def _normal_equations(
    basis: _Basis,
    X: Array,
    Y: Array,
    weights: Array,
    log_odds: Array | None,
    step: int,
    starts: Array,
    control: Control,
) -> Array | None:
    """Return A'WA for the blocks of rows at `starts`, where A is the basis beside the targets.

    log_odds: for the logistic loss, the weights of the functions that the Newton step starts from.
    It returns None if the deadline has passed, except in the first step.
    """
    n_outputs = Y.shape[1]
    total = np.zeros((len(basis.blocks) + n_outputs,) * 2)
    for start in starts:
        if control.expired() and step:
            return None
        rows = slice(start, start + BLOCK_ROWS)
        A = basis.values(X[rows], n_outputs)
        A[:, -n_outputs:] = Y[rows]
        own_weights = weights[rows]
        if log_odds is not None:
            outputs = A[:, :-1] @ log_odds.astype(np.float32)
            residuals, curvature = working_residuals(Y[rows], outputs, True)
            A[:, -1:] = outputs + residuals
            own_weights = own_weights * curvature
        A *= np.sqrt(own_weights, dtype=np.float32)[:, None]
        total += A.T @ A
    return total


def _solve(
    products: Array, blocks: Array, ridges: Array, n_updates: int, logistic: bool, n_rows: int
) -> tuple[Array, Array]:
    """Return the ridge regression's solution (functions, outputs), and the updated ridges."""
    from svmcli.runtime.lapack import cholesky, cholesky_solve, positive_definite_inverse

    size = len(blocks)
    gram = products[:size, :size]
    right = products[:size, size:]
    # This much on the diagonal outweighs the rounding of the float32 products.
    jitter = 3e-6 * gram.diagonal()
    for _ in range(n_updates):
        inverse = positive_definite_inverse(gram + np.diag(ridges + jitter))
        beta = inverse @ right
        freedom = np.maximum(1 - (ridges + jitter) * inverse.diagonal(), 1e-9)
        squares = products[size:, size:].trace() - (beta * (2 * right - gram @ beta)).sum()
        noise = 1.0 if logistic else max(squares, 0) / max(n_rows - freedom.sum(), 1)
        sizes = np.bincount(blocks, np.square(beta).sum(axis=1)) + 1e-12
        ridges = np.clip(noise * np.bincount(blocks, freedom) / sizes, 1e-3, 1e6)[blocks]
    return cholesky_solve(cholesky(gram + np.diag(ridges + jitter)), right.T).T, ridges
