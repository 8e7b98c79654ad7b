"""How good predictions are: metrics, their intervals, tidy tables and requirements."""

from svmcli.metrics.catalog import METRICS, Metric, find_metric, metrics_for, ranking_metric
from svmcli.metrics.intervals import Estimate, differences, estimates
from svmcli.metrics.predictions import Predictions, baseline
from svmcli.metrics.requirements import Requirement, Rule, parse_requirement, read_rule
from svmcli.metrics.selection_bias import corrected_scores

__all__ = [
    "METRICS",
    "Estimate",
    "Metric",
    "Predictions",
    "Requirement",
    "Rule",
    "baseline",
    "corrected_scores",
    "differences",
    "estimates",
    "find_metric",
    "metrics_for",
    "parse_requirement",
    "ranking_metric",
    "read_rule",
]
