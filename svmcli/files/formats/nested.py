"""Spreading cells that hold lists of numbers or objects over several columns."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.options import MAX_COLUMNS, Hints
from svmcli.files.room import require_room
from svmcli.files.selectors import clean_names, select_columns

MAX_NESTING = 32

_LISTS = (list, tuple, np.ndarray)
_SPARK_VECTOR = {"type", "size", "indices", "values"}
_NUMBERS = ("floating", "mixed-integer-float")
_BYTES_PER_CELL = 32  # a pointer, a float, and the copies made on the way
_SMALLER = "use fewer rows or columns"

Where = Callable[[int | None, str], str]


def records_frame(
    records: Sequence[dict[str, Any]], where: str, names: Sequence[str] = ()
) -> pd.DataFrame:
    """Return one row for each mapping and a column for each of `names`, or else for each key."""
    names = names or list(dict.fromkeys(key for record in records for key in record))
    _check_size(len(records), len(names), where)
    columns = {name: _inferred([record.get(name) for record in records]) for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(records)), copy=False)


def flattened(frame: pd.DataFrame, hints: Hints, where: Where) -> tuple[pd.DataFrame, list[str]]:
    """Return the frame with its nested columns spread out, and notes that say so.

    A list of numbers `v` gives the columns `v_1`, `v_2`, ..., and an object `a` gives `a.key`.
    """
    notes: list[str] = []
    parts = list(_parts(frame.reset_index(drop=True), hints, where, notes, depth=0))
    if len(parts) == 1 and parts[0].columns.equals(frame.columns):
        return frame, notes
    flat = pd.concat(parts, axis=1)
    names = clean_names(flat.columns, hints.trained_names, where(None, ""))
    return flat.set_axis(names, axis=1), notes


def _parts(
    frame: pd.DataFrame, hints: Hints, where: Where, notes: list[str], depth: int
) -> Iterator[pd.DataFrame]:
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
            raise SvmError(what, where(None, name[:60]), "flatten it")
        spread = _spread(frame[name], hints, where, notes)
        if spread is not None:
            position = frame.columns.get_loc(name)
            yield frame.iloc[:, start:position]
            yield from _parts(spread, hints, where, notes, depth + 1)
            start = position + 1
    yield frame.iloc[:, start:]


def _spread(column: pd.Series, hints: Hints, where: Where, notes: list[str]) -> pd.DataFrame | None:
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
        if not all(cell.keys() == _SPARK_VECTOR for cell in filled):
            fields = records_frame(filled.tolist(), where(None, name)).set_axis(filled.index)
            return fields.reindex(column.index).add_prefix(f"{name}.")
        _check_size(len(column), max(cell["size"] or 0 for cell in filled), where(None, name))
        filled = filled.map(_dense_spark_vector)
    if not all(isinstance(cell, _LISTS) for cell in filled):
        return None
    matrix = _stacked(filled)
    if hints.formats is not None:
        if f"{name}_1" not in trained:
            return None
        _check_lengths(filled, hints, where)
    if matrix is None:
        notes.append(f"{name} is read as text, as its lists are not numbers of one length")
        return None
    _check_size(len(column), matrix.shape[1], where(None, name))
    names = [f"{name}_{position + 1}" for position in range(matrix.shape[1])]
    if hints.formats is None:
        notes.append(f"the lists in {name} are read as the columns {names[0]} to {names[-1]}")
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


def _check_lengths(lists: pd.Series, hints: Hints, where: Where) -> None:
    """Refuse new rows whose lists do not end where those of training did."""
    prefix = f"{lists.name}_"
    suffixes = (name.removeprefix(prefix) for name in hints.trained_names)
    length = max(int(suffix) for suffix in suffixes if suffix.isdecimal())
    for row, cell in lists.items():
        if np.size(np.array(cell, object)) != length:
            what = f"this list does not hold {length} numbers, as those in training did"
            raise SvmError(what, where(row, str(lists.name)), "correct it")


def _dense_spark_vector(vector: dict[str, Any]) -> Any:
    """Return the numbers of a Spark ML vector, which is sparse if it lists indices."""
    if vector["indices"] is None:
        return vector["values"]
    try:
        dense = np.zeros(int(vector["size"]))
        dense[np.asarray(vector["indices"], int)] = vector["values"]
    except (ValueError, TypeError, IndexError):
        return vector
    return dense


def _inferred(values: list[Any]) -> Any:
    """Return numbers as a numeric array, and truth values as JSON spells them."""
    cells = np.fromiter(values, object, len(values))
    kind = pd.api.types.infer_dtype(cells, skipna=True)
    if kind == "boolean":
        return pd.array([None if value is None else str(value).lower() for value in values], "str")
    try:
        if kind == "integer":
            return pd.array(cells, "Int64")  # a float would round a long identifier
        return cells.astype(float) if kind in _NUMBERS else pd.Series(cells, dtype=object)
    except (OverflowError, TypeError):
        return pd.Series(cells, dtype=object)


def _check_size(rows: int, columns: int, where: str) -> None:
    if columns > MAX_COLUMNS:
        raise SvmError(f"{columns:,} columns pass the limit of {MAX_COLUMNS:,}", where, _SMALLER)
    require_room(int(rows * columns * _BYTES_PER_CELL), "reading this", _SMALLER, where)
