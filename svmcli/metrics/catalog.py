"""The table of metrics. Help, config checks, searches and docs all read it."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from math import inf

import numpy as np

from svmcli.errors import SvmError, suggestion
from svmcli.metrics import classification, ranking, regression
from svmcli.metrics.predictions import Counts, Predictions


@dataclass(frozen=True)
class Metric:
    """One metric. Calling it gives an array with the leading axes of the predictions.

    direction: 1 if larger is better, -1 if smaller is, 0 if neither.
    needs: the field of `Predictions` that it reads: "predicted", "scores" or "probabilities".
    undefined: the reason when the value is NaN.
    setting: the setting that it needs, which is a field of `Predictions` too.
    by_default: whether it is reported when no metric is named.
    """

    name: str
    task: str
    direction: int
    function: Callable[[Predictions], np.ndarray]
    summary: str
    undefined: str = "no row has a prediction"
    needs: str = "predicted"
    bounds: tuple[float, float] = (0.0, 1.0)
    setting: str | None = None
    by_default: bool = True

    def require_setting(self, settings: object) -> None:
        """Refuse unless `settings`, or any object with the same attribute, has what this needs."""
        if self.setting is not None and getattr(settings, self.setting) is None:
            example = _SETTING_EXAMPLES[self.setting]
            raise SvmError(
                f"the metric {self.name} does not apply to this model", cure=f"fit with {example}"
            )

    def __call__(self, rows: Predictions) -> np.ndarray:
        self.require_setting(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            value = self.function(rows)
        return np.where(np.isfinite(value), value, np.nan)

    def __reduce__(self) -> tuple[Callable[[str], "Metric"], tuple[str]]:
        """Pickle the metric by name, since some functions are closures."""
        return find_metric, (self.name,)


_SETTING_EXAMPLES = {"error_cost": "--error-cost fp=1,fn=5", "quantile": "--quantile 0.9"}
_ONE_CLASS = "the rows hold only one class"
_NO_EVENT = "no row is of the positive class"
_TOO_LARGE = "the errors are too large to compute with"
_SIGNED = (-1.0, 1.0)
_UNBOUNDED = (0.0, inf)

# Rates of each class against the rest: (function, summary, when undefined).
RATES: dict[str, tuple[Callable[[Counts], np.ndarray], str, str]] = {
    "balanced_accuracy": (
        classification.class_balanced_accuracy,
        "mean of recall and specificity",
        _ONE_CLASS,
    ),
    "precision": (
        classification.precision,
        "share of predicted positives that are positive",
        "no row is predicted as the positive class",
    ),
    "recall": (classification.recall, "share of positives that are found", _NO_EVENT),
    "specificity": (
        classification.specificity,
        "share of negatives that are predicted negative",
        "every row is of the positive class",
    ),
    "npv": (
        classification.npv,
        "share of predicted negatives that are negative",
        "every row is predicted as the positive class",
    ),
    "j_index": (classification.j_index, "recall + specificity - 1", _ONE_CLASS),
    "f1": (
        classification.f1,
        "harmonic mean of precision and recall",
        "no row is of the positive class or predicted as it",
    ),
}

# Areas of each class against the rest, likewise.
AREAS: dict[str, tuple[Callable[[ranking.ThresholdSweep], np.ndarray], str, str]] = {
    "roc_auc": (ranking.roc_area, "area under the ROC curve", _ONE_CLASS),
    "pr_auc": (ranking.pr_area, "area under the precision-recall curve", _NO_EVENT),
    "average_precision": (ranking.average_precision, "mean precision at the positives", _NO_EVENT),
}

_CLASSES = "classification"
_NUMBERS = "regression"

# fmt: off
METRICS: dict[str, Metric] = {metric.name: metric for metric in [
    Metric("accuracy", _CLASSES, 1, classification.accuracy, "share of rows predicted rightly"),
    Metric("error", _CLASSES, -1, classification.error, "share of rows predicted wrongly"),
    Metric("kappa", _CLASSES, 1, classification.kappa, "Cohen's agreement beyond chance",
           "the rows and the predictions hold only one class", bounds=_SIGNED),
    Metric("mcc", _CLASSES, 1, classification.mcc, "Matthews' correlation",
           "the rows or the predictions hold only one class", bounds=_SIGNED),
    Metric("balanced_accuracy", _CLASSES, 1, classification.balanced_accuracy,
           "mean of the classes' recalls", _ONE_CLASS),
    Metric("weighted_accuracy", _CLASSES, 1, classification.weighted_accuracy,
           "accuracy, with the rarer of two classes counted as a fifth of the rows or more",
           by_default=False),
    *(Metric(name, _CLASSES, 1, classification.over_classes(rate), summary, undefined,
             bounds=_SIGNED if name == "j_index" else (0.0, 1.0))
      for name, (rate, summary, undefined) in RATES.items() if name != "balanced_accuracy"),
    *(Metric(name, _CLASSES, 1, ranking.over_classes(area, equal_classes=name == "roc_auc"),
             summary, undefined, needs="scores")
      for name, (area, summary, undefined) in AREAS.items()),
    Metric("lift", _CLASSES, 1, ranking.over_classes(ranking.lift),
           "how many times commoner positives are in the top tenth of the scores", _NO_EVENT,
           needs="scores", bounds=(0.0, 1 / ranking.LIFT_SHARE), by_default=False),
    Metric("error_cost", _CLASSES, -1, classification.error_cost,
           "mean cost of a row, at the prices of --error-cost", bounds=_UNBOUNDED,
           setting="error_cost"),
    Metric("log_loss", _CLASSES, -1, classification.log_loss,
           "mean negative log of the true class's probability",
           needs="probabilities", bounds=_UNBOUNDED),
    Metric("brier", _CLASSES, -1, classification.brier,
           "half the squared error of the probabilities", needs="probabilities"),
    Metric("rmse", _NUMBERS, -1, regression.rmse, "root mean squared error", _TOO_LARGE,
           bounds=_UNBOUNDED),
    Metric("mse", _NUMBERS, -1, regression.mse, "mean squared error",
           "the errors are too large or too small to square", bounds=_UNBOUNDED),
    Metric("mae", _NUMBERS, -1, regression.mae, "mean absolute error", _TOO_LARGE,
           bounds=_UNBOUNDED),
    Metric("mape", _NUMBERS, -1, regression.mape, "mean absolute error, in percent of the target",
           "the target is 0 in some rows", bounds=_UNBOUNDED),
    Metric("rmsle", _NUMBERS, -1, regression.rmsle, "rmse of ln(1 + value)",
           "a target or a prediction is -1 or less", bounds=_UNBOUNDED, by_default=False),
    Metric("r2", _NUMBERS, 1, regression.r2, "1 - SSE/SST", "the target is constant",
           bounds=(-inf, 1.0)),
    Metric("rsq", _NUMBERS, 1, regression.rsq, "squared correlation, or 0 if it is negative",
           "the target or the prediction is constant"),
    Metric("pinball", _NUMBERS, -1, regression.pinball, "mean quantile loss, at --quantile",
           _TOO_LARGE, bounds=_UNBOUNDED, setting="quantile"),
    Metric("coverage", _NUMBERS, 0, regression.coverage,
           "share of targets at or below the predicted quantile", setting="quantile"),
    Metric("outlier_share", "novelty", 0, lambda rows: rows.mean(rows.predicted.astype(float)),
           "share of rows flagged as outliers"),
]}
# fmt: on
# The names that R's yardstick and caret, and some other tools, have for these metrics.
ALIASES = {
    "sens": "recall",
    "sensitivity": "recall",
    "spec": "specificity",
    "f_meas": "f1",
    "kap": "kappa",
    "ppv": "precision",
    "mn_log_loss": "log_loss",
    "brier_class": "brier",
    "rsq_trad": "r2",
    "auc": "roc_auc",
    "auroc": "roc_auc",
    "roc": "roc_auc",
}


def metrics_for(task: str, probabilities: bool = False, settings: object = None) -> list[Metric]:
    """Return the metrics that are reported for a task when none is named.

    `settings` is any object with the attributes `error_cost` and `quantile`, such as a target.
    """
    return [
        metric
        for metric in METRICS.values()
        if metric.task == task
        and metric.by_default
        and (probabilities or metric.needs != "probabilities")
        and (metric.setting is None or getattr(settings, metric.setting, None) is not None)
    ]


def find_metric(name: str, task: str | None = None, probabilities: bool = True) -> Metric:
    """Return the metric of that name, if it suits the task and the lack of probabilities."""
    typed = name.strip().lower()
    metric = METRICS.get(ALIASES.get(typed, typed))
    if metric is None or task not in (None, metric.task):
        known = [other.name for other in METRICS.values() if task in (None, other.task)]
        if metric is None:
            aliases = [alias for alias, meant in ALIASES.items() if meant in known]
            close = get_close_matches(typed, known + aliases, n=1)
            nearest = ALIASES.get(close[0], close[0]) if close else typed
            raise SvmError(f"unknown metric '{name}'", cure=suggestion(nearest, known))
        raise SvmError(
            f"{metric.name} is a metric for {metric.task}, and the task is {task}",
            cure=suggestion("", known),
        )
    if metric.needs == "probabilities" and not probabilities:
        raise SvmError(f"{metric.name} needs probabilities", cure="fit with --probability")
    return metric


def ranking_metric(task: str, class_weight: object = None) -> Metric:
    """Return the metric that ranks candidates with this --class-weight if the user names none."""
    if task != "classification" or class_weight in (None, "none"):
        return metrics_for(task)[0]
    return METRICS["weighted_accuracy" if class_weight == "auto" else "balanced_accuracy"]
