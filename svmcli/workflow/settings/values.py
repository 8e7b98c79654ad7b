"""The kinds of value that a setting can hold.

Each reader takes text from the command line, or a value from YAML or Python, and returns one
canonical value. It raises `SvmError` without a place, which the caller knows.
"""

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from svmcli.errors import SvmError, suggestion

MIN_MEMORY = 2**20
_SIZE = re.compile(r"(\d+\.?\d*)\s*(?:([kmgt])i?)?b?", re.IGNORECASE)


@dataclass(frozen=True)
class ValueType:
    """How a value is read, and what stands for it in the help.

    many: the value is itself a list, so the option can be repeated.
    textual: a config's `01` or `true` is taken as it is written.
    """

    read: Callable[[Any], Any]
    metavar: str
    many: bool = False
    textual: bool = False
    whole: bool = False
    choices: tuple[str, ...] = ()


def refusal(value: Any, wanted: str) -> SvmError:
    shown = "a mapping" if isinstance(value, Mapping) else "a list" if is_list(value) else None
    return SvmError(f"needs {wanted}, not {shown or repr(value)[:60]}")


def read_text(value: Any) -> str:
    if not isinstance(value, str | Real):
        raise refusal(value, "one name")
    return str(value).strip()


def _read_path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise refusal(value, "a file name")
    return os.fspath(value)


def _read_verbatim(value: Any) -> str:
    return value if isinstance(value, str) else read_text(value)


def _read_flag(value: Any) -> bool:
    word = str(value).casefold()
    if word not in ("true", "yes", "false", "no"):
        raise refusal(value, "true or false")
    return word in ("true", "yes")


def split_list(value: Any) -> list[Any]:
    """Text is split at its commas; a list is taken as it is."""
    if isinstance(value, str):
        return value.split(",")
    return list(value) if is_list(value) else [value]


def is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _read_names(value: Any) -> tuple[str, ...]:
    """An empty list names nothing; empty text is more likely a variable that was never set."""
    items = split_list(value)
    names = tuple(name for name in map(read_text, items) if name)
    if items and not names:
        raise SvmError("needs at least one name")
    return names


def number(
    wanted: str = "a number",
    allowed: Callable[[float], bool] = math.isfinite,
    words: tuple[str, ...] = (),
    whole: bool = False,
) -> ValueType:
    """A finite number for which `allowed` holds, or one of `words`."""

    def read(value: Any) -> float | str:
        if isinstance(value, str) and value.strip().casefold() in words:
            return value.strip().casefold()
        try:
            found = float(value)
        except (TypeError, ValueError, OverflowError):
            found = math.nan
        sound = math.isfinite(found) and allowed(found) and not isinstance(value, bool)
        if not sound or (whole and not found.is_integer()):
            raise refusal(value, " or ".join((wanted, *words)))
        return int(found) if whole else found

    return ValueType(
        read, "|".join(("N" if whole else "NUMBER", *words)), whole=whole, choices=words
    )


def count(least: int, most: int, words: tuple[str, ...] = ()) -> ValueType:
    wanted = f"a whole number from {least} to {most:,}"
    return number(wanted, lambda x: least <= x <= most, words, whole=True)


def above_zero(words: tuple[str, ...] = ()) -> ValueType:
    return number("a number above 0", lambda x: x > 0, words)


def share(words: tuple[str, ...] = ()) -> ValueType:
    return number("a number above 0 and below 1", lambda x: 0 < x < 1, words)


def choice(*options: str) -> ValueType:
    def read(value: Any) -> str:
        word = read_text(value).casefold()
        if word not in options:
            raise SvmError(f"there is no choice {word!r}", cure=suggestion(word, options))
        return word

    return ValueType(read, "|".join(options), choices=options)


def _read_size(value: Any) -> int:
    match = _SIZE.fullmatch(read_text(value)[:40])
    size = float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()) if match else 0
    if size < MIN_MEMORY:
        raise refusal(value, "a size of at least 1MB, such as 500MB or 2GB")
    return int(size)


def _read_class_weight(value: Any) -> str | tuple[tuple[str, float], ...] | None:
    if value is None:
        return None
    if isinstance(value, str) and value.strip().casefold() in ("balanced", "none"):
        return "balanced" if value.strip().casefold() == "balanced" else None
    if isinstance(value, str) and all("=" in part for part in value.split(",")):
        pairs: Iterable[Any] = (part.rsplit("=", 1) for part in value.split(","))
    elif isinstance(value, Mapping) and value:
        pairs = value.items()
    else:
        raise refusal(value, "balanced, or weights such as yes=5,no=1")
    return tuple((read_text(label), NON_NEGATIVE.read(weight)) for label, weight in pairs)


def _read_rank(value: Any) -> int | str | None:
    if isinstance(value, bool):
        return "auto" if value else None
    return count(1, 100_000, ("auto",)).read(value)


def _read_kernel(value: Any) -> str:
    from svmcli.kernels import kernel_name

    return kernel_name(read_text(value))


def _read_metrics(value: Any) -> tuple[str, ...]:
    from svmcli.metrics import find_metric

    return tuple(dict.fromkeys(find_metric(name).name for name in _read_names(value)))


def _read_requirements(value: Any) -> tuple[str, ...]:
    from svmcli.metrics import parse_requirement

    return tuple(str(parse_requirement(text)) for text in _read_names(value))


def _read_patterns(value: Any) -> tuple[str, ...]:
    """Commas stay, since only the table can tell those inside a column's name."""
    return _read_names([value] if isinstance(value, str) else value)


def _read_some_patterns(value: Any) -> tuple[str, ...]:
    if patterns := _read_patterns(value):
        return patterns
    raise SvmError("needs at least one name")


def _read_entries(value: Any) -> Any:
    """An option gives a recipe as step names with commas between, or as a JSON list."""
    if not isinstance(value, str):
        return value
    if not value.lstrip().startswith("["):
        return list(_read_names(value))
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        raise SvmError(f"is not valid JSON ({error})") from None


NON_NEGATIVE = number("a number of 0 or more", lambda x: x >= 0)
UP_TO_ONE = number("a number above 0 and at most 1", lambda x: 0 < x <= 1)
FLAG = ValueType(_read_flag, "")
TEXT = ValueType(_read_verbatim, "TEXT", textual=True)
TEXTS = ValueType(
    lambda value: tuple(map(read_text, split_list(value))), "TEXTS", many=True, textual=True
)
PATH = ValueType(_read_path, "FILE", textual=True)
LABEL = ValueType(read_text, "LABEL", textual=True)
COLUMN = ValueType(read_text, "COLUMN", textual=True)
COLUMNS = ValueType(_read_patterns, "COLUMNS", many=True, textual=True)
SOME_COLUMNS = ValueType(_read_some_patterns, "COLUMNS", many=True, textual=True)
SIZE = ValueType(_read_size, "SIZE")
CLASS_WEIGHT = ValueType(_read_class_weight, "balanced|A=2,B=1", many=True, choices=("balanced",))
RANK = ValueType(_read_rank, "[RANK]", whole=True)
KERNEL = ValueType(_read_kernel, "KERNEL")
METRICS = ValueType(_read_metrics, "METRICS", many=True)
REQUIREMENTS = ValueType(_read_requirements, "RULE", many=True)
RECIPE = ValueType(_read_entries, "STEPS")
ROWS = choice("all", "train", "holdout")
