"""Learn a final model's probabilities, threshold and intervals from out-of-fold values."""

from dataclasses import replace

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.errors import SvmError
from svmcli.model.postprocessing import Postprocessor, learn_postprocessor
from svmcli.resampling import Design, Folds, enough_folds, make_folds
from svmcli.resampling.folds import Horizons
from svmcli.runtime.control import Control
from svmcli.runtime.log import log_info, log_warning
from svmcli.settings.declared import Settings
from svmcli.settings.scoring import (
    threshold_of,
)
from svmcli.training.fold_scores import (
    TRAINING_SAMPLE_ROWS,
    evenly_spaced,
    svm_values,
    values_width,
)
from svmcli.training.members import FittedMembers
from svmcli.training.preparation import TrainingData
from svmcli.training.validation import CrossValidator


def calibrated_postprocessor(
    plain: Postprocessor,
    dataset: Dataset,
    data: TrainingData,
    values: np.ndarray,
    horizons: Horizons | None,
    settings: Settings,
) -> Postprocessor:
    """Return `plain` with probabilities, a threshold or intervals, from out-of-fold values."""
    threshold = threshold_of(settings)
    y = dataset.y[data.rows]
    conformal = settings.calibrated or settings.intervals
    calibrated = learn_postprocessor(
        plain,
        values[data.rows],
        y,
        data.weights,
        threshold,
        data.matrix,
        conformal,
        settings.kept_quantile,
        horizons and horizons.take(data.rows),
    )
    if settings.threshold is None and settings.error_cost is not None:
        log_info(f"threshold: {threshold:.4g}, which minimises the expected cost (--threshold)")
    elif threshold is not None and not isinstance(threshold, float):
        log_info(
            f"threshold: {calibrated.threshold:.4g}, best for {threshold.name} "
            "(--metric changes it)"
        )
    return calibrated


def calibration_values(
    fitted: FittedMembers, settings: Settings, control: Control, quiet: bool
) -> tuple[np.ndarray, Horizons | None, bool]:
    """Return out-of-fold values (rows, width), their horizons, and whether all folds converged."""
    dataset = fitted.dataset
    try:
        folds = _calibration_folds(dataset.design, enough_folds(len(dataset)), settings.seed)
    except SvmError as error:
        if settings.intervals:
            raise SvmError(error.what, "--intervals", error.cure) from None
        if not quiet:
            outcome = (
                "probabilities are the base rates"
                if settings.calibrated
                else "quantile is not shifted"
            )
            log_warning(f"calibration: {error.what}; the {outcome}")
        return np.full((len(dataset), values_width(dataset.target)), np.nan), None, True
    result = CrossValidator(dataset, settings, control, folds=folds).cross_validate_model(settings)
    values = result.values()
    has_values = not np.isnan(values).all()
    if result.note and not has_values:
        raise SvmError(result.note, "in the folds of the calibration")
    notes = [*folds.notes, *([f"a fold failed: {result.note}"] if result.note else [])]
    if not quiet:
        log_warning(*(f"calibration: {note}" for note in notes))
    if not has_values:
        log_warning(
            "time ran out before any fold finished, so the model is calibrated on training rows, "
            "and is overconfident"
        )
        values = _in_sample_values(fitted, values.shape, control)
    horizons = folds.horizons(dataset.design) if has_values else None
    return values, horizons, all(fold.converged or fold.error for fold in result.by_fold)


def _in_sample_values(
    fitted: FittedMembers, shape: tuple[int, ...], control: Control
) -> np.ndarray:
    """Return the first member's values for a sample of its training rows, and NaN for the rest."""
    data = fitted.data[0]
    sample = evenly_spaced(len(data.rows), TRAINING_SAMPLE_ROWS)
    (found,) = svm_values(fitted.svms[:1], data, data.matrix[sample], True, control)
    values = np.full(shape, np.nan)
    values[data.rows[sample]] = found
    return values


def _calibration_folds(design: Design, count: int, seed: int) -> Folds:
    """Return the design's folds, or plain folds of rows where its groups or times allow none."""
    try:
        return make_folds(design, count, seed=seed, or_fewer=True)
    except SvmError as error:
        plain = replace(design, groups=None, times=None, folds=None)
        folds = make_folds(plain, count, seed=seed, or_fewer=True)
        note = f"{error.what}; it uses folds of rows, and so may be too sure of itself"
        return replace(folds, notes=[note, *folds.notes])
