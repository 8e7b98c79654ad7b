"""Class probabilities, learned from the margins of out-of-fold rows.

Two classes get Platt's (1999) sigmoid of the decision value. More get a softmax of the classes'
margins (see `class_margins`), which takes rows x classes of memory however many pairs there are.
Release 0.2.0 coupled one sigmoid for each pair instead, and its models still do.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from svmcli.files.saved import Saved
from svmcli.runtime.blas import serial_blas
from svmcli.svm.heuristics import MAX_BLOCK_VALUES
from svmcli.svm.multiclass import class_margins, pair_count

Array = np.ndarray

# Before coupling, no pair's probability comes nearer than this to 0 or 1.
MIN_PAIR_PROBABILITY = 1e-7
# Cuts that `choose_threshold` tries among each class's probabilities, if there are many rows.
THRESHOLDS_PER_CLASS = 200

_MAX_NEWTON_STEPS = 100
_MAX_LBFGS_STEPS = 100
# Ridge penalties of the softmax, in rows: on a class's offset, on the slope of its own margin,
# and on the slopes of the other classes' margins. They were chosen on ten public tables.
_OFFSET_PENALTY = 0.3
_OWN_SLOPE_PENALTY = 0.1
_OTHER_SLOPE_PENALTY = 10.0
# Classes up to which a logit depends on the other classes' margins, of which there are k^2.
_MAX_MIXED_CLASSES = 40
# The rows of each class on which the softmax is fitted: as many as one block holds, within these.
_MIN_ROWS_PER_CLASS = 20
_MAX_ROWS_PER_CLASS = 2000


@dataclass(frozen=True, eq=False)
class SigmoidCalibration(Saved):
    """For two classes: P(first class) = sigmoid(slopes[0] x decision + offsets[0])."""

    slopes: Array
    offsets: Array
    n_classes = 2

    def probabilities(self, margins: Array) -> Array:
        """Return the probabilities (rows, 2) of the decision values (rows, 1). NaN stays NaN."""
        logits = margins * self.slopes + self.offsets
        return _sigmoid(np.concatenate([logits, -logits], axis=-1))

    def from_decision(self, decision: Array) -> Array:
        return self.probabilities(decision)

    def fits(self, n_classes: int) -> bool:
        """Return whether the arrays have the shapes that this many classes need."""
        return n_classes == 2 and self.slopes.shape == self.offsets.shape == (1,)


@dataclass(frozen=True, eq=False)
class SoftmaxCalibration(Saved):
    """For three classes or more: P = softmax(g(m) + m @ mixing + offsets), for the margins m.

    The rising function g is the same for all classes, and carries most of the signal:
    g(m) = curve[0] min(m, 0) + curve[1] max(m, 0) + curve[2] tanh(2 m). `mixing` (classes,
    classes) corrects it for classes that are easily confused.
    """

    curve: Array
    mixing: Array
    offsets: Array

    @property
    def n_classes(self) -> int:
        return len(self.offsets)

    def probabilities(self, margins: Array) -> Array:
        """Return the probabilities of the margins, both (rows, classes). NaN stays NaN."""
        margins = np.ascontiguousarray(margins)
        # einsum, because BLAS rounds differently for one row than for many.
        logits = np.einsum("...i,ij->...j", margins, self.mixing) + self.offsets
        for weight, term in zip(self.curve, _curve_terms(margins), strict=True):
            logits += weight * term
        powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)

    def from_decision(self, decision: Array) -> Array:
        """Return the probabilities (rows, classes) of one SVM's decision values (rows, pairs)."""
        return self.probabilities(class_margins(decision, self.n_classes))

    def fits(self, n_classes: int) -> bool:
        """Return whether the arrays have the shapes that this many classes need."""
        shapes = self.curve.shape, self.mixing.shape, self.offsets.shape
        return n_classes > 2 and shapes == ((3,), (n_classes, n_classes), (n_classes,))


