"""Make the table of `svm predict`, one chunk of input at a time."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from svmcli.calibration.conformal import ConformalIntervals
from svmcli.dataset.sources import Source, open_chunks
from svmcli.errors import SvmError
from svmcli.files.selectors import find_column, fold, select_columns
from svmcli.files.table import Table
from svmcli.kernels.expansion import Precision, rows_for_numpy
from svmcli.model.output_columns import as_labels, output_columns
from svmcli.model.parts import FittedModel, matrix_rows, recipe_notes
from svmcli.model.postprocessing import MAX_BLOCK_DECISIONS, ModelOutput
from svmcli.runtime.control import Control
from svmcli.runtime.log import counted, log_info, log_warning
from svmcli.settings.resources import control_for
from svmcli.settings.values import COLUMNS
from svmcli.steps import Columns
from svmcli.steps.engine.recipe import FeatureMatrix
from svmcli.values import ValueType, choice, count, read_names, share

MAX_NOTES = 50  # distinct notes of one run, so that an endless stream cannot flood the terminal
MAX_REASONS = 1000  # far more than anyone reads; inspect --show contributions gives all
MAX_TOP = 10**9
SET_SEPARATOR = "|"
_OPTION_OF_OUTPUT = {
    "prob": "--proba",
    "decision": "--decision",
    "lower": "--interval",
    "upper": "--interval",
    "reason": "--reasons",
}
ON_ERROR = choice("stop", "continue")


def _read_column_pairs(value: Any) -> tuple[tuple[str, str], ...]:
    """Read `a,new=old`, a list of such items, or a mapping from new names to old ones."""
    if isinstance(value, Mapping):
        pairs = [(str(new), str(old)) for new, old in value.items()]
    else:
        parts = [item.split("=", 1) for item in read_names(value)]
        pairs = [(own[0].strip(), own[-1].strip()) for own in parts]
    if not pairs or not all(map(all, pairs)):
        raise SvmError("needs names such as Id,SalePrice=prediction")
    for name, times in Counter(new for new, _ in pairs).items():
        if times > 1:
            raise SvmError(f"{name} is given twice", cure="keep one")
    return tuple(pairs)


_COLUMN_PAIRS = ValueType(_read_column_pairs, "COLUMNS")


@dataclass(frozen=True)
class PredictOptions:
    """The columns and the rows of the table. None of these options changes a prediction.

    interval: the level of a regression's limits, or of a classifier's set of classes.
    keep: selectors of the input columns to copy.
    reasons: how many of the columns that moved a row's result most to name.
    columns: pairs of a name to write and the output or input column that it takes.
    top: how many of the highest rows to give, in place of all.
    continues: a row that cannot be read gets an `error`, and does not end the run.
    """

    proba: bool = False
    decision: bool = False
    interval: float | None = None
    keep: tuple[str, ...] = ()
    reasons: int | None = None
    familiar: bool = False
    columns: tuple[tuple[str, str], ...] = ()
    top: int | None = None
    continues: bool = False

    @classmethod
    def read(
        cls,
        proba: bool = False,
        decision: bool = False,
        interval: Any = None,
        keep: Any = None,
        reasons: Any = None,
        familiar: bool = False,
        columns: Any = None,
        top: Any = None,
        on_error: str | None = None,
    ) -> "PredictOptions":
        """Check options as they were typed on a command line, or as Python values."""
        return cls(
            proba=proba,
            decision=decision,
            interval=None if interval is None else share().check(interval, "--interval"),
            keep=() if keep is None else COLUMNS.read(keep),
            reasons=None if reasons is None else count(1, MAX_REASONS).check(reasons, "--reasons"),
            familiar=familiar,
            columns=() if columns is None else _COLUMN_PAIRS.check(columns, "--columns"),
            top=None if top is None else count(1, MAX_TOP).check(top, "--top"),
            continues=ON_ERROR.check(on_error or "stop", "--on-error") == "continue",
        )

    @property
    def adds_columns(self) -> bool:
        return any(
            [self.proba, self.decision, self.interval, self.keep, self.reasons, self.familiar]
        )

    def check(self, model: FittedModel) -> None:
        """Refuse what this model cannot give."""
        task = model.target.task
        if self.proba and not model.calibrated:
            cure = "fit it with --probability" if task == "classification" else "leave it out"
            raise SvmError(f"this {task} model has no probabilities", "--proba", cure)
        if self.decision and task == "regression":
            raise SvmError("a regression has no decision values", "--decision", "leave it out")
        if self.top and len(model.target.labels) > 2:
            cure = "add --proba, and sort by the class that you want"
            raise SvmError("three or more classes have no one order", "--top", cure)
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
    model: FittedModel,
    data: Source,
    wanted: PredictOptions,
    options: Mapping[str, Any],
    typed_labels: bool = False,
) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """Yield row numbers (from 0) and their output columns, in order and in constant memory.

    options: the settings for reading and resources.
    typed_labels: give classes in the type that they had in a DataFrame, and not as text.
    """
    wanted.check(model)
    settings, hints = model.reading(data, options)
    piped = isinstance(data, str | os.PathLike) and (data == "-" or not os.path.isfile(data))
    tables = open_chunks(data, settings, replace(hints, keep_bad_rows=True, piped=piped))
    run = _Run(model, wanted, control_for(settings), typed_labels)
    blocks = _blocks(tables if wanted.continues else _until_bad_row(tables), model, wanted)
    results: Iterator[_Result] = (run.predict(table, numpy_rows) for table, numpy_rows in blocks)
    if wanted.top:
        results = iter([reduce(partial(_highest, wanted.top), results)])
    for rows, columns, _ in results:
        yield rows, columns
    if run.n_empty:
        log_warning(f"the prediction is empty for {counted(run.n_empty)}")


def _until_bad_row(tables: Iterator[Table]) -> Iterator[Table]:
    """Yield the rows before the first that could not be read, and then raise its error."""
    for table in tables:
        if table.errors:
            first = min(table.errors)
            if first > table.rows[0]:
                yield replace(table.take(table.rows < first), errors={})
            raise table.errors[first]
        yield table


class _Result(NamedTuple):
    """The output for some rows. `scores` ranks them for --top."""

    rows: np.ndarray
    columns: dict[str, Any]
    scores: np.ndarray


def _best_rows(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the places of the highest scores that are not NaN. Of equal ones, the first lead."""
    return np.argsort(-scores, kind="stable")[: min(count, np.count_nonzero(~np.isnan(scores)))]


