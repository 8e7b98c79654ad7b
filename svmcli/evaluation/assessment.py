"""Make the tables of `svm evaluate`, and judge its requirements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svmcli import metrics
from svmcli.dataset.sources import Source
from svmcli.drift.comparison import drift_table, judge_drift, profile_of, split_rules
from svmcli.errors import SvmError, suggestion
from svmcli.evaluation.rows import Selection, holdout_rows, rows_of_data
from svmcli.files.selectors import find_column
from svmcli.metrics import Metric, Predictions, tables
from svmcli.metrics.requirements import Rule
from svmcli.model.output_columns import as_labels, output_columns
from svmcli.model.parts import FittedModel, ScoredRows
from svmcli.model.training_data import split_training_data
from svmcli.runtime.log import log_info
from svmcli.settings.declared import Settings, option_name, read_options, settings_in
from svmcli.settings.resources import control_for
from svmcli.settings.scoring import RequirementError, check_requirements, metrics_of

CLASS_TABLES: dict[str, Callable[[Predictions], pd.DataFrame]] = {
    "confusion": tables.confusion_table,
    "classes": tables.class_table,
    "averages": tables.average_table,
    "roc": tables.roc_table,
    "pr": tables.pr_table,
    "calibration": tables.calibration_table,
}
MAIN_METRICS = ("accuracy", "precision", "recall", "roc_auc", "rmse", "mae", "r2", "coverage")
TABLES = ("metrics", *CLASS_TABLES, "predictions")


@dataclass(frozen=True, eq=False)
class Assessment:
    """A model's output for some rows, and that of any models that it is compared with."""

    models: list[FittedModel]
    selection: Selection
    settings: Settings
    drift_rules: Sequence[Rule] = ()

    @property
    def scored(self) -> ScoredRows:
        """The rows with the first model's output."""
        return self.selection.scored[0]

    def predictions(self, index: int = 0) -> Predictions:
        """Return a model's predictions in the codes of `selection.target`.

        That target may have more classes than the model. Those get no probability.
        """
        own = self.models[index].target
        target = self.selection.target
        scored = self.scored
        output = self.selection.scored[index].output
        if own.labels == target.labels:
            return output.predictions(target, scored.truth, groups=scored.groups)
        rows = output.predictions(own, scored.truth)
        codes = np.array([target.code(label, "--against") for label in own.labels])

        def for_all_classes(values: np.ndarray | None, absent: float) -> np.ndarray | None:
            if values is None:
                return None
            wide = np.full((len(values), len(target.labels)), absent)
            wide[:, codes] = values
            return wide

        scores = for_all_classes(rows.scores, -np.inf)
        probabilities = for_all_classes(rows.probabilities, 0.0)
        predicted = codes[rows.predicted]
        return target.predictions(scored.truth, predicted, scores, probabilities, scored.groups)

    def baseline(self, rows: Predictions) -> Predictions | None:
        """Predict `rows` by the commonest class or the mean of training; None without labels."""
        if rows.task == "novelty":
            return None
        prior = self.models[0].metadata.prior
        if isinstance(prior, np.ndarray):
            prior = np.pad(prior, (0, rows.n_classes - len(prior)))
        return metrics.baseline(rows, prior)

    def table(self, show: str = "metrics", by: str | None = None) -> pd.DataFrame:
        """Return one of `TABLES`. `by` names a column for whose values to give the metrics."""
        task = self.selection.target.scored_as
        if show not in TABLES:
            raise SvmError(f"there is no table {show}", "--show", suggestion(show, TABLES))
        if by is not None and (show != "metrics" or len(self.models) > 1):
            other = "--against" if show == "metrics" else f"--show {show}"
            raise SvmError(f"this does not apply with {other}", "--by", "leave one of them out")
        if show == "metrics":
            table = self._metric_table(by) if len(self.models) == 1 else self._comparison_table()
            return table.assign(rows=self.selection.name)
        if self.settings.metric or len(self.models) > 1:
            option = "--metric" if self.settings.metric else "--against"
            raise SvmError(f"this does not apply to --show {show}", option, "leave it out")
        if show == "predictions":
            return self._prediction_table()
        if task != "classification":
            cure = "use metrics or predictions"
            raise SvmError(f"a {task} model has no {show} table", "--show", cure)
        return CLASS_TABLES[show](self.predictions())

    def with_main_metrics(self) -> "Assessment":
        """Unless metrics were named, keep the model's own, the required and the best known."""
        if self.settings.metric:
            return self
        model = self.models[0]
        usable = chosen_metrics(self.settings, self.models)
        kept = [metric for metric in metrics_of(model.settings) if metric in usable]
        kept += _required_metrics(self.settings, model) if len(self.models) == 1 else []
        kept += [metric for metric in usable if metric.name in MAIN_METRICS]
        names = tuple(dict.fromkeys(metric.name for metric in kept))
        return replace(self, settings=replace(self.settings, metric=names))

    def check(self) -> None:
        """Raise `RequirementError` unless every rule holds, on figures that may be trusted."""
        failures = self._drift_failures()
        try:
            self._check_metrics()
        except RequirementError as error:
            raise RequirementError(
                "; ".join([error.what, *failures]), error.where, error.cure
            ) from None
        if failures:
            raise RequirementError("; ".join(failures), f"{self.selection.name} rows")

    def _drift_failures(self) -> list[str]:
        rows = self.selection.table
        if not self.drift_rules or rows is None:
            return []
        model = self.models[0]
        table = drift_table(model, profile_of(model, "--require"), rows, control_for(self.settings))
        return judge_drift(table, len(rows), self.drift_rules)

    def _check_metrics(self) -> None:
        if not self.settings.require:
            return
        if self.selection.flattering:
            what = "a requirement does not pass on training figures"
            raise RequirementError(what, cure="give new data, or insist with --rows train")
        if not self.models[0].converged:
            raise RequirementError("no requirement is met, since the solver did not converge")
        rows = self.predictions()
        required = _required_metrics(self.settings, self.models[0])
        scores = {metric.name: float(metric(rows)) for metric in required}
        check_requirements(self.settings.require, scores, f"{self.selection.name} rows")

    def _metric_table(self, by: str | None) -> pd.DataFrame:
        rows = self.predictions()
        chosen = chosen_metrics(self.settings, self.models)
        baseline = self.baseline(rows)
        if by is None:
            table, notes = tables.metric_table(rows, chosen, baseline)
        else:
            table, notes = tables.segment_table(rows, chosen, self._segments(by), baseline)
        log_info(*notes)
        return table

    def _segments(self, typed_name: str) -> pd.Series:
        """Return a column of the scored rows. The holdout's is read from the training data."""
        table = self.selection.table
        if table is None:
            table = split_training_data(self.models[0])["holdout"]
        name = find_column(typed_name, table.names, f"{table.source}, --by")
        column = table.column(name).rename(name)
        if column.dtype.kind != "O" or column.nunique() <= tables.MAX_NUMBER_SEGMENTS:
            return column
        # A column that the model does not use was read as text, but may hold numbers to cut up.
        numbers = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
        is_numeric = numbers.count() == column.count() and name not in self.models[0].inputs
        return numbers if is_numeric and name != self.models[0].roles.group else column

    def _comparison_table(self) -> pd.DataFrame:
        """Compare the first model with each other one, which is named if there are several."""
        rows = self.predictions()
        chosen = chosen_metrics(self.settings, self.models)
        parts = []
        for index, other in enumerate(self.models[1:], start=1):
            table, notes = tables.comparison_table(rows, self.predictions(index), chosen)
            log_info(*notes)
            if len(self.models) > 2:
                table = table.assign(against_model=other.path or str(index))
            parts.append(table)
        log_info("estimate, lower and upper are the model's score less that of --against")
        return pd.concat(parts, ignore_index=True)

    def _prediction_table(self) -> pd.DataFrame:
        scored = self.scored
        target = self.selection.target
        columns: dict[str, Any] = {"row": scored.rows + 1}
        if target.scored_as == "classification":
            columns["truth"] = as_labels(target.labels, scored.truth)
        elif target.task == "regression":
            columns["truth"] = scored.truth
        columns |= output_columns(self.models[0].target, scored.output, proba=True, decision=True)
        if target.task == "regression":
            columns["residual"] = scored.truth - scored.output.predicted
        return pd.DataFrame(columns)


