"""From data and settings to a finished model: cross-validation, holdout, requirements, refit."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.resampling import Folds
from svmcli.workflow.data.dataset import Dataset, Parts, prepare
from svmcli.workflow.data.hashing import row_hashes
from svmcli.workflow.data.sources import Source, is_path
from svmcli.workflow.fitted.model import Model, Scored
from svmcli.workflow.fitted.storage import check_model_path
from svmcli.workflow.notes import counted, log_info
from svmcli.workflow.resources import training_control
from svmcli.workflow.settings.config import Config, configure
from svmcli.workflow.settings.declared import Settings
from svmcli.workflow.settings.scoring import RequirementError, check_requirements, metrics_of
from svmcli.workflow.training.folds import score_forecast
from svmcli.workflow.training.one_model import sample_of, train_model
from svmcli.workflow.training.validation import cross_validate


def fit(
    data: Source | None = None, config: str | os.PathLike[str] | None = None, **settings: Any
) -> Model:
    """What `svm fit` does, with its options as keywords. The model is saved only with `output`."""
    named = is_path(data)
    checked = configure({"data": data if named else None, **settings}, config)
    return fit_config(checked, None if named else data, checked.settings.output)


def fit_config(
    config: Config,
    data: Source | None = None,
    output: str | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Model:
    inputs = [config.settings.data, config.path]
    if output is not None:
        check_model_path(output, inputs)
    parts = prepare(data, config)
    (settings,) = parts.config.candidates()
    with training_control(settings, progress) as control:
        model = finish(parts, settings, control)
    if output is not None:
        model.save(output, inputs)
    return model


def finish(
    parts: Parts,
    settings: Settings,
    control: Control,
    validated: Mapping[str, Mapping[str, float]] | None = None,
) -> Model:
    """Train, score, judge and refit. Raises `RequirementError` if a rule in `require` fails.

    settings: one of the candidates of `parts.config`.
    validated: the figures that a search has already, by source ("cv", "nested"). A requirement
        is judged on the holdout, else on the last of these.
    """
    metrics_of(settings)
    folds = parts.training.folds(settings) if settings.validated and validated is None else None
    model = train_model(parts.training, settings, control)
    if folds is not None:
        log_info(*folds.notes)
        validated = {"cv": _validate(parts.training, settings, folds, control)}
    figures: dict[str, float] = {}
    scores: Mapping[str, float] = {}
    where = "cross-validation"
    held = None
    for source, scores in (validated or {}).items():
        figures |= {f"{source}_{name}": value for name, value in scores.items()}
    if parts.holdout is not None:
        held, scores = score_holdout(model, parts.holdout, settings, control)
        figures |= {"holdout_rows": len(held.rows)} | {f"holdout_{n}": v for n, v in scores.items()}
        where = "holdout"
    try:
        check_requirements(settings.require, scores, where)
    except RequirementError as error:
        error.summary = model.noting(figures=model.record.figures | figures).summary()
        raise
    samples = dict(model.record.samples)
    if settings.refit_all:
        log_info(
            f"refitting on all {len(parts.everything)} rows; the holdout's score is from before"
        )
        model = train_model(parts.everything, settings, control, quietly=True)
        samples = model.record.samples
    elif parts.holdout is not None:
        samples["holdout"] = sample_of(parts.holdout, settings.seed)
    trained = parts.everything if settings.refit_all else parts.training
    rounded = np.sort(row_hashes(trained.columns, trained.target, trained.y, rounded=True))
    figures = model.record.figures | figures
    return model.noting(figures=figures, holdout=held, samples=samples, rounded_hashes=rounded)


def _validate(
    dataset: Dataset, settings: Settings, folds: Folds, control: Control
) -> dict[str, float]:
    metrics = metrics_of(settings)
    found = cross_validate(dataset, [settings], folds, metrics, control)
    if found.errors[0]:
        raise SvmError(found.errors[0], "in a fold of the cross-validation")
    if not found.converged[0]:
        log_info("some folds did not converge, so the cross-validation is only approximate")
    for metric, values, mean in zip(metrics, found.scores[:, 0].T, found.mean[0], strict=True):
        if (skipped := int(np.isnan(values).sum())) and (settings.cv != "loo" or np.isnan(mean)):
            log_info(
                f"{metric.name} is undefined in {counted(skipped, 'fold')}: {metric.undefined}"
            )
    return {"folds": len(folds), **found.figures(0)}


def score_holdout(
    model: Model, holdout: Dataset, settings: Settings, control: Control
) -> tuple[Scored, dict[str, float]]:
    forecast, notes = model.forecast(holdout.columns, replace(control, deadline=None))
    log_info(*(f"holdout: {note}" for note in notes))
    held = Scored(holdout.table.rows[holdout.rows], holdout.hashes, holdout.y, forecast)
    held = held.take(forecast.usable)
    metrics = metrics_of(settings)
    values = score_forecast(held.forecast, model.target, held.truth, metrics)
    for metric in (
        metric for metric, value in zip(metrics, values, strict=True) if np.isnan(value)
    ):
        log_info(f"{metric.name} is undefined on the holdout: {metric.undefined}")
    return held, dict(zip((metric.name for metric in metrics), values.tolist(), strict=True))
