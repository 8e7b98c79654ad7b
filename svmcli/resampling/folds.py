"""Folds for cross-validation: stratified, grouped, given, one row each, or forward in time."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmcli.errors import SvmError
from svmcli.resampling.design import Design, ranks
from svmcli.resampling.units import Units, before_in_stratum, class_range, sorted_by

NEVER_TESTED = -1
MAX_REPEATS = 1000
# A unit with more than this share of its stratum's rows in one fold would unbalance it.
LARGE_UNIT_SHARE = 0.5

# From this many rows, three folds make the standard error small, and train on enough rows.
MIN_ROWS_FOR_THREE_FOLDS = 15_000

# The test rows of `--cv split` are one in so many, and are scored in as many parts.
SPLIT_PARTS = 5

_FOLD_STREAM = 0
_CROSS_FITTING_STREAM = 3


def enough_folds(n_rows: int) -> int:
    """Return the fewest folds whose models are much like one that is trained on all the rows."""
    return 5 if n_rows < MIN_ROWS_FOR_THREE_FOLDS else 3


class Split(NamedTuple):
    """The ascending row indices of one fold's two sides. `repeat` and `fold` count from 0."""

    train: np.ndarray
    test: np.ndarray
    repeat: int
    fold: int


class Horizons(NamedTuple):
    """How far ahead forward folds looked. Dates count in seconds since 1970.

    ahead: (rows,) the time from the last row that a row's fold trained on, or NaN if untested.
    trained_share: (rows,) the share of all rows that the fold trained on.
    last_time: that of the latest row.
    """

    ahead: np.ndarray
    trained_share: np.ndarray
    last_time: float

    def take(self, rows: np.ndarray) -> "Horizons":
        """Return the horizons of the rows with these indices."""
        return Horizons(self.ahead[rows], self.trained_share[rows], self.last_time)


