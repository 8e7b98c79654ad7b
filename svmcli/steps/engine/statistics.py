"""Statistics of each column of a block (columns, rows) or a sparse matrix. Gaps are ignored."""

from typing import Any

import numpy as np

from svmcli.steps.engine.columns import CACHED_CELLS, spans

# A standard deviation is computed again with more care if it is this small beside the mean, where
# it may be rounding error, or this small in itself, where squares may have underflowed.
_MIN_RELATIVE_SD = 1e-9
_MIN_SD = 1e-100

# Values that agree to this relative precision differ only by the rounding of float64 or float32.
_FLOAT64_ROUNDING = 1e-14
_FLOAT32_ROUNDING = 2.5e-7
# That span holds at most this many float32 values, and real measurements hold more.
_MAX_FLOAT32_VALUES = 5
# Rounding leaves sums that should be 0 under this size, with at most this many significant bits.
_MAX_RESIDUE = 1e-9
_RESIDUE_BITS = 10

# A sample of this many rows shows most columns to have no outliers, which spares sorting them.
SCREENING_ROWS = 32


def extremes(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's least and greatest value."""
    return np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)


def mean_and_sd(block: np.ndarray) -> np.ndarray:
    """Return (2, columns), the means and n-1 standard deviations. A constant has exactly 0."""
    with np.errstate(all="ignore"):
        mean = block.mean(axis=1)
        squares = np.empty(len(block))
        for part in _parts(block):
            centered = block[part] - mean[part, None]
            squares[part] = np.einsum("ij,ij->i", centered, centered)
        sd = np.sqrt(squares / (block.shape[1] - 1))
        doubtful = ~((sd > _MIN_RELATIVE_SD * np.abs(mean)) & (sd > _MIN_SD) & (sd < np.inf))
        if doubtful.any():
            mean[doubtful], sd[doubtful] = _careful_mean_and_sd(block[doubtful])
    return np.array([mean, sd])


def _parts(block: np.ndarray) -> list[slice]:
    """Return slices of a few columns each, so that no temporary array is as large as the block."""
    return spans(len(block), CACHED_CELLS // max(block.shape[1], 1))


def _careful_mean_and_sd(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Work on values mapped to [0, 1], which suits gaps, constants and extreme magnitudes."""
    low, high = extremes(block)
    span = np.where(high > low, high - low, 1.0)
    unit = (block - low[:, None]) / span[:, None]
    count = (~np.isnan(unit)).sum(axis=1)
    mean = np.nansum(unit, axis=1) / count
    variance = np.nansum((unit - mean[:, None]) ** 2, axis=1) / np.maximum(count - 1, 1)
    return low + mean * span, np.sqrt(variance) * span


def medians(block: np.ndarray) -> np.ndarray:
    """Return each column's median. NumPy's sort beats its selection, and puts gaps last."""
    found = np.empty(len(block))
    for part in _parts(block):
        ordered = np.sort(block[part], axis=1)
        count = np.count_nonzero(~np.isnan(ordered), axis=1)
        each = np.arange(len(ordered))
        found[part] = ordered[each, (count - 1) // 2] / 2 + ordered[each, count // 2] / 2
    return found


def sorted_sample(block: np.ndarray, n_rows: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return each column sorted, or if it is long, its extremes and about `n_rows` values."""
    stride = block.shape[1] // n_rows
    if stride > 1:
        block = np.column_stack([low, block[:, ::stride], high])
    return np.sort(block, axis=1)


def constant_but_for_rounding(block: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return which columns, whose extremes are given, vary by rounding error at most."""
    size = np.maximum(np.abs(low), np.abs(high))
    span = high - low
    constant = ~(span > _FLOAT64_ROUNDING * size)
    doubtful = ~constant & ((span <= _FLOAT32_ROUNDING * size) | (size < _MAX_RESIDUE))
    for place in np.flatnonzero(doubtful):
        values = np.unique(block[place][~np.isnan(block[place])])
        if span[place] <= _FLOAT32_ROUNDING * size[place]:
            # Large whole numbers, such as time stamps, are exact however close they are.
            is_whole = (values == np.round(values)).all()
            constant[place] = len(values) <= _MAX_FLOAT32_VALUES and not is_whole
        else:
            bits = np.frexp(values)[0] * 2**_RESIDUE_BITS
            constant[place] = np.abs(bits - np.round(bits)).max() < 1e-3
    return constant


def sparse_extremes(matrix: Any) -> np.ndarray:
    """Return (2, columns), the extremes of a csr_array (rows, columns), with 0 counted in."""
    found = np.zeros((2, matrix.shape[1]))
    np.fmin.at(found[0], matrix.indices, matrix.data)
    np.fmax.at(found[1], matrix.indices, matrix.data)
    return found


def sparse_sd(matrix: Any) -> np.ndarray:
    """Return the n-1 standard deviation of each column of a csr_array (rows, columns)."""
    n_rows, n_columns = matrix.shape
    size = np.abs(sparse_extremes(matrix)).max(axis=0)
    present = ~np.isnan(matrix.data)
    column = matrix.indices[present]
    values = matrix.data[present] / np.where(size > 0, size, 1)[column]
    n_zeros = n_rows - np.bincount(matrix.indices, minlength=n_columns)
    count = n_zeros + np.bincount(column, minlength=n_columns)
    mean = np.bincount(column, values, n_columns) / np.maximum(count, 1)
    squares = np.bincount(column, (values - mean[column]) ** 2, n_columns) + n_zeros * mean**2
    return size * np.sqrt(squares / np.maximum(count - 1, 1))


def target_scaling(y: np.ndarray) -> tuple[float, float]:
    """Return the mean and the n-1 standard deviation of a target. A constant has the scale 1."""
    with np.errstate(all="ignore"):
        center = y.mean()
        scale = y.std(ddof=1) if (y != y[0]).any() else 0.0
    if not _MIN_SD < scale < np.inf:  # a constant, or squares that vanish or overflow
        center, scale = mean_and_sd(y[None])[:, 0]
    return float(center), float(scale) or 1.0
