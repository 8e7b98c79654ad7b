"""The parts of a date by arithmetic on whole numbers, which float64 holds exactly."""

from collections.abc import Callable, Sequence
from functools import cache

from svmcli.export.graph import Tensor

_DAY = 86_400.0
_HOUR = 3600.0
_DAYS_BEFORE_1970 = 719_162.0  # since 1 January of the year 1
_MEAN_YEAR = 365.2425


def date_parts(seconds: Tensor, parts: Sequence[str]) -> list[Tensor]:
    """The named parts of `steps.date.PARTS`, from seconds since 1970. NaN stays NaN."""
    whole = seconds.op("Floor")
    days = cache(lambda: whole // _DAY)
    calendar = cache(lambda: _calendar(days() + _DAYS_BEFORE_1970))
    clock: dict[str, Callable[[], Tensor]] = {
        "days": lambda: whole / _DAY,
        "weekday": lambda: days() + 4.0 - 7.0 * ((days() + 3.0) // 7.0),
        "hour": lambda: (whole - days() * _DAY) / _HOUR,
    }
    return [clock[part]() if part in clock else calendar()[part] for part in parts]


def _days_in(years: Tensor) -> Tensor:
    """The days in this many Gregorian years, counted from the year 1."""
    return 365.0 * years + years // 4.0 - years // 100.0 + years // 400.0


def _calendar(days: Tensor) -> dict[str, Tensor]:
    guess = days // _MEAN_YEAR  # right, or one too few
    years = (days < _days_in(guess + 1.0)).choose(guess, guess + 1.0)
    start = _days_in(years)
    elapsed = days - start
    length = _days_in(years + 1.0) - start
    # If February had 30 days, month m (from 0) would start on day floor((367 m + 5) / 12).
    stretched = (elapsed < length - 306.0).choose(elapsed, elapsed + (367.0 - length))
    month = (12.0 * stretched + 6.0) // 367.0
    return {
        "year": years + 1.0,
        "month": month + 1.0,
        "day": stretched - (367.0 * month + 5.0) // 12.0 + 1.0,
        "day_of_year": elapsed + 1.0,
    }
