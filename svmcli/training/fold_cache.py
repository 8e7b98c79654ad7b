"""A cache of what the tasks of one cross-validation can share. It never changes a result."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


class FoldCache:
    """Keeps values until its budget of bytes is used up. A pickled copy starts empty."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._free_bytes = budget
        self._values: dict[Hashable, Any] = {}
        self._key_locks: dict[Hashable, threading.Lock] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return FoldCache, (self.budget,)

    def get(
        self, key: Hashable, create: Callable[[], Value], size: Callable[[Value], int]
    ) -> Value:
        """Return the cached value, or create it and keep it if it fits.

        A thread that wants a value which another is creating waits for it.
        """
        with self._key_locks.setdefault(key, threading.Lock()):
            if key in self._values:
                return self._values[key]
            value = create()
            if self._reserve(size(value)):
                self._values[key] = value
            return value

    def get_if_room(self, key: Hashable, create: Callable[[], Value], size: int) -> Value | None:
        """Return the cached value, creating it only if it fits; otherwise None."""
        with self._key_locks.setdefault(key, threading.Lock()):
            if key not in self._values and self._reserve(size):
                self._values[key] = create()
            return self._values.get(key)

    def clear(self) -> None:
        """Drop every value. No task may be running."""
        self._values.clear()
        self._free_bytes = self.budget

    def _reserve(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._free_bytes
            if fits:
                self._free_bytes -= size
            return fits
