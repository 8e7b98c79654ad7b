"""One model from one set of rows: recipe, SVM, calibration and the record of those rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from svmcli.control import Control
from svmcli.errors import SvmError, listed
from svmcli.resampling import Design, Folds, make_folds, subsample
from svmcli.svm import FittedSVM, SVMParams
from svmcli.workflow.data.dataset import Dataset
from svmcli.workflow.fitted.deciding import DECISIONS_AT_ONCE, Postprocessor, learn_rule
from svmcli.workflow.fitted.model import FitMetadata, Model
from svmcli.workflow.fitted.snapshots import sample_size, table_state
from svmcli.workflow.notes import counted, duration, info_enabled, log_info
from svmcli.workflow.settings.applicability import obstacle
from svmcli.workflow.settings.declared import Settings
from svmcli.workflow.settings.scoring import threshold_of
from svmcli.workflow.training.fold_tasks import run_folds
from svmcli.workflow.training.folds import plan_trial
from svmcli.workflow.training.learning import TrainingData, learn, preparation_for
from svmcli.workflow.training.validation import out_of_fold

CALIBRATION_FOLDS = 5
LONG_SECONDS = 20


def train_model(
    dataset: Dataset, settings: Settings, control: Control, quietly: bool = False
) -> Model:
    """`quietly` keeps back the notes that an earlier fit on most of these rows has given."""
    from svmcli.svm.training import train

    if settings.approximate:  # landmarks are drawn by position, so the file's order must go
        dataset = dataset.take(np.argsort(dataset.hashes))
    training = learn(dataset, np.arange(len(dataset)), preparation_for(dataset, settings), control)
    if not quietly:
        log_info(*training.notes)
        if left_out := len(dataset) - len(training.rows):
            log_info(f"left out of training by the recipe: {counted(left_out)}")
    spec = training.spec(settings)
    _require_two_classes(training, spec.class_weight)
    if not quietly:
        _warn_if_long(training, spec, settings, control)
    machine = train(
        training.matrix, training.y, spec, training.weights, control, training.n_classes
    )
    _note_if_degenerate(machine)
    rule = Postprocessor(dataset.target, class_weight=spec.class_weight)
    converged = machine.converged
    if settings.calibrated or settings.intervals:
        rule, calibrated = _calibrate(rule, dataset, settings, control, quietly)
        converged = converged and calibrated
    figures = {
        "rows": len(training.rows),
        "converged": bool(converged),
        "training_error": _training_error(machine, rule, training, control),
    }
    names = {*dataset.roles.predictors, dataset.target.name}
    formats = {name: form for name, form in dataset.table.formats.items() if name in names}
    record = _record(dataset, settings, training, machine, figures)
    scaling = training.centre, training.scale
    lean = replace(machine, training_decision=None, unbeaten=None)
    return Model(dataset.roles, formats, training.recipe, lean, *scaling, rule, record)


def _record(
    dataset: Dataset,
    settings: Settings,
    training: TrainingData,
    machine: FittedSVM,
    figures: dict[str, Any],
) -> FitMetadata:
    y = dataset.y[training.rows]
    return FitMetadata(
        settings.changed(),
        figures,
        dataset.table.rows[dataset.rows[training.rows[machine.support]]],
        np.sort(dataset.hashes),
        np.bincount(y, minlength=training.n_classes) if training.n_classes else float(y.mean()),
        _weights_record(training, machine),
        samples={"train": sample_of(dataset, settings.seed)},
    )


def _note_if_degenerate(machine: FittedSVM) -> None:
    spec = machine.spec
    if spec.task == "regression" and not len(machine.support):
        log_info("every target lies within epsilon: no support vectors, and a constant prediction")
    flat = (np.abs(machine.objective) < 1e-9) & (np.abs(machine.intercept) < 1e-6)
    if machine.n_classes and spec.nu and flat.any():
        log_info(
            "this nu leaves two classes no margin, so rounding decides between them (raise --nu)"
        )


def _warn_if_long(
    training: TrainingData, spec: SVMParams, settings: Settings, control: Control
) -> None:
    """The estimate takes a few seconds, so it is made only if someone may hear of it."""
    from svmcli.svm.estimate import seconds_to_train

    if not info_enabled() or (settings.time_limit or np.inf) <= LONG_SECONDS:
        return
    seconds = seconds_to_train(
        training.matrix, training.y, spec, training.weights, control, training.n_classes
    )
    if seconds is None or seconds <= LONG_SECONDS:
        return
    possible = obstacle("approximate", settings) is None
    cure = "--approximate is much faster" if possible else "--time-limit cuts it short"
    again = settings.calibrated or settings.intervals or settings.validated or settings.refit_all
    log_info(
        f"an exact fit on {len(training.rows):,} rows will take roughly {duration(seconds)}"
        f"{', and each further fold or refit nearly as long' if again else ''} ({cure})"
    )


def _require_two_classes(training: TrainingData, class_weight: tuple[float, ...] | None) -> None:
    if training.n_classes and training.y is not None:
        sizes = np.bincount(training.y, minlength=training.n_classes) * (class_weight or 1)
        if np.count_nonzero(sizes) < 2:
            left = listed(training.target.labels[code] for code in np.flatnonzero(sizes))
            raise SvmError(
                f"training needs two classes, but is left with {left or 'none'}",
                cure="check the holdout, the class weights and the rows that the recipe leaves out",
            )


def _weights_record(training: TrainingData, machine: FittedSVM) -> dict[str, np.ndarray] | None:
    """What the bounds on the coefficients follow from."""
    if (weights := training.weights) is None:
        return None
    classes = training.y if training.n_classes else np.zeros(len(weights), np.intp)
    totals = np.bincount(np.asarray(classes), weights, machine.n_classes)
    return {"support": weights[machine.support], "classes": totals}


def _calibrate(
    plain: Postprocessor, dataset: Dataset, settings: Settings, control: Control, quietly: bool
) -> tuple[Postprocessor, bool]:
    """The rule learned from out-of-fold decision values, and whether their solves converged."""
    try:
        folds = _calibration_folds(dataset.design, settings.seed)
    except SvmError as error:
        if settings.intervals:
            raise SvmError(error.what, "--intervals", error.cure) from None
        notes = [f"{error.what}; the probabilities are the base rates"]
        converged = True
        decision = np.full((len(dataset), dataset.target.pairs), np.nan)
    else:
        trial = plan_trial(dataset, [settings], keep_decisions=True)
        results = run_folds(dataset, trial, folds, control, "calibrating")
        failures = [result.errors[0] for result in results if result.errors[0]]
        if len(failures) == len(results):
            raise SvmError(failures[0], "in the folds of the calibration")
        notes = [*folds.notes, *(f"a fold failed: {failure}" for failure in failures[:1])]
        converged = all(result.converged[0] or result.errors[0] for result in results)
        decision = out_of_fold(results, 0, len(dataset))
    threshold = threshold_of(settings)
    rule = learn_rule(plain, decision, dataset.y, dataset.weights, threshold)
    if not quietly:
        log_info(*(f"calibration: {note}" for note in notes))
    if threshold is not None and not isinstance(threshold, float):
        log_info(
            f"threshold: {rule.threshold:.4g}, best for {threshold.name} (--metric changes it)"
        )
    return rule, converged


def _calibration_folds(design: Design, seed: int) -> Folds:
    """Where groups or times allow none, folds of rows are better than no calibration at all."""
    try:
        return make_folds(design, CALIBRATION_FOLDS, seed=seed, or_fewer=True)
    except SvmError as error:
        plain = replace(design, groups=None, times=None, folds=None)
        folds = make_folds(plain, CALIBRATION_FOLDS, seed=seed, or_fewer=True)
        note = f"{error.what}; it uses folds of rows, and so may be too sure of itself"
        return replace(folds, notes=[note, *folds.notes])


def _training_error(
    machine: FittedSVM, rule: Postprocessor, training: TrainingData, control: Control
) -> float:
    """The share of wrong labels or of outliers, or the MSE of the standardised target."""
    total = 0.0
    count = len(training.rows)
    control = replace(control, deadline=None, rough=True)
    sure = machine.unbeaten if rule.calibration is None else None
    doubtful = np.arange(count) if sure is None else np.flatnonzero(~sure)
    step = max(1, DECISIONS_AT_ONCE // len(machine.intercept))
    for rows in (doubtful[start : start + step] for start in range(0, len(doubtful), step)):
        if machine.training_decision is None:
            decision = machine.decision(training.matrix[rows], control)
        else:
            decision = machine.training_decision[rows]
        errors = rule.apply(decision).predicted - (0 if training.y is None else training.y[rows])
        total += (
            np.square(errors).sum() if rule.target.task == "regression" else (errors != 0).sum()
        )
    return float(total / count)


def sample_of(dataset: Dataset, seed: int) -> dict[str, Any]:
    """A snapshot of the raw predictors and the target of a seeded, stratified sample."""
    target = dataset.target
    name = dataset.target.name
    names = [*dataset.roles.predictors, *([name] if name else [])]
    rows = subsample(dataset.design, sample_size(dataset.table, names), seed)
    table = dataset.table.take(dataset.rows[rows]).select(names)
    if target.task == "classification" and name in table.frame:
        labels = pd.Categorical.from_codes(dataset.y[rows], target.labels)
        table.frame[name] = labels.reorder_categories(sorted(target.labels))
    return table_state(table)
