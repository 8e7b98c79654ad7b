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
class Requirement:
    """A bound that a metric must meet."""

    metric: Metric
    comparison: str
    bound: float

    def __str__(self) -> str:
        return f"{self.metric.name}{self.comparison}{self.bound:.15g}"

    def failure(self, value: float) -> str | None:
        """Return why `value` fails, or None if it passes. An undefined value never passes."""
        if math.isnan(value):
            return f"{self} is not met: {self.metric.name} is undefined"
        # A mean of folds that is 0.9 on paper may come out a rounding error to either side.
        judged = self.bound if math.isclose(value, self.bound, rel_tol=1e-14) else value
        if _COMPARISONS[self.comparison](judged, self.bound):
            return None
        shown = f"{judged:.6g}"
        if float(shown) == self.bound:
            shown = f"{judged:.15g}"
        return f"{self} is not met: {self.metric.name} is {shown}"


def parse_requirement(
    text: str, task: str | None = None, probabilities: bool = True
) -> Requirement:
    """Read `METRIC COMPARISON NUMBER`; `task` and `probabilities` are as in `find_metric`."""
    match = _FORM.fullmatch(text.strip())
    if match is None:
        raise SvmError(
            f"cannot read the requirement '{text}'",
            "--require",
            "give a metric, one of >= <= > <, and a number, in quotes: 'roc_auc>=0.9'",
        )
    return Requirement(find_metric(match[1], task, probabilities), match[2], float(match[3]))
