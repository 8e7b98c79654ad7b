"""Kernel expansions: weighted sums of kernel values with fixed vectors, as in a decision function.

`KernelOperator.expand` computes them. This file has their description, and the linear kernel's
shortcut through a weight for each feature.
"""

from typing import Literal, TypeAlias

import numpy as np

from svmcli.kernels import heuristics
from svmcli.kernels.kernel import Rows

# A part of an expansion: the numbers of its vectors (count,), their weights (m, count), and the
# outputs (m,) to which the m sums are added.
Term: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]
# How precisely decision values are computed. NumPy and compiled code differ in the last digits.
#   auto     in float64, by NumPy if that takes less time than loading the compiled code would
#   float64  by compiled code, so that a row's digits never depend on the number of rows
#   float32  where that errs less than the solver does; for values that are only scored or drawn
#   sign     only the signs, and so the vote of the class pairs, are sure to be right
Precision: TypeAlias = Literal["auto", "float64", "float32", "sign"]


def rows_for_numpy(vectors: Rows, n_outputs: int) -> int:
    """Return how many rows numpy can expand in the time that numba takes to load."""
    is_matrix = isinstance(vectors, np.ndarray) and vectors.ndim == 2
    width = vectors.shape[1] if is_matrix else heuristics.NUMPY_UNTILED_WORK
    work_per_row = vectors.shape[0] * (width + min(n_outputs, 32)) + 1
    return int(heuristics.MAX_NUMPY_WORK / work_per_row)


def linear_sums(X: Rows, weights: np.ndarray) -> np.ndarray:
    """Return X @ weights.T without BLAS, whose rounding varies with the batch and the threads."""
    return np.einsum("nj,mj->nm", X, weights) if isinstance(X, np.ndarray) else X @ weights.T


def linear_weights(vectors: Rows, terms: list[Term], n_outputs: int, balanced: bool) -> np.ndarray:
    """Return the linear kernel's expansions as weights (n_outputs, features).

    `balanced` says that the coefficients of each output sum to 0.
    """
    found = np.zeros((n_outputs, vectors.shape[1]))
    origin = None
    if balanced and isinstance(vectors, np.ndarray) and len(vectors):
        # The rounding in that sum must not be multiplied by a far origin.
        origin = vectors.mean(axis=0)
    for rows, weights, outputs in terms:
        own = vectors[rows]
        if origin is not None:
            own -= origin  # indexing has made a copy
        found[outputs] += linear_sums(own.T, weights).T
    return found
