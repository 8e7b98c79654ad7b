"""Refusing numbers whose kernel values a float64 cannot hold."""

from collections.abc import Sequence

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels.kernel import Rows

# Squares of numbers within these sizes, and sums of many such squares, are normal float64 numbers.
MAX_VALUE = 1e140
MIN_SPREAD = 1e-140


class OutOfRange(SvmError):
    """An error about one column of the feature matrix, whose name only the caller knows."""

    column = 0

    def named(self, names: Sequence[str]) -> SvmError:
        """Return the same error with the column's name in place of its number."""
        return SvmError(self.what, f"column {names[self.column]}", self.cure)


def out_of_range(what: str, column: int, cure: str = "scale the predictors") -> OutOfRange:
    """Return the error for a column, which is counted from 0."""
    error = OutOfRange(what, f"feature {column + 1}", cure)
    error.column = column
    return error


def largest_column(X: Rows) -> tuple[int, float]:
    """Return the column of a dense or sparse matrix that holds the largest value, and its size."""
    if isinstance(X, np.ndarray):
        sizes = np.maximum(X.max(axis=0), -X.min(axis=0))
        return int(sizes.argmax()), float(sizes.max())
    if not X.nnz:
        return 0, 0.0
    entry = np.abs(X.data).argmax()
    return int(X.indices[entry]), float(abs(X.data[entry]))


def check_range(X: Rows) -> None:
    """Raise OutOfRange if the squares of these numbers overflow, or all underflow."""
    column, size = largest_column(X)
    if size > MAX_VALUE:
        raise out_of_range(f"a value of {size:.3g} is too large to use unscaled", column)
    if isinstance(X, np.ndarray):
        column, size = largest_column(np.ptp(X, axis=0, keepdims=True))
    if 0 < size < MIN_SPREAD:
        what = f"values that differ by at most {size:.3g} are too small to use unscaled"
        raise out_of_range(what, column)
