"""Steps that turn dates and times into numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import DATE, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.statistics import extremes
from svmcli.steps.engine.step import Expansion
from svmcli.steps.wild import clamp

SECONDS_PER_HOUR = 3600.0
SECONDS_PER_DAY = 86_400.0
DAYS_PER_YEAR = 365.2425  # the mean Gregorian year

PERIODS = {
    "day": SECONDS_PER_DAY,
    "week": 7 * SECONDS_PER_DAY,
    "year": DAYS_PER_YEAR * SECONDS_PER_DAY,
}
"""The length of each cycle in seconds. Saved models depend on these, so they never change."""
TREND = "days"

# A weekly or yearly cycle needs training rows over this share of it: less would act as a trend.
# The daily cycle is given to any column that has times of day.
_MIN_COVERED_SHARE = 0.8


def _elapsed(times: np.ndarray, unit: str, since: str) -> np.ndarray:
    """Return the whole units since the start of the year, month or day."""
    return (times.astype(f"M8[{unit}]") - times.astype(f"M8[{since}]")).astype(np.int64)


PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "days": lambda times: times.astype(np.int64) / SECONDS_PER_DAY,
    "year": lambda times: times.astype("M8[Y]").astype(np.int64) + 1970,
    "month": lambda times: _elapsed(times, "M", "Y") + 1,
    "day": lambda times: _elapsed(times, "D", "M") + 1,
    "day_of_year": lambda times: _elapsed(times, "D", "Y") + 1,
    "weekday": lambda times: (times.astype("M8[D]").astype(np.int64) + 3) % 7 + 1,
    "hour": lambda times: _elapsed(times, "s", "D") / SECONDS_PER_HOUR,
}


def date_part(part: str, seconds: np.ndarray) -> np.ndarray:
    """Return one of PARTS for seconds since 1970, with NaN for a gap."""
    times = np.floor(np.nan_to_num(seconds)).astype(np.int64).astype("M8[s]")
    return np.where(np.isnan(seconds), np.nan, PARTS[part](times))


@dataclass(frozen=True, eq=False)
class Date(Expansion):
    """Replace a date by its calendar parts, as numbers named `column_part`.

    parts: for each column, the keys of PARTS that it gives.
    """

    name = "date"
    takes = (DATE,)
    settings: ClassVar = {
        "parts": Setting(
            list,
            ["days", "month", "weekday", "hour"],
            "`days` counts from 1970, Monday is `weekday` 1, and dates with no time give no `hour`",
            choices=tuple(PARTS),
        )
    }

    parts: list[list[str]]

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        has_times = (data.values(columns) % SECONDS_PER_DAY > 0).any(axis=1)
        untimed_parts = [part for part in settings.parts if part != "hour"]
        parts = [list(settings.parts) if has_time else untimed_parts for has_time in has_times]
        return cls(columns, cls.output_names(data, columns, parts), parts)

    def apply(self, data: Columns, control: Control) -> Columns:
        numbers = []
        for seconds, parts in zip(data.values(self.columns), self.parts, strict=True):
            numbers += [date_part(part, seconds) for part in parts]
        return data.without(self.columns).with_numbers(self.all_outputs(), np.array(numbers))


@dataclass(frozen=True, eq=False)
class DateCycles(Expansion):
    """Replace a date or a clock time by the sine and cosine of its daily, weekly and yearly cycles.

    A cycle is given only if the training rows cover it. The trend, `column_days`, counts days
    since 1970.

    parts: for each column, keys of PERIODS, each of which gives two outputs, and perhaps TREND.
    first, last: (columns,) where the trend stops, in seconds.
    """

    name = "date_cycles"
    takes = (DATE,)
    settings: ClassVar = {
        "trend": Setting(bool, True, "Also give the date itself"),
        "clamp": Setting(bool, True, "Stop the trend at the first and the last training date"),
    }

    parts: list[list[str]]
    first: np.ndarray
    last: np.ndarray

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        block = data.values(columns)
        parts = [_useful_parts(seconds[~np.isnan(seconds)], settings.trend) for seconds in block]
        labels = [[label for part in own for label in _labels(part)] for own in parts]
        unlimited = np.outer([-np.inf, np.inf], np.ones(len(columns)))
        first, last = extremes(block) if settings.clamp else unlimited
        return cls(columns, cls.output_names(data, columns, labels), parts, first, last)

    def apply(self, data: Columns, control: Control) -> Columns:
        numbers = []
        notes = []
        for place, name in enumerate(self.columns):
            seconds = data.values([name])
            for part in self.parts[place]:
                if part == TREND:
                    limits = self.first[[place]], self.last[[place]]
                    held, beyond = clamp(seconds, *limits, [name], data.usable)
                    numbers.append(held[0] / SECONDS_PER_DAY)
                    notes += beyond
                else:
                    angle = 2 * np.pi * _phase(seconds[0], PERIODS[part])
                    numbers += [np.sin(angle), np.cos(angle)]
        data = data.without(self.columns).noting(notes)
        return data.with_numbers(self.all_outputs(), np.array(numbers))

    def scaled_outputs(self) -> list[str]:
        pairs = zip(self.outputs, self.parts, strict=True)
        return [name for outputs, parts in pairs for name in outputs[: 2 * _count_cycles(parts)]]


def _phase(seconds: np.ndarray, period: float) -> np.ndarray:
    """Return how far each time is through its cycle, from 0 to 1."""
    return (seconds - np.floor(seconds / period) * period) / period


def _useful_parts(seconds: np.ndarray, trend: bool) -> list[str]:
    """Return the cycles that vary and that these times cover, and then TREND if it is of use."""
    if not len(seconds):
        return []
    span = np.ptp(seconds)
    days = np.floor(seconds / SECONDS_PER_DAY)
    useful = {
        "day": np.ptp(seconds - days * SECONDS_PER_DAY) > 0,
        "week": span >= _MIN_COVERED_SHARE * PERIODS["week"] and _varies_weekly(days),
        "year": span >= _MIN_COVERED_SHARE * PERIODS["year"],
    }
    # Clock times are dates on day 0. Over most of a day, a trend would cut the cycle at midnight.
    round_the_clock = not days.any() and span > SECONDS_PER_DAY / 2
    useful[TREND] = trend and not round_the_clock
    return [part for part, is_useful in useful.items() if is_useful]


def _varies_weekly(days: np.ndarray) -> bool:
    """Return whether the weekday can mean anything: it cannot in weekly or monthly data."""
    day_of_month = _elapsed(days.astype(np.int64).astype("M8[D]"), "D", "M")
    monthly = np.ptp(day_of_month) == 0
    return bool(np.ptp(days % 7) > 0 and not monthly)


def _labels(part: str) -> list[str]:
    return [part] if part == TREND else [f"{part}_sin", f"{part}_cos"]


def _count_cycles(parts: list[str]) -> int:
    return len(parts) - parts.count(TREND)
