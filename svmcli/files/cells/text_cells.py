"""Columns of text, and their levels that are spelled in several ways, as `yes` and `YES`.

Text is held as categories, so that work is done once for each distinct value.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from svmcli.files.options import Format

MAX_LEVELS = 1000
"""A model keeps no list of spellings for a column with more levels, which holds names or prose."""

MAX_STRAY_SHARE = 0.05
"""A spelling is stray if it has at most this share of the rows of the usual spelling."""

MIN_ROWS_BESIDE_ONE = 5
"""So is a spelling in one row, if the usual spelling has this many."""

_MAX_CACHED_LABELS = 4
_TRUTH_OR_WHOLE = re.compile(r"(true|false)|0*(\d{1,30})(?:\.0+)?", re.IGNORECASE)
# In AA, Aa and aa, or in AaBb, the letter case is the whole meaning.
_GENOTYPE = re.compile(r"(?:([a-z])\1)+")


def labelled(codes: np.ndarray, labels: Sequence[str | None] | pd.Index) -> pd.Categorical:
    """Return the cells `labels[codes]`. Equal labels merge, and None or the code -1 is missing."""
    is_few = len(labels) <= _MAX_CACHED_LABELS
    places, dtype = _cached_categories(tuple(labels)) if is_few else _categories(labels)
    return pd.Categorical.from_codes(places[codes], dtype=dtype, validate=False)


def _categories(labels: Sequence[str | None] | pd.Index) -> tuple[np.ndarray, pd.CategoricalDtype]:
    """Return each label's place among the sorted distinct ones, followed by -1, and their type."""
    places, categories = pd.factorize(pd.Index(labels, dtype="str"), sort=True)
    return np.append(places, -1), pd.CategoricalDtype(categories)


@lru_cache(maxsize=1024)
def _cached_categories(labels: tuple[str | None, ...]) -> tuple[np.ndarray, pd.CategoricalDtype]:
    """Return `_categories` for the labels of a row or two, where pandas' fixed costs dominate."""
    ordered = sorted({label for label in labels if label is not None})
    places = [-1 if label is None else ordered.index(label) for label in (*labels, None)]
    return np.array(places), pd.CategoricalDtype(pd.Index(ordered, dtype="str"))


def as_text(column: pd.Series | np.ndarray) -> pd.Categorical:
    """Return any column as trimmed text, empty where missing, and with 1.0 written as 1."""
    if column.dtype == object:
        # Factorizing would merge True with 1, and cannot hash a list.
        places: dict[str, int] = {}
        pairs = zip(column.tolist(), pd.isna(column).tolist(), strict=True)
        cells = ("" if is_gap else spell(cell) for cell, is_gap in pairs)
        codes = np.array([places.setdefault(cell, len(places)) for cell in cells], np.intp)
        return labelled(codes, list(map(_cleaned, places)))
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = pd.Categorical(column).codes
        values = column.dtype.categories
    else:
        codes, values = pd.factorize(column)
    if values.dtype.kind == "M":
        values = values.astype("str")
    if values.dtype == "str" and values.str.isascii().all():
        labels = values.str.strip()
    else:
        labels = pd.Index([_cleaned(spell(value)) for value in values.tolist()], dtype="str")
    if (codes < 0).any():
        codes = np.where(codes < 0, len(labels), codes.astype(np.intp))
        labels = labels.insert(len(labels), "")
    return labelled(codes, labels)


def _cleaned(text: str) -> str:
    """Return the text trimmed, with composed accents and with plain spaces."""
    return unicodedata.normalize("NFC", text.strip()).replace("\u00a0", " ")


def spell(value: object) -> str:
    """Return a value as text, with a whole number written without its `.0`."""
    if isinstance(value, bytes):  # Impala and Hive write text to Parquet without marking it so
        return value.decode(errors="backslashreplace")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def find_slips(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each level that is a rare spelling of a much commoner one, such as `YES`, to that one."""
    if len(set(map(_word, counts))) == len(counts):
        return {}
    groups: dict[str, list[str]] = {}
    for level in counts:
        groups.setdefault(_word(level), []).append(level)
    slips: dict[str, str] = {}
    for word, group in groups.items():
        if not _GENOTYPE.fullmatch(word):
            usual = max(group, key=counts.__getitem__)
            most = max(MAX_STRAY_SHARE * counts[usual], counts[usual] >= MIN_ROWS_BESIDE_ONE)
            slips |= {level: usual for level in group if counts[level] <= most}
    return slips


def recognizable_levels(levels: Sequence[str], words: bool) -> list[str]:
    """Return the levels that new data may spell in another way.

    These are truth values and whole numbers, which other programs respell on saving, and with
    `words` all levels. There are none if spelling alone tells two of them apart.
    """
    if len(levels) > MAX_LEVELS:
        return []
    found = [level for level in levels if words or _TRUTH_OR_WHOLE.fullmatch(level)]
    return found if len(set(map(_canonical, found))) == len(found) else []


def respelled(texts: list[str], format: Format) -> list[str]:
    """Return each text spelled as the column's format has it."""
    spellings = format.get("spellings", ())
    slips = format.get("slips", {})
    if not slips and (not spellings or set(spellings).issuperset(texts)):
        return texts
    known = {_canonical(level): level for level in spellings}
    return [slips.get(text) or known.get(_canonical(text), text) for text in texts]


def respellings(level: str) -> list[str]:
    """Return the usual other forms of a level, for a reader that can only look them up."""
    plain = _canonical(level)
    if plain.isdigit():
        return [plain, f"{plain}.0"]
    return [plain, plain.upper(), plain.title(), plain.capitalize()]


@lru_cache(maxsize=4096)  # A model's spellings are looked at again for each new row.
def _canonical(text: str) -> str:
    found = _TRUTH_OR_WHOLE.fullmatch(text)
    return (found and found[2]) or _word(text)


def _word(text: str) -> str:
    """Return a text without its letter case, its full-width forms and a final period."""
    return unicodedata.normalize("NFKC", text).lower().removesuffix(".") or text