@dataclass(frozen=True, eq=False)
class PairwiseCalibration(Saved):
    """The calibration of three classes or more in models of release 0.2.0. None is learned now.

    P(first class of pair j | that pair) = sigmoid(slopes[j] x decision + offsets[j]). These are
    joined by the second coupling method of Wu, Lin and Weng (2004), and raised to `power`.
    """

    n_classes: int
    slopes: Array
    offsets: Array
    power: float

    def probabilities(self, margins: Array) -> Array:
        raise TypeError("a pairwise calibration needs the decision values: use from_decision")

    def from_decision(self, decision: Array) -> Array:
        """Return the probabilities (rows, classes) of decision values (rows, pairs)."""
        by_row = decision.reshape(-1, decision.shape[-1])
        result = np.full((len(by_row), self.n_classes), np.nan)
        known = np.flatnonzero(~np.isnan(by_row).any(axis=1))
        step = max(1, MAX_BLOCK_VALUES // self.n_classes**2)
        for start in range(0, len(known), step):
            rows = known[start : start + step]
            first = _sigmoid(by_row[rows] * self.slopes + self.offsets)
            first = first.clip(MIN_PAIR_PROBABILITY, 1 - MIN_PAIR_PROBABILITY)
            shares = np.maximum(self._couple(first), MIN_PAIR_PROBABILITY**2) ** self.power
            result[rows] = shares / shares.sum(axis=1, keepdims=True)
        return result.reshape(*decision.shape[:-1], self.n_classes)

    def _couple(self, first: Array) -> Array:
        """Minimise the sum over i != j of (r_ji p_i - r_ij p_j)^2 with sum p = 1, for each row.

        r_ij = P(i | i or j). With Q the matrix of that form, (Q + 11') p is a multiple of 1.
        """
        k = self.n_classes
        i, j = np.triu_indices(k, 1)
        r = np.zeros((len(first), k, k))
        r[:, i, j] = first
        r[:, j, i] = 1 - first
        system = 1 - r * r.transpose(0, 2, 1)
        system[:, np.arange(k), np.arange(k)] += (r * r).sum(axis=1)
        return np.linalg.solve(system, np.ones((len(first), k, 1)))[..., 0]

    def fits(self, n_classes: int) -> bool:
        """Return whether the arrays have the shapes that this many classes need."""
        shape = (pair_count(n_classes),)
        return n_classes == self.n_classes and self.slopes.shape == self.offsets.shape == shape


Calibration: TypeAlias = SigmoidCalibration | SoftmaxCalibration | PairwiseCalibration


def calibration_from_state(state: dict[str, Any]) -> Calibration:
    """Rebuild a calibration of any kind from what its `state` gave."""
    if "mixing" in state:
        return SoftmaxCalibration.from_state(state)
    kind = SigmoidCalibration if state.get("n_classes", 2) == 2 else PairwiseCalibration
    return kind.from_state(state)


def out_of_fold(parts: Iterable[tuple[Array, Array]], n_rows: int) -> Array:
    """Join each fold's test rows and their values (test rows, m) into one array (n_rows, m).

    A row that several folds tested gets the mean, and one that none tested gets NaN.
    """
    parts = list(parts)
    totals = np.zeros((n_rows, parts[0][1].shape[-1]))
    counts = np.zeros((n_rows, 1))
    for rows, values in parts:
        known = ~np.isnan(values[:, 0])
        totals[rows[known]] += values[known]
        counts[rows[known]] += 1
    return totals / np.where(counts > 0, counts, np.nan)


def calibrate(
    margins: Array, y: Array, n_classes: int, weights: Array | None = None
) -> SigmoidCalibration | SoftmaxCalibration:
    """Learn probabilities from the out-of-fold `class_margins` of rows with the class codes y.

    The margins may be a mean over several SVMs. A row that no fold tested has NaN, and counts
    only towards the base rates.
    """
    weights = np.ones(len(y)) if weights is None else weights / weights[weights > 0].mean()
    used = weights > 0
    if n_classes > 2:
        return _fit_softmax(margins[used], y[used], weights[used], n_classes)
    slope, offset = _fit_sigmoid(margins[used, 0], y[used] == 0, weights[used])
    return SigmoidCalibration(np.array([slope]), np.array([offset]))


def _sigmoid(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-values))


