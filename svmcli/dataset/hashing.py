"""Row hashes, which find identical rows and recognise training rows in other files.

A model keeps no rows, only two kinds of hash. The fine hash of a row covers nine digits of each
number. The coarse hash covers only the bin that each number lies in, and finds a row that was saved
with fewer digits. Models of every release hold these hashes, so their formulas must never change.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from svmcli.dataset.targets import Target
from svmcli.files.saved import Saved
from svmcli.steps import Columns
from svmcli.steps.engine.columns import CACHED_CELLS, DATE, NUMBER, spans

# Dropping these of a float's 52 bits leaves nine digits, which survive Excel's and R's fifteen.
DROPPED_BITS = 22
# A training row is recognised after rounding to this many significant digits or decimals.
MIN_DIGITS = 6
# Rounding to more digits or decimals than this nearly always leaves the fine hash as it is.
MAX_DIGITS = 12
# The largest change of log(|x| + offset) from such rounding, with room for a float32 before it.
MAX_ROUNDING_ERROR = 5.2e-6
# The offset that makes six decimals as precise as six digits. The second suits tiny units.
OFFSETS = (0.1, 1e-300)
# Both bins are tried for at most this many numbers of a row. On average, 0.5 of them need it.
MAX_DOUBTFUL_NUMBERS = 10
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
    `rounded`, only about nine digits of each number count.
    """
    total = _hash_labels(columns, target, y)
    if target.task != "classification":
        total += pd.util.hash_array(_bits(y, rounded))
    salts = _salts(columns.number_names)
    for part in spans(len(salts), CACHED_CELLS // max(len(columns), 1)):
        total += np.einsum("j,jn->n", salts[part], _bits(columns.numbers[part], rounded))
    sparse = columns.sparse
    if sparse is not None:
        terms = _salts(columns.sparse_names)[sparse.indices] * _bits(sparse.data, rounded)
        np.add.at(total, _row_of_each(sparse), terms)
    return pd.util.hash_array(total)


def _hash_texts(texts: list[str]) -> np.ndarray:
    return pd.util.hash_array(np.array(texts, object), categorize=False)


def _salts(names: list[str]) -> np.ndarray:
    return _hash_texts(names) | np.uint64(1)


def _hash_labels(columns: Columns, target: Target, y: np.ndarray) -> np.ndarray:
    """Return the part of each row's hash that comes from its class and its categories."""
    total = np.zeros(len(columns), np.uint64)
    if target.task == "classification":
        total += _hash_texts(list(target.labels))[y]
    salts = _salts(list(columns.categories))
    for salt, column in zip(salts, columns.categories.values(), strict=True):
        total += salt * _hash_texts([*column.levels.texts, ""])[column.codes]
    return total


def _row_of_each(sparse: Any) -> np.ndarray:
    """Return the row of each value that a CSR matrix stores."""
    return np.arange(sparse.shape[0]).repeat(np.diff(sparse.indptr))


def _bits(values: np.ndarray, rounded: bool) -> np.ndarray:
    """Return the numbers' bits, with one pattern for both zeros and one for every NaN."""
    plain = values + 0.0
    plain[np.isnan(plain)] = np.inf
    bits = plain.view(np.uint64)
    if rounded:
        bits += np.uint64(1 << (DROPPED_BITS - 1))
        bits &= ~np.uint64((1 << DROPPED_BITS) - 1)
    return bits ^ (bits >> np.uint64(26)) ^ (bits >> np.uint64(52))


class _Rows(NamedTuple):
    """The arguments of `row_hashes`."""

    columns: Columns
    target: Target
    y: np.ndarray

    def take(self, rows: np.ndarray) -> "_Rows":
        return _Rows(self.columns.take(rows), self.target, self.y[rows])

    def numbers(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the numbers that rounding may change, in pieces: their values, salts and rows."""
        columns = self.columns
        rows = np.arange(len(columns))
        names = columns.named(NUMBER)
        values = columns.values(names)
        salts = _salts(names)
        for part in spans(len(names), CACHED_CELLS // max(len(rows), 1)):
            own = salts[part]
            yield values[part].ravel(), own.repeat(len(rows)), np.tile(rows, len(own))
        if self.target.task == "regression":
            yield self.y, _salts([""]).repeat(len(rows)), rows
        sparse = columns.sparse
        if sparse is not None:
            yield sparse.data, _salts(columns.sparse_names)[sparse.indices], _row_of_each(sparse)

    def all_numbers(self, test: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return (rows,) whether all of a row's `numbers` pass the test."""
        passes = np.ones(len(self.y), bool)
        with np.errstate(all="ignore"):
            for values, _, rows in self.numbers():
                passes[rows[~test(values)]] = False
                if not passes.any():
                    break
        return passes


def _has_digits(values: np.ndarray, digits: int) -> np.ndarray:
    """Return which numbers need no more than that many significant digits."""
    sizes = np.abs(values)
    scaled = sizes / 10 ** (np.floor(np.log10(sizes)) + 1 - digits)
    return ~(np.abs(scaled - np.rint(scaled)) > 1e-14 * scaled)


def _has_decimals(values: np.ndarray, decimals: int) -> np.ndarray:
    """Return which numbers need no more than that many decimals."""
    return ~(np.abs(values.round(decimals) - values) > 1e-15 * np.abs(values))


def _survives_rounding(values: np.ndarray) -> np.ndarray:
    short = (np.rint(values) == values) & (np.abs(values) < 10**MIN_DIGITS)
    if short.all():
        return short
    return _has_digits(values, MIN_DIGITS) & _has_decimals(values, MIN_DIGITS)


def _without_float32_error(rows: _Rows) -> _Rows:
    """Undo float32 wherever a number had six digits: 0.10000000149 becomes 0.1 again."""

    def restore(values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            power = MIN_DIGITS - 1 - np.floor(np.log10(np.abs(values)))
            short = np.rint(values * 10**power) / 10**power
            return np.where(short.astype(np.float32) == values, short, values)

    columns, target, y = rows
    names = columns.named(NUMBER)
    columns = columns.with_numbers(names, restore(columns.values(names)))
    if columns.sparse is not None:
        columns = replace(columns, sparse=columns.sparse.copy())
        columns.sparse.data = restore(columns.sparse.data)
    return _Rows(columns, target, restore(y) if target.task == "regression" else y)


def _coarse_hashes(
    rows: _Rows, width: float, offset: float, error: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return hashes of the rows with each number replaced by its bin, and the row of each hash.

    Bins have the given width on the scale of log(|x| + offset). A number within `error` of
    another bin may have come from either, so it doubles the hashes of its row.
    """
    dates = rows.columns.named(DATE)
    sums = _hash_labels(*rows) + _salts(dates) @ _bits(rows.columns.values(dates), rounded=False)
    # For each row, the salts of its doubtful numbers. Moving a number up one bin adds its salt.
    doubtful = np.zeros((MAX_DOUBTFUL_NUMBERS, len(sums)), np.uint64)
    counts = np.zeros(len(sums), np.intp)
    for values, salts, owners in rows.numbers():
        places = np.copysign(np.log(np.abs(values) + offset) - np.log(offset), values)
        places[~np.isfinite(places)] = 1e4  # a gap lies beyond every number
        # Each column has its own edges, and zero lies well inside bin 0 of all of them.
        places = places / width + (0.25 + (salts >> np.uint64(54)) / 2048)
        bins = np.floor(places - error / width)
        np.add.at(sums, owners, bins.astype(np.int64).view(np.uint64) * salts)
        for cell in np.flatnonzero(places + error / width >= bins + 1):
            doubtful[counts[owners[cell]] % MAX_DOUBTFUL_NUMBERS, owners[cell]] = salts[cell]
            counts[owners[cell]] += 1
    owners = np.arange(len(sums))
    for steps in doubtful[: counts.max(initial=0)]:
        doubled = np.flatnonzero(steps[owners])
        sums = np.concatenate([sums, sums[doubled] + steps[owners[doubled]]])
        owners = np.concatenate([owners, owners[doubled]])
    return pd.util.hash_array(sums), owners


class Found(NamedTuple):
    """Each row's hash, whether it is a known row, and whether every known row is present."""

    hashes: np.ndarray
    mask: np.ndarray
    complete: bool


@dataclass(frozen=True, eq=False)
class KnownRows(Saved):
    """Hashes that recognise a model's training rows, also after their numbers were rounded.

    hashes: (rows,) the sorted fine hashes or, unless `rounded`, hashes of the exact numbers.
    chance_repeats: whether so few rows are possible that new rows equal training rows by chance.
    coarse_hashes: (2, m), for the distinct rows that rounding would change: their sorted coarse
        hashes, and their entries in `hashes`.
    bins: the `width` and `offset` of the coarse hashes, or None in a model of format 1.
    digits: a row with longer numbers was not rounded, so its coarse hash is not looked up.
    """

    hashes: np.ndarray
    chance_repeats: bool
    rounded: bool
    coarse_hashes: np.ndarray
    bins: dict[str, float] | None
    digits: int

    def __post_init__(self) -> None:
        """Refuse what only a damaged model file can hold."""
        arrays = (self.hashes, *self.coarse_hashes)
        if [(each.dtype, each.ndim) for each in arrays] != [(np.uint64, 1)] * 3:
            raise ValueError("the row hashes are not lists of 64-bit integers")
        bins = self.bins or {"width": 1.0, "offset": OFFSETS[0]}
        has_bins = MAX_ROUNDING_ERROR < bins["width"] < np.inf and bins["offset"] in OFFSETS
        if not has_bins or self.digits not in (MIN_DIGITS, MAX_DIGITS):
            raise ValueError("the bins or the digits of the row hashes are impossible")

    def __len__(self) -> int:
        return len(self.hashes)

    @classmethod
    def of(
        cls, columns: Columns, target: Target, y: np.ndarray, chance_repeats: bool
    ) -> "KnownRows":
        """Hash the training rows."""
        rows = _Rows(columns, target, y)
        hashes = row_hashes(*rows, rounded=True)
        changed = np.flatnonzero(~rows.all_numbers(_survives_rounding))
        if len(changed) < len(y):
            rows = rows.take(changed)
        # Bins widen with the length of a row, so that any row has few numbers near an edge.
        stored = 0 if columns.sparse is None else np.diff(rows.columns.sparse.indptr).max(initial=0)
        width = 4 * MAX_ROUNDING_ERROR * int(len(columns.number_names) + stored + 1)
        distinct = len(pd.unique(hashes[changed]))
        for offset in OFFSETS:
            coarse, first = np.unique(_coarse_hashes(rows, width, offset)[0], return_index=True)
            tells_rows_apart = len(coarse) >= (1 - MAX_COLLISIONS) * distinct
            if tells_rows_apart:
                break
        pairs = np.array([coarse, hashes[changed[first]]])
        bins = {"width": width, "offset": offset}
        digits = MAX_DIGITS if tells_rows_apart else MIN_DIGITS
        return cls(np.sort(hashes), chance_repeats, True, pairs, bins, digits)

    def find(self, columns: Columns, target: Target, y: np.ndarray) -> Found:
        """Look for the known rows among these.

        Where rows repeat by chance, each known row stands for one row, not for all that equal it.
        """
        rows = _Rows(columns, target, y)
        hashes = row_hashes(*rows, self.rounded)
        unknown = np.flatnonzero((self._copies(hashes) == 0) & rows.all_numbers(self._is_rounded))
        for part in spans(len(unknown), CELLS_AT_ONCE // (len(columns.number_names) + 1)):
            chosen = unknown[part]
            hashes[chosen] = self._before_rounding(rows.take(chosen), hashes[chosen])
        copies = self._copies(hashes)
        if not self.chance_repeats:
            return Found(hashes, copies > 0, bool(np.isin(self.hashes, hashes).all()))
        mask = pd.Series(hashes).groupby(hashes).cumcount().to_numpy() < copies
        return Found(hashes, mask, int(mask.sum()) == len(self))

    def _copies(self, hashes: np.ndarray) -> np.ndarray:
        return self.hashes.searchsorted(hashes, "right") - self.hashes.searchsorted(hashes, "left")

    def _is_rounded(self, values: np.ndarray) -> np.ndarray:
        """Return which numbers may be the result of rounding."""
        short = _has_digits(values, self.digits) | (values.astype(np.float32) == values)
        return short | _has_decimals(values, self.digits) if self.digits > MIN_DIGITS else short

    def _before_rounding(self, rows: _Rows, hashes: np.ndarray) -> np.ndarray:
        """Return `hashes`, with that of the known row for each row that is a rounded copy."""
        coarse, fine = self.coarse_hashes
        if self.bins is not None and len(coarse):
            possible, owners = _coarse_hashes(rows, **self.bins, error=MAX_ROUNDING_ERROR)
            places = coarse.searchsorted(possible).clip(max=len(coarse) - 1)
            matches = coarse[places] == possible
            hashes[owners[matches]] = fine[places[matches]]
        restored = row_hashes(*_without_float32_error(rows), self.rounded)
        return np.where(self._copies(restored) > 0, restored, hashes)
