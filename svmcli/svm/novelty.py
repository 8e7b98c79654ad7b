"""The offset at which a one-class SVM flags a given share of new ordinary rows.

Nu bounds the share of the training rows outside the boundary. New rows fall outside more often,
since the boundary was drawn around the training rows: about as often as those are support
vectors. A row's leave-one-out decision value is distributed like a new row's, and the span rule
of Vapnik and Chapelle (2000) estimates it without fitting again.
"""

from typing import TYPE_CHECKING

import numpy as np

from svmcli.runtime.blas import serial_blas
from svmcli.svm.heuristics import MAX_SPAN_WORK

if TYPE_CHECKING:
    from svmcli.kernels.operator import KernelOperator

Array = np.ndarray

# The share of the offset that always remains, so that a row unlike all others is flagged.
_MIN_OFFSET_SHARE = 1e-6
# Added to the kernel's diagonal, relative to its size, in case support vectors repeat.
_JITTER = 1e-9


def offset_for_new_rows(
    operator: "KernelOperator", coef: Array, sums: Array, offset: float, weights: Array, nu: float
) -> float:
    """Return the offset, no higher than the given one, that a share nu of new rows fall below.

    coef, sums, weights: (rows,) the coefficients, the kernel sums K coef, and the rows' weights,
    which are also the bounds of the coefficients.
    """
    support = np.flatnonzero(coef)
    is_free = coef[support] < weights[support] * (1 - 1e-8)
    diagonal = operator.diagonal()[support]
    # Without a refit, a row would lose all of its own term. The others can only make up for it.
    spans = np.minimum(_squared_spans(operator, support, is_free, diagonal), diagonal)
    held_out = sums.copy()
    held_out[support] -= coef[support] * spans
    order = np.argsort(held_out, kind="stable")
    # A new row is below the r-th smallest of n values with probability r / (n + 1).
    shares = np.cumsum(weights[order]) / (weights.sum() + weights.mean())
    rank = max(int(np.searchsorted(shares, nu, side="right")) - 1, 0)
    lowered = min(float(held_out[order[rank]]), offset)
    return max(lowered, _MIN_OFFSET_SHARE * offset) if offset > 0 else lowered


def _squared_spans(
    operator: "KernelOperator", support: Array, is_free: Array, diagonal: Array
) -> Array:
    """Return each support vector's squared distance from the affine hull of the other free ones.

    It is infinite where that is unknown, or takes too long to find out.
    """
    free = support[is_free]
    if len(free) < 2 or len(support) * len(free) ** 2 > MAX_SPAN_WORK:
        return np.full(len(support), np.inf)
    size = max(np.abs(diagonal).mean(), 1e-300)
    # The last column stands for the constraint that the combination's weights sum to 1.
    columns = np.ones((len(support), len(free) + 1))
    columns[:, :-1] = operator.block(support, free) / size
    bordered = np.vstack([columns[is_free], np.r_[np.ones(len(free)), 0]])
    bordered[np.diag_indices(len(free))] += _JITTER
    spans = np.empty(len(support))
    with serial_blas(), np.errstate(divide="ignore"):
        inverse = np.linalg.inv(bordered)
        spans[is_free] = 1 / inverse.diagonal()[:-1]
        bounded = columns[~is_free]
        spans[~is_free] = diagonal[~is_free] / size - ((bounded @ inverse) * bounded).sum(axis=1)
    return np.maximum(spans, 0) * size
