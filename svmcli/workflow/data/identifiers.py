"""Telling the columns that name rows from the columns that describe them."""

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
# Only columns whose first rows are distinct whole numbers are examined, which spares most a sort.
SCREENED_ROWS = 100
# Fewer rows cannot tell a counter from a measurement that happens not to repeat.
MIN_COUNTER_ROWS = 30
# Even steps of more than 1 are the settings of an experiment, unless there are this many rows.
MIN_STEPPED_ROWS = 100
# A measurement would repeat by chance. A counter has at most one in this many of those repeats.
MIN_MISSING_REPEATS = 8

COUNTER = "a counter"

_ID = re.compile(r"(.*_)?id", re.IGNORECASE | re.DOTALL)
_WORDED_ID = re.compile(r".*(?:[a-z]I[Dd]|[-. ](?i:id))", re.DOTALL)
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
    r"|pid|uid|mrn|ssn|e-?mail|(?:full[-_. ]?)?name",
    re.IGNORECASE | re.DOTALL,
)
_ROW_NAMES = re.compile(r"row[._ ]?names?|__index_level_\d+__", re.IGNORECASE)
_MEASUREMENT = re.compile(r"(?:^|[-_. ])(?:year|age)(?:$|[-_. ])", re.IGNORECASE)


def identifiers(table: Table, names: list[str]) -> dict[str, str]:
    """Return those of the named columns that look like identifiers, each with the reason."""
    kinds = dict(zip(table.names, table.kinds, strict=True))
    dense = [name for name in names if name in table.frame]
    possible_counters = _possible_counters(table, [n for n in dense if kinds[n] == "number"])
    found = {}
    for name in dense:
        if is_unnamed(name) or _ROW_NAMES.fullmatch(name):
            found[name] = "row names"
        elif is_named_identifier(table, name) and _has_many_values(table.frame[name], name):
            found[name] = "named as one"
        elif kinds[name] == "text" and _is_distinct(table.frame[name], DISTINCT_TEXT):
            found[name] = "text that is nearly all distinct"
        elif name in possible_counters and _is_counter(table.frame[name].to_numpy()):
            found[name] = COUNTER
    return found


def is_named_identifier(table: Table, name: str) -> bool:
    """Return whether the column is called `id`, `shop_id`, `CustomerID`, `invoice_no` or so.

    `Pipe ID` may be an inner diameter, so such a name counts only over whole numbers or text.
    """
    if _WORDED_ID.fullmatch(name) or _NUMBERED.fullmatch(name):
        return _holds_codes(table.frame[name])
    return _ID.fullmatch(name) is not None


def names_people(table: Table, name: str) -> bool:
    """Return whether the column is called `patient`, `subject_id`, `CustomerNo` or so.

    Numbers under a name such as `cost_per_patient` are a measurement.
    """
    found = _PERSON.fullmatch(name)
    if found is None:
        return False
    column = table.frame[name]
    if found["prefix"] and not found["suffix"]:
        return column.dtype.kind == "O"
    return _holds_codes(column)


def _has_many_values(column: pd.Series, name: str) -> bool:
    """Return whether a named identifier is no category. An invoice number may repeat by line."""
    if _NUMBERED.fullmatch(name) and column.nunique() >= MIN_COUNTER_ROWS:
        return True
    return _is_distinct(column, DISTINCT_IDS)


def _holds_codes(column: pd.Series) -> bool:
    if column.dtype.kind == "f":
        return not (column.dropna() % 1).any()
    return column.dtype.kind == "O"


def _possible_counters(table: Table, numbers: list[str]) -> set[str]:
    """Return the columns whose first rows may be a counter's, testing all columns at once."""
    n = len(table)
    if n <= 2:
        return set()
    first = table.frame[:SCREENED_ROWS][numbers].to_numpy(float)
    whole = (np.isnan(first) | (np.rint(first) == first)).all(axis=0)
    steps = np.diff(np.sort(first, axis=0), axis=0)
    distinct = (steps == 0).mean(axis=0) < 1 - DISTINCT_TEXT
    changes = np.diff(first, axis=0)
    in_order = ~((changes < 0).any(axis=0) & (changes > 0).any(axis=0))
    # `_is_counter` accepts a median step of n / 23 at most, and a sample's steps are longer.
    longest_step = max(n / MIN_MISSING_REPEATS, 2) * n / len(first)
    dense = (steps > longest_step).mean(axis=0) < 0.5
    possible = whole & distinct & (in_order | dense)
    return {
        name
        for name, is_possible in zip(numbers, possible, strict=True)
        if is_possible and not _MEASUREMENT.search(name)
    }


def _is_counter(values: np.ndarray) -> bool:
    """Return whether whole numbers were issued one after another, not measured."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) <= DISTINCT_TEXT * len(values) or (distinct % 1).any():
        return False
    steps = np.diff(distinct)
    if distinct[0] in (0, 1) and (steps == 1).all() and len(distinct) == len(known):
        return True
    if len(distinct) < MIN_COUNTER_ROWS:
        return False
    if steps.min() == steps.max():
        return bool(steps[0] == 1 or len(distinct) >= MIN_STEPPED_ROWS)
    # Random values have a mean step of 1.44 medians, and a repeat every two mean steps.
    expected_repeats = len(known) / (2 * 1.44 * np.median(steps))
    repeats = len(known) - len(distinct)
    if expected_repeats >= MIN_MISSING_REPEATS * (repeats + 1):
        return True
    return _rises_steadily(known if known[0] < known[-1] else known[::-1])


def _rises_steadily(values: np.ndarray) -> bool:
    """Return whether numbers rise evenly from the first row to the last, as issued ones do.

    A sorted measurement may do so too. So they must also be long numbers that rise by a tenth at
    most, or have steps more alike than those of sorted random values, whose spread is their mean.
    """
    steps = np.diff(values)
    if not (steps > 0).all():
        return False
    rise = values[-1] - values[0]
    spread = (steps / steps.mean()).std()
    is_regular = len(values) >= MIN_STEPPED_ROWS and spread < 1 - 3 / np.sqrt(len(steps))
    if rise > values[0] / 10 and not is_regular:
        return False
    even = np.linspace(values[0], values[-1], len(values))
    return bool(np.abs(values - even).max() < rise / 10)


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
