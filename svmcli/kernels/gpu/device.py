"""Finding the GPU, and running work on it so that no CUDA error reaches the user as a traceback."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np

from svmcli.errors import SvmError
from svmcli.runtime.deadline import TimeUp
from svmcli.runtime.log import log_warning

Result = TypeVar("Result")

# Values in one block on the GPU: 256 MB in float64, of which up to four are alive at once.
MAX_BLOCK_VALUES = 2**25
# When the GPU's memory runs out, the blocks are halved, down to this many values.
MIN_BLOCK_VALUES = 2**16


@cache
def _gpu_thread(process: int) -> ThreadPoolExecutor:
    """Return the one thread that uses the GPU, since cuBLAS takes memory for each thread.

    A forked child inherits its parent's executor but not the thread, so each process has its own.
    """
    return ThreadPoolExecutor(1, thread_name_prefix="svmcli-gpu")


def _on_gpu_thread(compute: Callable[..., Result], *arguments: Any) -> Result:
    return _gpu_thread(os.getpid()).submit(compute, *arguments).result()


def _first_words(error: Exception) -> str:
    return " ".join(str(error).split())[:120] or type(error).__name__


@cache
def find_gpu() -> tuple[Any, str]:
    """Return the module cupy if it can compute; otherwise None, and the reason."""
    try:
        import cupy
    except ImportError:
        return None, "CuPy cannot be imported"
    try:
        # This needs the driver, a card, cuBLAS and the run-time compiler, which fail in many ways.
        _on_gpu_thread(lambda: cupy.asnumpy(np.exp(cupy.ones((2, 2)) @ cupy.ones((2, 2)))))
    except Exception as error:
        return None, f"CuPy finds no usable card ({_first_words(error)})"
    return cupy, ""


@cache
def has_true_float32(cupy: Any) -> bool:
    """Return whether matrix products keep all of float32's bits. With CUPY_TF32=1 they do not."""
    identity = np.eye(256, dtype=np.float32)
    exact = identity * np.float32(1 + 2**-20)
    return np.array_equal(cupy.asnumpy(cupy.asarray(exact) @ cupy.asarray(identity)), exact)


def check_device(device: str) -> None:
    """Raise `SvmError` if the GPU is asked for and there is none."""
    if device == "gpu" and find_gpu()[0] is None:
        raise SvmError(
            f"there is no GPU to use: {find_gpu()[1]}",
            "--device",
            'with an NVIDIA card and its driver, run pip install ".[gpu]" in the svmcli checkout; '
            "or use cpu",
        )


class GpuMatrix:
    """A matrix that is copied to the GPU on first use, and the state of the work on it.

    device: after a failure, "auto" goes on with the CPU, and "gpu" raises an error.
    block_values: the size of a block of kernel values that the GPU's memory has room for.
    """

    def __init__(self, rows: np.ndarray, device: str) -> None:
        self.rows = rows
        self.device = device
        self.block_values = MAX_BLOCK_VALUES
        self.has_failed = False
        self._copy: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return GpuMatrix, (self.rows, self.device)

    def uploaded(self, cupy: Any) -> Any:
        """Return the float64 copy on the GPU."""
        if self._copy is None:
            copy = cupy.empty(self.rows.shape, np.float64)
            # `cupy.asarray` would also keep a copy in the host's pinned memory.
            copy.set(np.ascontiguousarray(self.rows, np.float64))
            self._copy = copy
        return self._copy

    def run(self, compute: Callable[[Any], Result]) -> Result | None:
        """Return `compute(cupy)`, or None if the CPU has to do the work."""
        # On another machine of a cluster there may be no card.
        check_device(self.device)
        cupy, _ = find_gpu()
        if cupy is None or self.has_failed:
            return None
        try:
            return _on_gpu_thread(self._within_memory, compute, cupy)
        except TimeUp:
            raise
        except MemoryError:
            what = "the GPU's free memory cannot hold {:,} rows of {:,} columns".format(
                *self.rows.shape
            )
        except Exception as error:  # CuPy's errors have no narrower base class in common.
            what = f"the GPU failed ({_first_words(error)})"
        self._copy = None
        if self.device == "gpu":
            raise SvmError(what, "--device", "use auto or cpu")
        self.has_failed = True
        log_warning(f"{what}, so the CPU does the work")
        return None

    def _within_memory(self, compute: Callable[[Any], Result], cupy: Any) -> Result:
        self.uploaded(cupy)
        while True:
            try:
                with np.errstate(over="ignore", invalid="ignore"):
                    return compute(cupy)
            except MemoryError:
                if self.block_values <= MIN_BLOCK_VALUES:
                    raise
                self.block_values //= 2
