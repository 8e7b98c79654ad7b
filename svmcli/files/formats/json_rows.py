"""Reading tables from JSON, and from JSON Lines, which has one object on each line."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from svmcli.errors import SvmError, listed
from svmcli.files.formats.frames import frame_table
from svmcli.files.formats.nested import MAX_NESTING, spelled_as_json
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.streams import UNDECODED, ByteChunk, joined, not_text
from svmcli.files.table import Table

_ONE_LINE_OBJECT = re.compile(rb"\s*+\{[^\n]*\}[ \t]*+(?:\n|\Z)")
_BLANKS = re.compile(r"(?:\s++|(?:#|//|```)[^\n]*+)*+")  # with comments and Markdown fences
_DECODER = json.JSONDecoder()
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_HALF_CHARACTER = "a \\u escape holds half of a character"
_SHAPE = "give an array of objects, or one object on each line, such as pandas' orient='records'"


def json_tables(
    chunks: Iterator[ByteChunk], source: str, options: ReadOptions, hints: Hints
) -> Iterator[Table]:
    """Yield a table for each chunk of JSON Lines, or one table for any other JSON."""
    first = next(chunks)
    chunks = chain([first], chunks)
    has_lines = _ONE_LINE_OBJECT.match(first.data) is not None
    by_line = has_lines and hints.keep_bad_rows
    if not has_lines:
        chunks = iter([ByteChunk(joined(chunks, source), last=True)])
    # The rows of a pipe may each omit any key, so a lacking column shows only at the end.
    forms = {format.get("forms") for format in (hints.formats or {}).values()}
    names = [name for name in hints.formats or () if name not in forms] if hints.piped else []
    unseen = [name for name in hints.needed if name in names]
    line = 1
    row = 0
    for data, last in chunks:
        records, lines, errors = _records(data.decode(), source, line, by_line)
        line += data.count(b"\n")
        if not records and (row or not last):
            continue
        if not any(records) and not row and hints.formats is None:
            raise SvmError("the file has no rows", source, "check the step that made it")
        if not row and lines is not None and len(lines) == 1:
            if inner := _inner_records(records[0], hints):
                records = inner
                lines = None
            elif last and hints.formats is None:
                raise SvmError("this is a single JSON object, not a table", source, _SHAPE)
        records = [_with_truth_spelled(record) for record in records]
        try:
            table = frame_table(
                records,
                options,
                hints,
                source,
                row,
                lines,
                names if records else names or hints.names,
            )
        except UnicodeEncodeError as error:
            raise SvmError(_HALF_CHARACTER, source, "save the file again") from error
        if table.errors is not None:
            table.errors.update({row + place: error for place, error in errors.items()})
        if unseen and records:
            unseen = [
                name
                for name in unseen
                if table.origin and table.origin.cells(name, table.rows[:0]) is None
            ]
            if unseen and not row:
                table.warn(f"the first row lacks {listed(unseen)}; an absent key counts as missing")
        # Later chunks have the first one's columns, even if all their rows omit a key.
        names = names or [name for name in table.names if name not in forms]
        yield table
        row += len(records)
    if unseen and row:
        what = f"the model needs columns that no row has: {listed(unseen, most=100)}"
        raise SvmError(what, source, "give the data the columns that it had in training")


def _with_truth_spelled(record: dict[str, Any]) -> dict[str, Any]:
    if bool not in map(type, record.values()):
        return record
    return dict(zip(record, spelled_as_json(record.values()), strict=True))


def _records(
    text: str, source: str, first_line: int, by_line: bool
) -> tuple[list[dict[str, Any]], list[int] | None, dict[int, SvmError]]:
    """Return the objects in the text, and the line of each unless they stand in an array.

    by_line: read each line alone. A bad one gives an empty object, whose error is returned too.
    """
    records: list[dict[str, Any]] = []
    lines = []
    errors = {}
    for line, part in enumerate(text.split("\n") if by_line else [text], first_line):
        try:
            values = list(_values(part, source, line))
            if by_line and (UNDECODED in part or "\\u" in part):
                _check_characters(part, values, f"{source}, line {line}")
        except SvmError as error:
            if not by_line:
                raise
            errors[len(records)] = error
            values = [(line, {})]
        for own_line, value in values:
            records += value if isinstance(value, list) else [value]
            lines += [own_line] if isinstance(value, dict) else []
    return records, lines if len(lines) == len(records) else None, errors


def _values(text: str, source: str, first_line: int) -> Iterator[tuple[int, Any]]:
    """Yield each object or array of objects in the text, with the line on which it starts."""
    line = first_line
    start = 0
    position = _after_blanks(text, 0)
    while position < len(text):
        line += text.count("\n", start, position)
        start = position
        try:
            value, end = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            where = f"{source}, line {first_line + error.lineno - 1}"
            raise SvmError(f"not valid JSON: {error.msg}", where, "correct this line") from error
        except (RecursionError, ValueError) as error:
            what = f"a number is too long, or nesting passes the limit of {MAX_NESTING} levels"
            raise SvmError(what, f"{source}, line {line}", "correct this line") from error
        objects = value if isinstance(value, list) else [value]
        if not all(isinstance(each, dict) for each in objects):
            raise SvmError("a row is not a JSON object", f"{source}, line {line}", _SHAPE)
        yield line, value
        position = _after_blanks(text, end)


def _check_characters(text: str, values: Any, where: str) -> None:
    """Refuse a line that has bytes of another encoding, or whose values are no valid text."""
    if UNDECODED in text:
        raise not_text(where)
    if _SURROGATE.search(json.dumps(values, ensure_ascii=False)):
        raise SvmError(_HALF_CHARACTER, where, "correct this line")


def _inner_records(top: dict[str, Any], hints: Hints) -> list[dict[str, Any]]:
    """Return the rows of the table that one object holds, or none if it holds no table.

    They are an array of objects under one key, or pandas' columns of values by row number.
    """
    arrays = [value for value in top.values() if isinstance(value, list) and value]
    tables = [array for array in arrays if all(isinstance(each, dict) for each in array)]
    rows = tables[0] if len(tables) == 1 else []
    numbers = {tuple(cells) if isinstance(cells, dict) else ("",) for cells in top.values()}
    if len(numbers) == 1 and all(map(str.isdecimal, index := numbers.pop())):
        rows = [{name: cells[number] for name, cells in top.items()} for number in index]
    # A model may instead be given one row, which has its columns as values or nested in objects.
    names = [name for name in top if not isinstance(top[name], dict)]
    names += [f"{name}.{key}" for name in top if isinstance(top[name], dict) for key in top[name]]
    return rows if set(hints.formats or ()).isdisjoint(names) else []


def _after_blanks(text: str, position: int) -> int:
    return next(_BLANKS.finditer(text, position)).end()
