"""Reading delimited text as tables, whole or a chunk at a time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.cells.columns import Cells, ColumnReader, text_columns
from svmcli.files.cells.text_cells import as_text
from svmcli.files.formats import stray_rows
from svmcli.files.formats.csv_rows import csv_rows
from svmcli.files.formats.layout import SAMPLE_ROWS, Layout, find_layout
from svmcli.files.formats.text_rows import TextRows, check_rows, parse_whole_rows, split_few_rows
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.selectors import is_unnamed
from svmcli.files.streams import ByteChunk, check_row_size
from svmcli.files.table import Table

# Up to this many new rows are split by the csv module alone, which starts sooner than pandas.
_FEW_LINES = 50


def delimited_tables(
    chunks: Iterator[ByteChunk], source: str, options: ReadOptions, hints: Hints
) -> Iterator[Table]:
    """Yield one table for each run of whole rows that has arrived."""
    layout, chunks = _start(chunks, source, options, hints)
    numeric = _parsed_as_floats(layout, hints)
    line = layout.skipped
    row = 0
    rest = b""
    offset = layout.offset
    for data, last in chunks:
        data = rest + data
        end = len(data) if last else _before_blank_lines(data, offset)
        rest = data[end:]
        if end > offset or (last and not row):
            text = TextRows(data[:end], offset, layout, source, line, row)
            if hints.formats is not None and text.lines <= _FEW_LINES:
                text.width = len(layout.names)
                text, unfinished = check_rows(text, last, hints)
                read = partial(split_few_rows, text, numeric, options)
            else:
                text, parsed, unfinished = parse_whole_rows(text, numeric, options, last, hints)
                read = partial(_columns, text, parsed, numeric)
            rest = unfinished + rest
            if len(text.data) > offset or last:
                table = _table(text, read(), options, hints, last)
                yield table
                line += 0 if last else text.lines
                row += len(table)
        check_row_size(len(rest), f"{source}, line {line + 1}")
        offset = 0


def _start(
    chunks: Iterator[ByteChunk], source: str, options: ReadOptions, hints: Hints
) -> tuple[Layout, Iterator[ByteChunk]]:
    """Return the layout and all chunks. Wait for a full sample only if the header is in doubt."""
    first = ByteChunk(b"", last=False)
    for data, last in chunks:
        first = ByteChunk(first.data + data, last)
        if last or first.data.count(b"\n") > SAMPLE_ROWS:
            break
        with suppress(SvmError):
            layout = find_layout(first, source, options, hints)
            if layout.certain and layout.sample:
                return layout, chain([first], chunks)
    return find_layout(first, source, options, hints), chain([first], chunks)


def _before_blank_lines(data: bytes, offset: int) -> int:
    """Return where the final blank lines start. They are rows only if another row follows."""
    end = len(data)
    while end > offset and data[max(offset, end - 2) : end] in (b"\n\n", b"\n"):
        end -= 1
    return end


def _table(text: TextRows, columns: Cells, options: ReadOptions, hints: Hints, last: bool) -> Table:
    """Type the columns, after refusing the rows that are not data."""
    layout = text.layout
    count = len(columns[layout.names[0]])
    table = Table.without_columns(text.source, text.first_row, count, text, hints)
    if table.errors is not None:
        table.errors.update({text.first_row + row: error for row, error in text.errors.items()})
    if not text.first_row:
        table = replace(table, notes=[*layout.warnings], warnings=[*layout.warnings])
        if layout.decimal == "," and not options.decimal:
            table.notes.append("numbers have a decimal comma (--decimal changes that)")
    if text.has_empty_rows:
        table.warn("a row of empty cells gets an answer too, so that later answers do not shift")
    if not options.no_header:
        _refuse_headers(text, table, columns, options, hints)
    if hints.formats is None and count:
        columns = {name: cells for name, cells in columns.items() if not _is_padding(name, cells)}
    elif hints.formats is not None:
        unused = set(layout.names[layout.min_cells :]).difference(hints.formats)
        columns = {name: cells for name, cells in columns.items() if name not in unused}
    may_end_in_totals = last and not hints.piped
    if may_end_in_totals and stray_rows.has_totals_label(columns):
        table.refuse(count - 1, None, "this is a row of totals", "remove it")
    reader = ColumnReader(table, columns, options, hints, layout.decimal, layout.sep == ",")
    table = reader.typed_table()
    if may_end_in_totals and stray_rows.ends_in_sums(table.frame):
        table.refuse(count - 1, None, "this row sums the others", "remove it")
    return table


def _refuse_headers(
    text: TextRows, table: Table, columns: Cells, options: ReadOptions, hints: Hints
) -> None:
    """Refuse header rows among the data. They could be odd data, so only the user may skip them."""
    for row in stray_rows.repeated_headers(columns):
        table.refuse(row, None, "the header is repeated here", "remove it, and any title above it")
    if text.first_row or options.header_rows or hints.piped:
        return
    if further := stray_rows.count_header_rows(columns, predicting=hints.formats is not None):
        header = text.data[text.layout.header_start : text.csv_row(further - 1).stop]
        rows = len(list(csv_rows(header, text.layout.sep)))
        cure = f"add --header-rows {rows}; if it is data, add --header-rows 1"
        raise SvmError("this row looks like part of the header", text.where(text.csv_row(0)), cure)


def _columns(text: TextRows, parsed: pd.DataFrame, numeric: set[str]) -> Cells:
    """Return floats or cells. A column that is not what its first rows showed is parsed again."""
    names = text.layout.names
    numbers = {}
    for name, (_, column) in zip(names, parsed.items(), strict=False):
        if name in numeric:
            if column.dtype.kind in "iuf":
                numbers[name] = text.data_rows(column.to_numpy(float))
        elif column.dtype == "str" or column.array.categories.dtype == "str":
            text.known[name] = text.data_rows(as_text(column))
    if again := [name for name in names if name not in numbers and name not in text.known]:
        text.load(again)
    return {name: numbers[name] if name in numbers else text.known[name] for name in names}


def _parsed_as_floats(layout: Layout, hints: Hints) -> set[str]:
    """Return the columns of plain numbers, less those whose text is needed as well."""
    numeric = set(layout.numeric)
    if hints.piped:  # The sample is one row, which may have gaps.
        numeric |= {name for name, format in (hints.formats or {}).items() if "unit" not in format}
    numeric -= text_columns(layout.names, hints)
    is_mark_unknown = layout.decimal is None and layout.sep != ","
    for name, format in (hints.formats or {}).items():
        needs_text = format.get("unit") == "%" or (is_mark_unknown and "decimal" in format)
        if format["kind"] != "number" or needs_text:
            numeric.discard(name)
    return numeric


def _is_padding(name: str, cells: np.ndarray | pd.Categorical) -> bool:
    """Return whether a column has no name and no values, as beside a table that starts in B1."""
    if not is_unnamed(name):
        return False
    return bool(np.all(np.isnan(cells) if isinstance(cells, np.ndarray) else cells == ""))
