"""A model with the rows that explain it: those of some data, or those that it stores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svmcli.control import Control
from svmcli.errors import SvmError, listed
from svmcli.files.selectors import select_columns
from svmcli.files.table import Table
from svmcli.metrics import Metric, find_metric, ranking_metric
from svmcli.steps import Columns
from svmcli.steps.inputs import SELECTOR_KINDS, conformed
from svmcli.workflow.data.sources import Source
from svmcli.workflow.fitted.evaluation import Assessment, assess
from svmcli.workflow.fitted.model import Model
from svmcli.workflow.fitted.selection import read_labelled
from svmcli.workflow.notes import counted, log_info
from svmcli.workflow.resources import control_for
from svmcli.workflow.settings.declared import USE_SETTINGS, read_options
from svmcli.workflow.settings.values import ROWS

_MAX_DECISIONS = 2**25
_ROW_NAMES = {"holdout": "held-out row", "train": "training row", "all": "row"}


@dataclass(frozen=True, eq=False)
class Sample:
    """Raw predictors and the truth of rows for which the model has a class and a prediction."""

    columns: Columns
    truth: np.ndarray
    name: str

    def __len__(self) -> int:
        return len(self.truth)

    def __str__(self) -> str:
        return _described(len(self), self.name)

    def take(self, rows: np.ndarray) -> "Sample":
        return replace(self, columns=self.columns.take(rows), truth=self.truth[rows])


def _described(count: int, name: str) -> str:
    """Such as `68 held-out rows`, for a selection's name."""
    return counted(count, _ROW_NAMES[name])


class Evidence:
    """Reads `data` once, however many tables and plots are made from it.

    rows: "all", "train" or "holdout", as in `svm evaluate`.
    options: settings: `metric`, `repeats`, `seed`, and those for reading and resources.
    """

    def __init__(
        self, model: Model, data: Source | None = None, rows: str | None = None, **options: Any
    ) -> None:
        self.model = model
        self.options = options
        self.settings = read_options(options, [*USE_SETTINGS, "metric", "repeats", "seed"])
        self.control: Control = control_for(self.settings)
        self.rows = None if rows is None else ROWS.read(rows)
        self.table = None if data is None else read_labelled([model], data, options)[0]
        self.importances: dict[tuple[str, ...], pd.DataFrame] = {}
        if data is None and self.rows == "all":
            raise SvmError("all rows means those of DATA", "--rows", "give DATA")

    @cached_property
    def assessment(self) -> Assessment:
        """The predictions that `svm evaluate` would score; failing those, the training rows'."""
        options = {name: value for name, value in self.options.items() if name != "metric"}
        if self.table is not None:
            return assess(self.model, self.table, self.rows, None, options)
        if self._stored_part(self.model.record.holdout is not None) == "holdout":
            return assess(self.model, options=options)
        return assess(self.model, self._stored("train"), "train", None, options)

    @property
    def scored_rows(self) -> str:
        """The rows of `assessment`, in words."""
        selection = self.assessment.selection
        partly = ", partly used in training" * (selection.flattering and selection.name == "all")
        return _described(len(self.assessment.scored.rows), selection.name) + partly

    @cached_property
    def judged(self) -> Sample:
        """Rows on which to measure the model: unseen ones, where there are some."""
        if self.table is not None:
            chosen = np.isin(self.table.rows, self.assessment.scored.rows)
            return self._sample(self.table.take(chosen), self.assessment.selection.name)
        part = self._stored_part("holdout" in self.model.record.samples)
        return self._sample(self._stored(part), part)

    @cached_property
    def shown(self) -> Sample:
        """Rows to draw or to average over: all of the data, or else training rows."""
        if self.rows is not None:
            return self.judged
        if self.table is not None:
            return self._sample(self.table, "all")
        return self._sample(self._stored("train"), "train")

    @property
    def own_metric(self) -> Metric:
        """The metric by which the model was ranked and scored."""
        config = self.model.record.config
        task = self.model.target.task
        if "metric" in config:
            return find_metric(config["metric"][0])
        return ranking_metric(task, "class_weight" in config)

    def at_most(self, count: int, sample: Sample) -> Sample:
        """A seeded draw, which is smaller still where the pairs of classes are very many."""
        count = max(1, min(count, _MAX_DECISIONS // len(self.model.machine.intercept)))
        if len(sample) <= count:
            return sample
        random = np.random.default_rng(self.settings.seed)
        return sample.take(np.sort(random.choice(len(sample), count, replace=False)))

    def predictors(self, patterns: str | Sequence[str]) -> list[str]:
        """The model's input columns that match, in the order asked; without patterns, all."""
        if self.model.machine.spec.kernel.name == "precomputed":
            what = "a precomputed kernel has no predictors to vary"
            raise SvmError(what, cure="see its rows with svm inspect --show support")
        names = list(self.model.recipe.inputs)
        if not patterns:
            return names
        kinds = [SELECTOR_KINDS[kind] for kind in self.model.recipe.inputs.values()]
        chosen = select_columns(patterns, names, kinds, "--columns")
        if not chosen:
            raise SvmError("no predictor matches", "--columns", f"choose from {listed(names)}")
        parts = patterns.split(",") if isinstance(patterns, str) else patterns
        order = {part.strip().casefold(): place for place, part in enumerate(parts)}
        return sorted(chosen, key=lambda name: order.get(name.casefold(), len(order)))

    def _stored_part(self, has_holdout: bool) -> str:
        return self.rows or ("holdout" if has_holdout else "train")

    def _stored(self, part: str) -> Table:
        table = self.model.sample(part)
        if table is None:
            raise SvmError(f"the model stores no {_ROW_NAMES[part]}s", cure="give DATA")
        return table

    def _sample(self, table: Table, name: str) -> Sample:
        target = self.model.target
        recipe = self.model.recipe
        columns = conformed(Columns.of(table), recipe.inputs)
        sample = Sample(columns, target.read(table)[1], name)
        kept = recipe.apply(columns, self.control).usable
        if target.task == "classification":
            kept = kept & (sample.truth < len(target.labels))
        if not kept.any():
            raise SvmError("no row has a prediction and a known class", table.source)
        if not kept.all():
            log_info(f"left out for a gap or an unknown class: {counted(int((~kept).sum()))}")
        return sample.take(kept)
