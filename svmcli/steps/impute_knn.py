"""The step that fills gaps from the nearest training rows, by Gower's (1971) distance."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.control import Control
from svmcli.steps.engine.category import Category, positions
from svmcli.steps.engine.columns import CACHED_CELLS, CATEGORY, NUMBER, Columns, spans
from svmcli.steps.engine.inputs import selected
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.statistics import extremes
from svmcli.steps.engine.step import FeatureOrigin, Step, TidyRow, joint_columns, require_time

# The working arrays for one pair of a row to fill and a training row.
_BYTES_PER_PAIR = 64


@dataclass(frozen=True, eq=False)
class ImputeKnn(Step):
    """Fill a gap with the mean or the commonest level of the nearest training rows.

    Distance is the mean, over the columns that both rows have, of |difference| / training range
    for numbers and 0 or 1 for categories. Among equally near rows the later ones count.

    stored: the columns of `donors`, beginning with `impute_with`, which measure distance.
    levels: for each stored column, its levels in training, or None for a number.
    donors: (stored, training rows), with a category as its position in `levels`.
    """

    name = "impute_knn"
    takes = (NUMBER, CATEGORY)
    settings: ClassVar = {
        "neighbors": Setting(int, 5, "How many training rows fill a gap", 1),
        "impute_with": Setting(list, None, "The columns that measure distance; without it, all"),
    }

    neighbors: int
    impute_with: list[str]
    stored: list[str]
    levels: list[list[str] | None]
    donors: np.ndarray

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        impute_with = selected(data, cls, settings.impute_with)
        stored = list(dict.fromkeys(impute_with + columns))
        labels = [data.categories.get(name) for name in stored]
        levels = [None if column is None else list(column.seen()) for column in labels]
        donors = _coded(data, stored, levels)
        return cls(columns, settings.neighbors, impute_with, stored, levels, donors)

    def apply(self, data: Columns, control: Control) -> Columns:
        rows = np.flatnonzero(~data.complete(self.columns))
        if not len(rows):
            return data
        queries = _coded(data.take(rows), self.stored, self.levels)
        ranges = self.ranges()
        pairs = min(CACHED_CELLS, control.budget // (control.threads * _BYTES_PER_PAIR))
        parts = spans(len(rows), pairs // self.donors.shape[1])

        def fill(part: slice, share: Control) -> np.ndarray:
            require_time(share)
            return self._filled(queries[:, part], ranges)

        filled = np.hstack(control.map(fill, parts))
        numbers = [name for name in self.columns if name not in data.categories]
        block = data.values(numbers).copy()
        targets = set(self.columns)
        block[:, rows] = filled[positions(numbers, self.stored)]
        categories = {
            name: _with_levels(data.categories[name], rows, values, levels)
            for name, levels, values in zip(self.stored, self.levels, filled, strict=True)
            if levels and name in targets
        }
        return data.with_numbers(numbers, block).with_categories(categories)

    def ranges(self) -> np.ndarray:
        """Return (stored,), what a difference is divided by. A constant column adds no distance."""
        low, high = extremes(self.donors)
        return np.where(high > low, high - low, np.inf)

    def _filled(self, queries: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """Return `queries` (stored, rows) with their gaps filled. No fill is used for another."""
        distances = self._distances(queries, ranges)
        filled = queries.copy()
        targets = set(self.columns)
        for place in np.flatnonzero(np.isnan(queries).any(axis=1)):
            has = ~np.isnan(self.donors[place])
            if self.stored[place] not in targets or not has.any():
                continue
            gaps = np.flatnonzero(np.isnan(queries[place]))
            row, donor = np.nonzero(_nearest(distances[gaps][:, has], self.neighbors))
            values = self.donors[place, has][donor]
            levels = self.levels[place]
            if levels is None:
                filled[place, gaps] = np.bincount(row, values) / np.bincount(row)
            else:
                votes = np.zeros((len(gaps), len(levels)), np.intp)
                np.add.at(votes, (row, values.astype(np.intp)), 1)
                filled[place, gaps] = votes.argmax(axis=1)
        return filled

    def _distances(self, queries: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """Return (rows, donors) distances, infinite where the two have no column in common."""
        total, apart = np.zeros((2, queries.shape[1], self.donors.shape[1]))
        shared = np.full(total.shape, len(self.impute_with), np.int32)
        for place in range(len(self.impute_with)):
            ours = queries[place]
            theirs = self.donors[place]
            np.abs(np.subtract(ours[:, None], theirs, out=apart), out=apart)
            if self.levels[place] is None:
                apart *= 1 / ranges[place]
            else:
                np.minimum(apart, 1, out=apart)
            if np.isnan(ours).any() or np.isnan(theirs).any():
                shared -= np.isnan(apart)
                np.fmax(apart, 0, out=apart)
            total += apart
        return np.divide(total, shared, out=np.full(total.shape, np.inf), where=shared > 0)

    def known_levels(self, column: str) -> list[str]:
        return (self.levels[self.stored.index(column)] or []) if column in self.stored else []

    def tidy(self) -> list[TidyRow]:
        counts = dict(zip(self.stored, (~np.isnan(self.donors)).sum(axis=1).tolist(), strict=True))
        return [(name, "training rows to fill from", counts[name]) for name in self.columns]

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        others = FeatureOrigin(joint_columns(origins[name] for name in self.impute_with))
        return {
            name: replace(origins[name], columns=joint_columns([origins[name], others]))
            for name in self.columns
        }


def _coded(data: Columns, names: list[str], levels: list[list[str] | None]) -> np.ndarray:
    """Return (names, rows), with each category as positions in its training `levels`."""
    block = data.values(names).copy()
    for place, known in enumerate(levels):
        if known is not None:
            codes = data.categories[names[place]].codes_in(known)
            block[place] = np.where(codes < 0, np.nan, codes)
    return block


def _nearest(distances: np.ndarray, count: int) -> np.ndarray:
    """Return a mask of each row's `count` nearest donors, or of all if none is comparable."""
    last = min(count, distances.shape[1]) - 1
    bound = np.partition(distances, last, axis=1)[:, [last]]
    nearer = distances < bound
    tied = distances == bound
    found = nearer.sum(axis=1, keepdims=True)
    wanted = np.where(np.isfinite(bound), count - found, np.where(found, 0, np.inf))
    return nearer | (tied & (np.cumsum(tied[:, ::-1], axis=1)[:, ::-1] <= wanted))


def _with_levels(
    column: Category, rows: np.ndarray, fills: np.ndarray, levels: list[str]
) -> Category:
    """Return `column` with its gaps, all of which are in `rows`, set to `levels[fills]`."""
    codes = column.codes.copy()
    gaps = column.codes[rows] < 0
    codes[rows[gaps]] = len(column.levels.texts) + fills[gaps].astype(np.intp)
    return Category.from_labels(codes, [*column.levels.texts, *levels])
