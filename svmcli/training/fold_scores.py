"""Score candidates on one fold, and score the out-of-fold values of all folds together.

A candidate's *values* for a row are what its model would pass to the postprocessor: the one
decision value of two classes, the prediction of a regression in the target's units, or one number
for each of three or more classes. No array of rows x class pairs is ever kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.dataset.targets import Target
from svmcli.errors import SvmError
from svmcli.metrics import Metric
from svmcli.model.postprocessing import ModelOutput, Postprocessor, learn_postprocessor
from svmcli.resampling import Folds, Split
from svmcli.runtime.control import Control
from svmcli.settings.scoring import threshold_of
from svmcli.svm import FittedSVM, class_margins, class_scores, decision_functions
from svmcli.training.candidates import Candidate, CandidateGroup, PreparedSplit, fit_candidates
from svmcli.training.fold_cache import FoldCache
from svmcli.training.preparation import TrainingData, class_weights

# More folds than this are taken in as many groups, each with one calibration and one jackknife fit.
MAX_FOLD_GROUPS = 20
# Training rows that are scored where the solver has not left their values behind.
TRAINING_SAMPLE_ROWS = 256
# A calibrated training score needs stored values, so it is taken from a few folds and rows.
CALIBRATED_TRAINING_FOLDS = 3
CALIBRATED_TRAINING_ROWS = 2000


class Scoring(NamedTuple):
    """What is computed and kept in each fold. It is the same for all candidates of a search.

    keep_values: keep the values of the test rows.
    margins: with three or more classes, the values are margins and not votes.
    calibrated: scores come later, from the kept values, since they need the other folds.
    score_training: also score the ranking metric on the rows that were trained on.
    """

    metrics: Sequence[Metric]
    keep_values: bool
    margins: bool
    calibrated: bool
    score_training: bool


@dataclass(frozen=True, eq=False)
class FoldResult:
    """The outcome of some candidates on one fold. The first axis is always the candidates.

    scores: (candidates, metrics), NaN where undefined, failed or calibrated.
    training_scores: (candidates,) the ranking metric on the training rows.
    one_class: (candidates,) whether it gave every test row the same class. False if calibrated.
    errors: why each candidate failed, or None.
    values: (candidates, test rows, width), NaN for a row without a prediction.
    training_values, training_truth: those of some training rows, for a calibrated training score.
    """

    scores: np.ndarray
    training_scores: np.ndarray
    converged: np.ndarray
    one_class: np.ndarray
    errors: list[str | None]
    values: np.ndarray | None = None
    training_values: np.ndarray | None = None
    training_truth: np.ndarray | None = None


def values_width(target: Target) -> int:
    """Return how many values a row has."""
    return len(target.labels) if target.pairs > 1 else 1


def run_fold(
    dataset: Dataset,
    group: CandidateGroup,
    split: Split,
    scoring: Scoring,
    control: Control,
    cache: FoldCache,
) -> FoldResult | None:
    """Fit a group on a split's training rows and score it on its test rows.

    Returns None if the deadline cut the work short. That is no failure of the candidates.
    """
    count = len(group.candidates)
    shape = (count, len(split.test), values_width(dataset.target))
    result = FoldResult(
        scores=np.full((count, len(scoring.metrics)), np.nan),
        training_scores=np.full(count, np.nan),
        converged=np.zeros(count, bool),
        one_class=np.zeros(count, bool),
        errors=[None] * count,
        values=np.full(shape, np.nan) if scoring.keep_values else None,
    )
    try:
        prepared, outcomes = fit_candidates(dataset, group, split, control, cache)
        if control.expired():
            return None
        return _with_scores(result, dataset, split, prepared, outcomes, scoring, control)
    except SvmError as error:
        if control.expired():
            return None
        return replace(result, converged=np.zeros(count, bool), errors=[str(error)] * count)


def _with_scores(
    result: FoldResult,
    dataset: Dataset,
    split: Split,
    prepared: PreparedSplit,
    outcomes: list[FittedSVM | SvmError],
    scoring: Scoring,
    control: Control,
) -> FoldResult:
    """Fill in a blank result from the candidates' SVMs, and return it."""
    fitted = [index for index, svm in enumerate(outcomes) if isinstance(svm, FittedSVM)]
    svms = [svm for svm in outcomes if isinstance(svm, FittedSVM)]
    result.errors[:] = [str(svm) if isinstance(svm, SvmError) else None for svm in outcomes]
    result.converged[fitted] = [svm.converged for svm in svms]
    if not svms or not len(prepared.tested):
        return result

    data = prepared.training
    values = svm_values(svms, data, prepared.test_matrix, scoring.margins, control)
    if result.values is not None:
        result.values[np.ix_(np.array(fitted), prepared.tested)] = values
    if not scoring.calibrated:
        truth = dataset.y[split.test[prepared.tested]]
        output = Postprocessor(dataset.target).apply_margins(values)
        result.scores[fitted] = score_output(output, dataset.target, truth, scoring.metrics)
        result.one_class[fitted] = output.is_constant
    is_late_fold = split.repeat > 0 or split.fold >= CALIBRATED_TRAINING_FOLDS
    if not scoring.score_training or (scoring.calibrated and is_late_fold):
        return result

    rows, values = _training_values(svms, data, scoring, control)
    truth = dataset.y[rows]
    if scoring.calibrated:
        padded = np.full((len(outcomes), *values.shape[1:]), np.nan)
        padded[fitted] = values
        return replace(result, training_values=padded, training_truth=truth)
    output = Postprocessor(dataset.target).apply_margins(values)
    scores = score_output(output, dataset.target, truth, scoring.metrics[:1])
    result.training_scores[fitted] = scores[:, 0]
    return result


