"""Cholesky factorisation by SciPy's LAPACK, called so that other threads can run meanwhile.

The wrappers in `scipy.linalg.lapack` hold the GIL, which would make folds wait for each other, and
NumPy's Cholesky, which computes in float64, takes three times as long.

These functions call the same routines through SciPy's public Cython interface and ctypes, which
releases it. Every matrix is C-ordered float32 or float64. Import this module before entering
`blas.serial_blas`, so that the limit covers SciPy's library.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg.cython_lapack
from numba.extending import get_cython_function_address

_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """Overwrite the upper triangle of a symmetric matrix with the R of R'R, and return the matrix.

    What lies below the diagonal is neither read nor changed. Raises LinAlgError unless the matrix
    is positive definite.
    """
    _call("potrf", len(matrix), matrix, len(matrix))
    return matrix


def cholesky_solve(factor: np.ndarray, right_sides: np.ndarray) -> np.ndarray:
    """Return the solutions (m, n) for the `right_sides` (m, n), in the factor's precision."""
    solutions = np.array(right_sides, factor.dtype, order="C")
    n_sides, n = solutions.shape
    if n != len(factor):
        raise ValueError("the right sides do not match the factor")
    _call("potrs", n, n_sides, factor, n, solutions, n)
    return solutions


def positive_definite_inverse(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of a positive definite matrix, which is overwritten."""
    _call("potri", len(matrix), cholesky(matrix), len(matrix))
    return np.where(np.tri(len(matrix), dtype=bool), matrix.T, matrix)


def _call(routine: str, *arguments: int | np.ndarray) -> None:
    """Call a routine on Fortran's lower triangle, which is the upper one in C order."""
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    square = arrays[0].shape == (arguments[0], arguments[0])
    if not (square and all(each.flags.c_contiguous for each in arrays)):
        raise ValueError("LAPACK needs a square matrix in C order")
    pointers = [
        each.ctypes.data if isinstance(each, np.ndarray) else ctypes.byref(ctypes.c_int(each))
        for each in arguments
    ]
    status = ctypes.c_int()
    function = _routine(_PREFIXES[arrays[0].dtype] + routine, len(arguments) + 2)
    function(b"L", *pointers, ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError("the matrix is not positive definite")


@cache
def _routine(name: str, n_arguments: int) -> Any:
    address = get_cython_function_address(scipy.linalg.cython_lapack.__name__, name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)
