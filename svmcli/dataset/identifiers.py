"""Telling the columns that name rows or people from the columns that describe them."""

import re

import numpy as np
import pandas as pd

from svmcli.files.selectors import is_unnamed
from svmcli.files.table import Table

# The share of distinct values above which text is an identifier, and so is a column named as one.
DISTINCT_TEXT = 0.9
DISTINCT_IDS = 0.5
# Free text has at least this many words a cell on average, and this many distinct cells.
FREE_TEXT_WORDS = 5
FREE_TEXT_LEVELS = 20
# Fewer rows cannot tell a counter from a sorted measurement, unless it counts 1, 2, 3, ...
MIN_COUNTER_ROWS = 30
# A counter may skip numbers, as it does after a split, but its mean step is at most this.
MAX_COUNTER_STEP = 5

COUNTER = "a counter in the order of the file"

_ID = re.compile(r"(.*_)?id", re.IGNORECASE | re.DOTALL)
_WORDED_ID = re.compile(r".*(?:[a-z]I[Dd]|[-. ](?i:id))|No\.?|[Nn]r\.?|[Rr]ow", re.DOTALL)
_NUMBERED = re.compile(
    r"(?:invoice|receipt|serial)|(?:invoice|receipt|serial|order|ticket|record|account|booking"
    r"|transaction|reference|ref|case|policy|claim|row)[-_. ]*(?:id|no|nr|num|number|#)\.?",
    re.IGNORECASE,
)
_PERSON = re.compile(
    r"(?P<prefix>.*[-_. ])?(?:patient|pat|subject|subj|participant|person|customer|cust|client|user"
    r"|member|student|pupil|employee|worker|respondent|speaker|author|writer|donor|individual"
    r"|volunteer|player|athlete|driver|child|animal|mouse|household|family)"
    r"[-_. ]*(?P<suffix>id|uuid|key|ref|no|nr|num|number|code|name|#)?"
    r"|id|pid|uid|mrn|ssn|e-?mail|(?:full[-_. ]?)?name",
    re.IGNORECASE | re.DOTALL,
)
_ROW_NAMES = re.compile(r"row[._ ]?names?|__index_level_\d+__", re.IGNORECASE)
# A column that counts under such a name measures time.
_TIME = re.compile(
    r"^t$|(?:^|[-_. ])(?:year|age|time|season|period|quarter|month|week|day)s?"
    r"(?:$|[-_. ]|(?-i:[A-Z][a-z]))",
    re.IGNORECASE,
)


def identifiers(table: Table, names: list[str]) -> dict[str, str]:
    """Return those of the named columns that look like identifiers, each with the reason."""
    kinds = dict(zip(table.names, table.kinds, strict=True))
    dense = [name for name in names if name in table.frame]
    counters = _counters(table, [name for name in dense if kinds[name] == "number"])
    found = {}
    for name in dense:
        if is_unnamed(name) or _ROW_NAMES.fullmatch(name):
            found[name] = "row names"
        elif _is_named_identifier(table, name):
            found[name] = "named as one"
        elif kinds[name] == "text" and _is_distinct(table.frame[name], DISTINCT_TEXT):
            found[name] = "text that is nearly all distinct"
        elif name in counters:
            found[name] = COUNTER
    return found


def _is_named_identifier(table: Table, name: str) -> bool:
    """Return whether the column is named like `shop_id` or `invoice_no`, and is no category.

    `Pipe ID` may be an inner diameter, so such a name counts only over whole numbers or text. An
    invoice number may repeat on each line of the invoice.
    """
    is_numbered = _NUMBERED.fullmatch(name) is not None
    if is_numbered or _WORDED_ID.fullmatch(name):
        if not _holds_codes(table.frame[name]):
            return False
    elif not _ID.fullmatch(name):
        return False
    column = table.frame[name]
    return _is_distinct(column, DISTINCT_IDS) or (
        is_numbered and column.nunique() >= MIN_COUNTER_ROWS
    )


def names_people(table: Table, name: str) -> bool:
    """Return whether the column is called `id`, `patient`, `subject_id`, `CustomerNo` or so.

    Numbers under a name such as `cost_per_patient` are a measurement.
    """
    found = _PERSON.fullmatch(name)
    if found is None:
        return False
    column = table.frame[name]
    if found["prefix"] and not found["suffix"]:
        return column.dtype.kind == "O"
    return _holds_codes(column)


def _holds_codes(column: pd.Series) -> bool:
    if column.dtype.kind == "f":
        return not (column.dropna() % 1).any()
    return column.dtype.kind == "O"


def _counters(table: Table, numbers: list[str]) -> set[str]:
    """Return the columns of whole numbers that rise, or fall, in small steps down the file."""
    if len(table) <= 2:
        return set()
    # The first rows rule out nearly all columns at once.
    first_steps = np.diff(table.frame[:MIN_COUNTER_ROWS][numbers].to_numpy(float), axis=0)
    is_ordered = (first_steps >= 1).all(axis=0) | (first_steps <= -1).all(axis=0)
    ordered = [numbers[place] for place in np.flatnonzero(is_ordered)]
    return {
        name
        for name in ordered
        if not _TIME.search(name) and _is_counter(table.frame[name].to_numpy())
    }


def _is_counter(values: np.ndarray) -> bool:
    rising = values if values[0] < values[-1] else values[::-1]
    steps = np.diff(rising)
    if (rising % 1).any() or not (steps > 0).all():
        return False
    if len(values) < MIN_COUNTER_ROWS:
        return rising[0] in (0, 1) and steps.max() == 1
    return bool(steps.min() == 1 and steps.mean() <= MAX_COUNTER_STEP)


def _is_distinct(column: pd.Series, share: float) -> bool:
    distinct = column.nunique()
    return distinct > 2 and distinct > share * column.count()


def is_free_text(column: pd.Series) -> bool:
    """Return whether a column holds sentences rather than categories."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return False
    levels = column.array.categories
    sample = levels[:: len(levels) // 200 + 1].tolist()
    words = sum(len(level.split()) for level in sample)
    return len(levels) >= FREE_TEXT_LEVELS and words >= FREE_TEXT_WORDS * len(sample)
