"""Rows of delimited text through pandas' C reader, with the checks that it leaves out."""

import io
import re
import warnings
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.cells.distinct import NUMBER_MARKERS
from svmcli.files.cells.text_cells import as_text
from svmcli.files.formats.layout import CsvRow, Layout, records
from svmcli.files.options import SPACE, ReadOptions

_WIDE = 100


@dataclass
class TextRows:
    """Whole rows of a file, from `offset` in `data`; also the `RowSource` of their table.

    line, row: how many lines and data rows came before.
    width: the cells that the parser allows in a row, counting empty ones at its end.
    kept: which of the parsed rows are data, if some are blank.
    """

    data: bytes
    offset: int
    layout: Layout
    source: str
    line: int
    row: int
    width: int = 0
    kept: np.ndarray | None = None
    known: dict[str, pd.Categorical] = field(default_factory=dict)

    @cached_property
    def lines(self) -> int:
        ended = len(self.data) == self.offset or self.data.endswith(b"\n")
        return self.count("\n") + (not ended)

    @cached_property
    def padded(self) -> bool:
        """Whether a cell starts with a blank. Looking for such cells slows the parser down."""
        starts = re.compile(rb" (?<![^\n%b] )" % re.escape(self.layout.sep.encode()))
        blank = self.data.find(b" ", self.offset)
        return blank >= 0 and starts.search(self.data, blank) is not None

    @cached_property
    def quoted(self) -> bool:
        return self.data.find(b'"', self.offset) >= 0

    def count(self, character: str) -> int:
        codes = np.frombuffer(self.data, np.uint8)[self.offset :]
        steps = range(0, len(codes), 2**18)
        return int(sum(np.count_nonzero(codes[at : at + 2**18] == ord(character)) for at in steps))

    def where(self, record: CsvRow) -> str:
        return f"{self.source}, line {self.line + record.line}"

    def place(self, row: int) -> str:
        position = row - self.row if self.kept is None else self.kept[row - self.row]
        rows = records(self.data, self.layout.sep, self.offset)
        return f"line {self.line + next(islice(rows, position, None)).line}"

    def cells(self, name: str, rows: np.ndarray) -> pd.Categorical | None:
        if name not in self.known:
            if name not in self.layout.names:
                return None
            self.load([name])
        return self.known[name].take(rows - self.row)

    def load(self, names: Sequence[str]) -> None:
        """Parse columns as text. Asked for one after another, the rest come in a single pass."""
        if len(names) == 1 and len(self.known.keys() & self.layout.numeric) > 2:
            names = [name for name in self.layout.names if name not in self.known]
        wanted = set(names)
        positions = [at for at, name in enumerate(self.layout.names) if name in wanted]
        # pandas cannot pick columns from rows of uneven length.
        regular = self.kept is None and self.width == len(self.layout.names)
        frame = self.parse(usecols=positions if regular else None, dtype="str", na_filter=False)
        for at in positions:
            self.known[self.layout.names[at]] = self.data_rows(as_text(frame[at]))

    def data_rows(self, column: np.ndarray | pd.Categorical) -> np.ndarray | pd.Categorical:
        return column if self.kept is None else column[self.kept]

    def parse(self, **settings: object) -> pd.DataFrame:
        """Every row, blank or not, so that rows here and in `records` correspond."""
        stream = io.BytesIO(self.data)
        stream.seek(self.offset)
        spaced = self.layout.sep == SPACE
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                stream,
                sep=r"\s+" if spaced else self.layout.sep,
                names=range(self.width),
                skipinitialspace=not spaced and self.padded,
                skip_blank_lines=False,
                **settings,
            )


def parse_checked(text: TextRows, numeric: set[str], options: ReadOptions) -> pd.DataFrame:
    """Parse, and make sure that every row has the header's cells, which pandas does not."""
    sep = text.layout.sep
    first = next(records(text.data, sep, text.offset), None)
    text.width = max(len(text.layout.names), len(first.cells) if first else 0)
    even = sep != SPACE and text.count(sep) == text.lines * (text.width - 1)
    parsed = None
    if even or (sep != SPACE and text.quoted):
        with suppress(pd.errors.ParserError):
            # Saving memory, pandas overlooks a long row that starts one of its buffers.
            parsed = _parse(text, numeric, options, low_memory=even)
    if parsed is None or not _is_regular(text, parsed):
        _check_rows(text)
    try:
        return _parse(text, numeric, options, low_memory=True) if parsed is None else parsed
    except pd.errors.ParserError as error:
        (opened,) = deque(records(text.data, sep, text.offset), maxlen=1)
        raise _open_quote(text, opened) from error


