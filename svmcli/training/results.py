"""Sum up the folds of a candidate, or of an average of candidates, as a `CVResult`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.metrics import Metric
from svmcli.metrics.predictions import mean_and_standard_error, mean_of_defined
from svmcli.resampling import Folds
from svmcli.runtime.control import Control
from svmcli.settings.declared import Candidate, Settings
from svmcli.training.fold_scores import FoldResult, score_output, values_width
from svmcli.training.out_of_fold import OutOfFold, out_of_fold_output, pooled_scores

# A candidate that predicts only one class wins only if no other can.
ONE_CLASS_SCORE = float(np.finfo(float).min)
# On fewer rows, threads that calibrate only wait for the interpreter's lock.
MIN_ROWS_TO_CALIBRATE_ON_THREADS = 5000


@dataclass(frozen=True, eq=False)
class Resampling:
    """The rows, the folds and the metrics that some results share.

    pooled: the predictions of all folds are scored together, as for leave-one-out.
    """

    dataset: Dataset
    folds: Folds
    metrics: Sequence[Metric]
    pooled: bool


@dataclass(frozen=True, eq=False)
class CVResult:
    """One model's cross-validation, on the first folds or on all.

    by_fold: the folds' own results. One that the deadline cut short is unconverged.
    scores: (folds, metrics), NaN where undefined, and in a fold that failed or did not converge.
    mean, se: (metrics,) over the other folds, or from all predictions if those are pooled.
    replicates: what `se` is the standard error of: `scores`, or if pooled, jackknife pseudo-values.
    training: the ranking metric on the rows trained on, by the model's own decision rule.
    one_class: it predicted only one class, though the ranking metric judges labels.
    note: why the candidate failed or was dropped. A candidate with a note cannot win.
    """

    settings: Settings
    resampling: Resampling
    by_fold: list[FoldResult]
    scores: np.ndarray
    mean: np.ndarray
    se: np.ndarray
    replicates: np.ndarray
    training: float
    one_class: bool
    note: str | None

    @cached_property
    def candidate(self) -> Candidate:
        return self.settings.candidate

    @cached_property
    def finished(self) -> np.ndarray:
        """(folds,) whether each fold was fitted to convergence."""
        return np.array([fold.converged for fold in self.by_fold])

    @cached_property
    def converged(self) -> bool:
        return all(fold.converged for fold in self.by_fold)

    @property
    def n_rows(self) -> int:
        """The rows that were cross-validated, which tells a result on a sample from the others."""
        return len(self.resampling.dataset)

    @property
    def seconds(self) -> float:
        """The time of its longest fit."""
        return max(fold.seconds for fold in self.by_fold)

    @cached_property
    def score(self) -> float:
        """The ranking metric, signed so that larger is better, or -inf if it cannot win."""
        value = self.resampling.metrics[0].direction * float(self.mean[0])
        if np.isnan(value) or self.note is not None or not self.converged:
            return -np.inf
        if self.one_class:
            return ONE_CLASS_SCORE
        # Means of the same fold scores in another order differ by rounding, and must tie.
        return float(f"{value:.12g}")

    @property
    def has_values(self) -> bool:
        return any(fold.values is not None for fold in self.by_fold)

    def barred(self, note: str) -> "CVResult":
        """Return the result with a reason why it cannot win, unless it has one already."""
        return replace(self, note=self.note or note)

    def values(self, repeat: int = 0) -> np.ndarray:
        """Return the values (rows, width) of one repeat, NaN for a row that no fold tested."""
        return _joined_values(self.resampling, self.by_fold, repeat, only_converged=False)

    def out_of_fold(self, repeat: int = 0) -> OutOfFold:
        """Return the predictions for the rows of one repeat's finished folds."""
        return _out_of_fold(self.resampling, self.settings, self.by_fold, repeat)


