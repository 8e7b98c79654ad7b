"""A column's distinct values, and the ways of writing that a value is missing."""

from collections import Counter
from itertools import compress

import numpy as np
import pandas as pd

from svmcli.files.cells.numbers import Number, is_known_unit, plain_unit, read_number
from svmcli.files.options import Format

TEXT_MARKERS = ("NA", "?", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
NUMBER_MARKERS = ("", *TEXT_MARKERS, "None", "-", "--", ".", "\u2013", "\u2014")
_FOLDED_MARKERS = {text.lower() for text in NUMBER_MARKERS} | {"n.a.", "nat", "nil", "missing"}
_MAX_CODES = 10
_SHARE_OF_ONE_UNIT = 0.95
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def is_marker(text: str) -> bool:
    """Whether a cell means missing in a column of numbers or dates."""
    return text.lower() in _FOLDED_MARKERS


class Distinct:
    """One column's distinct texts, how often each occurs, and their reading as numbers."""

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
        self._numbers: list[Number | None] | None = None

    def is_missing(self, text: str) -> bool:
        return is_marker(text) or text in self.markers

    def sample(self, size: int) -> list[str]:
        """The filled cells among `size` rows, at steps that no repeating pattern lines up with."""
        rows = (np.arange(size) * _GOLDEN_RATIO % 1 * len(self.cells)).astype(int)
        codes = self.cells.codes[rows].tolist() if len(self.cells) else []
        return [self.texts[code] for code in codes if not self.is_missing(self.texts[code])]

    def missing(self) -> np.ndarray:
        texts = self.cells.categories
        return texts.str.lower().isin(_FOLDED_MARKERS) | texts.isin(self.markers)

    def numbers(self) -> list[Number | None]:
        if self._numbers is None:
            self._numbers = [
                None if text in self.markers else read_number(text) for text in self.texts
            ]
        return self._numbers

    def units(self) -> dict[str, int]:
        """Rows by unit; bare numbers are under the empty one."""
        rows: dict[str, int] = {}
        for one, count in zip(self.numbers(), self.counts.tolist(), strict=True):
            if one:
                rows[one.unit] = rows.get(one.unit, 0) + count
        return rows

    def quantities(self) -> list[bool]:
        """Which texts are numbers, unlike the codes `1st, 2nd` or `12A, 12B`.

        A unit must be a known one, or outnumber the bare numbers and have almost no rival.
        """
        units = self.units()
        rows = Counter[str]()
        for unit, count in units.items():
            rows[plain_unit(unit)] += count
        least = max(rows[""] + 1, _SHARE_OF_ONE_UNIT * (rows.total() - rows[""]))
        real = {u for u in units if not u or is_known_unit(u) or rows[plain_unit(u)] >= least}
        return [one is not None and one.unit in real for one in self.numbers()]

    def bare_values(self) -> np.ndarray:
        return np.array([one.point for one in self.numbers() if one and not one.unit])

    def words_among_codes(self) -> list[str]:
        """The other levels of a column such as `0, 1, 2, 3+`, if too common to be slips."""
        if len(self.texts) > 2 * _MAX_CODES:
            return []
        filled = ~self.missing()
        codes = np.array([text.lstrip("+-").isdigit() for text in self.texts], bool)
        words = filled & ~codes
        numbers = list(compress(self.numbers(), words))
        counts = self.counts[words]
        if (
            filled.sum() > _MAX_CODES
            or not codes.any()
            or any(one and (not one.unit or is_known_unit(one.unit)) for one in numbers)
            or (counts < 2).any()
            or 20 * counts.sum() < self.counts[filled].sum()
        ):
            return []
        return list(compress(self.texts, words))
