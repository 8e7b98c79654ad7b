"""Converting columns of cells to numbers, dates or categories.

Every rule looks only at a column's distinct values. What it decides is kept as a `Format`, which
takes the place of those decisions when a model reads new rows.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import listed
from svmcli.files.cells.dates import clock_seconds, date_parts, read_dates, read_plain_dates
from svmcli.files.cells.distinct import MAX_SLIPS, TEXT_MARKERS, DistinctValues, is_marker
from svmcli.files.cells.numbers import (
    LIST,
    Number,
    decimal_mark,
    has_unit,
    read_bounds,
    read_number,
)
from svmcli.files.cells.text_cells import (
    MAX_LEVELS,
    find_slips,
    labelled,
    recognizable_levels,
    respelled,
)
from svmcli.files.options import Format, Hints, ReadOptions
from svmcli.files.selectors import clean_names, select_columns
from svmcli.files.table import Table

Cells = Mapping[str, np.ndarray | pd.Categorical]
"""The columns of a source by name, each as floats, as datetime64, or as trimmed text."""

_DIGITS = re.compile(r"\d+(?:[.,]\d+)*")
_AMBIGUOUS_ORDER = (
    "could have the day or the month first",
    "add --date-order dmy or --date-order mdy",
)
_REGION_CODE = re.compile(r"[A-Z]{2}|APAC|EMEA|LATAM")


def text_columns(names: Sequence[str], hints: Hints) -> set[str]:
    """Return the columns that are text whatever they hold."""
    if hints.formats is None:
        return set(select_columns(hints.text, names, strict=False))
    return {name for name in names if hints.formats.get(name, {}).get("kind", "text") == "text"}


@dataclass
class ColumnReader:
    """Types the columns of one table.

    table: the rows without columns, which receives the formats and the notes.
    decimal: the decimal mark that the file's first rows show, if any.
    comma_separated: in such a file, a lone `1,234` is taken to have a thousands separator.
    forms: for each number column with other cells, the form of each such text, such as `<#`.
    """

    table: Table
    columns: Cells
    options: ReadOptions
    hints: Hints
    decimal: str | None = None
    comma_separated: bool = False
    forms: dict[str, dict[str, str]] = field(default_factory=dict)

    def typed_table(self) -> Table:
        text = text_columns(list(self.columns), self.hints)
        typed: dict[str, Any] = {}
        for name, cells in self.columns.items():
            values = self._column(name, cells, name in text)
            if forms := self.table.formats[name].get("forms"):
                # The forms come first, so that the source's last column stays the last.
                typed.setdefault(forms, self._form_column(name, values))
                self.table.formats.setdefault(forms, {"kind": "text"})
            typed[name] = values
        return replace(self.table, dense=typed)

    def _column(self, name: str, cells: np.ndarray | pd.Categorical, named_as_text: bool) -> Any:
        trained = (self.hints.formats or {}).get(name, {})
        given = [text.strip() for text in self.options.na or ()]
        markers = list(dict.fromkeys([*given, *trained.get("na", ())]))
        format: Format = {"kind": "number", "na": markers} if markers else {"kind": "number"}
        if "forms" in trained:
            format["forms"] = trained["forms"]
        self.table.formats[name] = format
        if isinstance(cells, np.ndarray):
            if cells.dtype.kind == "M":
                format["kind"] = "date"
                return cells
            if self.decimal == ",":
                format["decimal"] = ","
            return self._finite(name, cells, markers)
        if self.hints.piped and trained:  # Otherwise 3k in one row would make 5M valid in another.
            trained = {"multiplied": False, **trained}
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
            what = f"{column.name} is read as categories, as it holds {examples}"
            self._warn(f"{what} (--na makes a word mean missing)")
        return "text" if kind == "number" and self._holds_lists(column) else kind

    def _holds_lists(self, column: DistinctValues) -> bool:
        """Return whether cells such as `1,3` are lists, because the file's decimals are points."""
        if not all(LIST.fullmatch(text) for text in column.cells.categories[~column.missing]):
            return False
        lists = column.matching(lambda text: "," in text) & ~column.missing
        if not lists.any() or not (self._has_points or (lists & ~column.quantities).any()):
            return False
        if column.count(lists) <= MAX_SLIPS:
            self._refuse(column, lists, "is not a number with a decimal point")
        example = column.texts[lists.argmax()]
        self._warn(f"{column.name} is read as categories, as {example} looks like a list")
        return True

    @cached_property
    def _has_points(self) -> bool:
        if mark := self.options.decimal or self.decimal:
            return mark == "."
        return any(map(_has_fractions, self.columns.values()))

    def _text(self, column: DistinctValues, named_as_text: bool) -> pd.Categorical:
        markers = column.markers
        levels = column.cells.categories
        if self.hints.formats is None and self.options.na is None:
            markers = list(TEXT_MARKERS)
            words = levels.difference(["", *markers]) if "NA" in levels else []
            if len(words) and all(map(_REGION_CODE.fullmatch, words)):
                markers.remove("NA")  # North America, or Namibia
            self.table.formats[column.name]["na"] = markers
        spellings = column.trained
        if self.hints.formats is None:
            if usual := [text for text in TEXT_MARKERS if text in levels and text not in markers]:
                what = f"{column.name} has the category {listed(usual)}"
                self._note(f"{what} (--na makes it missing)")
            spellings = self._learn_spellings(column, markers, named_as_text)
        gaps = {"", *markers}
        texts = [None if text in gaps else text for text in respelled(column.texts, spellings)]
        return column.cells if texts == column.texts else labelled(column.cells.codes, texts)

    def _learn_spellings(
        self, column: DistinctValues, markers: list[str], named_as_text: bool
    ) -> Format:
        """Record which spellings mean one level, and return the part that training needs.

        Letter case is kept in a column that is named as text, such as SMILES or sequences.
        """
        format = self.table.formats[column.name]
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
            self._warn(f"{column.name}: read {pairs} (--categorical keeps them apart)")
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
        unit = column.unit()
        format = self.table.formats[column.name]
        numbers = [number if has_unit(number, unit) else None for number in column.numbers]
        others = np.array([number is None for number in numbers], bool) & ~column.missing
        if "forms" in format or (others.any() and not column.trained and _is_mixed(column)):
            for at in np.flatnonzero(others):
                middle = read_bounds(column.texts[at], column.multiplied)
                numbers[at] = middle if has_unit(middle, unit) else None
            self._record_forms(column, others)
        else:
            self._refuse(column, others, "is not a number" + (f" in {unit}" if unit else ""))
        nothing = Number(np.nan, np.nan)
        readings = np.array([(number or nothing)[:2] for number in numbers]).reshape(-1, 2)
        point, comma = readings.T
        mark = self._decimal_mark(column, (point < comma) | (point > comma))
        preferred = comma if mark == "," else point
        fallback = point if mark == "," else comma
        other_mark = np.isnan(preferred) & ~np.isnan(fallback)
        if self.options.decimal:
            what = f"is not a number with --decimal {mark}"
            self._refuse(column, other_mark, what, "correct the cell or the option")
        elif mark == "." and other_mark.any():
            example = column.texts[other_mark.argmax()]
            self._warn(f"{column.name} has decimal points, but {example} is read as a decimal too")
        if unit:
            format["unit"] = unit
            self._note(f"{column.name} is read as numbers in {unit} (--categorical keeps the text)")
        if column.multiplied:
            format["multiplied"] = True
            what = f"{column.name} is read with k for thousands and M for millions"
            self._note(f"{what} (--categorical keeps the text)")
        if mark and any("," in text for text in column.texts):
            format["decimal"] = mark
        values = np.where(np.isnan(preferred), fallback, preferred)
        return self._finite(column.name, values[column.cells.codes], column.markers)

    def _record_forms(self, column: DistinctValues, others: np.ndarray) -> None:
        """Give each text that is no number a form, which has `#` in the place of its numbers."""
        forms = {text: _DIGITS.sub("#", text) for text in column.others(~others)}
        self.forms[column.name] = forms
        unused = clean_names([*self.columns, f"{column.name} (form)"], (), self.table.source)[-1]
        name = self.table.formats[column.name].setdefault("forms", unused)
        examples = listed({form: text[:30] for text, form in forms.items()}.values(), most=3)
        self._warn(
            f"{column.name} has other cells among its numbers ({column.count(others):,}, such as "
            f"{examples}): a limit counts as its number, a range as its middle and the rest as "
            f"missing, and the column {name} tells them apart (--categorical keeps the text)"
        )

    def _form_column(self, name: str, values: np.ndarray) -> pd.Categorical:
        """Return `number` for each plain number, and the form of each other cell."""
        forms = pd.Series(self.columns[name]).map(self.forms.get(name, {})).astype("str")
        return forms.mask(forms.isna() & ~np.isnan(values), "number").astype("category").array

    def _decimal_mark(self, column: DistinctValues, ambiguous: np.ndarray) -> str | None:
        """Return the decimal mark that settles cells such as `1,234` and `1.234`."""
        shown = None if self.hints.piped else decimal_mark(column.numbers)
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
        self._note(f"{column.name} has commas between thousands (--decimal , changes that)")
        return "."

    def _finite(self, name: str, values: np.ndarray, markers: Sequence[str]) -> np.ndarray:
        """Return float64 with NaN for the numbers that mean missing, and refuse infinity."""
        if markers:
            codes = np.array([number.point for number in map(read_number, markers) if number])
            with np.errstate(over="ignore"):  # -999.9 is another number in float32
                values = np.where(np.isin(values, codes.astype(values.dtype)), np.nan, values)
        for row in np.isinf(values).nonzero()[0].tolist():
            self.table.refuse(row, name, "a number is infinite", "correct it, or add --na inf,-inf")
        values = np.where(np.isinf(values), np.nan, values) if self.table.errors else values
        return values.astype(float, copy=False)

    def _clocks(self, column: DistinctValues) -> np.ndarray:
        seconds = np.array([clock_seconds(text) for text in column.texts], float)
        times = np.round(seconds * 1e6).astype("datetime64[us]")  # on 1970-01-01
        self._refuse(column, np.isnat(times), "is not a time of day")
        times[column.missing] = np.datetime64("NaT")
        self.table.formats[column.name]["clock"] = True
        self._note(f"{column.name} is read as times of day (--categorical keeps the text)")
        return times[column.cells.codes]

    def _dates(self, column: DistinctValues) -> np.ndarray:
        plain = read_plain_dates(column.cells.categories.where(~column.missing))
        if plain is not None:
            return plain[column.cells.codes]
        pairs = zip(column.texts, column.missing, strict=True)
        parts = [None if missing else date_parts(text) for text, missing in pairs]
        order = ""
        if any(date and "first" in date for date in parts):
            order = self.options.date_order or column.trained.get("order", "")
            if not order and self.hints.piped:
                return self._dates_of_either_order(column, parts)
            order = order or self._date_order(column, parts)
            self.table.formats[column.name]["order"] = order
            part = "day" if order == "dmy" else "month"
            self._note(f"{column.name} has dates with the {part} first (--date-order changes that)")
        dates = read_dates(parts, order)
        what = f"is not a date with --date-order {order}" if order else "is not a date"
        self._refuse(column, np.isnat(dates), what)
        return dates[column.cells.codes]

    def _dates_of_either_order(self, column: DistinctValues, parts: list[Any]) -> np.ndarray:
        """Return the dates that only one order of day and month allows, and refuse the others."""
        day_first = read_dates(parts, "dmy")
        month_first = read_dates(parts, "mdy")
        differ = (day_first < month_first) | (day_first > month_first)
        self._refuse(column, differ, *_AMBIGUOUS_ORDER)
        dates = np.fmin(day_first, month_first)
        self._refuse(column, np.isnat(dates), "is not a date")
        return dates[column.cells.codes]

    def _date_order(self, column: DistinctValues, parts: list[dict[str, str] | None]) -> str:
        """Return the order of day and month in which more of the dates exist."""
        day_first = read_dates(parts, "dmy")
        month_first = read_dates(parts, "mdy")
        lead = np.isnat(month_first).sum() - np.isnat(day_first).sum()
        if lead == 0:
            differ = (day_first != month_first) & ~np.isnat(day_first)
            self._refuse(column, differ, *_AMBIGUOUS_ORDER)
        return "dmy" if lead > 0 else "mdy"

    def _note(self, text: str) -> None:
        """Record an inference, unless a model's formats have settled it already."""
        if self.hints.formats is None:
            self.table.notes.append(text)

    def _warn(self, text: str) -> None:
        if self.hints.formats is None:
            self.table.warn(text)

    def _refuse(self, column: DistinctValues, wrong: np.ndarray, what: str, cure: str = "") -> None:
        """Refuse each row whose cell is filled, and has a text that is marked in `wrong`."""
        wrong = wrong & ~column.missing
        if not wrong.any():
            return
        if not cure:
            cure = "correct it, or name it with --na if it means missing"
            cure += "" if column.trained else f"; --categorical {column.name} reads it all as text"
        codes = column.cells.codes
        for row in np.flatnonzero(wrong[codes]).tolist():
            self.table.refuse(row, column.name, f"{column.texts[codes[row]][:60]!r} {what}", cure)


def _has_fractions(cells: np.ndarray | pd.Categorical) -> bool:
    if isinstance(cells, pd.Categorical):
        return cells.categories.str.fullmatch(r"-?\d*\.\d+").any()
    return cells.dtype.kind == "f" and bool((np.floor(cells) < cells).any())


def _is_mixed(column: DistinctValues) -> bool:
    """Return whether the cells that are not numbers are meant, and are no mistakes."""
    others = column.others(column.quantities)
    are_bounds = bool(others) and all(map(read_bounds, others))
    return are_bounds or column.count(~column.quantities) > MAX_SLIPS
