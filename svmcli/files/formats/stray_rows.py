"""Refusing rows that have the shape of data but are none: a repeated header, or totals."""

import re
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from svmcli.errors import SvmError

Columns = Mapping[str, np.ndarray | pd.Categorical]
Where = Callable[..., str]

_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?|summe|gesamt|totale", re.IGNORECASE)
_MIN_SUMMED_ROWS = 5  # in a shorter table, the last row may be a sum by chance


def check_repeated_header(columns: Columns, where: Where) -> None:
    """Refuse a row in which most cells equal their column's name, as joining files leaves one."""
    text = {name: cells for name, cells in columns.items() if isinstance(cells, pd.Categorical)}
    hits = [np.asarray(cells == name) for name, cells in text.items() if name in cells.categories]
    needed = max(2, len(columns) // 2 + 1)
    repeats = np.sum(hits, axis=0) >= needed
    if repeats.any():
        cure = "remove it, and any title above it"
        raise SvmError("the header is repeated here", where(int(repeats.argmax())), cure)


def check_labelled_total(columns: Columns, where: Where) -> None:
    """Refuse a last row whose first text is a word such as `Total`, found in no other row."""
    for name, cells in columns.items():
        if isinstance(cells, pd.Categorical) and len(cells) > 2 and cells[-1]:
            if _TOTAL.fullmatch(cells[-1]) and _ends_alone(cells):
                raise _totals_error(where(len(cells) - 1, name))
            return


def check_summed_total(frame: pd.DataFrame, where: Where) -> None:
    """Refuse a last row in which every number, and two at least, is the sum of its column."""
    if len(frame) <= _MIN_SUMMED_ROWS:
        return
    sums = 0
    for _, column in frame.items():
        if pd.isna(column.iloc[-1]):
            continue
        if column.dtype.kind == "f":
            above = column.to_numpy()[:-1]
            last = column.iloc[-1]
            with np.errstate(all="ignore"):
                if not np.isclose(np.nansum(above), last, rtol=1e-6, atol=0):
                    return
            sums += bool(last and np.count_nonzero(np.abs(above) > 0) > 2)
        elif column.dtype.kind == "M" or not _ends_alone(column.array):
            return
    if sums > 1:
        raise _totals_error(where(len(frame) - 1))


def _ends_alone(cells: pd.Categorical) -> bool:
    """Return whether the last cell's text occurs in no other row."""
    return not (cells.codes[:-1] == cells.codes[-1]).any()


def _totals_error(where: str) -> SvmError:
    return SvmError("this is a row of totals", where, "remove it")
