"""The date steps as graph operators. They work on whole numbers, which float64 holds exactly."""

import math
from collections.abc import Sequence

from svmcli.export.columns import GraphColumns
from svmcli.export.graph import Tensor
from svmcli.steps.date import (
    DAYS_PER_YEAR,
    PERIODS,
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    TREND,
    Date,
    DateCycles,
)

_DAYS_BEFORE_1970 = 719_162.0  # since 1 January of the year 1
_DAYS_FROM_MARCH = 306.0  # to the end of the year
_CALENDAR_PARTS = {"year", "month", "day", "day_of_year"}


def date(step: Date, data: GraphColumns) -> None:
    found = []
    for name, parts in zip(step.columns, step.parts, strict=True):
        found += date_parts(data.block([name]), parts)
    if found:
        data.put(step.all_outputs(), Tensor.beside(*found))


def date_cycles(step: DateCycles, data: GraphColumns) -> None:
    found = []
    for place, name in enumerate(step.columns):
        seconds = data.block([name])
        for part in step.parts[place]:
            if part == TREND:
                found.append(seconds.clip(step.first[place], step.last[place]) / SECONDS_PER_DAY)
            else:
                period = PERIODS[part]
                angle = (seconds - (seconds // period) * period) / period * (2 * math.pi)
                # Older runtimes have Sin in float64, but not Cos.
                found += [angle.op("Sin"), (angle + math.pi / 2).op("Sin")]
    if found:
        data.put(step.all_outputs(), Tensor.beside(*found))


def date_parts(seconds: Tensor, parts: Sequence[str]) -> list[Tensor]:
    """Return the named parts of `steps.date.PARTS`, from seconds since 1970. NaN stays NaN."""
    whole = seconds.op("Floor")
    days = whole // SECONDS_PER_DAY
    found = _calendar(days + _DAYS_BEFORE_1970) if _CALENDAR_PARTS & set(parts) else {}
    if "days" in parts:
        found["days"] = whole / SECONDS_PER_DAY
    if "weekday" in parts:  # day 0 was a Thursday, which is weekday 4
        found["weekday"] = days + 4.0 - 7.0 * ((days + 3.0) // 7.0)
    if "hour" in parts:
        found["hour"] = (whole - days * SECONDS_PER_DAY) / SECONDS_PER_HOUR
    return [found[part] for part in parts]


def _days_in(years: Tensor) -> Tensor:
    """Return the days in this many Gregorian years, counted from the year 1."""
    return 365.0 * years + years // 4.0 - years // 100.0 + years // 400.0


def _calendar(days: Tensor) -> dict[str, Tensor]:
    """Return the calendar parts of days that are counted from the year 1."""
    guess = days // DAYS_PER_YEAR  # right, or one too few
    years = (days < _days_in(guess + 1.0)).choose(guess, guess + 1.0)
    start = _days_in(years)
    elapsed = days - start
    length = _days_in(years + 1.0) - start
    # If February had 30 days, month m (from 0) would start on day floor((367 m + 5) / 12).
    before_march = elapsed < length - _DAYS_FROM_MARCH
    stretched = before_march.choose(elapsed, elapsed + (367.0 - length))
    month = (12.0 * stretched + 6.0) // 367.0
    return {
        "year": years + 1.0,
        "month": month + 1.0,
        "day": stretched - (367.0 * month + 5.0) // 12.0 + 1.0,
        "day_of_year": elapsed + 1.0,
    }
