"""Find the wild values and the long tails that would flatten a column when it is standardized.

The functions take a block of shape (columns, rows) and ignore gaps. They sort only the columns
that fail a quick test on a sample, so ordinary columns cost little more than their range.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from svmcli.steps.statistics import extremes, mean_and_sd

# A value is wild if an empty stretch this many times the spread of the others lies before it. For
# normal data that is about 40 standard deviations.
_WILD_GAP_RATIO = 10
# In fewer rows than this, such a stretch can arise by chance, so it must be far longer.
_FEW_ROWS = 20
_FEW_ROWS_GAP_RATIO = 1000
# Among varied values, a least or greatest one that repeats this often is a marker, such as a height
# of 0, after a shorter stretch: about 11 standard deviations.
_MIN_MARKER_ROWS = 5
_MARKER_GAP_RATIO = 2
# Wild values are at most this share of the distinct values, or this many markers (97, 98, 99).
_MAX_WILD_SHARE = 0.25
MAX_MARKERS = 3
# A column's values are varied if it has this many. Only then may a marker fill most of its rows.
_MIN_VARIED_VALUES = 10

# The bulk of a column lies within Tukey's outer fences, in interquartile ranges from the quartiles.
_FENCE = 3
# A tail is long if it raises the standard deviation to this many times that of the bulk...
_LONG_TAIL_SD_RATIO = 2
# ...and the column spans this many interquartile ranges.
_LONG_TAIL_RANGE = 16

# A target's scale is at most this many times that of its bulk. At more, the epsilon tube would
# swallow the bulk; at less, the default cost could not reach the tail.
_MAX_TARGET_SD_RATIO = 4
# Up to this share of a target's rows are too few to learn from. More may be a real group.
_FEW_TARGETS_SHARE = 0.01
# A target this many times the others' range away from them is no measurement of the same thing.
_MARKER_RANGE_RATIO = 1000
# Nines (999, -99.9, 9998, -999.25), another repeated digit (7777), or a power of ten from 10,000.
_MARKER_DIGITS = re.compile(r"9[5-9]|99+[5-8]?(?:\.\d+)?|(\d)\1{2,}|10{4,}")

# The quick test reads about this many rows. Its limit is half the true one, for sampling error.
_SAMPLE_ROWS = 32
_SUSPECT_RANGE = _LONG_TAIL_RANGE / 2
# The quartiles of a longer column are taken from about this many of its rows.
_MAX_SORTED_ROWS = 4096


class LongTails(NamedTuple):
    """The columns of a block that have a long tail, and how a logarithm straightens each.

    places: their positions in the block.
    origin, unit: sign(u) log(1 + |u|) with u = (x - origin) / unit has no long tail.
    bulk: (2, places) the mean and standard deviation of the values within the fences.
    """

    places: np.ndarray
    origin: np.ndarray
    unit: np.ndarray
    bulk: np.ndarray


def wild_limits(block: np.ndarray) -> np.ndarray:
    """Return (2, columns): values below the first or above the second are wild.

    A limit is infinite on a side that has no wild value.
    """
    limits = np.repeat([[-np.inf], [np.inf]], len(block), axis=1)
    low, high = extremes(block)
    sample = _sorted_sample(block, _SAMPLE_ROWS, low, high)
    with np.errstate(all="ignore"):
        gaps = np.diff(sample, axis=1)
        places = np.flatnonzero(np.fmax.reduce(gaps, axis=1, initial=0) > (high - low) / 3)
        suspects = block[places]
        has_inner_value = (suspects > low[places, None]) & (suspects < high[places, None])
        places = places[has_inner_value.any(axis=1)]
        if len(places) and block.shape[1] > 2 * _MAX_SORTED_ROWS:
            # What is wild in the whole column is wild in a large sample too, extremes included.
            sample = _sorted_sample(block[places], _MAX_SORTED_ROWS, low[places], high[places])
            places = places[np.isfinite(_exact_wild_limits(sample)).any(axis=0)]
        if len(places):
            limits[:, places] = _exact_wild_limits(np.sort(block[places], axis=1))
    return limits


def _exact_wild_limits(ordered: np.ndarray) -> np.ndarray:
    """Return `wild_limits` of sorted columns.

    Spreads are measured from a quartile of the distinct values, where a marker counts only once
    however many rows it fills.
    """
    each = np.arange(len(ordered))
    gaps = np.diff(ordered, axis=1)
    n_rows = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    distinct_below = np.cumsum(gaps > 0, axis=1, dtype=np.int32)
    n_distinct = distinct_below[:, -1:] + 1
    quarter = (n_distinct - 1) // 4
    lower_quartile = ordered[each, (distinct_below <= quarter).sum(axis=1)][:, None]
    upper_place = (distinct_below < n_distinct - 1 - quarter).sum(axis=1) + 1
    upper_quartile = ordered[each, upper_place][:, None]

    ratio = np.where(n_rows < _FEW_ROWS, _FEW_ROWS_GAP_RATIO, _WILD_GAP_RATIO)
    max_wild = np.maximum(_MAX_WILD_SHARE * n_distinct, MAX_MARKERS)
    max_wild = np.minimum(max_wild, (n_distinct - 1) // 2)
    varied = n_distinct >= _MIN_VARIED_VALUES
    rows_below = np.arange(1, ordered.shape[1])
    rows_above = n_rows - rows_below
    could_be_marker = varied & (np.minimum(rows_below, rows_above) >= _MIN_MARKER_ROWS)

    after_marker = could_be_marker & (distinct_below == 1) & (rows_below < rows_above)
    reach = np.where(after_marker, _MARKER_GAP_RATIO, ratio) * (upper_quartile - ordered[:, 1:])
    wild_below = (gaps > reach) & (reach > 0) & (distinct_below <= max_wild)
    wild_below &= varied | (rows_below < rows_above)
    low = np.where(wild_below, ordered[:, 1:] - reach, -np.inf).max(axis=1)

    before_marker = could_be_marker & (distinct_below == n_distinct - 1) & (rows_above < rows_below)
    reach = np.where(before_marker, _MARKER_GAP_RATIO, ratio) * (ordered[:, :-1] - lower_quartile)
    wild_above = (gaps > reach) & (reach > 0) & (n_distinct - distinct_below <= max_wild)
    wild_above &= varied | (rows_above < rows_below)
    high = np.where(wild_above, ordered[:, :-1] + reach, np.inf).min(axis=1)
    return np.array([low, high])


def long_tails(block: np.ndarray) -> LongTails:
    """Find the columns whose tails make up most of their standard deviation."""
    low, high = extremes(block)
    sample = _sorted_sample(block, _SAMPLE_ROWS, low, high)
    quarter = sample.shape[1] // 4
    with np.errstate(all="ignore"):
        sample_spread = sample[:, -1 - quarter] - sample[:, quarter]
        # Gaps sort last, and leave the sample's quartiles unknown.
        ordinary = (high - low <= _SUSPECT_RANGE * sample_spread) & ~np.isnan(sample[:, -1])
        places = np.flatnonzero(~ordinary & (high > low))
        if not len(places):
            return LongTails(places, np.empty(0), np.empty(0), np.empty((2, 0)))
        found = _measure_tails(block[places], low[places], high[places])
    return found._replace(places=places[found.places])


def _measure_tails(block: np.ndarray, low: np.ndarray, high: np.ndarray) -> LongTails:
    """Return `long_tails` of columns whose least and greatest values are given.

    The quartiles are the medians of the values below and above the median, so that they stay
    apart in a column that is mostly zeros.
    """
    ordered = _sorted_sample(block, _MAX_SORTED_ROWS, low, high)
    each = np.arange(len(ordered))
    n_rows = (~np.isnan(ordered)).sum(axis=1)
    median = ordered[each, (n_rows - 1) // 2]
    n_below = (ordered < median[:, None]).sum(axis=1)
    n_above = (ordered > median[:, None]).sum(axis=1)
    lower_quartile = ordered[each, n_below // 2]
    upper_quartile = ordered[each, n_rows - 1 - n_above // 2]
    spread = upper_quartile - lower_quartile
    lower_fence = lower_quartile - _FENCE * spread
    upper_fence = upper_quartile + _FENCE * spread

    places = np.flatnonzero(high - low > _LONG_TAIL_RANGE * spread)
    values = ordered[places]
    inside = (values >= lower_fence[places, None]) & (values <= upper_fence[places, None])
    bulk = mean_and_sd(np.where(inside, values, np.nan))
    is_long = mean_and_sd(block[places])[1] > _LONG_TAIL_SD_RATIO * bulk[1]
    places = places[is_long]
    values = values[is_long]

    # A column that crowds against its least or greatest value, as amounts and counts do, is
    # measured from there, in units of the distance to a tenth of the other values.
    origin = median[places]
    unit = spread[places]
    each = np.arange(len(places))
    n_rows = n_rows[places]
    low = low[places]
    high = high[places]
    n_lowest = (values == low[:, None]).sum(axis=1)
    n_highest = (values == high[:, None]).sum(axis=1)
    above_low = values[each, n_lowest + (n_rows - n_lowest) // 10] - low
    below_high = high - values[each, (n_rows - n_highest - 1) * 9 // 10]
    from_low = origin - low < unit
    from_high = ~from_low & (high - origin < unit)
    origin = np.select([from_low, from_high], [low, high], origin)
    unit = np.select([from_low, from_high], [above_low, below_high], unit)
    return LongTails(places, origin, unit, bulk[:, is_long])


def _sorted_sample(block: np.ndarray, n_rows: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return each column sorted, or if it is long, its extremes and about `n_rows` values."""
    stride = block.shape[1] // n_rows
    if stride > 1:
        block = np.column_stack([low, block[:, ::stride], high])
    return np.sort(block, axis=1)


