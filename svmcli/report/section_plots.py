"""Charts of a model in its columns' own units: the decision boundary and the regression curve."""

from collections.abc import Sequence

import numpy as np

from svmcli.explain import Evidence
from svmcli.explain.sections import Section, Slice, depths, section, tube_half_width
from svmcli.report.charts import Axis, Band, Chart, Plane, Regions, Series, shown


def boundary(evidence: Evidence, columns: str | Sequence[str] = (), held: Slice = ()) -> Chart:
    cut = section(evidence, 2, columns, held)
    target = evidence.model.target
    shape = (len(cut.grid[1]), len(cut.grid[0]))
    labels = [shown(each) for each in target.labels]
    codes = np.where(cut.forecast.usable, cut.forecast.predicted, -1).reshape(shape)
    depth, lead = (each.reshape(shape) for each in depths(evidence.model, cut.forecast))
    margins = lead if target.task == "classification" else None
    regions = Regions(cut.grid[0], cut.grid[1], codes, labels, depth, margins)
    x, y = cut.points
    points = [
        Series(x[rows], y[rows], label, "points", code)
        for code, label in enumerate(labels)
        if (rows := cut.outcomes == code).any()
    ]
    across, up = (
        Axis(shown(name), limits=(grid[0], grid[-1]))
        for name, grid in zip(cut.names, cut.grid, strict=True)
    )
    plane = Plane(across, up, [regions, *points, *_rings(cut, y)])
    return Chart("Decision boundary", _subtitle(cut), [plane])


def fit(evidence: Evidence, columns: str | Sequence[str] = (), held: Slice = ()) -> Chart:
    cut = section(evidence, 1, columns, held)
    half = tube_half_width(evidence)
    (grid,) = cut.grid
    curve = cut.forecast.predicted
    truth = cut.outcomes
    marks: list[Series | Band] = []
    if half:
        marks.append(Band(grid, curve - half, curve + half, f"epsilon tube (± {half:.3g})"))
    marks += [Series(cut.points[0], truth, "rows", "points", 0), *_rings(cut, truth)]
    marks.append(Series(grid, curve, "prediction", "line", 3))
    axes = Axis(shown(cut.names[0])), Axis(shown(evidence.model.target.name))
    return Chart("Regression curve", _subtitle(cut), [Plane(*axes, marks)])


def _rings(cut: Section, y: np.ndarray) -> list[Series]:
    rings = Series(cut.points[0][cut.support], y[cut.support], "support vectors", "rings")
    return [rings] if cut.support.any() else []


def _subtitle(cut: Section) -> str:
    held = f"; held at {shown(cut.held, 400)}" if cut.held else ""
    return f"{cut.sample}{held}"
