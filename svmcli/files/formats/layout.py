"""Finding a delimited file's separator, header and decimal mark from its first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from svmcli.errors import SvmError
from svmcli.files.cells.dates import date_parts
from svmcli.files.cells.distinct import is_marker
from svmcli.files.cells.numbers import decimal_mark, is_known_unit, read_number
from svmcli.files.options import SPACE, Hints, ReadOptions
from svmcli.files.selectors import clean_names, fold

SAMPLE_ROWS = 100
MAX_COLUMNS = 200_000

_SAMPLE_CELLS = 200_000
_PROBE_ROWS = 5
_SEPARATORS = ("\t", ";", "|", ",", SPACE)
_DECLARED = re.compile(rb'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)
_OTHER_SEPARATOR = re.compile(r"[;|]|,(?!\d)|(?<!\d),")
_LINE = re.compile(rb"[^\n]*\n")
_PLAIN = {mark: re.compile(rf"[-+]?\d*[{mark}]?\d*(?:[eE][-+]?\d+)?") for mark in ".,"}
_NO_HEADER = "add --no-header; if it is the header, give --target a name from it"


class CsvRow(NamedTuple):
    """A row of a file, its first and last line (from 1), and its cells up to the last filled."""

    line: int
    end: int
    cells: list[str]

    @property
    def reach(self) -> int:
        count = len(self.cells)
        while count and not self.cells[count - 1].strip():
            count -= 1
        return count

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]


@dataclass(frozen=True)
class Layout:
    """skipped: lines before the first data row. numeric: the columns that start with numbers.

    named: whether the header is certain, because it has an expected name or there is none.
    """

    sep: str
    names: list[str]
    skipped: int
    decimal: str | None
    numeric: set[str]
    sample: list[CsvRow]
    named: bool
    notes: list[str]

    def levels(self, at: int) -> int:
        """How many different cells the sample has in a column."""
        return len({row.cells[at] for row in self.sample if at < len(row.cells)})


def records(data: bytes, sep: str, offset: int = 0) -> Iterator[CsvRow]:
    """Split rows as pandas' reader does, but keeping their lines and their lengths."""
    csv.field_size_limit(2**31 - 1)
    stream = io.BytesIO(data)
    stream.seek(offset)
    lines: Iterator[str] = io.TextIOWrapper(stream, "utf-8", newline="\n")
    if sep == SPACE:
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    end = 0
    for cells in reader:
        yield CsvRow(end + 1, reader.line_num, cells)
        end = reader.line_num


def after_lines(data: bytes, count: int) -> int:
    """The offset that follows the first `count` lines."""
    ends = [found.end() for found in islice(_LINE.finditer(data), count)]
    return len(data) if len(ends) < count else max(ends, default=0)


def find_layout(data: bytes, source: str, options: ReadOptions, hints: Hints) -> Layout:
    wanted = {fold(name) for name in hints.names}
    declared = _DECLARED.match(data)
    given = options.separator or (declared[1].decode("latin-1") if declared else None)
    samples = {
        sep: _sample(data, sep, bool(declared)) for sep in ([given] if given else _SEPARATORS)
    }
    sep = given or _separator(samples, set() if options.no_header else wanted)
    rows = samples[sep]
    if not rows:
        raise SvmError("the file is empty", source, "check the step that made it")
    first = _first_row(rows, wanted, options.no_header)
    top = rows[first]
    body = rows[first + (not options.no_header) :]
    where = f"{source}, line {top.line}"
    if top.reach > MAX_COLUMNS:
        what = f"{top.reach:,} columns pass the limit of {MAX_COLUMNS:,}"
        raise SvmError(what, where, "check --sep, or use LIBSVM's sparse format")
    header = _numbered(body) if options.no_header else _header(top, body)
    named = options.no_header or _has_names(header, wanted)
    if not named and _is_data(top.cells, body):
        cure = _NO_HEADER if hints.formats is None else "add the header that training had"
        raise SvmError("the first row looks like data, not column names", where, cure)
    names = clean_names(header, hints.trained_names, where)
    decimal = options.decimal or _decimal(body, sep)
    notes = [f"the table starts at line {top.line}; the lines above are skipped"] if first else []
    if decimal == "," and not options.decimal:
        notes.append("numbers have a decimal comma; --decimal changes that")
    skipped = top.line - 1 if options.no_header else top.end
    numeric = {name for at, name in enumerate(names) if _starts_plain(body, at, decimal)}
    return Layout(sep, names, skipped, decimal, numeric, body, named, notes)


