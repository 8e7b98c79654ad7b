"""Charts of a regression's predictions: observed against predicted, and residuals."""

import numpy as np

from svmcli.explain import Evidence
from svmcli.explain.sections import MAX_POINTS
from svmcli.metrics import METRICS
from svmcli.report.charts import Axis, Chart, Plane, Series, shown


def observed(evidence: Evidence) -> Chart:
    predicted, truth, subtitle = _points(evidence)
    name = shown(evidence.model.target.name)
    ends = [min(predicted.min(), truth.min()), max(predicted.max(), truth.max())]
    marks = [Series(predicted, truth, "rows", "points", 0), Series(ends, ends, "perfect", "dashed")]
    plane = Plane(Axis(f"predicted {name}"), Axis(f"observed {name}"), marks, square=True)
    return Chart("Observed against predicted", subtitle, [plane])


def residuals(evidence: Evidence) -> Chart:
    predicted, truth, subtitle = _points(evidence)
    marks = [
        Series(predicted, truth - predicted, "rows", "points", 0),
        Series([predicted.min(), predicted.max()], [0, 0], "no error", "dashed"),
    ]
    x = Axis(f"predicted {shown(evidence.model.target.name)}")
    return Chart("Residuals", subtitle, [Plane(x, Axis("observed - predicted"), marks)])


def _points(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, str]:
    rows = evidence.assessment.predictions()
    subtitle = evidence.scored_rows
    scores = {name: float(METRICS[name](rows)) for name in ("rmse", "r2")}
    subtitle += "".join(f"; {name} {x:.4g}" for name, x in scores.items() if not np.isnan(x))
    if len(rows) > MAX_POINTS:
        random = np.random.default_rng(evidence.settings.seed)
        rows = rows.take(random.choice(len(rows), MAX_POINTS, replace=False))
        subtitle += f"; {MAX_POINTS} of them drawn"
    return rows.predicted, rows.truth, subtitle
