"""Ranking several models on the same rows, beside the baseline."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from svmcli import metrics
from svmcli.dataset.sources import Source
from svmcli.errors import SvmError
from svmcli.evaluation.assessment import assess
from svmcli.metrics import METRICS, Metric, Predictions
from svmcli.runtime.log import log_info, log_warning
from svmcli.settings.declared import USE_SETTINGS, read_options
from svmcli.settings.keywords import with_keywords
from svmcli.settings.scoring import metrics_of
from svmcli.workflow.model import Model, ModelSource, as_model

BASELINE = "(baseline)"
# The metrics that follow the ranking one when the user names none.
SHOWN_METRICS = {
    "classification": ("accuracy", "balanced_accuracy", "f1", "roc_auc"),
    "regression": ("rmse", "mae", "r2"),
}


@with_keywords([*USE_SETTINGS, "metric"])
def compare(
    models: Sequence[ModelSource] | Mapping[str, ModelSource],
    data: Source | None = None,
    rows: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Return the table of `svm compare`: a row for each model, best first, then the baseline.

    `models` holds models or their paths, or maps names to them. They are scored on the rows of
    `data` that none was trained on, or else on their common holdout. `difference` is the first
    metric less that of the best model, and `lower` and `upper` are its paired interval.
    The intervals of all models hold together with 95% confidence.
    """
    settings = read_options(options, [*USE_SETTINGS, "metric"])
    names, loaded = _named(models)
    chosen = _chosen_metrics(loaded, settings.metric)
    # A metric may need a setting that only some models have, so `assess` must not check it.
    others = {name: value for name, value in options.items() if name != "metric"}
    assessment = assess(loaded[0], data, rows, loaded[1:], others)
    shared = {name: _shared_setting(loaded, name) for name in ("error_cost", "quantile")}
    predictions = [replace(assessment.predictions(i), **shared) for i in range(len(loaded))]
    trivial = assessment.baseline(predictions[0])
    assert trivial is not None
    for name, model in zip(names, loaded, strict=True):
        if not model.converged:
            log_warning(f"{name} did not converge, so its results are only approximate")
    table = _ranked([*names, BASELINE], [*predictions, trivial], chosen)
    return table.assign(n=len(trivial), rows=assessment.selection.name)


def _named(
    models: Sequence[ModelSource] | Mapping[str, ModelSource],
) -> tuple[list[str], list[Model]]:
    if isinstance(models, Model | str | os.PathLike) or len(models) < 2:
        raise SvmError("a comparison needs at least two models", cure="score one with svm evaluate")
    if isinstance(models, Mapping):
        return [str(name) for name in models], [as_model(model) for model in models.values()]
    loaded = [as_model(model) for model in models]
    names = [model.path or f"model {number}" for number, model in enumerate(loaded, start=1)]
    return names, loaded


def _chosen_metrics(models: list[Model], named: Sequence[str]) -> list[Metric]:
    """Return the metrics to show, of which the first ranks."""
    task = models[0].target.scored_as
    if task not in SHOWN_METRICS:
        cure = "fit them with --target and --positive, on rows that are labelled"
        raise SvmError("models of novelty detection without labels cannot be ranked", cure=cure)
    calibrated = all(model.calibrated for model in models)
    chosen = [metrics.find_metric(name, task, calibrated) for name in named]
    if not chosen:
        chosen = [*_own_ranking(models, calibrated), *(METRICS[n] for n in SHOWN_METRICS[task])]
    if chosen[0].direction == 0:
        what = f"{chosen[0].name} is neither better nor worse for being larger"
        raise SvmError(what, "--metric", "name another first")
    return list(dict.fromkeys(chosen))


def _own_ranking(models: list[Model], calibrated: bool) -> list[Metric]:
    """Return the metric that all models were fitted for, or one that suits their differing aims."""
    aims = {metrics_of(model.settings)[0] for model in models}
    aims = {aim for aim in aims if aim.direction and (calibrated or aim.needs != "probabilities")}
    if len(aims) == 1:
        return list(aims)
    preferred = (
        METRICS[name]
        for name in ("error_cost", "pinball", "balanced_accuracy", "weighted_accuracy")
    )
    return [metric for metric in preferred if metric in aims][:1]


def _shared_setting(models: list[Model], name: str) -> Any:
    """Return the error costs or the quantile by which all models are scored: the first given."""
    values = [getattr(model.target, name) for model in models]
    given = [value for value in values if value is not None]
    if len(set(given)) > 1:
        log_warning(f"the models differ in {name}, and all are scored with the first: {given[0]}")
    return given[0] if given else None


def _ranked(names: list[str], predictions: list[Predictions], chosen: list[Metric]) -> pd.DataFrame:
    """Return the scores and the differences, with the last row (the baseline) left last."""
    ranking = chosen[0]
    scores = np.array([[metric(rows) for metric in chosen] for rows in predictions])
    if np.isnan(scores[:-1, 0]).all():
        what = f"{ranking.name} is undefined for every model: {ranking.undefined}"
        raise SvmError(what, "--metric", "name another first")
    for metric, values in zip(chosen, scores[:-1].T, strict=True):
        if np.isnan(values).any():
            log_info(f"{metric.name} is empty where it is undefined: {metric.undefined}")
    order = [*np.argsort(-ranking.direction * scores[:-1, 0], kind="stable"), len(names) - 1]
    best = predictions[order[0]]
    # Any model might have come out best, so every pair counts as a comparison.
    n_pairs = math.comb(len(names) - 1, 2)
    gaps = [(0.0, 0.0, 0.0)]
    for index in order[1:]:
        (found,) = metrics.differences(predictions[index], best, [ranking], n_pairs=n_pairs)
        gaps.append((found.estimate, found.lower, found.upper))
    log_info(
        f"ranked by {ranking.name} (--metric changes it); where lower and upper enclose 0, "
        f"these rows cannot tell a model from {names[order[0]]}"
    )
    table = pd.DataFrame(scores[order], columns=[metric.name for metric in chosen])
    table.insert(0, "model", [names[index] for index in order])
    table[["difference", "lower", "upper"]] = gaps
    return table
