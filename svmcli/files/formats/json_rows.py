"""Reading tables from JSON, and from JSON Lines, which has one object on each line."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from svmcli.errors import SvmError
from svmcli.files.formats.frames import frame_table
from svmcli.files.formats.nested import MAX_NESTING, records_frame
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.streams import ByteChunk, joined
from svmcli.files.table import Table

_ONE_LINE_OBJECT = re.compile(rb"\s*+\{[^\n]*\}[ \t]*+(?:\n|\Z)")
_BLANKS = re.compile(r"(?:\s++|(?:#|//|```)[^\n]*+)*+")  # with comments and Markdown fences
_SHAPE = "give an array of objects, or one object on each line, such as pandas' orient='records'"


def json_tables(
    chunks: Iterator[ByteChunk], source: str, options: ReadOptions, hints: Hints
) -> Iterator[Table]:
    """Yield a table for each chunk of JSON Lines, or one table for any other JSON."""
    first = next(chunks)
    chunks = chain([first], chunks)
    if not _ONE_LINE_OBJECT.match(first.data):
        chunks = iter([ByteChunk(joined(chunks, source), last=True)])
    names: list[str] = []
    line = 1
    row = 0
    for data, last in chunks:
        records, lines = _records(data.decode(), source, line)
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
        try:
            # Later chunks have the first one's columns, even if all their rows omit a key.
            frame = records_frame(records, source, names if records else hints.names)
            names = frame.columns.tolist()
            yield frame_table(frame, options, hints, source, row, lines)
        except UnicodeEncodeError as error:
            what = "a \\u escape holds half of a character"
            raise SvmError(what, source, "save the file again") from error
        row += len(records)


def _records(text: str, source: str, line: int) -> tuple[list[dict[str, Any]], list[int] | None]:
    """Return the objects in the text, and the line of each unless they stand in an array."""
    decode = json.JSONDecoder().raw_decode
    first_line = line
    records = []
    lines = []
    start = 0
    position = _after_blanks(text, 0)
    while position < len(text):
        line += text.count("\n", start, position)
        start = position
        try:
            value, end = decode(text, position)
        except json.JSONDecodeError as error:
            where = f"{source}, line {first_line + error.lineno - 1}"
            raise SvmError(f"not valid JSON: {error.msg}", where, "correct this line") from error
        except (RecursionError, ValueError) as error:
            what = f"a number is too long, or nesting passes the limit of {MAX_NESTING} levels"
            raise SvmError(what, f"{source}, line {line}", "correct this line") from error
        objects = value if isinstance(value, list) else [value]
        if not all(isinstance(each, dict) for each in objects):
            raise SvmError("a row is not a JSON object", f"{source}, line {line}", _SHAPE)
        records += objects
        lines += [line] if isinstance(value, dict) else []
        position = _after_blanks(text, end)
    return records, lines if len(lines) == len(records) else None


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
