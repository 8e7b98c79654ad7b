"""The graphics card: finding it, deciding whether a job is worth it, and sharing its memory.

Code for the card takes the module `xp`, and uses only what CuPy shares with numpy, so the tests
run it on numpy too. Memory comes from CuPy's default pool, which makes plain allocations.
"""

import logging
import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from svmcli.errors import SvmError
from svmcli.runtime.host import usable_cores

Result = TypeVar("Result")

# The multiply-adds for each core from which `auto` looks for a GPU. They take the CPU about as long
# as importing CuPy and starting the card would.
MIN_JOB_WORK = 1e11
# The multiply-adds of one call from which it repays the transfers and the launches.
MIN_CALL_WORK = 2e7
# Values in one block on the card: 256 MB in float64, of which up to four are alive at once.
MAX_BLOCK_VALUES = 2**25
# When the card's memory runs out, the blocks are halved, down to this many values.
MIN_BLOCK_VALUES = 2**16

# One call uses the card at a time, so that its memory does not grow with the threads.
LOCK = threading.Lock()

_all_card_arrays: "weakref.WeakValueDictionary[int, CardArrays]" = weakref.WeakValueDictionary()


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


@cache
def has_true_float32() -> bool:
    """Return whether matrix products keep all of float32's bits. With CUPY_TF32=1 they do not."""
    xp, _ = find_gpu()
    if xp is None:
        return False
    exact = np.eye(256, dtype=np.float32) * np.float32(1 + 2**-20)
    product = xp.asarray(exact) @ xp.asarray(np.eye(256, dtype=np.float32))
    return np.array_equal(xp.asnumpy(product), exact)


def check_device(device: str) -> None:
    """Raise `SvmError` if the GPU is asked for and there is none."""
    if device == "gpu" and find_gpu()[0] is None:
        raise SvmError(
            f"there is no GPU to use: {find_gpu()[1]}",
            "--device",
            'with an NVIDIA card and its driver, run pip install ".[gpu]" in the svmcli checkout; '
            "or use cpu",
        )


def takes_gpu(device: str, work: float, is_serial: bool = False) -> bool:
    """Return whether a job of so many multiply-adds goes to the GPU.

    It does not depend on `--jobs`, so that the results do not either.
    """
    check_device(device)
    if device != "auto" or work < MIN_JOB_WORK:
        return device == "gpu"
    return (is_serial or work >= MIN_JOB_WORK * usable_cores()) and _announce_gpu()


@cache
def _announce_gpu() -> bool:
    """Return whether there is a GPU, and say so the first time."""
    is_found = find_gpu()[0] is not None
    if is_found:
        logging.getLogger("svmcli").info("computing on the GPU (--device cpu changes it)")
    return is_found


def to_host(xp: Any, array: Any) -> np.ndarray:
    """Return an array of `xp`, which is cupy or numpy itself, as a numpy array."""
    return array if xp is np else xp.asnumpy(array)


class CardArrays(dict[Any, Any]):
    """Arrays that stay on the card between calls, and that can be made again when they are gone.

    They go if the card's memory runs out, and a pickled copy is empty.
    """

    def kept(self, key: Any, make: Callable[[], Any]) -> Any:
        """Return the array with this key, which is made if it is not there."""
        if key not in self:
            self[key] = make()
            _all_card_arrays[id(self)] = self
        return self[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return CardArrays, ()


def on_card(compute: Callable[[Any, int], Result], device: str, what: str) -> Result | None:
    """Return `compute(cupy, values in a block)`, in blocks as large as the free memory allows.

    If there is no card or no room, return None for the CPU to do the work. Under "gpu" that is an
    error instead, which says `what` the card cannot hold.
    """
    # On another machine of a cluster there may be no card.
    check_device(device)
    xp, _ = find_gpu()
    if xp is None:
        return None
    max_values = MAX_BLOCK_VALUES
    with LOCK, np.errstate(over="ignore", invalid="ignore"):
        while max_values >= MIN_BLOCK_VALUES:
            try:
                return compute(xp, max_values)
            except MemoryError:
                max_values //= 2
                # Smaller blocks come first, since what is kept saves time at every call.
                if max_values <= 4 * MIN_BLOCK_VALUES:
                    for arrays in list(_all_card_arrays.values()):
                        arrays.clear()
    if device == "gpu":
        raise SvmError(f"the GPU's free memory cannot hold {what}", "--device", "use auto or cpu")
    return None
