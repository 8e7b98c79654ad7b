"""A column of text as integer codes, with work on its distinct values shared between folds."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")


class Levels:
    """Distinct texts, sorted. All subsets of a table's rows share one such object.

    So it may hold texts that a fold's training rows lack: learn from `Category.counts`.
    """

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts
        self._derived: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Levels, (self.texts,)

    def derive(self, work: Callable[..., Result], *arguments: Hashable) -> Result:
        """`work(self, *arguments)`, computed once however many folds and threads ask."""
        with self._lock:
            if (work, arguments) not in self._derived:
                self._derived[work, arguments] = work(self, *arguments)
            return self._derived[work, arguments]


@dataclass(frozen=True, eq=False)
class Category:
    """codes: (rows,) positions in `levels.texts`, or -1 for a gap."""

    codes: np.ndarray
    levels: Levels

    @classmethod
    def from_numbers(cls, values: np.ndarray) -> "Category":
        distinct, codes = np.unique(values + 0.0, return_inverse=True)  # -0.0 + 0.0 is 0.0
        labels = [None if x != x else repr(x).removesuffix(".0") for x in distinct.tolist()]
        return cls.from_labels(codes, labels)

    @classmethod
    def from_labels(cls, codes: np.ndarray, labels: Sequence[str | None]) -> "Category":
        """Row i is `labels[codes[i]]`. Labels may repeat, and None is a gap."""
        texts = sorted({label for label in labels if label is not None})
        return cls(positions(labels, texts)[codes], Levels(texts))

    def take(self, rows: np.ndarray) -> "Category":
        return Category(self.codes[rows], self.levels)

    def counts(self) -> np.ndarray:
        """(levels,) rows at each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels.texts) + 1)[1:]

    def seen(self) -> dict[str, int]:
        """The levels that occur, in order, with their counts."""
        pairs = zip(self.levels.texts, self.counts().tolist(), strict=True)
        return {text: count for text, count in pairs if count}

    def codes_in(self, known: Sequence[str]) -> np.ndarray:
        """(rows,) positions in `known`: -1 for a gap, and `len(known)` for any other level."""
        found = positions(self.levels.texts, known)
        return np.append(np.where(found < 0, len(known), found), -1)[self.codes]

    def renamed(self, rename: Callable[[str], str], gap: str | None = None) -> "Category":
        return Category.from_labels(self.codes, [*map(rename, self.levels.texts), gap])

    def texts(self, gap: str | None = None) -> np.ndarray:
        """(rows,) of str."""
        return np.array([*self.levels.texts, gap], dtype=object)[self.codes]


def positions(wanted: Sequence[Hashable], known: Sequence[Hashable]) -> np.ndarray:
    """Where each of `wanted` stands in `known`, or -1."""
    index = dict(zip(known, range(len(known)), strict=True))
    return np.fromiter(map(index.get, wanted, repeat(-1)), np.intp, len(wanted))
