"""Reading Parquet files, whole or a batch of rows at a time."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from svmcli.errors import SvmError, import_extra
from svmcli.files.formats.frames import frame_table
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.streams import check_room
from svmcli.files.table import Table

_BYTES_PER_VALUE = 8


def parquet_tables(
    data: bytes, source: str, options: ReadOptions, hints: Hints, chunk_bytes: int | None
) -> Iterator[Table]:
    """Yield the file's rows in tables of about `chunk_bytes`, or in one table for None."""
    first_row = 0
    for frame in _frames(data, source, chunk_bytes):
        yield frame_table(frame, options, hints, source, first_row)
        first_row += len(frame)


def _frames(data: bytes, source: str, chunk_bytes: int | None) -> Iterator[pd.DataFrame]:
    arrow = import_extra("pyarrow", "parquet", "reading Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "reading Parquet")
    try:
        # In nanoseconds, an INT96 time outside the years 1677 to 2262 would wrap around.
        file = parquet.ParquetFile(arrow.BufferReader(data), coerce_int96_timestamp_unit="us")
        rows = file.metadata.num_rows
        values = _count_values(file.metadata)
        if chunk_bytes is None or not rows:
            check_room(values * _BYTES_PER_VALUE // 2, source)
            pieces = iter([file.read()])
        else:
            batches = file.iter_batches(max(1, chunk_bytes * rows // (values * _BYTES_PER_VALUE)))
            pieces = (arrow.Table.from_batches([batch]) for batch in batches)
        first_row = 0
        for piece in pieces:
            yield _with_named_index(_to_frame(piece, arrow), file, first_row)
            first_row += len(piece)
    except SvmError:
        raise
    except (arrow.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise SvmError(f"the Parquet file is damaged ({error})", source, "copy it again") from error


def _count_values(metadata: Any) -> int:
    """Return the number of values in the file, counting each element of a list."""
    groups = (metadata.row_group(group) for group in range(metadata.num_row_groups))
    columns = (group.column(at) for group in groups for at in range(metadata.num_columns))
    return max(1, sum(column.num_values for column in columns))


def _to_frame(table: Any, arrow: Any) -> pd.DataFrame:
    table.validate(full=True)  # reading does not check that text is UTF-8
    # As floats, long identifiers in a column with gaps would be rounded.
    nullable = {arrow.int64(): pd.Int64Dtype(), arrow.uint64(): pd.UInt64Dtype()}
    return table.to_pandas(types_mapper=nullable.get, maps_as_pydicts="lossy")


def _with_named_index(frame: pd.DataFrame, file: Any, first_row: int) -> pd.DataFrame:
    """Make a named pandas index a column. A RangeIndex is stored only as its start and step."""
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):
            whole = pd.RangeIndex(index["start"], index["stop"], index["step"], name=index["name"])
            if len(whole) == file.metadata.num_rows:
                frame.index = whole[first_row : first_row + len(frame)]
    if any(name is not None for name in frame.index.names):
        return frame.reset_index(allow_duplicates=True)
    return frame
