"""The kernel operator on a GPU, and the choice between it and the CPU's.

The device code uses only the array interface that CuPy shares with numpy, so the tests run it on
numpy too. A block of values is one float64 matrix product and the kernel's element-wise function.
Work too small to repay a transfer stays on the CPU, as does all of SMO.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels import heuristics
from svmcli.kernels.cpu import CpuOperator
from svmcli.kernels.deadline import check_deadline
from svmcli.kernels.expansion import Term
from svmcli.kernels.kernel import Kernel, Rows
from svmcli.kernels.operator import Columns, KernelOperator
from svmcli.kernels.shapes import shape
from svmcli.kernels.vectors import Distance, Dot

Array = np.ndarray

# The work, in multiply-adds, of a whole job from which `auto` looks for a GPU. It takes a CPU core
# about two seconds, which allows for importing CuPy and starting the card.
MIN_JOB_WORK = 1e11
# The work of one call from which it repays the transfers and the launches.
MIN_CALL_WORK = 2e7
# Kernel values in one block on the card: 128 MB, of which up to four are alive at once.
MAX_BLOCK_VALUES = 2**24
# When the card's memory runs out, the blocks are halved, down to this many values.
MIN_BLOCK_VALUES = 2**16
# A squared distance below this share of the row's squared norm has lost digits in the matrix
# product, and is computed again from differences. The others are good to about 1e-13.
_NEAR = 2e-3

# One call uses the card at a time, so that its memory does not grow with the threads.
CARD_LOCK = threading.Lock()


@cache
def find_gpu() -> tuple[Any, str]:
    """Return the module cupy if it can compute; otherwise None, and the reason."""
    try:
        import cupy
    except ImportError:
        return None, "CuPy cannot be imported"
    try:
        # This needs the driver, a card, cuBLAS and the run-time compiler, which fail in many ways.
        ones = cupy.asarray(np.ones((2, 2)))
        cupy.asnumpy(np.exp(ones @ ones))
    except Exception as error:
        return None, f"CuPy finds no usable card ({' '.join(str(error).split())[:120]})"
    return cupy, ""


def check_device(device: str) -> None:
    """Raise `SvmError` if the GPU is asked for and there is none."""
    if device == "gpu" and find_gpu()[0] is None:
        raise SvmError(
            f"there is no GPU to use: {find_gpu()[1]}",
            "--device",
            'with an NVIDIA card and its driver, run pip install ".[gpu]" in the svmcli checkout; '
            "or use cpu",
        )


def on_device(operator: KernelOperator, device: str, n_values: float) -> KernelOperator:
    """Return an operator on the same data for a job of about `n_values` kernel values.

    Under "auto" it is on the GPU if the job is large and the GPU can do it. Under "gpu", what the
    GPU cannot do is refused.
    """
    if device == "cpu" or isinstance(operator, GpuOperator):
        return operator
    if device == "gpu":
        check_device(device)
        if not operator.is_dense:
            is_sparse = type(operator.kernel.measure) in (Distance, Dot)
            what = "sparse data" if is_sparse else f"the {operator.kernel.name} kernel"
            raise SvmError(f"the GPU cannot take {what}", "--device", "use auto or cpu")
    elif not (operator.is_dense and _work(operator, n_values) >= MIN_JOB_WORK and _take_gpu()):
        return operator
    on_gpu = GpuOperator(operator.kernel, operator.data, operator.control)
    on_gpu.may_use_cpu = device == "auto"
    return on_gpu


class DeviceChoice:
    """Chooses the device for a series of small jobs on the same rows, such as streamed predictions.

    They count as one job, so "auto" moves to the GPU once they add up to enough work.
    """

    def __init__(self, operator: KernelOperator) -> None:
        self._first = operator
        self._chosen: dict[str, KernelOperator] = {}
        self._n_values = 0.0

    def operator(self, device: str, n_values: float) -> KernelOperator:
        """Return the operator for the next job, of about `n_values` kernel values."""
        self._n_values += n_values
        current = self._chosen.get(device, self._first)
        self._chosen[device] = on_device(current, device, self._n_values)
        return self._chosen[device]


@cache
def _take_gpu() -> bool:
    """Return whether there is a GPU, and say so the first time."""
    is_found = find_gpu()[0] is not None
    if is_found:
        logging.getLogger("svmcli").info("computing on the GPU (--device cpu changes it)")
    return is_found


def _work(operator: KernelOperator, n_values: float) -> float:
    return n_values * (operator.data.shape[1] + heuristics.SHAPE_WORK)


class _OnCard(dict[str, Any]):
    """Arrays that are kept on the card. A pickled copy is empty, and is filled where it lands."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _OnCard, ()


