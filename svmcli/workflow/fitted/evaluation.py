"""Scores and tables for a model, on its holdout or on the rows of data that it has not seen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svmcli import metrics
from svmcli.errors import SvmError, suggestion
from svmcli.metrics import Metric, Predictions
from svmcli.workflow.data.sources import Source
from svmcli.workflow.fitted.model import Model, Scored
from svmcli.workflow.fitted.prediction import Wanted, as_labels, forecast_columns
from svmcli.workflow.fitted.selection import Selection, holdout_rows, rows_of_data
from svmcli.workflow.notes import log_info
from svmcli.workflow.settings.declared import Settings, option_name, read_options, settings_in
from svmcli.workflow.settings.scoring import RequirementError, check_requirements

CLASS_TABLES: dict[str, Callable[[Predictions], pd.DataFrame]] = {
    "confusion": metrics.confusion_table,
    "classes": metrics.class_table,
    "averages": metrics.average_table,
    "roc": metrics.roc_table,
    "pr": metrics.pr_table,
    "calibration": metrics.calibration_table,
}
TABLES = ("metrics", *CLASS_TABLES, "predictions")


@dataclass(frozen=True, eq=False)
class Assessment:
    """One model's forecasts, or two to compare, for the same rows."""

    models: list[Model]
    selection: Selection
    settings: Settings

    @property
    def scored(self) -> Scored:
        return self.selection.scored[0]

    def predictions(self, which: int = 0) -> Predictions:
        """A model's predictions, coded as in `selection.target`, which may have more classes."""
        own = self.models[which].target
        target = self.selection.target
        rows = self.selection.scored[which].forecast.against(own, self.scored.truth)
        if own.labels == target.labels:
            return replace(rows, positive=target.positive)
        codes = np.array([target.code(label, "--against") for label in own.labels])

        def widened(values: np.ndarray | None, absent: float) -> np.ndarray | None:
            if values is None:
                return None
            wide = np.full((len(values), len(target.labels)), absent)
            wide[:, codes] = values
            return wide

        scores = widened(rows.scores, -np.inf)
        chances = widened(rows.probabilities, 0.0)
        predicted = codes[rows.predicted]
        return Predictions(
            target.task, rows.truth, predicted, target.labels, target.positive, scores, chances
        )

    def table(self, show: str = "metrics") -> pd.DataFrame:
        task = self.selection.target.task
        if show not in TABLES:
            raise SvmError(f"there is no table {show}", "--show", suggestion(show, TABLES))
        if show == "metrics":
            return self._metric_table()
        if self.settings.metric or len(self.models) > 1:
            option = "--metric" if self.settings.metric else "--against"
            raise SvmError(f"this does not apply to --show {show}", option, "leave it out")
        if show == "predictions":
            return self._prediction_table()
        if task != "classification":
            cure = "use metrics or predictions"
            raise SvmError(f"a {task} model has no {show} table", "--show", cure)
        return CLASS_TABLES[show](self.predictions())

    def check(self) -> None:
        """Raises `RequirementError` unless every rule holds, on figures that may be trusted."""
        if not self.settings.require:
            return
        required = _required(self.settings, self.models[0])
        rows = self.predictions()
        if self.selection.flattering:
            what = "a requirement does not pass on training figures"
            raise RequirementError(what, cure="give new data, or insist with --rows train")
        scores = {metric.name: float(metric(rows)) for metric in required}
        check_requirements(self.settings.require, scores, f"{self.selection.name} rows")

    def _metric_table(self) -> pd.DataFrame:
        rows = self.predictions()
        model = self.models[0]
        chosen = _chosen(self.settings, self.models)
        if len(self.models) > 1:
            table, notes = metrics.comparison_table(rows, self.predictions(1), chosen)
            notes.append("estimate, lower and upper are the model's score less that of --against")
        else:
            prior = model.record.prior
            if isinstance(prior, np.ndarray):
                prior = np.pad(prior, (0, rows.n_classes - len(prior)))
            trivial = None if rows.task == "novelty" else metrics.baseline(rows, prior)
            table, notes = metrics.metric_table(rows, chosen, trivial)
        log_info(*notes)
        return table.assign(rows=self.selection.name)

    def _prediction_table(self) -> pd.DataFrame:
        scored = self.scored
        target = self.selection.target
        columns: dict[str, Any] = {"row": scored.rows + 1}
        if target.task == "classification":
            columns["truth"] = as_labels(target.labels, scored.truth)
        elif target.task == "regression":
            columns["truth"] = scored.truth
        wanted = Wanted(proba=True, decision=True)
        columns |= forecast_columns(self.models[0], scored.forecast, wanted)
        if target.task == "regression":
            columns["residual"] = scored.truth - scored.forecast.predicted
        return pd.DataFrame(columns)


def _chosen(settings: Settings, models: list[Model]) -> list[Metric]:
    task = models[0].target.task
    calibrated = all(model.rule.calibration is not None for model in models)
    named = [metrics.find_metric(name, task, calibrated) for name in settings.metric]
    return named or metrics.metrics_for(task, calibrated)


def _required(settings: Settings, model: Model) -> list[Metric]:
    task = model.target.task
    calibrated = model.rule.calibration is not None
    return [metrics.parse_requirement(rule, task, calibrated).metric for rule in settings.require]


def assess(
    model: Model,
    data: Source | None = None,
    rows: str | None = None,
    against: Model | None = None,
    options: Mapping[str, Any] | None = None,
) -> Assessment:
    """`options` are settings: `metric`, `require`, and those for reading and resources."""
    models = [model] if against is None else [model, against]
    settings = read_options(options or {})
    if against and (against.target.task, against.target.name) != (
        model.target.task,
        model.target.name,
    ):
        tasks = (f"{each.target.name} ({each.target.task})" for each in models)
        raise SvmError(f"the models predict {' and '.join(tasks)}", "--against", "give like ones")
    _chosen(settings, models)
    _required(settings, model)
    if data is None:
        for name in (name for name in settings.changed() if name in settings_in("Reading")):
            raise SvmError(f"{name} does not apply without DATA", option_name(name), "leave it out")
        return Assessment(models, holdout_rows(models, rows), settings)
    return Assessment(models, rows_of_data(models, data, rows, options or {}), settings)
