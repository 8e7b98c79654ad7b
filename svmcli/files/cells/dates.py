"""Dates and times as people write them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>(?:{'|'.join(_MONTHS)})[a-z]{{0,6}})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:\.\d{1,6})?)?\d*"
    r"\s?(?P<half>[ap]m)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_PLAIN = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:\d\d)?)?"
_SHAPES = [
    re.compile(r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?" + shape + _TIME, re.IGNORECASE)
    for shape in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<next>\d\d?)(?P=mark){_YEAR}",
        rf"(?=\d\d\.\d\d|.*\.\d{{4}})(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        rf"{_DAY}[- /]{_MONTH},?[- /]{_YEAR}",
        rf"{_MONTH}[- /]{_DAY},?[- /]{_YEAR}",
    )
]


def date_parts(text: str) -> dict[str, str] | None:
    """The parts of a date. `first` and `next` stand for a day and month in unknown order."""
    for shape in _SHAPES:
        if found := shape.fullmatch(text):
            return found.groupdict("")
    return None


def read_dates(parts: Sequence[dict[str, str] | None], order: str) -> np.ndarray:
    """datetime64[us], in UTC where a zone is given; NaT for what is no real date."""
    return _from_iso(pd.Index([one and _iso(one, order) for one in parts], dtype="str"))


def read_plain_dates(texts: pd.Index) -> np.ndarray | None:
    """The same, much faster, if every text that is not missing is a date in ISO 8601."""
    if not texts.dropna().str.fullmatch(_PLAIN).all():
        return None
    dates = _from_iso(texts)
    return dates if np.array_equal(np.isnat(dates), texts.isna()) else None


def _from_iso(texts: pd.Index) -> np.ndarray:
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    return dates.tz_localize(None).as_unit("us").to_numpy()


def _iso(parts: dict[str, str], order: str) -> str:
    if "first" in parts:
        day, month = (parts["first"], parts["next"])[:: 1 if order == "dmy" else -1]
    else:
        day = parts["day"]
        month = parts["month"]
    if (name := month[:3].lower()) in _MONTHS:
        month = str(_MONTHS.index(name) + 1)
    year = parts["year"]
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # the POSIX rule
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    zone = "" if parts["zone"].isalpha() else parts["zone"]
    return f"{year}-{month:0>2}-{day:0>2}T{hour:02}:{parts['minute']:0>2}{parts['second']}{zone}"
