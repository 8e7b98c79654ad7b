"""Parsing rows of delimited text with pandas' C reader, and the checks that it leaves out."""

import io
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.cells.columns import Cells
from svmcli.files.cells.distinct import NUMBER_MARKERS
from svmcli.files.cells.text_cells import as_text
from svmcli.files.formats.csv_rows import CsvRow, csv_rows, quote_error
from svmcli.files.formats.layout import PLAIN_NUMBER, Layout
from svmcli.files.options import SPACE, Hints, ReadOptions
from svmcli.files.streams import UNDECODED, check_memory, not_text

_MANY_COLUMNS = 100  # past this, preparing every missing marker for each column is slow
# A quote that starts a cell between tabs, and the rest of the cell if the quote closes at its end.
_OPENING_QUOTE = rb'"(?<![^\t\n]")((?:(?:[^"\t]|"")*+|(?:[^"\n]|"")*+)(?:" *(?![^\t\n])%b))?'


@dataclass
class TextRows:
    """The rows of a file that start at `offset` in `data`. It is their table's `RowSource`.

    first_line, first_row: how many lines and data rows came before.
    width: the cells that the parser allows in a row, counting empty ones at its end.
    kept: the positions of the parsed rows that are data, if some are blank.
    has_empty_rows: whether rows of empty cells are among those.
    known: the columns whose text has been parsed already.
    errors: by position, why a row was refused, if bad rows are kept. `data` has blank lines for it.
    """

    data: bytes
    offset: int
    layout: Layout
    source: str
    first_line: int
    first_row: int
    width: int = 0
    kept: np.ndarray | None = None
    has_empty_rows: bool = False
    known: dict[str, pd.Categorical] = field(default_factory=dict)
    errors: dict[int, SvmError] = field(default_factory=dict)

    @cached_property
    def lines(self) -> int:
        ended = len(self.data) == self.offset or self.data.endswith(b"\n")
        return self.data.count(b"\n", self.offset) + (not ended)

    @cached_property
    def quoted(self) -> bool:
        return self.data.find(b'"', self.offset) >= 0

    def has_loose_quotes(self) -> bool:
        """Return whether text may follow a closing quote, which pandas would accept."""
        codes = np.frombuffer(self.data, np.uint8)[self.offset :]
        closing = np.flatnonzero(codes[:-1] == ord('"'))[1::2]
        return bool(codes[1:][closing].tobytes().translate(None, f'"\n{self.layout.sep}'.encode()))

    def where(self, row: CsvRow) -> str:
        return f"{self.source}, line {self.first_line + row.line}"

    def csv_row(self, row: int) -> CsvRow:
        position = row - self.first_row if self.kept is None else self.kept[row - self.first_row]
        return next(islice(csv_rows(self.data, self.layout.sep, self.offset), position, None))

    def place(self, row: int) -> str:
        position = row - self.first_row if self.kept is None else self.kept[row - self.first_row]
        line = self._starting_lines[position] if self.quoted else position + 1
        return f"line {self.first_line + line}"

    @cached_property
    def _starting_lines(self) -> list[int]:
        return [row.line for row in csv_rows(self.data, self.layout.sep, self.offset)]

    def cells(self, name: str, rows: np.ndarray) -> pd.Categorical | None:
        if name not in self.known:
            if name not in self.layout.names:
                return None
            self.load([name])
        return self.known[name].take(rows - self.first_row)

    def cell_block(self, names: Sequence[str], rows: np.ndarray) -> np.ndarray:
        block = self.data_rows(self._parse_text(names, object).to_numpy())[rows - self.first_row]
        return np.frompyfunc(str.strip, 1, 1)(block)

    def load(self, names: Sequence[str]) -> None:
        """Parse columns as text. If single ones keep being asked for, parse all the rest."""
        if len(names) == 1 and len(self.known.keys() & self.layout.numeric) > 2:
            names = [name for name in self.layout.names if name not in self.known]
        for name, (_, column) in zip(names, self._parse_text(names, "str").items(), strict=True):
            self.known[name] = self.data_rows(as_text(column))

    def data_rows(self, column: np.ndarray | pd.Categorical) -> np.ndarray | pd.Categorical:
        return column if self.kept is None else column[self.kept]

    def parse(self, **settings: object) -> pd.DataFrame:
        """Parse every row, blank or not, so that the rows correspond to those of `csv_rows`."""
        stream = io.BytesIO(self.data)
        stream.seek(self.offset)
        aligned = self.layout.sep == SPACE
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                stream,
                sep=r"\s+" if aligned else self.layout.sep,
                names=range(self.width),
                skipinitialspace=not aligned,
                skip_blank_lines=False,
                **settings,
            )

    def _parse_text(self, names: Sequence[str], dtype: object) -> pd.DataFrame:
        position = {name: at for at, name in enumerate(self.layout.names)}
        positions = [position[name] for name in names]
        # pandas cannot pick columns from rows of uneven length.
        regular = self.kept is None and self.width == self.layout.min_cells
        frame = self.parse(usecols=positions if regular else None, dtype=dtype, na_filter=False)
        return frame[positions]


