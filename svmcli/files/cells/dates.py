"""Reading dates and clock times as people write them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>(?:{'|'.join(_MONTHS)})[a-z]{{0,6}})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
# Hours east of UTC. Names that mean several zones, such as IST, are left out.
_ZONES = (
    dict.fromkeys(("Z", "UT", "UTC", "GMT", "WET"), 0)
    | {"WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}
    | {"AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "EST": -5}
    | {"EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
)
_OFFSET = re.compile(r"([-+])(\d\d?):?(\d\d)?")
ZONE_NAME = r"(?:Z|UTC|GMT|(?-i:[A-Z]{1,4}T|[A-Z][a-z]+/[\w/]+))"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:\.\d{1,6})?)?\d*"
    rf"\s?(?P<half>[ap]m)? ?(?P<zone>{ZONE_NAME}?(?:{_OFFSET.pattern})?))?"
)
_PLAIN = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:\d\d)?)?"
# With dots and a short year, the month must exist: 18.00.00 is a time, and 1.2.10 a version.
_DOTTED = r"(?=\d\d\.(?:0[1-9]|1[0-2])|.*\.\d{4})(?P<day>\d\d?)\.(?P<month>\d\d?)\."
_SHAPES = [
    re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{shape}", re.IGNORECASE)
    for shape in (
        rf"(?P<year>\d{{4}})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?){_TIME}",
        rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<next>\d\d?)(?P=mark){_YEAR}{_TIME}",
        rf"{_DOTTED}{_YEAR}{_TIME}",
        rf"{_DAY}[- /]{_MONTH},?[- /]{_YEAR}{_TIME}",
        rf"{_MONTH}[- /]{_DAY},?[- /]{_YEAR}{_TIME}",
        rf"{_MONTH} +{_DAY}{_TIME} (?P<year>\d{{4}})",
    )
]
_CLOCK = re.compile(
    r"([01]?\d|2[0-3]|24(?=[:0]+$))(?::([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?\s?(?:([ap])\.?m\.?)?",
    re.IGNORECASE,
)
_DOTTED_CLOCK = re.compile(r"\d\d?\.\d\d\.\d\d")
_SECONDS_PER_DAY = 86_400


def clock_seconds(text: str) -> float | None:
    """Return the seconds since midnight of a time such as 9:41 PM or 18.00.00, or None."""
    found = _CLOCK.fullmatch(text.replace(".", ":") if _DOTTED_CLOCK.fullmatch(text) else text)
    if found is None:
        return None
    hour, minute, second, half = found.groups("")
    if not minute and not half:
        return None
    seconds = 3600 * _hour_of_day(hour, half) + 60 * int(minute or 0) + float(second or 0)
    return seconds % _SECONDS_PER_DAY


def date_parts(text: str) -> dict[str, str] | None:
    """Return the parts of a date, or None. `first` and `next` are day and month in either order."""
    for shape in _SHAPES:
        if found := shape.fullmatch(text):
            return found.groupdict("")
    return None


def read_dates(parts: Sequence[dict[str, str] | None], order: str) -> np.ndarray:
    """Return datetime64[us], in UTC where a zone is given, with NaT for impossible dates."""
    return _from_iso(pd.Index([date and _iso(date, order) for date in parts], dtype="str"))


def read_plain_dates(texts: pd.Index) -> np.ndarray | None:
    """Read dates in ISO 8601 quickly, or return None if a text is any other thing."""
    if not texts.dropna().str.fullmatch(_PLAIN).all():
        return None
    dates = _from_iso(texts)
    return dates if np.array_equal(np.isnat(dates), texts.isna()) else None


def utc_offset(zone: str) -> str:
    """Return a zone such as `EDT` or `GMT+1` in the form `+01:00`, or empty if it is unknown."""
    if found := _OFFSET.search(zone):
        return "{}{:0>2}:{}".format(*found.groups("00"))
    return f"{_ZONES[zone.upper()]:+03}:00" if zone.upper() in _ZONES else ""


def _from_iso(texts: pd.Index) -> np.ndarray:
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    return dates.tz_localize(None).as_unit("us").to_numpy()


def _hour_of_day(hour: str, half: str) -> int:
    """Return the hour from 0 to 24. `half` is empty, or starts with the a or p of AM or PM."""
    if not half:
        return int(hour or 0)
    return int(hour) % 12 + (12 if half[0] in "pP" else 0)


def _iso(parts: dict[str, str], order: str) -> str:
    if "first" in parts:
        day = parts["first" if order == "dmy" else "next"]
        month = parts["next" if order == "dmy" else "first"]
    else:
        day = parts["day"]
        month = parts["month"]
    if month[:3].lower() in _MONTHS:
        month = str(_MONTHS.index(month[:3].lower()) + 1)
    year = parts["year"]
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # the POSIX rule
    hour = _hour_of_day(parts["hour"], parts["half"])
    zone = parts["zone"] and utc_offset(parts["zone"])
    return f"{year}-{month:0>2}-{day:0>2}T{hour:02}:{parts['minute']:0>2}{parts['second']}{zone}"
