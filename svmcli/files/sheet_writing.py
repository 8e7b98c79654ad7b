"""Writing one sheet as an Excel workbook.

openpyxl keeps the rows in a temporary file, which a killed command would leave behind, and rounds
the 17th digit of a float. A workbook of plain cells is a few short XML files, so it is made here.
"""

import io
import math
import re
import zipfile
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any
from xml.sax.saxutils import escape

from svmcli.errors import SvmError

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767

_OTHER_FORMAT = "write .csv or .parquet"
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_EXCEL_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")  # Excel would read _x0041_ as A
_EPOCH = datetime(1899, 12, 30)
_FIRST_DATE = datetime(1900, 3, 1)  # Excel counts earlier days wrongly

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f"{_SCHEMAS}/spreadsheetml/2006/main"
_RELATION = f"{_SCHEMAS}/officeDocument/2006/relationships"
_CONTENT = "application/vnd.openxmlformats-"
_PARTS = ("worksheet", "sharedStrings", "styles")


def _relationships(targets: dict[str, str]) -> str:
    entries = "".join(
        f'<Relationship Id="{kind}" Type="{_RELATION}/{kind}" Target="{target}"/>'
        for kind, target in targets.items()
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{entries}</Relationships>'


def _content_type(part: str, kind: str) -> str:
    content = f"{_CONTENT}officedocument.spreadsheetml.{kind}+xml"
    return f'<Override PartName="/xl/{part}.xml" ContentType="{content}"/>'


_FIXED_FILES = {
    "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
    f'<Default Extension="rels" ContentType="{_CONTENT}package.relationships+xml"/>'
    '<Default Extension="xml" ContentType="application/xml"/>'
    f"{_content_type('workbook', 'sheet.main')}"
    f"{''.join(_content_type(part, part) for part in _PARTS)}</Types>",
    "_rels/.rels": _relationships({"officeDocument": "xl/workbook.xml"}),
    "xl/_rels/workbook.xml.rels": _relationships({part: f"{part}.xml" for part in _PARTS}),
    "xl/workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATION}">'
    '<sheets><sheet name="Sheet1" sheetId="1" r:id="worksheet"/></sheets></workbook>',
    # Style 0 is the plain one, and style 1 shows a date.
    "xl/styles.xml": f'<styleSheet xmlns="{_MAIN}">'
    '<numFmts count="1"><numFmt numFmtId="164" formatCode="yyyy-mm-dd h:mm:ss"/></numFmts>'
    '<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills count="2"><fill><patternFill patternType="none"/></fill>'
    '<fill><patternFill patternType="gray125"/></fill></fills>'
    '<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>'
    '<cellXfs count="2"><xf xfId="0"/><xf numFmtId="164" xfId="0" applyNumberFormat="1"/></cellXfs>'
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
    "</styleSheet>",
}


def workbook_bytes(rows: Iterable[Sequence[Any]]) -> bytes:
    """Return an .xlsx file of these rows, in which None is an empty cell and no text a formula."""
    strings: dict[str, int] = {}
    letters: list[str] = []
    sheet = [f'<worksheet xmlns="{_MAIN}"><sheetData>']
    for number, row in enumerate(rows, 1):
        if number > MAX_ROWS or len(row) > MAX_COLUMNS:
            what = f"a sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns"
            raise SvmError(f"the table is too large: {what}", cure=_OTHER_FORMAT)
        letters = letters or [_column_letters(position) for position in range(len(row))]
        cells = "".join(
            f'<c r="{column}{number}"{_cell(value, strings)}</v></c>'
            for column, value in zip(letters, row, strict=True)
            if value is not None
        )
        sheet.append(f'<row r="{number}">{cells}</row>')
    sheet.append("</sheetData></worksheet>")
    texts = "".join(f'<si><t xml:space="preserve">{_xml_text(text)}</t></si>' for text in strings)
    files = _FIXED_FILES | {
        "xl/worksheet.xml": "".join(sheet),
        "xl/sharedStrings.xml": f'<sst xmlns="{_MAIN}">{texts}</sst>',
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, xml in files.items():
            declared = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n' + xml
            archive.writestr(zipfile.ZipInfo(name), declared, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _column_letters(position: int) -> str:
    """Return A for 0, Z for 25, AA for 26, and so on."""
    before, last = divmod(position, 26)
    return (_column_letters(before - 1) if before else "") + chr(ord("A") + last)


def _cell(value: Any, strings: dict[str, int]) -> str:
    """Return a cell's XML from its type to its value, adding new text to the shared `strings`."""
    if isinstance(value, bool):
        return f' t="b"><v>{value:d}'
    if isinstance(value, int | float) and math.isfinite(value):
        return f"><v>{value}"
    if isinstance(value, datetime) and value.tzinfo is None and value >= _FIRST_DATE:
        return f' s="1"><v>{(value - _EPOCH) / timedelta(days=1)}'
    return f' t="s"><v>{strings.setdefault(str(value), len(strings))}'


def _xml_text(text: str) -> str:
    """Escape text, and spell out the characters that XML forbids."""
    text = _NOT_XML.sub(lambda found: repr(found[0])[1:-1], text)
    if len(text) > MAX_CHARACTERS:
        what = f"a cell is longer than the {MAX_CHARACTERS:,} characters that a sheet holds"
        raise SvmError(what, cure=_OTHER_FORMAT)
    return escape(_EXCEL_ESCAPE.sub("_x005F_", text), {"\r": "&#13;"})
