"""Draw charts with matplotlib, as PNG, SVG and PDF."""

import io
import textwrap
import warnings
from math import ceil
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.colors import Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from matplotlib.transforms import offset_copy

from svmcli.report.marks import (
    COLORS,
    INK,
    Axis,
    Band,
    Bars,
    ChartData,
    Heat,
    Panel,
    Plane,
    Regions,
    Series,
    color,
)
from svmcli.runtime.log import log_info

# Without dates, the same chart gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    "png": {"Software": None},
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None},
}
_STYLE = {
    "text.parse_math": False,
    "svg.hashsalt": "svmcli",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 10,
    "text.color": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.wspace": 0.06,
    "figure.constrained_layout.hspace": 0.07,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "legend.fontsize": 9,
}
DOTS_PER_INCH = 160
_LEGEND_ROWS = 20
# Handles by label and by whatever else sets them apart, since a class may bear any name.
Entries = dict[tuple[str, Any], Any]

_MARKERS = "os^DvPX<>ph"
_DASHES = ("-", (0, (5, 1)), (0, (1, 1)), (0, (4, 1, 1, 1)))
_LETTERS_PER_INCH = 12
# The strength of a region's color, pale enough for points to show on it.
_TINT = 0.2
# Characters after which an axis label wraps.
_LABEL_LENGTH = 44


def image_bytes(chart: ChartData, format: str) -> bytes:
    """Return the chart as the content of a "png", "svg" or "pdf" file."""
    image = io.BytesIO()
    with (
        matplotlib.style.context(["default", _STYLE]),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        _figure(chart).savefig(
            image,
            format=format,
            dpi=DOTS_PER_INCH,
            metadata=_METADATA[format],
            bbox_inches="tight",
            pad_inches=0.15,
        )
    if format != "svg" and any("missing from font" in str(each.message) for each in caught):
        log_info("the font lacks some characters of the names; an .svg file shows them")
    return image.getvalue()


def _figure(chart: ChartData) -> Any:
    """Return the figure. Titles and legend hang outside it, and saving grows it around them."""
    count = len(chart.panels)
    columns = 2 if count == 4 else min(count, 3)
    rows = ceil(count / columns)
    sizes = [_size(panel, count > 1) for panel in chart.panels]
    width = columns * max(w for w, _ in sizes)
    height = rows * max(h for _, h in sizes)
    figure = Figure((width, height), layout="constrained")
    entries: Entries = {}
    for place, panel in enumerate(chart.panels, 1):
        entries |= _draw(figure.add_subplot(rows, columns, place), panel)
    lines = textwrap.wrap(chart.subtitle, int(14 * width))
    for text, rise, size, weight in (
        ("\n".join(lines), 5, 9, "normal"),
        (chart.title, 10 + 11.5 * len(lines), 13, "bold"),
    ):
        above = offset_copy(figure.transFigure, figure, y=rise, units="points")
        figure.text(0.01, 1, text, transform=above, va="bottom", size=size, weight=weight)
    if entries:
        first = chart.panels[0]
        _legend(
            figure, entries, isinstance(first, Bars) or (isinstance(first, Plane) and first.square)
        )
    return figure


def _legend(figure: Any, entries: Entries, below: bool) -> None:
    short = all(len(label) < 28 for label, _ in entries)
    legend = figure.legend(
        list(entries.values()),
        ["-"] * len(entries),
        loc="upper center" if below else "upper left",
        bbox_to_anchor=(0.55, 0) if below else (1, 1),
        ncols=1 + short if below else ceil(len(entries) / _LEGEND_ROWS),
    )
    # Set afterwards, since matplotlib hides a label that starts with an underscore.
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label)


