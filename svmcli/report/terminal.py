"""Draw charts in characters. Every series has its own symbol, so they read without color too."""

import io
from collections.abc import Iterator
from string import ascii_lowercase
from typing import Any

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from svmcli.report.marks import (
    COLORS,
    GREY,
    Axis,
    Band,
    Bars,
    ChartData,
    Heat,
    Plane,
    Regions,
    Series,
    color,
)

# Characters. A narrower chart cannot be read, and a wider one looks stretched.
MIN_WIDTH = 50
MAX_WIDTH = 110
_EIGHTHS = " ▏▎▍▌▋▊▉"
_SYMBOLS = "ox+*#%@"
_FILLS = "·░:▒~='"
_RINGED = {"o": "◉", "x": "⊗", "+": "⊕", "*": "⊛"}
# With more classes than colors, a region is filled with a letter, and its rows are the capital.
_LETTERS = ascii_lowercase + "àçèéêëíîñóôöúü"


def chart_text(chart: ChartData, width: int, coloured: bool) -> str:
    """Return the chart as lines of text. Names go in as `Text`, which is never read as markup."""
    width = min(max(width, MIN_WIDTH), MAX_WIDTH)
    page = io.StringIO()
    console = Console(
        file=page, width=width, force_terminal=coloured, color_system="256" if coloured else None
    )
    console.print(Text(chart.title, "bold"), Text(chart.subtitle), sep="\n")
    for panel in chart.panels:
        console.print(Text(f"\n{panel.title}" if panel.title else ""))
        if isinstance(panel, Plane):
            lines = _plane(panel, width, 20 if len(chart.panels) == 1 else 11)
        else:
            lines = _bars(panel, width) if isinstance(panel, Bars) else _heat(panel, width)
        for line in lines:
            console.print(line, soft_wrap=True)
    return "".join(f"{line.rstrip()}\n" for line in page.getvalue().splitlines())


def _right_aligned(text: str, width: int) -> str:
    return " " * (width - cell_len(text)) + text


