"""Statistics of each column in a block (columns, rows), ignoring gaps."""

import numpy as np


def extremes(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value in each row of `block`, ignoring gaps."""
    return np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)


def mean_and_sd(block: np.ndarray) -> np.ndarray:
    """(2, columns) of `block` (columns, rows), ignoring gaps. A constant has sd 0 exactly."""
    with np.errstate(all="ignore"):
        mean = block.mean(axis=1)
        centred = block - mean[:, None]
        sd = np.sqrt(np.einsum("ij,ij->i", centred, centred) / (block.shape[1] - 1))
        doubtful = ~((sd > 1e-9 * np.abs(mean)) & (sd > 1e-100) & (sd < np.inf))
        if doubtful.any():
            mean[doubtful], sd[doubtful] = _careful_mean_and_sd(block[doubtful])
    return np.array([mean, sd])


def _careful_mean_and_sd(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For gaps, constants, and values whose squares overflow or vanish: work on [0, 1]."""
    low, high = extremes(block)
    span = np.where(high > low, high - low, 1.0)
    unit = (block - low[:, None]) / span[:, None]
    count = (~np.isnan(unit)).sum(axis=1)
    mean = np.nansum(unit, axis=1) / count
    variance = np.nansum((unit - mean[:, None]) ** 2, axis=1) / np.maximum(count - 1, 1)
    return low + mean * span, np.sqrt(variance) * span


def medians(block: np.ndarray) -> np.ndarray:
    """numpy's vectorised sort beats its selection of two middle values, and puts gaps last."""
    ordered = np.sort(block, axis=1)
    count = np.full(len(block), block.shape[1])
    gappy = np.isnan(ordered[:, -1])
    count[gappy] -= np.isnan(ordered[gappy]).sum(axis=1)
    each = np.arange(len(block))
    return ordered[each, (count - 1) // 2] / 2 + ordered[each, count // 2] / 2