def _size(panel: Panel, one_of_many: bool) -> tuple[float, float]:
    """Return a panel's width and height in inches, with room for the names on the axes."""
    left = 0.08 * max(map(len, panel.y.ticks), default=0)
    below = 0.05 * max(map(len, panel.x.ticks), default=0)
    if isinstance(panel, Bars):
        return 5.6 + left, 1.2 + 0.27 * len(panel.values)
    if isinstance(panel, Heat):
        cell = 0.06 + 0.075 * max(2, *map(len, panel.texts.ravel()))
        rows, columns = panel.values.shape
        return max(4.0, 1.9 + cell * columns) + left, max(3.4, 0.9 + 0.26 * rows) + below
    if one_of_many:
        return 3.9 + left, 3.1 + below
    return (4.9, 4.7) if panel.square else (6.2 + left, 4.6 + below)


def _draw(axes: Any, panel: Panel) -> Entries:
    """Draw a panel, and return its entries in the legend."""
    if isinstance(panel, Plane):
        entries = _plane(axes, panel)
    else:
        entries = _bars(axes, panel) if isinstance(panel, Bars) else _heat(axes, panel)
    for drawn_axis, axis in ((axes.xaxis, panel.x), (axes.yaxis, panel.y)):
        drawn_axis.set_label_text(textwrap.fill(axis.label, _LABEL_LENGTH))
        if axis.ticks:
            drawn_axis.set_ticks(range(len(axis.ticks)), axis.ticks)
    room = _LETTERS_PER_INCH * axes.get_position().width * axes.figure.get_figwidth()
    longest = max(map(len, panel.x.ticks), default=0)
    if longest > 2 and len(panel.x.ticks) * (longest + 1) > room:
        for label in axes.get_xticklabels():
            label.set(rotation=45, ha="right", rotation_mode="anchor")
    axes.set_title(panel.title)
    return entries


def _plane(axes: Any, plane: Plane) -> Entries:
    entries: Entries = {}
    _scale(axes, "x", plane.x)
    _scale(axes, "y", plane.y)
    n_points = sum(len(mark.x) for mark in plane.marks if isinstance(mark, Series))
    size = 5.5 if n_points < 200 else 4.2 if n_points < 1500 else 2.6
    for mark in plane.marks:
        if isinstance(mark, Series):
            handle = _series(axes, mark, size, plane.square)
            entries[mark.label, mark.group] = handle
        elif isinstance(mark, Band):
            properties = {"color": COLORS[1], "alpha": 0.3, "linewidth": 0}
            entries[mark.label, Band] = axes.fill_between(mark.x, mark.low, mark.high, **properties)
        else:
            entries |= _regions(axes, mark)
    axes.grid(not isinstance(plane.marks[0], Regions) if plane.marks else True)
    if plane.square:
        axes.set_box_aspect(1)
    return entries


def _scale(axes: Any, name: str, axis: Axis) -> None:
    drawn_axis = getattr(axes, f"{name}axis")
    if axis.log:
        axes.set(**{f"{name}scale": "log"})
        # The usual labels are written as mathematics, which is off so that names stay as typed.
        drawn_axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        drawn_axis.set_minor_formatter(NullFormatter())
    else:
        drawn_axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=axis.whole))
    limits = (-0.5, len(axis.ticks) - 0.5) if axis.ticks else axis.limits
    if limits:
        axes.set(**{f"{name}lim": limits})


def _series(axes: Any, series: Series, size: float, overlapping: bool) -> Any:
    group = series.group or 0
    style = series.style
    properties: dict[str, Any] = {
        "color": color(series.group),
        "markersize": size,
        "linewidth": 1.8,
    }
    marker = _MARKERS[max(group, 0) % len(_MARKERS)]
    if style == "rings":
        properties |= {"linestyle": "", "marker": "o", "markerfacecolor": "none"}
        lone = len(series.x) == 1
        properties |= {
            "markersize": 13 if lone else size + 3,
            "markeredgewidth": 1.4 if lone else size / 8,
        }
    elif style == "hollow":
        properties |= {"linestyle": "", "marker": marker, "markerfacecolor": "none"}
    elif style == "points":
        alpha = 1 if len(series.x) < 30 else 0.8
        properties |= {"linestyle": "", "marker": marker, "markeredgewidth": 0, "alpha": alpha}
    elif style == "joined":
        properties |= {"marker": marker, "markersize": 4, "linewidth": 1.4}
    elif style == "dashed":
        properties |= {"linestyle": "--", "linewidth": 1.1}
    elif group < 0:
        properties |= {"linewidth": 0.7, "alpha": 0.7}
    elif overlapping:
        properties["linestyle"] = _DASHES[group % len(_DASHES)]
    x = np.asarray(series.x, float)
    y = np.asarray(series.y, float)
    if series.errors is not None:
        axes.errorbar(
            x, y, series.errors, fmt="none", ecolor=properties["color"], elinewidth=1, capsize=2
        )
    axes.plot(x, y, **properties)
    properties["markersize"] = 9 if style == "rings" else 6
    return Line2D([], [], **properties)


