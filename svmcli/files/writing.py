"""Writing tables: CSV, TSV, JSON, JSON Lines, Markdown, bare values, Parquet, Excel, LIBSVM."""

import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, import_extra, listed
from svmcli.files.outputs import extension, open_output

EXTENSIONS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".md": "markdown",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
    ".libsvm": "libsvm",
}
_OTHER_TABLES = {".xls", ".ods", ".arff", ".feather", ".html"}
_NOT_WRITTEN = _OTHER_TABLES | {".png", ".svg", ".pdf", ".onnx", ".zip", ".bz2", ".xz"}
_BLOCK_CELLS = 500_000  # cells that are turned into text at once, which bounds the memory
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_SHEET_LIMITS = "1,048,576 rows, 16,384 columns, and 32,767 characters in a cell"
_FIRST_SHEET_DATE = datetime(1900, 3, 1)  # Excel counts earlier days wrongly

Frames = Iterable[pd.DataFrame]


def format_of(path: str | Path, default: str = "csv") -> str:
    """Return the format that a file's extension asks for, ignoring a final `.gz`."""
    suffix = extension(path)
    if suffix in _NOT_WRITTEN:
        raise SvmError(f"cannot write a table as {suffix}", str(path), f"use {listed(EXTENSIONS)}")
    return EXTENSIONS.get(suffix, default)


def write_table(
    frames: pd.DataFrame | Frames, path: str | Path = "-", format: str | None = None
) -> None:
    """Write a frame, or successive chunks of one, atomically; `-` is standard output.

    Each chunk of a text format is flushed before the next one is asked for. `value` writes
    the cells alone, one a line. `libsvm` takes the first column as the label.
    """
    format = format or format_of(path)
    with open_output(path) as stream:
        write_frames(frames, stream, format)


def write_frames(frames: pd.DataFrame | Frames, stream: BinaryIO, format: str) -> None:
    """Write a frame, or successive chunks of one, to an open stream."""
    _WRITERS[format]([frames] if isinstance(frames, pd.DataFrame) else frames, stream)


def json_text(value: Any) -> str:
    """Return one line of JSON at full precision, with null for what is missing or not finite."""
    return json.dumps(_plain(value), ensure_ascii=False)


def printable(text: str) -> str:
    """Spell out the characters that could steer a terminal or break an XML file."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def _plain(value: Any) -> Any:
    """Return a value in the types that JSON has."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if value is pd.NaT or value is pd.NA else str(value)


def _rows(frame: pd.DataFrame) -> list[list[Any]]:
    """Return the rows as Python values, with None for what is missing."""
    values = frame.to_numpy(object)
    return np.where(pd.isna(values), np.array(None), values).tolist()


def _blocks(frames: Frames) -> Iterator[pd.DataFrame]:
    """Yield the rows in blocks of bounded size. An empty frame still gives its header."""
    for frame in frames:
        step = max(1, _BLOCK_CELLS // max(1, frame.shape[1]))
        for start in range(0, max(1, len(frame)), step):
            yield frame.iloc[start : start + step] if len(frame) > step else frame


def _send(stream: BinaryIO, text: str) -> None:
    stream.write(text.encode(errors="backslashreplace"))
    stream.flush()


def _write_delimited(frames: Frames, stream: BinaryIO, sep: str) -> None:
    for number, block in enumerate(_blocks(frames)):
        _send(stream, block.to_csv(sep=sep, index=False, header=not number, lineterminator="\n"))


def _write_json(frames: Frames, stream: BinaryIO) -> None:
    opening = "[\n"
    for block in _blocks(frames):
        objects = _json_objects(block)
        if objects:
            _send(stream, opening + ",\n".join(objects))
            opening = ",\n"
    _send(stream, "[]\n" if opening == "[\n" else "\n]\n")


def _write_json_lines(frames: Frames, stream: BinaryIO) -> None:
    for block in _blocks(frames):
        _send(stream, "".join(f"{text}\n" for text in _json_objects(block)))


def _json_objects(frame: pd.DataFrame) -> list[str]:
    names = frame.columns.tolist()
    return [json_text(dict(zip(names, row, strict=True))) for row in _rows(frame)]


def _cell(value: object) -> str:
    if isinstance(value, str):
        return printable(value)
    return "" if value is None else str(value)


def _write_values(frames: Frames, stream: BinaryIO) -> None:
    for block in _blocks(frames):
        _send(stream, "".join(f"{_cell(value)}\n" for row in _rows(block) for value in row))


def _markdown_row(values: Iterable[object]) -> str:
    return "| " + " | ".join(_MARKUP.sub(r"\\\g<0>", _cell(value)) for value in values) + " |\n"


def _write_markdown(frames: Frames, stream: BinaryIO) -> None:
    for number, block in enumerate(_blocks(frames)):
        if not number:
            rules = ["---:" if dtype.kind in "fiu" else "---" for dtype in block.dtypes]
            _send(stream, _markdown_row(block.columns) + _markdown_row(rules))
        _send(stream, "".join(map(_markdown_row, _rows(block))))


def _write_parquet(frames: Frames, stream: BinaryIO) -> None:
    parquet = import_extra("pyarrow.parquet", "parquet", "writing Parquet")
    tables = map(_arrow_table, frames)
    first = next(tables)
    with parquet.ParquetWriter(stream, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))