def summarized(
    resampling: Resampling,
    models: Sequence[tuple[Settings, list[FoldResult]]],
    control: Control,
) -> list[CVResult]:
    """Return the results of models that each have the same number of folds."""
    if not models:
        return []
    if len(resampling.dataset) < MIN_ROWS_TO_CALIBRATE_ON_THREADS:
        control = replace(control, jobs=1)
    by_model = [folds for _, folds in models]
    settings = models[0][0]
    if resampling.metrics and (settings.calibrates_predictions or settings.members):
        by_model = control.map(partial(_scored_from_values, resampling), models)
    finished = np.array([[fold.converged for fold in folds] for folds in by_model])
    scores = np.array([[fold.scores for fold in folds] for folds in by_model])
    training = np.array([[fold.training_score for fold in folds] for folds in by_model])
    scores[~finished] = np.nan
    training[~finished] = np.nan
    means, errors = mean_and_standard_error(scores.swapaxes(1, 2))
    training_means = mean_of_defined(training).tolist()
    ranking = resampling.metrics[:1]
    judges_labels = any(m.task == "classification" and m.needs == "predicted" for m in ranking)
    results = []
    for index, ((settings, _), folds) in enumerate(zip(models, by_model, strict=True)):
        note = next((fold.error for fold in folds if fold.error), None)
        replicates = scores[index]
        one_class = all(fold.one_class for fold in folds)
        if note:
            means[index] = np.nan
            errors[index] = np.nan
        elif resampling.pooled:
            tested = _out_of_fold(resampling, settings, folds, 0)
            metrics = resampling.metrics
            means[index], replicates = pooled_scores(
                resampling.dataset, tested, metrics, len(folds)
            )
            errors[index] = mean_and_standard_error(replicates.T)[1]
            one_class = bool(tested.output.is_constant)
        figures = scores[index], means[index], errors[index], replicates, training_means[index]
        one_class = judges_labels and one_class
        results.append(CVResult(settings, resampling, folds, *figures, one_class, note))
    return results


def averaged(results: Sequence[CVResult], weights: Sequence[float], control: Control) -> CVResult:
    """Return the result of the model that averages these candidates, without fitting any.

    Its settings list the members. The results must be on the same folds.
    """
    folds = []
    for members in zip(*(result.by_fold for result in results), strict=False):
        values = [each.values for each in members if each.values is not None]
        fold = FoldResult(
            [np.nan] * len(members[0].scores),
            converged=all(each.converged for each in members),
            seconds=sum(each.seconds for each in members),
            error=next((each.error for each in members if each.error), None),
            values=np.average(values, 0, weights) if len(values) == len(members) else None,
        )
        folds.append(fold)
    settings = results[0].settings.with_members([result.candidate for result in results], weights)
    return summarized(results[0].resampling, [(settings, folds)], control)[0]


def _scored_from_values(
    resampling: Resampling, model: tuple[Settings, list[FoldResult]], _: Control
) -> list[FoldResult]:
    """Score the folds of a model whose predictions depend on other folds, or on other SVMs."""
    settings, folds = model
    if any(fold.error for fold in folds):
        return folds
    dataset = resampling.dataset
    scored = []
    for index, fold in enumerate(folds):
        repeat, number = divmod(index, resampling.folds.count)
        if not number:
            tested = _out_of_fold(resampling, settings, folds, repeat)
            one_class = bool(tested.output.is_constant)
        scores = tested.score(dataset, resampling.metrics, tested.folds == number).tolist()
        fold = fold._replace(scores=scores, one_class=one_class)
        values = fold.training_values
        truth = fold.training_truth
        if values is not None and truth is not None and number in tested.postprocessors:
            output = tested.postprocessors[number].apply_margins(values)
            (score,) = score_output(output, dataset.target, truth, resampling.metrics[:1])
            fold = fold._replace(training_score=score)
        scored.append(fold)
    return scored


def _joined_values(
    resampling: Resampling, by_fold: list[FoldResult], repeat: int, only_converged: bool
) -> np.ndarray:
    folds = resampling.folds
    fold_of_row = folds.assignment[repeat]
    values = np.full((len(fold_of_row), values_width(resampling.dataset.target)), np.nan)
    order = np.argsort(fold_of_row, kind="stable")
    starts = np.searchsorted(fold_of_row[order], np.arange(folds.count + 1))
    for number, fold in enumerate(by_fold[repeat * folds.count : (repeat + 1) * folds.count]):
        if fold.values is not None and (fold.converged or not only_converged):
            values[order[starts[number] : starts[number + 1]]] = fold.values
    return values


def _out_of_fold(
    resampling: Resampling, settings: Settings, by_fold: list[FoldResult], repeat: int
) -> OutOfFold:
    values = _joined_values(resampling, by_fold, repeat, only_converged=True)
    return out_of_fold_output(resampling.dataset, settings, values, resampling.folds, repeat)
