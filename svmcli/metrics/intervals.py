"""95% confidence intervals for any metric, and for the difference between two models.

One method serves all: Rubin's (1981) Bayesian bootstrap, which gives each row, or each group of
rows, a random gamma weight. One more row is added against each limit (see `extremes`). For a
proportion the result is close to the exact Clopper-Pearson interval.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from svmcli.metrics.catalog import Metric
from svmcli.metrics.extremes import paired_shifts, shifts
from svmcli.metrics.predictions import Predictions, ratio, safe_unit

# The chance that the true value lies beyond each limit.
TAIL = 0.025
REPLICATES = 1000
# Only the spread comes from the replicates, and a weighted sample of this many rows shows it.
SAMPLED_ROWS = 2000
SAMPLED_ROWS_PER_CLASS = 20
# The rows x replicates (x classes, for an area) that one metric may cost: about 0.2 seconds.
MAX_WORK = 20_000_000
# Past that work, as few as this many replicates give the spread, and its shape is taken as normal.
MIN_REPLICATES = 50
# The rows x replicates that are held at once: 4 MB for each array.
WEIGHTS_AT_ONCE = 1 << 19
# With more degrees of freedom, Student's distribution is within 1% of the normal one.
MAX_STUDENT_FREEDOM = 150


class Estimate(NamedTuple):
    """A value and its 95% interval from `n` rows. An undefined value is NaN and has a reason."""

    metric: str
    estimate: float
    lower: float
    upper: float
    n: int
    reason: str | None = None


def estimates(rows: Predictions, metrics: Sequence[Metric], seed: int = 0) -> list[Estimate]:
    """Return each metric with its interval. `rows` has no leading axes."""
    return _contrast([rows], metrics, seed)


def differences(
    first: Predictions,
    second: Predictions,
    metrics: Sequence[Metric],
    seed: int = 0,
    n_pairs: int = 1,
) -> list[Estimate]:
    """Return first minus second, for two models' predictions of the same rows.

    n_pairs: the intervals of this many pairs of models hold together, by Bonferroni's correction.
    """
    widening = NormalDist().inv_cdf(TAIL / n_pairs) / NormalDist().inv_cdf(TAIL)
    return _contrast([first, second], metrics, seed, widening)


def _contrast(
    models: list[Predictions], metrics: Sequence[Metric], seed: int, widening: float = 1.0
) -> list[Estimate]:
    """Return the estimates for one model, or for the first of two less the second."""
    if models[0].weights is not None:
        models = [rows.take(models[0].row_weights > 0) for rows in models]
    n = len(models[0])
    values = _values(models, metrics)
    limits = np.full((len(metrics), 2), np.nan)
    defined = np.flatnonzero(~np.isnan(values)).tolist()
    if models[0].n_groups > 1 and defined:
        with np.errstate(over="ignore", invalid="ignore"):
            margins = _margins(models, [metrics[index] for index in defined], seed)
        limits[defined] = values[defined, None] + widening * margins
    found = []
    for metric, value, limit in zip(metrics, values.tolist(), limits, strict=True):
        low, high = metric.bounds
        bounds = metric.bounds if len(models) == 1 else (low - high, high - low)
        lower, upper = limit.clip(*bounds).tolist()
        reason = None
        if np.isnan(value):
            reason = metric.undefined if n else "there are no rows"
        found.append(Estimate(metric.name, value, lower, upper, n, reason))
    return found


def _values(models: Sequence[Predictions], metrics: Sequence[Metric]) -> np.ndarray:
    values = [np.array([metric(rows) for metric in metrics]) for rows in models]
    return values[0] if len(models) == 1 else values[0] - values[1]


class _Sample(NamedTuple):
    """The rows from which the replicates are made.

    models: each model's predictions of them, weighted to stand for all rows.
    group: (rows,) the number of each row's group, in which a row may be alone.
    stands_for: (groups,) how many groups of the whole each of these stands for.
    """

    models: list[Predictions]
    group: np.ndarray
    stands_for: np.ndarray


def _margins(models: list[Predictions], metrics: Sequence[Metric], seed: int) -> np.ndarray:
    """Return what to add to each value for its lower and its upper limit: (metrics, 2)."""
    rows = models[0]
    weights = rows.row_weights / rows.row_weights.max()
    sample = _sample(models, weights, np.random.default_rng(seed % 2**64))
    counts = np.array([_replicate_count(sample.models[0], metric) for metric in metrics])
    deviations = np.empty((len(metrics), REPLICATES))
    for count in np.unique(counts):
        alike = np.flatnonzero(counts == count).tolist()
        deviations[alike] = _deviations(sample, [metrics[index] for index in alike], count, seed)

    added_weight = (weights**2).sum() / weights.sum()
    if rows.groups is not None:
        deviations *= _few_groups_factor(rows, weights)
        added_weight *= max(_design_effect(model) for model in models)
    if len(models) == 1:
        moves = shifts(sample.models[0], metrics, added_weight)
    else:
        moves = paired_shifts(sample.models[0], sample.models[1], metrics, added_weight)
    # The added row's weight is exponential too. Its quantiles are less noisy than draws.
    added = -np.log1p(-(np.arange(REPLICATES) + 0.5) / REPLICATES)
    lower = np.quantile(deviations + moves[:, :1] * added, TAIL, axis=1)
    upper = np.quantile(deviations + moves[:, 1:] * added, 1 - TAIL, axis=1)
    return np.column_stack([np.minimum(lower, 0), np.maximum(upper, 0)])


def _replicate_count(rows: Predictions, metric: Metric) -> int:
    passes = rows.n_classes if metric.needs == "scores" and rows.positive is None else 1
    return int(np.clip(MAX_WORK // (len(rows) * passes), MIN_REPLICATES, REPLICATES))


def _deviations(sample: _Sample, metrics: Sequence[Metric], count: int, seed: int) -> np.ndarray:
    """Return (metrics, REPLICATES) deviations from the estimate, made from `count` replicates."""
    random = np.random.default_rng([seed % 2**64, 1])
    weights = sample.models[0].row_weights / sample.stands_for[sample.group]
    at_once = max(WEIGHTS_AT_ONCE // len(weights), 1)
    parts = []
    for start in range(0, count, at_once):
        # A group that stands for c groups gets the sum of c exponential weights.
        shape = (min(at_once, count - start), len(sample.stands_for))
        drawn = weights * random.standard_gamma(sample.stands_for, shape).take(sample.group, axis=1)
        parts.append(_values([replace(rows, weights=drawn) for rows in sample.models], metrics))
    deviations = np.hstack(parts) - _values(sample.models, metrics)[:, None]
    if count == REPLICATES:
        return deviations
    normal = [NormalDist().inv_cdf((place + 0.5) / REPLICATES) for place in range(REPLICATES)]
    unit = safe_unit(deviations)
    spread = (deviations / unit).std(axis=1, ddof=1, keepdims=True) * unit
    return spread * _student_factor(count - 1) * random.permutation(normal)


def _student_factor(freedom: float) -> float:
    """Return how much wider Student's interval is than the normal one."""
    if freedom > MAX_STUDENT_FREEDOM:
        return 1.0
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - TAIL) / NormalDist().inv_cdf(1 - TAIL))


