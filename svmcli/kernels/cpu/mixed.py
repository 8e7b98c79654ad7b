"""Kernel values of float32 coordinates, of which the last are compared by absolute differences.

The squared distance is sum (x - z)^2 over the first coordinates, plus sum |x - z| over the last
`n_absolute`. Both sums are squared Euclidean distances in some space, so every distance kernel
stays positive definite.
"""

import numpy as np

from svmcli.kernels.cpu import tiles
from svmcli.kernels.cpu.points import MIXED_DISTANCE
from svmcli.kernels.cpu.simd import VECTOR_BYTES, lanes
from svmcli.kernels.kernel import RAW, Form
from svmcli.kernels.padding import aligned, padded
from svmcli.runtime.compiling import compiled

Array = np.ndarray

_LANES = VECTOR_BYTES // 4
_NO_VALUES = np.empty((0, 0), np.float32)
_NO_SUMS = np.empty((0, 0))


class PackedCoordinates:
    """The rows Z (n, coordinates), laid out to be the columns of blocks of kernel values."""

    def __init__(self, Z: Array, n_absolute: int) -> None:
        self._Z = np.ascontiguousarray(Z, np.float32)
        self._measure = MIXED_DISTANCE, n_absolute
        self._panels = aligned((padded(len(Z)) // _LANES, Z.shape[1], _LANES), np.float32)
        tiles.pack(self._Z, np.arange(len(Z)), self._panels, 0, len(self._panels))

    def block(self, X: Array | None = None, form: Form = RAW) -> Array:
        """Return the kernel values (len(X), len(Z)), or without X those among Z's own rows."""
        is_square = X is None
        X = self._Z if X is None else np.ascontiguousarray(X, np.float32)
        size = padded(len(self._Z))
        block = aligned((size if is_square else len(X), size), np.float32)
        rows = np.arange(len(X))
        uses = _NO_VALUES, _NO_SUMS, block, rows, is_square
        tiles.sweep(X, rows, self._panels, 0, len(self._panels), self._measure, form, *uses)
        return block[: len(X), : len(self._Z)]


@compiled
def cell_sums(
    vectors: Array,
    members: Array,
    member_starts: Array,
    coef: Array,
    X: Array,
    rows: Array,
    row_starts: Array,
    n_absolute: int,
    form: Form,
    sums: Array,
) -> None:
    """Give each row of X the kernel expansion of its own cell, in `sums` (len(X), outputs).

    Cell c has the vectors members[member_starts[c] : member_starts[c + 1]], whose coefficients are
    the same columns of coef (outputs, members). Its rows of X are listed likewise in `rows`.
    """
    width = lanes(X)
    panel = np.empty((1, X.shape[1], width), np.float32)
    measure = MIXED_DISTANCE, n_absolute
    no_block = np.empty((0, 0), np.float32)
    for cell in range(len(row_starts) - 1):
        if row_starts[cell] == row_starts[cell + 1]:
            continue
        own = members[member_starts[cell] : member_starts[cell + 1]]
        weights = coef[:, member_starts[cell] : member_starts[cell + 1]].copy()
        for start in range(row_starts[cell], row_starts[cell + 1], width):
            part = rows[start : min(start + width, row_starts[cell + 1])]
            tiles.pack(X, part, panel, 0, 1)
            found = np.zeros((len(coef), width))
            tiles.sweep(
                vectors, own, panel, 0, 1, measure, form, weights, found, no_block, own[:0], False
            )
            for lane in range(len(part)):
                for output in range(len(coef)):
                    sums[part[lane], output] = found[output, lane]
