"""The one way in which this package asks numba to compile a function."""

import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# numba's cache notices edits to a function's own file only. These two files are compiled into
# functions elsewhere, so their checksum becomes part of every cached function's name.
_INLINED = zlib.crc32(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("simd.py", "shapes.py"))
)


def compiled(function: Callable[..., Any], release_gil: bool = True) -> Any:
    """Compile on first use, and keep the machine code on disk where a folder is writable."""
    function.__qualname__ += f"_{_INLINED:08x}"
    options = {"nogil": release_gil, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:
        return numba.njit(function, **options)


def brief(function: Callable[..., Any]) -> Any:
    """Compile a function that takes less time than handing the GIL to another thread would."""
    return compiled(function, release_gil=False)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call, and that allocates nothing."""
    return numba.njit(
        function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
    )


class _Announcer(event.Listener):
    """Explains the pause, once, when a function of this package is not in the cache."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("svmcli."):
            self.said = True
            logging.getLogger("svmcli").info(
                "compiling the solver for this processor; this takes some seconds, once"
            )

    def on_end(self, ended: Any) -> None:
        """Nothing to add: the work simply goes on."""


event.register("numba:compile", _Announcer())
