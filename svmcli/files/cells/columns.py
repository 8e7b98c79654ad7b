"""Deciding whether a column holds numbers, dates or text, and converting it.

Every rule looks at a column's distinct values only. What it decides is kept as a `Format`,
which replaces the deciding when a model reads new rows.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed
from svmcli.files.cells.dates import date_parts, read_dates, read_plain_dates
from svmcli.files.cells.distinct import TEXT_MARKERS, Distinct
from svmcli.files.cells.numbers import CURRENCIES, Number, decimal_mark, plain_unit, read_number
from svmcli.files.cells.spellings import open_to_respelling, respelled
from svmcli.files.cells.text_cells import relabel
from svmcli.files.options import Format, Hints, ReadOptions
from svmcli.files.selectors import select_columns

_REGION_CODE = re.compile(r"[A-Z]{2}|APAC|EMEA|LATAM")
_PROBES = 200


def text_columns(names: Sequence[str], hints: Hints) -> set[str]:
    """The columns that are text whatever they hold."""
    if hints.formats is None:
        return set(select_columns(hints.text, names, strict=False))
    return {name for name in names if hints.formats.get(name, {}).get("kind", "text") == "text"}


@dataclass
class ColumnReader:
    """Types the columns of one table, collecting their formats and notes.

    where: the place of a row (by position) and column, for messages.
    decimal: the mark that the file's first rows show, if any.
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
        """Columns come as float64, as datetime64, or as trimmed cells yet to be typed."""
        text = text_columns(list(columns), self.hints)
        typed = {name: self._column(name, cells, name in text) for name, cells in columns.items()}
        return pd.DataFrame(typed, index=pd.RangeIndex(rows), copy=False)

    def _column(self, name: str, cells: np.ndarray | pd.Categorical, is_text: bool) -> Any:
        trained = (self.hints.formats or {}).get(name, {})
        given = [text.strip() for text in self.options.na or ()]
        markers = list(dict.fromkeys([*given, *trained.get("na", ())]))
        if isinstance(cells, np.ndarray):
            kind = "date" if cells.dtype.kind == "M" else "number"
            self.formats[name] = {"kind": kind} | ({"na": markers} if markers else {})
            if self.decimal == ",":
                self.formats[name]["decimal"] = ","
            return cells if kind == "date" else self._finite(name, cells, markers)
        column = Distinct(name, cells, markers, trained)
        kind = "text" if is_text else trained.get("kind") or self._kind(column)
        self.formats[name] = {"kind": kind} | ({"na": markers} if markers else {})
        return {"text": self._text, "number": self._numbers, "date": self._dates}[kind](column)

    def _kind(self, column: Distinct) -> str:
        """What most of the filled cells are. A sample settles the plain cases cheaply."""
        probes = column.sample(_PROBES)
        if 2 * len(probes) > _PROBES:
            dates = sum(date_parts(text) is not None for text in probes)
            if dates == len(probes):
                return "date"
            if 20 * (dates + sum(read_number(text) is not None for text in probes)) < len(probes):
                return "text"
        filled = column.counts[~column.missing()].sum()
        counted = column.quantities()
        if 2 * column.counts[counted].sum() > filled or not filled:
            if words := column.words_among_codes():
                self.notes.append(
                    f"{column.name} is read as categories, as {listed(words)} stands among a few "
                    "whole numbers (--na makes a word mean missing)"
                )
            return "text" if words else "number"
        if (
            2 * column.counts[[date_parts(text) is not None for text in column.texts]].sum()
            > filled
        ):
            return "date"
        if any(counted) and 5 * column.counts[counted].sum() > filled:
            self.notes.append(f"{column.name} mixes numbers with more text, and is read as text")
        return "text"

    def _text(self, column: Distinct) -> pd.Categorical:
        markers = column.markers
        cells = respelled(column.cells, column.trained.get("spellings", ()))
        if self.hints.formats is None and (spellings := open_to_respelling(column.texts)):
            self.formats[column.name]["spellings"] = spellings
        levels = cells.categories
        if self.hints.formats is None and self.options.na is None:
            markers = list(TEXT_MARKERS)
            if "NA" in levels and _are_region_codes(levels.difference(["", *markers])):
                markers.remove("NA")
                self.notes.append(f"NA is a category of {column.name}; --na NA makes it missing")
            self.formats[column.name]["na"] = markers
        elif usual := [text for text in TEXT_MARKERS if text in levels and text not in markers]:
            self._note(
                f"{column.name} has the category {listed(usual)}, "
                "which is missing only if --na names it"
            )
        missing = levels.isin(["", *markers])
        # Case matters in SMILES and sequences, which are named as text and seldom repeat.
        if self.hints.formats is None and len(levels) <= min(_PROBES, len(cells) / 2):
            twins = levels[~missing][levels[~missing].str.lower().duplicated(keep=False)]
            if len(twins):
                self.notes.append(
                    f"{column.name} has categories alike but for case: {listed(twins)}"
                )
        return relabel(cells, levels.where(~missing)) if missing.any() else cells

    def _numbers(self, column: Distinct) -> np.ndarray:
        numbers = column.numbers()
        missing = column.missing()
        unit = self._unit(column)
        fits = np.array([one is not None and _unit_fits(one, unit) for one in numbers], bool)
        if (wrong := ~fits & ~missing).any():
            what = f"is not a number{f' in {unit}' if unit else ''}"
            raise self._error(column, wrong, what, self._cure(column))
        nothing = Number(np.nan, np.nan)
        point, comma = np.array([(one or nothing)[:2] for one in numbers]).reshape(-1, 2).T
        mark = self._mark(column, (point < comma) | (point > comma))
        first, second = (comma, point) if mark == "," else (point, comma)
        if self.options.decimal and (wrong := np.isnan(first) & ~missing).any():
            what = f"is not a number with --decimal {mark}"
            raise self._error(column, wrong, what, "correct the cell or the option")
        if unit:
            self.formats[column.name]["unit"] = unit
            self._note(
                f"{column.name} is read as numbers in {unit}; --categorical keeps it as text"
            )
        if mark and any("," in text for text in column.texts):
            self.formats[column.name]["decimal"] = mark
        values = np.where(np.isnan(first), second, first)
        return self._finite(column.name, values[column.cells.codes], column.markers)

    def _unit(self, column: Distinct) -> str:
        """The commonest unit. Bare numbers may outnumber it only if it is a currency."""
        if "unit" in column.trained:
            return column.trained["unit"]
        units = column.units()
        signs = [unit for unit in units if unit in CURRENCIES]
        if column.trained:
            return signs[0] if signs else ""
        unit = max(units, key=units.__getitem__, default="")
        if not unit and signs:
            return max(signs, key=units.__getitem__)
        return "%" if not unit and "%" in units and not column.bare_values().any() else unit

    def _mark(self, column: Distinct, ambiguous: np.ndarray) -> str | None:
        """The decimal mark that settles cells such as `1,234` and `1.234`."""
        own = None if column.trained else decimal_mark(column.numbers())
        mark = self.options.decimal or own or self.decimal
        if mark or not ambiguous.any():
            return mark
        with_comma = ambiguous & np.array(["," in text for text in column.texts])
        trained = column.trained.get("decimal")
        if not with_comma.any():
            return "." if self.comma_separated else trained or "."
        if trained or (trained := decimal_mark(column.numbers())):
            return trained
        if self.comma_separated or {"$", "£"} & set(column.units()):
            self._note(f"commas in {column.name} separate thousands; --decimal , changes that")
            return "."
        what = "could have a decimal comma or a thousands separator"
        raise self._error(column, with_comma, what, "add --decimal , or --decimal .")

    def _finite(self, name: str, values: np.ndarray, markers: Sequence[str]) -> np.ndarray:
        if markers:
            coded = [one.point for one in map(read_number, markers) if one]
            values = np.where(np.isin(values, coded), np.nan, values)
        if (infinite := np.isinf(values)).any():
            where = self.where(int(infinite.argmax()), name)
            raise SvmError("a number is infinite", where, "correct it, or add --na inf,-inf")
        return values

    def _dates(self, column: Distinct) -> np.ndarray:
        missing = column.missing()
        if (plain := read_plain_dates(column.cells.categories.where(~missing))) is not None:
            return plain[column.cells.codes]
        parts = [
            None if gap else date_parts(text)
            for text, gap in zip(column.texts, missing, strict=True)
        ]
        unordered = np.array([one is not None and "first" in one for one in parts], bool)
        order = self.options.date_order or column.trained.get("order")
        dates = read_dates(parts, order or "dmy")
        if order is None and unordered.any():
            month_first = read_dates(parts, "mdy")
            lead = np.isnat(month_first).sum() - np.isnat(dates).sum()
            differ = (dates != month_first) & ~np.isnat(dates)
            if lead == 0 and differ.any():
                what = "could have the day or the month first"
                raise self._error(column, differ, what, "add --date-order dmy or --date-order mdy")
            order, dates = ("dmy", dates) if lead > 0 else ("mdy", month_first)
        if (wrong := np.isnat(dates) & ~missing).any():
            what = f"is not a date{f' with --date-order {order}' if unordered.any() else ''}"
            raise self._error(column, wrong, what, self._cure(column))
        if unordered.any():
            self.formats[column.name]["order"] = order
            part = "day" if order == "dmy" else "month"
            self._note(f"dates in {column.name} have the {part} first; --date-order changes that")
        return dates[column.cells.codes]

    def _note(self, text: str) -> None:
        if self.hints.formats is None:
            self.notes.append(text)

    def _cure(self, column: Distinct) -> str:
        cure = "correct it, or name it with --na if it means missing"
        return (
            cure if column.trained else f"{cure}; --categorical {column.name} reads it all as text"
        )

    def _error(self, column: Distinct, wrong: np.ndarray, what: str, cure: str) -> SvmError:
        row = int(wrong[column.cells.codes].argmax())
        return SvmError(f"{column.cells[row][:60]!r} {what}", self.where(row, column.name), cure)


def _unit_fits(number: Number, unit: str) -> bool:
    """A bare number takes the column's unit, except that 0.5 among percentages may be 50%."""
    if not number.unit:
        return unit != "%" or number.point == 0
    return number.unit == unit or plain_unit(number.unit) == plain_unit(unit)


def _are_region_codes(levels: pd.Index) -> bool:
    """Among codes such as US, DE or EU, `NA` is Namibia or North America."""
    return len(levels) > 0 and all(_REGION_CODE.fullmatch(level) for level in levels)