@dataclass(frozen=True, eq=False)
class Folds:
    """A sequence of splits, each made when it is asked for.

    assignment: (repeats, rows), the fold that tests each row, or NEVER_TESTED.
    count: folds in one repeat.
    forward: whether a fold trains only on the folds before it.
    is_one_split: whether all folds train on the rows that none tests. They are then the parts of
        one test set, which give its score a standard error and calibrate each other.
    """

    assignment: np.ndarray
    count: int
    notes: list[str]
    forward: bool = False
    is_one_split: bool = False

    def __len__(self) -> int:
        return len(self.assignment) * self.count

    def __getitem__(self, index: int) -> Split:
        repeat, fold = divmod(range(len(self))[index], self.count)
        folds = self.assignment[repeat]
        test = folds == fold
        train = folds < fold if self.forward else ~test
        if self.is_one_split:
            train = folds == NEVER_TESTED
        return Split(np.flatnonzero(train), np.flatnonzero(test), repeat, fold)

    def __iter__(self) -> Iterator[Split]:
        return (self[index] for index in range(len(self)))

    def horizons(self, design: Design) -> Horizons | None:
        """Return how far ahead each row of the design is tested, if the folds go forward."""
        if design.times is None or not self.forward:
            return None
        times = design.times
        if times.dtype.kind == "M":
            times = (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        trained_until = np.full(design.rows, np.nan)
        trained_share = np.full(design.rows, np.nan)
        for split in self:
            trained_until[split.test] = times[split.train].max()
            trained_share[split.test] = len(split.train) / design.rows
        return Horizons(times - trained_until, trained_share, float(times.max()))

    def last_as_one_split(self) -> "Folds":
        """Return one split, which tests the last `SPLIT_PARTS` folds."""
        parts = np.maximum(self.assignment - (self.count - SPLIT_PARTS), NEVER_TESTED)
        return Folds(parts, SPLIT_PARTS, [], self.forward, is_one_split=True)


def make_folds(
    design: Design, cv: int | str = 10, repeats: int = 1, seed: int = 0, or_fewer: bool = False
) -> Folds:
    """Return `cv` folds, with "loo" one for each row or group, or with "split" one test set.

    Given folds override `cv`. With `or_fewer`, asking for more folds than the rows allow gives
    fewer, not an error.
    """
    if cv == "split":
        return _one_split(design, repeats, seed)
    if cv != "loo" and (isinstance(cv, str) or cv < 2):
        raise SvmError(f"cannot make {cv} folds", "--cv", "give a number from 2 up, or loo")
    if not 1 <= repeats <= MAX_REPEATS:
        raise SvmError(f"{repeats} is not from 1 to {MAX_REPEATS}", "--repeats")
    if repeats > 1 and (cv == "loo" or design.folds is not None or design.times is not None):
        raise SvmError(
            "--cv loo, --time and --fold-column give the same folds every time",
            "--repeats",
            "leave it out",
        )
    if design.rows < 2:
        raise SvmError("cross-validation needs at least 2 rows", "--cv")
    wanted = None if isinstance(cv, str) else cv
    if design.folds is not None:
        return _given(design, design.folds)
    if design.times is not None:
        return _forward(design, design.times, wanted, or_fewer)
    return _stratified(design, wanted, repeats, seed, or_fewer)


def _one_split(design: Design, repeats: int, seed: int) -> Folds:
    """Test the last fifth of many small folds. With too few groups or times, make plain folds."""
    if repeats > 1:
        raise SvmError("--cv split makes only one split", "--repeats", "leave it out")
    small = make_folds(design, SPLIT_PARTS**2, seed=seed, or_fewer=True)
    if small.count != SPLIT_PARTS**2 or design.folds is not None:
        return make_folds(design, SPLIT_PARTS, seed=seed, or_fewer=True)
    return small.last_as_one_split()


def run_folds(design: Design, count: int) -> Folds:
    """Return folds of neighbouring rows: fold k tests the k-th run of each class's rows."""
    classes = np.zeros(design.rows, np.intp) if design.classes is None else design.classes
    order = sorted_by(np.arange(design.rows), classes)
    places = np.empty(design.rows, np.intp)
    places[order] = before_in_stratum(classes[order], np.ones_like(order))
    sizes = np.bincount(classes)[classes]
    folds = np.where(sizes < count, NEVER_TESTED, places * count // sizes)
    # A row's copies are tested with the first of them.
    _, first, unit = np.unique(Units(design).of_row, return_index=True, return_inverse=True)
    return Folds(folds[first][unit][None].astype(np.int32), count, [])


def cross_fitting_folds(design: Design, count: int, seed: int) -> np.ndarray:
    """Return each row's fold, with copies and groups together. A fold may be empty."""
    units = Units(design)
    return (np.argsort(units.shuffled(seed, _CROSS_FITTING_STREAM)) % count)[units.of_row]


def _fold_count(wanted: int | None, possible: int, having: str, or_fewer: bool) -> int:
    if possible < 2:
        raise SvmError(f"{having}: too few for cross-validation", "--cv", "add data")
    if wanted is not None and wanted > possible and not or_fewer:
        raise SvmError(
            f"{having}: too few for {wanted} folds", "--cv", f"ask for {possible} or fewer"
        )
    return min(wanted or possible, possible)


def _given(design: Design, names: np.ndarray) -> Folds:
    folds = ranks(names)
    if folds.max() == 0:
        raise SvmError("every row is in the same fold", "--fold-column", "give at least two folds")
    notes = []
    if design.classes is not None:
        classes, first, last = class_range(design.classes, folds)
        if (first == last).any():
            notes.append(f"one fold has no training row of {design.names(classes[first == last])}")
    return Folds(folds[None].astype(np.int32), int(folds.max()) + 1, notes)


def _forward(design: Design, times: np.ndarray, wanted: int | None, or_fewer: bool) -> Folds:
    """Cut time into one more block than there are folds; the first block only trains."""
    moments = ranks(times)
    sizes = np.bincount(moments)
    count = _fold_count(wanted, len(sizes) - 1, f"{len(sizes)} distinct times", or_fewer)
    steps = np.arange(1, count + 1)
    starts = np.searchsorted(np.cumsum(sizes) - sizes / 2, steps * design.rows / (count + 1))
    # Large ties must not leave a block empty: each start lies past the one before.
    starts = steps + np.maximum.accumulate(np.clip(starts - steps, 0, len(sizes) - 1 - count))
    folds = np.searchsorted(starts, moments, side="right") - 1
    notes = []
    if design.classes is not None:
        classes, first, _ = class_range(design.classes, folds)
        late = classes[first != NEVER_TESTED]
        if len(late):
            notes.append(f"the earliest folds have no training row of {design.names(late)}")
    return Folds(folds[None].astype(np.int32), count, notes, forward=True)


def _stratified(
    design: Design, wanted: int | None, repeats: int, seed: int, or_fewer: bool
) -> Folds:
    units = Units(design)
    count = _fold_count(wanted, len(units), f"{len(units)} {units.noun}", or_fewer)
    testable = _testable(units)
    count = min(count, int(testable.sum()))
    assignment = np.empty((repeats, design.rows), np.int32)
    for repeat in range(repeats):
        shuffled = units.shuffled(seed, _FOLD_STREAM, repeat)
        assignment[repeat] = _deal(units, shuffled[testable[shuffled]], count)[units.of_row]
    return Folds(assignment, count, _rare_class_notes(design, assignment, count if wanted else 0))


def _testable(units: Units) -> np.ndarray:
    """Return which units may be tested. One that holds a whole class must always train."""
    first, last = units.class_range(np.arange(len(units)))
    testable = np.ones(len(units), bool)
    testable[first[first == last]] = False
    if testable.sum() < 2:
        classes = np.asarray(units.design.classes)
        of_row = testable[units.of_row]
        whole = np.setdiff1d(classes[~of_row], classes[of_row])
        raise SvmError(
            f"too few {units.noun} ({len(units)}) to test some and still train on every class: "
            f"only one of them has {units.design.names(whole)}",
            "--cv",
            "add data, or use --group none" if units.noun == "groups" else "add data",
        )
    return testable


def _deal(units: Units, shuffled: np.ndarray, count: int) -> np.ndarray:
    """Return each unit's fold. The strata are dealt in turn, each going on where the last ended."""
    order = sorted_by(shuffled, units.sizes.max() - units.sizes, units.strata)
    if units.sizes.max() > 1:
        # A round holds units of like size, so folds come out even however it is shuffled.
        rounds = np.zeros(len(units), np.intp)
        rounds[order] = before_in_stratum(units.strata[order], np.ones_like(order)) // count
        order = sorted_by(shuffled, rounds, units.strata)
    folds = np.full(len(units), NEVER_TESTED)
    folds[order] = np.arange(len(order)) % count
    _even_out(units, order, folds, count)

    # Units of several classes can strand a class in one fold; one of them then only trains.
    least, greatest = units.class_range(folds)
    stranded = (least == greatest) & (least != NEVER_TESTED)
    if stranded.any():
        folds[units.class_range(np.arange(len(units)))[0][stranded]] = NEVER_TESTED
    return folds


def _even_out(units: Units, order: np.ndarray, folds: np.ndarray, count: int) -> None:
    """Deal each stratum with a large unit again: after the first round, to its emptiest fold."""
    strata = units.strata[order]
    sizes = units.sizes[order]
    fold_share = np.bincount(strata, sizes)[strata] / count
    is_large = (sizes > 1) & (sizes > LARGE_UNIT_SHARE * fold_share)
    has_more_rounds = np.bincount(strata)[strata] > count
    for stratum in np.unique(strata[is_large & has_more_rounds]):
        members = order[strata == stratum]
        loads = [(units.sizes[unit], folds[unit]) for unit in members[:count]]
        heapq.heapify(loads)
        for unit in members[count:]:
            load, folds[unit] = loads[0]
            heapq.heapreplace(loads, (load + units.sizes[unit], folds[unit]))


def _rare_class_notes(design: Design, assignment: np.ndarray, count: int) -> list[str]:
    if design.classes is None:
        return []
    notes = []
    sizes = np.bincount(design.classes)
    untested = (assignment == NEVER_TESTED).any(axis=0)
    kept = np.bincount(design.classes, untested) > 0
    if kept.any():
        notes.append(
            f"to keep every class in training, {untested.sum()} of {design.rows} rows are not "
            f"tested ({design.names(np.flatnonzero(kept))})"
        )
    rare = np.flatnonzero((sizes > 0) & (sizes < count) & ~kept)
    if len(rare):
        notes.append(f"some of the {count} folds test no row of {design.names(rare)}: too few rows")
    return notes
