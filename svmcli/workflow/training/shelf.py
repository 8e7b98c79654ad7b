"""What the tasks of a search keep for each other, within a budget. It changes no result."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Kept = TypeVar("Kept")


class FoldCache:
    """Keeps things until it is full. A copy sent to another machine starts empty."""

    def __init__(self, budget: int) -> None:
        self.budget = self.room = budget
        self._kept: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return FoldCache, (self.budget,)

    def get(self, key: Hashable, make: Callable[[], Kept], size: Callable[[Kept], int]) -> Kept:
        if key in self._kept:
            return self._kept[key]
        made = make()
        with self._lock:
            if key not in self._kept and size(made) <= self.room:
                self._kept[key] = made
                self.room = self.room - size(made)
        return self._kept.get(key, made)

    def get_if_room(self, key: Hashable, make: Callable[[], Kept], size: int) -> Kept | None:
        """For a thing that is of no use unless it is kept."""
        with self._lock:
            if key not in self._kept and size <= self.room:
                self._kept[key] = make()
                self.room = self.room - size
        return self._kept.get(key)
