"""Rows that have the shape of data but are none: a repeated header, a row of totals."""

import re
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.numbers import read_number

Columns = Mapping[str, np.ndarray | pd.Categorical]
Where = Callable[..., str]

_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?|summe|gesamt|totale", re.IGNORECASE)
_FEWEST_SUMMED = 5


def check_repeated_header(columns: Columns, where: Where) -> None:
    """As left by joining files. One cell equal to its column's name is not enough."""
    text = {name: cells for name, cells in columns.items() if isinstance(cells, pd.Categorical)}
    hits = [np.asarray(cells == name) for name, cells in text.items() if name in cells.categories]
    needed = max(2, len(columns) // 2 + 1)
    if len(hits) >= needed and (repeats := np.sum(hits, axis=0) >= needed).any():
        cure = "remove it, and any title above it"
        raise SvmError("the header is repeated here", where(int(repeats.argmax())), cure)


def check_totals(columns: Columns, where: Where) -> None:
    """Refuse a last row that says `Total`, or whose numbers are the sums of their columns."""
    count = len(next(iter(columns.values()), ()))
    if count > 2 and (name := _labelled_total(columns) or _summed(columns, count)):
        raise SvmError("this is a row of totals", where(count - 1, name), "remove it")


def _labelled_total(columns: Columns) -> str | None:
    for name, cells in columns.items():
        if isinstance(cells, pd.Categorical) and cells[-1]:
            alone = _TOTAL.fullmatch(cells[-1]) and not (cells.codes[:-1] == cells.codes[-1]).any()
            return name if alone else None
    return None


def _summed(columns: Columns, count: int) -> str | None:
    """The first of two or more columns that end in their sum, if no other contradicts them."""
    sums = []
    for name, cells in columns.items():
        if isinstance(cells, pd.Categorical):
            if (
                not read_number(cells[-1])
                and cells[-1]
                and (cells.codes[:-1] == cells.codes[-1]).any()
            ):
                return None
        elif not np.isnan(cells[-1]):
            above = cells[:-1][np.isfinite(cells[:-1])]
            if not np.isclose(above.sum(), cells[-1], rtol=1e-6, atol=0):
                return None
            if count > _FEWEST_SUMMED and np.count_nonzero(above) > 2 and cells[-1]:
                sums.append(name)
    return sums[0] if len(sums) > 1 else None
