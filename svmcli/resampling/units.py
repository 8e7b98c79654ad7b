"""The units that a split moves whole: single rows, identical rows or groups."""

import numpy as np
import pandas as pd

from svmcli.resampling.design import Design, ranks


class Units:
    """The sets of rows that must stay on one side of a split.

    of_row: (rows,) each row's unit.
    sizes, strata: (units,) each unit's count of rows, and the stratum that it counts towards.
    noun: what messages call the units.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self.noun = "rows"
        strata = design.stratum_codes()
        self.of_row = np.arange(design.rows)
        self._identity = self.of_row.astype(np.uint64)
        if design.groups is not None:
            self.noun = "groups"
            self.of_row = ranks(design.groups)
            self._identity = np.unique(self.of_row).astype(np.uint64)
        elif design.hashes is not None:
            self._join_copies(design.hashes.astype(np.uint64, copy=False), strata)
        self.sizes = np.bincount(self.of_row)

        # A mixed unit counts towards its rarest stratum, which most needs spreading.
        by_rarity = np.argsort(np.bincount(strata), kind="stable")
        rarest = np.full(len(self), len(by_rarity))
        np.minimum.at(rarest, self.of_row, np.argsort(by_rarity)[strata])
        self.strata = by_rarity[rarest]

    def __len__(self) -> int:
        return len(self.sizes)

    def _join_copies(self, hashes: np.ndarray, strata: np.ndarray) -> None:
        distinct, unit = np.unique(hashes, return_inverse=True)
        if len(distinct) == len(hashes) or self.design.keeps_copies_together:
            self.of_row = unit
            self._identity = distinct
            self.noun = "rows" if len(distinct) == len(hashes) else "distinct rows"
        else:
            # Numbering the rows in order of hash keeps the split free of their order in the file.
            self._identity[np.lexsort([strata, unit])] = np.arange(len(hashes))

    def shuffled(self, seed: int, *stream: int) -> np.ndarray:
        """Return the units in a random order that depends on their content, not on their place."""
        salt = np.random.SeedSequence([seed % 2**64, *stream]).generate_state(1, np.uint64)
        return np.argsort(pd.util.hash_array(pd.util.hash_array(self._identity) + salt))

    def class_range(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the greatest of the units' values, for each class that has rows."""
        if self.design.classes is None:
            return values[:0], values[:0]
        return class_range(self.design.classes, values[self.of_row])[1:]


def class_range(
    classes: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the classes that have rows, and the least and the greatest of their rows' integers."""
    sizes = np.bincount(classes)
    least = np.full(len(sizes), values.max())
    greatest = np.full(len(sizes), values.min())
    np.minimum.at(least, classes, values)
    np.maximum.at(greatest, classes, values)
    present = np.flatnonzero(sizes)
    return present, least[present], greatest[present]


def sorted_by(order: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """Return `order` sorted stably by the keys, of which the last matters most."""
    return order[np.lexsort([key[order] for key in keys])]


def before_in_stratum(strata: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Return the sum of the amounts before each entry in its stratum. `strata` must be sorted."""
    before = np.cumsum(amounts) - amounts
    starts = np.diff(strata, prepend=-1) != 0
    return before - np.maximum.accumulate(before * starts)
