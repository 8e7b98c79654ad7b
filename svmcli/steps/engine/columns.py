"""A table as the steps see it: a few NumPy blocks, which are never changed in place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmcli.errors import SvmError
from svmcli.files.table import Table
from svmcli.steps.engine.category import Category, Levels, positions

NUMBER = "numeric"
SPARSE = "sparse"
CATEGORY = "categorical"
TEXT = "text"
DATE = "date"
# A block of this many float64 cells (512 KB) stays in the CPU's cache.
CACHED_CELLS = 1 << 16


@dataclass(frozen=True, eq=False)
class Columns:
    """The typed columns of a table, which recipe steps take and return.

    Convert a table once with `Columns.of`, and give each fold `take(rows)`. The folds then share
    all work that depends on one cell alone, such as splitting text into words or parsing a
    molecule, and threads may use them at the same time.

    kinds: the kind of each column, in the table's order. TEXT is a category kept for a text step.
    numbers: (number_names, rows), so that each column is contiguous. Dates are in it too, as
        seconds since 1970.
    sparse: a csr_array (rows, sparse_names), or None.
    usable: (rows,) False once a step has left a row out.
    rows, where: `where(rows[i], column)` is the place of row i in its file.
    notes: what the steps so far have to tell the user.
    """

    kinds: dict[str, str]
    number_names: list[str]
    numbers: np.ndarray
    categories: dict[str, Category]
    sparse_names: list[str]
    sparse: Any
    usable: np.ndarray
    rows: np.ndarray
    where: Callable[[int, str], str]
    source: str
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: "Table | Columns") -> "Columns":
        """Return the columns of a table, or the argument itself if it is converted already."""
        if isinstance(table, Columns):
            return table
        arrays = table.arrays
        by_code = {"f": NUMBER, "M": DATE, "O": CATEGORY}
        kinds = {name: by_code[values.dtype.kind] for name, values in arrays.items()}
        number_names = [name for kind in (NUMBER, DATE) for name in kinds if kinds[name] == kind]
        numbers = np.array([as_floats(arrays[name]) for name in number_names], np.float64)
        categories = {name: _category(arrays[name]) for name in kinds if kinds[name] == CATEGORY}
        sparse_names = list(table.sparse_names)
        return cls(
            kinds | dict.fromkeys(sparse_names, SPARSE),
            number_names,
            numbers.reshape(len(number_names), len(table)),
            categories,
            sparse_names,
            table.sparse if sparse_names else None,
            np.ones(len(table), bool),
            np.arange(len(table)),
            table.locator(),
            table.source,
        )

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> "Columns":
        """Return the rows with these indices, or those where this mask is true."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(
            self,
            numbers=self.numbers.take(rows, axis=1),
            categories={name: column.take(rows) for name, column in self.categories.items()},
            sparse=None if self.sparse is None else self.sparse[rows],
            usable=self.usable[rows],
            rows=self.rows[rows],
        )

    def named(self, *kinds: str) -> list[str]:
        """Return the names of the columns of these kinds, in the table's order."""
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def place(self, row: int, column: str) -> str:
        """Return where a cell is in its file, for a message."""
        return self.where(int(self.rows[row]), column)

    def values(self, names: list[str]) -> np.ndarray:
        """Return (names, rows) floats, for reading only. A category gives codes; a gap is NaN."""
        if names == self.number_names:
            return self.numbers
        found = positions(names, self.number_names)
        if (found >= 0).all():
            adjacent = len(found) and (np.diff(found) == 1).all()
            return self.numbers[slice(found[0], found[-1] + 1) if adjacent else found]
        block = np.empty((len(names), len(self)))
        block[found >= 0] = self.numbers[found[found >= 0]]
        sparse = [place for place, name in enumerate(names) if self.kinds[name] == SPARSE]
        if sparse:
            block[sparse] = self.matrix([names[place] for place in sparse]).T.toarray()
        for place, name in enumerate(names):
            if name in self.categories:
                codes = self.categories[name].codes
                block[place] = np.where(codes < 0, np.nan, codes)
        return block

    def matrix(self, names: list[str]) -> Any:
        """Return numeric columns as (rows, names): a csr_array if any is sparse, else an array."""
        if self.sparse is None or SPARSE not in map(self.kinds.get, names):
            return self.values(names).T
        from scipy.sparse import csr_array, hstack

        if names == self.sparse_names:
            return self.sparse
        dense, _ = self.by_storage(names)
        joined = self.sparse
        if dense:
            joined = hstack([csr_array(self.values(dense).T), joined], format="csr")
        order = dense + self.sparse_names
        return joined if names == order else joined[:, positions(names, order)]

    def complete(self, names: list[str]) -> np.ndarray:
        """Return (rows,), whether a row has a value in each of these columns."""
        dense, sparse = self.by_storage(names)
        is_complete = np.isfinite(self.values(dense)).all(axis=0)
        if sparse and not np.isfinite(self.sparse.data).all():
            cells = self.matrix(sparse).tocoo()
            is_complete[cells.row[~np.isfinite(cells.data)]] = False
        return is_complete

    def complete_matrix(self, names: list[str]) -> Any:
        """Return `matrix` for the rows that have no gap in these columns."""
        is_complete = self.complete(names)
        if not is_complete.any():
            raise SvmError("every row has a gap", self.source, "put an imputation step before it")
        return (self if is_complete.all() else self.take(is_complete)).matrix(names)

    def by_storage(self, names: list[str]) -> tuple[list[str], list[str]]:
        """Return the names of the dense columns, and those of the sparse ones."""
        if self.sparse is None:
            return names, []
        if names == self.number_names + self.sparse_names:  # as after a recipe's last step
            return self.number_names, self.sparse_names
        sparse = [name for name in names if self.kinds[name] == SPARSE]
        return [name for name in names if self.kinds[name] != SPARSE], sparse

    def without(self, names: Sequence[str]) -> "Columns":
        """Return the columns less those named, which need not be present."""
        dropped = set(names)
        if not dropped:
            return self
        numbers = [name for name in self.number_names if name not in dropped]
        sparse = [name for name in self.sparse_names if name not in dropped]
        return replace(
            self,
            kinds={name: kind for name, kind in self.kinds.items() if name not in dropped},
            number_names=numbers,
            numbers=self.values(numbers),
            categories={name: c for name, c in self.categories.items() if name not in dropped},
            sparse_names=sparse,
            sparse=self.matrix(sparse) if sparse else None,
        )

    def with_numbers(self, names: list[str], block: np.ndarray) -> "Columns":
        """Replace these numeric columns by `block` (names, rows), or append them if all are new."""
        if names == self.number_names or not names:
            return replace(self, numbers=block) if names else self
        if names[0] in self.number_names:
            numbers = self.numbers.copy()
            numbers[positions(names, self.number_names)] = block
            return replace(self, numbers=numbers)
        return replace(
            self,
            kinds=self.kinds | dict.fromkeys(names, NUMBER),
            number_names=self.number_names + names,
            numbers=np.concatenate([self.numbers, block]),
        )

    def with_categories(self, columns: Mapping[str, Category]) -> "Columns":
        """Add or replace categories. A numeric column of the same name is removed."""
        if not columns:
            return self
        rest = self.without([name for name in columns if name not in self.categories])
        kinds = self.kinds | dict.fromkeys(columns, CATEGORY)
        return replace(rest, kinds=kinds, categories={**rest.categories, **columns})

    def with_sparse(self, names: list[str], block: Any) -> "Columns":
        """Append new columns from a csr_array (rows, names)."""
        from scipy.sparse import hstack

        if not names:
            return self
        return replace(
            self,
            kinds=self.kinds | dict.fromkeys(names, SPARSE),
            sparse_names=self.sparse_names + names,
            sparse=block if self.sparse is None else hstack([self.sparse, block], format="csr"),
        )

    def noting(self, notes: Sequence[str], unusable: np.ndarray | None = None) -> "Columns":
        """Return the columns with these notes added, and the rows in `unusable` left out."""
        usable = self.usable if unusable is None else self.usable & ~unusable
        return replace(self, notes=(*self.notes, *notes), usable=usable)

    def fresh_names(self, wanted: list[str]) -> list[str]:
        """Return the wanted names for new columns, with `_2`, `_3`, ... on any that is taken."""
        if len(set(wanted)) == len(wanted) and self.kinds.keys().isdisjoint(wanted):
            return wanted
        taken = set(self.kinds)
        names = []
        for name in wanted:
            fresh = name
            copy = 1
            while fresh in taken:
                copy += 1
                fresh = f"{name}_{copy}"
            taken.add(fresh)
            names.append(fresh)
        return names


def spans(count: int, size: int) -> list[slice]:
    """Return consecutive slices that cover `count` items, each of `size` items and at least one."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def as_floats(values: np.ndarray) -> np.ndarray:
    """Return numbers as they are, and dates as seconds since 1970."""
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return values


def _category(column: Any) -> Category:
    """Convert a pandas Categorical, leaving out the levels that it does not use."""
    codes = column.codes.astype(np.intp)
    used = np.bincount(codes + 1, minlength=len(column.categories) + 1)[1:] > 0
    if used.all():
        return Category(codes, Levels(column.categories.tolist()))
    renumbered = np.append(np.cumsum(used) - 1, -1)
    return Category(renumbered[codes], Levels(column.categories[used].tolist()))