def _fit_sigmoid(values: Array, is_first: Array, weights: Array) -> tuple[float, float]:
    """Return Platt's slope and offset, or the base rate if the first class is not the higher."""
    first = weights[is_first].sum()
    second = weights[~is_first].sum()
    base_rate = 0.0, float(np.log((first or 0.5) / (second or 0.5)))
    known = np.isfinite(values)
    values = values[known]
    is_first = is_first[known]
    weights = weights[known]
    if is_first.all() or not is_first.any() or np.ptp(values) <= 1e-12 * np.abs(values).max():
        return base_rate
    # Platt's softened targets keep the slope finite when the classes do not overlap.
    targets = np.where(is_first, (first + 1) / (first + 2), 1 / (second + 2))
    center = values.mean()
    spread = np.ptp(values)
    slope, offset = _logistic_regression((values - center) / spread, targets, weights)
    if slope <= 0:
        return base_rate
    return slope / spread, offset - slope * center / spread


def _logistic_regression(values: Array, targets: Array, weights: Array) -> Array:
    """Return the slope and offset for one variable, by Newton's method with step halving."""
    design = np.stack([values, np.ones_like(values)])
    weights = weights / weights.sum()

    def loss(line: Array) -> float:
        logits = line[0] * values + line[1]
        return (weights * (np.logaddexp(0, logits) - targets * logits)).sum()

    line = np.zeros(2)
    current = loss(line)
    for _ in range(_MAX_NEWTON_STEPS):
        fitted = _sigmoid(line[0] * values + line[1])
        gradient = np.einsum("in,n->i", design, weights * (fitted - targets))
        hessian = np.einsum("in,jn->ij", design * (weights * fitted * (1 - fitted)), design)
        step = np.linalg.solve(hessian + 1e-15 * np.eye(2), gradient)
        while gradient @ step > 1e-14:
            tried = loss(line - step)
            if tried < current:
                break
            step /= 2
        else:
            return line
        line = line - step
        current = tried
    return line


def _curve_terms(margins: Array) -> tuple[Array, Array, Array]:
    return np.minimum(margins, 0), np.maximum(margins, 0), np.tanh(2 * margins)


def _fit_softmax(margins: Array, y: Array, weights: Array, k: int) -> SoftmaxCalibration:
    """Return the softmax with the least penalised log loss, or the base rates without a signal."""
    from scipy.optimize import Bounds, minimize

    log_sizes = np.log(np.maximum(np.bincount(y, weights, k), 1e-3))
    base_rates = SoftmaxCalibration(np.zeros(3), np.zeros((k, k)), log_sizes)
    known = np.flatnonzero(np.isfinite(margins).all(axis=1))
    if len(np.unique(y[known])) < 2:
        return base_rates
    sample, sample_weights = _sample_by_class(y[known], weights[known], k)
    loss = _SoftmaxLoss(margins[known[sample]], y[known[sample]], sample_weights)
    with serial_blas():
        options = {"maxiter": _MAX_LBFGS_STEPS, "ftol": 1e-6}
        bounds = Bounds(loss.lower_bounds, np.inf)
        best = minimize(
            loss, loss.start, method="L-BFGS-B", jac=True, bounds=bounds, options=options
        )
    calibration = loss.calibration(best.x)
    has_signal = calibration.curve.any() or calibration.mixing.diagonal().any()
    return calibration if has_signal else base_rates


