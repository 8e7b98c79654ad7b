"""Making a table from a DataFrame or from records. Parquet, JSON and ARFF all end here."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svmcli.files.cells.columns import ColumnReader, text_columns
from svmcli.files.cells.text_cells import as_text, spell
from svmcli.files.formats.nested import RawColumn, flattened, record_columns
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.table import Table

# What `infer_dtype` calls Python objects that are numbers, and those that pandas has a type for.
_NUMBERS = ("floating", "integer", "mixed-integer-float", "empty")
_TIMES = ("datetime", "datetime64", "timedelta", "timedelta64", "period")


@dataclass
class _RawRows:
    """The `RowSource` of a table made from columns in memory.

    first_row: how many of the source's rows came before them.
    lines: the line of each row, if the source has lines.
    """

    columns: Mapping[str, RawColumn]
    first_row: int
    lines: Sequence[int] | None

    def cells(self, name: str, rows: np.ndarray) -> pd.Categorical | None:
        if name not in self.columns:
            return None
        return as_text(self.columns[name].take(rows - self.first_row))

    def cell_block(self, names: Sequence[str], rows: np.ndarray) -> np.ndarray:
        taken = [self.columns[name].take(rows - self.first_row) for name in names]
        values = np.column_stack([column.astype(object) for column in taken])
        cells = np.frompyfunc(lambda value: spell(value).strip(), 1, 1)(values)
        return np.where(pd.isna(values), "", cells)

    def place(self, row: int) -> str:
        if self.lines is None:
            return f"row {row + 1}"
        return f"line {self.lines[row - self.first_row]}"


def frame_table(
    data: pd.DataFrame | Sequence[Mapping[Any, Any]],
    options: ReadOptions | None = None,
    hints: Hints | None = None,
    source: str = "the data",
    first_row: int = 0,
    lines: Sequence[int] | None = None,
    defaults: Iterable[str] = (),
) -> Table:
    """Type a DataFrame, or a mapping for each row, by the rules for files.

    Categorical and boolean columns are text. An absent column of `defaults` is empty.
    """
    hints = hints or Hints()
    origin = _RawRows({}, first_row, lines)
    table = Table.without_columns(source, first_row, len(data), origin, hints)
    given = data if isinstance(data, pd.DataFrame) else record_columns(data, source)
    raw = flattened(list(given.items()), hints, table)
    origin.columns = dict(raw)
    raw |= {name: np.full(len(data), None) for name in defaults if name not in raw}
    text = text_columns(list(raw), hints)
    if hints.formats is None:
        text |= {
            name for name, column in raw.items() if isinstance(column.dtype, pd.CategoricalDtype)
        }
        hints = replace(hints, text=list(text))
    columns = {}
    for name, column in raw.items():
        format = (hints.formats or {}).get(name, {})
        if format.get("bytes_literals"):
            column = pd.Series(column).map(str, na_action="ignore")
        columns[name] = _column(column, "text" if name in text else format.get("kind"))
    reader = ColumnReader(table, columns, options or ReadOptions(), hints, comma_separated=True)
    return reader.typed_table()


def _column(column: Any, kind: str | None) -> np.ndarray | pd.Categorical:
    """Return floats or datetimes if the column has them and `kind` allows it, and else cells."""
    if isinstance(column, np.ndarray) and column.dtype == object and kind != "text":
        holds = pd.api.types.infer_dtype(column, skipna=True)
        if holds in _NUMBERS and kind != "date":
            with suppress(OverflowError, TypeError):
                return column.astype(float)
        elif holds in _TIMES:
            column = pd.Series(column.tolist())
    if column.dtype.kind == "m" and kind in (None, "number"):
        column = column.dt.total_seconds()
    if isinstance(column.dtype, pd.PeriodDtype) and kind in (None, "date"):
        column = column.dt.start_time
    if column.dtype.kind in "iuf" and kind in (None, "number"):
        # A missing marker such as -999.9 must be compared in the column's own precision.
        is_single = column.dtype.name.lower().startswith(("float32", "float["))
        if isinstance(column, np.ndarray):
            return column
        return column.to_numpy(np.float32 if is_single else float, na_value=np.nan)
    if column.dtype.kind == "M" and kind in (None, "date"):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return as_text(column)
