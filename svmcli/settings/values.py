"""The value types that only settings have. The general ones are in `svmcli.values`."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from svmcli.errors import SvmError
from svmcli.settings.expressions import read_definitions
from svmcli.values import (
    NON_NEGATIVE,
    ValueType,
    above_zero,
    choice,
    count,
    is_list,
    number,
    read_names,
    read_text,
    refusal,
    split_list,
)

MIN_MEMORY_BYTES = 2**20
MAX_RANK = 100_000
MAX_MEMBERS = 100
# What `--recipe` takes for the default recipe of release 0.2.0.
CLASSIC = "classic"
# The keys of `--error-cost`: false positive and false negative.
ERROR_NAMES = ("fp", "fn")

_SIZE = re.compile(r"(\d+\.?\d*)\s*(?:([kmgt])i?)?b?", re.IGNORECASE)
_CLASS_WEIGHT_WORDS = ("auto", "balanced", "none")


def _read_path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise refusal(value, "a file name")
    return os.fspath(value)


def _read_verbatim(value: Any) -> str:
    """Return text with its blanks, since a separator may be one."""
    return value if isinstance(value, str) else read_text(value)


def _read_texts(value: Any) -> tuple[str, ...]:
    if isinstance(value, str) and value.startswith('["'):  # JSON, for texts that hold commas
        value = _read_json(value)
    return tuple(map(read_text, split_list(value)))


def _read_numbers(value: Any) -> tuple[float, ...]:
    return tuple(map(number().read, split_list(value)))


def _read_size(value: Any) -> int:
    """Return the bytes of a size such as `500MB`."""
    match = _SIZE.fullmatch(read_text(value)[:40])
    size = 0.0
    if match:
        power = " kmgt".index((match[2] or " ").lower())
        size = float(match[1]) * 1024**power
    if size < MIN_MEMORY_BYTES:
        raise refusal(value, "a size of at least 1MB, such as 500MB or 2GB")
    return int(size)


def _read_named_numbers(value: Any, wanted: str) -> tuple[tuple[str, float], ...]:
    """Return the pairs of `a=2,b=1` or of a mapping, also in JSON. No number may be negative."""
    if isinstance(value, str) and value.startswith('{"'):
        value = _read_json(value)
    if isinstance(value, str) and all("=" in part for part in value.split(",")):
        pairs: Iterable[Any] = (part.rsplit("=", 1) for part in value.split(","))
    elif isinstance(value, Mapping) and value:
        pairs = value.items()
    else:
        raise refusal(value, wanted)
    return tuple((read_text(name), NON_NEGATIVE.read(amount)) for name, amount in pairs)


def _read_class_weight(value: Any) -> str | tuple[tuple[str, float], ...]:
    """Return "auto", "balanced", "none", or pairs of a label and its weight."""
    if value is None:  # in a list of weights to compare
        return "none"
    if isinstance(value, str) and value.strip().casefold() in _CLASS_WEIGHT_WORDS:
        return value.strip().casefold()
    return _read_named_numbers(value, "auto, balanced, none, or weights such as yes=5,no=1")


def _read_error_cost(value: Any) -> tuple[float, float]:
    """Return the costs of a false positive and a false negative. One that is left out is 1."""
    costs = {}
    for name, cost in _read_named_numbers(value, "costs such as fp=1,fn=5"):
        error = choice(*ERROR_NAMES).read(name)
        if error in costs:
            raise SvmError(f"{error} is given twice", cure="keep one")
        costs[error] = above_zero().read(cost)
    return costs.get("fp", 1.0), costs.get("fn", 1.0)


def _read_rank(value: Any) -> int | str | None:
    if isinstance(value, bool):
        return "auto" if value else None
    return count(1, MAX_RANK, ("auto",)).read(value)


def _read_kernel(value: Any) -> str:
    from svmcli.kernels import kernel_name

    return kernel_name(read_text(value))


def _read_metrics(value: Any) -> tuple[str, ...]:
    from svmcli.metrics import find_metric

    return tuple(dict.fromkeys(find_metric(name).name for name in read_names(value)))


def _read_requirements(value: Any) -> tuple[str, ...]:
    from svmcli.metrics import parse_requirement

    return tuple(str(parse_requirement(text)) for text in read_names(value))


def _read_patterns(value: Any) -> tuple[str, ...]:
    """Return column patterns with their commas, since a column's name may hold one."""
    return read_names([value] if isinstance(value, str) else value)


def _read_some_patterns(value: Any) -> tuple[str, ...]:
    patterns = _read_patterns(value)
    if not patterns:
        raise SvmError("needs at least one name")
    return patterns


def _read_recipe(value: Any) -> Any:
    """Return `CLASSIC`, or the unchecked entries of step names with commas or of a JSON list."""
    if not isinstance(value, str):
        return value
    if value.strip().casefold() == CLASSIC:
        return CLASSIC
    if not value.lstrip().startswith("["):
        return list(read_names(value))
    return _read_json(value)


def _read_members(value: Any) -> int | list[Any]:
    """Return a number of members, or the unchecked entries of a list of them."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = _read_json(value)
    if not is_list(value):
        return count(1, MAX_MEMBERS).read(value)
    entries = list(value)
    if not 0 < len(entries) <= MAX_MEMBERS or not all(isinstance(e, Mapping) for e in entries):
        raise SvmError(f"needs one number, or a list of the settings of 1 to {MAX_MEMBERS} SVMs")
    return entries


def _read_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SvmError(f"is not valid JSON ({error})") from None


TEXT = ValueType(_read_verbatim, "TEXT", textual=True)
TEXTS = ValueType(_read_texts, "TEXTS", many=True, textual=True)
NUMBERS = ValueType(_read_numbers, "NUMBERS", many=True)
PATH = ValueType(_read_path, "FILE", textual=True)
LABEL = ValueType(read_text, "LABEL", textual=True)
COLUMN = ValueType(read_text, "COLUMN", textual=True)
COLUMNS = ValueType(_read_patterns, "COLUMNS", many=True, textual=True)
SOME_COLUMNS = ValueType(_read_some_patterns, "COLUMNS", many=True, textual=True)
DEFINITIONS = ValueType(read_definitions, "NAME=EXPRESSION", many=True)
SIZE = ValueType(_read_size, "SIZE")
CLASS_WEIGHT = ValueType(
    _read_class_weight, "auto|balanced|none|A=2,B=1", many=True, choices=_CLASS_WEIGHT_WORDS
)
ERROR_COST = ValueType(_read_error_cost, "fp=A,fn=B", many=True)
RANK = ValueType(_read_rank, "[RANK]", whole=True)
KERNEL = ValueType(_read_kernel, "KERNEL")
METRICS = ValueType(_read_metrics, "METRICS", many=True)
REQUIREMENTS = ValueType(_read_requirements, "RULE", many=True)
RECIPE = ValueType(_read_recipe, "STEPS|classic", choices=(CLASSIC,))
MEMBERS = ValueType(_read_members, "N")
ROWS = choice("all", "train", "holdout")
