"""Holding the linear algebra library to one thread."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_blas_lock = threading.Lock()
_blas_holders: list[bool] = []
_blas_limits: dict[bool, Any] = {}


@cache
def _blas(with_scipy: bool) -> Any:
    """Keyed by whether scipy has brought its own copy of the library."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _in_charge_of_blas() -> Iterator[None]:
    """threadpoolctl obeys only the first thread that set a limit, unless it is told to forget."""
    from threadpoolctl import OpenBLASController

    with _blas_lock:
        OpenBLASController.clear_controlling_thread(force=True)
        try:
            yield
        finally:
            OpenBLASController.clear_controlling_thread()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, so that pools do not nest and sums keep their order.

    The limit is process-wide: the first thread in sets it, and the last one out lifts it.
    """
    with _in_charge_of_blas():
        key = "scipy.linalg" in sys.modules
        if key not in _blas_limits:
            _blas_limits[key] = _blas(key).limit(limits=1)
        _blas_holders.append(key)
    try:
        yield
    finally:
        with _in_charge_of_blas():
            _blas_holders.pop()
            while _blas_limits and not _blas_holders:
                _blas_limits.popitem()[1].restore_original_limits()
