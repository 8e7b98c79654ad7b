"""The kernel matrix as an operator, through which the solvers and predictions get kernel values.

It plays the part of LIBSVM's `QMatrix`: a solver asks for blocks and products, and never sees the
rows or the device. Another device is one more subclass, which implements `block` and `matvec`.
Arguments and results are always numpy arrays on the host.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels import heuristics, shapes
from svmcli.kernels.expansion import Term
from svmcli.kernels.kernel import Kernel, Rows
from svmcli.kernels.padding import padded, recycled
from svmcli.kernels.ranges import check_range, largest_column, out_of_range
from svmcli.kernels.table import KERNELS
from svmcli.kernels.vectors import Distance, Dot, Spline, first_copies
from svmcli.runtime.control import Control
from svmcli.runtime.deadline import TimeUp

__all__ = ["ErrorBound", "KernelColumns", "KernelOperator", "TimeUp"]

Array = np.ndarray
Product: TypeAlias = Callable[[Array, Array], Array]
# The columns of a block: all rows of the operator (None), some of them by number, or the rows of
# an operator made by `take` or `on`, which keeps whatever it prepares for the next call.
KernelColumns: TypeAlias = "Array | KernelOperator | None"

# The solver squares kernel values, so they must stay below the root of the largest float64.
MAX_KERNEL_VALUE = 1e150
# Numbers between the inverse of this size and this size can be squared and summed in float32.
MAX_FLOAT32_SIZE = 1e15
# A column beyond this size takes the blame for a failed solve, rather than the settings.
_MAX_ORDINARY_VALUE = 1e5
# A typical value that is off by this many float32 roundings has lost the solver's tolerance.
_MAX_FLOAT32_ROUNDINGS = 1e4


@dataclass(frozen=True)
class ErrorBound:
    """Bounds on the size of kernel values and on their rounding. Arrays have one entry a row.

    norms: |K_ij| <= norms_i norms_j.
    error_scale: K_ij is off by at most error_scale_i norms_j eps, for the precision's eps.
    mean_error_scale: the mean of `error_scale`.
    needs_float64: whether float32 would overflow, underflow or lose these values.
    """

    norms: Array
    error_scale: Array
    mean_error_scale: float
    needs_float64: bool


class KernelOperator(ABC):
    """The matrix K of a kernel's values between some rows. Row i stands for data[index[i]].

    `data` is in the form that the kernel's measure embeds. An operator keeps scratch space, so
    each thread `take`s its own. Only `expand` may be called by several threads at once.
    """

    _buffers: dict[str, Array]
    _whole_block: Array | None
    _error_bound: ErrorBound | None

    def __init__(self, kernel: Kernel, data: Rows, control: Control) -> None:
        self.kernel = kernel
        self.data = data
        self.control = control
        self.index = np.arange(data.shape[0])
        self.n_kernels = 1
        # Whether the values come from distances or dot products of dense rows.
        self.is_dense = isinstance(data, np.ndarray) and type(kernel.measure) in (Distance, Dot)
        # What depends only on the data and the measure. All operators taken from this one share it.
        self._shared: dict[str, Any] = {}
        self._forget_rows()

    def __len__(self) -> int:
        return len(self.index)

    @property
    def work_per_value(self) -> int:
        """About how many multiply-adds the measure takes for one value."""
        return self.data.shape[1] if self.is_dense else heuristics.UNTILED_WORK

    def work(self, n_values: float) -> float:
        """Return about how many multiply-adds a CPU spends on so many kernel values."""
        return n_values * (self.work_per_value + heuristics.SHAPE_WORK)

    def take(self, rows: Array, control: Control | None = None, n_kernels: int = 1) -> Self:
        """Return the operator on some of these rows, which may repeat. No data is copied.

        `n_kernels` says how many kernels `set_kernel` will give it, one after another.
        """
        part = copy(self)
        part.index = self.index[rows]
        part.control = control or self.control
        part.n_kernels = n_kernels
        part._forget_rows()
        return part

    def on(self, data: Rows) -> Self:
        """Return an operator on other embedded rows. Either can be the columns of the other."""
        return type(self)(self.kernel, data, self.control)

    def set_kernel(self, kernel: Kernel) -> None:
        """Change to another kernel of the same measure, such as one with another gamma."""
        if kernel is not self.kernel:
            self.kernel = kernel
            self._whole_block = None
            self._error_bound = None

    @abstractmethod
    def block(self, rows: Array, cols: KernelColumns = None, dtype: Any = np.float64) -> Array:
        """Return K[rows, cols] as a new array. Raises TimeUp if the deadline passes."""

    @abstractmethod
    def matvec(
        self, rows: Array, cols: KernelColumns, weights: Array, dtype: Any = np.float64
    ) -> Array:
        """Return weights @ K[rows, cols] in float64, from kernel values of precision `dtype`.

        weights is (m, len(rows)), and the result (m, len(cols)). Raises TimeUp if the deadline
        passes.
        """

    def diagonal(self) -> Array:
        """Return each row's kernel value with itself."""
        with np.errstate(over="ignore", invalid="ignore"):
            return shapes.shape(self._raw_diagonal(), *self.kernel.form)

    def first_copies(self) -> Array:
        """Return a number for each dense row, which only equal rows share."""
        if "first copies" not in self._shared:
            self._shared["first copies"] = first_copies(self.data)
        return self._shared["first copies"][self.index]

    def error_bound(self) -> ErrorBound:
        """Return bounds on the values and their rounding. Raises SvmError if they overflow."""
        if self._error_bound is None:
            self._error_bound = self._find_error_bound()
        return self._error_bound

    def check_resolution(self, coefficient: float) -> None:
        """Raise OutOfRange if a column is so large that sums of kernel values are only rounding.

        It explains a solve that has failed, whose coefficients reach this size.
        """
        rounding = coefficient * self.error_bound().norms.max() ** 2 * np.finfo(float).eps
        if rounding > 1 and self._has_columns():
            column, size = largest_column(self.data)
            if size > _MAX_ORDINARY_VALUE:
                what = f"the {self.kernel.name} kernel cannot resolve values as large as {size:.3g}"
                raise out_of_range(what, column)

    def cache_rows(self, dtype: Any, n_uses: int) -> None:  # noqa: B027 - it may keep none
        """Keep rows of this precision from now on, if that pays at `n_uses` for each kernel."""

    def padded_block(self, rows: Array | None, dtype: Any) -> Array:
        """Return K[rows, rows] with finite padding after each row, as SMO needs it.

        The next call overwrites the block. None stands for all rows, whose block is kept.
        """
        if rows is None and self._whole_block is not None and self._whole_block.dtype == dtype:
            return self._whole_block
        self._whole_block = None
        count = len(self if rows is None else rows)
        block = self.scratch("block", (count, padded(count) + heuristics.ROW_SKEW), dtype)
        self._fill_square(rows, block)
        if rows is None:
            self._whole_block = block
        return block

    def scratch(self, purpose: str, shape: tuple[int, int], dtype: Any) -> Array:
        """Return an uninitialised array, in the memory of the last one for the same purpose."""
        size = shape[0] * shape[1] * np.dtype(dtype).itemsize
        if purpose not in self._buffers or size > len(self._buffers[purpose]):
            self._buffers.pop(purpose, None)
            self._buffers[purpose] = recycled(size)
        return self._buffers[purpose][:size].view(dtype).reshape(shape)

    def compiled_rows(self, dtype: Any) -> tuple[Array, tuple[int, int]] | None:
        """Return what `tiles.fill_row` needs to compute single rows of K, if it can do so here.

        That is a matrix with a row for each row of `data`, and the measure between them.
        """
        return None

    def lazy_block(self, rows: Array, dtype: Any) -> tuple[Array, Any] | None:
        """Return `padded_block` with only its diagonal set, and the source for `tiles.fill_row`.

        Return None if single rows cannot be computed here.
        """
        return None

    def expand(
        self, X: Rows, terms: list[Term], n_outputs: int, control: Control, dtype: Any = np.float64
    ) -> Array:
        """Return kernel expansions (rows of X, n_outputs), such as an SVM's decision values.

        Each term adds weights @ K(its rows of this operator, X) to its outputs. X is embedded,
        and dense if the data is. A `dtype` of None asks for float64 without loading compiled code.
        """
        product = self._products(X, control, dtype)
        sums = np.zeros((n_outputs, X.shape[0]))
        for rows, weights, outputs in terms:
            sums[outputs] += product(rows, weights)
        return sums.T

    def _products(self, X: Rows, control: Control, dtype: Any) -> Product:
        """Return the function from rows and weights to weights @ K(those rows, X)."""
        source = self.take(np.arange(len(self)), control)
        columns = source.on(X)
        return lambda rows, weights: source.matvec(rows, columns, weights, dtype or np.float64)

    def expansion_error(self, terms: list[Term], dtype: Any = np.float32) -> float:
        """Return a bound on the error of `expand` in float32 or int16; infinite if there is none.

        In int16, a row that is too far from the vectors gives NaN.
        """
        return np.inf

    def _columns(self, cols: KernelColumns) -> Any:
        """Return the operator whose rows are these columns."""
        if cols is None:
            return self
        return cols if isinstance(cols, KernelOperator) else self.take(cols)

    def _forget_rows(self) -> None:
        """Drop all that was prepared for the rows in `index`."""
        self._buffers = {}
        self._whole_block = None
        self._error_bound = None

    def _fill_square(self, rows: Array | None, block: Array) -> None:
        """Write K[rows, rows] into the block, and finite values into its padding."""
        every = np.arange(len(self)) if rows is None else rows
        block[:, : len(every)] = self.block(every, rows, block.dtype)
        block[:, len(every) :] = 0

    def _raw_diagonal(self) -> Array:
        """Return the measure's value between each row and itself."""
        if "diagonal" not in self._shared:
            with np.errstate(all="ignore"):
                self._shared["diagonal"] = self.kernel.measure.diagonal(self.data)
        return self._shared["diagonal"][self.index]

    def _radii(self) -> Array | None:
        """Return the size of each row as it is rounded to float32, or None if rows are not."""
        return None

    def _find_error_bound(self) -> ErrorBound:
        code, gamma, coef0, degree = self.kernel.form
        raw = self._raw_diagonal()
        radii = self._radii()
        in_float32_range = radii is None or _fits_float32(radii.max())
        if radii is None or not in_float32_range:
            self._check_range()
        with np.errstate(over="ignore", invalid="ignore"):
            squared_norms = np.abs(shapes.shape(raw, code, gamma, abs(coef0), degree))
            if code == shapes.TANH:
                # The rounding of tanh follows the size of its argument.
                squared_norms = np.maximum(gamma * raw + abs(coef0), 1)
        largest = squared_norms.max()
        if not largest < MAX_KERNEL_VALUE:
            raise self._overflow()
        slope = shapes.largest_slope(code, gamma)
        inverse_length = slope or gamma**0.5 or 1
        needs_float64 = not (
            in_float32_range and _fits_float32(inverse_length) and 1e-20 < largest < 1e20
        )
        roundings: Any = 4 + (self.work_per_value**0.5 / 4 if self.is_dense else 0)
        roundings *= max(degree / 2, 1)
        if radii is not None and slope and not needs_float64:
            # Rounding a row to float32 moves it by eps times its radius.
            needs_float64 = bool(slope * radii.sum() / len(self) > _MAX_FLOAT32_ROUNDINGS)
            if not needs_float64:
                roundings = roundings + slope * radii
        norms = np.sqrt(squared_norms)
        error_scale = roundings * norms
        return ErrorBound(norms, error_scale, float(error_scale.sum()) / len(self), needs_float64)

    def _has_columns(self) -> bool:
        """Whether the data is a matrix of the user's numbers, rather than of strings or values."""
        return KERNELS[self.kernel.name].takes == "vector"

    def _check_range(self) -> None:
        if self._has_columns() and "in range" not in self._shared:
            check_range(self.data)
            self._shared["in range"] = True

    def _overflow(self) -> SvmError:
        what = f"the {self.kernel.name} kernel overflows"
        cure = "scale the predictors"
        if self.kernel.settings.get("degree"):
            cure = f"lower gamma or the degree, or {cure}"
        if self._has_columns() and isinstance(self.kernel.measure, Dot | Spline):
            column, size = largest_column(self.data)
            return out_of_range(f"{what} on values as large as {size:.3g}", column, cure)
        return SvmError(f"{what} on these rows", cure=cure)


def _fits_float32(size: float) -> bool:
    return bool(1 / MAX_FLOAT32_SIZE < size < MAX_FLOAT32_SIZE)
