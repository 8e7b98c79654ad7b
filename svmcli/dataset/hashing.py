"""Row hashes, which find identical rows and recognise training rows in other files."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from svmcli.dataset.targets import Target
from svmcli.steps import Columns
from svmcli.steps.engine.columns import CACHED_CELLS, DATE, spans

# Dropping these of a float's 52 bits leaves nine digits, which survive Excel's and R's fifteen.
DROPPED_BITS = 22
# A training row is recognised after rounding to this many significant digits or decimals.
MIN_DIGITS = 6
# Rounding to more digits or decimals than this leaves the nine digits of the exact hash alone,
# nearly always. pandas' to_json keeps ten decimals.
MAX_DIGITS = 12
# The largest change of log(|x| + offset) from such rounding, with room for a float32 before it.
MAX_ROUNDING_ERROR = 5.2e-6
# The offset that makes six decimals as precise as six digits. The second suits tiny units.
OFFSETS = (0.1, 1e-300)
# Half a cell of a row lies near the edge of a bin on average, so more than this never do.
MAX_EDGE_CELLS = 10
# The share of distinct training rows that may share a coarse hash while it still tells rows apart.
MAX_COLLISIONS = 0.001
# The numbers that are searched at once, which bounds the memory for copies of them.
CELLS_AT_ONCE = 1 << 19


def row_hashes(
    columns: Columns, target: Target, y: np.ndarray, rounded: bool = False
) -> np.ndarray:
    """Return a (rows,) uint64 hash of each row's predictors and target.

    The hash sums each cell's bits times an odd number from its column's name, so the order of the
    columns does not matter. A zero adds nothing, so a sparse row and its dense form agree. With
    `rounded`, only about nine digits of each number count. Saved models hold these hashes, so
    the formula must never change.
    """
    if target.task == "classification":
        total = _hash_texts(list(target.labels))[y]
    else:
        total = pd.util.hash_array(_bits(y, rounded))
    salts = _salts(columns.number_names)
    for part in spans(len(salts), CACHED_CELLS // max(len(columns), 1)):
        total += np.einsum("j,jn->n", salts[part], _bits(columns.numbers[part], rounded))
    total += _hash_categories(columns)
    sparse = columns.sparse
    if sparse is not None:
        terms = _salts(columns.sparse_names)[sparse.indices] * _bits(sparse.data, rounded)
        total += _row_sums(terms, sparse.indptr)
    return pd.util.hash_array(total)


def _hash_texts(texts: list[str]) -> np.ndarray:
    return pd.util.hash_array(np.array(texts, object), categorize=False)


def _salts(names: list[str]) -> np.ndarray:
    return _hash_texts(names) | np.uint64(1)


def _hash_categories(columns: Columns) -> np.ndarray:
    total = np.zeros(len(columns), np.uint64)
    salts = _salts(list(columns.categories))
    for salt, column in zip(salts, columns.categories.values(), strict=True):
        total += salt * _hash_texts([*column.levels.texts, ""])[column.codes]
    return total


def _row_sums(terms: np.ndarray, row_starts: np.ndarray) -> np.ndarray:
    return np.diff(np.cumsum(np.insert(terms, 0, 0))[row_starts])


def _bits(values: np.ndarray, rounded: bool) -> np.ndarray:
    """Return the numbers' bits, with one pattern for both zeros and one for every NaN."""
    plain = values + 0.0
    plain[np.isnan(plain)] = np.inf
    bits = plain.view(np.uint64)
    if rounded:
        bits += np.uint64(1 << (DROPPED_BITS - 1))
        bits &= ~np.uint64((1 << DROPPED_BITS) - 1)
    return bits ^ (bits >> np.uint64(26)) ^ (bits >> np.uint64(52))


class _Cells(NamedTuple):
    """Some of a table's numbers.

    values, salts, rows: arrays that broadcast together, with each number's column salt and row.
    row_starts: where each row begins, if the cells are those of a sparse matrix.
    """

    values: np.ndarray
    salts: np.ndarray
    rows: np.ndarray
    row_starts: np.ndarray | None = None

    def row_sums(self, terms: np.ndarray) -> np.ndarray:
        if self.row_starts is None:
            return terms.sum(axis=0)
        return _row_sums(terms, self.row_starts)


