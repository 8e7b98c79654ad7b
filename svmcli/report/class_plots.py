"""Chart a classifier's predictions: confusion, ROC, precision-recall and calibration."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.explain import Evidence
from svmcli.report.marks import COLOURS, Axis, ChartData, Heat, Plane, Series, display_name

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
    if len(kept) > len(COLOURS):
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
    curves = _curves(evidence, table, "roc_auc")
    x = Axis("false positive rate (1 - specificity)", limits=_UNIT_LIMITS)
    y = Axis("true positive rate (sensitivity)", limits=_UNIT_LIMITS)
    marks = [Series([0, 1], [0, 1], "chance", "dashed"), *curves]
    return ChartData("ROC curve", _subtitle(evidence), [Plane(x, y, marks, square=True)])


def pr(evidence: Evidence) -> ChartData:
    """Chart precision against recall for the positive class, or for each class."""
    table = evidence.assessment.table("pr")
    rows = evidence.assessment.predictions()
    marks = _curves(evidence, table.assign(x=table["recall"], y=table["precision"]), "pr_auc")
    if rows.positive is not None:
        rate = np.mean(rows.truth == rows.positive)
        marks.insert(0, Series([0, 1], [rate, rate], "chance", "dashed"))
    axes = Axis("recall", limits=_UNIT_LIMITS), Axis("precision", limits=_UNIT_LIMITS)
    return ChartData(
        "Precision-recall curve", _subtitle(evidence), [Plane(*axes, marks, square=True)]
    )


def calibration(evidence: Evidence) -> ChartData:
    """Chart the observed share of a class against its predicted probability."""
    table = _without_negative_class(evidence, evidence.assessment.table("calibration"))
    if len(evidence.assessment.selection.target.labels) > len(COLOURS):
        pooled = _pooled(table)
        marks = [Series(pooled["x"], pooled["y"], "all classes together", "joined", 0)]
    else:
        curves = table.groupby("class", sort=False).apply(_pooled).reset_index("class")
        marks = class_series(evidence, curves, {}, "joined")
    axes = (
        Axis("predicted probability", limits=_UNIT_LIMITS),
        Axis("observed share", limits=_UNIT_LIMITS),
    )
    plane = Plane(*axes, [Series([0, 1], [0, 1], "perfect", "dashed"), *marks], square=True)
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
    worst = ", the worst in colour" if count > len(COLOURS) else ""
    if evidence.assessment.predictions().positive is not None:
        return rows
    return f"{rows}; each class against the rest{worst}"


def _without_negative_class(evidence: Evidence, table: pd.DataFrame) -> pd.DataFrame:
    """Drop the lines of the negative one of two classes, whose curve is a mirror image."""
    positive = evidence.assessment.predictions().positive
    if positive is None:
        return table
    return table[table["class"] == evidence.assessment.selection.target.labels[positive]]


def _curves(evidence: Evidence, table: pd.DataFrame, area: str) -> list[Series]:
    areas = evidence.assessment.table("classes").set_index("class")[area].dropna()
    table = _without_negative_class(evidence, table[table["class"].isin(areas.index)])
    if table.empty:
        raise SvmError("these rows hold too few classes for a curve", cure="give other DATA")
    names = {label: f"{display_name(label)} (area {value:.3f})" for label, value in areas.items()}
    return class_series(evidence, table, (-areas).to_dict(), "line", names)


def class_series(
    evidence: Evidence,
    table: pd.DataFrame,
    interest: Mapping[str, float],
    style: Literal["line", "points", "joined"],
    names: Mapping[str, str] | None = None,
) -> list[Series]:
    """Return a series of `x` and `y` for each `class` of the table.

    With more classes than colours, those of less `interest` are grey.
    """
    parts = dict(list(table.groupby("class", sort=False)))
    names = names or {label: display_name(label) for label in parts}
    labels = evidence.model.target.labels
    groups = {label: code for code, label in enumerate(dict.fromkeys([*labels, *parts]))}
    if len(groups) > len(COLOURS):
        leading = sorted(interest, key=lambda label: -interest[label])[: len(COLOURS) - 1]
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