def _regions(axes: Any, regions: Regions) -> Entries:
    x = regions.x
    y = regions.y
    entries: Entries = {}
    present = np.unique(regions.codes[regions.codes >= 0])
    for code in present:
        lead = np.where(regions.codes == code, 1, -1) * np.maximum(regions.depth, 1e-12)
        tint = 1 - _TINT * (1 - np.array(to_rgb(color(code))))
        axes.contourf(x, y, lead, [0, np.inf], colors=[tint])
        if len(present) > 1:
            axes.contour(x, y, lead, [0], colors=INK, linewidths=1.1, zorder=3)
        if len(regions.labels) > len(COLORS):
            _name_region(axes, regions, code)
        else:
            entries[f"predicted {regions.labels[code]}", Regions] = Patch(color=tint)
    if len(present) > 1:
        entries["boundary", Regions] = Line2D([], [], color=INK, linewidth=1.1)
    if regions.margins is not None:
        properties = {"colors": INK, "linewidths": 0.8, "linestyles": "--", "zorder": 3}
        axes.contour(x, y, regions.margins, [1], **properties)
        if regions.on_margin().any():
            entries["margin", Regions] = Line2D([], [], color=INK, linewidth=0.8, linestyle="--")
    return entries


def _name_region(axes: Any, regions: Regions, code: int) -> None:
    """Write a class's name deep inside its region, since with many classes colors repeat."""
    from scipy.ndimage import distance_transform_edt

    depth = distance_transform_edt(np.pad(regions.codes == code, 1))[1:-1, 1:-1]
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    if depth.max() > 2:
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": color(code)}
        place = regions.x[column], regions.y[row]
        axes.text(*place, regions.labels[code], ha="center", va="center", bbox=box, zorder=5)


def _bars(axes: Any, bars: Bars) -> Entries:
    properties: dict[str, Any] = {"error_kw": {"elinewidth": 1, "capsize": 2, "ecolor": INK}}
    properties["color"] = [COLORS[3] if value < 0 else COLORS[0] for value in bars.values]
    axes.barh(range(len(bars.values)), bars.values, 0.7, xerr=bars.errors, **properties)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_ylim(len(bars.values) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.grid(axis="x")
    return {(bars.label, Bars): Patch(color=COLORS[0])}


def _heat(axes: Any, heat: Heat) -> Entries:
    rows, columns = heat.values.shape
    edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
    properties = {
        "cmap": "Blues" if heat.direction > 0 else "Blues_r",
        "edgecolors": "white",
        "linewidth": 0.5,
    }
    mesh = axes.pcolormesh(*edges, heat.values, norm=Normalize(*heat.limits or ()), **properties)
    axes.figure.colorbar(mesh, ax=axes, label=heat.label, aspect=30).outline.set_visible(False)
    dark = mesh.to_rgba(heat.values)[..., :3].mean(axis=-1) < 0.55
    size = 11 if max(rows, columns) < 5 and heat.limits else 8
    for row, column in zip(*np.nonzero(heat.texts != ""), strict=True):
        ink = "white" if dark[row, column] else INK
        axes.text(column, row, heat.texts[row, column], ha="center", va="center", c=ink, size=size)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return {}