def parse_whole_rows(
    text: TextRows, numeric: set[str], options: ReadOptions, last: bool, hints: Hints
) -> tuple[TextRows, pd.DataFrame, bytes]:
    """Parse the rows, and make sure that each has the header's cells, which pandas does not.

    Return the text that was parsed, its values, and the bytes of a last row that is unfinished.
    """
    sep = text.layout.sep
    first = next(csv_rows(text.data, sep, text.offset), None)
    text.width = max(len(text.layout.names), len(first.cells) if first else 0)
    separators = text.data.count(sep.encode(), text.offset)
    cells = text.lines * text.width
    # A quoted cell may hold many lines, so the separators are then the closer bound.
    cells = min(cells, separators + text.lines) if text.quoted else cells
    check_memory(text.source, len(text.data), cells)
    even = sep != SPACE and separators == text.lines * (text.width - 1)
    parsed = None
    if even or (sep != SPACE and text.quoted):
        with suppress(pd.errors.ParserError):
            # When it saves memory, pandas overlooks a long row that starts one of its buffers.
            parsed = _parse(text, numeric, options, low_memory=even)
    is_decoded = not hints.keep_bad_rows or UNDECODED.encode() not in text.data
    if parsed is not None and is_decoded and _is_regular(text, parsed):
        return text, parsed, b""
    checked, rest = check_rows(text, last, hints)
    if parsed is None or checked.data != text.data:
        try:
            parsed = _parse(checked, numeric, options, low_memory=True)
        except pd.errors.ParserError as error:
            cure = "check its quotes, or set --sep"
            raise SvmError(f"cannot split the rows ({error})", text.source, cure) from error
    return checked, parsed, rest


def _is_regular(text: TextRows, parsed: pd.DataFrame) -> bool:
    """Return whether no row can be short, long or blank, so that no second pass is needed.

    A short row leaves a gap in the last column. Without quotes, the count of separators has
    already ruled it out, because pandas refuses the long row that would make up for it.
    """
    width = text.layout.min_cells
    if len(parsed) != text.lines or (text.quoted and text.has_loose_quotes()):
        return False
    if not all(_gaps(parsed[at]).all() for at in range(width, text.width)):
        return False
    gaps = _gaps(parsed[width - 1])
    if gaps.any() and text.quoted:
        return False
    for at in range(width - 1):
        if not gaps.any():
            break
        gaps = gaps & _gaps(parsed[at])
    return not gaps.any()


def _parse(
    text: TextRows, numeric: set[str], options: ReadOptions, low_memory: bool
) -> pd.DataFrame:
    """Parse the `numeric` columns as floats where that is possible, and all others as text."""
    layout = text.layout
    number_positions = [at for at, name in enumerate(layout.names) if name in numeric]
    markers = {*NUMBER_MARKERS}
    if len(number_positions) > _MANY_COLUMNS:
        markers &= {"", "NA", *chain.from_iterable(row.cells for row in layout.sample)}
    parse = partial(
        text.parse,
        na_values=dict.fromkeys(number_positions, markers.union(options.na or ())),
        keep_default_na=False,
        decimal=layout.decimal or ".",
        low_memory=low_memory,
    )
    # Categories are fastest for text that repeats, but pandas retypes those like numbers.
    types = dict.fromkeys(range(len(layout.names), text.width), "str")
    for at, name in enumerate(layout.names):
        if name not in numeric:
            levels = {row.cells[at] for row in layout.sample if at < len(row.cells)}
            repeats = 2 * len(levels) < len(layout.sample)
            types[at] = "category" if repeats and name not in layout.numeric else "str"
    if not text.first_row:  # in a later chunk, a column of True alone would be cast to 1.0
        with suppress(ValueError):
            return parse(dtype=types | dict.fromkeys(number_positions, np.dtype(float)))
    return parse(dtype=types)


