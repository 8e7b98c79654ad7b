"""How good predictions are: metrics, their intervals, tidy tables and requirements."""

from svmcli.metrics.catalog import METRICS, Metric, find_metric, metrics_for, ranking_metric
from svmcli.metrics.intervals import Estimate, differences, estimates
from svmcli.metrics.predictions import Predictions, baseline
from svmcli.metrics.requirements import Requirement, Rule, parse_requirement, read_rule
from svmcli.metrics.selection_bias import corrected_scores
from svmcli.metrics.tables import (
    average_table,
    calibration_table,
    class_table,
    comparison_table,
    confusion_table,
    metric_table,
    pr_table,
    roc_table,
    segment_table,
)

__all__ = [
    "METRICS",
    "Estimate",
    "Metric",
    "Predictions",
    "Requirement",
    "Rule",
    "average_table",
    "baseline",
    "calibration_table",
    "class_table",
    "comparison_table",
    "confusion_table",
    "corrected_scores",
    "differences",
    "estimates",
    "find_metric",
    "metric_table",
    "metrics_for",
    "parse_requirement",
    "pr_table",
    "ranking_metric",
    "read_rule",
    "roc_table",
    "segment_table",
]
