"""The distinct values of a column, and the rules that tell its kind from them."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from svmcli.files.cells.dates import clock_seconds, date_parts
from svmcli.files.cells.numbers import (
    CURRENCIES,
    Number,
    has_multipliers,
    is_known_unit,
    plain_unit,
    read_bounds,
    read_number,
)
from svmcli.files.options import Format

TEXT_MARKERS = ("NA", "?", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
NUMBER_MARKERS = ("", *TEXT_MARKERS, "None", "-", "--", ".", "..", "...", "\u2013", "\u2014")
_FOLDED_MARKERS = {text.lower() for text in NUMBER_MARKERS} | {"n.a.", "nat", "nil", "missing"}

MAX_SLIPS = 4
"""Up to this many cells that do not fit their column are taken for mistakes."""

# Cells that do not fit a column are rare below this share of it and this count.
_RARE_SHARE = 0.05
_RARE_CELLS = 20
# So few recurring levels lose nothing by being categories. Codes, such as chromosomes, have more.
_FEW_LEVELS = 10
_FEW_CODES = 30
# An unknown word is a unit only if it ends this share of the cells that end in a word.
_MIN_UNIT_SHARE = 0.95
_SAMPLE_CELLS = 200
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_CODE = re.compile(r"(?=.*[A-Za-z,]).*\d")  # digits with letters or commas
_DURATION = re.compile(r"\d+:\d\d")


def is_marker(text: str) -> bool:
    """Return whether a cell means missing in a column of numbers or dates."""
    return text.lower() in _FOLDED_MARKERS


def is_value(cell: str) -> bool:
    """Return whether a cell is a number or a date, and not a name such as `2024 Sales`."""
    number = read_number(cell.strip())
    if number:
        return not number.unit or is_known_unit(number.unit)
    return date_parts(cell.strip()) is not None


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

    def unit(self) -> str:
        """Return the commonest unit. Bare numbers may outnumber it only if it is a currency."""
        if "unit" in self.trained:
            return self.trained["unit"]
        units = [unit for unit, _ in self.units().most_common()]
        if units and units[0] and not self.trained:
            return units[0]
        if currencies := [unit for unit in units if unit in CURRENCIES]:
            return currencies[0]
        if "%" not in units or self.trained:
            return ""
        bare = [number.point for number in self.numbers if number and not number.unit]
        return "" if any(bare) else "%"

    def count(self, mask: np.ndarray) -> int:
        """Return the number of filled cells whose text is marked."""
        return int(self.counts[mask & ~self.missing].sum())

    def matching(self, test: Callable[[str], object]) -> np.ndarray:
        """Return a mask of the texts that pass a test."""
        return np.array([bool(test(text)) for text in self.texts], bool)

    def others(self, fits: np.ndarray) -> list[str]:
        """Return the filled texts that are not marked."""
        return self.cells.categories[~fits & ~self.missing].tolist()

    def kind(self) -> tuple[str, list[str]]:
        """Return `number`, `date`, `clock` or `text`.

        For text that is partly numbers or dates, also return the other texts that made it so.
        """
        if obvious := self._obvious_kind():
            return obvious, []
        filled = self.count(~self.missing)
        numbers = self.quantities
        # Most cells of a laboratory's column may be below a limit, and the rest measurements.
        measured = numbers.sum() > max(_FEW_CODES, (~numbers).sum())
        if 2 * self.count(numbers) > filled or measured or not filled:
            return self._kind_or_text("number", numbers)
        dates = self.matching(date_parts)
        if 2 * self.count(dates) > filled:
            return self._kind_or_text("date", dates)
        clocks = self.matching(lambda text: clock_seconds(text) is not None)
        is_duration = any(map(_DURATION.match, self.others(clocks)))  # 31:07 is in minutes
        if 2 * self.count(clocks) > filled and not (is_duration or self._has_levels(_FEW_LEVELS)):
            return self._kind_or_text("clock", clocks)
        return "text", self.others(numbers) if 5 * self.count(numbers) > filled else []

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
        return "text" if dates + others < _RARE_SHARE * len(sample) else None

    def _kind_or_text(self, kind: str, fits: np.ndarray) -> tuple[str, list[str]]:
        """Return `kind`, unless the cells that do not fit it show a column of categories.

        Those cells must not be rare. They must recur among few levels, or be varied codes.
        """
        others = self.others(fits)
        cells = self.count(~fits)
        filled = self.count(~self.missing)
        if not others or cells < min(_RARE_CELLS, _RARE_SHARE * filled):
            return kind, []
        words = [text for text in others if not read_bounds(text)]
        codes = [text for text in words if kind != "number" or _CODE.match(text)]
        most = min(_FEW_CODES, max(_FEW_LEVELS, filled // 10)) if words else _FEW_LEVELS
        are_levels = cells >= 2 * len(others) and self._has_levels(most)
        are_codes = len(codes) > max(MAX_SLIPS, len(others) / 2)
        return ("text", others) if are_levels or are_codes else (kind, [])

    def _has_levels(self, most: int) -> bool:
        """Return whether the column has at most so many texts, which recur."""
        counts = self.counts[~self.missing]
        return len(counts) <= most and counts.sum() >= 2 * len(counts)

    @cached_property
    def quantities(self) -> np.ndarray:
        """A mask of the texts that are numbers, unlike the codes `2nd`, `12A` or `1Fam`.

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
