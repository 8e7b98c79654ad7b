"""Draw charts in characters. Every series has its own symbol, so they read without colour too."""

import io
from collections.abc import Iterator

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from svmcli.report.canvas import Canvas
from svmcli.report.marks import COLOURS, Bars, ChartData, Heat, Plane

# Characters. A narrower chart cannot be read, and a wider one looks stretched.
MIN_WIDTH = 50
MAX_WIDTH = 110
_EIGHTHS = " ▏▎▍▌▋▊▉"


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
        yield Text.assemble(edge, *zip(canvas.symbols[row], canvas.colours[row], strict=True))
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
            (_right_aligned("█" * left, max(left_cells)), COLOURS[3]),
            "│",
            ("█" * whole + _EIGHTHS[part].strip(), COLOURS[0]),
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
                    f"bold {COLOURS[5]}" * int(bold[at]),
                )
                for at in columns
            )
            yield Text.assemble(f"{_right_aligned(name, margin)}│", *cells)
