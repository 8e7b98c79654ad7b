"""Reading ARFF files, split into tokens by the rules of Weka's own reader."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed
from svmcli.files.cells.dates import ZONE_NAME, clock_seconds, utc_offset
from svmcli.files.cells.distinct import TEXT_MARKERS
from svmcli.files.formats.frames import frame_table
from svmcli.files.options import ROW_WEIGHTS, Hints, ReadOptions
from svmcli.files.streams import check_memory
from svmcli.files.table import Table

# Commas and blanks separate tokens alike, and % starts a comment.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[^\0- ,{}'"%]++|[{}'"]""")
_WORD = re.compile(r"[^\0- ,]+")
_SPECIAL = re.compile(r"""[{}'"%]""")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|u[0-9a-cA-Ce-fE-F][0-9a-fA-F]{3}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_TYPES = {"integer": "numeric", "real": "numeric", "{": "nominal"}
_DATE_PIECE = re.compile(r"'([^']*)'|(([A-Za-z])\3*)|.")
# Java's SimpleDateFormat in the terms of strptime: whole runs of a letter first, then any run.
_DATE_CODES = {"yy": "%y", "M": "%m", "MM": "%m", "MMM": "%b", "EEEE": "%A"}
_DATE_LETTERS = dict(zip("yMdDHhmsSaEZXz", "YBdjHIMSfpazzz", strict=True))
_FIRST_YEAR = date.today().year - 80  # the earliest year that two digits mean in Java
_POSIX_FIRST_YEAR = 1969  # for models whose format has no first_year
_ZONE = re.compile(rf"{ZONE_NAME}(?:[-+][\d:]+)?(?![A-Za-z])")


class _InvalidLine(Exception):
    """A fault in one line, whose number the caller knows."""


@dataclass
class _Attribute:
    """A declared column. `details` holds a nominal attribute's values, or a date's format."""

    name: str
    type: str
    details: list[str]


def arff_table(text: str, source: str, options: ReadOptions, hints: Hints) -> Table:
    """Return the table. Nominal attributes are text even where their values are digits."""
    attributes: list[_Attribute] = []
    zeros: list[str] = []  # filled at the @data line
    rows = []
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.lstrip()[:9].lower() == "@relation" or not (tokens := _tokens(line)):
                continue
            if zeros:
                rows.append(_row(tokens, line, zeros))
                lines.append(number)
            elif attributes and tokens[0].lower() == "@data":
                check_memory(source, len(text), text.count("\n") * len(attributes))
                zeros = [_zero(attribute) for attribute in attributes]
            else:
                attributes.append(_attribute(tokens))
        except _InvalidLine as error:
            raise _invalid(str(error), source, number) from error
    if not zeros:
        raise SvmError("not valid ARFF: there is no @data line", source, "copy it again")
    *values, weights = np.array(rows, object).reshape(len(rows), len(attributes) + 1).T
    columns = list(zip(attributes, values, strict=True))
    if (weights != "1").any():
        columns.insert(0, (_Attribute(ROW_WEIGHTS, "numeric", []), weights))
    typed = [_column(attribute, cells, hints, source, lines) for attribute, cells in columns]
    frame = pd.DataFrame(dict(enumerate(typed)))
    frame.columns = [attribute.name for attribute, _ in columns]
    levels = {level for each in attributes if each.type == "nominal" for level in each.details}
    if options.na is None and hints.formats is None and not levels.isdisjoint(TEXT_MARKERS):
        options = replace(options, na=[text for text in TEXT_MARKERS if text not in levels])
    table = frame_table(frame, options, hints, source, lines=lines)
    for format in table.formats.values():
        if format["kind"] == "date":
            format["first_year"] = _FIRST_YEAR
    return table


def _invalid(what: str, source: str, line: int) -> SvmError:
    return SvmError(f"not valid ARFF: {what}", f"{source}, line {line}", "correct this line")


def _tokens(line: str) -> list[str]:
    """Return a line's tokens, with their quotes still on and without its comment."""
    if not _SPECIAL.search(line):
        return _WORD.findall(line)
    tokens = [token for token in _TOKEN.findall(line) if token[0] != "%"]
    if "'" in tokens or '"' in tokens:
        raise _InvalidLine("a quote is not closed")
    return tokens


def _unquoted(token: str) -> str:
    return _ESCAPE.sub(_unescaped, token[1:-1]) if token[0] in "'\"" else token


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _ESCAPED.get(code, code)
    return chr(int(code[1:], 16) if code[0] == "u" else int(code, 8))


