"""The figures that describe a model: on its training rows, in cross-validation, on the holdout.

Each cross-validated or holdout figure comes with that of a model without predictors.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from svmcli.dataset.baselines import cv_baseline, holdout_baseline
from svmcli.dataset.dataset import Dataset
from svmcli.dataset.targets import Target
from svmcli.errors import listed
from svmcli.metrics import Metric, corrected_scores
from svmcli.model.parts import FittedModel, ScoredRows
from svmcli.model.postprocessing import MAX_BLOCK_DECISIONS
from svmcli.resampling import enough_folds, run_folds
from svmcli.resampling.folds import SPLIT_PARTS, Horizons
from svmcli.runtime.control import Control
from svmcli.runtime.log import Detail, counted, log_info, log_warning
from svmcli.settings.declared import Settings
from svmcli.settings.scoring import metrics_of
from svmcli.steps import SupervisedStep, target_scaling
from svmcli.svm import FittedSVM
from svmcli.svm.local.model import LocalSVM
from svmcli.training.fold_scores import evenly_spaced, score_output
from svmcli.training.preparation import TrainingData
from svmcli.training.results import CVResult
from svmcli.training.validation import CrossValidator

# Training rows that are predicted through the recipe, where the solver's values do not serve.
MAX_TRAINING_ROWS_PREDICTED = 20_000
# With fewer test rows of a class, a sound model may miss them all by chance.
MIN_TEST_ROWS_OF_CLASS = 5
# A score on runs gets a warning if it is worse than on random folds by this many standard errors.
RUN_STANDARD_ERRORS = 3


@dataclass(frozen=True, eq=False)
class Validation:
    """What a cross-validation or a holdout says of the settings of the final model.

    figures: entries of the model's summary, such as `cv_accuracy`.
    judged: by metric, the figures that `--require` would judge.
    shortfall: why those figures pass no requirement, if some folds or rows are missing.
    values: (rows, width) out of fold, if the final model can be calibrated on them.
    predicted: the out-of-fold predictions, if they were kept.
    horizons: how far ahead those values looked, if the folds went forward in time.
    """

    figures: dict[str, Any] = field(default_factory=dict)
    judged: dict[str, float] = field(default_factory=dict)
    shortfall: str | None = None
    values: np.ndarray | None = None
    predicted: np.ndarray | None = None
    horizons: Horizons | None = None


def validation_of(result: CVResult, rivals: Sequence[CVResult] = ()) -> Validation:
    """Return the figures of a result, corrected for its having been chosen among `rivals`."""
    resampling = result.resampling
    folds = resampling.folds
    metrics = resampling.metrics
    n_finished = int(result.finished.sum())
    figures: dict[str, Any] = {"cv_folds": n_finished}
    if folds.is_one_split:
        figures = {
            "cv_folds": min(n_finished, 1),
            "cv_test_rows": int((folds.assignment >= 0).sum()),
        }
    corrected = _corrected_scores(result, rivals)
    if rivals:
        figures["cv_optimistic"] = False
    scores = named_figures(metrics, *(corrected or (result.mean, result.se)))
    baseline = cv_baseline(resampling.dataset, folds, metrics, resampling.pooled)
    for metric, uncorrected in zip(metrics, result.mean.tolist(), strict=True):
        name = metric.name
        figures[f"cv_{name}"] = scores[name]
        figures[f"cv_{name}_se"] = scores[f"{name}_se"]
        if name in baseline:
            figures[f"cv_{name}_baseline"] = baseline[name]
        if corrected:
            figures[f"cv_{name}_uncorrected"] = uncorrected

    shortfall = None
    if not result.converged:
        n_folds = len(result.finished)
        shortfall = f"{n_folds - n_finished} of {n_folds} folds were cut short or did not converge"
    elif n_finished < len(folds):
        shortfall = "time ran out before the winner was scored on all rows"
    values = None
    predicted = None
    if result.has_values and result.finished[: folds.count].sum() == folds.count:
        if resampling.dataset.target.task == "classification":
            predicted = result.out_of_fold().output.predicted
        # One split cannot show how the errors grow with the training period.
        hides_growth = folds.forward and folds.is_one_split and result.settings.intervals
        if folds.count >= enough_folds(result.n_rows) and not hides_growth:
            values = result.values()
    horizons = folds.horizons(resampling.dataset.design)
    return Validation(figures, scores, shortfall, values, predicted, horizons)


def named_figures(
    metrics: Sequence[Metric], means: np.ndarray, errors: np.ndarray
) -> dict[str, float]:
    """Return `METRIC` and `METRIC_se` for each metric."""
    figures = {}
    for metric, mean, error in zip(metrics, means, errors, strict=True):
        figures[metric.name] = float(mean)
        figures[f"{metric.name}_se"] = float(error)
    return figures


def _corrected_scores(
    winner: CVResult, rivals: Sequence[CVResult]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the winner's means and standard errors, corrected for the luck that made it win.

    It returns None if the winner had no rival.
    """
    others = [
        rival
        for rival in rivals
        if rival is not winner
        and rival.converged
        and not rival.one_class
        and rival.n_rows == winner.n_rows
    ]
    if not others:
        return None
    n_replicates, n_metrics = winner.replicates.shape
    scores = np.full((n_replicates, 1 + len(others), n_metrics), np.nan)
    for index, result in enumerate([winner, *others]):
        scores[: len(result.replicates), index] = result.replicates[:n_replicates]
    directions = [metric.direction for metric in winner.resampling.metrics]
    settings = winner.settings
    means, errors = corrected_scores(
        scores, directions, 0, winner.mean, settings.repeats, settings.seed
    )
    return means, np.hypot(winner.se, errors)