def is_written_as_marker(value: float) -> bool:
    """Return whether a number is one that people choose to mean missing, such as -9999 or 1e7."""
    digits = np.format_float_positional(abs(value), trim="-")
    return _MARKER_DIGITS.fullmatch(digits) is not None


def target_markers(y: np.ndarray) -> list[float]:
    """Return the wild values of a regression's target that stand for a missing one."""
    return _markers_among(y, _far_from_the_rest(y))


def _far_from_the_rest(y: np.ndarray) -> np.ndarray:
    low, high = wild_limits(y[None])[:, 0]
    return ((y < low) | (y > high)) & (y != 0)


def _markers_among(y: np.ndarray, wild: np.ndarray) -> list[float]:
    """Return the wild values that are written as markers, absurdly far, or negative and repeated.

    Any other value that repeats, such as a full payout of 5,000 among small ones, is real.
    """
    distinct, counts = np.unique(y[wild], return_counts=True)
    if not 0 < len(distinct) <= MAX_MARKERS or 2 * counts.sum() >= len(y):
        return []
    others = y[~wild]
    with np.errstate(over="ignore"):
        is_absurd = np.abs(distinct - others[0]) > _MARKER_RANGE_RATIO * np.ptp(others)
    is_marker = is_absurd | ((distinct < 0) & (counts >= _MIN_MARKER_ROWS))
    is_marker |= [is_written_as_marker(value) for value in distinct.tolist()]
    return distinct[is_marker].tolist()