def _sample_by_class(y: Array, weights: Array, k: int) -> tuple[Array, Array]:
    """Return evenly spaced rows of each class, with weights that stand for the rows left out."""
    limit = np.clip(MAX_BLOCK_VALUES // k**2, _MIN_ROWS_PER_CLASS, _MAX_ROWS_PER_CLASS)
    sizes = np.bincount(y, minlength=k)
    strides = -(-sizes // limit)
    order = np.argsort(y, kind="stable")
    rank_in_class = np.arange(len(y)) - (np.cumsum(sizes) - sizes)[y[order]]
    rows = order[rank_in_class % strides[y[order]] == 0]
    return rows, weights[rows] * strides[y[rows]]


class _SoftmaxLoss:
    """The penalised log loss of a `SoftmaxCalibration`, as a function of one vector.

    The vector holds the curve, the offsets, and the mixing matrix or only its diagonal. Each is
    divided by a rough measure of the loss's curvature in it, so that L-BFGS needs few steps.
    Arrays are (classes, rows), which is faster for few classes.
    """

    def __init__(self, margins: Array, y: Array, weights: Array) -> None:
        n, k = margins.shape
        self.k = k
        self.weights = weights
        self.is_mixed = k <= _MAX_MIXED_CLASSES
        margins = np.ascontiguousarray(margins.T)
        self.terms = np.array(_curve_terms(margins)).reshape(3, -1)
        self.center = margins.mean(axis=1)
        self.margins = margins - self.center[:, None]
        # Suppose that one row belonged to its closest rival, so that the slopes stay finite.
        rivals = margins.copy()
        rivals[y, np.arange(n)] = -np.inf
        doubt = min(1 / weights.sum(), 0.25)
        self.targets = np.zeros((k, n))
        self.targets[y, np.arange(n)] = (1 - doubt) * weights
        self.targets[rivals.argmax(axis=0), np.arange(n)] = doubt * weights
        is_own = np.eye(k, dtype=bool).ravel() if self.is_mixed else np.ones(k, bool)
        slope_penalties = np.where(is_own, _OWN_SLOPE_PENALTY, _OTHER_SLOPE_PENALTY)
        self.penalties = np.r_[np.zeros(3), np.full(k, _OFFSET_PENALTY), slope_penalties]
        self.lower_bounds = np.r_[np.zeros(3), np.full(k, -np.inf), np.where(is_own, 0, -np.inf)]
        spread = max(self.margins.var(), 1e-12)
        variances = np.r_[np.full(3, spread), np.full(k, 1 / k), np.full(len(is_own), spread / k)]
        self.units = 1 / np.sqrt(0.1 * weights.sum() * variances + self.penalties)
        self.start = np.r_[np.ones(3), np.zeros(k + len(is_own))] / self.units

    def __call__(self, vector: Array) -> tuple[float, Array]:
        """Return the loss and its gradient."""
        values = vector * self.units
        curve, offsets, slopes = np.split(values, [3, 3 + self.k])
        logits = (curve @ self.terms).reshape(self.margins.shape) + offsets[:, None]
        if self.is_mixed:
            logits += slopes.reshape(self.k, self.k).T @ self.margins
        else:
            logits += slopes[:, None] * self.margins
        logits -= logits.max(axis=0)
        errors = np.exp(logits)
        totals = errors.sum(axis=0)
        loss = self.weights @ np.log(totals) - np.vdot(self.targets, logits)
        errors *= self.weights / totals
        errors -= self.targets
        if self.is_mixed:
            by_slope = (self.margins @ errors.T).ravel()
        else:
            by_slope = np.einsum("kn,kn->k", self.margins, errors)
        gradient = np.concatenate([self.terms @ errors.ravel(), errors.sum(axis=1), by_slope])
        shrinkage = self.penalties * values
        return loss + shrinkage @ values / 2, (gradient + shrinkage) * self.units

    def calibration(self, vector: Array) -> SoftmaxCalibration:
        curve, offsets, slopes = np.split(vector * self.units, [3, 3 + self.k])
        mixing = slopes.reshape(self.k, self.k) if self.is_mixed else np.diag(slopes)
        return SoftmaxCalibration(curve, mixing, offsets - np.einsum("i,ij", self.center, mixing))


def choose_threshold(
    probability: Array, is_positive: Array, score: Callable[[Array], Array]
) -> float:
    """Return the cut t for which calling a row positive at probability >= t scores best.

    probability: (rows,) out-of-fold probabilities of the positive class, with no NaN.
    score: maps (cuts, rows) booleans, true for positive, to (cuts,) values; larger is better.
    Cuts lie midway between rows. Of equally good ones, that nearest to 0.5 wins.
    """
    values = np.unique(probability)
    middles = (values[1:] + values[:-1]) / 2
    if len(middles) > 2 * THRESHOLDS_PER_CLASS:
        shares = np.linspace(0, 1, THRESHOLDS_PER_CLASS)
        by_class = (probability[is_positive], probability[~is_positive])
        quantiles = [np.quantile(own, shares) for own in by_class if len(own)]
        places = np.searchsorted(middles, np.concatenate([shares, *quantiles])) - 1
        middles = middles[np.unique(places.clip(0))]
    cuts = np.r_[0.5, middles[np.argsort(np.abs(middles - 0.5), kind="stable")]]
    step = max(1, MAX_BLOCK_VALUES // max(1, len(probability)))
    blocks = [cuts[start : start + step, None] for start in range(0, len(cuts), step)]
    scores = np.concatenate([score(probability >= block) for block in blocks])
    return float(cuts[np.nan_to_num(scores, nan=-np.inf).argmax()])