def chosen_metrics(settings: Settings, models: Sequence[FittedModel]) -> list[Metric]:
    """Return the metrics that the settings name, or else all that every model can be scored by."""
    target = models[0].target
    task = target.scored_as
    calibrated = all(model.calibrated for model in models)
    named = [metrics.find_metric(name, task, calibrated) for name in settings.metric]
    for metric in named:
        metric.require_setting(target)
    usual = metrics.metrics_for(task, calibrated, target)
    own = [metric for metric in metrics_of(models[0].settings) if metric not in usual]
    return named or usual + [each for each in own if calibrated or each.needs != "probabilities"]


def _required_metrics(settings: Settings, model: FittedModel) -> list[Metric]:
    task = model.target.scored_as
    rules = [metrics.parse_requirement(rule, task, model.calibrated) for rule in settings.require]
    return [rule.metric for rule in rules]


def assess(
    model: FittedModel,
    data: Source | None = None,
    rows: str | None = None,
    against: Sequence[FittedModel] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Assessment:
    """Score `model`, and those in `against`, on `rows` of the data or on the stored holdout.

    options: the settings `metric` and `require`, and those for reading and resources. With data,
        a requirement may also name a figure of the drift table.
    """
    models = [model, *(against or ())]
    options = dict(options or {})
    drift_rules, metric_rules = split_rules(options.pop("require", None))
    if metric_rules:
        options["require"] = [str(rule) for rule in metric_rules]
    settings = read_options(options)
    targets = dict.fromkeys(f"{each.target.name} ({each.target.task})" for each in models)
    if len(targets) > 1:
        raise SvmError(f"the models predict {' and '.join(targets)}", cure="compare like ones")
    # A mistake in either is refused before the work.
    chosen_metrics(settings, models)
    _required_metrics(settings, model)
    if data is not None:
        return Assessment(models, rows_of_data(models, data, rows, options), settings, drift_rules)
    if drift_rules:
        raise SvmError("drift is measured on new rows", "--require", "give DATA")
    for name in settings.changed():
        if name in settings_in("Reading"):
            raise SvmError(f"{name} does not apply without DATA", option_name(name), "leave it out")
    return Assessment(models, holdout_rows(models, rows), settings)
