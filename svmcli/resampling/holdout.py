"""One part of the rows: a holdout to test on, or a sample to search on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmcli.errors import SvmError
from svmcli.resampling.design import Design, ranks
from svmcli.resampling.units import Units, before_in_stratum, sorted_by

# A sample has this many rows of a rare class, which is enough to reach each of ten folds.
SAMPLED_PER_CLASS = 10
# A unit with more than this share of the rows wanted of its stratum would skew the holdout.
MAX_UNIT_SHARE = 0.5
# A unit with this many times the rows wanted in all would overfill the holdout.
MAX_UNIT_EXCESS = 1.5

_HOLDOUT_STREAM = 1
_SAMPLE_STREAM = 2


class Holdout(NamedTuple):
    """The ascending row indices of the two sides, and notes for the user."""

    train: np.ndarray
    test: np.ndarray
    notes: list[str]


def make_holdout(design: Design, share: float, seed: int = 0) -> Holdout:
    """Hold out about `share` of the rows: the latest if there are times, else stratified."""
    if not 0 < share < 1:
        raise SvmError(
            f"{share:g} is not between 0 and 1", "--holdout", "give a share, such as 0.2"
        )
    if design.rows < 2:
        raise SvmError("a holdout needs at least 2 rows", "--holdout")
    notes = []
    held = (
        _stratified(design, share, seed) if design.times is None else _latest(design.times, share)
    )
    if abs(held.mean() - share) > max(share / 4, 1 / design.rows):
        notes.append(f"the holdout has {held.mean():.0%} of the rows, as some must stay together")
    if design.classes is not None:
        for side, rows in (("the holdout has", held), ("the training rows have", ~held)):
            absent = np.flatnonzero(np.bincount(design.classes, rows) == 0)
            absent = absent[np.bincount(design.classes)[absent] > 0]
            if len(absent):
                notes.append(f"{side} no row of {design.names(absent)}")
    return Holdout(np.flatnonzero(~held), np.flatnonzero(held), notes)


def subsample(design: Design, size: int, seed: int = 0) -> np.ndarray:
    """Return the ascending indices of about `size` stratified rows, with some of every class.

    For one seed, a larger sample contains every smaller one. Rows are taken singly: folds made
    from `design.take(sample)` keep groups and identical rows together.
    """
    if size >= design.rows:
        return np.arange(design.rows)
    singly = replace(design, groups=None, times=None, folds=None, split_copies=True)
    units = Units(singly)
    order = _interleaved(units, units.shuffled(seed, _SAMPLE_STREAM), np.zeros(len(units), bool))
    chosen = _first_rows(units, order, size)
    if design.classes is not None:
        rows = sorted_by(np.argsort(np.argsort(order)[units.of_row]), design.classes)
        place = before_in_stratum(design.classes[rows], np.ones(design.rows, np.intp))
        chosen[rows[place < SAMPLED_PER_CLASS]] = True
    return np.flatnonzero(chosen)


def _interleaved(units: Units, shuffled: np.ndarray, oversized: np.ndarray) -> np.ndarray:
    """Return the units in an order whose every beginning holds the same share of each stratum.

    The units that are `oversized` come last in their stratum, so that the others make up for them.
    """
    order = sorted_by(shuffled, oversized, units.strata)
    strata = units.strata[order]
    sizes = units.sizes[order]
    middle = np.empty(len(units))
    totals = np.bincount(strata, sizes)[strata]
    middle[order] = (before_in_stratum(strata, sizes) + sizes / 2) / totals
    return shuffled[np.argsort(middle[shuffled], kind="stable")]


def _nearest_count(sizes: np.ndarray, wanted: float) -> int:
    """Return how many of the sizes, at least one, add up nearest to `wanted`."""
    return int(np.abs(np.cumsum(sizes) - wanted).argmin()) + 1


def _first_rows(units: Units, order: np.ndarray, wanted: float) -> np.ndarray:
    """Return a mask of about `wanted` rows: those of the first units in `order`."""
    taken = np.zeros(len(units), bool)
    taken[order[: _nearest_count(units.sizes[order], wanted)]] = True
    return taken[units.of_row]


def _stratified(design: Design, share: float, seed: int) -> np.ndarray:
    """Return a mask of about `share` of each stratum's rows, in whole units."""
    units = Units(design)
    wanted_of_stratum = share * np.bincount(units.strata, units.sizes)[units.strata]
    oversized = (units.sizes > 1) & (units.sizes > MAX_UNIT_SHARE * wanted_of_stratum)
    order = _interleaved(units, units.shuffled(seed, _HOLDOUT_STREAM), oversized)
    # The last unit of all, and the last of each class, stay in training.
    last_of_class = units.class_range(np.argsort(order))[1]
    free = np.delete(order, np.r_[last_of_class, len(units) - 1])
    if not len(free):
        raise SvmError(
            f"too few {units.noun} ({len(units)}) to hold some out and train on every class",
            "--holdout",
            "add data, or leave out the holdout",
        )
    # A unit that would by itself overfill the holdout is the last resort.
    wanted = share * design.rows
    order = sorted_by(free, units.sizes > MAX_UNIT_EXCESS * wanted)
    return _first_rows(units, order, wanted)


def _latest(times: np.ndarray, share: float) -> np.ndarray:
    """Return a mask of the latest `share` of the rows. Rows with the same time stay together."""
    moments = ranks(times)
    sizes = np.bincount(moments)
    if len(sizes) < 2:
        raise SvmError(
            "every row has the same time", "--time", "name a column that orders the rows"
        )
    return moments >= len(sizes) - _nearest_count(sizes[:0:-1], share * len(times))
