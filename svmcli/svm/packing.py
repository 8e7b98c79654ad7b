"""A matrix stored without loss in few bytes. Most columns of a table repeat a few values."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from svmcli.files.saved import Saved

Array = np.ndarray

_MAX_LEVELS = 2**16
# The first rows, which show cheaply that a column has too many distinct values.
_SAMPLE_ROWS = 2**17


@dataclass(frozen=True, eq=False)
class PackedRows(Saved):
    """Each column as its distinct values and a code for each row, or as it is if that is smaller.

    level_counts: (columns,) the number of distinct values, or 0 for a column that has no codes.
    values: the distinct values, or else all values, of one column after another.
    codes: the bytes of the codes likewise. A code takes 1, 8 or 16 bits.
    """

    n_rows: int
    level_counts: Array
    values: Array
    codes: Array

    def __post_init__(self) -> None:
        counts = self.level_counts.tolist()
        n_values = sum(count or self.n_rows for count in counts)
        n_bytes = sum(_code_bytes(count, self.n_rows) for count in counts)
        if self.values.shape != (n_values,) or self.codes.shape != (n_bytes,):
            raise ValueError("the packed rows have the wrong size")

    @classmethod
    def of(cls, X: Array) -> "PackedRows":
        counts = []
        values = []
        codes = [np.empty(0, np.uint8)]
        for column in np.ascontiguousarray(X.T):
            is_varied = (
                len(X) > _SAMPLE_ROWS and len(pd.unique(column[:_SAMPLE_ROWS])) > _MAX_LEVELS
            )
            own_codes, levels = pd.factorize(column[:0] if is_varied else column)
            size = levels.nbytes + _code_bytes(len(levels), len(X))
            has_codes = 0 < len(levels) <= _MAX_LEVELS and size < column.nbytes
            counts.append(len(levels) if has_codes else 0)
            values.append(levels if has_codes else column)
            if has_codes and len(levels) <= 2:
                codes.append(np.packbits(own_codes))
            elif has_codes:
                codes.append(own_codes.astype(_code_type(len(levels))).view(np.uint8))
        return cls(len(X), np.array(counts), np.concatenate(values), np.concatenate(codes))

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.level_counts)

    def unpacked(self) -> Array:
        counts = self.level_counts.tolist()
        values = np.split(self.values, np.cumsum([count or self.n_rows for count in counts]))
        codes = np.split(self.codes, np.cumsum([_code_bytes(n, self.n_rows) for n in counts]))
        X = np.empty(self.shape[::-1], self.values.dtype)
        for column, count in enumerate(counts):
            if not count:
                X[column] = values[column]
            elif count <= 2:
                X[column] = values[column][np.unpackbits(codes[column], count=self.n_rows)]
            else:
                X[column] = values[column][codes[column].view(_code_type(count))]
        return np.ascontiguousarray(X.T)


def _code_type(n_levels: int) -> np.dtype:
    return np.dtype("u1" if n_levels <= 256 else "<u2")


def _code_bytes(n_levels: int, n_rows: int) -> int:
    if not n_levels:
        return 0
    return -(-n_rows // 8) if n_levels <= 2 else n_rows * _code_type(n_levels).itemsize
