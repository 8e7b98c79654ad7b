"""Reading Parquet files, whole or a batch of rows at a time."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from svmcli.errors import SvmError, import_extra
from svmcli.files.formats.frames import frame_table
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.streams import check_memory
from svmcli.files.table import Table

_BYTES_PER_VALUE = 8
_MAX_BATCH_BYTES = 2**28
_MAX_BATCHES = 2000


def parquet_tables(
    data: bytes, source: str, options: ReadOptions, hints: Hints, chunk_bytes: int | None
) -> Iterator[Table]:
    """Yield the file's rows in tables of about `chunk_bytes`, or in one table for None."""
    arrow = import_extra("pyarrow", "parquet", "reading Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "reading Parquet")
    # As floats, long identifiers in a column with gaps would be rounded.
    nullable = {arrow.int64(): pd.Int64Dtype(), arrow.uint64(): pd.UInt64Dtype()}
    try:
        # In nanoseconds, an INT96 time outside the years 1677 to 2262 would wrap around.
        file = parquet.ParquetFile(arrow.BufferReader(data), coerce_int96_timestamp_unit="us")
        first_row = 0
        for piece in _pieces(data, file, source, chunk_bytes):
            piece.validate(full=True)  # reading does not check that text is UTF-8
            frame = piece.to_pandas(
                types_mapper=nullable.get, maps_as_pydicts="lossy", split_blocks=True
            )
            frame = _with_named_index(frame, file, first_row)
            yield frame_table(frame, options, hints, source, first_row)
            first_row += len(piece)
            del piece
        arrow.default_memory_pool().release_unused()  # or Arrow keeps as much as the table takes
    except SvmError:
        raise
    except (arrow.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise SvmError(f"the Parquet file is damaged ({error})", source, "copy it again") from error


def _pieces(data: bytes, file: Any, source: str, chunk_bytes: int | None) -> Iterator[Any]:
    """Yield Arrow tables of about `chunk_bytes`, or one table that must fit in the memory."""
    import pyarrow

    groups = [file.metadata.row_group(number) for number in range(file.metadata.num_row_groups)]
    columns = [group.column(at) for group in groups for at in range(group.num_columns)]
    values = max(1, sum(column.num_values for column in columns))
    rows = max(1, file.metadata.num_rows)
    largest = max((group.total_byte_size for group in groups), default=0)
    check_memory(source, largest, 0 if chunk_bytes else values)
    wanted = (chunk_bytes or _MAX_BATCH_BYTES) / _BYTES_PER_VALUE
    safe = _MAX_BATCH_BYTES / _longest_text(data, file, columns, values)
    step = max(1, int(min(wanted, safe) * rows / values))
    batches = []
    size = 0
    for batch in file.iter_batches(step):
        batches.append(batch)
        size += batch.get_total_buffer_size()
        if chunk_bytes is None:
            check_memory(source, size * rows // min(rows, len(batches) * step))
        elif size >= chunk_bytes:
            yield pyarrow.Table.from_batches(batches)
            batches = []
            size = 0
    if batches or not file.metadata.num_rows:
        yield pyarrow.Table.from_batches(batches, file.schema_arrow)


def _longest_text(data: bytes, file: Any, columns: list[Any], values: int) -> int:
    """Return a bound on the bytes of one value. The stated sizes count a repeated text once."""
    from pyarrow import BufferReader, DictionaryArray, compute, parquet

    sizes = [_BYTES_PER_VALUE, *(file.schema.column(at).length for at in range(len(file.schema)))]
    # A text made of earlier prefixes may be as long as its column. Tiny batches are slow, however.
    prefixed = [column for column in columns if "DELTA_BYTE_ARRAY" in column.encodings]
    most = _MAX_BATCH_BYTES * _MAX_BATCHES // values
    sizes += [min(most, column.total_uncompressed_size) for column in prefixed]
    paths = list({each.path_in_schema for each in columns if each.physical_type == "BYTE_ARRAY"})
    repeated = list(set(paths).difference(column.path_in_schema for column in prefixed))
    encoded = parquet.ParquetFile(BufferReader(data), read_dictionary=repeated)
    for group in range(file.num_row_groups if paths else 0):
        # One row, read with dictionaries, brings all the texts that its group repeats.
        for cells in next(encoded.iter_batches(1, [group], paths), ()):
            if isinstance(cells, DictionaryArray) and len(cells.dictionary):
                sizes.append(compute.max(compute.binary_length(cells.dictionary)).as_py())
            else:
                sizes.append(cells.get_total_buffer_size())
    return max(sizes)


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
