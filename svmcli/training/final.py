"""Make the final model of a fit or a search: fit, calibrate and score it, and judge `--require`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.dataset.derived import bind, needed_for
from svmcli.dataset.inference import Problem
from svmcli.dataset.overview import count_cells
from svmcli.drift.profile import with_profile
from svmcli.errors import SvmError
from svmcli.model.data_file import DataFile
from svmcli.model.parts import FitMetadata, FittedModel
from svmcli.model.postprocessing import Postprocessor
from svmcli.model.summary import summarize
from svmcli.runtime.control import Control
from svmcli.runtime.log import log_info, log_warning
from svmcli.settings.declared import Settings
from svmcli.settings.resources import with_time_share
from svmcli.settings.scoring import (
    RequirementError,
    check_requirements,
    metrics_of,
)
from svmcli.training.calibration import calibrated_postprocessor, calibration_values
from svmcli.training.members import FittedMembers, fit_members
from svmcli.training.predictions import write_predictions
from svmcli.training.scores import (
    Validation,
    note_undefined_folds,
    note_unpredicted_classes,
    run_figures,
    score_holdout,
    training_error,
    validation_of,
)
from svmcli.training.validation import CrossValidator


def final_model(
    problem: Problem,
    settings: Settings,
    control: Control,
    validation: Validation | None = None,
    truncated: bool = False,
) -> FittedModel:
    """Fit, score and judge a model, then refit it if asked. May raise `RequirementError`.

    settings: one candidate of `problem.config`, or the average of several.
    validation: what a search has already found out. Otherwise the settings may ask for one.
    truncated: time allowed only some of the rows, so the model counts as unconverged.
    """
    metrics_of(settings)  # Refuse a wrong metric, and below wrong folds, before any work.
    dataset = problem.training
    control_before_refit = with_time_share(control, _share_before_refit(problem, settings))
    validator = None
    if validation is None and settings.validated:
        keep_values = settings.repeats == 1
        validator = CrossValidator(dataset, settings, control_before_refit, keep_values=keep_values)

    fitted = fit_members(dataset, settings, control_before_refit, validation)
    if validator is not None:
        validation = _cross_validate(validator, settings)
    validation = validation or Validation()
    model, predicted = _assemble(fitted, settings, control_before_refit, validation)

    if truncated:
        model = model.with_metadata(figures=model.metadata.figures | {"converged": False})

    figures = dict(validation.figures)
    samples = [("its training rows", fitted.dataset.y[fitted.data[0].rows], predicted)]
    samples.append(("any fold's test rows", dataset.y, validation.predicted))
    holdout = None
    deciding = validation
    if problem.holdout is not None:
        holdout, deciding = score_holdout(model, dataset, problem.holdout, settings, control)
        figures |= deciding.figures
        samples.append(("the holdout", holdout.truth, holdout.output.predicted))
    note_unpredicted_classes(dataset.target, samples)
    if problem.score_runs:
        figures |= run_figures(dataset, settings, control_before_refit, figures)
    summary = partial(summarize, model.with_metadata(figures=model.metadata.figures | figures))
    where = "holdout" if holdout else "cross-validation"
    _judge(settings, deciding, model.converged, where, summary)

    if settings.refit_all:
        n_rows = len(problem.everything)
        log_info(f"refitting on all {n_rows} rows; the holdout's score is from before")
        model = refit(problem.everything, settings, control)
        _judge(settings, deciding, model.converged, "refit on all rows", summary)
    return model.with_metadata(
        figures=model.metadata.figures | figures,
        holdout=holdout,
        cells=count_cells(problem.everything.table),
        warnings=[each for each in problem.decisions if each.level == "warning"],
    )


def _judge(
    settings: Settings,
    scores: Validation,
    converged: bool,
    where: str,
    summary: Callable[[], dict[str, Any]],
) -> None:
    """Raise `RequirementError` unless every requirement holds, on finished and converged fits."""
    shortfall = scores.shortfall if converged else "the solver did not converge"
    try:
        if settings.require and shortfall:
            raise RequirementError(f"no requirement is met, since {shortfall}", where)
        check_requirements(settings.require, scores.judged, where)
    except RequirementError as error:
        error.summary = summary()
        raise


def refit(
    dataset: Dataset, settings: Settings, control: Control, validation: Validation | None = None
) -> FittedModel:
    """Fit and calibrate a model without scoring it, and without the notes of an earlier fit."""
    fitted = fit_members(dataset, settings, control, validation, quiet=True)
    return _assemble(fitted, settings, control, validation or Validation(), quiet=True)[0]


def _share_before_refit(problem: Problem, settings: Settings) -> float:
    """Return the share of a time limit that leaves time to score the holdout, and to refit.

    Predicting a row takes about half as long as the solver spent on each training row.
    """
    n_rows = len(problem.training)
    later_rows = 0.0 if problem.holdout is None else len(problem.holdout) / 2
    if settings.refit_all:
        later_rows += len(problem.everything)
    return n_rows / (n_rows + later_rows)


def _cross_validate(validator: CrossValidator, settings: Settings) -> Validation:
    log_warning(*validator.folds.notes)
    result = validator.cross_validate_model(settings)
    if result.note:
        raise SvmError(result.note, "in a fold of the cross-validation")
    note_undefined_folds(validator, result)
    write_predictions(validator, result)
    validation = validation_of(result)
    if validation.shortfall:
        log_warning(f"{validation.shortfall}, and are left out of the cross-validation's figures")
    return validation


def _assemble(
    fitted: FittedMembers,
    settings: Settings,
    control: Control,
    validation: Validation,
    quiet: bool = False,
) -> tuple[FittedModel, np.ndarray | None]:
    """Calibrate the members and record how they were made.

    validation: may already have the out-of-fold values to calibrate on.
    Returns the model, and its predictions for the training rows if they are all known.
    """
    dataset = fitted.dataset
    data = fitted.data[0]
    svm = fitted.svms[0]
    postprocessor = Postprocessor(dataset.target, class_weight=svm.params.class_weight)
    converged = all(each.converged for each in fitted.svms)
    if settings.needs_calibration:
        if validation.values is None:
            values, horizons, folds_converged = calibration_values(fitted, settings, control, quiet)
            converged = converged and folds_converged
        else:
            values = validation.values[fitted.order]
            horizons = validation.horizons and validation.horizons.take(fitted.order)
        postprocessor = calibrated_postprocessor(
            postprocessor, dataset, data, values, horizons, settings
        )

    trees = bind(dataset.roles.derived.items(), dataset.table.formats)
    names = {*needed_for(trees, [*dataset.roles.predictors, *trees]), dataset.target.name}
    if settings.intervals:  # They widen with time, also if that is no predictor.
        names.add(dataset.roles.time)
    formats = {name: form for name, form in dataset.table.formats.items() if name in names}
    support = np.concatenate(
        [own.rows[each.support] for own, each in zip(fitted.data, fitted.svms, strict=True)]
    )
    metadata = FitMetadata(
        config=settings.changed(),
        figures={"rows": len(data.rows), "converged": bool(converged)},
        support_rows=dataset.table.rows[dataset.rows[support]],
        known_rows=dataset.known_rows(),
        prior=dataset.prior(data.rows),
        weights=_weight_totals(fitted),
        data_file=DataFile.of(settings.data),
    )
    table = dataset.table if metadata.data_file is None else None
    model = FittedModel(dataset.roles, formats, fitted.members(), postprocessor, metadata, table)
    is_whole = len(data.rows) == len(dataset)
    model = with_profile(
        model,
        dataset.columns if is_whole else dataset.columns.take(data.rows),
        None if dataset.design.groups is None else dataset.design.groups[data.rows],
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
