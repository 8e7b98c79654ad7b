"""Fit candidates on one fold, and score them there.

A candidate's *values* for a row are what its model would pass to the postprocessor: the one
decision value of two classes, the prediction of a regression in the target's units, or one number
for each of three or more classes. No array of rows x class pairs is ever kept.
"""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.dataset.targets import Target
from svmcli.errors import SvmError
from svmcli.metrics import Metric
from svmcli.model.postprocessing import ModelOutput, Postprocessor
from svmcli.resampling import Split
from svmcli.runtime.control import Control
from svmcli.svm import FittedSVM, class_margins, class_scores, decision_functions
from svmcli.training.candidates import CandidateGroup, PreparedSplit, fit_candidates
from svmcli.training.fold_cache import FoldCache
from svmcli.training.preparation import TrainingData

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


class FoldResult(NamedTuple):
    """The outcome of one candidate on one fold.

    scores: one for each metric, NaN where undefined, failed or calibrated.
    seconds: its share of the time that the fold's task took.
    training_score: the ranking metric on the training rows.
    one_class: whether it gave every test row the same class. False if calibrated.
    error: why it failed.
    values: (test rows, width), NaN for a row without a prediction.
    training_values, training_truth: those of some training rows, for a calibrated training score.
    """

    scores: list[float]
    converged: bool = False
    seconds: float = 0.0
    training_score: float = np.nan
    one_class: bool = False
    error: str | None = None
    values: np.ndarray | None = None
    training_values: np.ndarray | None = None
    training_truth: np.ndarray | None = None


def values_width(target: Target) -> int:
    """Return how many values a row has."""
    return len(target.labels) if target.pairs > 1 else 1


def values_type(target: Target) -> type:
    """Single precision is ample for margins, of which many classes make many."""
    return np.float32 if target.pairs > 1 else np.float64


def fit_and_score(
    dataset: Dataset,
    group: CandidateGroup,
    splits: Sequence[Split],
    scoring: Scoring,
    control: Control,
    cache: FoldCache,
) -> list[list[FoldResult]]:
    """Fit a group on the training rows that the splits share, and score it on each one's test rows.

    Returns each split's result for each candidate, or nothing if the deadline cut the work short.
    """
    started = time.monotonic()
    whole = splits[0]._replace(test=np.concatenate([split.test for split in splits]))
    outcomes: list[FittedSVM | SvmError]
    try:
        prepared, outcomes = fit_candidates(dataset, group, whole, control, cache)
    except SvmError as error:
        outcomes = [error] * len(group.settings)
    if control.expired():
        return []
    seconds = (time.monotonic() - started) / len(outcomes)
    svms = [svm for svm in outcomes if isinstance(svm, FittedSVM)]
    scored: list[list[FoldResult]] = [[] for _ in splits]
    if svms:
        try:
            scored = _scored(dataset, splits, prepared, svms, scoring, control)
        except SvmError as error:
            outcomes = [error] * len(outcomes)
    return [_with_failures(outcomes, own, seconds, scoring) for own in scored]


def _with_failures(
    outcomes: list[FittedSVM | SvmError], scored: list[FoldResult], seconds: float, scoring: Scoring
) -> list[FoldResult]:
    """Return a result for each outcome. `scored` has those of the SVMs, in the same order."""
    remaining = iter(scored)
    results = []
    for outcome in outcomes:
        if isinstance(outcome, SvmError):
            result = FoldResult([np.nan] * len(scoring.metrics), error=str(outcome))
        else:
            result = next(remaining)._replace(converged=bool(outcome.converged), seconds=seconds)
        results.append(result)
    return results


def _scored(
    dataset: Dataset,
    splits: Sequence[Split],
    prepared: PreparedSplit,
    svms: list[FittedSVM],
    scoring: Scoring,
    control: Control,
) -> list[list[FoldResult]]:
    """Return each split's result for each of the SVMs."""
    target = dataset.target
    ends = np.cumsum([len(split.test) for split in splits])
    values = np.full((len(svms), ends[-1], values_width(target)), np.nan)
    is_tested = np.zeros(ends[-1], bool)
    is_tested[prepared.tested] = True
    if is_tested.any():
        values[:, is_tested] = svm_values(
            svms, prepared.training, prepared.test_matrix, scoring.margins, control
        )
    on_training = _training_fields(dataset, splits[0], prepared.training, svms, scoring, control)
    results = []
    for split, end in zip(splits, ends, strict=True):
        rows = slice(end - len(split.test), end)
        scores = np.full((len(svms), len(scoring.metrics)), np.nan)
        one_class = np.zeros(len(svms), bool)
        if is_tested[rows].any() and not scoring.calibrated:
            tested_values = np.ascontiguousarray(values[:, rows][:, is_tested[rows]])
            output = Postprocessor(target).apply_margins(tested_values)
            truth = dataset.y[split.test[is_tested[rows]]]
            scores = score_output(output, target, truth, scoring.metrics)
            one_class[:] = output.is_constant
        kept: Any = (
            values[:, rows].astype(values_type(target))
            if scoring.keep_values
            else [None] * len(svms)
        )
        by_svm = zip(scores.tolist(), one_class.tolist(), kept, on_training, strict=True)
        results.append(
            [
                FoldResult(own, one_class=same, values=held, **rest)
                for own, same, held, rest in by_svm
            ]
        )
    return results


def _training_fields(
    dataset: Dataset,
    split: Split,
    data: TrainingData,
    svms: list[FittedSVM],
    scoring: Scoring,
    control: Control,
) -> list[dict[str, Any]]:
    """Return, for each SVM, the fields of `FoldResult` that are about the training rows."""
    is_late_fold = split.repeat > 0 or split.fold >= CALIBRATED_TRAINING_FOLDS
    if not scoring.score_training or (scoring.calibrated and is_late_fold):
        return [{}] * len(svms)
    rows, values = _training_values(svms, data, scoring, control)
    truth = dataset.y[rows]
    if scoring.calibrated:
        return [{"training_values": own, "training_truth": truth} for own in values]
    output = Postprocessor(dataset.target).apply_margins(values)
    scores = score_output(output, dataset.target, truth, scoring.metrics[:1])
    return [{"training_score": score} for score in scores[:, 0].tolist()]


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
