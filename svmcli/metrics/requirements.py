"""Release gates such as `roc_auc>=0.9`."""

import math
import operator
import re
from dataclasses import dataclass

from svmcli.errors import SvmError
from svmcli.metrics.catalog import Metric, find_metric

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FORM = re.compile(r"(\w+)\s*([<>]=?)\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)")


@dataclass(frozen=True)
class Rule:
    """A bound that a named figure must meet."""

    name: str
    comparison: str
    bound: float

    def __str__(self) -> str:
        return f"{self.name}{self.comparison}{self.bound:.15g}"

    def failure(self, value: float) -> str | None:
        """Return why `value` fails, or None if it passes. An undefined value never passes."""
        if math.isnan(value):
            return f"{self} is not met: {self.name} is undefined"
        # A mean of folds that is 0.9 on paper may come out a rounding error to either side.
        judged = self.bound if math.isclose(value, self.bound, rel_tol=1e-14) else value
        if _COMPARISONS[self.comparison](judged, self.bound):
            return None
        shown = f"{judged:.6g}"
        if float(shown) == self.bound:
            shown = f"{judged:.15g}"
        return f"{self} is not met: {self.name} is {shown}"


@dataclass(frozen=True)
class Requirement(Rule):
    """A rule whose figure is a metric."""

    metric: Metric


def parse_requirement(
    text: str, task: str | None = None, probabilities: bool = True
) -> Requirement:
    """Read a rule on a metric. `task` and `probabilities` are as in `find_metric`."""
    rule = read_rule(text)
    metric = find_metric(rule.name, task, probabilities)
    return Requirement(metric.name, rule.comparison, rule.bound, metric)


def read_rule(text: str) -> Rule:
    """Read `NAME COMPARISON NUMBER`."""
    match = _FORM.fullmatch(text.strip())
    if match is None:
        raise SvmError(
            f"cannot read the requirement '{text}'",
            "--require",
            "give a metric, one of >= <= > <, and a number, in quotes: 'roc_auc>=0.9'",
        )
    return Rule(match[1], match[2], float(match[3]))
