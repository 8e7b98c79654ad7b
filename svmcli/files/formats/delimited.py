"""Delimited text to tables. pandas' C reader parses the numbers, and the rest as categories."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.cells.columns import ColumnReader, text_columns
from svmcli.files.cells.text_cells import as_text
from svmcli.files.formats.layout import SAMPLE_ROWS, Layout, after_lines, find_layout
from svmcli.files.formats.stray_rows import (
    check_labelled_total,
    check_repeated_header,
    check_summed_total,
)
from svmcli.files.formats.text_rows import TextRows, parse_checked
from svmcli.files.options import SPACE, Hints, ReadOptions
from svmcli.files.selectors import fold, is_unnamed
from svmcli.files.streams import ByteChunk, check_row
from svmcli.files.table import Table

_LABEL_LEVELS = 30


def delimited_tables(
    blocks: Iterator[ByteChunk], source: str, options: ReadOptions, hints: Hints
) -> Iterator[Table]:
    """One table for each run of whole rows that has arrived."""
    layout, first = _start(blocks, source, options, hints)
    line = layout.skipped
    row = 0
    rest = b""
    offset = after_lines(first.data, layout.skipped)
    notes = layout.notes
    for data, last in chain([first], blocks):
        data = rest + data
        end = len(data) if last else _whole_rows(data, offset, layout.sep)
        data, rest = data[:end], data[end:]
        check_row(len(rest), f"{source}, line {line + 1}")
        if len(data) > offset or (last and not row):
            text = TextRows(data, offset, layout, source, line, row)
            table = _table(text, options, hints, last)
            table.notes[:0] = notes
            notes = []
            line = line + (0 if last else text.lines)
            row = row + len(table)
            yield table
        offset = 0


def _start(
    blocks: Iterator[ByteChunk], source: str, options: ReadOptions, hints: Hints
) -> tuple[Layout, ByteChunk]:
    """Wait for a full sample of rows only if the header cannot be told from fewer."""
    data = b""
    for piece, last in blocks:
        data += piece
        if last or after_lines(data, SAMPLE_ROWS) < len(data):
            break
        with suppress(SvmError):
            layout = find_layout(data, source, options, hints)
            if layout.named and layout.sample:
                return layout, ByteChunk(data, last)
    return find_layout(data, source, options, hints), ByteChunk(data, last)


def _whole_rows(data: bytes, offset: int, sep: str) -> int:
    """The end of the last row that is not inside quotes. Blank lines wait for the next row."""
    end = len(data)
    if b'"' in data:
        stop = rb" \t" if sep == SPACE else re.escape(sep.encode())
        cell = rb' *+(?:"(?:[^"]++|"")*+"|(?!"))[^%b\n]*+' % stop
        rows = re.compile(rb"(?:%b(?:[%b]%b)*+\n)*+" % (cell, stop, cell))
        end = next(rows.finditer(data, offset)).end()
    while end > offset and data[max(offset, end - 2) : end] in (b"\n\n", b"\n"):
        end -= 1
    return end


def _table(text: TextRows, options: ReadOptions, hints: Hints, last: bool) -> Table:
    layout = text.layout
    columns = _columns(text, _parsed_in_c(layout, hints), options)
    count = len(columns[layout.names[0]])
    rows = np.arange(text.row, text.row + count)
    where = Table(
        pd.DataFrame(index=pd.RangeIndex(count)), text.source, rows=rows, origin=text
    ).where
    if not options.no_header:
        check_repeated_header(columns, where)
    reader = ColumnReader(options, hints, where, layout.decimal, layout.sep == ",")
    if hints.formats is None and count:
        columns = {name: cells for name, cells in columns.items() if not _is_padding(name, cells)}
    if last:
        check_labelled_total(columns, where)
    frame = reader.frame(columns, count)
    if last:
        check_summed_total(frame, where)
    return Table(
        frame, text.source, rows=rows, formats=reader.formats, notes=reader.notes, origin=text
    )


def _columns(
    text: TextRows, numeric: set[str], options: ReadOptions
) -> dict[str, np.ndarray | pd.Categorical]:
    """Floats or written cells. A column that is not what its first rows showed is read again."""
    names = text.layout.names
    numbers = {}
    for name, (_, column) in zip(
        names, parse_checked(text, numeric, options).items(), strict=False
    ):
        if name in numeric:
            if column.dtype.kind in "iuf":
                numbers[name] = text.data_rows(column.to_numpy(float))
        elif column.dtype == "str" or column.array.categories.dtype == "str":
            text.known[name] = text.data_rows(as_text(column))
    if again := [name for name in names if name not in numbers and name not in text.known]:
        text.load(again)
    return {name: numbers[name] if name in numbers else text.known[name] for name in names}


def _parsed_in_c(layout: Layout, hints: Hints) -> set[str]:
    """The plain numeric columns, less a likely class target, whose spelling will be wanted."""
    numeric = layout.numeric - text_columns(layout.names, hints)
    if hints.formats is not None:
        unsettled = layout.decimal is None and layout.sep != ","
        return {
            name
            for name in numeric
            if hints.formats[name]["kind"] == "number"
            and hints.formats[name].get("unit") != "%"
            and not (unsettled and "decimal" in hints.formats[name])
        }
    target = fold(hints.expected[0] if hints.expected else layout.names[-1])
    for at, name in enumerate(layout.names):
        if fold(name) == target and layout.levels(at) <= _LABEL_LEVELS:
            numeric.discard(name)
    return numeric


def _is_padding(name: str, cells: np.ndarray | pd.Categorical) -> bool:
    """A column with no name and no values, as beside a table that starts in column B."""
    if not is_unnamed(name):
        return False
    return bool(np.all(np.isnan(cells) if isinstance(cells, np.ndarray) else cells == ""))