def _few_groups_factor(rows: Predictions, weights: np.ndarray) -> float:
    """Return the factor that makes up for a bootstrap of few groups being too narrow."""
    sizes = np.bincount(rows.group_codes, weights)
    effective = max(sizes.sum() ** 2 / (sizes**2).sum(), 2)
    return np.sqrt((effective + 1) / (effective - 1)) * _student_factor(effective - 1)


def _design_effect(rows: Predictions) -> float:
    """Return how many rows of a group act as one, judged by their errors and by their truth."""
    if rows.task == "regression":
        traits = [np.abs(rows.scaled_errors()), rows.truth / rows.unit]
    else:
        commonest = np.bincount(rows.truth.astype(np.intp)).argmax()
        traits = [rows.predicted != rows.truth, rows.truth == commonest]
    effect = 1.0
    for trait in traits:
        centered = trait - trait.mean()
        between = np.square(np.bincount(rows.group_codes, centered)).sum()
        effect = np.fmax(effect, ratio(between, np.square(centered).sum()))
    return float(effect)


def _sample(models: list[Predictions], weights: np.ndarray, random: np.random.Generator) -> _Sample:
    """Return all rows if they are few, and else a few thousand rows or whole groups.

    The rows that sway a metric (rare classes, rare mistakes, large errors, large weights) are the
    likeliest to be taken, and the most extreme are sure to be.
    """
    rows = models[0]
    size = max(SAMPLED_ROWS, SAMPLED_ROWS_PER_CLASS * rows.n_classes)
    chance = np.ones(rows.n_groups)
    taken = np.ones(rows.n_groups, bool)
    if rows.n_groups > size:
        influences = [weights, *(each for model in models for each in _influences(model))]
        if len(models) == 2 and rows.task == "classification":
            influences.append(_rarity((rows.predicted != models[1].predicted).astype(np.intp)))
        share = sum(each / each.sum() for each in influences) / len(influences)
        chance = np.minimum(size * np.bincount(rows.group_codes, share), 1)
        # Systematic sampling within each class keeps the classes' sizes.
        order = random.permutation(rows.n_groups)
        if rows.task == "classification":
            classes = np.empty(rows.n_groups, np.uint16)
            classes[rows.group_codes] = rows.truth
            order = order[np.argsort(classes[order], kind="stable")]
        passed = np.floor(np.cumsum(chance[order]) + random.random())
        taken[order] = np.diff(passed, prepend=0) > 0
    chosen = taken[rows.group_codes]
    group = (np.cumsum(taken) - 1)[rows.group_codes[chosen]]
    stands_for = 1 / chance[taken]
    scaled = weights[chosen] * stands_for[group]
    sampled = [replace(model.take(chosen), weights=scaled, groups=None) for model in models]
    return _Sample(sampled, group, stands_for)


def _influences(rows: Predictions) -> list[np.ndarray]:
    """Return several measures, each up to a factor, of how much each row sways the metrics."""
    if rows.task == "novelty":
        return [_rarity(rows.predicted.astype(np.intp))]
    if rows.task == "regression":
        errors = rows.predicted - rows.truth
        sizes = [errors, np.nan_to_num(ratio(errors, rows.truth)), rows.truth - rows.truth.mean()]
        return [_inverse_rank(-np.abs(size)) for size in sizes]
    wrong = rows.predicted != rows.truth
    found = [_rarity(2 * codes.astype(np.intp) + wrong) for codes in (rows.truth, rows.predicted)]
    if rows.ranking is not None:
        found.append(_inverse_rank(rows.of_true_class(rows.ranking)))
    return found


def _rarity(codes: np.ndarray) -> np.ndarray:
    return 1 / np.bincount(codes)[codes]


def _inverse_rank(values: np.ndarray) -> np.ndarray:
    """Return 1 for the smallest value, 1/2 for the next, and so on."""
    inverse = np.empty(len(values))
    inverse[np.argsort(values)] = 1 / np.arange(1, len(values) + 1)
    return inverse
