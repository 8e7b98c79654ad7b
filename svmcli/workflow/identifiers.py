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
_ID = re.compile(r"(.*_)?id", re.IGNORECASE | re.DOTALL)
_ROW_NAMES = re.compile(r"row[._ ]?names?|__index_level_\d+__", re.IGNORECASE)


def identifiers(table: Table, names: list[str]) -> dict[str, str]:
    """Those of the named columns that look like identifiers, each with the reason."""
    kinds, n = dict(zip(table.names, table.kinds, strict=True)), len(table)
    dense = [name for name in names if name in table.frame]
    numbers = [name for name in dense if kinds[name] == "number"]
    # Row numbers start with distinct whole numbers; testing that spares sorting other columns.
    first = np.sort(table.frame[:_FIRST_ROWS][numbers].to_numpy(float), axis=0)
    likely = ((first % 1 == 0) & (first >= 0) & (first <= n)).all(0) & np.diff(first, axis=0).all(0)
    counting = {name for name, maybe in zip(numbers, likely, strict=True) if maybe and n > 2}
    found = {}
    for name in dense:
        if is_unnamed(name) or _ROW_NAMES.fullmatch(name):
            found[name] = "row names"
        elif _ID.fullmatch(name) and _distinct(table.frame[name], DISTINCT_IDS):
            found[name] = "named as one"
        elif kinds[name] == "text" and _distinct(table.frame[name], DISTINCT_TEXT):
            found[name] = "text that is nearly all distinct"
        elif name in counting and _counts_rows(table.frame[name].to_numpy()):
            found[name] = ROW_NUMBERS
    return found


def _counts_rows(values: np.ndarray) -> bool:
    ordered = np.sort(values)
    return ordered[0] in (0, 1) and bool((np.diff(ordered) == 1).all())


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
