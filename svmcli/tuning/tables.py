"""A search's results as tables, with one row for each candidate or for each of its folds."""

from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd

from svmcli.dataset.baselines import cv_baseline
from svmcli.kernels import KERNELS
from svmcli.settings.applicability import kernel_of, loss_of, why_inapplicable
from svmcli.settings.declared import CANDIDATE_SETTINGS, Settings
from svmcli.settings.values import CLASSIC
from svmcli.training.preparation import DEFAULT_COST
from svmcli.training.results import CVResult
from svmcli.training.validation import CrossValidator


def varying_settings(candidates: Sequence[Settings]) -> dict[str, list[Any]]:
    """Return a column for each setting that varies, with None where it does not apply."""
    columns: dict[str, list[Any]] = {}
    for name in CANDIDATE_SETTINGS:
        values = [getattr(candidate, name) for candidate in candidates]
        if name == "recipe" or values.count(values[0]) < len(values):
            columns[name] = [_cell(name, candidate) for candidate in candidates]
    of_steps = [_step_settings(candidate) for candidate in candidates]
    for name in dict.fromkeys(name for own in of_steps for name in own):
        columns[name] = [own.get(name) for own in of_steps]
    return {name: cells for name, cells in columns.items() if len(set(cells) - {None}) > 1}


def _cell(name: str, candidate: Settings) -> Any:
    """Return a setting's value as the table shows it."""
    value = getattr(candidate, name)
    if name == "recipe" and value is None:
        return CLASSIC if candidate.classic_recipe else "default"
    if why_inapplicable(name, candidate):
        return None
    if name == "recipe":
        return ",".join(step.name for step in value)
    if (
        name in ("cost", "gamma")
        and value is None
        and (candidate.column_weights or candidate.local)
    ):
        return None  # Each fold learns it with the weights.
    if name == "cost" and value is None:
        return DEFAULT_COST
    if name == "kernel":
        return kernel_of(candidate)
    if name == "loss":
        return loss_of(candidate)
    if isinstance(value, tuple):
        return ",".join(f"{label}={weight:g}" for label, weight in value)
    return KERNELS[kernel_of(candidate)].defaults.get(name, "none") if value is None else value


def _step_settings(candidate: Settings) -> dict[str, Any]:
    """Return the settings of a written recipe's steps, with names such as `corr_threshold`."""
    cells: dict[str, Any] = {}
    names = [step.name for step in candidate.recipe or ()]
    for index, step in enumerate(candidate.recipe or ()):
        prefix = f"{step.name}{index + 1}" if step.name in names[:index] else step.name
        for key, value in step.resolved().items():
            cell = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
            cells[f"{prefix}_{key}"] = "none" if cell is None else cell
    return cells


def settings_frame(results: Sequence[CVResult]) -> pd.DataFrame:
    """Return the columns that both tables start with: the rank and the settings that vary."""
    columns: dict[str, Any] = {"rank": np.arange(1, len(results) + 1)}
    for name, values in varying_settings([result.settings for result in results]).items():
        types = set(map(type, values))
        if float in types and types <= {int, float, NoneType}:
            columns[name] = np.array(values, float)
        elif types - {NoneType} in ({int}, {bool}):
            columns[name] = np.array(values)
        else:
            columns[name] = pd.array([None if v is None else str(v) for v in values], "str")
    return pd.DataFrame(columns)


def candidate_table(
    validator: CrossValidator,
    results: Sequence[CVResult],
    frame: pd.DataFrame,
    chosen: Sequence[CVResult],
) -> pd.DataFrame:
    """Return one row for each result. `chosen` are those that the model is made of."""
    columns: dict[str, Any] = {}
    for index, metric in enumerate(validator.metrics):
        columns[metric.name] = [result.mean[index] for result in results]
        columns[f"{metric.name}_se"] = [result.se[index] for result in results]
    columns["folds"] = [
        1 if each.resampling.folds.is_one_split else len(each.scores) for each in results
    ]
    columns["converged"] = [result.converged for result in results]
    ranking = validator.metrics[0]
    training = [result.training for result in results]
    if not np.isnan(training).all():
        columns[f"train_{ranking.name}"] = training
    baseline = cv_baseline(validator.dataset, validator.folds, [ranking], validator.pooled)
    if not np.isnan(baseline.get(ranking.name, np.nan)):
        columns["baseline"] = [baseline[ranking.name]] * len(results)
    if not validator.settings.only_best_counts or any(each is not results[0] for each in chosen):
        columns["chosen"] = [result in chosen for result in results]
    notes = [
        each.note or ("predicts only one class" if each.one_class else None) for each in results
    ]
    if any(notes):
        columns["note"] = pd.array(notes, "str")
    return pd.concat([frame, pd.DataFrame(columns)], axis=1)


def fold_table(
    validator: CrossValidator, results: Sequence[CVResult], frame: pd.DataFrame
) -> pd.DataFrame:
    """Return one row for each result and fold."""
    n_folds = [len(result.scores) for result in results]
    frame = frame.iloc[np.repeat(np.arange(len(results)), n_folds)].reset_index(drop=True)
    numbers = np.concatenate([np.arange(count) for count in n_folds])
    repeats, folds = np.divmod(numbers, validator.folds.count)
    scores = np.concatenate([result.scores for result in results]).T
    by_name = dict(zip((metric.name for metric in validator.metrics), scores, strict=True))
    return frame.assign(repeat=repeats + 1, fold=folds + 1, **by_name)
