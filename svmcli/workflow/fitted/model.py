"""A fitted model: columns, recipe, SVM and decision rule, with the record of how it was made."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.files.options import ALWAYS_COLUMNS, Format, Hints
from svmcli.files.table import Table
from svmcli.steps import Columns, Recipe
from svmcli.steps.columns import SPARSE
from svmcli.svm import FittedSVM
from svmcli.workflow.data.roles import Roles
from svmcli.workflow.data.sources import Source, is_path
from svmcli.workflow.data.targets import Target, require_room_to_decide
from svmcli.workflow.fitted.deciding import ModelOutput, Postprocessor
from svmcli.workflow.fitted.snapshots import restore_frame, restore_table
from svmcli.workflow.notes import log_info
from svmcli.workflow.settings.declared import USE_SETTINGS, Settings, read_options


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows with their truth and their forecast. `rows` count the file's data rows from 0."""

    rows: np.ndarray
    hashes: np.ndarray
    truth: np.ndarray
    forecast: ModelOutput

    def take(self, rows: np.ndarray) -> "Scored":
        return Scored(
            self.rows[rows], self.hashes[rows], self.truth[rows], self.forecast.take(rows)
        )


@dataclass(frozen=True, eq=False)
class FitMetadata:
    """How a model was made.

    config: the settings that differ from their defaults, as a config file holds them.
    figures: the summary's measured entries: rows, training error, holdout and fold scores.
    support_rows: each support vector's data row in the file, from 0.
    hashes: those of the training rows, sorted.
    rounded_hashes: the same with rounded numbers, which `evaluate` prefers if they are there.
    prior: the training rows' class sizes, or their mean target, for the trivial baseline.
    weights: with row weights, those of the "support" vectors and the totals of the "classes".
    holdout: as it was scored; after `refit_all`, by the model before it.
    samples: snapshots of some "train" and "holdout" rows; see `Model.sample`.
    tuning: a snapshot of the search's table, and whatever else the search wants kept in `search`.
    """

    config: dict[str, Any]
    figures: dict[str, Any]
    support_rows: np.ndarray
    hashes: np.ndarray
    prior: np.ndarray | float
    weights: dict[str, np.ndarray] | None = None
    holdout: Scored | None = None
    samples: dict[str, Any] = field(default_factory=dict)
    tuning: dict[str, Any] | None = None
    search: dict[str, Any] = field(default_factory=dict)
    rounded_hashes: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """formats: how the predictors and the target were typed in training.

    centre, scale: a regression's prediction is the machine's decision x scale + centre.
    """

    roles: Roles
    formats: dict[str, Format]
    recipe: Recipe
    machine: FittedSVM
    centre: float
    scale: float
    rule: Postprocessor
    record: FitMetadata

    @property
    def target(self) -> Target:
        return self.rule.target

    @property
    def converged(self) -> bool:
        return bool(self.record.figures["converged"])

    @cached_property
    def settings(self) -> Settings:
        from svmcli.workflow.settings.config import configure

        return configure(self.record.config).settings

    def forecast(
        self, table: Table | Columns, control: Control | None = None
    ) -> tuple[ModelOutput, list[str]]:
        """One forecast for each row, and the recipe's notes."""
        control = control or Control()
        require_room_to_decide(self.target, len(table))
        prepared = self.recipe.apply(table, control)
        pairs = len(self.machine.intercept)
        usable = np.flatnonzero(prepared.usable)
        decision = np.full((len(prepared.usable), pairs), np.nan)
        if len(usable):
            matrix = prepared.matrix if prepared.usable.all() else prepared.matrix[usable]
            with np.errstate(over="ignore", invalid="ignore"):
                decision[usable] = self.machine.decision(matrix, control) * self.scale + self.centre
        decision[~np.isfinite(decision).all(axis=1)] = np.nan
        return self.rule.apply(decision), prepared.notes

    def reading(
        self, data: Source, options: Mapping[str, Any], with_target: bool = False
    ) -> tuple[Settings, Hints]:
        """How to read new data: each column as it was in training."""
        if is_path(data) and self.record.config.get("no_header") and "no_header" not in options:
            log_info(
                "the data is read with --no-header, as in training: each column in the same place"
            )
            options = {**options, "no_header": True}
        name = self.target.name
        formats = {key: form for key, form in self.formats.items() if with_target or key != name}
        expected = [*self.roles.id, *([name] if name else [])]
        sparse = [name for name, kind in self.recipe.inputs.items() if kind == SPARSE]
        if len(sparse) <= ALWAYS_COLUMNS:  # few enough to come as a dense table too
            formats |= {name: {"kind": "number"} for name in sparse}
        return read_options(options), Hints(expected, formats=formats, sparse=bool(sparse))

    def predict(
        self,
        data: Source,
        proba: bool = False,
        decision: bool = False,
        interval: float | None = None,
        keep: str | Sequence[str] = (),
        **options: Any,
    ) -> pd.DataFrame:
        """The table of `svm predict`, one row for each of the data's and with a frame's index."""
        from svmcli.workflow.fitted.prediction import Wanted, predict_chunks

        read_options(options, USE_SETTINGS)
        wanted = Wanted.read(proba, decision, interval, keep)
        table = pd.concat(predict_chunks(self, data, wanted, options), ignore_index=True)
        return table.set_axis(data.index) if isinstance(data, pd.DataFrame) else table

    def evaluate(
        self,
        data: Source | None = None,
        show: str = "metrics",
        rows: str | None = None,
        against: "Model | str | os.PathLike[str] | None" = None,
        **options: Any,
    ) -> pd.DataFrame:
        """A table of `svm evaluate`. Raises `RequirementError` if a rule in `require` fails."""
        from svmcli.workflow.fitted.evaluation import assess
        from svmcli.workflow.fitted.storage import as_model

        read_options(options, [*USE_SETTINGS, "metric", "require"])
        other = None if against is None else as_model(against)
        assessment = assess(self, data, rows, other, options)
        table = assessment.table(show)
        assessment.check()
        return table

    def summary(self) -> dict[str, Any]:
        from svmcli.workflow.fitted.summary import summarize

        return summarize(self)

    def sample(self, part: str) -> Table | None:
        """The stored "train" or "holdout" rows: raw predictors and the target, as labels if so."""
        state = self.record.samples.get(part)
        return None if state is None else restore_table(state, f"the model's {part} rows")

    def tuning(self) -> pd.DataFrame:
        if self.record.tuning is None:
            raise SvmError("the model has no tuning table", cure="make it with svm tune")
        return restore_frame(self.record.tuning)

    def noting(self, **record: Any) -> "Model":
        """The same model with these fields of its record replaced."""
        return replace(self, record=replace(self.record, **record))

    def save(self, path: str | os.PathLike[str], inputs: Iterable[str | None] = ()) -> None:
        """Write atomically. An earlier model is replaced, and no other kind of file."""
        from svmcli.workflow.fitted.storage import save

        save(self, os.fspath(path), inputs)
