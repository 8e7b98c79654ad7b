"""Chart what the columns do: importance and partial dependence."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.explain import Evidence, dependence, importance
from svmcli.report.class_plots import class_series
from svmcli.report.marks import COLOURS, Axis, Bars, ChartData, Plane, Series, display_name

# More bars or panels than these do not fit a page.
MAX_BARS = 25
DEFAULT_PANELS = 6
MAX_PANELS = 24


def importance_chart(evidence: Evidence, columns: str | Sequence[str] = ()) -> ChartData:
    """Chart the permutation importance of the most important columns."""
    table = importance(evidence, columns)
    top = table.head(MAX_BARS)
    subtitle = table.attrs["rows"]
    if len(top) < len(table):
        subtitle += f"; the first {len(top)} of {len(table)} columns"
    if not top["importance"].any():
        subtitle += "; all are 0, so the order is no ranking"
    bars = Bars(
        Axis(f"{table.attrs['measure']} when shuffled"),
        Axis("column", ticks=[display_name(name) for name in top["feature"]]),
        top["importance"].to_numpy(),
        top["std_err"].to_numpy(),
        "mean over shuffles ± standard error",
    )
    return ChartData("Permutation importance", subtitle, [bars])


def dependence_chart(evidence: Evidence, columns: str | Sequence[str] = ()) -> ChartData:
    """Chart the partial dependence on each column in a panel of its own."""
    count = len(evidence.predictors(columns))
    if columns and count > MAX_PANELS:
        what = f"a plot holds up to {MAX_PANELS} columns, not {count}"
        raise SvmError(what, "--columns", "name fewer, or use svm inspect --show dependence")
    table = dependence(evidence, columns, DEFAULT_PANELS)
    low = table["dependence"].min()
    high = table["dependence"].max()
    padding = 0.05 * ((high - low) or abs(high) or 1)
    y = Axis(display_name(table.attrs["measure"], 80), limits=(low - padding, high + padding))
    subtitle = f"over {table.attrs['rows']}"
    ranges = {}
    if "class" in table:
        by_curve = table.groupby(["class", "feature"])["dependence"]
        ranges = (by_curve.max() - by_curve.min()).groupby("class").max().to_dict()
        subtitle += "; the classes that vary most in colour" * (len(ranges) > len(COLOURS))
    parts = table.groupby("feature", sort=False)
    panels = [_dependence_panel(evidence, str(name), part, y, ranges) for name, part in parts]
    return ChartData("Partial dependence", subtitle, panels)


def _dependence_panel(
    evidence: Evidence, name: str, part: pd.DataFrame, y: Axis, ranges: dict[str, float]
) -> Plane:
    codes, levels = pd.factorize(part["level"])
    part = part.assign(x=np.where(codes < 0, part["value"], codes), y=part["dependence"])
    style: Literal["points", "joined"] = "points" if len(levels) else "joined"
    if ranges:
        marks = class_series(evidence, part, ranges, style)
    else:
        marks = [Series(part["x"], part["y"], "the model", style, 0)]
    ticks = [display_name(level, 30) for level in levels]
    whole = bool((part["x"] % 1 == 0).all())
    return Plane(Axis(display_name(name), ticks=ticks, whole=whole), y, marks)