def _gaps(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "iuf":
        return column.isna().to_numpy()
    return np.asarray(as_text(column) == "")


def split_few_rows(text: TextRows, numeric: set[str], options: ReadOptions) -> Cells:
    """Return the columns of rows that have passed `check_rows`, without pandas' time to start."""
    layout = text.layout
    rows = list(csv_rows(text.data, layout.sep, text.offset))
    padding = [""] * len(layout.names)
    table = [rows[at].cells + padding for at in text.data_rows(np.arange(len(rows)))]
    markers = {*NUMBER_MARKERS, *(options.na or ())}
    columns: dict[str, Any] = {}
    for at, name in enumerate(layout.names):
        cells = [row[at] for row in table]
        if name in numeric:
            with suppress(ValueError):
                columns[name] = _plain_numbers(cells, markers, layout.decimal or ".")
        if name not in columns:
            text.known[name] = as_text(np.array(cells, object))
            columns[name] = text.known[name]
    return columns


def _plain_numbers(cells: list[str], markers: set[str], mark: str) -> np.ndarray:
    """Return the cells as floats, or raise ValueError if one is no plain number and no marker."""
    if not all(cell in markers or PLAIN_NUMBER[mark].fullmatch(cell) for cell in cells):
        raise ValueError(cells)
    return np.array(
        [np.nan if cell in markers else float(cell.replace(",", ".")) for cell in cells]
    )


def check_rows(text: TextRows, last: bool, hints: Hints) -> tuple[TextRows, bytes]:
    """Refuse rows of a wrong length or with wrong quotes, and find the blank ones.

    Return the whole rows, and the bytes of an unfinished one.
    """
    layout = text.layout
    data = text.data
    if layout.sep == "\t" and text.quoted:
        # Most programs do not quote between tabs. After a blank, which is trimmed, a quote is text.
        opening = _OPENING_QUOTE % (b"" if last else rb"|\Z")
        rows = data[text.offset :]
        rows = re.sub(opening, lambda cell: b'\v"' if cell[1] is None else cell[0], rows)
        data = data[: text.offset] + rows
    width = text.width
    stop = text.offset
    pieces = []
    start = 0
    errors = {}
    is_data = []
    until_last_cell = 0
    undecoded = hints.keep_bad_rows and UNDECODED.encode() in data
    for row in csv_rows(data, layout.sep, text.offset, last):
        cells = row.cells
        stop = row.stop
        try:
            if undecoded and any(UNDECODED in cell for cell in cells):
                raise not_text(text.where(row))
            if not row.malformed and len(cells) == layout.min_cells and cells[-1].strip():
                is_data.append(True)
            else:
                _check_row(text, row)
                width = max(width, len(cells))
                is_empty_row = hints.keep_empty_rows and len(cells) >= layout.min_cells
                text.has_empty_rows |= is_empty_row and not row.width
                is_data.append(row.width > 0 or is_empty_row)
        except SvmError as error:
            if not hints.keep_bad_rows:
                raise
            errors[len(is_data)] = error
            pieces += [data[start : row.start], b"\n" * (row.end - row.line + 1)]
            start = stop
            is_data += [True, *[False] * (row.end - row.line)]
        if cells:
            until_last_cell = len(is_data)
    # In a table of one column, a blank line between rows is an empty cell.
    kept = np.arange(until_last_cell) if len(layout.names) == 1 else np.flatnonzero(is_data)
    errors = {int(kept.searchsorted(position)): error for position, error in errors.items()}
    whole = b"".join([*pieces, data[start:stop]])
    return replace(text, data=whole, width=width, kept=kept, errors=errors), data[stop:]


def _check_row(text: TextRows, row: CsvRow) -> None:
    layout = text.layout
    if row.malformed:
        raise quote_error(text.where(row))
    width = row.width
    allowed = len(layout.names) if len(row.cells) <= layout.max_cells else layout.min_cells
    if not width or (len(row.cells) >= layout.min_cells and width <= allowed):
        return
    count = width if width > allowed else len(row.cells)
    what = f"this row has {count} cell{'s' * (count != 1)}, but the table has {layout.min_cells}"
    cure = "correct or remove the row, quote cells that hold the separator, or set --sep"
    if row.end > row.line:
        cure = "check for a quote that is not closed"
    raise SvmError(what, text.where(row), cure)