def _plane(plane: Plane, width: int, height: int) -> Iterator[Text]:
    label_width = max([10, *map(cell_len, plane.y.ticks)])
    canvas = Canvas(plane, width - label_width - 2, height)
    ticks = canvas.y.ticks(max(3, height // 4))
    margin = max(map(cell_len, ticks.values()))
    yield Text(plane.y.label)
    for row in reversed(range(height)):
        edge = f"{_right_aligned(ticks.get(row, ''), margin)} {'┤' if row in ticks else '│'}"
        yield Text.assemble(edge, *zip(canvas.symbols[row], canvas.colors[row], strict=True))
    ticks = canvas.x.ticks(width // 14)
    names = ""
    crowded = bool(plane.x.ticks) and sum(cell_len(t) + 2 for t in ticks.values()) > canvas.x.cells
    for number, (column, text) in enumerate(ticks.items(), 1):
        text = str(number) if crowded else text
        gap = margin + 2 + column - cell_len(text) // 2 - cell_len(names)
        names += " " * max(gap, 1) + text
    rule = "".join("┬" if column in ticks else "─" for column in range(canvas.x.cells))
    yield Text(f"{' ' * margin} └{rule}\n{names}")
    label_end = margin + (canvas.x.cells + cell_len(plane.x.label)) // 2
    yield Text(_right_aligned(plane.x.label, min(label_end, width)))
    key = [Text(f"{n}: {text}") for n, text in enumerate(ticks.values(), 1)] if crowded else []
    key += [
        Text.assemble((symbol, ink), f" {label}") for (symbol, label), ink in canvas.key.items()
    ]
    yield from _wrapped(key, width)


def _wrapped(entries: list[Text], width: int) -> Iterator[Text]:
    line = Text()
    for entry in entries:
        if line and line.cell_len + entry.cell_len > width:
            yield line
            line = Text()
        line.append_text(entry).append("   ")
    yield line


def _bars(bars: Bars, width: int) -> Iterator[Text]:
    """Yield a line for each bar. Negative ones grow to the left of the axis."""
    margin = max(map(cell_len, bars.y.ticks))
    errors = np.full(len(bars.values), np.nan) if bars.errors is None else bars.errors
    figures = [
        f"{value:.3g}" + ("" if np.isnan(error) else f" ± {error:.2g}")
        for value, error in zip(bars.values, errors, strict=True)
    ]
    room = max(10, width - margin - max(map(len, figures)) - 4)
    values = np.nan_to_num(bars.values)
    eighths = np.rint(8 * room * values / (np.ptp([0, *values]) or 1)).astype(int).tolist()
    left_cells = [max(0, round(-length / 8)) for length in eighths]
    for name, length, left, figure in zip(bars.y.ticks, eighths, left_cells, figures, strict=True):
        whole, part = divmod(max(length, 0), 8)
        yield Text.assemble(
            f"{_right_aligned(name, margin)} ",
            (_right_aligned("█" * left, max(left_cells)), COLORS[3]),
            "│",
            ("█" * whole + _EIGHTHS[part].strip(), COLORS[0]),
            f" {figure}",
        )
    yield Text(f"{bars.x.label}: {bars.label}")


def _heat(heat: Heat, width: int) -> Iterator[Text]:
    """Yield the cells as a table, in blocks of as many columns as fit. The darker half is bold."""
    margin = max(map(cell_len, heat.y.ticks))
    values = heat.direction * heat.values
    strong = values > (np.nanmin(values) + np.nanmax(values)) / 2
    sizes = [
        1 + max(cell_len(name), *map(len, cells))
        for name, cells in zip(heat.x.ticks, heat.texts.T, strict=True)
    ]
    gap = int(margin + 1 + sum(sizes) + len(sizes) <= width)
    right_edges = np.cumsum(np.add(sizes, gap))
    blocks = (right_edges - 1) // max(width - margin - 1, 20)
    shading = "" if heat.limits else f"{heat.label}; "
    yield Text(f"{shading}rows: {heat.y.label}; columns: {heat.x.label}")
    for block in np.unique(blocks):
        columns = np.flatnonzero(blocks == block).tolist()
        names = "".join(_right_aligned(heat.x.ticks[at], sizes[at] + gap) for at in columns)
        yield Text(f"{' ' * margin} {names}\n{' ' * margin}┌{'─' * cell_len(names)}")
        for name, texts, bold in zip(heat.y.ticks, heat.texts, strong, strict=True):
            cells = (
                (
                    _right_aligned(texts[at] or "·", sizes[at] + gap),
                    f"bold {COLORS[5]}" * int(bold[at]),
                )
                for at in columns
            )
            yield Text.assemble(f"{_right_aligned(name, margin)}│", *cells)


class Scale:
    """Maps the values on an axis to cells, counted from the left or the bottom."""

    def __init__(self, axis: Axis, values: list[Any], cells: int) -> None:
        self.axis = axis
        self.cells = cells
        known = np.concatenate([np.zeros(0), *(self._linear(each) for each in values)])
        known = known[np.isfinite(known)]
        low, high = axis.limits or ((known.min(), known.max()) if len(known) else (0, 1))
        if axis.ticks:
            low = -0.5
            high = len(axis.ticks) - 0.5
        padding = 0 if high > low else abs(high) / 10 or 1
        self.low = low - padding
        self.high = high + padding

    def _linear(self, values: Any) -> np.ndarray:
        values = np.asarray(values, float)
        return np.log10(values) if self.axis.log else values

    def __call__(self, values: Any) -> np.ndarray:
        return (self._linear(values) - self.low) / (self.high - self.low) * (self.cells - 1)

    def ticks(self, count: int) -> dict[int, str]:
        """Return the labels by cell: about `count` round numbers, or every category."""
        if self.axis.ticks:
            places = np.rint(self(np.arange(len(self.axis.ticks)))).astype(int)
            return dict(zip(places.tolist(), self.axis.ticks, strict=True))
        rough_step = (self.high - self.low) / count
        steps = 10.0 ** np.floor(np.log10(rough_step)) * np.array([1, 2, 5, 10])
        step = steps[np.abs(np.log(steps / rough_step)).argmin()]
        if self.axis.log or self.axis.whole:
            step = max(step, 1)
        values = step * np.arange(np.ceil(self.low / step - 1e-9), self.high / step + 1e-9) + 0.0
        values = values if len(values) else np.array([self.low, self.high])
        values = 10**values if self.axis.log else values
        places = np.rint(self(values)).astype(int).tolist()
        return {place: f"{value:.7g}" for place, value in zip(places, values, strict=True)}


class Canvas:
    """A plane drawn in characters.

    symbols, colors: (height, width), the bottom row first.
    key: the color of each symbol and label in the legend.
    """

    def __init__(self, plane: Plane, width: int, height: int) -> None:
        self.x = Scale(plane.x, [mark.x for mark in plane.marks], width)
        self.y = Scale(plane.y, [y for mark in plane.marks for y in _heights(mark)], height)
        self.symbols = np.full((height, width), " ", object)
        self.colors = np.full((height, width), "", object)
        self.key: dict[tuple[str, str], str] = {}
        self.uses_letters = any(
            isinstance(mark, Regions) and len(mark.labels) > len(COLORS) for mark in plane.marks
        )
        for mark in plane.marks:
            if isinstance(mark, Series):
                self._series(mark)
            elif isinstance(mark, Band):
                heights = np.linspace(self.y(mark.low), self.y(mark.high), height)
                self._put(self.x(mark.x), heights, "░", COLORS[1], mark.label)
            else:
                self._regions(mark)

    def _cells(self, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        x, y = np.broadcast_arrays(np.rint(x), np.rint(y))
        inside = (x >= 0) & (x < self.x.cells) & (y >= 0) & (y < self.y.cells)
        return y[inside].astype(int), x[inside].astype(int)

    def _put(self, x: Any, y: Any, symbol: str, ink: str, label: str | None = None) -> None:
        cells = self._cells(x, y)
        self.symbols[cells] = symbol
        self.colors[cells] = ink
        if label is not None:
            self.key[symbol, label] = ink

    def _series(self, series: Series) -> None:
        x = self.x(series.x)
        y = self.y(series.y)
        group = series.group
        style = series.style
        ink = "" if group is None else color(group)
        if style == "rings":
            self._rings(self._cells(x, y), series.label)
            return
        symbol = "." if group is None or group < 0 else _SYMBOLS[group % len(_SYMBOLS)]
        if self.uses_letters and group is not None:
            symbol = _LETTERS[group].upper()
        if style in ("dashed", "hollow") and group is not None:
            symbol = "-=~^_'\""[group % len(_SYMBOLS)]
        if series.errors is not None:
            low, high = (self.y(series.y + sign * series.errors) for sign in (-1, 1))
            self._put(x, np.linspace(low, high, self.y.cells), "╎", ink)
        if style == "joined":
            self._put(*_line_points(x, y), "·", ink)
        elif style in ("line", "dashed"):
            x, y = _line_points(x, y)
        self._put(x, y, symbol, ink, series.label)

    def _rings(self, cells: tuple[np.ndarray, np.ndarray], label: str) -> None:
        """Ring the symbols in these cells. Letters have no ringed form, so they stay."""
        if not self.uses_letters:
            ringed = [_RINGED.get(symbol, "◎") for symbol in self.symbols[cells]]
            self.symbols[cells] = ringed
            self.key["".join(sorted(set(ringed))), label] = ""

    def _regions(self, regions: Regions) -> None:
        rows = np.rint(np.linspace(0, len(regions.y) - 1, self.y.cells)).astype(int)
        columns = np.rint(np.linspace(0, len(regions.x) - 1, self.x.cells)).astype(int)
        codes = regions.codes[np.ix_(rows, columns)]
        for code in np.unique(codes[codes >= 0]).tolist():
            y, x = np.nonzero(codes == code)
            fill = (_LETTERS if self.uses_letters else _FILLS)[code]
            self._put(x, y, fill, color(code), f"predicted {regions.labels[code]}")
        y, x = np.nonzero(regions.on_margin())
        if len(x):
            self._put(self.x(regions.x[x]), self.y(regions.y[y]), "╌", GREY, "margin")


def _heights(mark: Series | Band | Regions) -> list[Any]:
    if isinstance(mark, Band):
        return [mark.low, mark.high]
    if isinstance(mark, Series) and mark.errors is not None:
        return [mark.y, mark.y - mark.errors, mark.y + mark.errors]
    return [mark.y]


def _line_points(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return points along the line through these, at most a cell apart."""
    steps = np.nan_to_num(np.maximum(np.abs(np.diff(x)), np.abs(np.diff(y))))
    along = np.r_[0, np.cumsum(steps)]
    places = np.linspace(0, along[-1], int(along[-1]) + 2)
    return np.interp(places, along, x), np.interp(places, along, y)
