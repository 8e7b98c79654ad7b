"""Cross-validation: candidates' scores on every fold, with their means and standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svmcli.control import Control
from svmcli.metrics import Metric
from svmcli.metrics.predictions import mean_of_defined, ratio
from svmcli.resampling import Folds
from svmcli.workflow.data.dataset import Dataset
from svmcli.workflow.data.targets import Target
from svmcli.workflow.fitted.deciding import ModelOutput, Postprocessor, learn_rule
from svmcli.workflow.settings.declared import Settings
from svmcli.workflow.settings.scoring import threshold_of
from svmcli.workflow.training.fold_tasks import run_folds
from svmcli.workflow.training.folds import CandidatePlan, FoldResult, plan_trial, score_forecast
from svmcli.workflow.training.learning import class_weights

FOLD_GROUPS = 20
# On fewer rows, threads that calibrate only wait for each other.
_ROWS_FOR_THREADS = 5000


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
        return figures_of(self.metrics, self.mean[candidate], self.se[candidate])


def figures_of(
    metrics: Sequence[Metric], means: np.ndarray, errors: np.ndarray
) -> dict[str, float]:
    """`METRIC` and `METRIC_se` for each metric."""
    figures: dict[str, float] = {}
    for metric, mean, error in zip(metrics, means, errors, strict=True):
        figures |= {metric.name: float(mean), f"{metric.name}_se": float(error)}
    return figures


def plan_validation(
    dataset: Dataset,
    candidates: Sequence[Settings],
    metrics: Sequence[Metric],
    score_training: bool = False,
) -> CandidatePlan:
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
    results = run_folds(dataset, trial, folds, control, "cross-validating")
    return gather(dataset, trial, results, folds.count, control)


def gather(
    dataset: Dataset,
    trial: CandidatePlan,
    results: Sequence[FoldResult],
    per_repeat: int,
    control: Control,
) -> Validation:
    """Summarise the results of the first folds, or of all, in their order."""
    scores = np.array([result.scores for result in results])
    failures = np.array([result.errors for result in results]).T.tolist()
    errors = [next(filter(None, found), None) for found in failures]
    pooled = {}

    def rescore(position: int, _: Control) -> None:
        settings = trial.candidates[position]
        for start in range(0, len(results), per_repeat):
            repeat = results[start : start + per_repeat]
            tested = _tested(dataset, settings, position, repeat)
            for fold in range(len(repeat)) if settings.calibrated else ():
                scores[start + fold, position] = tested.score(trial.metrics, tested.folds == fold)
            if settings.cv == "loo":
                pooled[position] = _pooled(tested, trial.metrics, len(repeat))

    if trial.keep_decisions:
        sound = [position for position, error in enumerate(errors) if error is None]
        threads = control if len(dataset) >= _ROWS_FOR_THREADS else replace(control, jobs=1)
        threads.map(rescore, sound, "scoring")
    mean, se = mean_and_error(np.moveaxis(scores, 0, -1))
    for position, (value, error) in pooled.items():
        mean[position] = value
        se[position] = error
    failed = np.array([error is not None for error in errors])
    mean[failed] = se[failed] = np.nan
    converged = np.all([result.converged for result in results], axis=0) & ~failed
    return Validation(trial.metrics, scores, mean, se, converged, errors)


def mean_and_error(by_fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the last axis, and over the folds in which the metric is defined."""
    mean = mean_of_defined(by_fold)
    count = (~np.isnan(by_fold)).sum(-1)
    variance = mean_of_defined((by_fold - mean[..., None]) ** 2)
    return mean, np.sqrt(ratio(variance, np.maximum(count - 1, 0)))


def out_of_fold(results: Sequence[FoldResult], position: int, rows: int) -> np.ndarray:
    """One candidate's (rows, pairs) decision values over one repeat; NaN for rows not tested."""
    parts = [result.decision[position] for result in results if result.decision is not None]
    decision = np.full((rows, parts[0].shape[-1]), np.nan)
    decision[np.concatenate([result.test for result in results])] = np.concatenate(parts)
    return decision


class _Tested(NamedTuple):
    """One candidate's forecast for the rows that one repeat tested, and the fold of each."""

    target: Target
    forecast: ModelOutput
    truth: np.ndarray
    folds: np.ndarray

    def score(self, metrics: Sequence[Metric], mask: np.ndarray) -> np.ndarray:
        return score_forecast(self.forecast.take(mask), self.target, self.truth[mask], metrics)


def _tested(
    dataset: Dataset, settings: Settings, position: int, repeat: Sequence[FoldResult]
) -> _Tested:
    """A fold's calibration comes from the other folds; very many folds share one by groups.

    Forward in time it comes from the earlier folds alone, so the first has none and no score.
    """
    decision = out_of_fold(repeat, position, len(dataset))
    folds = np.full(len(dataset), -1)
    for number, result in enumerate(repeat):
        folds[result.test] = number
    weight = class_weights(settings, dataset.target, dataset.y, dataset.weights)
    rule = plain = Postprocessor(dataset.target, class_weight=weight)
    count = min(FOLD_GROUPS, len(repeat)) if settings.calibrated else 1
    forecasts = []
    tested = []
    forward = settings.calibrated and dataset.design.times is not None and count > 1
    groups = np.where(folds < 0, -1, folds * count // len(repeat) if forward else folds % count)
    for group in range(int(forward), count):
        own = groups == group
        if settings.calibrated:
            known = groups < group if forward else ~own
            weights = None if dataset.weights is None else dataset.weights[known]
            threshold = threshold_of(settings)
            rule = learn_rule(plain, decision[known], dataset.y[known], weights, threshold)
        tested.append(np.flatnonzero(own & ~np.isnan(decision[:, 0])))
        forecasts.append(vars(rule.apply(decision[tested[-1]])).values())
    fields = zip(*forecasts, strict=True)
    whole = ModelOutput(*(None if each[0] is None else np.concatenate(each) for each in fields))  # type: ignore[arg-type]
    rows = np.concatenate(tested)
    return _Tested(dataset.target, whole, dataset.y[rows], folds[rows])


def _pooled(
    tested: _Tested, metrics: Sequence[Metric], folds: int
) -> tuple[np.ndarray, np.ndarray]:
    """The scores of all folds' predictions together, and a delete-a-group jackknife's errors."""
    count = min(FOLD_GROUPS, folds)
    without = np.array([tested.score(metrics, tested.folds % count != at) for at in range(count)])
    return tested.score(metrics, tested.folds >= 0), np.sqrt((count - 1) * without.var(axis=0))
