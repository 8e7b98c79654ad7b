"""Chart how well a model predicts: its errors, and a classifier's curves."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.explain import Evidence
from svmcli.explain.grids import MAX_POINTS
from svmcli.metrics import METRICS
from svmcli.report.marks import COLORS, Axis, ChartData, Heat, Plane, Series, display_name

# More cells than this on a side cannot be read.
MAX_CONFUSED_CLASSES = 40
# A share among fewer rows is only noise.
MIN_ROWS_IN_BIN = 10
_UNIT_LIMITS = (-0.02, 1.02)


def confusion(evidence: Evidence) -> ChartData:
    """Chart the counts of true against predicted classes."""
    labels = np.array(evidence.assessment.selection.target.labels, object)
    counts = evidence.assessment.table("confusion")["count"].to_numpy().reshape(len(labels), -1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    kept = np.sort(np.argsort(-errors, kind="stable")[:MAX_CONFUSED_CLASSES])
    subtitle = evidence.scored_rows
    cells = np.ix_(kept, kept)
    if len(kept) < len(labels):
        subtitle += f"; the {len(kept)} most confused of {len(labels)} classes"
    texts = counts[cells].astype(str)
    if len(kept) > len(COLORS):
        texts[counts[cells] == 0] = ""
    ticks = [display_name(label) for label in labels[kept]]
    name = display_name(evidence.model.target.name)
    axes = Axis(f"predicted {name}", ticks=ticks), Axis(f"true {name}", ticks=ticks)
    heat = Heat(*axes, shares[cells], texts, "share of the true class", limits=(0, 1))
    return ChartData("Confusion matrix", subtitle, [heat])


def roc(evidence: Evidence) -> ChartData:
    """Chart the ROC curve of the positive class, or of each class against the rest."""
    table = evidence.assessment.table("roc")
    table = table.assign(x=1 - table["specificity"], y=table["sensitivity"])
    marks = [_diagonal("chance"), *_curves(evidence, table, "roc_auc")]
    plane = _unit_square(
        "false positive rate (1 - specificity)", "true positive rate (sensitivity)", marks
    )
    return ChartData("ROC curve", _subtitle(evidence), [plane])


def pr(evidence: Evidence) -> ChartData:
    """Chart precision against recall for the positive class, or for each class."""
    table = evidence.assessment.table("pr")
    rows = evidence.assessment.predictions()
    marks = _curves(evidence, table.assign(x=table["recall"], y=table["precision"]), "pr_auc")
    if rows.positive is not None:
        rate = np.mean(rows.truth == rows.positive)
        marks.insert(0, Series([0, 1], [rate, rate], "chance", "dashed"))
    plane = _unit_square("recall", "precision", marks)
    return ChartData("Precision-recall curve", _subtitle(evidence), [plane])


def gains(evidence: Evidence) -> ChartData:
    """Chart the share of a class that is found against the share of rows taken, likeliest first."""
    table = evidence.assessment.table("roc")
    sizes = evidence.assessment.table("classes").set_index("class")["n"]
    rate = table["class"].map(sizes / sizes.sum())
    taken = rate * table["sensitivity"] + (1 - rate) * (1 - table["specificity"])
    table = table.assign(x=taken, y=table["sensitivity"])
    marks = [_diagonal("chance"), *_curves(evidence, table, "roc_auc", show_area=False)]
    plane = _unit_square("share of rows, highest score first", "share of the class found", marks)
    return ChartData("Gains", _subtitle(evidence), [plane])


def _unit_square(x: str, y: str, marks: list[Series]) -> Plane:
    return Plane(Axis(x, limits=_UNIT_LIMITS), Axis(y, limits=_UNIT_LIMITS), marks, square=True)


def _diagonal(label: str) -> Series:
    return Series([0, 1], [0, 1], label, "dashed")


def calibration(evidence: Evidence) -> ChartData:
    """Chart the observed share of a class against its predicted probability."""
    table = _without_negative_class(evidence, evidence.assessment.table("calibration"))
    if len(evidence.assessment.selection.target.labels) > len(COLORS):
        pooled = _pooled(table)
        marks = [Series(pooled["x"], pooled["y"], "all classes together", "joined", 0)]
    else:
        curves = table.groupby("class", sort=False).apply(_pooled).reset_index("class")
        marks = class_series(evidence, curves, {}, "joined")
    plane = _unit_square("predicted probability", "observed share", [_diagonal("perfect"), *marks])
    subtitle = f"{evidence.scored_rows}; tenths, joined to hold {MIN_ROWS_IN_BIN} rows or more"
    return ChartData("Calibration", subtitle, [plane])


def _pooled(bins: pd.DataFrame) -> pd.DataFrame:
    """Join neighbouring bins until each has enough rows, and return their `x` and `y`."""
    sums = bins[["predicted", "observed"]].mul(bins["n"], axis=0).assign(n=bins["n"])
    sums = sums.groupby(bins["bin_lower"]).sum()
    groups = []
    group = 0
    in_group = 0
    left = sums["n"].sum()
    for size in sums["n"]:
        if min(in_group, left) >= MIN_ROWS_IN_BIN:
            group += 1
            in_group = 0
        groups.append(group)
        in_group += size
        left -= size
    sums = sums.groupby(np.array(groups)).sum()
    return pd.DataFrame({"x": sums["predicted"] / sums["n"], "y": sums["observed"] / sums["n"]})


def _subtitle(evidence: Evidence) -> str:
    count = len(evidence.assessment.selection.target.labels)
    rows = evidence.scored_rows
    worst = ", the worst in color" if count > len(COLORS) else ""
    if evidence.assessment.predictions().positive is not None:
        return rows
    return f"{rows}; each class against the rest{worst}"


def _without_negative_class(evidence: Evidence, table: pd.DataFrame) -> pd.DataFrame:
    """Drop the lines of the negative one of two classes, whose curve is a mirror image."""
    positive = evidence.assessment.predictions().positive
    if positive is None:
        return table
    return table[table["class"] == evidence.assessment.selection.target.labels[positive]]


def _curves(
    evidence: Evidence, table: pd.DataFrame, area: str, show_area: bool = True
) -> list[Series]:
    areas = evidence.assessment.table("classes").set_index("class")[area].dropna()
    table = _without_negative_class(evidence, table[table["class"].isin(areas.index)])
    if table.empty:
        raise SvmError("these rows hold too few classes for a curve", cure="give other DATA")
    names = {label: f"{display_name(label)} (area {value:.3f})" for label, value in areas.items()}
    return class_series(evidence, table, (-areas).to_dict(), "line", names if show_area else None)


def class_series(
    evidence: Evidence,
    table: pd.DataFrame,
    interest: Mapping[str, float],
    style: Literal["line", "points", "joined"],
    names: Mapping[str, str] | None = None,
) -> list[Series]:
    """Return a series of `x` and `y` for each `class` of the table.

    With more classes than colors, those of less `interest` are grey.
    """
    parts = dict(list(table.groupby("class", sort=False)))
    names = names or {label: display_name(label) for label in parts}
    labels = evidence.model.target.labels
    groups = {label: code for code, label in enumerate(dict.fromkeys([*labels, *parts]))}
    if len(groups) > len(COLORS):
        leading = sorted(interest, key=lambda label: -interest[label])[: len(COLORS) - 1]
        groups = {label: place for place, label in enumerate(leading)}
    rest = [
        Series(part["x"], part["y"], "other classes", "line" if style == "joined" else style, -1)
        for label, part in parts.items()
        if label not in groups
    ]
    return rest + [
        Series(parts[label]["x"], parts[label]["y"], names[label], style, group)
        for label, group in groups.items()
        if label in parts
    ]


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
