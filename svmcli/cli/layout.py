"""Lay out a table as aligned text, within a terminal's width if there is one.

`rich.table.Table` would draw much the same, but tens of times more slowly than `predict` streams,
and it cuts numbers short when the columns do not fit.
"""

import textwrap
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import pandas as pd
from rich.cells import cell_len

from svmcli.files.writing import json_text, printable

DIGITS = 7  # significant digits of `--format table`, as R prints
SCREEN_DIGITS = 4
GAP = "  "
# A column of text is not wrapped more narrowly than this.
MIN_TEXT_WIDTH = 18


def cell_text(value: Any, digits: int = SCREEN_DIGITS) -> str:
    """Return a value as text. A number keeps its whole part, unless that is huge."""
    if isinstance(value, list):
        return ", ".join(cell_text(item, digits) for item in value)
    if isinstance(value, bool | dict):
        return printable(json_text(value))
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return printable(str(value))
    return f"{value:.0f}" if 10**digits - 1 <= abs(value) < 1e12 else f"{value:.{digits}g}"


@dataclass
class _Column:
    """The title and the cells of a column, and the width that they are given."""

    cells: list[str]
    is_numeric: bool
    width: int

    def lines(self, cell: str) -> list[str]:
        """Return a cell as padded lines, with numbers to the right."""
        parts = [cell]
        if cell_len(cell) > self.width:
            characters = self.width * len(cell) // cell_len(cell)  # some take two places
            parts = textwrap.wrap(cell, characters, break_on_hyphens=False)
        gaps = [" " * (self.width - cell_len(part)) for part in parts]
        return [g + p if self.is_numeric else p + g for g, p in zip(gaps, parts, strict=True)]


def table_text(frame: pd.DataFrame, width: int | None = None, header: bool = True) -> str:
    """Return the frame as aligned lines. Nothing is left out.

    To fit a `width`, numbers get fewer digits and long texts are wrapped. Columns that still do
    not fit follow below, beside the first column again.
    """
    columns = []
    for name, values in frame.items():
        digits = DIGITS if width is None else SCREEN_DIGITS
        cells = [printable(str(name)), *(cell_text(value, digits) for value in values.tolist())]
        columns.append(_Column(cells, values.dtype.kind in "fiu", max(map(cell_len, cells))))
    if width is None:
        return _block_text(columns, header)
    blocks = [columns[:1]]
    for column in columns[1:]:
        if len(blocks[-1]) > 1 and sum(map(_least_width, [*blocks[-1], column])) > width + len(GAP):
            blocks.append(columns[:1])
        blocks[-1].append(column)
    return "\n".join(
        _block_text(_narrowed(each, width), header or len(blocks) > 1) for each in blocks
    )


def _least_width(column: _Column) -> int:
    return len(GAP) + (column.width if column.is_numeric else min(column.width, MIN_TEXT_WIDTH))


def _narrowed(columns: list[_Column], width: int) -> list[_Column]:
    """Take room from the widest columns of text until all fit."""
    texts = [column for column in columns if not column.is_numeric]
    for column in texts:
        column.width = min(column.width, width)
    while texts and sum(len(GAP) + column.width for column in columns) > width + len(GAP):
        widest = max(texts, key=lambda column: column.width)
        if widest.width <= MIN_TEXT_WIDTH:
            break
        widest.width -= 1
    return columns


def _block_text(columns: list[_Column], header: bool) -> str:
    rows = list(zip(*(column.cells for column in columns), strict=True))
    rule = tuple("─" * column.width for column in columns)
    lines = []
    for row in [*rows[:1], rule, *rows[1:]] if header else rows[1:]:
        wrapped = [column.lines(cell) for column, cell in zip(columns, row, strict=True)]
        for parts in zip_longest(*wrapped, fillvalue=""):
            padded = (part or " " * each.width for part, each in zip(parts, columns, strict=True))
            lines.append(GAP.join(padded).rstrip() + "\n")
    return "".join(lines)
