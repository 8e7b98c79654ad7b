"""Opening data as callers bring it: a file, standard input, a DataFrame or a table."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeAlias, TypeGuard

import pandas as pd
from pandas.api.types import is_list_like

from svmcli.dataset.derived import bind, refuse_taken_names, with_derived
from svmcli.errors import SvmError
from svmcli.files.formats.frames import frame_table
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.reading import read_chunks, read_table
from svmcli.files.table import Table
from svmcli.settings.declared import Settings

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Table | list[Mapping[str, Any]]


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def reading_options(settings: Settings) -> ReadOptions:
    """Return the settings that say how a file is read."""
    return ReadOptions(**{each.name: getattr(settings, each.name) for each in fields(ReadOptions)})


def open_table(data: Source | None, settings: Settings, hints: Hints) -> Table:
    """Return the data as one table, with the reading options and derived columns of `settings`."""
    return _with_derived(_read(data, settings, hints), settings, hints)


def _read(data: Source | None, settings: Settings, hints: Hints) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame) or _is_records(data):
        return frame_table(data, reading_options(settings), hints)
    if data is None:
        raise SvmError("no data is named", cure="give DATA, or data: in the config")
    if not isinstance(data, str | os.PathLike):
        raise SvmError(f"cannot read a {type(data).__name__}", cure="give a DataFrame or a path")
    return read_table(os.fspath(data), reading_options(settings), hints)


def open_chunks(data: Source, settings: Settings, hints: Hints) -> Iterator[Table]:
    """Return a file's rows in tables of bounded size, and any other data as one table."""
    if isinstance(data, str | os.PathLike):
        chunks = read_chunks(os.fspath(data), reading_options(settings), hints)
        return (_with_derived(chunk, settings, hints) for chunk in chunks)
    return iter([open_table(data, settings, hints)])


def _with_derived(table: Table, settings: Settings, hints: Hints) -> Table:
    """Add the derived columns. Their expressions always name the columns of the training data."""
    if not settings.derive:
        return table
    if hints.formats is None:
        refuse_taken_names(settings.derive, table)
    return with_derived(table, bind(settings.derive, hints.formats or table.frame.columns))


Records: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | pd.Series


def _is_records(data: Any) -> TypeGuard[list[Mapping[str, Any]]]:
    return isinstance(data, list) and bool(data) and all(isinstance(row, Mapping) for row in data)


def as_source(data: Any, known: Collection[str] = ()) -> Source:
    """Return one row or several as a source. A dict of lists is taken as columns.

    known: a model's columns. If it has `v_1`, then a flat list under the key `v` is one cell.
    """
    if isinstance(data, pd.Series):
        return pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name])
    if isinstance(data, Mapping):
        if not data or not all(_is_column(key, data[key], known) for key in data):
            return [data]
        if len({len(cells) for cells in data.values()}) > 1:
            raise SvmError("the columns differ in length", cure="give each a value for every row")
        return pd.DataFrame(dict(data))
    if isinstance(data, list | tuple):
        if not _is_records(list(data)):
            raise SvmError("cannot read this list", cure="give one dict for each row")
        return list(data)
    return data


def _is_column(key: str, value: Any, known: Collection[str]) -> bool:
    if not is_list_like(value):
        return False
    if key not in known and f"{key}_1" in known:
        return any(map(is_list_like, value))
    return not (isinstance(value, Mapping) and any(name.startswith(f"{key}.") for name in known))
