"""Levels that are spelled in several ways: `yes` and `YES`, or `01`, `1` and `1.0`."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import pandas as pd

from svmcli.files.cells.text_cells import relabel
from svmcli.files.options import Format

MAX_LEVELS = 1000
"""A model keeps no list of spellings for a column with more levels, which holds names or prose."""

MAX_STRAY_SHARE = 0.05
"""A spelling is stray if it has at most this share of the rows of the usual spelling."""

MIN_ROWS_BESIDE_ONE = 5
"""So is a spelling in one row, if the usual spelling has this many."""

_TRUTH_OR_WHOLE = re.compile(r"(true|false)|0*(\d{1,30})(?:\.0+)?", re.IGNORECASE)
# In AA, Aa and aa, or in AaBb, the letter case is the whole meaning.
_GENOTYPE = re.compile(r"(?:([a-z])\1)+")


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


def respelled(cells: pd.Categorical, format: Format) -> pd.Categorical:
    """Return the cells with each level spelled as the column's format has it."""
    known = {_canonical(level): level for level in format.get("spellings", ())}
    slips = format.get("slips", {})
    if not known and not slips:
        return cells
    texts = cells.categories.tolist()
    return relabel(cells, [slips.get(text) or known.get(_canonical(text), text) for text in texts])


def respellings(level: str) -> list[str]:
    """Return the usual other forms of a level, for a reader that can only look them up."""
    plain = _canonical(level)
    if plain.isdigit():
        return [plain, f"{plain}.0"]
    return [plain, plain.upper(), plain.title(), plain.capitalize()]


def _canonical(text: str) -> str:
    found = _TRUTH_OR_WHOLE.fullmatch(text)
    return (found and found[2]) or _word(text)


def _word(text: str) -> str:
    """Return a text without its letter case, its full-width forms and a final period."""
    return unicodedata.normalize("NFKC", text).lower().removesuffix(".") or text
