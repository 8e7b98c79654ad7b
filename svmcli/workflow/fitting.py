"""From data and settings to a finished model: fit, cross-validate, calibrate, judge and save."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError, listed
from svmcli.files.privacy import privacy_scope
from svmcli.resampling import Design, Folds, make_folds
from svmcli.svm import FittedSVM, SVMParams
from svmcli.workflow.data.baselines import prior_of
from svmcli.workflow.data.dataset import Dataset, Parts, prepare
from svmcli.workflow.data.sources import Source, is_path
from svmcli.workflow.figures import (
    CALIBRATION_FOLDS,
    Validation,
    note_undefined_folds,
    note_unpredicted_classes,
    score_holdout,
    training_error,
    validation_of,
)
from svmcli.workflow.fitted.data_file import DataFile
from svmcli.workflow.fitted.model import Model
from svmcli.workflow.fitted.parts import FitMetadata, Member
from svmcli.workflow.fitted.postprocessing import Postprocessor, learn_postprocessor
from svmcli.workflow.fitted.profile import with_profile
from svmcli.workflow.fold_cache import FoldCache
from svmcli.workflow.fold_scores import (
    DECISIONS_BETWEEN_TIME_CHECKS,
    TRAINING_SAMPLE_ROWS,
    evenly_spaced,
    svm_values,
    values_width,
)
from svmcli.workflow.notes import counted, duration, log_info, log_warning
from svmcli.workflow.outputs import check_outputs, write_predictions
from svmcli.workflow.preparation import TrainingData
from svmcli.workflow.progress import LONG_SECONDS, wants_estimate
from svmcli.workflow.resources import ProgressCallback, control_for, for_training, with_time_share
from svmcli.workflow.settings.applicability import obstacle
from svmcli.workflow.settings.config import Config, configure
from svmcli.workflow.settings.declared import Settings
from svmcli.workflow.settings.scoring import (
    RequirementError,
    check_requirements,
    metrics_of,
    threshold_of,
)
from svmcli.workflow.training import all_rows, fit_candidates, plan_candidates
from svmcli.workflow.validation import CrossValidator

# Below this share of the rows, predicting only the other class scores an accuracy that looks good.
RARE_CLASS_SHARE = 0.1
# Each of these shows that the user has already decided how the classes are to be weighed.
_SETTINGS_THAT_AIM = ("metric", "class_weight", "threshold")


@privacy_scope()
def fit(
    data: Source | None = None, config: str | os.PathLike[str] | None = None, **settings: Any
) -> Model:
    """Do what `svm fit` does, with its options as keywords. Only `output` saves the model."""
    is_file = is_path(data)
    checked = configure({"data": data if is_file else None, **settings}, config)
    model = fit_config(checked, None if is_file else data, checked.settings.output)
    warn_if_unconverged(model)
    return model


def warn_if_unconverged(model: Model) -> None:
    """Tell a Python user what the command says by its exit status."""
    if not model.converged:
        log_warning("the solver did not converge, so the model is only approximate")


def fit_config(
    config: Config,
    data: Source | None = None,
    output: str | None = None,
    progress: ProgressCallback | None = None,
) -> Model:
    """Fit the model that a config describes, on `data` or else its own, and save it at `output`."""
    limits = control_for(config.settings, progress)
    inputs = [config.settings.data, config.path]
    check_outputs(config.settings, output, inputs)
    parts = read_parts(data, config)
    (settings,) = parts.config.candidates()
    with for_training(limits, settings) as control:
        model = final_model(parts, settings, control)
    if output is not None:
        model.save(output, inputs, default_name=settings.output is None)
    return model


def read_parts(data: Source | None, config: Config) -> Parts:
    """Read and split the data. If one of two classes is rare, aim at balanced accuracy."""
    parts = prepare(data, config)
    dataset = parts.training
    target = dataset.target
    members = config.settings.weighted_members()
    is_aimed = any(
        name in block.places for block in config.blocks for name in _SETTINGS_THAT_AIM
    ) or any(member.class_weight is not None for member, _ in members)
    has_two_classes = target.task == "classification" and len(target.labels) == 2
    if is_aimed or dataset.weights is not None or not has_two_classes:
        return parts
    shares = np.bincount(dataset.y, minlength=2) / len(dataset)
    if not 0 < shares.min() < RARE_CLASS_SHARE:
        return parts
    aim = "" if config.gives("error_cost") else "aiming at balanced accuracy, with "
    log_info(
        f"{aim}balanced class weights, as {target.labels[shares.argmin()]} has only "
        f"{shares.min():.1%} of the rows (--class-weight none or --metric changes it)"
    )
    return parts._replace(config=parts.config.resolved(class_weight="balanced"))


def final_model(
    parts: Parts, settings: Settings, control: Control, validation: Validation | None = None
) -> Model:
    """Fit, score and judge a model, then refit it if asked. May raise `RequirementError`.

    settings: one candidate of `parts.config`, or the average of several.
    validation: what a search has already found out. Otherwise the settings may ask for one.
    """
    metrics_of(settings)  # Refuse a wrong metric, and below wrong folds, before any work.
    dataset = parts.training
    control_before_refit = with_time_share(control, _share_before_refit(parts, settings))
    validator = None
    if validation is None and settings.validated:
        keep_values = settings.repeats == 1
        validator = CrossValidator(dataset, settings, control_before_refit, keep_values=keep_values)

    fitted = _fit_members(dataset, settings, control_before_refit, validation)
    if validator is not None:
        validation = _cross_validate(validator, settings)
    validation = validation or Validation()
    model, predicted = _assemble(fitted, settings, control_before_refit, validation.values)

    figures = dict(validation.figures)
    samples = [("its training rows", fitted.dataset.y[fitted.data[0].rows], predicted)]
    samples.append(("any fold's test rows", dataset.y, validation.predicted))
    holdout = None
    deciding = validation
    if parts.holdout is not None:
        holdout, deciding = score_holdout(model, dataset, parts.holdout, settings, control)
        figures |= deciding.figures
        samples.append(("the holdout", holdout.truth, holdout.output.predicted))
    note_unpredicted_classes(dataset.target, samples)
    where = "holdout" if holdout else "cross-validation"
    try:
        if settings.require and deciding.shortfall:
            raise RequirementError(f"no requirement is met, since {deciding.shortfall}", where)
        check_requirements(settings.require, deciding.judged, where)
    except RequirementError as error:
        error.summary = model.with_metadata(figures=model.metadata.figures | figures).summary()
        raise

    if settings.refit_all:
        n_rows = len(parts.everything)
        log_info(f"refitting on all {n_rows} rows; the holdout's score is from before")
        model = refit(parts.everything, settings, control)
    return model.with_metadata(figures=model.metadata.figures | figures, holdout=holdout)


def refit(
    dataset: Dataset, settings: Settings, control: Control, validation: Validation | None = None
) -> Model:
    """Fit and calibrate a model without scoring it, and without the notes of an earlier fit."""
    fitted = _fit_members(dataset, settings, control, validation, quiet=True)
    values = None if validation is None else validation.values
    return _assemble(fitted, settings, control, values, quiet=True)[0]


def _share_before_refit(parts: Parts, settings: Settings) -> float:
    """Return the share of a time limit that leaves time to score the holdout, and to refit.

    Predicting a row takes about half as long as the solver spent on each training row.
    """
    n_rows = len(parts.training)
    later_rows = 0.0 if parts.holdout is None else len(parts.holdout) / 2
    if settings.refit_all:
        later_rows += len(parts.everything)
    return n_rows / (n_rows + later_rows)


def _cross_validate(validator: CrossValidator, settings: Settings) -> Validation:
    log_info(*validator.folds.notes)
    result = validator.cross_validate_model(settings)
    if result.note:
        raise SvmError(result.note, "in a fold of the cross-validation")
    note_undefined_folds(validator, result)
    write_predictions(validator, result)
    validation = validation_of(validator, result)
    if validation.shortfall:
        log_warning(f"{validation.shortfall}, and are left out of the cross-validation's figures")
    return validation


@dataclass(frozen=True, eq=False)
class _FittedMembers:
    """A model's SVMs before calibration, each with its prepared rows and its weight.

    order: the position in the caller's dataset of each row of `dataset`.
    """

    dataset: Dataset
    order: np.ndarray
    data: list[TrainingData]
    svms: list[FittedSVM]
    weights: list[float]


def _fit_members(
    dataset: Dataset,
    settings: Settings,
    control: Control,
    validation: Validation | None,
    quiet: bool = False,
) -> _FittedMembers:
    """Fit each SVM of the model on all rows of the dataset."""
    order = np.arange(len(dataset))
    if settings.approximate:  # Landmarks are drawn by position, so the file's order must go.
        order = np.argsort(dataset.hashes)
        dataset = dataset.take(order)
    if _needs_calibration(settings) and (validation is None or validation.values is None):
        control = with_time_share(control, 0.5)
    members = settings.weighted_members()
    groups = plan_candidates(dataset, [member for member, _ in members])
    cache = FoldCache(0)
    fitted: dict[int, tuple[TrainingData, FittedSVM]] = {}
    for number, group in enumerate(groups):
        share = with_time_share(control, 1 / (len(groups) - number))
        check = partial(_check_before_solving, dataset, settings, share, quiet or number > 0)
        prepared, svms = fit_candidates(dataset, group, all_rows(dataset), share, cache, check)
        for position, svm in zip(group.positions, svms, strict=True):
            if isinstance(svm, SvmError):
                raise svm
            fitted[position] = (prepared.training, svm.compact())
            _note_if_degenerate(fitted[position][1])
    in_order = [fitted[position] for position in range(len(members))]
    return _FittedMembers(
        dataset,
        order,
        data=[data for data, _ in in_order],
        svms=[svm for _, svm in in_order],
        weights=[weight for _, weight in members],
    )


def _check_before_solving(
    dataset: Dataset,
    settings: Settings,
    control: Control,
    quiet: bool,
    data: TrainingData,
    params: list[SVMParams],
) -> None:
    """Refuse rows of fewer than two classes. Unless quiet, give the recipe's notes and the time."""
    if not quiet:
        log_info(*data.notes)
        is_novelty = dataset.target.task == "novelty"
        n_rows = int(np.count_nonzero(dataset.y == 0)) if is_novelty else len(dataset)
        left_out = n_rows - len(data.rows)
        if left_out:
            log_warning(f"left out of training by the recipe: {counted(left_out)}")
    for each in params:
        _require_two_classes(data, each.class_weight)
    if not quiet and wants_estimate(control):
        _announce_if_long(data, params[0], settings, control)


