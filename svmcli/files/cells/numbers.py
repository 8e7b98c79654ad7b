"""Reading numbers as people write them: 1,234.5 and 1.234,5, with a currency sign or a unit."""

import math
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

_SIGNS = (
    "$ € £ ¥ ₹ ₩ ₽ ₺ ₪ ₫ ₱ ₦ ฿ ￥ US$ R$ A$ C$ AU$ CA$ HK$ NZ$ S$ kr kr. zł Kč Rs Rs. Rp "
    "USD EUR GBP CHF JPY INR CAD AUD CNY SEK NOK DKK PLN BRL MXN ZAR AED SGD HKD NZD"
)
_MEASURES = (
    "% ‰ ° °c °f k m mg g kg t lb oz mm cm km in ft mi ml l ms s sec min h hr day "
    "week month year kb mb gb tb hz khz mhz ghz w kw v"
)
_POWERS = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "b": 9, "bn": 9, "billion": 9}
_WORD = r"[A-Za-zµμΩ]{1,12}[²³23]?\.?"
CURRENCIES = frozenset(_SIGNS.split())
_CURRENCY = "|".join(map(re.escape, sorted(CURRENCIES, key=lambda sign: (-len(sign), sign))))
_WRITTEN = re.compile(
    rf"""(?P<open>\()?(?P<sign>[-+])?(?:(?P<currency>{_CURRENCY})\ ?)?(?P<inner>[-+(])?
    (?P<digits>[.,]?\d(?:[\d.,]|[ '](?=\d{{3}}))*+)
    (?:(?<=[.,])--?+)?+  # the price 12,- has no cents, and is not negative
    (?P<exponent>[eE][-+]?\d+)?(?P<close>\))?
    \ ?(?P<unit>{_CURRENCY}|[%‰"]|°\ ?[CF]?|/?{_WORD}(?:[ /]{_WORD})?)?
    (?P<end>[-)])?""",
    re.VERBOSE | re.ASCII,
)
# Digits in groups of three, or in India's groups of two, given the group mark and the decimal mark.
_GROUPED = r"(?:\d*|[1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+|[1-9]\d?(?:{0}\d\d)+{0}\d{{3}})(?:{1}\d*)?"
_POINT = re.compile(_GROUPED.format(",", r"\."))
_COMMA = re.compile(_GROUPED.format(r"\.", ","))
_PLAIN = re.compile(r"[-+]?(?:\d+(?:[eE][-+]?\d+)?|inf(?:inity)?)", re.ASCII | re.IGNORECASE)
_BOUNDS = re.compile(r"[<>≤≥]=? ?(.+)|(.+)\+|(.+?) ?(?:[-\u2013]|to) ?(.+)")
LIST = re.compile(r"[1-9]\d?(?:,[1-9]\d?)*")
"""One or more small whole numbers, as a survey records the boxes that were ticked."""

_TYPOGRAPHY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u2019": "'", "\u221e": "inf", "\uff0e": ".", "\uff0d": "-"}
    | dict.fromkeys("\u00a0\u202f\u2009", " ")
    | {chr(0xFF10 + digit): str(digit) for digit in range(10)}
)


class Number(NamedTuple):
    """A cell's value if it has a decimal point, and if it has a decimal comma; NaN if it cannot."""

    point: float
    comma: float
    unit: str = ""


def read_number(text: str, multiplied: bool = False) -> Number | None:
    """Return the number in a cell, or None.

    A suffix such as k or M multiplies an amount of money, and with `multiplied` any number.
    """
    if not text.isascii():
        text = text.translate(_TYPOGRAPHY)
    if _PLAIN.fullmatch(text):
        return Number(float(text), float(text))
    found = _WRITTEN.fullmatch(text)
    if found is None:
        return None
    opened, sign, currency, inner, digits, exponent, closed, unit, end = found.groups("")
    signs = opened + sign + inner + closed + end  # accounts write (5) and 5- for -5
    if signs not in ("", "+", "-", "()"):
        return None
    if (currency or multiplied) and not exponent and unit.lower() in _POWERS:
        exponent = f"e{_POWERS[unit.lower()]}"
        unit = ""
    if currency and unit and not unit.startswith("/"):
        return None
    unit = currency + unit
    factor = -1.0 if signs in ("-", "()") else 1.0
    point = math.nan
    comma = math.nan
    bare = digits.replace(" ", "").replace("'", "")
    if _POINT.fullmatch(digits):
        point = factor * float(bare.replace(",", "") + exponent)
    if _COMMA.fullmatch(digits):
        comma = factor * float(bare.replace(".", "").replace(",", ".") + exponent)
    return None if math.isnan(point) and math.isnan(comma) else Number(point, comma, unit)


def read_bounds(text: str, multiplied: bool = False) -> Number | None:
    """Return the number of a limit (`<0.5`, `3+`), the middle of a range (`10 - 20`), or None."""
    found = _BOUNDS.fullmatch(text)
    ends = [read_number(end, multiplied) for end in found.groups() if end] if found else [None]
    low = ends[0]
    high = ends[-1]
    if not low or not high or low.unit not in ("", high.unit):
        return None
    middle = Number((low.point + high.point) / 2, (low.comma + high.comma) / 2, high.unit)
    return middle if low.point <= high.point or low.comma <= high.comma else None


def has_multipliers(units: Collection[str]) -> bool:
    """Return whether the suffixes of a column multiply, as in `950, 1.2K, 3M`.

    k always multiplies. K or M on every cell is a unit, such as kelvin. m and B prove nothing,
    because m may be metres and B part of a code.
    """
    powers = [unit for unit in units if unit.lower() in _POWERS and unit not in ("m", "b", "B")]
    return "k" in units or (bool(powers) and len(units) > 1)


def plain_unit(unit: str) -> str:
    """Return one form for `Days` and `day`, or `sq. ft.` and `sqft`. A letter keeps its case."""
    if len(unit) < 2 or unit in CURRENCIES:
        return unit
    unit = unit.lower().replace(".", "").replace(" ", "")
    return unit.removesuffix("s") if len(unit) > 2 else unit


def has_unit(number: Number | None, unit: str) -> bool:
    """Return whether a cell is a number in the column's unit.

    A bare number takes that unit, except that 0.5 among percentages may mean 50%.
    """
    if number is None:
        return False
    if not number.unit:
        return unit != "%" or number.point == 0
    return number.unit == unit or plain_unit(number.unit) == plain_unit(unit)


def is_known_unit(unit: str) -> bool:
    """Return whether a suffix is a currency or a common measure, unlike the `nd` of `2nd`."""
    return unit in CURRENCIES or plain_unit(unit).lower() in _MEASURES.split()


def decimal_mark(numbers: Iterable[Number | None]) -> str | None:
    """Return the decimal mark of most of the numbers that have only one reading, or None."""
    votes = sum(math.isnan(number.comma) - math.isnan(number.point) for number in numbers if number)
    if votes == 0:
        return None
    return "." if votes > 0 else ","
