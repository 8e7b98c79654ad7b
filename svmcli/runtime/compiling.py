"""The one way in which this package asks numba to compile a function.

This is the only file that uses numba's private parts, and pyproject.toml caps numba's version for
their sake: its options for leaner code, and its cache, which has no public way to survive damage
or to load without the compiler.
"""

import pickle
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from svmcli.runtime.log import log_info

_COMPILING = (
    "compiling the solver for this processor; this takes some seconds, once for each method"
)
_NOT_KEPT = "every run compiles the solver until NUMBA_CACHE_DIR names a writable folder"
_note_once = cache(log_info)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function on first use, and keep the machine code on disk if that is possible."""
    # numba's cache notices edits to a function's own file only. A new name makes it see the rest.
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"
    options = {"nogil": True, "no_cfunc_wrapper": True, **options}
    dispatcher: Any = numba.njit(function, error_model="numpy", **options)
    try:
        dispatcher._cache = _TolerantCache(function)
    except (RuntimeError, OSError):
        _note_once(_NOT_KEPT)
    return dispatcher


def compiled_finite(function: Callable[..., Any]) -> Any:
    """Compile a short pass over finite numbers, with fastmath's promise that there is no NaN.

    The promise lets the compiler vectorise a maximum or a minimum. The function keeps the GIL,
    since releasing it would take longer than the pass.
    """
    return compiled(function, nogil=False, fastmath={"nnan", "nsz"})


def inner(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only other compiled functions call, and that allocates nothing."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, **options}
    return numba.njit(function, error_model="numpy", fastmath=False, **options)


@cache
def _checksum(module: str) -> int:
    """Return a checksum of a module, and of those of ours whose functions it may compile in."""
    home = sys.modules[module]
    found = (getattr(value, "__module__", "") for value in vars(home).values())
    others = {name for name in found if str(name).startswith("svmcli.")} - {module, __name__}
    return zlib.crc32(Path(str(home.__file__)).read_bytes(), sum(map(_checksum, others)) % 2**32)


class _TolerantCache(FunctionCache):
    """numba's cache of one function, where a failure costs a compilation and nothing more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load cached code without first setting up numba's compiler, which takes 0.15 s.

        Machine code needs only the runtime. After a miss, the compiler sets itself up.
        """
        rtsys.initialize(context)
        found = self._load_overload(signature, context)
        if found is None:
            _note_once(_COMPILING)
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except OSError:
            _note_once(_NOT_KEPT)


class _CheckedFiles:
    """The files of a numba cache, with each entry stored beside its key and a checksum.

    Machine code that is damaged, or that two racing processes filed under the wrong key, would
    crash the process if it were loaded.
    """

    def __init__(self, files: Any) -> None:
        self._files = files
        self.flush = files.flush

    def load(self, key: Any) -> Any:
        """Return the entry, or None if it is missing or damaged."""
        try:
            stored_key, checksum, payload = self._files.load(key)
            is_sound = stored_key == key and checksum == zlib.crc32(payload)
            return pickle.loads(payload) if is_sound else None
        except Exception:  # A damaged pickle can raise nearly anything.
            return None

    def save(self, key: Any, entry: Any) -> None:
        """Store the entry. An index that cannot be read is replaced."""
        payload = pickle.dumps(entry)
        record = key, zlib.crc32(payload), payload
        try:
            self._files.save(key, record)
        except Exception:
            self._files.flush()
            self._files.save(key, record)
