"""Telling columns that name rows from columns that describe them."""

import re

import numpy as np
import pandas as pd

from svmcli.files.selectors import is_unnamed
from svmcli.files.table import Table

DISTINCT_TEXT = 0.9
DISTINCT_IDS = 0.5
FREE_TEXT_WORDS = 5
FREE_TEXT_LEVELS = 20
ROW_NUMBERS = "row numbers"

_FIRST_ROWS = 100
# With gaps, it takes more rows to tell row numbers from a measurement that happens not to repeat.
_FEWEST_WITH_GAPS = 30
_LATEST_START = 10
_ID = re.compile(r"(.*_)?id", re.IGNORECASE | re.DOTALL)
_WORDED_ID = re.compile(r".*(?:[a-z]I[Dd]|[-. ](?i:id))", re.DOTALL)
_ROW_NAMES = re.compile(r"row[._ ]?names?|__index_level_\d+__", re.IGNORECASE)


def identifiers(table: Table, names: list[str]) -> dict[str, str]:
    """Those of the named columns that look like identifiers, each with the reason."""
    kinds = dict(zip(table.names, table.kinds, strict=True))
    n = len(table)
    dense = [name for name in names if name in table.frame]
    numbers = [name for name in dense if kinds[name] == "number"]
    # Row numbers start with distinct whole numbers; testing that spares sorting other columns.
    first = np.sort(table.frame[:_FIRST_ROWS][numbers].to_numpy(float), axis=0)
    possible = np.isnan(first) | ((first % 1 == 0) & (first >= 0) & (first <= 3 * n))
    likely = possible.all(0) & np.diff(first, axis=0).all(0)
    counting = {name for name, maybe in zip(numbers, likely, strict=True) if maybe and n > 2}
    found = {}
    for name in dense:
        if is_unnamed(name) or _ROW_NAMES.fullmatch(name):
            found[name] = "row names"
        elif _is_named_id(table, name) and _distinct(table.frame[name], DISTINCT_IDS):
            found[name] = "named as one"
        elif kinds[name] == "text" and _distinct(table.frame[name], DISTINCT_TEXT):
            found[name] = "text that is nearly all distinct"
        elif name in counting and _counts_rows(table.frame[name].to_numpy()):
            found[name] = ROW_NUMBERS
    return found


def _is_named_id(table: Table, name: str) -> bool:
    """`Pipe ID` may be an inner diameter, so such a name counts only over whole numbers or text."""
    if not _WORDED_ID.fullmatch(name):
        return _ID.fullmatch(name) is not None
    column = table.frame[name]
    return column.dtype.kind != "f" or not (column.dropna() % 1).any()


def _counts_rows(values: np.ndarray) -> bool:
    """0 or 1 up to n; or what a split or a filter has left of that, where most still follow on."""
    ordered = np.sort(values[~np.isnan(values)])
    steps = np.diff(ordered)
    if len(ordered) <= DISTINCT_TEXT * len(values) or not steps.all() or (ordered % 1).any():
        return False
    if (steps == 1).all():
        return ordered[0] in (0, 1)
    return bool(
        len(ordered) >= _FEWEST_WITH_GAPS
        and 0 <= ordered[0] <= _LATEST_START
        and ordered[-1] <= 3 * len(values)
        and (steps == 1).mean() > 0.4
    )


def _distinct(column: pd.Series, share: float) -> bool:
    different = column.nunique()
    return different > 2 and different > share * column.count()


def is_free_text(column: pd.Series) -> bool:
    """Whether a column holds sentences rather than categories."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return False
    levels = column.array.categories
    sample = levels[:: len(levels) // 200 + 1].tolist()
    words = sum(len(level.split()) for level in sample)
    return len(levels) >= FREE_TEXT_LEVELS and words >= FREE_TEXT_WORDS * len(sample)
