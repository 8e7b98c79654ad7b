"""Spreading cells that hold lists of numbers or objects over several columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.options import Hints
from svmcli.files.selectors import header_names, select_columns
from svmcli.files.streams import check_shape
from svmcli.files.table import Table

MAX_NESTING = 32

_LISTS = (list, tuple, np.ndarray)
_NUMBERS = ("floating", "mixed-integer-float")


def records_frame(
    records: Sequence[dict[str, Any]], where: str, names: Sequence[str] = ()
) -> pd.DataFrame:
    """Return one row for each mapping and a column for each of `names`, or else for each key."""
    names = names or list(dict.fromkeys(key for record in records for key in record))
    check_shape(len(records), len(names), where)
    columns = {name: _inferred([record.get(name) for record in records]) for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(records)), copy=False)


def flattened(frame: pd.DataFrame, hints: Hints, table: Table) -> pd.DataFrame:
    """Return the frame with clean names and its nested columns spread out. Notes go to `table`.

    A list of numbers `v` gives the columns `v_1`, `v_2`, ..., and an object `a` gives `a.key`.
    """
    frame = frame.set_axis(
        header_names(frame.columns.tolist(), hints, table.source, table.warn), axis=1
    )
    parts = list(_parts(frame.reset_index(drop=True), hints, table, depth=0))
    if len(parts) == 1 and parts[0].columns.equals(frame.columns):
        return frame
    flat = pd.concat(parts, axis=1)
    return flat.set_axis(
        header_names(flat.columns.tolist(), hints, table.source, table.warn), axis=1
    )


def _parts(frame: pd.DataFrame, hints: Hints, table: Table, depth: int) -> Iterator[pd.DataFrame]:
    """Yield the frame's columns in order, as runs of plain ones and spread-out nested ones."""
    objects = [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]
    named = select_columns(hints.text, objects, strict=False)
    kept = {*named, *(hints.formats or ())}
    start = 0
    for name in objects:
        if name in kept or frame[name].dtype.name in ("str", "string", "category"):
            continue
        if depth > MAX_NESTING:
            what = f"nesting passes the limit of {MAX_NESTING} levels"
            raise SvmError(what, table.where(None, name[:60]), "flatten it")
        spread = _spread(frame[name], hints, table)
        if spread is not None:
            position = frame.columns.get_loc(name)
            yield frame.iloc[:, start:position]
            yield from _parts(spread, hints, table, depth + 1)
            start = position + 1
    yield frame.iloc[:, start:]


def _spread(column: pd.Series, hints: Hints, table: Table) -> pd.DataFrame | None:
    """Return the columns that take the place of one, or None if it stays as it is."""
    name = str(column.name)
    filled = column.dropna()
    if len(filled) and isinstance(filled.iloc[0], _LISTS):  # an empty list is a missing one
        filled = filled[[not isinstance(cell, _LISTS) or len(cell) > 0 for cell in filled]]
    trained = hints.formats or {}
    if filled.empty:
        lost = [other for other in trained if other.startswith((f"{name}_", f"{name}."))]
        return pd.DataFrame(np.nan, column.index, lost) if lost and hints.formats else None
    if all(isinstance(cell, dict) for cell in filled):
        trained_as_object = any(other.startswith(f"{name}.") for other in trained)
        if trained_as_object or not all(map(_is_spark_vector, filled)):
            fields = records_frame(filled.tolist(), table.where(None, name)).set_axis(filled.index)
            return fields.reindex(column.index).add_prefix(f"{name}.")
        size = max(cell.get("size") or 0 for cell in filled)
        check_shape(len(column), size, table.where(None, name))
        filled = filled.map(_dense_spark_vector)
    if not all(isinstance(cell, _LISTS) for cell in filled):
        return None
    matrix = _stacked(filled)
    if hints.formats is not None:
        if f"{name}_1" not in trained:
            return None
        _check_lengths(filled, hints, table)
    if matrix is None:
        table.warn(f"{name} is read as text, as its lists are not numbers of one length")
        return None
    check_shape(len(column), matrix.shape[1], table.where(None, name))
    names = [f"{name}_{position + 1}" for position in range(matrix.shape[1])]
    if hints.formats is None:
        table.notes.append(f"{name} holds lists, read as the columns {names[0]} to {names[-1]}")
    return pd.DataFrame(matrix, filled.index, names).reindex(column.index)


def _stacked(lists: pd.Series) -> np.ndarray | None:
    """Return (rows, length) floats, or None unless all lists hold equally many numbers."""
    try:
        matrix = np.array(lists.tolist())
        if matrix.dtype == object:  # as with a null among the numbers
            matrix = matrix.astype(float)
    except (ValueError, TypeError, OverflowError):
        return None
    if matrix.dtype.kind not in "fiub" or not matrix.size:
        return None
    return matrix.reshape(len(lists), -1).astype(np.float32 if matrix.dtype == "f4" else float)


def _check_lengths(lists: pd.Series, hints: Hints, table: Table) -> None:
    """Refuse new rows whose lists do not end where those of training did."""
    prefix = f"{lists.name}_"
    suffixes = (name.removeprefix(prefix) for name in hints.trained_names)
    length = max(int(suffix) for suffix in suffixes if suffix.isdecimal())
    for row, cell in lists.items():
        if np.size(np.array(cell, object)) != length:
            what = f"this list does not hold {length} numbers, as those in training did"
            raise SvmError(what, table.where(row, str(lists.name)), "correct it")


def _is_spark_vector(cell: dict[str, Any]) -> bool:
    """Return whether an object is a Spark ML vector: of type 0 if sparse, and 1 if dense."""
    has_keys = {"type", "values"} <= cell.keys() <= {"type", "size", "indices", "values"}
    return has_keys and cell["type"] in (0, 1) and isinstance(cell.get("size") or 0, int | float)


def _dense_spark_vector(vector: dict[str, Any]) -> Any:
    if vector.get("indices") is None:
        return vector["values"]
    try:
        dense = np.zeros(int(vector["size"]))
        dense[np.asarray(vector["indices"], int)] = vector["values"]
    except (ValueError, TypeError, LookupError):
        return vector
    return dense


def _inferred(values: list[Any]) -> Any:
    """Return numbers as a numeric array, and truth values as JSON spells them."""
    cells = np.fromiter(values, object, len(values))
    kind = pd.api.types.infer_dtype(cells, skipna=True)
    if kind in ("boolean", "mixed", "mixed-integer"):
        spelled = (str(value).lower() if isinstance(value, bool) else value for value in values)
        cells = np.fromiter(spelled, object, len(values))
    try:
        if kind == "integer":
            return pd.array(cells, "Int64")  # a float would round a long identifier
        return cells.astype(float) if kind in _NUMBERS else pd.Series(cells, dtype=object)
    except (OverflowError, TypeError):
        return pd.Series(cells, dtype=object)
