"""Chart what the columns do: importance, partial dependence, contributions and drift."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.explain import Evidence, dependence, drift, importance
from svmcli.explain.contributions import explained_quantity, shapley_values, single_row
from svmcli.explain.data_summary import value_text
from svmcli.explain.importance import leading_importance
from svmcli.report.marks import COLORS, Axis, Bars, ChartData, Plane, Series, display_name
from svmcli.report.score_plots import class_series
from svmcli.steps import Columns

# More bars or panels than these do not fit a page.
MAX_BARS = 25
DEFAULT_PANELS = 6
MAX_PANELS = 24
# More columns or rows than these crowd the plot. A local model takes longer over each row.
MAX_COLUMNS = 12
MAX_ROWS = 300
MAX_LOCAL_ROWS = 100
# Rows x columns. Wide tables get fewer rows, which bounds the time.
MAX_CELLS = 6000
MIN_ROWS = 20
# Half the height of a column's strip of points, where 1 is the distance between columns.
_JITTER = 0.3
# Characters of a name or a value on the vertical axis.
_MAX_LABEL = 24
# By `Series.group`.
_VALUE_GROUPS = {-1: "category or gap", 2: "middle value", 0: "low value", 3: "high value"}


def importance_chart(evidence: Evidence, columns: str | Sequence[str] = ()) -> ChartData:
    """Chart the permutation importance of the most important columns."""
    table = importance(evidence, columns) if columns else leading_importance(evidence)
    top = table.head(MAX_BARS)
    subtitle = table.attrs["rows"]
    if len(top) < len(table):
        subtitle += f"; the first {len(top)} of {len(evidence.predictors(columns))} columns"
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
        subtitle += "; the classes that vary most in color" * (len(ranges) > len(COLORS))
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


def contributions_chart(evidence: Evidence, row: int | None = None) -> ChartData:
    """Chart the contributions of the data row numbered `row`, or else those of all rows."""
    return _all_rows(evidence) if row is None else _one_row(evidence, row)


def _one_row(evidence: Evidence, row: int) -> ChartData:
    target = evidence.model.target
    sample = single_row(evidence, row)
    data = sample.columns
    (found,) = shapley_values(evidence, sample)
    (values,) = found.values
    names = list(data.kinds)
    order = np.argsort(-np.abs(values), kind="stable")
    heights = values[order[:MAX_COLUMNS]].tolist()
    ticks = []
    for name in (names[place] for place in order[:MAX_COLUMNS]):
        value = value_text(data, name, data.values([name]).item())
        ticks.append(f"{display_name(name, _MAX_LABEL)} = {display_name(value, _MAX_LABEL)}")
    if len(order) > MAX_COLUMNS:
        ticks.append(f"the other {len(order) - MAX_COLUMNS}")
        heights.append(values[order[MAX_COLUMNS:]].sum())
    quantity = explained_quantity(evidence.model)
    if found.classes is not None:
        quantity = "the lead of {} over {}".format(*(target.labels[c] for c in found.classes[0]))
    baseline = found.baseline.item()
    change = f"from a baseline of {baseline:.4g} to {baseline + values.sum():.4g}"
    x = Axis(f"contribution to {display_name(quantity, 80)}")
    bars = Bars(x, Axis("column", ticks=ticks), np.array(heights), None, "Shapley value")
    return ChartData(f"Contributions in row {row}", change, [bars])


def _all_rows(evidence: Evidence) -> ChartData:
    """Return a strip of points for each column, with the largest mean contribution on top."""
    names = list(evidence.model.inputs)
    most = MAX_LOCAL_ROWS if evidence.model.is_local else MAX_ROWS
    n_rows = max(MIN_ROWS, min(most, MAX_CELLS // len(names)))
    sample = evidence.at_most(n_rows, evidence.unlabelled_sample)
    values = np.concatenate([block.values for block in shapley_values(evidence, sample)]).T
    chosen = np.argsort(-np.abs(values).mean(axis=1), kind="stable")[:MAX_COLUMNS][::-1]
    x = values[chosen]
    jitter = np.random.default_rng(0).uniform(-_JITTER, _JITTER, x.shape)
    y = np.arange(len(chosen))[:, None] + jitter
    groups = np.array([_value_groups(sample.columns, names[place]) for place in chosen])
    marks = [
        Series(x[groups == group], y[groups == group], label, "points", group)
        for group, label in _VALUE_GROUPS.items()
        if (groups == group).any()
    ]
    subtitle = str(sample)
    if len(chosen) < len(names):
        subtitle += f"; the first {len(chosen)} of {len(names)} columns"
    x_axis = Axis(f"contribution to {display_name(explained_quantity(evidence.model), 80)}")
    y_axis = Axis("column", ticks=[display_name(names[place], _MAX_LABEL) for place in chosen])
    return ChartData("Contributions", subtitle, [Plane(x_axis, y_axis, marks)])


def _value_groups(data: Columns, name: str) -> np.ndarray:
    """Return each row's key in `_VALUE_GROUPS`, by the third of the column that it lies in."""
    (values,) = data.values([name])
    if name in data.categories or np.isnan(values).all():
        return np.full(len(values), -1)
    low, high = np.nanquantile(values, [1 / 3, 2 / 3])
    is_low = values < low if low == high else values <= low
    is_high = values > high if low == high else values >= high
    return np.select([np.isnan(values), is_low, is_high], [-1, 0, 3], 2)


def drift_chart(evidence: Evidence) -> ChartData:
    """Chart the drift of the columns that have moved most."""
    table = drift(evidence)
    top = table.head(MAX_BARS)
    subtitle = (
        f"{table.attrs['rows']}; {table['drifted'].sum()} of {len(table)} columns moved by more "
        f"than the limit of {table.attrs['limit']:.2g}"
    )
    y = Axis("column", ticks=[display_name(name) for name in top["feature"]])
    label = "largest change in a share of the rows"
    bars = Bars(Axis("drift"), y, top["drift"].to_numpy(), None, label)
    return ChartData("Drift since training", subtitle, [bars])