def wild_values(y: np.ndarray) -> np.ndarray:
    """Return a mask of the values in a regression's target that are markers or errors.

    The test is stricter than for a predictor, where an indicator keeps what is set aside. Zeros are
    real, and so are wild values in more than a few rows, unless they are markers.
    """
    wild = _far_from_the_rest(y)
    if np.count_nonzero(wild) <= max(_FEW_TARGETS_SHARE * len(y), 1):
        return wild
    return np.isin(y, _markers_among(y, wild))


def target_scaling(y: np.ndarray, robust: bool = True) -> tuple[float, float]:
    """Return the centre and scale of a regression's target: its mean and n-1 standard deviation.

    If `robust`, wild values are left out, and a few rows of a long tail can raise the scale only
    so far above that of the bulk. A constant has the scale 1.
    """
    if robust:
        y = y[~wild_values(y)]
    with np.errstate(all="ignore"):
        centre = y.mean()
        scale = y.std(ddof=1) if (y != y[0]).any() else 0.0
    if not 1e-100 < scale < np.inf:  # a constant, or squares that vanish or overflow
        centre, scale = mean_and_sd(y[None])[:, 0]
    if robust:
        for bulk_mean, bulk_sd in long_tails(y[None]).bulk.T:
            if scale > _MAX_TARGET_SD_RATIO * bulk_sd and _few_rows_dominate((y - centre) / scale):
                return float(bulk_mean), float(_MAX_TARGET_SD_RATIO * bulk_sd)
    return float(centre), float(scale) or 1.0


def _few_rows_dominate(deviations: np.ndarray) -> bool:
    """Return whether a few rows make up most of the variance."""
    squares = np.sort(np.square(deviations))
    n_few = math.ceil(_FEW_TARGETS_SHARE * len(squares))
    return bool(2 * squares[-n_few:].sum() > squares.sum())
