"""Chart a regression's predictions: observed against predicted, and residuals."""

import numpy as np

from svmcli.explain import Evidence
from svmcli.explain.grids import MAX_POINTS
from svmcli.metrics import METRICS
from svmcli.report.marks import Axis, ChartData, Plane, Series, display_name


def observed(evidence: Evidence) -> ChartData:
    """Chart the true values against the predictions."""
    predicted, truth, subtitle = _points(evidence)
    name = display_name(evidence.model.target.name)
    ends = [min(predicted.min(), truth.min()), max(predicted.max(), truth.max())]
    marks = [Series(predicted, truth, "rows", "points", 0), Series(ends, ends, "perfect", "dashed")]
    plane = Plane(Axis(f"predicted {name}"), Axis(f"observed {name}"), marks, square=True)
    return ChartData("Observed against predicted", subtitle, [plane])


def residuals(evidence: Evidence) -> ChartData:
    """Chart the errors against the predictions."""
    predicted, truth, subtitle = _points(evidence)
    marks = [
        Series(predicted, truth - predicted, "rows", "points", 0),
        Series([predicted.min(), predicted.max()], [0, 0], "no error", "dashed"),
    ]
    x = Axis(f"predicted {display_name(evidence.model.target.name)}")
    return ChartData("Residuals", subtitle, [Plane(x, Axis("observed - predicted"), marks)])


def _points(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, str]:
    """Return the predictions and true values to draw, and a subtitle with the scores."""
    rows = evidence.assessment.predictions()
    subtitle = evidence.scored_rows
    scores = {name: float(METRICS[name](rows)) for name in ("rmse", "r2")}
    subtitle += "".join(f"; {name} {x:.4g}" for name, x in scores.items() if not np.isnan(x))
    if len(rows) > MAX_POINTS:
        random = np.random.default_rng(evidence.settings.seed)
        rows = rows.take(random.choice(len(rows), MAX_POINTS, replace=False))
        subtitle += f"; {MAX_POINTS} of them drawn"
    return rows.predicted, rows.truth, subtitle
