"""Make the table of `svm predict`, one chunk of input at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svmcli.calibration.conformal import ConformalIntervals
from svmcli.dataset.sources import Source, open_chunks
from svmcli.errors import SvmError
from svmcli.files.selectors import select_columns
from svmcli.files.table import Table
from svmcli.kernels.expansion import Precision, rows_for_numpy
from svmcli.model.output_columns import as_labels, output_columns
from svmcli.model.parts import FittedModel, matrix_rows, recipe_notes
from svmcli.model.postprocessing import MAX_BLOCK_DECISIONS, ModelOutput
from svmcli.runtime.control import Control
from svmcli.runtime.log import counted, log_info, log_warning
from svmcli.settings.resources import control_for
from svmcli.settings.values import COLUMNS
from svmcli.steps.engine.recipe import FeatureMatrix
from svmcli.values import count, share

MAX_NOTES = 50  # distinct notes of one run, so that an endless stream cannot flood the terminal
MAX_REASONS = 1000  # far more than anyone reads; inspect --show contributions gives all
SET_SEPARATOR = "|"


@dataclass(frozen=True)
class PredictOptions:
    """The columns to add to `prediction`. None of them changes it.

    interval: the level of a regression's limits, or of a classifier's set of classes.
    keep: selectors of the input columns to copy.
    reasons: how many of the columns that moved a row's result most to name.
    """

    proba: bool = False
    decision: bool = False
    interval: float | None = None
    keep: tuple[str, ...] = ()
    reasons: int | None = None
    familiar: bool = False

    @classmethod
    def read(
        cls,
        proba: bool = False,
        decision: bool = False,
        interval: Any = None,
        keep: Any = None,
        reasons: Any = None,
        familiar: bool = False,
    ) -> "PredictOptions":
        """Check options as they were typed on a command line, or as Python values."""
        return cls(
            proba=proba,
            decision=decision,
            interval=None if interval is None else share().check(interval, "--interval"),
            keep=() if keep is None else COLUMNS.read(keep),
            reasons=None if reasons is None else count(1, MAX_REASONS).check(reasons, "--reasons"),
            familiar=familiar,
        )

    def check(self, model: FittedModel) -> None:
        """Refuse what this model cannot give."""
        task = model.target.task
        if self.proba and not model.calibrated:
            cure = "fit it with --probability" if task == "classification" else "leave it out"
            raise SvmError(f"this {task} model has no probabilities", "--proba", cure)
        if self.decision and task == "regression":
            raise SvmError("a regression has no decision values", "--decision", "leave it out")
        if self.interval is None:
            return
        conformal = model.postprocessor.conformal
        if conformal is None:
            option = {"regression": "--intervals", "classification": "--probability"}.get(task)
            cure = f"fit it with {option}" if option else "leave it out"
            raise SvmError(f"this {task} model has no intervals", "--interval", cure)
        conformal.check_level(self.interval)


def with_threshold(model: FittedModel, threshold: Any) -> FittedModel:
    """Return the model with another cut on the positive class's probability, if one is given."""
    if threshold is None:
        return model
    cut = share().check(threshold, "--threshold")
    if model.target.task != "classification" or model.target.positive is None:
        raise SvmError("a threshold needs a model of two classes", "--threshold", "leave it out")
    if not model.calibrated:
        raise SvmError(
            "this model has no probabilities", "--threshold", "fit it with --probability"
        )
    postprocessor = replace(model.postprocessor, threshold=cut)
    holdout = model.metadata.holdout
    if holdout is not None and holdout.output.probabilities is not None:
        predicted = postprocessor.choose(holdout.output.probabilities)
        holdout = replace(holdout, output=replace(holdout.output, predicted=predicted))
    return replace(model, postprocessor=postprocessor).with_metadata(holdout=holdout)


def predict_chunks(
    model: FittedModel, data: Source, wanted: PredictOptions, options: Mapping[str, Any]
) -> Iterator[pd.DataFrame]:
    """Yield one output row for each input row, in order and in constant memory.

    options: the settings for reading and resources.
    """
    wanted.check(model)
    explain = _explainer(model, wanted)
    settings, hints = model.reading(data, options)
    control = control_for(settings)
    logged: set[str] = set()
    n_empty = 0
    for table, numpy_rows in _blocks(open_chunks(data, settings, hints), model, wanted):
        columns, notes = _predict_block(model, table, wanted, control, numpy_rows)
        if explain is not None:
            columns |= explain(table, control)
        if len(table) and table.rows[0]:
            span = f"rows {table.rows[0] + 1} to {table.rows[-1] + 1}"
            notes = [f"{span}: {note}" for note in notes]
        for log, texts in ((log_warning, table.warnings + notes), (log_info, table.notes)):
            for note in texts:
                if note not in logged and len(logged) < MAX_NOTES:
                    logged.add(note)
                    log(note)
        n_empty += int(pd.isna(columns["prediction"]).sum())
        yield pd.DataFrame(_copied_columns(model, table, wanted, columns) | columns)
    if n_empty:
        log_warning(f"the prediction is empty for {counted(n_empty)}")


