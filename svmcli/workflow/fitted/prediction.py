"""Predictions as tables, a chunk of input at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.selectors import select_columns
from svmcli.files.table import Table
from svmcli.kernels.expansion import rows_for_numpy
from svmcli.svm import class_pairs
from svmcli.workflow.data.sources import Source, open_chunks
from svmcli.workflow.fitted.deciding import DECISIONS_AT_ONCE, ModelOutput
from svmcli.workflow.fitted.model import Model
from svmcli.workflow.notes import counted, log_info
from svmcli.workflow.resources import control_for
from svmcli.workflow.settings.declared import Option
from svmcli.workflow.settings.values import COLUMNS, share

MAX_NOTES = 50
SET_SEPARATOR = "|"
_LEVEL = Option("Options", share(), "")


@dataclass(frozen=True)
class Wanted:
    """The columns to add to `prediction`. None of them changes it.

    interval: the level of a regression's limits, or of a classifier's set of classes.
    """

    proba: bool = False
    decision: bool = False
    interval: float | None = None
    keep: tuple[str, ...] = ()

    @classmethod
    def read(cls, proba: bool, decision: bool, interval: Any, keep: Any) -> "Wanted":
        """From options as they were typed, or from Python's values."""
        level = None if interval is None else _LEVEL.read(interval, "--interval")
        return cls(proba, decision, level, () if keep is None else COLUMNS.read(keep))

    def check(self, model: Model) -> None:
        task = model.target.task
        rule = model.rule
        if self.proba and rule.calibration is None:
            cure = "fit it with --probability" if task == "classification" else "leave it out"
            raise SvmError(f"this {task} model has no probabilities", "--proba", cure)
        if self.decision and task == "regression":
            raise SvmError("a regression has no decision values", "--decision", "leave it out")
        if self.interval is None:
            return
        if rule.conformal is None:
            option = {"regression": "--intervals", "classification": "--probability"}.get(task)
            cure = f"fit it with {option}" if option else "leave it out"
            raise SvmError(f"this {task} model has no intervals", "--interval", cure)
        rule.conformal.bound(self.interval)


def predict_chunks(
    model: Model, data: Source, wanted: Wanted, options: Mapping[str, Any]
) -> Iterator[pd.DataFrame]:
    """One output row for each input row, in order, in constant memory. `options` are settings."""
    wanted.check(model)
    settings, hints = model.reading(data, options)
    control = control_for(settings)
    told = set[str]()
    empty = 0
    for table, compiled in _pieces(open_chunks(data, settings, hints), model):
        forecast, notes = model.forecast(table, replace(control, compiled=compiled))
        if notes and len(table) and table.rows[0]:
            span = f"rows {table.rows[0] + 1} to {table.rows[-1] + 1}"
            notes = [f"{span}: {note}" for note in notes]
        for note in [*table.notes, *notes]:
            if note not in told and len(told) < MAX_NOTES:
                told.add(note)
                log_info(note)
        empty += int((~forecast.usable).sum())
        columns = forecast_columns(model, forecast, wanted)
        yield pd.DataFrame(_copied(model, table, wanted, columns) | columns)
    if empty:
        log_info(f"the prediction is empty for {counted(empty)}")


def _pieces(tables: Iterator[Table], model: Model) -> Iterator[tuple[Table, bool]]:
    """Chunks whose decision values fit in memory, and whether each is for compiled code.

    That goes by a row's place in the input, so that no digit depends on how a pipe delivered it.
    """
    pairs = len(model.machine.intercept)
    step = max(1, DECISIONS_AT_ONCE // pairs)
    early = rows_for_numpy(model.machine.vectors, pairs)
    for table in tables:
        n = len(table)
        cuts = sorted({*range(0, n, step), min(max(early, 0), n), n})
        for start, stop in pairwise(cuts) if n else [(0, 0)]:
            yield table if stop - start == n else table.take(np.arange(start, stop)), start >= early
        early -= n


def _copied(model: Model, table: Table, wanted: Wanted, taken: Mapping[str, Any]) -> dict[str, Any]:
    """Identifiers and kept columns as they were written, renamed if an output has their name."""
    names = [name for name in model.roles.id if name in table.frame]
    if wanted.keep:
        names += select_columns(wanted.keep, table.names, table.kinds, f"{table.source}, --keep")
    return {
        f"input_{name}" if name in taken else name: pd.array(table.written(name), "str")
        for name in names
    }


def as_labels(labels: Sequence[str], codes: np.ndarray) -> Any:
    """Text for class codes, missing for -1."""
    return pd.array(list(labels), "str").take(codes, allow_fill=True)


def forecast_columns(model: Model, forecast: ModelOutput, wanted: Wanted) -> dict[str, Any]:
    target = model.target
    conformal = model.rule.conformal
    labels = model.target.labels
    if target.task == "regression":
        columns: dict[str, Any] = {"prediction": forecast.predicted}
        if wanted.interval and conformal:
            columns["lower"], columns["upper"] = conformal.interval(
                forecast.predicted, wanted.interval
            )
        return columns
    columns = {"prediction": as_labels(labels, np.where(forecast.usable, forecast.predicted, -1))}
    chances = forecast.probabilities
    if wanted.proba and chances is not None:
        columns |= {f"prob_{label}": chances[:, code] for code, label in enumerate(labels)}
    if wanted.decision and len(labels) == 2:
        columns["decision"] = target.sign * forecast.decision[:, 0]
    elif wanted.decision:
        names = (f"decision_{labels[a]}/{labels[b]}" for a, b in class_pairs(len(labels)))
        columns |= zip(names, forecast.decision.T, strict=True)
    if wanted.interval and conformal and chances is not None:
        columns["set"] = _class_sets(
            labels, conformal.class_sets(chances, wanted.interval), forecast
        )
    return columns


def _class_sets(labels: Sequence[str], members: np.ndarray, forecast: ModelOutput) -> Any:
    members[np.arange(len(members)), forecast.predicted] = True
    distinct, codes = np.unique(members, axis=0, return_inverse=True)
    texts = [SET_SEPARATOR.join(np.array(labels, object)[each]) for each in distinct]
    return as_labels(texts, np.where(forecast.usable, codes.ravel(), -1))
