"""The filter for highly correlated columns."""

from collections.abc import Iterator
from math import isqrt
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import NUMBER, SPARSE, Columns, spans
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.statistics import mean_and_sd, sparse_extremes
from svmcli.steps.engine.step import Filter, require_time

# Correlations closer than this count as equal, so that the size of the blocks decides nothing.
_ROUNDING = 1e-11
# Columns in a block of the correlation matrix. A wider one multiplies no faster.
_MAX_BLOCK_COLUMNS = 1024
# A block has about ten float64 arrays alive at once.
_BYTES_PER_CELL = 80
# Cells of the data in one product, which then takes well under a second between time checks.
_MAX_BLOCK_CELLS = 1 << 23


class Corr(Filter):
    """Of each highly correlated pair, drop the column that is more correlated with all others.

    It makes one pass, so a pair counts even if one of its columns is dropped for another pair.
    A tie drops the earlier column.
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
        size = min(_MAX_BLOCK_COLUMNS, isqrt(cells))
        if isinstance(matrix, np.ndarray):
            size = min(size, min(cells, _MAX_BLOCK_CELLS) // len(data))
        single_block = list(_blocks(matrix, size, control)) if width <= size else None
        mean = np.zeros(width)
        for left, right, block in single_block or _blocks(matrix, size, control):
            mean[left] += block.sum(axis=1) / width
            mean[right] += block.sum(axis=0) / width
        strongest = np.zeros(width)
        partner = np.zeros(width, np.intp)
        for left, right, block in single_block or _blocks(matrix, size, control):
            i, j = np.nonzero(block > settings.threshold + _ROUNDING)
            strength = block[i, j]
            i = i + left.start
            j = j + right.start
            dropped = np.where(mean[j] > mean[i] + _ROUNDING, j, i)
            np.maximum.at(strongest, dropped, strength)
            best = strength == strongest[dropped]
            partner[dropped[best]] = (i + j - dropped)[best]
        return cls.dropping(
            {
                columns[i]: f"absolute correlation {strongest[i]:.3f} with {columns[partner[i]]}"
                for i in np.flatnonzero(strongest)
            }
        )


def _blocks(matrix: Any, size: int, control: Control) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Yield the absolute correlations above the diagonal in blocks, with 0 where undefined."""
    dense = isinstance(matrix, np.ndarray)
    matrix = matrix if dense else _scaled_to_one(matrix).tocsc()
    parts = spans(matrix.shape[1], size)

    def piece(part: slice) -> Any:
        return _standardized(matrix[:, part]) if dense else matrix[:, part]

    for index, left in enumerate(parts):
        a = piece(left)
        for right in parts[index:]:
            require_time(control)
            with serial_blas(), np.errstate(all="ignore"):
                block = _correlations(a, a if right == left else piece(right))
            yield left, right, np.triu(block, 1) if right == left else block


def _scaled_to_one(matrix: Any) -> Any:
    """Return a csr_array with each column's largest size 1, so that its squares stay finite."""
    sizes = np.abs(sparse_extremes(matrix)).max(axis=0)
    scaled = matrix.copy()
    scaled.data /= np.where(sizes > 0, sizes, 1)[scaled.indices]
    return scaled


def _standardized(block: np.ndarray) -> np.ndarray:
    """Return the columns centered and scaled, so that their sums of squares do not cancel."""
    mean, sd = mean_and_sd(block.T)
    return (block - mean) / np.where(sd > 0, sd, 1)


def _correlations(a: Any, b: Any) -> np.ndarray:
    """Return |Pearson's r| between the columns of `a` and of `b`, on the rows that a pair has."""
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
