"""The one way in which this package asks numba to compile a function."""

import logging
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event


@cache
def _checksum(module: str) -> int:
    """Of a module and of those in this package whose functions it may compile into its own."""
    home = sys.modules[module]
    found = (getattr(value, "__module__", "") for value in vars(home).values())
    others = {name for name in found if str(name).startswith("svmcli.")} - {module, __name__}
    return zlib.crc32(Path(str(home.__file__)).read_bytes(), sum(map(_checksum, others)) % 2**32)


def compiled(function: Callable[..., Any], release_gil: bool = True) -> Any:
    """Compile on first use, and keep the machine code on disk where a folder is writable."""
    # numba's cache notices edits to a function's own file only; a new name makes it see the rest.
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"
    options: dict[str, Any] = {
        "nogil": release_gil,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
    }
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:
        ANNOUNCER.kept = False
        return numba.njit(function, **options)


def brief(function: Callable[..., Any]) -> Any:
    """Compile a function that takes less time than handing the GIL to another thread would."""
    return compiled(function, release_gil=False)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call, and that allocates nothing."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(function, error_model="numpy", **options)


class _Announcer(event.Listener):
    """Explains the pause, once, when a function of this package is not in the cache.

    kept: whether compiled code can be stored. primed: whether all of it has been compiled.
    """

    said = False
    kept = True
    primed = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("svmcli."):
            self.said = True
            logging.getLogger("svmcli").info(
                "compiling the solver for this processor; this takes some seconds, %s",
                "once" if self.kept else "every time until NUMBA_CACHE_DIR names a writable folder",
            )

    def on_end(self, ended: Any) -> None:
        """Nothing to add: the work simply goes on."""


ANNOUNCER = _Announcer()
event.register("numba:compile", ANNOUNCER)
