"""Turn the out-of-fold values of all folds into outputs, each calibrated by the other folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.metrics import Metric
from svmcli.model.postprocessing import ModelOutput, Postprocessor, learn_postprocessor
from svmcli.resampling import Folds
from svmcli.settings.declared import Settings
from svmcli.settings.scoring import threshold_of
from svmcli.training.fold_scores import score_output
from svmcli.training.preparation import class_weights

# More folds than this are taken in as many groups, each with one calibration and one jackknife fit.
MAX_FOLD_GROUPS = 20


class OutOfFold(NamedTuple):
    """One candidate's output for the rows that one repeat tested.

    rows: (n,) positions in the dataset. folds: (n,) the fold that tested each.
    postprocessors: the one that each fold was scored with, by fold.
    """

    rows: np.ndarray
    folds: np.ndarray
    output: ModelOutput
    postprocessors: dict[int, Postprocessor]

    def score(self, dataset: Dataset, metrics: Sequence[Metric], mask: np.ndarray) -> np.ndarray:
        """Return the scores (metrics,) of the rows where `mask` is true."""
        truth = dataset.y[self.rows[mask]]
        return score_output(self.output.take(mask), dataset.target, truth, metrics)


def plain_postprocessor(dataset: Dataset, settings: Settings) -> Postprocessor:
    """Return the uncalibrated postprocessor, which has the class weights of the first member."""
    first, _ = settings.weighted_members()[0]
    weights = class_weights(first, dataset.target, dataset.y, dataset.weights)
    return Postprocessor(dataset.target, class_weight=weights)


def out_of_fold_output(
    dataset: Dataset, settings: Settings, values: np.ndarray, folds: Folds, repeat: int
) -> OutOfFold:
    """Turn one repeat's values (rows, width), NaN where untested, into the candidate's output.

    No row calibrates its own probability: a fold's calibration is learned from the other folds.
    Forward in time it is learned from the earlier ones alone, so the first fold has no output.
    """
    fold_of_row = folds.assignment[repeat]
    has_value = ~np.isnan(values[:, 0])
    plain = plain_postprocessor(dataset, settings)
    if not settings.calibrates_predictions:
        rows = np.flatnonzero(has_value)
        return OutOfFold(rows, fold_of_row[rows], plain.apply_margins(values[rows]), {})

    n_groups = min(MAX_FOLD_GROUPS, folds.count)
    forward = folds.forward and n_groups > 1
    numbers = np.arange(folds.count)
    group_of_fold = numbers * n_groups // folds.count if forward else numbers % n_groups
    group_of_row = np.where(fold_of_row < 0, -1, group_of_fold[fold_of_row])
    threshold = threshold_of(settings)
    parts = []
    outputs = []
    postprocessors: dict[int, Postprocessor] = {}
    for group in range(int(forward), n_groups):
        known = group_of_row < group if forward else group_of_row != group
        weights = None if dataset.weights is None else dataset.weights[known]
        postprocessor = learn_postprocessor(
            plain,
            values[known],
            dataset.y[known],
            weights,
            threshold,
            conformal=False,
            quantile=settings.kept_quantile,
        )
        rows = np.flatnonzero((group_of_row == group) & has_value)
        parts.append(rows)
        outputs.append(postprocessor.apply_margins(values[rows]))
        postprocessors |= dict.fromkeys(numbers[group_of_fold == group].tolist(), postprocessor)
    rows = np.concatenate(parts)
    return OutOfFold(rows, fold_of_row[rows], ModelOutput.concatenate(outputs), postprocessors)


def pooled_scores(
    dataset: Dataset, tested: OutOfFold, metrics: Sequence[Metric], n_folds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores (metrics,) of all folds' predictions together, and their pseudo-values.

    The pseudo-values (groups, metrics) are a delete-a-group jackknife's. Like the scores of
    ordinary folds, they give the standard error and can be resampled.
    """
    n_groups = min(MAX_FOLD_GROUPS, n_folds)
    pooled = tested.score(dataset, metrics, tested.folds >= 0)
    group_of_row = tested.folds % n_groups
    without = [tested.score(dataset, metrics, group_of_row != group) for group in range(n_groups)]
    return pooled, n_groups * pooled - (n_groups - 1) * np.array(without)
