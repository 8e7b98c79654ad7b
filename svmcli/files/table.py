"""A table of typed columns that remembers where each cell came from and how it was written."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.cells.text_cells import as_text, labelled
from svmcli.files.options import Format, Hints
from svmcli.runtime.log import log_info, log_warning

_NEEDLESS_SIGNS = re.compile(r"^\+|[.,]0{1,2}$")  # 1, +1 and 1.0 are one label


class RowSource(Protocol):
    """The source of a table. A `row` counts the source's data rows from 0."""

    def cells(self, name: str, rows: np.ndarray) -> pd.Categorical | None:
        """Return a column's cells as written, or None if the source has no such column."""

    def cell_block(self, names: Sequence[str], rows: np.ndarray) -> np.ndarray:
        """Return the cells of many columns at once, as a (rows, names) array of str objects."""

    def place(self, row: int) -> str:
        """Return where a row is, such as `line 12`."""


@dataclass(frozen=True, eq=False)
class Table:
    """Rows with named, typed columns.

    dense: columns that are float64 (NaN where missing), Categorical of str
        with sorted categories, or datetime64[us]. Clock times are datetimes on 1970-01-01.
        After `take`, some categories may be unused. They come as a DataFrame with a
        RangeIndex, or as arrays by name, which spares a prediction from building the `frame`.
    sparse, sparse_names: a CSR array of further numeric columns, as in a LIBSVM file.
    rows: each row's position among the source's data rows, from 0; kept by `take`.
    formats: how each column of `frame` was typed. Pass them back in `Hints` at prediction.
    notes: what the reader inferred, for the user.
    warnings: those of the notes by which it changed or hid something that the user wrote.
    errors: by a row's number in `rows`, why it could not be read. None if such a row is refused.
    """

    dense: pd.DataFrame | dict[str, Any]
    source: str = "the data"
    sparse: Any = None
    sparse_names: Sequence[str] = ()
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    formats: dict[str, Format] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    origin: RowSource | None = None
    warnings: list[str] = field(default_factory=list)
    errors: dict[int, SvmError] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.dense, pd.DataFrame) and len(self.rows) != len(self.dense):
            object.__setattr__(self, "rows", np.arange(len(self.dense)))

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The dense columns as a DataFrame."""
        if isinstance(self.dense, pd.DataFrame):
            return self.dense
        return pd.DataFrame(self.dense, index=pd.RangeIndex(len(self)), copy=False)

    @cached_property
    def arrays(self) -> dict[str, Any]:
        """The dense columns by name, as NumPy arrays and Categoricals."""
        if isinstance(self.dense, pd.DataFrame):
            return {name: column.values for name, column in self.dense.items()}
        return self.dense

    @classmethod
    def without_columns(
        cls, source: str, first_row: int, n_rows: int, origin: RowSource, hints: Hints
    ) -> "Table":
        """Return the rows that a reader is about to type, to take its notes and errors."""
        rows = np.arange(first_row, first_row + n_rows)
        errors: dict[int, SvmError] | None = {} if hints.keep_bad_rows else None
        return cls({}, source, rows=rows, origin=origin, errors=errors)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        """The columns of `frame`, then those of `sparse`."""
        return [*self.arrays, *self.sparse_names]

    @property
    def kinds(self) -> list[str]:
        """The kind of each of `names`: `number`, `text` or `date`."""
        by_code = {"O": "text", "M": "date"}
        kinds = [by_code.get(values.dtype.kind, "number") for values in self.arrays.values()]
        return kinds + ["number"] * len(self.sparse_names)

    @property
    def form_columns(self) -> dict[str, str]:
        """For each number column with other cells, the added column that tells them apart."""
        return {name: format["forms"] for name, format in self.formats.items() if "forms" in format}

    def warn(self, text: str) -> None:
        self.notes.append(text)
        self.warnings.append(text)

    def refuse(self, row: int, column: str | None, what: str, cure: str | None) -> None:
        """Raise the error for a row (by position), or record it if the table keeps bad rows."""
        error = SvmError(what, self.where(row, column), cure)
        if self.errors is None:
            raise error
        self.errors.setdefault(int(self.rows[row]), error)

    def log_notes(self) -> None:
        for note in self.notes:
            (log_warning if note in self.warnings else log_info)(note)

    def take(self, rows: Any) -> "Table":
        """Return the rows at these positions, or where this mask is true, or in this slice."""
        positions = np.arange(len(self))[rows]
        return replace(
            self,
            dense={name: values.take(positions) for name, values in self.arrays.items()},
            sparse=None if self.sparse is None else self.sparse[positions],
            rows=self.rows[positions],
        )

    def select(self, names: Sequence[str]) -> "Table":
        """Return these columns, by exact name. Sparse ones stay sparse, and so come last."""
        position = {name: index for index, name in enumerate(self.sparse_names)}
        dense = [name for name in names if name not in position]
        sparse = [name for name in names if name in position]
        return replace(
            self,
            dense={name: self.arrays[name] for name in dense},
            sparse=self.sparse[:, [position[name] for name in sparse]] if sparse else None,
            sparse_names=sparse,
            formats={name: self.formats[name] for name in dense if name in self.formats},
        )

    def where(self, row: int | None = None, column: str | None = None) -> str:
        """Return the place of a row (by position) and column: `a.csv, line 12, column age`."""
        parts = [self.source]
        if row is not None:
            number = int(self.rows[row])
            parts.append(self.origin.place(number) if self.origin else f"row {number + 1}")
        if column:
            parts.append(f"column {column}")
        return ", ".join(parts)

    def locator(self) -> Callable[[int, str], str]:
        """Return `where` as a function that does not keep the typed columns in memory."""
        return Table({}, self.source, rows=self.rows, origin=self.origin).where

    def written(self, name: str) -> pd.Categorical:
        """Return a column's trimmed cells as the source has them, such as `007` or `NA`."""
        cells = self.origin.cells(name, self.rows) if self.origin else None
        return as_text(self.column(name)) if cells is None else cells

    def written_block(self, names: Sequence[str]) -> np.ndarray:
        """Return `written` for many dense columns at once, as (rows, names) str objects."""
        if self.origin and names:
            return self.origin.cell_block(names, self.rows)
        columns = [np.asarray(self.written(name), object) for name in names]
        return np.array(columns, object).reshape(len(names), len(self)).T

    def labels(self, name: str) -> pd.Categorical:
        """Return a column as labels: as written, NaN where missing, and with no unused category.

        In a column of numbers, `1`, `+1` and `1.0` are one label, spelled the commonest way.
        """
        column = self.column(name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            return column.array.remove_unused_categories()
        cells = self.written(name).copy()
        cells[column.isna().to_numpy()] = None
        spellings = cells.categories.tolist()
        counts = np.bincount(cells.codes + 1, minlength=len(spellings) + 1)[1:]
        keys = [_NEEDLESS_SIGNS.sub("", text) for text in spellings]
        commonest = {keys[index]: spellings[index] for index in np.argsort(counts, kind="stable")}
        return labelled(cells.codes, [commonest[key] for key in keys]).remove_unused_categories()

    def column(self, name: str) -> pd.Series:
        """Return a column's typed values, whether it is dense or sparse."""
        if name in self.frame:
            return self.frame[name]
        return pd.Series(self.sparse[:, [self.sparse_names.index(name)]].toarray()[:, 0])
