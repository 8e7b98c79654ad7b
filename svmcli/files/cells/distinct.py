"""The distinct values of a column, and the rules that tell its kind from them."""

import re
from collections import Counter
from functools import cached_property

import numpy as np
import pandas as pd

from svmcli.files.cells.dates import clock_seconds, date_parts
from svmcli.files.cells.numbers import (
    Number,
    has_multipliers,
    is_known_unit,
    plain_unit,
    read_number,
)
from svmcli.files.options import Format

TEXT_MARKERS = ("NA", "?", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
NUMBER_MARKERS = ("", *TEXT_MARKERS, "None", "-", "--", ".", "\u2013", "\u2014")
_FOLDED_MARKERS = {text.lower() for text in NUMBER_MARKERS} | {"n.a.", "nat", "nil", "missing"}

FEW_LEVELS = 10
"""A column with at most this many recurring values loses nothing by being read as categories."""

# Cells that do not fit a column's kind are mistakes up to this share of the column and this count.
_MAX_STRAY_SHARE = 0.05
_MAX_STRAY_CELLS = 20
# More such cells still leave it a column of measurements if they have this few different texts...
_MAX_STRAY_TEXTS = 4
# ...unless it is a set of codes, such as chromosomes: this few values, with this many cells each.
_MAX_CODES = 30
_MIN_CELLS_PER_CODE = 10

# An unknown word is a unit only if it ends this share of the cells that end in a word.
_MIN_UNIT_SHARE = 0.95
_SAMPLE_CELLS = 200
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_DURATION = re.compile(r"\d+:\d\d")


def is_marker(text: str) -> bool:
    """Return whether a cell means missing in a column of numbers or dates."""
    return text.lower() in _FOLDED_MARKERS


class DistinctValues:
    """The distinct texts of one column, with their counts and their reading as numbers.

    markers: the further texts that mean missing.
    trained: the column's format in training, or an empty one while training.
    """

    def __init__(
        self, name: str, cells: pd.Categorical, markers: list[str], trained: Format
    ) -> None:
        self.name = name
        self.markers = markers
        self.trained = trained
        self.counts = np.bincount(cells.codes, minlength=len(cells.categories))
        if not self.counts.all():
            cells = cells.remove_unused_categories()
            self.counts = self.counts[self.counts > 0]
        self.cells = cells
        self.texts: list[str] = cells.categories.tolist()

    @cached_property
    def missing(self) -> np.ndarray:
        """A mask of the texts that mean missing among numbers or dates."""
        texts = self.cells.categories
        return texts.str.lower().isin(_FOLDED_MARKERS) | texts.isin(self.markers)

    @cached_property
    def multiplied(self) -> bool:
        """Whether suffixes such as k and M multiply the numbers, instead of being units."""
        units = {number.unit for number in self._with_suffixes if number}
        if self.trained:
            return self.trained.get("multiplied", "k" in units and "unit" not in self.trained)
        return has_multipliers(units)

    @cached_property
    def numbers(self) -> list[Number | None]:
        """Each text as a number, or None."""
        if not self.multiplied:
            return self._with_suffixes
        pairs = zip(self.texts, self._with_suffixes, strict=True)
        return [number and read_number(text, multiplied=True) for text, number in pairs]

    @cached_property
    def _with_suffixes(self) -> list[Number | None]:
        return [None if text in self.markers else read_number(text) for text in self.texts]

    def units(self) -> Counter[str]:
        """Count the cells by unit. Bare numbers have the empty one."""
        cells = Counter[str]()
        for number, count in zip(self.numbers, self.counts.tolist(), strict=True):
            if number:
                cells[number.unit] += count
        return cells

    def kind(self) -> tuple[str, list[str]]:
        """Return `number`, `date`, `clock` or `text`.

        For text that is partly numbers or dates, also return the other texts that made it so.
        """
        if obvious := self._obvious_kind():
            return obvious, []
        filled = self.counts[~self.missing].sum()
        quantities = self._quantities()
        if 2 * self.counts[quantities].sum() > filled or not filled:
            return self._kind_despite_strays("number", quantities)
        dates = np.array([date_parts(text) is not None for text in self.texts])
        if 2 * self.counts[dates].sum() > filled:
            return self._kind_despite_strays("date", dates)
        clocks = np.array([clock_seconds(text) is not None for text in self.texts])
        if 2 * self.counts[clocks].sum() > filled and not self._has_few_levels():
            if any(map(_DURATION.match, self._strays(clocks))):  # 31:07 shows minutes and seconds
                return "text", []
            return self._kind_despite_strays("clock", clocks)
        partly_numbers = 5 * self.counts[quantities].sum() > filled
        return "text", self._strays(quantities) if partly_numbers else []

    def _obvious_kind(self) -> str | None:
        """Tell plain dates and plain text from a sample, which spares reading every value."""
        # Steps of the golden ratio line up with no repeating pattern of rows.
        rows = (np.arange(_SAMPLE_CELLS) * _GOLDEN_RATIO % 1 * len(self.cells)).astype(int)
        codes = self.cells.codes[rows].tolist() if len(self.cells) else []
        texts = (self.texts[code] for code in codes)
        sample = [text for text in texts if not is_marker(text) and text not in self.markers]
        if 2 * len(sample) <= _SAMPLE_CELLS:
            return None
        dates = sum(date_parts(text) is not None for text in sample)
        if dates == len(sample):
            return "date"
        others = sum(bool(read_number(text)) or clock_seconds(text) is not None for text in sample)
        return "text" if dates + others < _MAX_STRAY_SHARE * len(sample) else None

    def _kind_despite_strays(self, kind: str, fits: np.ndarray) -> tuple[str, list[str]]:
        """Return `kind` if the other cells are few enough to be mistakes, and else text."""
        strays = self._strays(fits)
        cells = self.counts[~fits & ~self.missing].sum()
        counts = self.counts[~self.missing]
        max_cells = _MAX_STRAY_SHARE * counts.sum()
        few_cells = min(max_cells, _MAX_STRAY_CELLS)
        if len(strays) > _MAX_STRAY_TEXTS and cells > few_cells:
            return "text", strays
        if not strays or cells < 2 * len(strays):
            return kind, []
        if self._has_few_levels() and cells >= few_cells:
            return "text", strays
        are_codes = len(counts) <= min(_MAX_CODES, counts.sum() / _MIN_CELLS_PER_CODE)
        return ("text", strays) if are_codes and cells >= max_cells else (kind, [])

    def _strays(self, fits: np.ndarray) -> list[str]:
        return self.cells.categories[~fits & ~self.missing].tolist()

    def _has_few_levels(self) -> bool:
        counts = self.counts[~self.missing]
        return len(counts) <= FEW_LEVELS and counts.sum() >= 2 * len(counts)

    def _quantities(self) -> np.ndarray:
        """Return a mask of the texts that are numbers, unlike the codes `2nd`, `12A` or `1Fam`.

        An unknown unit must outnumber the bare numbers, have almost no rival, and follow more
        than one or two recurring numbers.
        """
        units = self.units()
        cells = Counter[str]()
        for unit, count in units.items():
            cells[plain_unit(unit)] += count
        texts = Counter(plain_unit(number.unit) for number in self.numbers if number)
        needed = max(cells[""] + 1, _MIN_UNIT_SHARE * (cells.total() - cells[""]))
        common = {
            unit for unit in cells if cells[unit] >= needed and texts[unit] >= min(3, cells[unit])
        }
        real = {
            unit for unit in units if not unit or is_known_unit(unit) or plain_unit(unit) in common
        }
        return np.array([bool(number and number.unit in real) for number in self.numbers], bool)
