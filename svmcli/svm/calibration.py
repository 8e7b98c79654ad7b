"""Class probabilities from decision values, learned on out-of-fold rows.

Each class pair gets Platt's (1999) sigmoid. Several classes are joined by the second coupling
method of Wu, Lin and Weng (2004), and the result is raised to one learned power, because coupling
many cautious sigmoids gives probabilities that are too flat.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmcli.svm.voting import class_pairs

BLOCK_VALUES = 2**21  # numbers in one working array
NEWTON_STEPS = 100
SUREST = 1e-7  # no pair's probability comes nearer than this to 0 or 1 before coupling
POWERS = np.geomspace(0.5, 4, 25)
POWER_ROWS_PER_CLASS = 1000
THRESHOLDS_PER_CLASS = 200


@dataclass(frozen=True, eq=False)
class Calibration:
    """P(first class of pair j | that pair) = sigmoid(slopes[j] * decision + offsets[j])."""

    n_classes: int
    slopes: np.ndarray
    offsets: np.ndarray
    power: float = 1.0

    def probabilities(self, decision: np.ndarray) -> np.ndarray:
        """(n, pairs) decision values to (n, k) probabilities. A row of NaN stays NaN."""
        k = self.n_classes
        if k == 2:
            odds = decision * self.slopes + self.offsets
            return _sigmoid(np.hstack([odds, -odds]))
        found = np.full((len(decision), k), np.nan)
        known = np.flatnonzero(~np.isnan(decision).any(axis=1))
        step = max(1, BLOCK_VALUES // k**2)
        for start in range(0, len(known), step):
            rows = known[start : start + step]
            first = _sigmoid(decision[rows] * self.slopes + self.offsets)
            found[rows] = _raised(_couple(first.clip(SUREST, 1 - SUREST), k), self.power)
        return found

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Calibration":
        return cls(
            int(state["n_classes"]), state["slopes"], state["offsets"], float(state["power"])
        )


def calibrate(
    decision: np.ndarray, y: np.ndarray, n_classes: int, weights: np.ndarray | None = None
) -> Calibration:
    """Learn from (n, pairs) out-of-fold decision values and the rows' class codes.

    A row that no fold tested has NaN values, and counts only towards the base rates.
    """
    weights = np.ones(len(y)) if weights is None else weights / weights[weights > 0].mean()
    members = [np.flatnonzero((y == code) & (weights > 0)) for code in range(n_classes)]
    sigmoids = []
    for pair, (first, second) in enumerate(class_pairs(n_classes)):
        rows = np.concatenate([members[first], members[second]])
        sigmoids.append(_platt(decision[rows, pair], y[rows] == first, weights[rows]))
    slopes, offsets = np.array(sigmoids).T.copy()
    found = Calibration(n_classes, slopes, offsets)
    if n_classes == 2 or not slopes.any():
        return found
    strides = [-(-len(rows) // POWER_ROWS_PER_CLASS) or 1 for rows in members]
    rows = np.concatenate([rows[::stride] for rows, stride in zip(members, strides, strict=True)])
    stand_for = weights[rows] * np.array(strides)[y[rows]]
    return replace(
        found, power=_best_power(found.probabilities(decision[rows]), y[rows], stand_for)
    )


def _sigmoid(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-values))


def _platt(values: np.ndarray, is_first: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Slope and offset; the base rate alone unless the first class has the larger values."""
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
    centre = values.mean()
    spread = np.ptp(values)
    slope, offset = _logistic((values - centre) / spread, targets, weights)
    return (slope / spread, offset - slope * centre / spread) if slope > 0 else base_rate


def _logistic(values: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted logistic regression on one variable, by Newton's method with step halving."""
    design = np.stack([values, np.ones_like(values)])
    weights = weights / weights.sum()

    def loss(line: np.ndarray) -> float:
        odds = line[0] * values + line[1]
        return (weights * (np.logaddexp(0, odds) - targets * odds)).sum()

    line = np.zeros(2)
    current = loss(line)
    for _ in range(NEWTON_STEPS):
        fitted = _sigmoid(line[0] * values + line[1])
        gradient = np.einsum("in,n->i", design, weights * (fitted - targets))
        hessian = np.einsum("in,jn->ij", design * (weights * fitted * (1 - fitted)), design)
        step = np.linalg.solve(hessian + 1e-15 * np.eye(2), gradient)
        while gradient @ step > 1e-14 and (tried := loss(line - step)) >= current:
            step /= 2
        if gradient @ step <= 1e-14:
            break
        line = line - step
        current = tried
    return line


def _couple(first: np.ndarray, k: int) -> np.ndarray:
    """Minimise sum over i != j of (r_ji p_i - r_ij p_j)^2 with sum p = 1, for each row.

    r_ij = P(i | i or j). With Q the matrix of that form, (Q + 11') p is a multiple of 1.
    """
    i, j = np.array(class_pairs(k)).T
    r = np.zeros((len(first), k, k))
    r[:, i, j] = first
    r[:, j, i] = 1 - first
    system = 1 - r * r.transpose(0, 2, 1)
    system[:, np.arange(k), np.arange(k)] += (r * r).sum(axis=1)
    return np.linalg.solve(system, np.ones((len(first), k, 1)))[..., 0]


def _raised(shares: np.ndarray, power: float) -> np.ndarray:
    raised = np.maximum(shares, SUREST**2) ** power
    return raised / raised.sum(axis=1, keepdims=True)


def _best_power(probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """The power with the least log loss, supposing that one more row had been misjudged."""
    known = ~np.isnan(probabilities[:, 0])
    if not known.any():
        return 1.0
    probabilities = probabilities[known]
    y = y[known]
    weights = weights[known]
    rows = np.arange(len(y))
    runner_up = np.argsort(probabilities, axis=1)[:, -2]
    losses = []
    for power in POWERS:
        raised = _raised(probabilities, power)
        doubt = np.average(np.log(raised[rows, runner_up]), weights=weights)
        losses.append(-(weights * np.log(raised[rows, y])).sum() - doubt)
    return float(POWERS[np.argmin(losses)])


def choose_threshold(
    probability: np.ndarray, is_positive: np.ndarray, score: Callable[[np.ndarray], np.ndarray]
) -> float:
    """The cut t for which calling a row positive at probability >= t scores best.

    probability: (n,) out-of-fold probabilities of the positive class, with no NaN.
    score: maps (cuts, n) booleans, true for positive, to (cuts,) values; larger is better.
    Cuts lie midway between rows. Of equal ones, that nearest to 0.5 wins.
    """
    values = np.unique(probability)
    middles = (values[1:] + values[:-1]) / 2
    if len(middles) > 2 * THRESHOLDS_PER_CLASS:
        shares = np.linspace(0, 1, THRESHOLDS_PER_CLASS)
        sides = (probability[is_positive], probability[~is_positive])
        marks = np.concatenate([shares, *(np.quantile(s, shares) for s in sides if len(s))])
        middles = middles[np.unique((np.searchsorted(middles, marks) - 1).clip(0))]
    cuts = np.r_[0.5, middles[np.argsort(np.abs(middles - 0.5), kind="stable")]]
    step = max(1, BLOCK_VALUES // max(1, len(probability)))
    scores = np.concatenate(
        [
            score(probability >= cuts[start : start + step, None])
            for start in range(0, len(cuts), step)
        ]
    )
    return float(cuts[np.nan_to_num(scores, nan=-np.inf).argmax()])