def _require_two_classes(data: TrainingData, class_weight: tuple[float, ...] | None) -> None:
    if data.n_classes is None or data.y is None:
        return
    sizes = np.bincount(data.y, minlength=data.n_classes) * (class_weight or 1)
    if np.count_nonzero(sizes) < 2:
        left = listed(data.target.labels[code] for code in np.flatnonzero(sizes))
        raise SvmError(
            f"training needs two classes, but is left with {left or 'none'}",
            cure="check the holdout, the class weights and the rows that the recipe leaves out",
        )


def _announce_if_long(
    data: TrainingData, params: SVMParams, settings: Settings, control: Control
) -> None:
    from svmcli.svm.estimate import estimate_seconds

    seconds = estimate_seconds(data.matrix, data.y, data.weights, params, control, data.n_classes)
    if seconds is None or seconds <= LONG_SECONDS:
        return
    is_exact = params.rank is None
    can_approximate = is_exact and params.kernel.name != "linear"
    if can_approximate and obstacle("approximate", settings) is None:
        advice = "--approximate is much faster"
    else:
        advice = "--time-limit cuts it short"
    has_more_fits = _needs_calibration(settings) or settings.validated or settings.refit_all
    further = ", and each further fold or refit nearly as long" if has_more_fits else ""
    log_info(
        f"{'an exact' if is_exact else 'a'} fit on {len(data.rows):,} rows will take roughly "
        f"{duration(seconds)}{further} ({advice})"
    )