def _sample(data: bytes, sep: str, skip_first: bool) -> list[CsvRow]:
    """The first rows that are not blank."""
    rows: list[CsvRow] = []
    cells = 0
    for record in islice(records(data, sep), int(skip_first), None):
        if record.reach:
            rows.append(record)
            cells += len(record.cells)
        if len(rows) >= SAMPLE_ROWS or (cells > _SAMPLE_CELLS and len(rows) > 2 * _PROBE_ROWS):
            break
    return rows


def _usual_length(rows: Sequence[CsvRow]) -> int:
    lengths = Counter(len(row.cells) for row in rows)
    return max(lengths, key=lambda length: (lengths[length], length), default=0)


def _separator(samples: dict[str, list[CsvRow]], wanted: set[str]) -> str:
    """The one that yields the expected names, then the one that splits the rows most evenly."""
    merits = {sep: _merit(rows, sep, wanted) for sep, rows in samples.items()}
    best = max(merits, key=merits.__getitem__)
    matches, share = merits[best]
    lone_name = any(len(row.cells) == 1 and _matches(row.cells, wanted) for row in samples[","][:1])
    if matches or (share and not lone_name):
        return best
    unsplit = (sep for sep in ",\t" if all(len(row.cells) == 1 for row in samples[sep]))
    return next(unsplit, ",")


def _merit(rows: Sequence[CsvRow], sep: str, wanted: set[str]) -> tuple[int, float]:
    length = _usual_length(rows)
    even = [row for row in rows if len(row.cells) == length > 1]
    if sep == SPACE:  # which any text has, so it must be the only separator in most rows
        even = [row for row in even if not _OTHER_SEPARATOR.search(" ".join(row.cells))]
        if 2 * len(even) <= len(rows):
            return 0, 0
    heads = [row for row in rows[: 2 * _PROBE_ROWS] if wanted and len(row.cells) > 1]
    matches = max((_matches(row.cells, wanted) for row in heads), default=0)
    return matches, len(even) / max(1, len(rows))


def _matches(cells: Sequence[str], wanted: set[str]) -> int:
    return len(wanted.intersection(map(fold, cells)))


def _has_names(cells: Sequence[str], wanted: set[str]) -> bool:
    """An expected name that is a number proves little, since a data cell may equal it."""
    found = wanted.intersection(map(fold, cells)) if wanted else set()
    return not all(map(_is_value, found)) or (len(found) > 2 and found == wanted)


def _is_value(cell: str) -> bool:
    """A number or a date; not a name that starts with a number, such as `2024 Sales`."""
    if number := read_number(cell.strip()):
        return not number.unit or is_known_unit(number.unit)
    return date_parts(cell.strip()) is not None


