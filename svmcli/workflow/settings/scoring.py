"""Which metrics a fit reports, and whether its requirements hold."""

from collections.abc import Iterable, Mapping

from svmcli.errors import SvmError
from svmcli.metrics import METRICS, Metric, find_metric, parse_requirement, ranking_metric
from svmcli.workflow.settings.declared import Settings


class RequirementError(SvmError):
    """A `require` rule does not hold. `summary` has the figures that were judged.

    `table` has the candidates, if there was a search.
    """

    summary: Mapping[str, object] = {}
    table: object = None


def metrics_of(settings: Settings) -> list[Metric]:
    """The ranking metric first, then the others that are named or required."""
    task = settings.task or ""
    calibrated = settings.calibrated
    named = [find_metric(name, task, calibrated) for name in settings.metric]
    required = [parse_requirement(rule, task, calibrated).metric for rule in settings.require]
    ranking = named or [ranking_metric(task, settings.weighs_classes)]
    return list({metric.name: metric for metric in [*ranking, *required]}.values())


def threshold_of(settings: Settings) -> float | Metric | None:
    """The given threshold, or for `auto` the first metric that a threshold can change."""
    if not isinstance(settings.threshold, str):
        return settings.threshold
    labelled = (metric for metric in metrics_of(settings) if metric.needs == "predicted")
    return next(labelled, METRICS["balanced_accuracy"])


def check_requirements(rules: Iterable[str], scores: Mapping[str, float], where: str) -> None:
    requirements = [parse_requirement(rule) for rule in rules]
    failures = [each.failure(scores[each.metric.name]) for each in requirements]
    if any(failures):
        raise RequirementError("; ".join(filter(None, failures)), where)
