"""Categories that other programs respell on saving: `true` as `TRUE`, `01` as `1` or `1.0`."""

import re
from collections.abc import Sequence

import pandas as pd

from svmcli.files.cells.text_cells import relabel

MAX_LEVELS = 1000
_RESPELLED = re.compile(r"(true|false)|0*(\d{1,30})(?:\.0+)?", re.IGNORECASE)


def _plain(text: str) -> str:
    found = _RESPELLED.fullmatch(text)
    return (found[1] or found[2]).lower() if found else text


def open_to_respelling(levels: Sequence[str]) -> list[str]:
    """The truth values and whole numbers, unless their spelling is what tells two levels apart."""
    found = list(filter(_RESPELLED.fullmatch, levels)) if len(levels) <= MAX_LEVELS else []
    return found if len(set(map(_plain, found))) == len(found) else []


def respelled(cells: pd.Categorical, spellings: Sequence[str]) -> pd.Categorical:
    """New cells, spelled as those levels were in training."""
    if not spellings:
        return cells
    known = {_plain(text): text for text in spellings}
    return relabel(cells, [known.get(_plain(text), text) for text in cells.categories.tolist()])


def respellings(level: str) -> list[str]:
    """The usual other forms of a level, for a reader that can only look them up."""
    plain = _plain(level)
    return [plain, f"{plain}.0"] if plain.isdigit() else [plain, plain.upper(), plain.title()]
