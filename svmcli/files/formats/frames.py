"""Making a table from a DataFrame. The readers of Parquet, JSON and ARFF all end here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from svmcli.files.cells.columns import ColumnReader, text_columns
from svmcli.files.cells.text_cells import as_text, spell
from svmcli.files.formats.nested import flattened
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.table import Table


@dataclass
class _FrameRows:
    """The `RowSource` of a table made from a frame.

    first_row: how many of the source's rows came before the frame.
    lines: the line of each of the frame's rows, if the source has lines.
    """

    frame: pd.DataFrame
    first_row: int
    lines: Sequence[int] | None

    def cells(self, name: str, rows: np.ndarray) -> pd.Categorical | None:
        if name not in self.frame:
            return None
        return as_text(self.frame[name].take(rows - self.first_row))

    def cell_block(self, names: Sequence[str], rows: np.ndarray) -> np.ndarray:
        values = self.frame[names].take(rows - self.first_row).astype(object).to_numpy()
        cells = np.frompyfunc(lambda value: spell(value).strip(), 1, 1)(values)
        return np.where(pd.isna(values), "", cells)

    def place(self, row: int) -> str:
        if self.lines is None:
            return f"row {row + 1}"
        return f"line {self.lines[row - self.first_row]}"


def frame_table(
    frame: pd.DataFrame,
    options: ReadOptions | None = None,
    hints: Hints | None = None,
    source: str = "the data",
    first_row: int = 0,
    lines: Sequence[int] | None = None,
) -> Table:
    """Type a DataFrame by the rules for files. Categorical and boolean columns are text."""
    hints = hints or Hints()
    rows = np.arange(first_row, first_row + len(frame))
    origin = _FrameRows(frame, first_row, lines)
    table = Table(frame, source, rows=rows, origin=origin)
    frame = flattened(frame, hints, table)
    for name, format in (hints.formats or {}).items():
        if format.get("bytes_literals") and name in frame:
            frame[name] = frame[name].map(str, na_action="ignore")
    origin.frame = frame
    text = text_columns(frame.columns.tolist(), hints)
    if hints.formats is None:
        text |= {name for name, dtype in frame.dtypes.items() if dtype.name == "category"}
        hints = replace(hints, text=list(text))
    kinds = {name: format["kind"] for name, format in (hints.formats or {}).items()}
    columns = {
        name: _column(column, "text" if name in text else kinds.get(name))
        for name, column in frame.items()
    }
    reader = ColumnReader(table, columns, options or ReadOptions(), hints, comma_separated=True)
    return reader.typed_table()


def _column(column: pd.Series, kind: str | None) -> np.ndarray | pd.Categorical:
    """Return floats or datetimes if the column has them and `kind` allows it, and else cells."""
    if column.dtype.kind == "m" and kind in (None, "number"):
        column = column.dt.total_seconds()
    if isinstance(column.dtype, pd.PeriodDtype) and kind in (None, "date"):
        column = column.dt.start_time
    if column.dtype.kind in "iuf" and kind in (None, "number"):
        # A missing marker such as -999.9 must be compared in the column's own precision.
        is_single = column.dtype.name.lower().startswith(("float32", "float["))
        return column.to_numpy(np.float32 if is_single else float, na_value=np.nan)
    if column.dtype.kind == "M" and kind in (None, "date"):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return as_text(column)
