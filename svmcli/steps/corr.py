"""The filter for highly correlated columns."""

from collections.abc import Iterator
from math import isqrt
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.blas import serial_blas
from svmcli.control import Control
from svmcli.steps.columns import NUMBER, SPARSE, Columns, spans
from svmcli.steps.setting import Setting
from svmcli.steps.statistics import mean_and_sd
from svmcli.steps.step import Filter

_ROUNDING = 1e-11  # closer values are equal, so that the size of the blocks decides nothing
_WIDEST_BLOCK = 1024
_BYTES_PER_CELL = 80  # the ten or so arrays that a block has alive at once


class Corr(Filter):
    """Of each highly correlated pair, drop the column that is more correlated with all others.

    One pass: a tie drops the earlier column, and a pair counts even if one member already goes.
    """

    name = "corr"
    takes = (NUMBER, SPARSE)
    drops = "highly correlated columns"
    settings: ClassVar = {
        "threshold": Setting(float, 0.9, "The largest absolute correlation that may stay", 0, 1)
    }

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        matrix = data.matrix(columns)
        width = len(columns)
        cells = control.budget // _BYTES_PER_CELL
        size = min(_WIDEST_BLOCK, isqrt(cells))
        if isinstance(matrix, np.ndarray):
            size = min(size, cells // len(data))
        only = list(_blocks(matrix, size, control)) if width <= size else None
        mean = np.zeros(width)
        for left, right, block in only or _blocks(matrix, size, control):
            mean[left] += block.sum(axis=1) / width
            mean[right] += block.sum(axis=0) / width
        strongest = np.zeros(width)
        partner = np.zeros(width, np.intp)
        for left, right, block in only or _blocks(matrix, size, control):
            i, j = np.nonzero(block > settings.threshold + _ROUNDING)
            strength = block[i, j]
            i = i + left.start
            j = j + right.start
            goes = np.where(mean[j] > mean[i] + _ROUNDING, j, i)
            np.maximum.at(strongest, goes, strength)
            best = strength == strongest[goes]
            partner[goes[best]] = (i + j - goes)[best]
        return cls.dropping(
            {
                columns[i]: f"absolute correlation {strongest[i]:.3f} with {columns[partner[i]]}"
                for i in np.flatnonzero(strongest)
            }
        )


def _blocks(matrix: Any, size: int, control: Control) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Absolute correlations above the diagonal, a block at a time; 0 where undefined."""
    dense = isinstance(matrix, np.ndarray)
    matrix = matrix if dense else matrix.tocsc()
    parts = spans(matrix.shape[1], size)

    def piece(part: slice) -> Any:
        return _standardised(matrix[:, part]) if dense else matrix[:, part]

    for index, left in enumerate(parts):
        a = piece(left)
        for right in parts[index:]:
            control.expired()
            with serial_blas(), np.errstate(all="ignore"):
                block = _correlations(a, a if right == left else piece(right))
            yield left, right, np.triu(block, 1) if right == left else block


def _standardised(block: np.ndarray) -> np.ndarray:
    """Centred and scaled first, so that the sums of squares do not cancel."""
    mean, sd = mean_and_sd(block.T)
    return (block - mean) / np.where(sd > 0, sd, 1)


def _correlations(a: Any, b: Any) -> np.ndarray:
    """|Pearson's r| between the columns of `a` and of `b`, on the rows that each pair has."""
    if isinstance(a, np.ndarray) and (np.isnan(a).any() or np.isnan(b).any()):
        has_a = (~np.isnan(a)).astype(float)
        has_b = (~np.isnan(b)).astype(float)
        a = np.nan_to_num(a)
        b = np.nan_to_num(b)
        n = has_a.T @ has_b
        sum_a = a.T @ has_b
        sum_b = has_a.T @ b
        square_a = (a * a).T @ has_b
        square_b = has_a.T @ (b * b)
    else:
        n = a.shape[0]
        sum_a = a.sum(axis=0)[:, None]
        sum_b = b.sum(axis=0)
        square_a = (a * a).sum(axis=0)[:, None]
        square_b = (b * b).sum(axis=0)
    product = a.T @ b
    product = product if isinstance(product, np.ndarray) else product.toarray()
    spread_a = square_a - sum_a**2 / n
    spread_b = square_b - sum_b**2 / n
    defined = (spread_a > _ROUNDING * square_a) & (spread_b > _ROUNDING * square_b)
    return np.where(defined, np.abs(product - sum_a * sum_b / n) / np.sqrt(spread_a * spread_b), 0)
