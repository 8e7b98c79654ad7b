"""A column of text as integer codes, with work on its distinct values shared between folds."""

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, TypeVar

import numpy as np

from svmcli.runtime.control import Control

Result = TypeVar("Result")


class Levels:
    """The sorted distinct texts of a column, with a cache of what was computed from them.

    All subsets of a table's rows share one such object. It may therefore hold texts that a fold's
    training rows lack, so a step learns from `Category.counts`.
    """

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts
        self._cache: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Levels, (self.texts,)

    def cached(self, work: Callable[..., Result], control: Control, *arguments: Hashable) -> Result:
        """Return `work(self, control, *arguments)`, computed once for all folds and threads."""
        with self._lock:
            if (work, arguments) not in self._cache:
                self._cache[work, arguments] = work(self, control, *arguments)
            return self._cache[work, arguments]


@dataclass(frozen=True, eq=False)
class Category:
    """A column of categories. `codes` (rows,) are positions in `levels.texts`, or -1 for a gap."""

    codes: np.ndarray
    levels: Levels

    @classmethod
    def from_numbers(cls, values: np.ndarray) -> "Category":
        """Return a category with a level for each distinct number."""
        distinct, codes = np.unique(values + 0.0, return_inverse=True)  # -0.0 + 0.0 is 0.0
        labels = [None if math.isnan(x) else repr(x).removesuffix(".0") for x in distinct.tolist()]
        return cls.from_labels(codes, labels)

    @classmethod
    def from_labels(cls, codes: np.ndarray, labels: Sequence[str | None]) -> "Category":
        """Return the category whose row i is `labels[codes[i]]`. None is a gap."""
        texts = sorted({label for label in labels if label is not None})
        return cls(positions(labels, texts)[codes], Levels(texts))

    def take(self, rows: np.ndarray) -> "Category":
        return Category(self.codes[rows], self.levels)

    def counts(self) -> np.ndarray:
        """Return the number of rows at each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels.texts) + 1)[1:]

    def seen(self) -> dict[str, int]:
        """Return the levels that occur, in order, with their counts."""
        pairs = zip(self.levels.texts, self.counts().tolist(), strict=True)
        return {text: count for text, count in pairs if count}

    def codes_in(self, known: Sequence[str]) -> np.ndarray:
        """Return each row's position in `known`: -1 for a gap, `len(known)` for another level."""
        found = positions(self.levels.texts, known)
        return np.append(np.where(found < 0, len(known), found), -1)[self.codes]

    def renamed(self, rename: Callable[[str], str], gap: str | None = None) -> "Category":
        """Return the category with each level renamed, and with `gap` as the level of its gaps."""
        return Category.from_labels(self.codes, [*map(rename, self.levels.texts), gap])

    def texts(self, gap: str | None = None) -> np.ndarray:
        """Return each row's level, or `gap`, as an array of objects."""
        return np.array([*self.levels.texts, gap], dtype=object)[self.codes]


def positions(wanted: Sequence[Hashable], known: Sequence[Hashable]) -> np.ndarray:
    """Return where each of `wanted` stands in `known`, or -1."""
    index = dict(zip(known, range(len(known)), strict=True))
    return np.fromiter(map(index.get, wanted, repeat(-1)), np.intp, len(wanted))
