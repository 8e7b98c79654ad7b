"""A search's results as tables: one row for each candidate, or for each of its folds."""

from collections.abc import Sequence
from operator import attrgetter
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd

from svmcli.kernels import KERNELS
from svmcli.tuning.engine import VARIED, CrossValidator, Result
from svmcli.workflow.settings.applicability import kernel_of, obstacle
from svmcli.workflow.settings.declared import Settings


def varying(candidates: Sequence[Settings]) -> dict[str, list[Any]]:
    """A column for each setting that varies among the candidates to which it applies.

    It has None for the others.
    """
    columns: dict[str, list[Any]] = {}
    for name in VARIED:
        values = list(map(attrgetter(name), candidates))
        if values.count(values[0]) < len(values):
            columns[name] = [_cell(name, each) for each in candidates]
    steps = [_step_settings(each) for each in candidates] if "recipe" in columns else []
    for name in dict.fromkeys(name for each in steps for name in each):
        columns[name] = [each.get(name) for each in steps]
    return {name: cells for name, cells in columns.items() if len({*cells} - {None}) > 1}


def _cell(name: str, settings: Settings) -> Any:
    if obstacle(name, settings):
        return None
    value = getattr(settings, name)
    if name == "recipe":
        return "default" if value is None else ",".join(step.name for step in value)
    if isinstance(value, tuple):
        return ",".join(f"{label}={weight:g}" for label, weight in value)
    return KERNELS[kernel_of(settings)].defaults.get(name, "none") if value is None else value


def _step_settings(settings: Settings) -> dict[str, Any]:
    found: dict[str, Any] = {}
    names = [step.name for step in settings.recipe or ()]
    for at, step in enumerate(settings.recipe or ()):
        prefix = f"{step.name}{at + 1}" if step.name in names[:at] else step.name
        for key, value in step.resolved().items():
            cell = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
            found[f"{prefix}_{key}"] = "none" if cell is None else cell
    return found


def settings_frame(order: Sequence[Result]) -> pd.DataFrame:
    """The columns that both tables start with."""
    columns: dict[str, Any] = {"rank": np.arange(1, len(order) + 1)}
    for name, values in varying([result.settings for result in order]).items():
        kinds = set(map(type, values))
        if float in kinds and kinds <= {int, float, NoneType}:
            columns[name] = np.array(values, float)
        elif kinds - {NoneType} in ({int}, {bool}):
            columns[name] = np.array(values)
        else:
            columns[name] = pd.array([None if v is None else str(v) for v in values], "str")
    return pd.DataFrame(columns)


def candidate_table(
    engine: CrossValidator, order: Sequence[Result], frame: pd.DataFrame, winner: Result | None
) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for at, metric in enumerate(engine.metrics):
        columns[metric.name] = [result.mean[at] for result in order]
        columns[f"{metric.name}_se"] = [result.se[at] for result in order]
    columns["folds"] = [len(result.scores) for result in order]
    columns["converged"] = [result.converged for result in order]
    if not np.isnan(training := [result.training for result in order]).all():
        columns[f"train_{engine.metrics[0].name}"] = training
    if engine.settings.select != "best":
        columns["chosen"] = [result is winner for result in order]
    if any(result.note for result in order):
        columns["note"] = pd.array([result.note for result in order], "str")
    return pd.concat([frame, pd.DataFrame(columns)], axis=1)


def fold_table(
    engine: CrossValidator, order: Sequence[Result], frame: pd.DataFrame
) -> pd.DataFrame:
    counts = [len(result.scores) for result in order]
    frame = frame.iloc[np.repeat(np.arange(len(order)), counts)]
    repeats, folds = np.divmod(np.concatenate(list(map(np.arange, counts))), engine.folds.count)
    scores = np.concatenate([result.scores for result in order]).T
    named = dict(zip((metric.name for metric in engine.metrics), scores, strict=True))
    return frame.reset_index(drop=True).assign(repeat=repeats + 1, fold=folds + 1, **named)