def _highest(count: int, first: _Result, second: _Result) -> _Result:
    """Return the best rows of two results, the best first."""
    scores = np.concatenate([first.scores, second.scores])
    best = _best_rows(scores, count)
    joined = pd.concat([pd.DataFrame(first.columns), pd.DataFrame(second.columns)]).take(best)
    columns = {name: column.array for name, column in joined.items()}
    return _Result(np.concatenate([first.rows, second.rows])[best], columns, scores[best])


@dataclass
class _Run:
    """What the blocks of one input share.

    sources: for each column to write, whether it is an input, and its name there or in the output.
    """

    model: FittedModel
    wanted: PredictOptions
    control: Control
    typed_labels: bool
    sources: dict[str, tuple[bool, str]] | None = None
    logged: set[str] = field(default_factory=set)
    n_empty: int = 0

    def predict(self, table: Table, numpy_rows: int) -> _Result:
        """Return the output for a block, or with --top for its best rows."""
        model = self.model
        wanted = self.wanted
        data = Columns.of(table)
        if table.errors:
            data = data.noting([], np.isin(table.rows, list(table.errors)))
        features = model.feature_matrices(data, self.control)
        output = self._output(features, numpy_rows)
        self._log(table, recipe_notes(features))
        self.n_empty += len(table) - int(output.usable.sum())
        scores = _scores(model, output) if wanted.top else np.empty(0)
        if wanted.top:
            best = _best_rows(scores, wanted.top)
            scores = scores[best]
            table = table.take(best)
            data = data.take(best)
            output = output.take(best)
            features = matrix_rows(features, best)
        columns = output_columns(
            model.target, output, wanted.proba, wanted.decision, self.typed_labels
        )
        if wanted.interval is not None:
            columns |= _interval_columns(model, output, data, features[0].matrix, wanted.interval)
        if wanted.reasons or wanted.familiar:
            columns |= self._explanations(data)
        if wanted.continues:
            errors = map((table.errors or {}).get, table.rows.tolist())
            columns["error"] = pd.array([error and str(error) for error in errors], "str")
        if self.sources is None:
            self.sources = _column_sources(model, table, wanted, list(columns))
        written = {
            name: _copied(table, source) if is_input else columns[source]
            for name, (is_input, source) in self.sources.items()
        }
        return _Result(table.rows, written, scores)

    def _output(self, features: list[FeatureMatrix], numpy_rows: int) -> ModelOutput:
        n_rows = len(features[0].usable)
        compiled: Precision = "float64" if self.wanted.decision or self.wanted.top else "sign"
        parts: list[tuple[list[FeatureMatrix], Precision]]
        if 0 < numpy_rows < n_rows:
            parts = [
                (matrix_rows(features, slice(numpy_rows)), "auto"),
                (matrix_rows(features, slice(numpy_rows, None)), compiled),
            ]
        else:
            parts = [(features, compiled if numpy_rows < n_rows else "auto")]
        output_of = partial(self.model.output_of, control=self.control, pairs=self.wanted.decision)
        return ModelOutput.concatenate([output_of(part, precision=how) for part, how in parts])

    def _explanations(self, data: Columns) -> dict[str, Any]:
        """Return `familiar` and the reasons, as far as they are wanted."""
        from svmcli.drift.comparison import familiar
        from svmcli.explain.reasons import reason_columns

        columns: dict[str, Any] = {}
        if self.wanted.familiar:
            columns["familiar"] = familiar(self.model, self._profile, data, self.control)
        if count := self.wanted.reasons:
            columns |= reason_columns(self.model, self._profile, data, count, self.control)
        return columns

    @cached_property
    def _profile(self) -> Any:
        from svmcli.drift.comparison import profile_of

        return profile_of(self.model, "--reasons" if self.wanted.reasons else "--familiar")

    def _log(self, table: Table, notes: list[str]) -> None:
        """Log what the reader and the recipes say about a block, each text once."""
        if len(table) and table.rows[0]:
            notes = [f"rows {table.rows[0] + 1} to {table.rows[-1] + 1}: {note}" for note in notes]
        errors = [str(error) for _, error in sorted((table.errors or {}).items())[:MAX_NOTES]]
        for log, texts in ((log_warning, table.warnings + errors + notes), (log_info, table.notes)):
            for note in texts:
                if note not in self.logged and len(self.logged) < MAX_NOTES:
                    self.logged.add(note)
                    log(note)