def _is_regular(text: TextRows, parsed: pd.DataFrame) -> bool:
    """Whether no row can be short or blank, and so no second pass is needed.

    A short row leaves a gap in the last column. Without quotes, the count of separators has
    already ruled it out, because pandas refuses the long row that would make up for it.
    """
    width = len(text.layout.names)
    if len(parsed) != text.lines or not all(
        _gaps(parsed[at]).all() for at in range(width, text.width)
    ):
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
    names = text.layout.names
    in_c = [at for at, name in enumerate(names) if name in numeric]
    markers = {*NUMBER_MARKERS}
    if len(in_c) > _WIDE:  # pandas prepares the markers anew for each column
        markers &= {"", "NA", *chain.from_iterable(row.cells for row in text.layout.sample)}
    parse = partial(
        text.parse,
        na_values=dict.fromkeys(in_c, markers.union(options.na or ())),
        keep_default_na=False,
        decimal=text.layout.decimal or ".",
        low_memory=low_memory,
    )
    # Categories are fastest for text that repeats, but pandas retypes those like numbers.
    types = dict.fromkeys(range(len(names), text.width), "str")
    for at, name in enumerate(names):
        if name not in numeric:
            few = 2 * text.layout.levels(at) < len(text.layout.sample)
            types[at] = "category" if few and name not in text.layout.numeric else "str"
    if not text.row:  # in a later chunk, a column of True alone would be cast to 1.0
        with suppress(ValueError):
            return parse(dtype=types | dict.fromkeys(in_c, np.dtype(float)))
    return parse(dtype=types)


def _gaps(column: pd.Series) -> np.ndarray:
    return (
        column.isna().to_numpy()
        if column.dtype.kind in "iuf"
        else np.asarray(as_text(column) == "")
    )


def _check_rows(text: TextRows) -> None:
    """Refuse a row of the wrong length, and note which rows are blank.

    In a table of one column, a blank line between rows is an empty cell.
    """
    width = len(text.layout.names)
    blank = []
    total = 0
    for total, record in enumerate(records(text.data, text.layout.sep, text.offset), 1):
        cells = record.cells
        if record.end > record.line and _swallows_rows(record, text.layout.sep, width):
            raise _open_quote(text, record)
        if len(cells) == width and cells[-1].strip():
            continue
        text.width = max(text.width, len(cells))
        if not record.reach:
            blank.append((total - 1, not cells))
        elif len(cells) < width or record.reach > width:
            raise _ragged(text, record, width)
    if width == 1:
        while blank and blank[-1] == (total - 1, True):
            total = blank.pop()[0]
        blank = []
    text.kept = np.delete(np.arange(total), [position for position, _ in blank])


def _ragged(text: TextRows, record: CsvRow, width: int) -> SvmError:
    count = record.reach if record.reach > width else len(record.cells)
    what = f"this row has {count} cell{'s' * (count != 1)}, but the table has {width}"
    cure = "correct or remove the row, quote cells that hold the separator, or set --sep"
    if record.end > record.line:
        cure = "check for a quote that is not closed"
    return SvmError(what, text.where(record), cure)


def _swallows_rows(record: CsvRow, sep: str, width: int) -> bool:
    """Two stray quotes in a column make one cell of the rows between them."""
    for cell in record.cells:
        counts = [line.count(sep) for line in cell.split("\n")]
        joined = {counts[0] + counts[-1], *counts[1:-1]}
        if len(counts) > 1 and joined == {width - 1} and sum(counts) > 3 and sep != SPACE:
            return True
    return False


def _open_quote(text: TextRows, record: CsvRow) -> SvmError:
    cure = 'close it, or write a quote inside a quoted cell as ""'
    return SvmError("a quote is not closed in this row", text.where(record), cure)