@dataclass(frozen=True, eq=False)
class _Rows:
    """Rows as the numbers that rounding may change, and a hash of everything else."""

    columns: Columns
    target: Target
    y: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> "_Rows":
        if len(rows) == len(self):
            return self
        return _Rows(self.columns.take(rows), self.target, self.y[rows])

    def cells(self) -> Iterator[_Cells]:
        """Yield every number but the dates, in pieces that stay in the cache."""
        columns = self.columns
        rows = np.arange(len(self))
        names = [name for name in columns.number_names if columns.kinds[name] != DATE]
        values = columns.values(names)
        salts = _salts(names)[:, None]
        for part in spans(len(names), CACHED_CELLS // max(len(self), 1)):
            yield _Cells(values[part], salts[part], rows)
        if self.target.task == "regression":
            yield _Cells(self.y[None], _salts([""])[:, None], rows)
        sparse = columns.sparse
        if sparse is not None:
            salts = _salts(columns.sparse_names)[sparse.indices]
            yield _Cells(sparse.data, salts, rows.repeat(np.diff(sparse.indptr)), sparse.indptr)

    def hash_of_the_rest(self) -> np.ndarray:
        """Return a hash of each row's class, categories and dates."""
        total = _hash_categories(self.columns)
        if self.target.task == "classification":
            total += _hash_texts(list(self.target.labels))[self.y]
        dates = self.columns.named(DATE)
        if dates:
            total += _salts(dates) @ _bits(self.columns.values(dates), rounded=False)
        return total

    def width(self) -> int:
        """Return the largest count of numbers in one row."""
        sparse = self.columns.sparse
        stored = 0 if sparse is None else int(np.diff(sparse.indptr).max(initial=0))
        return len(self.columns.number_names) + stored + 1


def _has_digits(values: np.ndarray, digits: int) -> np.ndarray:
    """Return which numbers need no more than that many significant digits."""
    with np.errstate(all="ignore"):
        sizes = np.abs(values)
        scaled = sizes / 10 ** (np.floor(np.log10(sizes)) + 1 - digits)
        return ~(np.abs(scaled - np.rint(scaled)) > 1e-14 * scaled)


def _is_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32) == values


def _has_decimals(values: np.ndarray, decimals: int) -> np.ndarray:
    """Return which numbers need no more than that many decimals."""
    with np.errstate(all="ignore"):
        return ~(np.abs(values.round(decimals) - values) > 1e-15 * np.abs(values))


def _rounding_would_change(rows: _Rows) -> np.ndarray:
    """Return which rows hold a number of more than six digits or more than six decimals."""
    changed = np.zeros(len(rows), bool)
    for cells in rows.cells():
        values = cells.values
        if (np.rint(values) == values).all() and np.abs(values).max(initial=0) < 10**MIN_DIGITS:
            continue
        short = _has_digits(values, MIN_DIGITS) & _has_decimals(values, MIN_DIGITS)
        changed |= cells.row_sums((~short).astype(np.intp)) > 0
        if changed.all():
            break
    return changed


def _looks_rounded(rows: _Rows, digits: int) -> np.ndarray:
    """Return which rows hold only float32 values and numbers of at most that many digits."""
    rounded = np.ones(len(rows), bool)
    for cells in rows.cells():
        short = _has_digits(cells.values, digits) | _is_float32(cells.values)
        if digits > MIN_DIGITS:
            short |= _has_decimals(cells.values, digits)
        rounded &= cells.row_sums((~short).astype(np.intp)) == 0
    return rounded


def _restore_float32(values: np.ndarray) -> np.ndarray:
    """Undo float32 where the number had six digits: 0.10000000149 becomes 0.1 again."""
    with np.errstate(all="ignore"):
        power = MIN_DIGITS - 1 - np.floor(np.log10(np.abs(values)))
        short = np.rint(values * 10**power) / 10**power
        return np.where(short.astype(np.float32) == values, short, values)


