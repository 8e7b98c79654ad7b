"""Excel workbooks. A sheet is turned into CSV, so that every rule for text files holds for it."""

import csv
import io
import warnings
import zipfile
from dataclasses import replace
from datetime import datetime, time
from typing import Any

from svmcli.errors import SvmError, listed, suggestion
from svmcli.files.formats.delimited import delimited_tables
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.selectors import fold
from svmcli.files.streams import ByteChunk, check_room
from svmcli.files.table import Table


def excel_table(data: bytes, source: str, options: ReadOptions, hints: Hints) -> Table:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            title, rows, others = _read_sheet(data, source, options.sheet, hints)
    except (SvmError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        what = f"this is no readable Excel workbook ({error})"
        raise SvmError(what, source, "unpack it if it is a zip file, or save it again") from error
    width = max(map(len, rows), default=0)
    check_room(width * len(rows), source)
    commas = any(isinstance(value, str) and "," in value for row in rows for value in row)
    mark = options.decimal or "."
    text = io.StringIO()
    padded = (
        [_spell(value, mark, commas) for value in row] + [""] * (width - len(row)) for row in rows
    )
    csv.writer(text, lineterminator="\n").writerows(padded)
    blocks = iter([ByteChunk(text.getvalue().encode(), True)])
    (table,) = delimited_tables(
        blocks, f"{source}, sheet {title}", replace(options, sep=","), hints
    )
    if others and options.sheet is None:
        table.notes.insert(0, f"read sheet {title}; --sheet chooses another: {listed(others)}")
    return table


def _read_sheet(
    data: bytes, source: str, wanted: str | None, hints: Hints
) -> tuple[str, list[list[Any]], list[str]]:
    """The chosen sheet's title and rows, and the titles of the other sheets that have any."""
    from openpyxl import load_workbook

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_room(sum(member.file_size for member in archive.infolist()), source)
    sheets = load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # the stated size is often wrong
    tops = {sheet.title: _top_cells(sheet) for sheet in sheets}
    if wanted is None:
        names = {fold(name) for name in hints.names}
        chosen = max(
            sheets,
            key=lambda sheet: (
                bool(tops[sheet.title]),
                sheet.sheet_state == "visible",
                len(names & tops[sheet.title]),
                len(tops[sheet.title]) > 2,
            ),
        )
    else:
        choices = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
        choices |= {fold(sheet.title): sheet for sheet in sheets}
        if (chosen := choices.get(fold(str(wanted)))) is None:
            raise SvmError(f"there is no sheet {wanted}", source, suggestion(str(wanted), tops))
    rows = [_trimmed(row) for row in chosen.iter_rows(values_only=True)]
    return chosen.title, rows, [title for title in tops if tops[title] and title != chosen.title]


def _top_cells(sheet: Any) -> set[str]:
    rows = sheet.iter_rows(max_row=50, values_only=True)
    return {fold(str(value)) for row in rows for value in row if value is not None}


def _trimmed(row: Any) -> list[Any]:
    values = list(row)
    while values and values[-1] is None:
        values.pop()
    return values


def _spell(value: Any, mark: str, commas: bool) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        if commas and text[-4:-3] == "." and "e" not in text:
            text += "0"  # or, beside text such as 12,5, the number 1.234 would be read as 1234
        return text.replace(".", mark)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else str(value)