def _scores(model: FittedModel, output: ModelOutput) -> np.ndarray:
    """Return how high each row is: its number, or how likely it is positive or an outlier."""
    target = model.target
    if output.probabilities is not None:
        return output.probabilities[:, target.positive]
    if target.task == "regression" or output.decision is None:
        return output.predicted
    return output.decision[:, 0] * (-1 if target.task == "novelty" else target.sign)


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


def _column_sources(
    model: FittedModel, table: Table, wanted: PredictOptions, outputs: list[str]
) -> dict[str, tuple[bool, str]]:
    """Return `_Run.sources`. An input that has the name of an output is called `input_NAME`."""
    inputs = dict.fromkeys(table.names, "text")
    if wanted.keep:
        inputs = dict(zip(table.names, table.kinds, strict=True))
    if table.errors and len(table.errors) == len(table):  # A bad line of JSON shows no keys.
        asked = [
            *model.roles.id,
            *re.findall(r"(?:^|,)([\w .]+)(?=,|$)", ",".join(wanted.keep)),
            *dict(wanted.columns).values(),
        ]
        known = set(map(fold, [*inputs, *outputs]))
        inputs |= {name: "text" for name in asked if fold(name) not in known}
    copied = list(inputs) if wanted.columns else [name for name in model.roles.id if name in inputs]
    if wanted.keep:
        where = f"{table.source}, --keep"
        copied += select_columns(wanted.keep, list(inputs), list(inputs.values()), where)
    sources = {f"input_{name}" if name in outputs else name: (True, name) for name in copied}
    sources |= {name: (False, name) for name in outputs}
    if not wanted.columns:
        return sources
    for _, old in wanted.columns:
        option = _OPTION_OF_OUTPUT.get(old.partition("_")[0])
        if option and fold(old) not in map(fold, sources):
            raise SvmError(f"there is no column {old}", "--columns", f"{option} adds such columns")
    return {
        new: sources[find_column(old, list(sources), "--columns")] for new, old in wanted.columns
    }


def _copied(table: Table, name: str) -> Any:
    """Return an input column as it was written. Rows of JSON may lack it."""
    if name not in table.arrays and name not in table.sparse_names:
        return pd.array([None] * len(table), "str")
    cells = table.written(name)
    return cells.categories.array.take(cells.codes, allow_fill=True)


def _interval_columns(
    model: FittedModel, output: ModelOutput, data: Columns, matrix: Any, level: float
) -> dict[str, Any]:
    """Return a regression's `lower` and `upper`, or a classifier's `set` of plausible classes."""
    conformal = model.postprocessor.conformal
    if isinstance(conformal, ConformalIntervals):
        time = model.roles.time
        times = data.values([time])[0] if time and time in data.number_names else np.nan
        lower, upper = conformal.interval(output.predicted, matrix, level, times)
        if all(member.scaling.transform == "log" for member in model.members):
            # A log target is never negative.
            lower = np.maximum(lower, np.minimum(output.predicted, 0))
        return {"lower": model.target.floored(lower), "upper": upper}
    assert conformal is not None
    assert output.probabilities is not None
    in_set = conformal.class_sets(output.probabilities, level)
    in_set[np.arange(len(in_set)), output.predicted] = True
    distinct, codes = np.unique(in_set, axis=0, return_inverse=True)
    labels = np.array(model.target.labels, object)
    texts = [SET_SEPARATOR.join(labels[mask]) for mask in distinct]
    return {"set": as_labels(texts, np.where(output.usable, codes.ravel(), -1))}
