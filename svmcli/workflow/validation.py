"""Cross-validation: candidates' scores on every fold, with their means and standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from svmcli.control import Control
from svmcli.metrics import Metric
from svmcli.metrics.predictions import mean_of_defined, ratio
from svmcli.resampling import Folds
from svmcli.workflow.dataset import Dataset
from svmcli.workflow.deciding import Forecast, Rule, learn_rule
from svmcli.workflow.folds import FoldResult, Trial, plan_trial, run_folds, score_forecast
from svmcli.workflow.learning import class_weights
from svmcli.workflow.scoring import threshold_of
from svmcli.workflow.settings import Settings

JACKKNIFE_GROUPS = 20


@dataclass(frozen=True, eq=False)
class Validation:
    """scores: (folds, candidates, metrics), NaN where undefined or failed.

    mean, se: (candidates, metrics), over the folds in which the metric is defined. With
        leave-one-out, one row gives no AUC or r2, so they come from all predictions pooled.
    errors: each candidate's first failure. A candidate that failed has no mean.
    """

    metrics: Sequence[Metric]
    scores: np.ndarray
    mean: np.ndarray
    se: np.ndarray
    converged: np.ndarray
    errors: list[str | None]

    def figures(self, candidate: int) -> dict[str, float]:
        """`METRIC` and `METRIC_se` for each metric."""
        return {
            metric.name + suffix: float(values[candidate, column])
            for column, metric in enumerate(self.metrics)
            for suffix, values in (("", self.mean), ("_se", self.se))
        }


def plan_validation(
    dataset: Dataset,
    candidates: Sequence[Settings],
    metrics: Sequence[Metric],
    score_training: bool = False,
) -> Trial:
    """A trial whose fold results hold all that `gather` needs."""
    keep = candidates[0].calibrated or candidates[0].cv == "loo"
    return plan_trial(dataset, candidates, metrics, keep, score_training)


def cross_validate(
    dataset: Dataset,
    candidates: Sequence[Settings],
    folds: Folds,
    metrics: Sequence[Metric],
    control: Control,
) -> Validation:
    trial = plan_validation(dataset, candidates, metrics)
    return gather(trial, run_folds(trial, folds, control, "cross-validating"), folds.count)


def gather(trial: Trial, results: Sequence[FoldResult], per_repeat: int) -> Validation:
    """Summarise the results of the first folds, or of all, in their order."""
    scores = np.array([result.scores for result in results])
    failures = zip(*(result.errors for result in results), strict=True)
    errors = [next(filter(None, found), None) for found in failures]
    sound = [position for position, error in enumerate(errors) if error is None]
    pooled = {}
    for position in sound if trial.keep_decisions else []:
        for start in range(0, len(results), per_repeat):
            repeat = results[start : start + per_repeat]
            tested = _forecasts(trial, position, repeat)
            scores[start : start + len(repeat), position] = [_score(trial, *f) for f in tested]
            if trial.candidates[position].cv == "loo":
                pooled[position] = _pooled(trial, tested)
    mean, se = mean_and_error(np.moveaxis(scores, 0, -1))
    for position, (value, error) in pooled.items():
        mean[position], se[position] = value, error
    failed = np.array([error is not None for error in errors])
    mean[failed] = se[failed] = np.nan
    converged = np.all([result.converged for result in results], axis=0) & ~failed
    return Validation(trial.metrics, scores, mean, se, converged, errors)


def mean_and_error(by_fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the last axis, and over the folds in which the metric is defined."""
    mean, count = mean_of_defined(by_fold), (~np.isnan(by_fold)).sum(-1)
    variance = mean_of_defined((by_fold - mean[..., None]) ** 2)
    return mean, np.sqrt(ratio(variance, np.maximum(count - 1, 0)))


def out_of_fold(results: Sequence[FoldResult], position: int, rows: int) -> np.ndarray:
    """One candidate's (rows, pairs) decision values over one repeat; NaN for rows not tested."""
    parts = [result.decision[position] for result in results if result.decision is not None]
    decision = np.full((rows, parts[0].shape[-1]), np.nan)
    decision[np.concatenate([result.test for result in results])] = np.concatenate(parts)
    return decision


def _forecasts(
    trial: Trial, position: int, repeat: Sequence[FoldResult]
) -> list[tuple[Forecast, np.ndarray]]:
    """Each fold's forecast and its rows. A fold's calibration comes from the other folds."""
    dataset, settings = trial.dataset, trial.candidates[position]
    decision = out_of_fold(repeat, position, len(dataset))
    weight = class_weights(settings, dataset.target, dataset.y, dataset.weights)
    rule = plain = Rule(dataset.target, class_weight=weight)
    found = []
    for result in repeat:
        if settings.calibrated:
            others = np.delete(np.arange(len(dataset)), result.test)
            weights = None if dataset.weights is None else dataset.weights[others]
            threshold = threshold_of(settings)
            rule = learn_rule(plain, decision[others], dataset.y[others], weights, threshold)
        rows = result.test[~np.isnan(decision[result.test, 0])]
        found.append((rule.apply(decision[rows]), rows))
    return found


def _score(trial: Trial, forecast: Forecast, rows: np.ndarray) -> np.ndarray:
    return score_forecast(forecast, trial.dataset.target, trial.dataset.y[rows], trial.metrics)


def _pooled(
    trial: Trial, tested: list[tuple[Forecast, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """The scores of all folds' predictions together, and a delete-a-group jackknife's errors."""
    fields = zip(*(vars(forecast).values() for forecast, _ in tested), strict=True)
    whole = Forecast(*(None if each[0] is None else np.concatenate(each) for each in fields))  # type: ignore[arg-type]
    rows = np.concatenate([rows for _, rows in tested])
    count = min(JACKKNIFE_GROUPS, len(tested))
    groups = np.repeat(np.arange(len(tested)) % count, [len(rows) for _, rows in tested])
    kept = (groups != group for group in range(count))
    partial = np.array([_score(trial, whole.take(mask), rows[mask]) for mask in kept])
    return _score(trial, whole, rows), np.sqrt((count - 1) * partial.var(axis=0))
