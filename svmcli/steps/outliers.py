"""Find the wild values and the long tails that would flatten a column when it is standardized.

The functions take a block of shape (columns, rows) and ignore gaps. They sort only the columns
that fail a quick test on a sample, so ordinary columns cost little more than their range.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svmcli.steps.engine.statistics import extremes, mean_and_sd

# Values are wild if the gap before them is this many times the distance from the last ordinary
# value to the median of the distinct values. For normal data that is over 30 standard deviations.
_WILD_GAP_RATIO = 10
# Each end of a column may have this many distinct wild values (997, 998, 999). More are a tail.
_MAX_WILD_VALUES = 3
# In fewer rows, such a gap can arise by chance.
MIN_ROWS_FOR_WILD_VALUES = 20

# The bulk of a column lies within Tukey's outer fences, in interquartile ranges from the quartiles.
_FENCE = 3
# A tail is long if it raises the standard deviation to this many times that of the bulk...
_LONG_TAIL_SD_RATIO = 2
# ...and the column spans this many interquartile ranges.
_LONG_TAIL_RANGE = 16


# The quick test reads about this many rows. Its limit is half the true one, for sampling error.
_SAMPLE_ROWS = 32
_SUSPECT_RANGE = _LONG_TAIL_RANGE / 2
# The quartiles of a longer column are taken from about this many of its rows.
_MAX_SORTED_ROWS = 4096


class LongTails(NamedTuple):
    """The columns of a block that have a long tail, and how a logarithm straightens each.

    places: their positions in the block.
    origin, unit: sign(u) log(1 + |u|) with u = (x - origin) / unit has no long tail.
    """

    places: np.ndarray
    origin: np.ndarray
    unit: np.ndarray


class WildValues(NamedTuple):
    """The wild values of one column.

    low, high: the last ordinary value on each side, or infinity on a side that has no wild value.
    values, counts: the distinct wild values, and the rows that hold each.
    """

    low: float
    high: float
    values: np.ndarray
    counts: np.ndarray


def find_wild_values(block: np.ndarray, real: Sequence[float] = ()) -> dict[int, WildValues]:
    """Return the wild values of each column that has some, by its position in the block.

    real: values that are never wild. Neither are those between them and the ordinary values.
    """
    low, high = extremes(block)
    sample = _sorted_sample(block, _SAMPLE_ROWS, low, high)
    found = {}
    with np.errstate(all="ignore"):
        widest_gap = np.fmax.reduce(np.diff(sample, axis=1), axis=1, initial=0)
        places = np.flatnonzero(widest_gap > (high - low) / 3)
        suspects = block[places]
        has_inner_value = (suspects > low[places, None]) & (suspects < high[places, None])
        for place in places[has_inner_value.any(axis=1)].tolist():
            known = block[place][~np.isnan(block[place])]
            distinct, counts = np.unique(known, return_counts=True)
            upper = _last_ordinary(distinct, np.isin(distinct, real))
            lower = -_last_ordinary(-distinct[::-1], np.isin(distinct[::-1], real))
            is_wild = (distinct < lower) | (distinct > upper)
            if is_wild.any() and len(known) >= MIN_ROWS_FOR_WILD_VALUES:
                found[place] = WildValues(lower, upper, distinct[is_wild], counts[is_wild])
    return found


def _last_ordinary(distinct: np.ndarray, is_real: np.ndarray) -> float:
    """Return the value after which rising, distinct values are wild, or infinity if none are."""
    median = distinct[(len(distinct) - 1) // 2]
    for first_wild in range(max(len(distinct) - _MAX_WILD_VALUES, 1), len(distinct)):
        edge = distinct[first_wild - 1]
        is_far = distinct[first_wild] - edge > _WILD_GAP_RATIO * (edge - median) > 0
        if is_far and not is_real[first_wild:].any():
            return float(edge)
    return np.inf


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
            return LongTails(places, np.empty(0), np.empty(0))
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
    bulk_sd = mean_and_sd(np.where(inside, values, np.nan))[1]
    is_long = mean_and_sd(block[places])[1] > _LONG_TAIL_SD_RATIO * bulk_sd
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
    return LongTails(places, origin, unit)


def _sorted_sample(block: np.ndarray, n_rows: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return each column sorted, or if it is long, its extremes and about `n_rows` values."""
    stride = block.shape[1] // n_rows
    if stride > 1:
        block = np.column_stack([low, block[:, ::stride], high])
    return np.sort(block, axis=1)
