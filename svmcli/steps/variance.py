"""Filters for columns that hardly vary."""

from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import CATEGORY, DATE, NUMBER, SPARSE, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.statistics import constant_but_for_rounding, extremes
from svmcli.steps.engine.step import Filter

_CONSTANT = "under two distinct values"


class Zv(Filter):
    """Drop columns with under two distinct values."""

    name = "zv"
    takes = (NUMBER, SPARSE, CATEGORY, DATE)
    drops = "constant columns"
    settings: ClassVar = {
        "rounding": Setting(bool, False, "Also drop numbers that vary only by rounding error"),
        "only_empty": Setting(bool, False, "Drop only the numbers that have no value at all"),
    }

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        dense, sparse = data.by_storage(columns)
        numbers = [name for name in dense if name not in data.categories]
        labels = [name for name in dense if name in data.categories]
        block = data.values(numbers)
        low, high = extremes(block)
        if settings.only_empty:
            return cls.dropping({numbers[i]: "no values" for i in np.flatnonzero(np.isnan(low))})
        varies = [
            ~constant_but_for_rounding(block, low, high) if settings.rounding else low < high,
            np.less(*extremes(data.values(labels))),
        ]
        if sparse:
            varies.append(
                _frequencies(*_sparse_value_counts(data.matrix(sparse)), len(sparse))[0] > 1
            )
        names = numbers + labels + sparse
        return cls.dropping({names[i]: _CONSTANT for i in np.flatnonzero(~np.concatenate(varies))})


class Nzv(Filter):
    """Drop columns that are constant, or nearly all one value with few others."""

    name = "nzv"
    takes = Zv.takes
    drops = "nearly constant columns"
    settings: ClassVar = {
        "freq_cut": Setting(
            float, 19.0, "Drop if the commonest value is over this many times the second...", 1
        ),
        "unique_cut": Setting(
            float, 10.0, "...and the distinct values are at most this percentage of rows", 0, 100
        ),
    }

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        dense, sparse = data.by_storage(columns)
        parts = [_frequencies(*_dense_value_counts(data.values(dense)), len(dense))]
        if sparse:
            parts.append(_frequencies(*_sparse_value_counts(data.matrix(sparse)), len(sparse)))
        distinct, first, second = np.hstack(parts)
        ratio = first / np.maximum(second, 1)
        few = 100 * distinct / len(data) <= settings.unique_cut
        names = dense + sparse
        reasons = {}
        for i in np.flatnonzero((distinct < 2) | (few & (ratio > settings.freq_cut))).tolist():
            uneven = f"{distinct[i]} distinct values; the commonest is {ratio[i]:.4g}x the second"
            reasons[names[i]] = uneven if distinct[i] > 1 else _CONSTANT
        return cls.dropping(reasons)


def _dense_value_counts(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the column and the count of each distinct value in `block` (columns, rows)."""
    ordered = np.sort(block, axis=1)
    starts = np.ones(block.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=starts[:, 1:])
    places = np.flatnonzero(starts)
    real = ~np.isnan(ordered.ravel()[places])
    return places[real] // block.shape[1], np.diff(places, append=block.size)[real]


def _sparse_value_counts(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the same for a csr_array (rows, columns), counting the zeros that are not stored."""
    rows, width = matrix.shape
    stored = matrix.data != 0
    column = matrix.indices[stored]
    value = matrix.data[stored]
    zeros = rows - np.bincount(column, minlength=width)
    real = ~np.isnan(value)
    distinct = np.unique(value[real])
    keys = column[real].astype(np.int64) * len(distinct) + np.searchsorted(distinct, value[real])
    keys, counts = np.unique(keys, return_counts=True)
    owners = np.concatenate([keys // max(len(distinct), 1), np.flatnonzero(zeros)])
    return owners, np.concatenate([counts, zeros[zeros > 0]])


def _frequencies(owners: np.ndarray, counts: np.ndarray, width: int) -> np.ndarray:
    """Return (3, width): each column's number of distinct values, and its two largest counts."""
    first, second = np.zeros((2, width), np.intp)
    np.maximum.at(first, owners, counts)
    top = counts == first[owners]
    np.maximum.at(second, owners[~top], counts[~top])
    tied = np.bincount(owners[top], minlength=width) > 1
    return np.array([np.bincount(owners, minlength=width), first, np.where(tied, first, second)])