def _attribute(tokens: list[str]) -> _Attribute:
    if tokens[0].lower() != "@attribute" or len(tokens) < 3:
        raise _InvalidLine("expected @attribute with a name and a type")
    name = _unquoted(tokens[1])
    declared = tokens[2].lower().partition("[")[0]  # a number's range, [1,9], means nothing
    type = _TYPES.get(declared, declared)
    if type not in ("numeric", "nominal", "string", "date"):
        raise _InvalidLine(f"{name} has the type {declared}, which a flat table cannot hold")
    if type == "nominal" and tokens[-1] != "}":
        raise _InvalidLine(f"the values of {name} do not end in }}")
    return _Attribute(name, type, [_unquoted(token) for token in tokens[3:] if token != "}"])


def _zero(attribute: _Attribute) -> str:
    """Return the token that a sparse row means by leaving an attribute out."""
    if attribute.type == "nominal" and attribute.details:
        return "'" + attribute.details[0].replace("\\", "\\\\") + "'"
    return "0" if attribute.type == "numeric" else "?"


def _row(tokens: list[str], line: str, zeros: list[str]) -> list[str]:
    """Return one token for each attribute, and then the row's weight."""
    weight = "1"
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        weight = tokens[-2]
        tokens = tokens[:-3]
    if tokens[0] == "{":
        if tokens[-1] != "}" or len(tokens) % 2:
            raise _InvalidLine("a sparse row must hold pairs of an index and a value")
        cells = zeros.copy()
        for index, value in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
            if not (index.isdecimal() and len(index) < 10 and int(index) < len(cells)):
                raise _InvalidLine(f"there is no attribute {index[:60]}")
            cells[int(index)] = value
        return [*cells, weight]
    if len(tokens) != len(zeros) and not _SPECIAL.search(line):
        # Programs other than Weka leave a missing value empty.
        by_commas = [cell.strip() or "?" for cell in line.split(",")]
        tokens = by_commas if len(by_commas) == len(zeros) else tokens
    if len(tokens) != len(zeros):
        raise _InvalidLine(f"this row has {len(tokens)} values for {len(zeros)} attributes")
    return [*tokens, weight]


def _column(
    attribute: _Attribute, tokens: np.ndarray, hints: Hints, source: str, lines: Sequence[int]
) -> pd.Series:
    """Return an attribute's values in their declared type, refusing any that do not fit it."""
    codes, distinct = pd.factorize(tokens)
    texts = pd.Series([None if each == "?" else _unquoted(each) for each in distinct], dtype=object)
    trained = (hints.formats or {}).get(attribute.name, {})
    values = texts
    wanted = ""
    if attribute.type == "numeric":
        values = pd.Series([_number(text) for text in texts], dtype=object)
        wanted = "a number"
    elif attribute.type == "nominal":
        values = texts.where(texts.isin(attribute.details)).astype("category")
        wanted = f"one of {listed(attribute.details)}"
    elif attribute.type == "date" and attribute.details and trained.get("kind", "date") == "date":
        first_year = trained.get("first_year", _POSIX_FIRST_YEAR if trained else _FIRST_YEAR)
        values = _dates(texts, " ".join(attribute.details), first_year)
        wanted = f"a date in the format {' '.join(attribute.details)}"
    wrong = (values.isna() & texts.notna()).to_numpy()[codes]
    if wrong.any():
        row = int(wrong.argmax())
        what = f"{texts[codes[row]][:60]!r} in {attribute.name} is not {wanted}"
        raise _invalid(what, source, lines[row])
    values = values.astype(float) if attribute.type == "numeric" else values
    return values.take(codes).reset_index(drop=True)


def _number(text: str | None) -> str | float | None:
    """Return a float, or None for what is no number. NaN stays text, so that it is not None."""
    try:
        number = float(text or "")
    except ValueError:
        return None
    return "nan" if np.isnan(number) else number


def _dates(texts: pd.Series, java_format: str, first_year: int) -> pd.Series:
    """Parse dates in a SimpleDateFormat pattern, with NaT for those that do not follow it."""
    if all(clock_seconds(text) is not None for text in texts.dropna()) and ":" in java_format:
        return texts
    pattern = _DATE_PIECE.sub(_strptime_piece, java_format)
    if "%z" in pattern:
        texts = texts.str.replace(_ZONE, lambda zone: utc_offset(zone[0]) or zone[0], regex=True)
    try:
        zoned = pd.to_datetime(texts, format=pattern, errors="coerce", utc=True)
    except (ValueError, re.error):  # strptime has no such pattern
        return pd.Series(None, texts.index, object)
    dates = zoned.dt.tz_localize(None)
    if "%y" in pattern:
        return dates.mask(dates.dt.year >= first_year + 100, dates - pd.DateOffset(years=100))
    return dates


def _strptime_piece(piece: re.Match[str]) -> str:
    quoted, run, letter = piece.groups()
    if run:
        return _DATE_CODES.get(run) or "%" + _DATE_LETTERS.get(letter, "?")
    literal = piece[0] if quoted is None else quoted or "'"
    return literal.replace("%", "%%")