def _first_row(rows: Sequence[CsvRow], wanted: set[str], no_header: bool) -> int:
    """Pass over titles, export details and group headings, but never over a row of data."""
    width = max(Counter(row.reach for row in rows).items(), key=lambda item: item[::-1])[0]
    for at, row in enumerate(rows[: SAMPLE_ROWS // 2]):
        if not no_header and _has_names(row.cells, wanted) and 2 * row.reach > width:
            return at
        if at + 1 == len(rows) or not _is_heading(row, rows[at + 1 :], width, wanted, no_header):
            return at
    return 0


def _is_heading(
    row: CsvRow, below: Sequence[CsvRow], width: int, wanted: set[str], no_header: bool
) -> bool:
    filled = row.filled
    if _is_value(filled[0]) and len(row.cells) >= width:
        return False
    if filled[0].startswith(("#", "```")) and row.reach < width:
        return True
    if no_header:
        return len(filled) == 1 and len(row.cells) < width
    if row.reach < width and 2 * len(filled) <= width:
        return True
    full = (at for at, other in enumerate(below[: 2 * _PROBE_ROWS]) if other.reach >= width)
    at = next(full, 0) if row.reach < width else 0
    names = below[at].filled
    return (
        not any(map(_is_value, names))
        and len(set(names)) == len(names) > len(set(filled))
        and (_has_names(names, wanted) or _names_numbers(below[at].cells, below[at + 1 :]))
    )


def _numbered(body: Sequence[CsvRow]) -> list[str]:
    width = min(_usual_length(body), max(row.reach for row in body))
    return [str(position + 1) for position in range(width)]


def _header(top: CsvRow, body: Sequence[CsvRow]) -> list[str]:
    """The header's cells, with those for unnamed columns that hold something."""
    width = max(top.reach, min(len(top.cells), max((row.reach for row in body), default=0)))
    header = top.cells[:width]
    if body and all(len(row.cells) == len(top.cells) + 1 for row in body):
        keys = [row.cells[0] for row in body]
        are_row_names = not any(map(_is_value, keys)) or keys == [
            str(n + 1) for n in range(len(keys))
        ]
        if are_row_names and len(set(keys)) == len(keys) and any(row.reach > width for row in body):
            return ["", *header]  # R's write.table gives its row names no heading
    return header


def _probes(body: Sequence[CsvRow], at: int) -> list[str]:
    """A column's first few cells that are not missing."""
    cells = (row.cells[at].strip() for row in body if at < len(row.cells))
    return list(islice((cell for cell in cells if not is_marker(cell)), _PROBE_ROWS))


def _names_numbers(cells: Sequence[str], body: Sequence[CsvRow]) -> bool:
    """Whether a word stands above a column of numbers or dates."""
    for at, cell in enumerate(cells):
        if not is_marker(cell.strip()) and not _is_value(cell):
            probes = _probes(body, at)
            if 2 * sum(map(_is_value, probes)) > len(probes):
                return True
    return False


def _is_data(cells: Sequence[str], body: Sequence[CsvRow]) -> bool:
    if _names_numbers(cells, body):
        return False
    cells = [cell.strip() for cell in cells]
    others = [row.cells for row in body if [cell.strip() for cell in row.cells] != cells]
    words = [(at, cell) for at, cell in enumerate(cells) if cell and not _is_value(cell)]
    if any(at < len(row) and row[at].strip() == cell for at, cell in words for row in others):
        return True
    values = [cell for cell in cells if _is_value(cell)]
    counting = [[str(start + step) for step in range(len(values))] for start in (0, 1)]
    return bool(values) and not (len(values) > 2 and values in counting)


def _decimal(body: Sequence[CsvRow], sep: str) -> str | None:
    """The mark that the sample shows. A comma-separated file's point needs no showing."""
    marked = {
        cell for row in body for cell in row.cells if "," in cell or ("." in cell and sep != ",")
    }
    if sep == "," and marked:
        marked.update(cell for row in body for cell in row.cells if "." in cell)
    return decimal_mark(
        read_number(cell.strip())
        for cell in islice(sorted(marked), 0, None, 1 + len(marked) // 2000)
    )


def _starts_plain(body: Sequence[CsvRow], at: int, decimal: str | None) -> bool:
    plain = _PLAIN[decimal or "."]
    probes = _probes(body, at)
    return bool(probes) and all(map(plain.fullmatch, probes))
