"""Holding the linear algebra library (BLAS) to one thread."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

_lock = threading.Lock()
_holders: list[bool] = []
# The calls that lift the limits. The key says whether SciPy's own BLAS was loaded at the time.
_undo: dict[bool, list[Callable[[], object]]] = {}


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, so that pools do not nest and sums keep their order.

    The limit is process-wide: the first thread in sets it, and the last one out lifts it.
    """
    with _controlling_thread():
        with_scipy = "scipy.linalg" in sys.modules
        libraries = _libraries(with_scipy)
        # In MKL a thread's own setting wins over that of the process, and 0 clears it.
        own_settings = [
            (library.dynlib, library.dynlib.MKL_Set_Num_Threads_Local(0))
            for library in libraries
            if library.internal_api == "mkl"
        ]
        if with_scipy not in _undo:
            _undo[with_scipy] = [_limit(library) for library in libraries]
        _holders.append(with_scipy)
    try:
        yield
    finally:
        with _controlling_thread():
            _holders.pop()
            while _undo and not _holders:
                for lift in reversed(_undo.popitem()[1]):
                    lift()
            for mkl, threads in reversed(own_settings):
                mkl.MKL_Set_Num_Threads_Local(threads)


def _limit(library: Any) -> Callable[[], object]:
    """Limit a library to one thread in the whole process, and return the call that undoes it.

    threadpoolctl would limit MKL only for the calling thread, and so not for a pool's workers.
    """
    is_mkl = library.internal_api == "mkl"
    set_threads = library.dynlib.MKL_Set_Num_Threads if is_mkl else library.set_num_threads
    lift = partial(set_threads, library.get_num_threads())
    set_threads(1)
    return lift


@cache
def _libraries(with_scipy: bool) -> list[Any]:
    """Return the loaded libraries. The argument renews the cache once SciPy has loaded its own."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def _controlling_thread() -> Iterator[None]:
    """Let this thread set limits. For OpenBLAS, threadpoolctl obeys only the first that did."""
    from threadpoolctl import OpenBLASController

    with _lock:
        OpenBLASController.clear_controlling_thread(force=True)
        try:
            yield
        finally:
            OpenBLASController.clear_controlling_thread()