def svm_values(
    svms: Sequence[FittedSVM], data: TrainingData, matrix: Any, margins: bool, control: Control
) -> np.ndarray:
    """Return the values (svms, rows, width) of a matrix's rows, for SVMs trained on `data`."""
    reduce = None
    if data.target.pairs > 1:
        reduce = partial(
            class_margins if margins else class_scores, n_classes=len(data.target.labels)
        )
    decisions = decision_functions(svms, matrix, control, reduce, "float32")
    with np.errstate(over="ignore", invalid="ignore"):
        values = data.scaling.inverse(decisions)
    # In this layout, a metric's sums do not depend on how many SVMs are scored together.
    return np.ascontiguousarray(values)


def _training_values(
    svms: Sequence[FittedSVM], data: TrainingData, scoring: Scoring, control: Control
) -> tuple[np.ndarray, np.ndarray]:
    """Return the dataset positions of some or all training rows, and their values."""
    known = [svm.training_decision for svm in svms if svm.training_decision is not None]
    if len(known) < len(svms):
        sample = evenly_spaced(len(data.rows), TRAINING_SAMPLE_ROWS)
        values = svm_values(svms, data, data.matrix[sample], scoring.margins, control)
        return data.rows[sample], values
    limit = CALIBRATED_TRAINING_ROWS if scoring.calibrated else len(data.rows)
    sample = evenly_spaced(len(data.rows), limit)
    with np.errstate(over="ignore"):
        return data.rows[sample], data.scaling.inverse(
            np.array([each[sample] for each in known], float)
        )


def evenly_spaced(n_rows: int, limit: int) -> slice:
    """Return a slice that takes at most `limit` of `n_rows` rows, at equal steps."""
    return slice(None, None, max(1, -(-n_rows // limit)))


def score_output(
    output: ModelOutput, target: Target, truth: np.ndarray, metrics: Sequence[Metric]
) -> np.ndarray:
    """Return the scores (..., metrics) of rows that all have a prediction."""
    scores = np.full((*output.predicted.shape[:-1], len(metrics)), np.nan)
    if not (len(truth) and metrics):
        return scores
    ranked = any(metric.needs == "scores" for metric in metrics)
    predictions = output.predictions(target, truth, ranked)
    for column, metric in enumerate(metrics):
        scores[..., column] = metric(predictions)
    return scores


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


def plain_postprocessor(dataset: Dataset, candidate: Candidate) -> Postprocessor:
    """Return the uncalibrated postprocessor, which has the class weights of the first member."""
    first, _ = candidate.weighted_members()[0]
    weights = class_weights(first, dataset.target, dataset.y, dataset.weights)
    return Postprocessor(dataset.target, class_weight=weights)


def out_of_fold_output(
    dataset: Dataset, candidate: Candidate, values: np.ndarray, folds: Folds, repeat: int
) -> OutOfFold:
    """Turn one repeat's values (rows, width), NaN where untested, into the candidate's output.

    No row calibrates its own probability: a fold's calibration is learned from the other folds.
    Forward in time it is learned from the earlier ones alone, so the first fold has no output.
    """
    fold_of_row = folds.assignment[repeat]
    has_value = ~np.isnan(values[:, 0])
    plain = plain_postprocessor(dataset, candidate)
    if not candidate.calibrates_predictions:
        rows = np.flatnonzero(has_value)
        return OutOfFold(rows, fold_of_row[rows], plain.apply_margins(values[rows]), {})

    n_groups = min(MAX_FOLD_GROUPS, folds.count)
    forward = folds.forward and n_groups > 1
    numbers = np.arange(folds.count)
    group_of_fold = numbers * n_groups // folds.count if forward else numbers % n_groups
    group_of_row = np.where(fold_of_row < 0, -1, group_of_fold[fold_of_row])
    threshold = threshold_of(candidate)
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
            quantile=candidate.kept_quantile,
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
