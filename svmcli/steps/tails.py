"""The step for long tails, which would flatten a column when it is standardized."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import NUMBER, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.statistics import SCREENING_ROWS, extremes, mean_and_sd, sorted_sample
from svmcli.steps.engine.step import FeatureOrigin, Step, TidyRow

LARGEST_FLOAT = float(np.finfo(float).max)

# The bulk of a column lies within Tukey's outer fences, in interquartile ranges from the quartiles.
_FENCE = 3
# A tail is long if it raises the standard deviation to this many times that of the bulk...
_LONG_TAIL_SD_RATIO = 2
# ...and the column spans this many interquartile ranges.
_LONG_TAIL_RANGE = 16

# The limit for a first look at a small sample is half the true one, for sampling error.
_SUSPECT_RANGE = _LONG_TAIL_RANGE / 2
# The quartiles of a longer column are taken from about this many of its rows.
_MAX_SORTED_ROWS = 4096


@dataclass(frozen=True, eq=False)
class LogTails(Step):
    """Put columns that have a long tail on a logarithmic scale.

    Its `columns` are those columns. With u = (x - origin) / unit, x becomes sign(u) log(1 + |u|).

    outputs: the names of the results, which are the `columns` themselves unless those are kept.
    """

    name = "log_tails"
    takes = (NUMBER,)
    settings: ClassVar = {
        "keep": Setting(bool, False, "Keep the column, and add its logarithm as `column_log`")
    }
    rescales = True

    outputs: list[str]
    origin: np.ndarray
    unit: np.ndarray

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        block = data.values(columns)
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(_may_have_long_tail(block))
            places, origin, unit = _long_tails(block[suspects])
        names = [columns[place] for place in suspects[places]]
        outputs = data.fresh_names([f"{name}_log" for name in names]) if settings.keep else names
        return cls(names, outputs, origin, unit)

    def apply(self, data: Columns, control: Control) -> Columns:
        with np.errstate(over="ignore"):
            distance = (data.values(self.columns) - self.origin[:, None]) / self.unit[:, None]
        size = np.minimum(np.abs(distance), LARGEST_FLOAT)
        return data.with_numbers(self.outputs, np.copysign(np.log1p(size), distance))

    def tidy(self) -> list[TidyRow]:
        return self.rows_by_column({"origin": self.origin, "unit": self.unit})

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        pairs = zip(self.columns, self.outputs, strict=True)
        return {output: FeatureOrigin(origins[name].columns) for name, output in pairs}


def _may_have_long_tail(block: np.ndarray) -> np.ndarray:
    """Return which columns of `block` (columns, rows) a small sample does not show to have none."""
    low, high = extremes(block)
    sample = sorted_sample(block, SCREENING_ROWS, low, high)
    quarter = sample.shape[1] // 4
    spread = sample[:, -1 - quarter] - sample[:, quarter]
    # Gaps sort last, and leave the sample's quartiles unknown.
    ordinary = (high - low <= _SUSPECT_RANGE * spread) & ~np.isnan(sample[:, -1])
    return ~ordinary & (high > low)


def _long_tails(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the places of the columns that have a long tail, and the origin and unit of each.

    The quartiles are the medians of the values below and above the median, so that they stay
    apart in a column that is mostly zeros.
    """
    low, high = extremes(block)
    ordered = sorted_sample(block, _MAX_SORTED_ROWS, low, high)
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
    return places, origin, unit
