"""Chart a model in its columns' own units: the decision boundary and the regression curve."""

from collections.abc import Sequence

import numpy as np

from svmcli.explain import Evidence
from svmcli.explain.grids import ResponseGrid, Slice, response_grid, tube
from svmcli.report.marks import Axis, Band, ChartData, Plane, Regions, Series, display_name

_MAX_HELD_CHARACTERS = 400


def boundary(evidence: Evidence, columns: str | Sequence[str] = (), held: Slice = ()) -> ChartData:
    """Chart the predicted regions and the margins over two columns, with the rows on top."""
    grid = response_grid(evidence, 2, columns, held)
    target = evidence.model.target
    labels = [display_name(label) for label in target.labels]
    has_margins = target.task == "classification" and not evidence.model.is_local
    margins = grid.lead if has_margins else None
    regions = Regions(grid.axes[0], grid.axes[1], grid.predicted, labels, grid.depth, margins)
    x, y = grid.points
    points = []
    for code in np.unique(grid.outcomes).tolist():
        rows = grid.outcomes == code
        points.append(Series(x[rows], y[rows], labels[code], "points", code))
    x_axis, y_axis = (
        Axis(display_name(name), limits=(values[0], values[-1]))
        for name, values in zip(grid.names, grid.axes, strict=True)
    )
    plane = Plane(x_axis, y_axis, [regions, *points, *_support_rings(grid, y)])
    return ChartData("Decision boundary", _subtitle(grid), [plane])


def fit(evidence: Evidence, columns: str | Sequence[str] = (), held: Slice = ()) -> ChartData:
    """Chart a regression's prediction and its epsilon tube along one column."""
    grid = response_grid(evidence, 1, columns, held)
    (x,) = grid.axes
    marks: list[Series | Band] = []
    edges = tube(evidence, grid)
    if edges is not None:
        low, high = edges
        label = "epsilon tube"
        if evidence.model.members[0].scaling.transform == "none":
            label += f" (± {np.nanmean(high - low) / 2:.3g})"
        marks.append(Band(x, low, high, label))
    marks.append(Series(grid.points[0], grid.outcomes, "rows", "points", 0))
    marks += _support_rings(grid, grid.outcomes)
    marks.append(Series(x, grid.predicted, "prediction", "line", 3))
    x_axis = Axis(display_name(grid.names[0]))
    y_axis = Axis(display_name(evidence.model.target.name))
    return ChartData("Regression curve", _subtitle(grid), [Plane(x_axis, y_axis, marks)])


def _support_rings(grid: ResponseGrid, y: np.ndarray) -> list[Series]:
    rows = grid.is_support
    return [Series(grid.points[0][rows], y[rows], "support vectors", "rings")] if rows.any() else []


def _subtitle(grid: ResponseGrid) -> str:
    held = f"; held at {display_name(grid.held, _MAX_HELD_CHARACTERS)}" if grid.held else ""
    return f"{grid.sample}{held}"
