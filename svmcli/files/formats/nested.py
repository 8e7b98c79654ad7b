"""Spreading cells that hold lists of numbers or objects over several columns."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.options import Hints
from svmcli.files.selectors import header_names, select_columns
from svmcli.files.streams import check_shape
from svmcli.files.table import Table

MAX_NESTING = 32

_LISTS = (list, tuple, np.ndarray)
_PART = re.compile(r"_\d+|\..+")  # what follows the name of a list or an object in its columns
_TEXT_TYPES = ("str", "string", "category")

RawColumn: TypeAlias = pd.Series | np.ndarray
"""A column of a DataFrame, or an array of floats or of Python objects."""


def record_columns(records: Sequence[Mapping[Any, Any]], where: str) -> dict[Any, np.ndarray]:
    """Return a column for each key of the mappings, with None where one lacks it."""
    names = dict.fromkeys(chain.from_iterable(records))
    check_shape(len(records), len(names), where)
    return {name: _objects([record.get(name) for record in records]) for name in names}


def _objects(cells: Any) -> np.ndarray:
    return np.fromiter(cells, object, len(cells))


def flattened(
    columns: Sequence[tuple[Any, RawColumn]], hints: Hints, table: Table
) -> dict[str, RawColumn]:
    """Return the columns by clean names, with nested ones spread out. Notes go to `table`.

    A list of numbers `v` gives the columns `v_1`, `v_2`, ..., and an object `a` gives `a.key`.
    """
    names = header_names([name for name, _ in columns], hints, table.source, table.warn)
    named = dict(zip(names, (column for _, column in columns), strict=True))
    flat = list(_flat_columns(named, hints, table, depth=0))
    flat_names = [name for name, _ in flat]
    if flat_names == names:
        return named
    names = header_names(flat_names, hints, table.source, table.warn)
    return dict(zip(names, (column for _, column in flat), strict=True))


def _flat_columns(
    columns: Mapping[str, RawColumn], hints: Hints, table: Table, depth: int
) -> Iterator[tuple[str, RawColumn]]:
    """Yield the columns in order, with the parts of each nested one in its place."""
    kept = hints.formats or set(select_columns(hints.text, list(columns), strict=False))
    for name, column in columns.items():
        spread = None
        if name not in kept and column.dtype.kind == "O" and column.dtype.name not in _TEXT_TYPES:
            if depth > MAX_NESTING:
                what = f"nesting passes the limit of {MAX_NESTING} levels"
                raise SvmError(what, table.where(None, name[:60]), "flatten it")
            cells = _objects(column)
            if hints.formats is None:
                spread = _spread(name, cells, table)
            elif parts := [part for part in _trained_parts(name, hints) if part not in columns]:
                spread = _spread_as_trained(name, cells, parts, table)
        if spread is None:
            yield name, column
        else:
            yield from _flat_columns(spread, hints, table, depth + 1)


def _filled(cells: np.ndarray) -> dict[int, Any]:
    """Return the cells that are not missing, by row. An empty list is a missing one."""
    pairs = ((row, cells[row]) for row in np.flatnonzero(pd.notna(cells)).tolist())
    return {row: cell for row, cell in pairs if not isinstance(cell, _LISTS) or len(cell)}


def _spread(name: str, cells: np.ndarray, table: Table) -> Mapping[str, RawColumn] | None:
    """Return the columns that take the place of one in training, or None if it stays as it is."""
    if not any(isinstance(cell, (dict, *_LISTS)) for cell in cells):
        return None
    filled = _filled(cells)
    if all(isinstance(cell, dict) for cell in filled.values()):
        if not all(map(_is_spark_vector, filled.values())):
            return _fields(name, filled, table)
        filled = {row: _as_list(cell, table, name) for row, cell in filled.items()}
    if not filled or not all(isinstance(cell, _LISTS) for cell in filled.values()):
        return None
    matrix = _stacked(list(filled.values()))
    if matrix is None:
        table.warn(f"{name} is read as text, as its lists are not numbers of one length")
        return None
    table.notes.append(
        f"{name} holds lists, read as the columns {name}_1 to {name}_{matrix.shape[1]}"
    )
    return _positions(name, list(filled), matrix, table)


def _trained_parts(name: str, hints: Hints) -> list[str]:
    """Return the columns of training that a list or an object of this name would have given."""
    longer = [other for other in hints.formats or () if other.startswith(name)]
    return [other for other in longer if _PART.fullmatch(other, len(name))]


def _spread_as_trained(
    name: str, cells: np.ndarray, parts: list[str], table: Table
) -> Mapping[str, RawColumn]:
    """Spread a column of new rows over its `parts`, and refuse the cells that do not fit."""
    filled = _filled(cells)
    if not filled:
        return dict.fromkeys(parts, np.full(len(table), None))
    positions = [int(part[len(name) + 1 :]) for part in parts if part[len(name)] == "_"]
    if not positions:
        for row in [row for row, cell in filled.items() if not isinstance(cell, dict)]:
            table.refuse(row, name, "this is not an object, as it was in training", "correct it")
            filled[row] = dict.fromkeys(part[len(name) + 1 :] for part in parts)
        return _fields(name, filled, table)
    length = max(positions)
    lists = {}
    for row, cell in filled.items():
        numbers = _stacked([_as_list(cell, table, name)])
        if numbers is not None and numbers.size == length:
            lists[row] = numbers[0]
        else:
            what = f"this list does not hold {length} numbers, as those in training did"
            table.refuse(row, name, what, "correct it")
    return _positions(name, list(lists), np.reshape(list(lists.values()), (-1, length)), table)


def _fields(name: str, objects: Mapping[int, Any], table: Table) -> Mapping[str, RawColumn]:
    records = [objects.get(row, {}) for row in range(len(table))]
    columns = record_columns(records, table.where(None, name))
    return {f"{name}.{key}": spelled_as_json(column) for key, column in columns.items()}


def _positions(name: str, rows: list[int], matrix: Any, table: Table) -> Mapping[str, RawColumn]:
    """Return a column for each position in the lists, which `matrix` holds for these rows."""
    check_shape(len(table), matrix.shape[1], table.where(None, name))
    block = np.full((matrix.shape[1], len(table)), np.nan, matrix.dtype)
    block[:, rows] = matrix.T
    return {f"{name}_{position}": values for position, values in enumerate(block, 1)}


def spelled_as_json(cells: Iterable[Any]) -> np.ndarray:
    """Return the cells with truth values as `true` and `false`."""
    return _objects([str(cell).lower() if isinstance(cell, bool) else cell for cell in cells])


def _stacked(lists: list[Any]) -> np.ndarray | None:
    """Return (rows, length) floats, or None unless all lists hold equally many numbers."""
    try:
        matrix = np.array(lists)
        if matrix.dtype == object:  # as with a null among the numbers
            matrix = matrix.astype(float)
    except (ValueError, TypeError, OverflowError):
        return None
    if matrix.dtype.kind not in "fiub" or not matrix.size:
        return None
    return matrix.reshape(len(lists), -1).astype(np.float32 if matrix.dtype == "f4" else float)


def _is_spark_vector(cell: dict[str, Any]) -> bool:
    """Return whether an object is a Spark ML vector: of type 0 if sparse, and 1 if dense."""
    has_keys = {"type", "values"} <= cell.keys() <= {"type", "size", "indices", "values"}
    return has_keys and cell["type"] in (0, 1) and isinstance(cell.get("size") or 0, int | float)


def _as_list(cell: Any, table: Table, name: str) -> Any:
    """Return the numbers of a Spark ML vector, and any other cell as it is."""
    if not (isinstance(cell, dict) and _is_spark_vector(cell)):
        return cell
    if cell.get("indices") is None:
        return cell["values"]
    check_shape(len(table), cell.get("size") or 0, table.where(None, name))
    try:
        dense = np.zeros(int(cell["size"]))
        dense[np.asarray(cell["indices"], int)] = cell["values"]
    except (ValueError, TypeError, LookupError):
        return cell
    return dense
