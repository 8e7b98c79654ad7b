"""The value types that only settings have. The general ones are in `svmcli.values`."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from svmcli.errors import SvmError
from svmcli.values import FLAG as FLAG
from svmcli.values import (
    NON_NEGATIVE,
    ValueType,
    choice,
    count,
    read_names,
    read_text,
    refusal,
    split_list,
)
from svmcli.values import share as share

MIN_MEMORY_BYTES = 2**20
MAX_RANK = 100_000
# What `--recipe` takes for the default recipe of release 0.2.0.
CLASSIC = "classic"

_SIZE = re.compile(r"(\d+\.?\d*)\s*(?:([kmgt])i?)?b?", re.IGNORECASE)
_CLASS_WEIGHT_WORDS = ("balanced", "none")


def _read_path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise refusal(value, "a file name")
    return os.fspath(value)


def _read_verbatim(value: Any) -> str:
    """Return text with its blanks, since a separator may be one."""
    return value if isinstance(value, str) else read_text(value)


def _read_texts(value: Any) -> tuple[str, ...]:
    return tuple(map(read_text, split_list(value)))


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
    """Return the pairs of `a=2,b=1` or of a mapping. No number may be negative."""
    if isinstance(value, str) and all("=" in part for part in value.split(",")):
        pairs: Iterable[Any] = (part.rsplit("=", 1) for part in value.split(","))
    elif isinstance(value, Mapping) and value:
        pairs = value.items()
    else:
        raise refusal(value, wanted)
    return tuple((read_text(name), NON_NEGATIVE.read(number)) for name, number in pairs)


def _read_class_weight(value: Any) -> str | tuple[tuple[str, float], ...]:
    """Return "balanced", "none", or pairs of a label and its weight."""
    if value is None:  # in a list of weights to compare
        return "none"
    if isinstance(value, str) and value.strip().casefold() in _CLASS_WEIGHT_WORDS:
        return value.strip().casefold()
    return _read_named_numbers(value, "balanced, none, or weights such as yes=5,no=1")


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
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        raise SvmError(f"is not valid JSON ({error})") from None


TEXT = ValueType(_read_verbatim, "TEXT", textual=True)
TEXTS = ValueType(_read_texts, "TEXTS", many=True, textual=True)
PATH = ValueType(_read_path, "FILE", textual=True)
LABEL = ValueType(read_text, "LABEL", textual=True)
COLUMN = ValueType(read_text, "COLUMN", textual=True)
COLUMNS = ValueType(_read_patterns, "COLUMNS", many=True, textual=True)
SOME_COLUMNS = ValueType(_read_some_patterns, "COLUMNS", many=True, textual=True)
SIZE = ValueType(_read_size, "SIZE")
CLASS_WEIGHT = ValueType(
    _read_class_weight, "balanced|none|A=2,B=1", many=True, choices=_CLASS_WEIGHT_WORDS
)
RANK = ValueType(_read_rank, "[RANK]", whole=True)
KERNEL = ValueType(_read_kernel, "KERNEL")
METRICS = ValueType(_read_metrics, "METRICS", many=True)
REQUIREMENTS = ValueType(_read_requirements, "RULE", many=True)
RECIPE = ValueType(_read_recipe, "STEPS|classic", choices=(CLASSIC,))
ROWS = choice("all", "train", "holdout")
