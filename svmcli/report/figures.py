"""Draw charts as PNG, SVG and PDF: the layout of the panels, the titles and the legend."""

import io
import textwrap
import warnings
from math import ceil
from pathlib import Path
from typing import Any

from svmcli.errors import SvmError
from svmcli.report.marks import INK, Bars, ChartData, Heat, Panel, Plane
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


def image_format(path: str) -> str:
    """Return the format that a file name asks for."""
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in _METADATA:
        cure = "end the name in .png, .svg or .pdf, or leave out -o for the terminal"
        raise SvmError("a plot cannot be written in this format", path, cure)
    return suffix


def image_bytes(chart: ChartData, format: str) -> bytes:
    """Return the chart as the content of a "png", "svg" or "pdf" file."""
    from matplotlib import style

    image = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings(record=True) as caught:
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
    from matplotlib.figure import Figure
    from matplotlib.transforms import offset_copy

    from svmcli.report.drawing import draw

    count = len(chart.panels)
    columns = 2 if count == 4 else min(count, 3)
    rows = ceil(count / columns)
    sizes = [_size(panel, count > 1) for panel in chart.panels]
    width = columns * max(w for w, _ in sizes)
    height = rows * max(h for _, h in sizes)
    figure = Figure((width, height), layout="constrained")
    entries: dict[tuple[str, Any], Any] = {}
    for place, panel in enumerate(chart.panels, 1):
        entries |= draw(figure.add_subplot(rows, columns, place), panel)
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


def _legend(figure: Any, entries: dict[tuple[str, Any], Any], below: bool) -> None:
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