def _note_if_degenerate(svm: FittedSVM) -> None:
    params = svm.params
    if params.task == "regression" and svm.converged and not len(svm.support):
        log_warning(
            "every target lies within epsilon: no support vectors, and a constant prediction"
        )
    has_no_margin = (np.abs(svm.objective) < 1e-9) & (np.abs(svm.intercept) < 1e-6)
    if svm.n_classes and params.nu and has_no_margin.any():
        log_warning(
            "this nu leaves two classes no margin, so rounding decides between them (raise --nu)"
        )


def _assemble(
    fitted: _FittedMembers,
    settings: Settings,
    control: Control,
    values: np.ndarray | None,
    quiet: bool = False,
) -> tuple[Model, np.ndarray | None]:
    """Calibrate the members and record how they were made.

    values: out-of-fold values to calibrate on, if there already are some.
    Returns the model, and its predictions for the training rows if they are all known.
    """
    dataset = fitted.dataset
    data = fitted.data[0]
    svm = fitted.svms[0]
    postprocessor = Postprocessor(dataset.target, class_weight=svm.params.class_weight)
    converged = all(each.converged for each in fitted.svms)
    if _needs_calibration(settings):
        if values is None:
            values, folds_converged = _calibration_values(fitted, settings, control, quiet)
            converged = converged and folds_converged
        else:
            values = values[fitted.order]
        postprocessor = _calibrated(postprocessor, dataset, data, values, settings)

    members = tuple(
        Member(
            own.recipe, replace(each, training_decision=None, unbeaten=None), own.scaling, weight
        )
        for own, each, weight in zip(fitted.data, fitted.svms, fitted.weights, strict=True)
    )
    names = {*dataset.roles.predictors, dataset.target.name}
    formats = {name: form for name, form in dataset.table.formats.items() if name in names}
    support = np.concatenate(
        [own.rows[each.support] for own, each in zip(fitted.data, fitted.svms, strict=True)]
    )
    metadata = FitMetadata(
        config=settings.changed(),
        figures={"rows": len(data.rows), "converged": bool(converged)},
        support_rows=dataset.table.rows[dataset.rows[support]],
        known_rows=dataset.known_rows(),
        prior=prior_of(dataset.target, dataset.y[data.rows]),
        weights=_weight_totals(fitted),
        data_file=DataFile.of(settings.data),
    )
    table = dataset.table if metadata.data_file is None else None
    model = Model(dataset.roles, formats, members, postprocessor, metadata, table)
    is_whole = len(data.rows) == len(dataset)
    model = with_profile(
        model,
        dataset.columns if is_whole else dataset.columns.take(data.rows),
        replace(control, deadline=None),
    )
    error, predicted = training_error(model, dataset, data, svm, control)
    return model.with_metadata(figures=metadata.figures | {"training_error": error}), predicted


