"""The one reader of tables. The format is told by a file's content, never by its name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from svmcli.errors import SvmError
from svmcli.files.formats.delimited import delimited_tables
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.outputs import MODEL, kind_by_signature
from svmcli.files.streams import (
    ByteChunk,
    byte_chunks,
    check_row_size,
    joined,
    source_name,
    text_chunks,
)
from svmcli.files.table import Table

CHUNK_BYTES = 4 * 2**20

_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_PARQUET = b"PAR1\x15"
_JSON = re.compile(
    rb"(?:\s++|(?:#|//|```)[^\n]*+)*+"  # blanks, comments or a Markdown fence
    + rb'(?:(?:\[\s*+)?\{\s*+["}]|\[\s*+(?:\[|\]\s*+\Z))'  # an object, or an array of them
)
_AMBIGUOUS = re.compile(rb"(?:[\s\[{]|(?:[#%]|//|```).*+)*+")  # the start of several formats
# Blank lines and comment lines, whose mark is filled in.
_SKIPPED = rb"(?:[ \t]*+(?:%b[^\n]*+)?\n)*+[ \t]*+"
_ARFF = re.compile(_SKIPPED % b"%" + rb"@relation\s", re.IGNORECASE)
_LIBSVM = re.compile(
    rb"(?:%b[-+.\deE]++[ \t]*+\n)*+" % (_SKIPPED % b"#")  # rows of nothing but a label
    + _SKIPPED % b"#"
    + rb"[-+.,\deE]++(?:[ \t]++qid:\d++)?[ \t]++\d++:[-+.\deE]++"  # a label and one pair
    + rb"(?:[ \t]++\d++:|[ \t]*+(?:[#\n]|\Z))"  # another pair, or the end of the line
)
# New rows for a model of such data may lack their labels, or hold nothing but zeros.
_NEW_LIBSVM = re.compile(_SKIPPED % b"#" + rb"(?:[-+.\deE]++ *+(?:\n|\Z)|(?:\S++[ \t]++)??\d++:)")


def read_table(
    source: str | Path, options: ReadOptions | None = None, hints: Hints | None = None
) -> Table:
    """Read a whole table from a file, or from standard input for `-`."""
    (table,) = _tables(source, options or ReadOptions(), hints or Hints(), None)
    return table


def read_chunks(
    source: str | Path,
    options: ReadOptions | None = None,
    hints: Hints | None = None,
    chunk_bytes: int = CHUNK_BYTES,
) -> Iterator[Table]:
    """Read a table in pieces, at least one, each as soon as its rows have arrived.

    Give `hints.formats`, or each piece is typed by its own rows. `Table.rows` and the lines in
    messages count from the start of the file. Excel, ARFF and JSON arrays come in one piece.
    Rows of empty cells are kept, so that a prediction has one answer for each row of its input.
    """
    hints = replace(hints or Hints(), keep_empty_rows=True)
    return _tables(source, options or ReadOptions(), hints, chunk_bytes)


def _tables(
    source: str | Path, options: ReadOptions, hints: Hints, chunk_bytes: int | None
) -> Iterator[Table]:
    name = source_name(source)
    chunks = byte_chunks(source, chunk_bytes)
    first = next(chunks)
    chunks = chain([first], chunks)
    if kind_by_signature(first.data) == MODEL:
        raise SvmError("this is a model, not a table", name, "give the data here")
    if first.data.startswith(_ZIP):
        from svmcli.files.formats.excel import excel_table

        yield excel_table(joined(chunks, name), name, options, hints)
    elif first.data.startswith(_OLD_EXCEL):
        what = "this is an old (.xls) or password-protected Excel file"
        raise SvmError(what, name, "save it as .xlsx or CSV")
    elif options.sheet is not None:
        raise SvmError("--sheet applies only to Excel files", name, "leave it out")
    elif first.data.startswith(_PARQUET):
        from svmcli.files.formats.parquet import parquet_tables

        data = b"".join(chunk.data for chunk in chunks)
        yield from parquet_tables(data, name, options, hints, chunk_bytes)
    else:
        lines = text_chunks(chunks, options.encoding, name, hints)
        feed = _LineFeed(lines, one_by_one=hints.piped)
        for table in _text_tables(iter(feed), name, options, hints):
            feed.one_by_one = False
            yield table


@dataclass
class _LineFeed:
    """Passes on single lines while `one_by_one` is set, and whole chunks afterwards.

    A pipe's format and layout then come from its first lines, however many have arrived.
    """

    chunks: Iterator[ByteChunk]
    one_by_one: bool

    def __iter__(self) -> Iterator[ByteChunk]:
        for data, last in self.chunks:
            start = 0
            while self.one_by_one and start < len(data):
                stop = data.find(b"\n", start) + 1 or len(data)
                yield ByteChunk(data[start:stop], False)
                start = stop
            if start < len(data) or last:
                yield ByteChunk(data[start:], last)


def _text_tables(
    chunks: Iterator[ByteChunk], name: str, options: ReadOptions, hints: Hints
) -> Iterator[Table]:
    first = next(chunks)
    while not first.last and _AMBIGUOUS.fullmatch(first.data):
        later = next(chunks)
        first = ByteChunk(first.data + later.data, later.last)
        check_row_size(len(first.data), name)
    chunks = chain([first], chunks)
    if _ARFF.match(first.data):
        from svmcli.files.formats.arff import arff_table

        yield arff_table(joined(chunks, name).decode(), name, options, hints)
    elif options.sep is None and (
        _LIBSVM.match(first.data) or (hints.sparse and _NEW_LIBSVM.match(first.data))
    ):
        from svmcli.files.formats.libsvm import libsvm_tables

        yield from libsvm_tables(chunks, name, options, hints)
    elif _JSON.match(first.data):
        from svmcli.files.formats.json_rows import json_tables

        yield from json_tables(chunks, name, options, hints)
    else:
        yield from delimited_tables(chunks, name, options, hints)
