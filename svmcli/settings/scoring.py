"""Which metrics a fit reports, and whether its requirements hold."""

from collections.abc import Iterable, Mapping

from svmcli.errors import SvmError
from svmcli.metrics import METRICS, Metric, find_metric, parse_requirement, ranking_metric
from svmcli.settings.declared import Settings


class RequirementError(SvmError):
    """A `require` rule does not hold. `summary` has the figures that were judged.

    `table` has the candidates, if there was a search.
    """

    exit_status = 3
    summary: Mapping[str, object] = {}
    table: object = None


def metrics_of(settings: Settings) -> list[Metric]:
    """Return the ranking metric first, then the others that are named or required."""
    is_labelled_novelty = settings.task == "novelty" and settings.target is not None
    task = "classification" if is_labelled_novelty else settings.task or ""
    calibrated = settings.calibrated
    named = [find_metric(name, task, calibrated) for name in settings.metric]
    required = [parse_requirement(rule, task, calibrated).metric for rule in settings.require]
    metrics = [*(named or _default_metrics(settings, is_labelled_novelty)), *required]
    for metric in metrics:
        metric.require_setting(settings)
    return list({metric.name: metric for metric in metrics}.values())


def _default_metrics(settings: Settings, is_labelled_novelty: bool) -> list[Metric]:
    if is_labelled_novelty:
        return [METRICS["roc_auc"]]
    if settings.error_cost is not None:
        return [METRICS["error_cost"]]
    if settings.quantile is not None:
        return [METRICS["pinball"]]
    ranking = ranking_metric(settings.task or "", settings.class_weight)
    if ranking.name == "weighted_accuracy":  # It lies between these two, which are better known.
        return [ranking, METRICS["accuracy"], METRICS["balanced_accuracy"]]
    return [ranking]


def threshold_of(settings: Settings) -> float | Metric | None:
    """Return the threshold, or for `auto` the first metric that a threshold can change."""
    if settings.threshold is None and settings.error_cost is not None:
        # Calling a row positive costs fp (1 - p) on average, and calling it negative fn p.
        false_positive, false_negative = settings.error_cost
        return false_positive / (false_positive + false_negative)
    if not isinstance(settings.threshold, str):
        return settings.threshold
    of_labels = (metric for metric in metrics_of(settings) if metric.needs == "predicted")
    return next(of_labels, METRICS["balanced_accuracy"])


def check_requirements(rules: Iterable[str], scores: Mapping[str, float], where: str) -> None:
    """Raise `RequirementError` unless every rule holds for these scores."""
    requirements = [parse_requirement(rule) for rule in rules]
    failures = [each.failure(scores[each.metric.name]) for each in requirements]
    if any(failures):
        raise RequirementError("; ".join(filter(None, failures)), where)
