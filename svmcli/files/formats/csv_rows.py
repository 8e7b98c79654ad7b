"""Splitting delimited text into rows with the csv module.

pandas parses the values. This slower pass supplies what pandas does not: the line on which each
row starts, its true length, and whether its quotes are in order.
"""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from svmcli.files.options import SPACE

_CHANCE_SEPARATORS = 3
"""So many separators in a cell of several lines may fall in the pattern of rows by chance."""


class CsvRow(NamedTuple):
    """One row of a file.

    line, end: its first and last line, counted from 1.
    start, stop: the offsets of its bytes.
    quotes: `sound`; `loose` if text follows a closing quote; `stray` if a quote would swallow
        later rows; `open` if a quote may yet be closed by data to come. A stray or open row is
        one line, split at every separator.
    """

    line: int
    end: int
    start: int
    stop: int
    cells: list[str]
    quotes: Literal["sound", "loose", "stray", "open"] = "sound"

    @property
    def width(self) -> int:
        """The number of cells up to the last filled one."""
        count = len(self.cells)
        while count and not self.cells[count - 1].strip():
            count -= 1
        return count

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


def csv_rows(data: bytes, sep: str, offset: int = 0, last: bool = True) -> Iterator[CsvRow]:
    """Yield the rows from `offset` on, blank ones included. `last` says that no data follows."""
    csv.field_size_limit(2**31 - 1)
    stream = io.BytesIO(data)
    stream.seek(offset)
    lines = map(_aligned_line if sep == SPACE else bytes.decode, stream)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)
    line = 1
    start = offset
    while start < len(data):
        lines_before = reader.line_num
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        end = line + reader.line_num - lines_before - 1
        if cells is not None and (end == line or not _holds_rows(cells, sep)):
            row = CsvRow(line, end, start, stream.tell(), cells)
        else:
            may_close = cells is None and not last and stream.tell() == len(data)
            stream.seek(start)
            text = next(lines)
            row = CsvRow(line, line, start, stream.tell(), *_split_line(text, sep))
            if may_close and row.quotes == "stray":
                yield row._replace(quotes="open")
                return
        yield row
        line = row.end + 1
        start = row.stop


def later_lines(cells: list[str], sep: str) -> list[str]:
    """Return the lines after a cell's first, if its separators fall as those of whole rows do.

    Two stray quotes in one column make such a cell of the rows between them.
    """
    for cell in cells:
        if "\n" in cell and sep in cell:
            lines = cell.split("\n")
            counts = [len(line.split(None if sep == SPACE else sep)) - 1 for line in lines]
            if {counts[0] + counts[-1], *counts[1:-1]} == {len(cells) - 1}:
                return lines[1:]
    return []


def _holds_rows(cells: list[str], sep: str) -> bool:
    separators = len(later_lines(cells, sep)) * (len(cells) - 1)
    return separators > (0 if sep == "\t" else _CHANCE_SEPARATORS)


def _split_line(text: str, sep: str) -> tuple[list[str], Literal["loose", "stray"]]:
    """Split a line that is not strict CSV, as pandas does if its quotes close on that line."""
    text = text.removesuffix("\n")
    with suppress(csv.Error):
        cells = next(csv.reader([text + "\n"], delimiter=sep, skipinitialspace=True))
        if not cells[-1].endswith("\n"):
            return cells, "loose"
    return text.split(sep), "stray"


def _aligned_line(line: bytes) -> str:
    """Prepare a line of aligned columns, whose further blanks `skipinitialspace` passes over."""
    return line.decode().replace("\t", " ").strip(" \n") + "\n"