@dataclass(frozen=True)
class _Bins:
    """Bins of equal `width` on the scale of log(|x| + offset), for hashing numbers coarsely.

    Rounding seldom moves a number into another bin. The bins widen with the count of numbers in a
    row, so that a row of any length has few numbers near an edge, and both sides can be tried.
    """

    width: float
    offset: float

    def _positions(self, cells: _Cells) -> np.ndarray:
        """Return each number's place in units of bins. Zero lies well inside bin 0."""
        places = np.abs(cells.values) + self.offset
        np.log(places, out=places)
        places -= np.log(self.offset)
        np.copysign(places, cells.values, out=places)
        places[~np.isfinite(places)] = 1e4  # a gap lies beyond every number
        places /= self.width
        # Each column has its own edges, so a common value is not near an edge in all of them.
        places += 0.25 + (cells.salts >> np.uint64(54)) / 2048
        return places

    @staticmethod
    def _terms(bins: np.ndarray, salts: np.ndarray) -> np.ndarray:
        return bins.astype(np.int64).view(np.uint64) * salts

    def hashes(self, rows: _Rows) -> np.ndarray:
        """Return the (rows,) coarse hashes."""
        total = rows.hash_of_the_rest()
        for cells in rows.cells():
            total += cells.row_sums(self._terms(np.floor(self._positions(cells)), cells.salts))
        return pd.util.hash_array(total)

    def possible_hashes(self, rows: _Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return every coarse hash that a row may have had before rounding, and the row of each."""
        total = rows.hash_of_the_rest()
        edge_rows = [np.empty(0, np.intp)]
        edge_salts = [np.empty(0, np.uint64)]
        reach = MAX_ROUNDING_ERROR / self.width
        for cells in rows.cells():
            places = self._positions(cells)
            lower = np.floor(places - reach)
            total += cells.row_sums(self._terms(lower, cells.salts))
            at_edge = np.floor(places + reach) > lower
            edge_rows.append(np.broadcast_to(cells.rows, at_edge.shape)[at_edge])
            edge_salts.append(np.broadcast_to(cells.salts, at_edge.shape)[at_edge])

        # Moving a number up one bin adds its salt. Each round doubles the hashes of some rows.
        edges = pd.DataFrame({"row": np.concatenate(edge_rows), "salt": np.concatenate(edge_salts)})
        turn = edges.groupby("row").cumcount().clip(upper=MAX_EDGE_CELLS - 1)
        owners = np.arange(len(rows))
        for _, part in edges.groupby(turn):
            step = np.zeros(len(rows), np.uint64)
            step[part["row"].to_numpy()] = part["salt"].to_numpy()
            doubled = np.flatnonzero(step[owners])
            total = np.concatenate([total, total[doubled] + step[owners[doubled]]])
            owners = np.concatenate([owners, owners[doubled]])
        return pd.util.hash_array(total), owners


class Found(NamedTuple):
    """Each row's hash, whether it is a known row, and whether every known row is present."""

    hashes: np.ndarray
    mask: np.ndarray
    complete: bool


@dataclass(frozen=True, eq=False)
class KnownRows:
    """Hashes that recognise a model's training rows, also after their numbers were rounded.

    hashes: (rows,) sorted; of numbers with nine digits if `rounded`, and else of exact numbers.
    chance_repeats: whether so few rows are possible that new rows equal training rows by chance.
    coarse: (2, m), for the distinct rows that rounding would change: their sorted coarse hashes,
        and their entries in `hashes`.
    bins: how the coarse hashes were made, or None if the model predates them.
    digits: a row with longer numbers was not rounded, so its coarse hash is not looked up.
    """

    hashes: np.ndarray
    chance_repeats: bool
    rounded: bool = True
    coarse: np.ndarray = field(default_factory=lambda: np.empty((2, 0), np.uint64))
    bins: _Bins | None = None
    digits: int = MAX_DIGITS

    def __len__(self) -> int:
        return len(self.hashes)

    @classmethod
    def of(
        cls, columns: Columns, target: Target, y: np.ndarray, chance_repeats: bool
    ) -> "KnownRows":
        """Hash the training rows."""
        hashes = row_hashes(columns, target, y, rounded=True)
        rows = _Rows(columns, target, y)
        changed = np.flatnonzero(_rounding_would_change(rows))
        rows = rows.take(changed)
        distinct = len(pd.unique(hashes[changed]))
        for offset in OFFSETS:
            bins = _Bins(4 * MAX_ROUNDING_ERROR * rows.width(), offset)
            coarse, first = np.unique(bins.hashes(rows), return_index=True)
            tells_rows_apart = len(coarse) >= (1 - MAX_COLLISIONS) * distinct
            if tells_rows_apart:
                break
        return cls(
            np.sort(hashes),
            chance_repeats,
            coarse=np.array([coarse, hashes[changed[first]]]),
            bins=bins,
            digits=MAX_DIGITS if tells_rows_apart else MIN_DIGITS,
        )

    @classmethod
    def from_format_1(cls, hashes: np.ndarray, rounded_hashes: np.ndarray | None) -> "KnownRows":
        """Wrap the hashes of a model of format 1, whose earliest files have only exact ones."""
        known = _checked(hashes if rounded_hashes is None else rounded_hashes)
        mostly_repeated = 2 * len(pd.unique(known)) < len(known)
        return cls(known, mostly_repeated, rounded=rounded_hashes is not None)

    def state(self) -> dict[str, Any]:
        bins = self.bins
        return {
            "hashes": self.hashes,
            "chance_repeats": self.chance_repeats,
            "rounded": self.rounded,
            "coarse_hashes": self.coarse,
            "bins": None if bins is None else {"width": bins.width, "offset": bins.offset},
            "digits": self.digits,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "KnownRows":
        bins = state["bins"]
        if bins is not None:
            bins = _Bins(float(bins["width"]), float(bins["offset"]))
            if not (MAX_ROUNDING_ERROR < bins.width < np.inf and bins.offset in OFFSETS):
                raise ValueError("the bins of the row hashes are impossible")
        if state["digits"] not in range(MIN_DIGITS, MAX_DIGITS + 1):
            raise ValueError("the digits of the row hashes are impossible")
        coarse, fine = state["coarse_hashes"]
        return cls(
            _checked(state["hashes"]),
            bool(state["chance_repeats"]),
            bool(state["rounded"]),
            np.array([_checked(coarse), _checked(fine)]),
            bins,
            int(state["digits"]),
        )

    def find(self, columns: Columns, target: Target, y: np.ndarray) -> Found:
        """Look for the known rows among these.

        Where rows repeat by chance, each known row stands for one row, not for all that equal it.
        """
        hashes = row_hashes(columns, target, y, self.rounded)
        unknown = np.flatnonzero(self._copies(hashes) == 0)
        rows = _Rows(columns, target, y)
        for part in spans(len(unknown), CELLS_AT_ONCE // rows.width()):
            chosen = unknown[part]
            hashes[chosen] = self._before_rounding(rows.take(chosen), hashes[chosen])
        copies = self._copies(hashes)
        if not self.chance_repeats:
            return Found(hashes, copies > 0, bool(np.isin(self.hashes, hashes).all()))
        mask = pd.Series(hashes).groupby(hashes).cumcount().to_numpy() < copies
        return Found(hashes, mask, int(mask.sum()) == len(self))

    def _copies(self, hashes: np.ndarray) -> np.ndarray:
        return self.hashes.searchsorted(hashes, "right") - self.hashes.searchsorted(hashes, "left")

    def _before_rounding(self, rows: _Rows, hashes: np.ndarray) -> np.ndarray:
        """Return `hashes`, with that of the known row for each row that is a rounded copy."""
        rounded = np.flatnonzero(_looks_rounded(rows, self.digits))
        if not len(rounded):
            return hashes
        rows = rows.take(rounded)
        restored = row_hashes(*_restored(rows), self.rounded)
        is_known = self._copies(restored) > 0
        hashes[rounded[is_known]] = restored[is_known]
        coarse, fine = self.coarse
        if self.bins is not None and len(coarse):
            possible, owners = self.bins.possible_hashes(rows)
            place = coarse.searchsorted(possible).clip(max=len(coarse) - 1)
            matches = (coarse[place] == possible) & ~is_known[owners]
            hashes[rounded[owners[matches]]] = fine[place[matches]]
        return hashes


def _restored(rows: _Rows) -> tuple[Columns, Target, np.ndarray]:
    """Return the rows with `_restore_float32` applied to every number but the dates."""
    columns = rows.columns
    is_date = np.array([columns.kinds[name] == DATE for name in columns.number_names], bool)
    numbers = np.where(is_date[:, None], columns.numbers, _restore_float32(columns.numbers))
    sparse = columns.sparse
    if sparse is not None:
        sparse = sparse.copy()
        sparse.data = _restore_float32(sparse.data)
    y = _restore_float32(rows.y) if rows.target.task == "regression" else rows.y
    return replace(columns, numbers=numbers, sparse=sparse), rows.target, y


def _checked(hashes: np.ndarray) -> np.ndarray:
    if hashes.dtype != np.uint64 or hashes.ndim != 1:
        raise ValueError("the row hashes are not a list of 64-bit integers")
    return hashes
