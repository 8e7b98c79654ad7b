"""Charts of what the columns do: importance and partial dependence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.explain import Evidence, dependence, importance
from svmcli.report.charts import COLOURS, Axis, Bars, Chart, Plane, Series, shown
from svmcli.report.class_plots import class_series

MAX_BARS = 25
USUAL_PANELS = 6
MAX_PANELS = 24


def importance_chart(evidence: Evidence, columns: str | Sequence[str] = ()) -> Chart:
    table = importance(evidence, columns)
    top = table.head(MAX_BARS)
    subtitle = table.attrs["rows"]
    if len(top) < len(table):
        subtitle += f"; the first {len(top)} of {len(table)} columns"
    bars = Bars(
        Axis(f"{table.attrs['measure']} when shuffled"),
        Axis("column", ticks=[shown(name) for name in top["feature"]]),
        top["importance"].to_numpy(),
        top["std_err"].to_numpy(),
        "mean over shuffles ± standard error",
    )
    return Chart("Permutation importance", subtitle, [bars])


def dependence_chart(evidence: Evidence, columns: str | Sequence[str] = ()) -> Chart:
    if columns and (count := len(evidence.predictors(columns))) > MAX_PANELS:
        what = f"a plot holds up to {MAX_PANELS} columns, not {count}"
        raise SvmError(what, "--columns", "name fewer, or use svm inspect --show dependence")
    table = dependence(evidence, columns, USUAL_PANELS)
    low = table["dependence"].min()
    high = table["dependence"].max()
    padding = 0.05 * ((high - low) or abs(high) or 1)
    y = Axis(shown(table.attrs["measure"], 80), limits=(low - padding, high + padding))
    subtitle = f"over {table.attrs['rows']}"
    swings = {}
    if "class" in table:
        by_curve = table.groupby(["class", "feature"])["dependence"]
        swings = (by_curve.max() - by_curve.min()).groupby("class").max().to_dict()
        subtitle += "; the classes that vary most in colour" * (len(swings) > len(COLOURS))
    parts = table.groupby("feature", sort=False)
    panels = [_dependence_panel(evidence, str(name), part, y, swings) for name, part in parts]
    return Chart("Partial dependence", subtitle, panels)


def _dependence_panel(
    evidence: Evidence, name: str, part: pd.DataFrame, y: Axis, swings: dict[str, float]
) -> Plane:
    codes, levels = pd.factorize(part["level"])
    part = part.assign(x=np.where(codes < 0, part["value"], codes), y=part["dependence"])
    if swings:
        marks = class_series(evidence, part, swings, "points" if len(levels) else "joined")
    else:
        marks = [
            Series(part["x"], part["y"], "the model", "points" if len(levels) else "joined", 0)
        ]
    ticks = [shown(level, 30) for level in levels]
    whole = bool((part["x"] % 1 == 0).all())
    return Plane(Axis(shown(name), ticks=ticks, whole=whole), y, marks)