def _weight_totals(fitted: _FittedMembers) -> dict[str, np.ndarray] | None:
    """Return the row weights from which the bounds on the coefficients follow, if there are any."""
    data = fitted.data[0]
    if data.weights is None:
        return None
    classes = data.y if data.n_classes else np.zeros(len(data.weights), np.intp)
    totals = np.bincount(np.asarray(classes), data.weights, fitted.svms[0].n_classes)
    of_support = [
        np.asarray(own.weights)[svm.support]
        for own, svm in zip(fitted.data, fitted.svms, strict=True)
    ]
    return {"support": np.concatenate(of_support), "classes": totals}


def _needs_calibration(settings: Settings) -> bool:
    return settings.calibrated or settings.intervals


def _calibrated(
    plain: Postprocessor,
    dataset: Dataset,
    data: TrainingData,
    values: np.ndarray,
    settings: Settings,
) -> Postprocessor:
    """Return `plain` with probabilities, a threshold or intervals, from out-of-fold values."""
    threshold = threshold_of(settings)
    y = dataset.y[data.rows]
    calibrated = learn_postprocessor(
        plain, values[data.rows], y, data.weights, threshold, data.matrix
    )
    if settings.threshold is None and settings.error_cost is not None:
        log_info(f"threshold: {threshold:.4g}, which minimises the expected cost (--threshold)")
    elif threshold is not None and not isinstance(threshold, float):
        log_info(
            f"threshold: {calibrated.threshold:.4g}, best for {threshold.name} "
            "(--metric changes it)"
        )
    return calibrated


def _calibration_values(
    fitted: _FittedMembers, settings: Settings, control: Control, quiet: bool
) -> tuple[np.ndarray, bool]:
    """Cross-validate the model for values (rows, width), and say whether every fold converged."""
    dataset = fitted.dataset
    try:
        folds = _calibration_folds(dataset.design, settings.seed)
    except SvmError as error:
        if settings.intervals:
            raise SvmError(error.what, "--intervals", error.cure) from None
        if not quiet:
            log_warning(f"calibration: {error.what}; the probabilities are the base rates")
        return np.full((len(dataset), values_width(dataset.target)), np.nan), True
    result = CrossValidator(dataset, settings, control, folds=folds).cross_validate_model(settings)
    assert result.values is not None
    values = result.values[0].astype(float)
    has_values = not np.isnan(values).all()
    if result.note and not has_values:
        raise SvmError(result.note, "in the folds of the calibration")
    notes = [*folds.notes, *([f"a fold failed: {result.note}"] if result.note else [])]
    if not quiet:
        log_info(*(f"calibration: {note}" for note in notes))
    if not has_values:
        log_warning("calibration: no fold finished in time, so it flatters, being on training rows")
        values = _in_sample_values(fitted, values.shape, control)
    return values, bool((result.finished | result.failed).all())


def _in_sample_values(
    fitted: _FittedMembers, shape: tuple[int, ...], control: Control
) -> np.ndarray:
    """Return the first member's values for a sample of its training rows, and NaN for the rest."""
    data = fitted.data[0]
    affordable_rows = max(1, DECISIONS_BETWEEN_TIME_CHECKS // data.target.pairs)
    sample = evenly_spaced(len(data.rows), min(TRAINING_SAMPLE_ROWS, affordable_rows))
    unlimited = replace(control, deadline=None)
    (found,) = svm_values(fitted.svms[:1], data, data.matrix[sample], True, unlimited)
    values = np.full(shape, np.nan)
    values[data.rows[sample]] = found
    return values


def _calibration_folds(design: Design, seed: int) -> Folds:
    """Return the design's folds, or plain folds of rows where its groups or times allow none."""
    try:
        return make_folds(design, CALIBRATION_FOLDS, seed=seed, or_fewer=True)
    except SvmError as error:
        plain = replace(design, groups=None, times=None, folds=None)
        folds = make_folds(plain, CALIBRATION_FOLDS, seed=seed, or_fewer=True)
        note = f"{error.what}; it uses folds of rows, and so may be too sure of itself"
        return replace(folds, notes=[note, *folds.notes])