def _blocks(
    tables: Iterator[Table], model: FittedModel, wanted: PredictOptions
) -> Iterator[tuple[Table, int]]:
    """Cut the input into blocks of bounded memory, each with its number of rows for NumPy.

    The first rows go to NumPy, which is done with them before numba would have loaded. That goes
    by a row's place in the input, so that no digit depends on how a pipe delivered it.
    """
    values_per_row = model.n_pairs if wanted.decision else len(model.target.labels) or 1
    block_rows = max(1, MAX_BLOCK_DECISIONS // values_per_row)
    vectors = [member.svm.vectors for member in model.members if member.svm.vectors is not None]
    limits = [rows_for_numpy(each, model.n_pairs) // len(vectors) for each in vectors]
    numpy_rows = min(limits, default=0)  # linear SVMs have no compiled code
    for table in tables:
        n_rows = len(table)
        for start in range(0, n_rows or 1, block_rows):
            stop = min(start + block_rows, n_rows)
            block = table if stop - start == n_rows else table.take(np.arange(start, stop))
            yield block, min(max(numpy_rows - start, 0), stop - start)
        numpy_rows -= n_rows


def _predict_block(
    model: FittedModel, table: Table, wanted: PredictOptions, control: Control, numpy_rows: int
) -> tuple[dict[str, Any], list[str]]:
    """Return the computed columns for some rows, and the recipes' notes about those rows."""
    features = model.prepare(table, control)
    compiled: Precision = "float64" if wanted.decision else "sign"
    parts: list[tuple[list[FeatureMatrix], Precision]]
    if 0 < numpy_rows < len(table):
        parts = [
            (matrix_rows(features, slice(numpy_rows)), "auto"),
            (matrix_rows(features, slice(numpy_rows, None)), compiled),
        ]
    else:
        parts = [(features, compiled if numpy_rows < len(table) else "auto")]
    output = ModelOutput.concatenate(
        [model.output_of(part, control, wanted.decision, precision) for part, precision in parts]
    )
    columns = output_columns(model.target, output, wanted.proba, wanted.decision)
    if wanted.interval is not None:
        columns |= _interval_columns(model, output, features[0].matrix, wanted.interval)
    return columns, recipe_notes(features)


def _explainer(
    model: FittedModel, wanted: PredictOptions
) -> Callable[[Table, Control], dict[str, Any]] | None:
    """Return the function that computes `familiar` and the reasons, if either is wanted."""
    if not (wanted.reasons or wanted.familiar):
        return None
    from svmcli.drift.comparison import familiar, profile_of
    from svmcli.explain.reasons import reason_columns

    profile = profile_of(model, "--reasons" if wanted.reasons else "--familiar")

    def explain(table: Table, control: Control) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        if wanted.familiar:
            columns["familiar"] = familiar(model, profile, table, control)
        if wanted.reasons:
            columns |= reason_columns(model, profile, table, wanted.reasons, control)
        return columns

    return explain


def _copied_columns(
    model: FittedModel, table: Table, wanted: PredictOptions, computed: Mapping[str, Any]
) -> dict[str, Any]:
    """Return identifiers and kept columns as written, renamed if an output has their name."""
    names = [name for name in model.roles.id if name in table.frame]
    if wanted.keep:
        names += select_columns(wanted.keep, table.names, table.kinds, f"{table.source}, --keep")
    return {
        f"input_{name}" if name in computed else name: pd.array(table.written(name), "str")
        for name in names
    }


def _interval_columns(
    model: FittedModel, output: ModelOutput, matrix: Any, level: float
) -> dict[str, Any]:
    """Return a regression's `lower` and `upper`, or a classifier's `set` of plausible classes."""
    conformal = model.postprocessor.conformal
    if isinstance(conformal, ConformalIntervals):
        lower, upper = conformal.interval(output.predicted, matrix, level)
        if all(member.scaling.transform == "log" for member in model.members):
            # A log target is never negative.
            lower = np.maximum(lower, np.minimum(output.predicted, 0))
        return {"lower": model.target.floored(lower), "upper": upper}
    assert conformal is not None and output.probabilities is not None
    in_set = conformal.class_sets(output.probabilities, level)
    in_set[np.arange(len(in_set)), output.predicted] = True
    distinct, codes = np.unique(in_set, axis=0, return_inverse=True)
    labels = np.array(model.target.labels, object)
    texts = [SET_SEPARATOR.join(labels[mask]) for mask in distinct]
    return {"set": as_labels(texts, np.where(output.usable, codes.ravel(), -1))}
