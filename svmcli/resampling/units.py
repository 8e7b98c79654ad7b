"""The units that a split moves whole: single rows, identical rows, groups or stretches of time."""

import numpy as np
import pandas as pd

from svmcli.resampling.design import Design, cut_stretches, ranks

# A series is cut into at most this many stretches, since shorter ones resemble their neighbours.
MAX_STRETCHES = 100
# A class should lie in this many stretches, so that some can be tested while others train.
MIN_STRETCHES_PER_CLASS = 3

STRETCH_NOTE = (
    "neighbouring rows are near copies, so whole stretches of rows stay on one side of every "
    "split (--group none overrules it; --time tests only on later rows)"
)


class Units:
    """The sets of rows that must stay on one side of a split.

    of_row: (rows,) each row's unit.
    sizes, strata: (units,) each unit's count of rows, and the stratum that it counts towards.
    noun: what messages call the units.
    """

    def __init__(self, design: Design, stretches: int = 0, shift: float = 0.0) -> None:
        """Find the units. A series is cut into at least `stretches`, moved by `shift`."""
        self.design = design
        self.notes: list[str] = []
        self.noun = "rows"
        strata = design.stratum_codes()
        self.of_row = np.arange(design.rows)
        self._identity = self.of_row.astype(np.uint64)
        if design.groups is not None:
            self._join("groups", design.groups)
        elif design.sequence is not None:
            self._join("stretches", _stretches(design, design.sequence, stretches, shift))
            self.notes.append(STRETCH_NOTE)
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

    def _join(self, noun: str, groups: np.ndarray) -> None:
        self.noun = noun
        self.of_row = ranks(groups)
        self._identity = np.unique(self.of_row).astype(np.uint64)

    def _join_copies(self, hashes: np.ndarray, strata: np.ndarray) -> None:
        distinct, unit = np.unique(hashes, return_inverse=True)
        repeats = len(hashes) - len(distinct)
        count = f"{repeats} of {len(hashes)} rows {'repeats' if repeats == 1 else 'repeat'} another"
        if not repeats or self.design.keeps_copies_together:
            self.of_row = unit
            self._identity = distinct
            if repeats:
                self.noun = "distinct rows"
                self.notes.append(
                    f"{count}; identical rows stay on one side of every split "
                    "(--group rows splits them)"
                )
            return
        # Numbering the rows in order of hash keeps the split free of their order in the file.
        self._identity[sorted_by(np.argsort(unit), strata, unit)] = np.arange(len(hashes))
        if not self.design.split_copies:
            self.notes.append(
                f"{count}; so few distinct rows are possible that new data would repeat them "
                "too, and they are split like any others (--group keeps rows together)"
            )

    def shuffled(self, seed: int, *stream: int) -> np.ndarray:
        """Return the units in a random order that depends on their content, not on their place."""
        salt = np.random.SeedSequence([seed % 2**64, *stream]).generate_state(1, np.uint64)
        return np.argsort(pd.util.hash_array(pd.util.hash_array(self._identity) + salt))

    def class_range(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the greatest of the units' values, for each class that has rows."""
        if self.design.classes is None:
            return values[:0], values[:0]
        return class_range(self.design.classes, values[self.of_row])[1:]


def _stretches(design: Design, sequence: np.ndarray, count: int, shift: float) -> np.ndarray:
    """Cut a series into `count` stretches, and halve them until every class lies in several."""
    while True:
        stretches = cut_stretches(sequence, count, shift)
        if design.classes is None or 2 * count > MAX_STRETCHES:
            break
        present = np.unique(design.classes * count + stretches) // count
        sizes = np.bincount(design.classes)
        # A class of a few rows is no reason to shorten all stretches.
        is_large = sizes * MAX_STRETCHES >= MIN_STRETCHES_PER_CLASS * design.rows
        if (np.bincount(present)[is_large] >= min(count, MIN_STRETCHES_PER_CLASS)).all():
            break
        count *= 2
    if design.hashes is None or not design.keeps_copies_together:
        return stretches
    # Identical rows follow the earliest of them.
    order = np.argsort(sequence)
    _, first, copy_of = np.unique(design.hashes[order], return_index=True, return_inverse=True)
    stretches[order] = stretches[order[first]][copy_of]
    return stretches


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
    """Return `order` sorted stably by each array of counts in turn, so the last matters most."""
    for key in keys:
        # numpy sorts small integer types by radix, in linear time.
        small = key.astype(np.min_scalar_type(key.max(initial=0)))
        order = order[np.argsort(small[order], kind="stable")]
    return order


def before_in_stratum(strata: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Return the sum of the amounts before each entry in its stratum. `strata` must be sorted."""
    before = np.cumsum(amounts) - amounts
    starts = np.diff(strata, prepend=-1) != 0
    return before - np.maximum.accumulate(before * starts)