def run_figures(
    dataset: Dataset, settings: Settings, control: Control, figures: Mapping[str, Any]
) -> dict[str, float]:
    """Return `cv_METRIC_on_runs`, and warn if the first is clearly worse than in `figures`."""
    if settings.cv == "split":
        folds = run_folds(dataset.design, SPLIT_PARTS**2).last_as_one_split()
    else:
        folds = run_folds(dataset.design, enough_folds(len(dataset)))
    validator = CrossValidator(dataset, settings, control, folds=folds, keep_values=True)
    result = validator.cross_validate_model(settings)
    if not result.converged:
        log_warning(
            "neighbouring rows are alike, so scores may flatter; runs of them gave no score"
        )
        return {}
    metrics = metrics_of(settings)
    tested = result.out_of_fold()
    scores = tested.score(dataset, metrics, tested.folds >= 0).tolist()
    name = metrics[0].name
    at_random = figures[f"cv_{name}"]
    if (
        metrics[0].direction * (at_random - scores[0])
        > RUN_STANDARD_ERRORS * figures[f"cv_{name}_se"]
    ):
        log_warning(
            f"neighbouring rows are alike: {name} is {scores[0]:.4g} on runs of them, and "
            f"{at_random:.4g} on random folds (if they belong together, give --group or --time)"
        )
    return {f"cv_{each.name}_on_runs": score for each, score in zip(metrics, scores, strict=True)}


def note_undefined_folds(validator: CrossValidator, result: CVResult) -> None:
    """Tell in how many of its finished folds each metric of one model is undefined."""
    undefined = np.isnan(result.scores[result.finished]).sum(axis=0).tolist()
    for metric, count, mean in zip(validator.metrics, undefined, result.mean, strict=True):
        if count and (not validator.pooled or np.isnan(mean)):
            log_info(f"{metric.name} is undefined in {counted(count, 'fold')}: {metric.undefined}")


