"""Converting columns of cells to numbers, dates or categories.

Every rule looks only at a column's distinct values. What it decides is kept as a `Format`, which
takes the place of those decisions when a model reads new rows.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed
from svmcli.files.cells.dates import date_parts, read_clocks, read_dates, read_plain_dates
from svmcli.files.cells.distinct import TEXT_MARKERS, DistinctValues, is_marker
from svmcli.files.cells.numbers import CURRENCIES, Number, decimal_mark, plain_unit, read_number
from svmcli.files.cells.spellings import MAX_LEVELS, find_slips, recognizable_levels, respelled
from svmcli.files.cells.text_cells import relabel
from svmcli.files.options import Format, Hints, ReadOptions
from svmcli.files.selectors import select_columns

_REGION_CODE = re.compile(r"[A-Z]{2}|APAC|EMEA|LATAM")


def text_columns(names: Sequence[str], hints: Hints) -> set[str]:
    """Return the columns that are text whatever they hold."""
    if hints.formats is None:
        return set(select_columns(hints.text, names, strict=False))
    return {name for name in names if hints.formats.get(name, {}).get("kind", "text") == "text"}


@dataclass
class ColumnReader:
    """Types the columns of one table, and collects their formats and notes.

    where: gives the place of a row (by position) and a column, for messages.
    decimal: the decimal mark that the file's first rows show, if any.
    comma_separated: in such a file, a lone `1,234` is taken to have a thousands separator.
    """

    options: ReadOptions
    hints: Hints
    where: Callable[[int, str], str]
    decimal: str | None = None
    comma_separated: bool = False
    formats: dict[str, Format] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def frame(self, columns: Mapping[str, np.ndarray | pd.Categorical], rows: int) -> pd.DataFrame:
        """Return the typed columns. Each comes as floats, as datetime64, or as trimmed cells."""
        text = text_columns(list(columns), self.hints)
        typed = {name: self._column(name, cells, name in text) for name, cells in columns.items()}
        return pd.DataFrame(typed, index=pd.RangeIndex(rows), copy=False)

    def _column(self, name: str, cells: np.ndarray | pd.Categorical, named_as_text: bool) -> Any:
        trained = (self.hints.formats or {}).get(name, {})
        given = [text.strip() for text in self.options.na or ()]
        markers = list(dict.fromkeys([*given, *trained.get("na", ())]))
        format: Format = {"kind": "number", "na": markers} if markers else {"kind": "number"}
        self.formats[name] = format
        if isinstance(cells, np.ndarray):
            if cells.dtype.kind == "M":
                format["kind"] = "date"
                return cells
            if self.decimal == ",":
                format["decimal"] = ","
            return self._finite(name, cells, markers)
        column = DistinctValues(name, cells, markers, trained)
        kind = "text" if named_as_text else self._kind(column)
        if kind == "number":
            return self._numbers(column)
        if kind == "text":
            format["kind"] = "text"
            return self._text(column, named_as_text)
        format["kind"] = "date"
        return self._clocks(column) if kind == "clock" else self._dates(column)

    def _kind(self, column: DistinctValues) -> str:
        if column.trained:
            return "clock" if column.trained.get("clock") else column.trained["kind"]
        kind, others = column.kind()
        if others:
            examples = listed((text[:30] for text in others), most=3)
            self._note(
                f"{column.name} is read as categories, as it holds {examples} "
                "(--na makes a word mean missing)"
            )
        return kind

    def _text(self, column: DistinctValues, named_as_text: bool) -> pd.Categorical:
        markers = column.markers
        levels = column.cells.categories
        if self.hints.formats is None and self.options.na is None:
            markers = list(TEXT_MARKERS)
            if "NA" in levels and _are_region_codes(levels.difference(["", *markers])):
                markers.remove("NA")
                self._note(f"NA is a category of {column.name} (--na NA makes it missing)")
            self.formats[column.name]["na"] = markers
        elif usual := [text for text in TEXT_MARKERS if text in levels and text not in markers]:
            self._note(f"{column.name} has the category {listed(usual)} (--na makes it missing)")
        spellings = column.trained
        if self.hints.formats is None:
            spellings = self._learn_spellings(column, markers, named_as_text)
        cells = respelled(column.cells, spellings)
        missing = cells.categories.isin(["", *markers])
        return relabel(cells, cells.categories.where(~missing)) if missing.any() else cells

    def _learn_spellings(
        self, column: DistinctValues, markers: list[str], named_as_text: bool
    ) -> Format:
        """Record which spellings mean one level, and return the part that training needs.

        Letter case is kept in a column that is named as text, such as SMILES or sequences.
        """
        format = self.formats[column.name]
        levels = column.texts
        slips = {}
        if not named_as_text and len(levels) < len(column.cells):
            counts = dict(zip(levels, column.counts.tolist(), strict=True))
            for marker in markers:
                counts.pop(marker, None)
            slips = find_slips(counts)
        if slips:
            format["slips"] = slips
            pairs = listed((f"{slip[:30]} as {usual[:30]}" for slip, usual in slips.items()), 4)
            self._note(f"{column.name}: read {pairs} (--categorical keeps them apart)")
        if len(levels) - len(slips) > MAX_LEVELS:
            return {"slips": slips}
        # A level such as Na must not capture the cells that say NA.
        levels = [text for text in levels if text not in slips and not is_marker(text)]
        levels = [text for text in levels if text not in markers]
        words = not named_as_text and 2 * len(levels) <= len(column.cells)
        spellings = recognizable_levels(levels, words) or recognizable_levels(levels, False)
        if spellings:
            format["spellings"] = spellings
        lowered = pd.Index(levels, dtype="str").str.lower()
        if words and lowered.has_duplicates:
            twins = np.array(levels, object)[lowered.duplicated(keep=False)]
            self._note(f"{column.name} has categories alike but for case: {listed(twins)}")
        return {"slips": slips}

    def _numbers(self, column: DistinctValues) -> np.ndarray:
        unit = self._unit(column)
        fits = np.array([_has_unit(number, unit) for number in column.numbers], bool)
        self._refuse(column, ~fits, f"is not a number in {unit}" if unit else "is not a number")
        nothing = Number(np.nan, np.nan)
        readings = np.array([(number or nothing)[:2] for number in column.numbers]).reshape(-1, 2)
        point, comma = readings.T
        mark = self._decimal_mark(column, (point < comma) | (point > comma))
        preferred = comma if mark == "," else point
        fallback = point if mark == "," else comma
        if self.options.decimal:
            what = f"is not a number with --decimal {mark}"
            self._refuse(column, np.isnan(preferred), what, "correct the cell or the option")
        format = self.formats[column.name]
        if unit:
            format["unit"] = unit
            self._note(f"{column.name} is read as numbers in {unit} (--categorical keeps the text)")
        if column.multiplied:
            format["multiplied"] = True
            self._note(
                f"in {column.name}, k means thousands and M millions (--categorical keeps the text)"
            )
        if mark and any("," in text for text in column.texts):
            format["decimal"] = mark
        values = np.where(np.isnan(preferred), fallback, preferred)
        return self._finite(column.name, values[column.cells.codes], column.markers)

    def _unit(self, column: DistinctValues) -> str:
        """Return the commonest unit. Bare numbers may outnumber it only if it is a currency."""
        if "unit" in column.trained:
            return column.trained["unit"]
        units = [unit for unit, _ in column.units().most_common()]
        if units and units[0] and not column.trained:
            return units[0]
        if currencies := [unit for unit in units if unit in CURRENCIES]:
            return currencies[0]
        if "%" not in units or column.trained:
            return ""
        bare = [number.point for number in column.numbers if number and not number.unit]
        return "" if any(bare) else "%"

    def _decimal_mark(self, column: DistinctValues, ambiguous: np.ndarray) -> str | None:
        """Return the decimal mark that settles cells such as `1,234` and `1.234`."""
        shown = decimal_mark(column.numbers)
        mark = self.options.decimal or (None if column.trained else shown) or self.decimal
        if mark or not ambiguous.any():
            return mark
        with_comma = ambiguous & np.array(["," in text for text in column.texts])
        trained = column.trained.get("decimal")
        if not with_comma.any():
            return "." if self.comma_separated else trained or "."
        if trained or shown:
            return trained or shown
        if not self.comma_separated and not {"$", "£"} & set(column.units()):
            what = "could have a decimal comma or a thousands separator"
            self._refuse(column, with_comma, what, "add --decimal , or --decimal .")
        self._note(f"commas in {column.name} separate thousands (--decimal , changes that)")
        return "."

    def _finite(self, name: str, values: np.ndarray, markers: Sequence[str]) -> np.ndarray:
        """Return float64 with NaN for the numbers that mean missing, and refuse infinity."""
        if markers:
            codes = np.array([number.point for number in map(read_number, markers) if number])
            with np.errstate(over="ignore"):  # -999.9 is another number in float32
                values = np.where(np.isin(values, codes.astype(values.dtype)), np.nan, values)
        infinite = np.isinf(values)
        if infinite.any():
            where = self.where(int(infinite.argmax()), name)
            raise SvmError("a number is infinite", where, "correct it, or add --na inf,-inf")
        return values.astype(float, copy=False)

    def _clocks(self, column: DistinctValues) -> np.ndarray:
        times = read_clocks(column.texts)
        self._refuse(column, np.isnat(times), "is not a time of day")
        times[column.missing] = np.datetime64("NaT")
        self.formats[column.name]["clock"] = True
        self._note(f"{column.name} is read as times of day (--categorical keeps the text)")
        return times[column.cells.codes]

    def _dates(self, column: DistinctValues) -> np.ndarray:
        plain = read_plain_dates(column.cells.categories.where(~column.missing))
        if plain is not None:
            return plain[column.cells.codes]
        pairs = zip(column.texts, column.missing, strict=True)
        parts = [None if missing else date_parts(text) for text, missing in pairs]
        if not any(date and "first" in date for date in parts):
            dates = read_dates(parts, "dmy")
            self._refuse(column, np.isnat(dates), "is not a date")
            return dates[column.cells.codes]
        order = self.options.date_order or column.trained.get("order")
        order = order or self._date_order(column, parts)
        dates = read_dates(parts, order)
        self._refuse(column, np.isnat(dates), f"is not a date with --date-order {order}")
        self.formats[column.name]["order"] = order
        part = "day" if order == "dmy" else "month"
        self._note(f"dates in {column.name} have the {part} first (--date-order changes that)")
        return dates[column.cells.codes]

    def _date_order(self, column: DistinctValues, parts: list[dict[str, str] | None]) -> str:
        """Return the order of day and month in which more of the dates exist."""
        day_first = read_dates(parts, "dmy")
        month_first = read_dates(parts, "mdy")
        lead = np.isnat(month_first).sum() - np.isnat(day_first).sum()
        if lead == 0:
            differ = (day_first != month_first) & ~np.isnat(day_first)
            what = "could have the day or the month first"
            self._refuse(column, differ, what, "add --date-order dmy or --date-order mdy")
        return "dmy" if lead > 0 else "mdy"

    def _note(self, text: str) -> None:
        """Record an inference, unless a model's formats have settled it already."""
        if self.hints.formats is None:
            self.notes.append(text)

    def _refuse(self, column: DistinctValues, wrong: np.ndarray, what: str, cure: str = "") -> None:
        """Raise an error at the first filled cell whose text is marked in `wrong`, if any."""
        wrong = wrong & ~column.missing
        if not wrong.any():
            return
        if not cure:
            cure = "correct it, or name it with --na if it means missing"
            cure += "" if column.trained else f"; --categorical {column.name} reads it all as text"
        row = int(wrong[column.cells.codes].argmax())
        raise SvmError(f"{column.cells[row][:60]!r} {what}", self.where(row, column.name), cure)


def _has_unit(number: Number | None, unit: str) -> bool:
    """Return whether a cell is a number in the column's unit.

    A bare number takes that unit, except that 0.5 among percentages may mean 50%.
    """
    if number is None:
        return False
    if not number.unit:
        return unit != "%" or number.point == 0
    return number.unit == unit or plain_unit(number.unit) == plain_unit(unit)


def _are_region_codes(levels: pd.Index) -> bool:
    """Return whether the levels are codes such as US or EU, among which NA is a region too."""
    return len(levels) > 0 and all(_REGION_CODE.fullmatch(level) for level in levels)
