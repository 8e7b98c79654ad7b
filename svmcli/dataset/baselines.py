"""The scores of a model without predictors, to set beside holdout and cross-validated figures."""

from collections.abc import Sequence

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.dataset.targets import Target
from svmcli.metrics import Metric, baseline
from svmcli.metrics.predictions import mean_of_defined
from svmcli.resampling import Folds

# More folds than this are too small to score one by one, so all rows are scored at once.
MAX_SCORED_FOLDS = 50


def holdout_baseline(
    training: Dataset, holdout: Dataset, metrics: Sequence[Metric]
) -> dict[str, float]:
    """Return the baseline's score on the holdout for each metric, by name."""
    return _by_name(training.target, [(training.prior(), holdout.y)], metrics)


def cv_baseline(
    dataset: Dataset, folds: Folds, metrics: Sequence[Metric], pooled: bool = False
) -> dict[str, float]:
    """Return the baseline's mean score over the folds of the first repeat, by metric name.

    Unless the folds run forward in time, it knows all rows: leaving out a fold of mostly one class
    would make the other the commonest, and so give a baseline far too easy to beat. With `pooled`,
    as for leave-one-out, all rows are scored together.
    """
    y = dataset.y
    if pooled or folds.count > MAX_SCORED_FOLDS:
        return _by_name(dataset.target, [(dataset.prior(), y)], metrics)
    splits = (folds[index] for index in range(folds.count))
    known = None if folds.forward else dataset.prior()
    sides = [
        (dataset.prior(split.train) if known is None else known, y[split.test]) for split in splits
    ]
    return _by_name(dataset.target, sides, metrics)


def _by_name(
    target: Target, sides: list[tuple[np.ndarray | float, np.ndarray]], metrics: Sequence[Metric]
) -> dict[str, float]:
    if target.scored_as == "novelty":
        return {}
    scores = []
    for prior, tested in sides:
        trivial = baseline(target.predictions(tested, tested), prior)
        scores.append([metric(trivial) for metric in metrics])
    means = mean_of_defined(np.array(scores).T)
    return {metric.name: float(mean) for metric, mean in zip(metrics, means, strict=True)}
