"""The one reader of tables. The format is told by a file's content, never by its name."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from svmcli.errors import SvmError
from svmcli.files.archive import starts_archive
from svmcli.files.formats.delimited import delimited_tables
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.streams import ByteChunk, read_blocks, source_name, text_blocks
from svmcli.files.table import Table

CHUNK_BYTES = 4 * 2**20

_COMMENTS = rb"(?:[ \t]*+(?:%b[^\n]*+)?\n)*+[ \t]*+"
_ARFF = re.compile(_COMMENTS % b"%" + rb"@relation\s", re.IGNORECASE)
_LIBSVM = re.compile(
    rb"(?:%b[-+.\deE]++[ \t]*+\n)*+" % (_COMMENTS % b"#")
    + _COMMENTS % b"#"
    + rb"[-+.,\deE]++(?:[ \t]++qid:\d++)?[ \t]++\d++:[-+.\deE]++"
    + rb"(?:[ \t]++\d++:|[ \t]*+(?:[#\n]|\Z))"
)
# New rows for a model of such data may lack their labels, or hold nothing but zeros.
_NEW_LIBSVM = re.compile(_COMMENTS % b"#" + rb"(?:[-+.\deE]++ *+(?:\n|\Z)|(?:\S++[ \t]++)??\d++:)")
_JSON = re.compile(rb'\s*+(?:\[\s*+)?\{\s*+"')
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read_table(
    source: str | Path, options: ReadOptions | None = None, hints: Hints | None = None
) -> Table:
    """A whole table from a file, or from standard input for `-`."""
    (table,) = _tables(source, options or ReadOptions(), hints or Hints(), None)
    return table


def read_chunks(
    source: str | Path,
    options: ReadOptions | None = None,
    hints: Hints | None = None,
    chunk_bytes: int = CHUNK_BYTES,
) -> Iterator[Table]:
    """A table in pieces, at least one, each as soon as its rows have arrived.

    Give `hints.formats`, or each piece is typed by its own rows. `Table.rows` and the lines in
    messages count from the start of the file. Excel and ARFF files come in one piece.
    """
    return _tables(source, options or ReadOptions(), hints or Hints(), chunk_bytes)


def _tables(
    source: str | Path, options: ReadOptions, hints: Hints, size: int | None
) -> Iterator[Table]:
    name = source_name(source)
    blocks = read_blocks(source, size)
    first = next(blocks)
    blocks = chain([first], blocks)
    if starts_archive(first.data):
        raise SvmError("this is a model, not a table", name, "give the data here")
    if first.data.startswith(b"PK\x03\x04"):
        from svmcli.files.formats.excel import excel_table

        yield excel_table(b"".join(block.data for block in blocks), name, options, hints)
    elif first.data.startswith(_OLD_EXCEL):
        what = "this is an old (.xls) or password-protected Excel file"
        raise SvmError(what, name, "save it as .xlsx or CSV")
    elif options.sheet is not None:
        raise SvmError("--sheet applies only to Excel files", name, "leave it out")
    elif first.data.startswith(b"PAR1\x15"):
        from svmcli.files.formats.frames import parquet_tables

        data = b"".join(block.data for block in blocks)
        yield from parquet_tables(data, name, options, hints, size)
    else:
        yield from _text_tables(text_blocks(blocks, options.encoding, name), name, options, hints)


def _text_tables(
    blocks: Iterator[ByteChunk], name: str, options: ReadOptions, hints: Hints
) -> Iterator[Table]:
    first = next(blocks)
    blocks = chain([first], blocks)
    if _ARFF.match(first.data):
        from svmcli.files.formats.frames import arff_table

        yield arff_table(b"".join(block.data for block in blocks).decode(), name, options, hints)
    elif options.sep is None and (
        _LIBSVM.match(first.data) or (hints.sparse and _NEW_LIBSVM.match(first.data))
    ):
        from svmcli.files.formats.libsvm import libsvm_tables

        yield from libsvm_tables(blocks, name, options, hints)
    elif _JSON.match(first.data):
        raise SvmError("this is JSON, not a table", name, "save it as CSV, Excel or Parquet")
    else:
        yield from delimited_tables(blocks, name, options, hints)
