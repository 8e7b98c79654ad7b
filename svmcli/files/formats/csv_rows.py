"""Splitting delimited text into rows with the csv module.

pandas parses the values. This slower pass supplies what pandas does not: the line on which each
row starts, its true length, and whether its quotes are in order.
"""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from svmcli.errors import SvmError
from svmcli.files.options import SPACE


class CsvRow(NamedTuple):
    """One row of a file.

    line, end: its first and last line, counted from 1.
    start, stop: the offsets of its bytes.
    malformed: whether its quotes break the rules of CSV. It is then one line, split at every
        separator.
    """

    line: int
    end: int
    start: int
    stop: int
    cells: list[str]
    malformed: bool = False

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
    """Yield the rows from `offset` on, blank ones included.

    Unless the data is the `last`, stop before a row whose quote may be closed by data to come.
    """
    csv.field_size_limit(2**31 - 1)
    stream = io.BytesIO(data)
    stream.seek(offset)
    padded_quote = re.compile(rf'" +(?![^\n{re.escape(sep)}])')  # the csv module refuses the blanks
    lines = map(_aligned_line if sep == SPACE else bytes.decode, stream)
    lines = map(partial(padded_quote.sub, '"'), lines) if sep != SPACE else lines
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)
    line = 1
    start = offset
    while start < len(data):
        lines_before = reader.line_num
        try:
            cells = next(reader)
            end = line + reader.line_num - lines_before - 1
            row = CsvRow(line, end, start, stream.tell(), cells)
        except csv.Error as error:
            if not last and "end of data" in str(error):
                return
            stream.seek(start)
            cells = next(lines).removesuffix("\n").split(sep)
            row = CsvRow(line, line, start, stream.tell(), cells, malformed=True)
        yield row
        line = row.end + 1
        start = row.stop


def quote_error(where: str) -> SvmError:
    cure = 'close the quote, and write a quote inside a quoted cell as ""'
    return SvmError("a quoted cell does not end with its closing quote", where, cure)


def _aligned_line(line: bytes) -> str:
    """Prepare a line of aligned columns, whose further blanks `skipinitialspace` passes over."""
    return line.decode().replace("\t", " ").strip(" \n") + "\n"
