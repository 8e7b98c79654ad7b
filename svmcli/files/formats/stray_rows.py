"""Finding rows that have the shape of data but are none: headers and totals."""

import re
from itertools import takewhile

import numpy as np
import pandas as pd

from svmcli.files.cells.columns import Cells
from svmcli.files.cells.distinct import is_marker, is_value
from svmcli.files.cells.numbers import read_bounds

_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?|summe|gesamt|totale", re.IGNORECASE)
_MIN_SUMMED_ROWS = 5  # in a shorter table, the last row may be a sum by chance
_MAX_HEADER_ROWS = 5
_MIN_CELLS_PER_LEVEL = 10


def count_header_rows(columns: Cells, predicting: bool) -> int:
    """Return how many of the first rows look like further headers, such as units or questions.

    In new rows, a single unusual word is likelier to be a rare category, so two are needed.
    """
    rows = range(min(_MAX_HEADER_ROWS, *(len(cells) - 1 for cells in columns.values())))
    headings = (_count_headings(columns, row) > (predicting and not row) for row in rows)
    return len(list(takewhile(bool, headings)))


def _count_headings(columns: Cells, row: int) -> int:
    """Count the words of a row that stand above numbers, dates or a few recurring levels.

    The count is 0 if the row has a number or a date, or a word that recurs in its column.
    """
    count = 0
    for cells in columns.values():
        if isinstance(cells, np.ndarray):
            if not np.isnan(cells[row]):
                return 0
        elif not is_marker(text := cells[row]):
            sizes = np.bincount(cells.codes)
            if is_value(text) or read_bounds(text) or sizes[cells.codes[row]] > 1:
                return 0
            below = [cell for cell in cells[row + 1 : row + 20] if not is_marker(cell)]
            later = sizes[cells.codes[_MAX_HEADER_ROWS:]]
            has_levels = len(later) >= _MIN_CELLS_PER_LEVEL * len(sizes) and later.min() > 1
            count += bool(below) and (has_levels or 2 * sum(map(is_value, below)) > len(below))
    return count


def repeated_headers(columns: Cells) -> np.ndarray:
    """Return the rows in which most cells equal their column's name, as in joined files."""
    text = {name: cells for name, cells in columns.items() if isinstance(cells, pd.Categorical)}
    hits = [np.asarray(cells == name) for name, cells in text.items() if name in cells.categories]
    return np.flatnonzero(np.sum(hits, axis=0) >= max(2, len(columns) // 2 + 1))


def has_totals_label(columns: Cells) -> bool:
    """Return whether the last row's first text is a word such as `Total`, found in no other row."""
    texts = (cells for cells in columns.values() if isinstance(cells, pd.Categorical))
    cells = next((cells for cells in texts if len(cells) > 2 and cells[-1]), None)
    return cells is not None and bool(_TOTAL.fullmatch(cells[-1])) and cells[-1] not in cells[:-1]


def ends_in_sums(frame: pd.DataFrame) -> bool:
    """Return whether every number of the last row, and two at least, is the sum of its column."""
    sums = 0
    for _, column in frame.items() if len(frame) > _MIN_SUMMED_ROWS else ():
        above = column.array[:-1]
        last = column.iloc[-1]
        if column.dtype.kind == "f" and not np.isnan(last):
            with np.errstate(all="ignore"):
                if not np.isclose(np.nansum(above), last, rtol=1e-6, atol=0):
                    return False
            sums += bool(last and np.count_nonzero(np.abs(above) > 0) > 2)
        elif not pd.isna(last) and (column.dtype.kind == "M" or last in above):
            return False
    return sums > 1
