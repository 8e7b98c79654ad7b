"""A search's results as tables: one row for each candidate, or for each of its folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from svmcli.tuning.engine import Engine, Result
from svmcli.workflow.applicability import obstacle
from svmcli.workflow.settings import SETTINGS, Settings


def varying(candidates: Sequence[Settings]) -> dict[str, list[Any]]:
    """A column for each setting that varies, with None where it does not apply."""
    columns: dict[str, list[Any]] = {}
    for name in (name for name, setting in SETTINGS.items() if setting.axis):
        if len({getattr(each, name) for each in candidates}) > 1:
            columns[name] = [
                None if obstacle(name, each) else _cell(getattr(each, name)) for each in candidates
            ]
    steps = [_step_settings(each) for each in candidates]
    for name in dict.fromkeys(name for each in steps for name in each):
        if len({repr(each.get(name)) for each in steps}) > 1:
            columns[name] = [each.get(name) for each in steps]
    return columns


def _cell(value: Any) -> Any:
    if isinstance(value, tuple):
        return ",".join(f"{label}={weight:g}" for label, weight in value)
    return value


def _step_settings(settings: Settings) -> dict[str, Any]:
    found: dict[str, Any] = {}
    names = [step.name for step in settings.recipe or ()]
    for at, step in enumerate(settings.recipe or ()):
        prefix = f"{step.name}{at + 1}" if step.name in names[:at] else step.name
        for key, value in step.resolved().items():
            listed = isinstance(value, list | tuple)
            found[f"{prefix}_{key}"] = ",".join(map(str, value)) if listed else value
    return found


def _settings_frame(order: Sequence[Result]) -> pd.DataFrame:
    frame = pd.DataFrame({"rank": np.arange(1, len(order) + 1)})
    for name, values in varying([result.settings for result in order]).items():
        kinds = {type(value) for value in values if value is not None}
        if kinds <= {int} or kinds <= {int, float}:
            frame[name] = pd.array(values, "Int64" if kinds == {int} else "float64")
        else:
            frame[name] = pd.array([None if v is None else str(v) for v in values], "str")
    return frame


def candidate_table(engine: Engine, order: Sequence[Result], winner: Result) -> pd.DataFrame:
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
    return pd.concat([_settings_frame(order), pd.DataFrame(columns)], axis=1)


def fold_table(engine: Engine, order: Sequence[Result]) -> pd.DataFrame:
    counts = [len(result.scores) for result in order]
    frame = _settings_frame(order).iloc[np.repeat(np.arange(len(order)), counts)]
    repeats, folds = np.divmod(np.concatenate(list(map(np.arange, counts))), engine.folds.count)
    scores = np.concatenate([result.scores for result in order]).T
    named = dict(zip((metric.name for metric in engine.metrics), scores, strict=True))
    return frame.reset_index(drop=True).assign(repeat=repeats + 1, fold=folds + 1, **named)
