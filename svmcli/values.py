"""Validators for the values that users give: options, step settings and estimator parameters.

Each `ValueType` reads text from the command line, or a value from YAML or Python, and returns one
canonical value. It raises `SvmError` without a place, which only the caller knows.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from svmcli.errors import SvmError, suggestion

# Characters of a refused value that its message repeats.
_MAX_SHOWN_LENGTH = 60


@dataclass(frozen=True)
class ValueType:
    """How a value is read and checked, and how the help describes it.

    read: returns the canonical value, or raises `SvmError`.
    metavar: what stands for the value in the help, such as `NUMBER`.
    many: the value is itself a list, so its option can be repeated.
    textual: a config's `01` or `true` is taken as it is written.
    whole: the value is a whole number, so the steps of a range are rounded.
    choices: the words that it takes, for shell completion.
    wanted: a phrase for the valid values, such as "a number above 0".
    """

    read: Callable[[Any], Any]
    metavar: str
    many: bool = False
    textual: bool = False
    whole: bool = False
    choices: tuple[str, ...] = ()
    wanted: str = ""

    def check(self, value: Any, where: str | None) -> Any:
        """Return the canonical value, or raise an error that names the place `where`."""
        try:
            return self.read(value)
        except SvmError as error:
            raise SvmError(error.what, where, error.cure) from None


def refusal(value: Any, wanted: str) -> SvmError:
    """Return the error for a value that is not what `wanted` describes."""
    if isinstance(value, Mapping):
        shown = "a mapping"
    elif is_list(value):
        shown = "a list"
    else:
        shown = repr(value)[:_MAX_SHOWN_LENGTH]
    return SvmError(f"needs {wanted}, not {shown}")


def is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def split_list(value: Any) -> list[Any]:
    """Return a value's items: text is split at its commas, and a list is taken as it is."""
    if isinstance(value, str):
        return value.split(",")
    return list(value) if is_list(value) else [value]


def read_text(value: Any) -> str:
    """Return one name. Numbers count as names, because YAML reads the column `3` as a number."""
    if not isinstance(value, str | Real):
        raise refusal(value, "one name")
    return str(value).strip()


def read_names(value: Any) -> tuple[str, ...]:
    """Return a list of names. Empty text is refused, since it is likely an unset variable."""
    items = split_list(value)
    names = tuple(name for name in map(read_text, items) if name)
    if items and not names:
        raise SvmError("needs at least one name")
    return names


def _read_flag(value: Any) -> bool:
    word = str(value).casefold()
    if word not in ("true", "yes", "false", "no"):
        raise refusal(value, "true or false")
    return word in ("true", "yes")


def number(
    wanted: str = "a number",
    allowed: Callable[[float], bool] = math.isfinite,
    words: tuple[str, ...] = (),
    whole: bool = False,
) -> ValueType:
    """Return the type of a finite number for which `allowed` holds, or of one of `words`."""
    wanted = " or ".join((wanted, *words))

    def read(value: Any) -> float | str:
        if isinstance(value, str) and value.strip().casefold() in words:
            return value.strip().casefold()
        try:
            found = float(value)
        except (TypeError, ValueError, OverflowError):
            found = math.nan
        valid = math.isfinite(found) and allowed(found) and not isinstance(value, bool)
        if not valid or (whole and not found.is_integer()):
            raise refusal(value, wanted)
        return int(found) if whole else found

    metavar = "|".join(("N" if whole else "NUMBER", *words))
    return ValueType(read, metavar, whole=whole, choices=words, wanted=wanted)


def count(least: int, most: int, words: tuple[str, ...] = ()) -> ValueType:
    """Return the type of a whole number from `least` to `most`, inclusive."""
    wanted = f"a whole number from {least} to {most:,}"
    return number(wanted, lambda x: least <= x <= most, words, whole=True)


def between(least: float, most: float) -> ValueType:
    """Return the type of a number from `least` to `most`, inclusive."""
    return number(f"a number from {least:g} to {most:g}", lambda x: least <= x <= most)


def above_zero(words: tuple[str, ...] = ()) -> ValueType:
    return number("a number above 0", lambda x: x > 0, words)


def share(words: tuple[str, ...] = ()) -> ValueType:
    return number("a number above 0 and below 1", lambda x: 0 < x < 1, words)


def choice(*options: str) -> ValueType:
    """Return the type of one of these lower-case words, typed in any letter case."""

    def read(value: Any) -> str:
        word = read_text(value).casefold()
        if word not in options:
            raise SvmError(f"there is no choice {word!r}", cure=suggestion(word, options))
        return word

    wanted = f"one of {', '.join(options)}"
    return ValueType(read, "|".join(options), choices=options, wanted=wanted)


FLAG = ValueType(_read_flag, "", wanted="true or false")
NAME = ValueType(read_text, "NAME", textual=True, wanted="text")
NAMES = ValueType(read_names, "NAMES", many=True, textual=True, wanted="a list of names")
NON_NEGATIVE = number("a number of 0 or more", lambda x: x >= 0)
UP_TO_ONE = number("a number above 0 and at most 1", lambda x: 0 < x <= 1)
