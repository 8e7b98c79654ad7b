"""Tables from sources that carry their own types: DataFrames, Parquet and ARFF."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, import_extra
from svmcli.files.cells.columns import ColumnReader, text_columns
from svmcli.files.cells.text_cells import as_text
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.selectors import clean_names
from svmcli.files.streams import check_room
from svmcli.files.table import Table


@dataclass
class _Frame:
    """The `RowSource` of a table made from a frame, whose first row is the source's row `first`."""

    frame: pd.DataFrame
    first: int

    def cells(self, name: str, rows: np.ndarray) -> pd.Categorical | None:
        return as_text(self.frame[name].take(rows - self.first)) if name in self.frame else None

    def place(self, row: int) -> str:
        return f"row {row + 1}"


def frame_table(
    frame: pd.DataFrame, source: str, options: ReadOptions, hints: Hints, first: int = 0
) -> Table:
    names = clean_names(frame.columns, hints.trained_names, source)
    frame = frame.set_axis(names, axis=1)
    text = text_columns(names, hints)
    if hints.formats is None:
        text |= {name for name, dtype in frame.dtypes.items() if dtype.name == "category"}
        hints = replace(hints, text=list(text))
    kinds = {name: format["kind"] for name, format in (hints.formats or {}).items()}
    columns = {
        name: _column(column, "text" if name in text else kinds.get(name))
        for name, column in frame.items()
    }
    rows = np.arange(first, first + len(frame))
    origin = _Frame(frame, first)
    where = Table(frame, source, rows=rows, origin=origin).where
    reader = ColumnReader(options, hints, where, comma_separated=True)
    typed = reader.frame(columns, len(frame))
    return Table(
        typed, source, rows=rows, formats=reader.formats, notes=reader.notes, origin=origin
    )


def _column(column: pd.Series, kind: str | None) -> np.ndarray | pd.Categorical:
    if column.dtype.kind == "m" and kind in (None, "number"):
        column = column.dt.total_seconds()
    if isinstance(column.dtype, pd.PeriodDtype) and kind in (None, "date"):
        column = column.dt.start_time
    if column.dtype.kind in "iuf" and kind in (None, "number"):
        return column.to_numpy(float, na_value=np.nan)
    if column.dtype.kind == "M" and kind in (None, "date"):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return as_text(column)


def parquet_tables(
    data: bytes, source: str, options: ReadOptions, hints: Hints, size: int | None
) -> Iterator[Table]:
    first = 0
    for frame in _parquet_frames(data, source, size):
        if any(name is not None for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        yield frame_table(frame, source, options, hints, first)
        first += len(frame)


def _parquet_frames(data: bytes, source: str, size: int | None) -> Iterator[pd.DataFrame]:
    arrow = import_extra("pyarrow", "parquet", "reading Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "reading Parquet")
    try:
        file = parquet.ParquetFile(arrow.BufferReader(data))
        rows = file.metadata.num_rows
        row_bytes = 8 * max(1, file.metadata.num_columns)
        if size is None or not rows:
            check_room(rows * row_bytes // 2, source)
            yield _checked_frame(file.read())
        else:
            for batch in file.iter_batches(max(1, size // row_bytes)):
                yield _checked_frame(arrow.Table.from_batches([batch]))
    except SvmError:
        raise
    except (arrow.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise SvmError(f"the Parquet file is damaged ({error})", source, "copy it again") from error


def _checked_frame(table: Any) -> pd.DataFrame:
    table.validate(full=True)  # reading does not check that text is UTF-8
    return table.to_pandas()


def arff_table(text: str, source: str, options: ReadOptions, hints: Hints) -> Table:
    """Nominal attributes are text even where their values are digits."""
    import arff

    # liac-arff takes no date attribute and no tab after a keyword, both of which Weka allows.
    text = re.sub(r"(?im)^([ \t]*@attribute\s+(?:'[^']*'|\S+)\s+)date\b.*$", r"\1string", text)
    text = re.sub(r"(?im)^([ \t]*@\w+)\t", r"\1 ", text)
    decoder = arff.ArffDecoder()
    try:
        content: dict[str, Any] = decoder.decode(io.StringIO(text))
    except (arff.ArffException, ValueError, LookupError, OverflowError) as error:
        kind = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
        where = f"{source}, line {decoder._current_line}"
        raise SvmError(f"not valid ARFF: {kind}", where, "correct this line") from error
    types = {
        name: "category" if isinstance(kind, list) else object if kind == "STRING" else float
        for name, kind in content["attributes"]
    }
    frame = pd.DataFrame(content["data"], columns=list(types), dtype=object).astype(types)
    return frame_table(frame, source, options, hints)