def _arrow_table(frame: pd.DataFrame) -> Any:
    """Convert a frame, with categories and objects as text so that all chunks share one schema."""
    import pyarrow

    text = {name: "str" for name, dtype in frame.dtypes.items() if dtype.kind == "O"}
    return pyarrow.Table.from_pandas(frame.astype(text), preserve_index=False)


def _write_xlsx(frames: Frames, stream: BinaryIO) -> None:
    from xlsxwriter import Workbook

    blocks = _blocks(frames)
    first = next(blocks)
    rows = chain.from_iterable(map(_rows, chain([first], blocks)))
    packed = io.BytesIO()
    # A temporary file would outlive a killed command, and a fixed date makes equal files.
    book = Workbook(packed, {"in_memory": True, "default_date_format": "yyyy-mm-dd h:mm:ss"})
    book.set_properties({"created": datetime(2000, 1, 1)})
    sheet = book.add_worksheet()
    for row, values in enumerate(chain([first.columns], rows)):
        for column, value in enumerate(map(_sheet_value, values)):
            write = sheet.write_string if isinstance(value, str) else sheet.write  # no formulas
            if write(row, column, value):
                what = f"the table is too large at row {row + 1}, as a sheet holds {_SHEET_LIMITS}"
                raise SvmError(what, cure="write .csv or .parquet")
    book.close()
    stream.write(packed.getvalue())


def _sheet_value(value: Any) -> Any:
    """Return a value that Excel can hold, and any other as text that XML can hold."""
    if value is None or (isinstance(value, int | float) and math.isfinite(value)):
        return value
    if isinstance(value, datetime) and value.tzinfo is None and value >= _FIRST_SHEET_DATE:
        return value
    return _NOT_XML.sub(lambda found: printable(found[0]), str(value))


def _write_libsvm(frames: Frames, stream: BinaryIO) -> None:
    for block in _blocks(frames):
        text = [name for name, dtype in block.dtypes.iloc[1:].items() if dtype.kind not in "fiub"]
        if text:
            what = f"a LIBSVM file holds only numbers, unlike {listed(text)}"
            raise SvmError(what, cure="write .csv, or convert the table with svm prep")
        stream.writelines(libsvm_lines(block.iloc[:, 0], block.iloc[:, 1:].to_numpy(float)))


def libsvm_lines(
    labels: Iterable[object], matrix: Any, names: Sequence[str] = ()
) -> Iterator[bytes]:
    """Yield a line for each row. The indices are the columns' `names`, or count from 1.

    This is not left to scikit-learn, whose writer keeps 16 digits, one too few for a float.
    """
    from scipy.sparse import csr_array

    matrix = csr_array(matrix, dtype=float).sorted_indices()
    if not np.isfinite(matrix.data).all():
        raise SvmError("a LIBSVM file cannot hold missing values", cure="fill them, or write .csv")
    numbering = np.array(names, object) if names else np.arange(1, matrix.shape[1] + 1)
    for label, (start, end) in zip(labels, pairwise(matrix.indptr), strict=True):
        indices = numbering[matrix.indices[start:end]]
        values = matrix.data[start:end]
        pairs = map("{}:{!r}".format, indices.tolist(), values.tolist())
        yield (" ".join([str(label), *pairs]) + "\n").encode()


_WRITERS: dict[str, Callable[[Frames, BinaryIO], None]] = {
    "csv": partial(_write_delimited, sep=","),
    "tsv": partial(_write_delimited, sep="\t"),
    "json": _write_json,
    "jsonl": _write_json_lines,
    "markdown": _write_markdown,
    "value": _write_values,
    "parquet": _write_parquet,
    "xlsx": _write_xlsx,
    "libsvm": _write_libsvm,
}
