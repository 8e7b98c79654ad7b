"""From data and settings to a finished model: fit, cross-validate, calibrate, judge and save."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.files.privacy import privacy_scope
from svmcli.workflow.calibration import calibrated_postprocessor, calibration_values
from svmcli.workflow.data.baselines import prior_of
from svmcli.workflow.data.dataset import Dataset, Parts, prepare
from svmcli.workflow.data.sources import Source, is_path
from svmcli.workflow.figures import (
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
from svmcli.workflow.fitted.postprocessing import Postprocessor
from svmcli.workflow.fitted.profile import with_profile
from svmcli.workflow.members import FittedMembers, fit_members
from svmcli.workflow.notes import log_info, log_warning
from svmcli.workflow.outputs import check_outputs, write_predictions
from svmcli.workflow.resources import ProgressCallback, control_for, for_training, with_time_share
from svmcli.workflow.settings.config import Config, configure
from svmcli.workflow.settings.declared import Settings
from svmcli.workflow.settings.scoring import (
    RequirementError,
    check_requirements,
    metrics_of,
)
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
    if shares.min() >= RARE_CLASS_SHARE:
        return parts
    # A class with one distinct row or group is never tested, so balanced accuracy is undefined.
    units = dataset.hashes if dataset.groups is None else dataset.groups
    if len(np.unique(units[dataset.y == shares.argmin()])) < 2:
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

    fitted = fit_members(dataset, settings, control_before_refit, validation)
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
    fitted = fit_members(dataset, settings, control, validation, quiet=True)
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


def _assemble(
    fitted: FittedMembers,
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
    if settings.needs_calibration:
        if values is None:
            values, folds_converged = calibration_values(fitted, settings, control, quiet)
            converged = converged and folds_converged
        else:
            values = values[fitted.order]
        postprocessor = calibrated_postprocessor(postprocessor, dataset, data, values, settings)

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


def _weight_totals(fitted: FittedMembers) -> dict[str, np.ndarray] | None:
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