class GpuOperator(CpuOperator):
    """Computes large blocks and products of dense rows on the GPU, always in float64.

    Asked for float32, it rounds its results, so they are within the CPU's error bound.

    may_use_cpu: whether to go on with the CPU if the card's memory cannot hold the rows.
    """

    may_use_cpu = False
    _own_arrays: _OnCard

    def __init__(self, kernel: Kernel, data: Rows, control: Control) -> None:
        super().__init__(kernel, data, control)
        self._shared_arrays = _OnCard()
        # Distances do not depend on the origin, and lose the fewest digits around the mean.
        self._origin = data.mean(axis=0) if len(data) else np.zeros(data.shape[1])

    def on(self, data: Rows) -> Self:
        other = super().on(data)
        other._origin = self._origin
        other.may_use_cpu = self.may_use_cpu
        return other

    def block(self, rows: Array, cols: Columns = None, dtype: Any = np.float64) -> Array:
        columns = self._columns(cols)

        def on_card(xp: Any, max_values: int) -> Array:
            block = np.empty((len(rows), len(columns)), dtype)
            for part, values in self.card_blocks(xp, rows, columns, max_values):
                block[part] = xp.asnumpy(values.astype(dtype, copy=False))
            return block

        block = self._try_card(on_card, len(rows) * len(columns))
        return super().block(rows, columns, dtype) if block is None else block

    def matvec(self, rows: Array, cols: Columns, weights: Array, dtype: Any = np.float64) -> Array:
        columns = self._columns(cols)

        def on_card(xp: Any, max_values: int) -> Array:
            card_weights = xp.asarray(np.ascontiguousarray(weights, np.float64))
            sums = xp.zeros((len(weights), len(columns)))
            for part, values in self.card_blocks(xp, rows, columns, max_values):
                sums += card_weights[:, part] @ values
            return xp.asnumpy(sums)

        sums = self._try_card(on_card, len(rows) * len(columns))
        return super().matvec(rows, columns, weights, dtype) if sums is None else sums

    def expand(
        self, X: Rows, terms: list[Term], n_outputs: int, control: Control, dtype: Any = np.float64
    ) -> Array:
        n_vectors = sum(len(rows) for rows, _, _ in terms)
        if _work(self, n_vectors * len(X)) < MIN_CALL_WORK * len(terms):
            return super().expand(X, terms, n_outputs, control, dtype)
        source = self.take(np.arange(len(self)), replace(control, deadline=None))
        sums = np.zeros((n_outputs, len(X)))
        step = max(1, MAX_BLOCK_VALUES // max(X.shape[1], n_outputs, 256))
        for start in range(0, len(X), step):
            columns = source.on(X[start : start + step])
            for rows, weights, outputs in terms:
                sums[outputs, start : start + step] += source.matvec(rows, columns, weights)
        return sums.T

    def expansion_error(self, terms: list[Term], dtype: Any = np.float32) -> float:
        """The card has no quicker precision to bound."""
        return np.inf

    def cache_rows(self, dtype: Any, n_solves: int) -> None:
        """The card computes a row sooner than the host reads it from a cache."""

    def _fill_square(self, rows: Array | None, block: Array) -> None:
        every = np.arange(len(self)) if rows is None else rows
        n = len(every)
        # Every value comes back to the host, which repays only the work of wide rows.
        if _work(self, n * n) < MIN_CALL_WORK or self.work_per_value < heuristics.MIN_CACHED_WORK:
            super()._fill_square(rows, block)
            return
        values = self.block(every, rows, block.dtype)
        # SMO can cycle on a matrix that rounding has left unsymmetric.
        np.maximum(values, values.T, out=block[:, :n])
        block[:, n:] = 0

    def _forget_rows(self) -> None:
        super()._forget_rows()
        self._own_arrays = _OnCard()

    def _try_card(self, compute: Callable[[Any, int], Array], n_values: int) -> Array | None:
        """Return `compute(cupy, values in a block)`, or None if the CPU is to do the work."""
        if not n_values or _work(self, n_values) < MIN_CALL_WORK or "full" in self._shared_arrays:
            return None
        # On another machine of a cluster there may be no card.
        check_device("auto" if self.may_use_cpu else "gpu")
        xp, _ = find_gpu()
        if xp is None:
            return None
        max_values = MAX_BLOCK_VALUES
        with CARD_LOCK, np.errstate(over="ignore", invalid="ignore"):
            while max_values >= MIN_BLOCK_VALUES:
                try:
                    return compute(xp, max_values)
                except MemoryError:
                    max_values //= 2
            self._shared_arrays.clear()
            if self.may_use_cpu:
                self._shared_arrays["full"] = True
                return None
        n_rows, width = self.data.shape
        what = f"the GPU's free memory cannot hold {n_rows:,} rows of {width:,} columns"
        raise SvmError(what, "--device", "use auto or cpu")

    def card_blocks(
        self, xp: Any, rows: Array, columns: "GpuOperator", max_values: int
    ) -> Iterator[tuple[slice, Any]]:
        """Yield K[rows, columns] on the card, a range of the rows at a time."""
        Z = columns._column_factor(xp)
        index = xp.asarray(self.index[rows])
        step = max(1, max_values // max(len(columns), self.data.shape[1]))
        for start in range(0, len(rows), step):
            check_deadline(self.control)
            part = slice(start, start + step)
            if isinstance(self.kernel.measure, Dot):
                raw = self._matrix(xp)[index[part]] @ Z.T
            else:
                raw = self._distances(xp, index[part], columns, max_values)
            yield part, shape(raw, *self.kernel.form)

    def _distances(self, xp: Any, index: Any, columns: "GpuOperator", max_values: int) -> Any:
        """Return the squared distances from the rows data[index] to the columns.

        |x - z|^2 is the dot product of (-2 x, |x|^2, 1) and (z, 1, |z|^2).
        """
        X = self._matrix(xp)[index]
        centered = X - xp.asarray(self._origin)
        norms = (centered * centered).sum(axis=1, keepdims=True)
        factor = xp.concatenate([-2 * centered, norms, xp.ones((len(X), 1))], axis=1)
        distances = factor @ columns._column_factor(xp).T
        near_rows, near_columns = xp.nonzero(distances < _NEAR * norms)
        step = max(1, max_values // X.shape[1])
        for start in range(0, len(near_rows), step):
            i = near_rows[start : start + step]
            j = near_columns[start : start + step]
            differences = X[i] - columns._matrix(xp)[columns._own_arrays["index"][j]]
            distances[i, j] = (differences * differences).sum(axis=1)
        return distances

    def _matrix(self, xp: Any) -> Any:
        """Return the data on the card. It is copied once, for all operators taken from this one."""
        if "data" not in self._shared_arrays:
            self._shared_arrays["data"] = xp.asarray(np.ascontiguousarray(self.data, np.float64))
        return self._shared_arrays["data"]

    def _column_factor(self, xp: Any) -> Any:
        """Return this operator's rows on the card, as the right factor of the matrix product."""
        arrays = self._own_arrays
        if "factor" not in arrays:
            arrays["index"] = xp.asarray(self.index)
            Z = self._matrix(xp)[arrays["index"]]
            if isinstance(self.kernel.measure, Distance):
                Z -= xp.asarray(self._origin)
                norms = (Z * Z).sum(axis=1, keepdims=True)
                Z = xp.concatenate([Z, xp.ones((len(Z), 1)), norms], axis=1)
            arrays["factor"] = Z
        return arrays["factor"]