def score_holdout(
    model: FittedModel, training: Dataset, holdout: Dataset, settings: Settings, control: Control
) -> tuple[ScoredRows, Validation]:
    """Return the holdout's rows with their output, and its figures."""
    output, notes = model.output(
        holdout.columns, replace(control, deadline=None), precision="float64"
    )
    log_warning(*(Detail(f"holdout: {note}") for note in notes))
    file_rows = holdout.table.rows[holdout.rows]
    scored = ScoredRows(file_rows, holdout.hashes, holdout.y, output, holdout.groups)
    scored = scored.take(output.usable)
    metrics = metrics_of(settings)
    values = score_output(scored.output, model.target, scored.truth, metrics).tolist()
    baseline = holdout_baseline(training, holdout, metrics)
    scores = {}
    figures: dict[str, Any] = {"holdout_rows": len(scored.rows)}
    for metric, value in zip(metrics, values, strict=True):
        if np.isnan(value):
            log_info(f"{metric.name} is undefined on the holdout: {metric.undefined}")
        scores[metric.name] = value
        figures[f"holdout_{metric.name}"] = value
        if metric.name in baseline:
            figures[f"holdout_{metric.name}_baseline"] = baseline[metric.name]
    return scored, Validation(figures, scores)


def note_unpredicted_classes(
    target: Target, samples: Sequence[tuple[str, np.ndarray, np.ndarray | None]]
) -> None:
    """Warn of classes that the model never predicts, on the first sample that shows any.

    samples: for the training rows and then for test rows: a name, their true classes, and their
        predictions if there are any.
    """
    if target.task != "classification":
        return
    for number, (name, truth, predicted) in enumerate(samples):
        min_rows = MIN_TEST_ROWS_OF_CLASS if number else 1
        if predicted is None or not len(predicted):
            continue
        present = np.flatnonzero(np.bincount(truth) >= min_rows)
        missing = np.setdiff1d(present, predicted)
        if len(missing):
            labels = listed(target.labels[code] for code in missing)
            log_warning(
                f"the model never predicts {labels} on {name} "
                "(--class-weight balanced or a higher --cost may help)"
            )
            return


def training_error(
    model: FittedModel, dataset: Dataset, data: TrainingData, svm: FittedSVM, control: Control
) -> tuple[float, np.ndarray | None]:
    """Return the error on the training rows by the model's own rule, and its predictions.

    The error is the share of wrong labels or of outliers, or the MSE of the standardized target.
    `data` and `svm` are the first member's. Where the solver's own decision values cannot serve,
    the error is that of a sample of the rows, and there are no predictions.
    """
    unlimited = replace(control, deadline=None)
    is_supervised = any(isinstance(step, SupervisedStep) for step in data.recipe.steps)
    is_regression = dataset.target.task == "regression"
    unit = target_scaling(dataset.y[data.rows])[1] if is_regression else 1
    if len(model.members) > 1 or is_supervised or isinstance(svm, LocalSVM) or not svm.converged:
        rows = data.rows[evenly_spaced(len(data.rows), MAX_TRAINING_ROWS_PREDICTED)]
        truth = dataset.y[rows]
        doubtful = np.arange(len(rows))

        def predict(block: np.ndarray) -> np.ndarray:
            columns = dataset.columns.take(rows[block])
            output, _ = model.output(columns, unlimited, precision="float32")
            return output.predicted
    else:
        truth = dataset.y[data.rows]
        doubtful = np.arange(len(truth))
        if svm.unbeaten is not None and not model.calibrated:
            doubtful = np.flatnonzero(~svm.unbeaten)

        def predict(block: np.ndarray) -> np.ndarray:
            if svm.training_decision is None:
                decision = svm.decision_function(data.matrix[block], control, precision="float32")
            else:
                decision = svm.training_decision[block]
                # The solver's tolerance leaves the sign of these in doubt.
                close = np.flatnonzero(np.abs(decision) < svm.params.tol)
                if len(close) and not is_regression:
                    near = data.matrix[block[close]]
                    decision[close] = svm.decision_function(near, control, precision="float64")
            return model.postprocessor.apply(data.scaling.inverse(decision)).predicted

    predicted = truth.astype(float)
    step = max(1, MAX_BLOCK_DECISIONS // model.n_pairs)
    for start in range(0, len(doubtful), step):
        block = doubtful[start : start + step]
        predicted[block] = predict(block)
    differences = (predicted - truth)[~np.isnan(predicted)]
    if not len(differences):
        return np.nan, None
    errors = np.square(differences / unit) if is_regression else differences != 0
    return float(errors.mean()), predicted if len(differences) == len(data.rows) else None
