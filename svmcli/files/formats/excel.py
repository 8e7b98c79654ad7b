"""Reading Excel workbooks. A sheet is turned into CSV, so that every rule for text holds for it."""

import csv
import io
import re
import warnings
import zipfile
from dataclasses import replace
from datetime import datetime, time
from typing import Any
from urllib.parse import urljoin
from xml.etree.ElementTree import fromstring, iterparse

from openpyxl import load_workbook
from openpyxl.utils import get_column_letter, range_boundaries

from svmcli.errors import SvmError, listed, suggestion
from svmcli.files.formats.delimited import delimited_tables
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.selectors import fold
from svmcli.files.streams import ByteChunk, check_memory
from svmcli.files.table import Table

_HEADER_ROWS = 50  # a header is looked for this far down each sheet
# A sheet that spans more cells than this may be only this many times as large as its table.
_SMALL_SHEET_CELLS = 2_000_000
_MAX_SPREAD = 10
_WORKBOOK = re.compile(r"xl/(workbook\d*\.xml)")
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s[^>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>]")
_UNCALCULATED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")

Rows = list[list[Any]]


def excel_table(data: bytes, source: str, options: ReadOptions, hints: Hints) -> Table:
    """Return the table of the sheet that `options` names, or else of the likeliest one."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            title, rows, others = _read_sheet(data, source, options.sheet, hints)
    except (SvmError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        what = f"this is no readable Excel workbook ({error})"
        raise SvmError(what, source, "unpack it if it is a zip file, or save it again") from error
    has_commas = any(isinstance(value, str) and "," in value for row in rows for value in row)
    mark = options.decimal or "."
    text = io.StringIO()
    cells = ([_spell(value, mark, has_commas) for value in row] for row in rows)
    # With both characters in the line ending, the writer quotes a cell that holds either.
    csv.writer(text, lineterminator="\r\n").writerows(cells)
    lines = text.getvalue().replace("\r\n", "\n").replace("\r", "\n")
    chunks = iter([ByteChunk(lines.encode(), last=True)])
    options_for_csv = replace(options, sep=",")
    (table,) = delimited_tables(chunks, f"{source}, sheet {title}", options_for_csv, hints)
    if others and options.sheet is None:
        table.notes.insert(0, f"read sheet {title} (--sheet chooses another: {listed(others)})")
    return table


def _read_sheet(
    data: bytes, source: str, wanted: str | None, hints: Hints
) -> tuple[str, Rows, list[str]]:
    """Return the chosen sheet's title and rows, and the titles of the other sheets with rows."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_memory(source, sum(member.file_size for member in archive.infolist()))
    sheets = load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # the stated size is often wrong
    tops = {sheet.title: _top_cells(sheet) for sheet in sheets}
    chosen = _choose_sheet(sheets, tops, wanted, hints)
    if chosen is None:
        raise SvmError(f"there is no sheet {wanted}", source, suggestion(str(wanted), tops))
    # openpyxl's fast mode shows neither formulas beside their values nor merged ranges.
    workbook_xml, xml = _xml_parts(archive, chosen.title)
    where = f"{source}, sheet {chosen.title}"
    if cell := _formula_without_value(xml, bool(_UNCALCULATED.search(workbook_xml))):
        cure = "open the workbook in a spreadsheet program and save it again"
        raise SvmError("this formula has no saved value", f"{where}, cell {cell}", cure)
    rows = _rows(chosen, where)
    _fill_merged(rows, [found.decode() for found in _MERGED_RANGE.findall(xml)])
    return chosen.title, rows, [title for title in tops if tops[title] and title != chosen.title]


def _xml_parts(archive: zipfile.ZipFile, title: str) -> tuple[bytes, bytes]:
    """Return the XML of the workbook, and that of the sheet to which it links this title."""
    name = next(found[1] for found in map(_WORKBOOK.fullmatch, archive.namelist()) if found)
    workbook = archive.read(f"xl/{name}")
    sheets = {sheet.get("name"): sheet for sheet in fromstring(workbook).iterfind(".//{*}sheet")}
    link = next(value for key, value in sheets[title].items() if key.endswith("}id"))
    links = {each.get("Id"): each for each in fromstring(archive.read(f"xl/_rels/{name}.rels"))}
    return workbook, archive.read(urljoin("/xl/", links[link].get("Target"))[1:])


def _rows(sheet: Any, where: str) -> Rows:
    """Return the rows up to the last filled one, at equal length. Refuse a far stray cell."""
    filled: dict[int, list[Any]] = {}
    width = 0
    most_cells = 0
    for number, row in enumerate(map(_trimmed, sheet.iter_rows(values_only=True)), 1):
        if not row:
            continue
        filled[number] = row
        most_cells = max(most_cells, len(row) - row.count(None))
        if len(row) > width or number - 1 not in filled:
            farthest = f"{get_column_letter(len(row))}{number}"
        width = max(width, len(row))
        if number * width > max(_SMALL_SHEET_CELLS, _MAX_SPREAD * len(filled) * most_cells):
            what = "this cell lies far outside the table"
            raise SvmError(what, f"{where}, cell {farthest}", "clear it, or move it nearer")
    rows = (filled.get(number, []) for number in range(1, max(filled, default=0) + 1))
    return [row + [None] * (width - len(row)) for row in rows]


def _choose_sheet(
    sheets: list[Any], tops: dict[str, set[str]], wanted: str | None, hints: Hints
) -> Any:
    """Return the sheet that is named, or else the first visible one that best fits the hints."""
    if wanted is not None:
        choices = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
        choices |= {fold(sheet.title): sheet for sheet in sheets}
        return choices.get(fold(str(wanted)))
    names = {fold(name) for name in hints.names}

    def rank(sheet: Any) -> tuple[bool, bool, int, bool]:
        top = tops[sheet.title]
        return bool(top), sheet.sheet_state == "visible", len(names & top), len(top) > 2

    return max(sheets, key=rank)


def _formula_without_value(xml: bytes, uncalculated: bool) -> str | None:
    """Return the first cell whose formula was never calculated, if there is one.

    Such a cell has no value. XlsxWriter instead saves 0 for all, and asks for a recalculation.
    """
    if not _FORMULA.search(xml):
        return None
    first: str | None = None
    all_zero = uncalculated
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}c") and element.find("{*}f") is not None:
            value = element.findtext("{*}v") or element.findtext("{*}is/{*}t")
            if not value and element.get("t") != "str":  # a formula may give empty text
                return element.get("r", "?")
            first = first or str(element.get("r"))
            all_zero = all_zero and value == "0"
        elif element.tag.endswith("}row"):
            element.clear()
    return first if all_zero else None


def _fill_merged(rows: Rows, ranges: list[str]) -> None:
    """Give every cell of a merged range its value, in place.

    A title that is alone in its row stays one cell, and a column with no values stays empty.
    """
    if not ranges:
        return
    used = [any(value is not None for value in column) for column in zip(*rows, strict=True)]
    counts = [len(row) - row.count(None) for row in rows]
    for left, top, right, bottom in map(range_boundaries, ranges):
        if top > len(rows) or left > len(used) or (counts[top - 1] == 1 and right > left):
            continue
        value = rows[top - 1][left - 1]
        columns = [at for at in range(left - 1, min(right, len(used))) if used[at]]
        for position in range(top - 1, min(bottom, len(rows))):
            for at in columns if counts[position] else ():
                rows[position][at] = value


def _top_cells(sheet: Any) -> set[str]:
    rows = sheet.iter_rows(max_row=_HEADER_ROWS, values_only=True)
    return {fold(str(value)) for row in rows for value in row if value is not None}


def _trimmed(row: Any) -> list[Any]:
    values = list(row)
    while values and values[-1] is None:
        values.pop()
    return values


def _spell(value: Any, mark: str, has_commas: bool) -> str:
    """Return a cell's value as text that the CSV reader gives back unchanged."""
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        if has_commas and text[-4:-3] == "." and "e" not in text:
            text += "0"  # or, beside text such as 12,5, the number 1.234 would be read as 1234
        return text.replace(".", mark)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else str(value)
