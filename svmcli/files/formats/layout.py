"""Finding a delimited file's separator, header and decimal mark from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from svmcli.errors import SvmError
from svmcli.files.cells.dates import date_parts
from svmcli.files.cells.distinct import is_marker
from svmcli.files.cells.numbers import decimal_mark, is_known_unit, read_number
from svmcli.files.formats.csv_rows import CsvRow, csv_rows
from svmcli.files.options import MAX_COLUMNS, SPACE, Hints, ReadOptions
from svmcli.files.selectors import clean_names, fold
from svmcli.files.streams import ByteChunk

SAMPLE_ROWS = 100

_MAX_SAMPLE_CELLS = 200_000  # a wide table is judged by fewer rows
_MAX_DECIMAL_CELLS = 2000  # of those, so many settle the decimal mark
_PROBE_ROWS = 5  # the cells that tell whether a column holds numbers
_LOOSE_ROW_WEIGHT = 0.9  # odd quotes hint at a wrong separator, but are usual between tabs
_SEPARATORS = ("\t", ";", "|", ",", SPACE)
_DECLARED_SEPARATOR = re.compile(rb'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)
_OTHER_SEPARATOR = re.compile(rb"[;|]|,(?!\d)|(?<!\d),")
_QUOTED = re.compile(rb'"[^"]*"')
_PLAIN_NUMBER = {mark: re.compile(rf"[-+]?\d*[{mark}]?\d*(?:[eE][-+]?\d+)?") for mark in ".,"}


@dataclass(frozen=True)
class Layout:
    """The shape of a delimited file.

    min_cells: the cells that each row must have. The columns after them have no name.
    max_cells: the most cells that a row may have if it fills one of those columns.
    skipped, offset: the lines and the bytes before the first data row.
    numeric: the columns that start with plain numbers.
    sample: the first data rows.
    certain: whether the header has an expected name, or is known to be absent.
    """

    sep: str
    names: list[str]
    min_cells: int
    max_cells: int
    skipped: int
    offset: int
    decimal: str | None
    numeric: set[str]
    sample: list[CsvRow]
    certain: bool
    notes: list[str]

    def levels(self, position: int) -> set[str]:
        """Return the different cells that the sample has in a column."""
        return {row.cells[position] for row in self.sample if position < len(row.cells)}


def find_layout(chunk: ByteChunk, source: str, options: ReadOptions, hints: Hints) -> Layout:
    """Infer the layout from the start of a file."""
    wanted = {fold(name) for name in hints.names}
    sep, rows = _split_sample(chunk, options.separator, set() if options.no_header else wanted)
    if not rows:
        raise SvmError("the file is empty", source, "check the step that made it")
    first = _first_row(rows, wanted, options.no_header)
    top = rows[first]
    body = rows[first:] if options.no_header else rows[first + 1 :]
    where = f"{source}, line {top.line}"
    notes = [f"the table starts at line {top.line}; the lines above are skipped"] if first else []
    above_data = top
    if not options.no_header and len(body) > 1 and _is_rule(body[0]):
        above_data = body.pop(0)
        notes.append(f"line {above_data.line} holds only dashes, and is skipped")
    if top.width > MAX_COLUMNS:
        what = f"{top.width:,} columns pass the limit of {MAX_COLUMNS:,}"
        raise SvmError(what, where, "check --sep, or use LIBSVM's sparse format")
    if options.no_header:
        min_cells = min(_usual_length(body), max(row.width for row in body))
        header = [str(position + 1) for position in range(min_cells)]
    else:
        has_row_names = _has_row_names(chunk.data, sep, top, body)
        header = ["", *top.cells] if has_row_names else top.cells
        min_cells = min(len(header), max(row.width for row in [top, *body]))
    certain = options.no_header or _has_names(header, wanted)
    if not certain and _is_data(top.cells, body):
        cure = "add --no-header; if it is the header, give --target a name from it"
        if hints.formats is not None:
            cure = "add the header that training had"
        raise SvmError("the first row looks like data, not column names", where, cure)
    width = min(max(min_cells, _usual_length(body)), MAX_COLUMNS)
    names = clean_names(header[:width], hints.trained_names, where)
    decimal = options.decimal or _decimal_mark(body, sep)
    if decimal == "," and not options.decimal:
        notes.append("numbers have a decimal comma (--decimal changes that)")
    return Layout(
        sep=sep,
        names=names,
        min_cells=min_cells,
        max_cells=len(header),
        skipped=top.line - 1 if options.no_header else above_data.end,
        offset=top.start if options.no_header else above_data.stop,
        decimal=decimal,
        numeric={name for at, name in enumerate(names) if _starts_plain(body, at, decimal)},
        sample=body,
        certain=certain,
        notes=notes,
    )


def _split_sample(chunk: ByteChunk, sep: str | None, wanted: set[str]) -> tuple[str, list[CsvRow]]:
    """Return the separator, and the first rows as it splits them.

    The separator is the one that yields the expected names, or else splits the rows most evenly.
    """
    declared = _DECLARED_SEPARATOR.match(chunk.data)
    sep = sep or (declared[1].decode("latin-1") if declared else None)
    if sep:
        return sep, _sample(chunk, sep, skip_first=bool(declared))
    samples = {sep: _sample(chunk, sep) for sep in _SEPARATORS}
    scores = {sep: _score(chunk.data, rows, sep, wanted) for sep, rows in samples.items()}
    if scores[SPACE] >= scores["\t"] and _holds_aligned_columns(samples["\t"]):
        del scores["\t"]
    sep = max(scores, key=scores.__getitem__)
    matches, evenness = scores[sep]
    lone_name = any(len(row.cells) == 1 and _matches(row.cells, wanted) for row in samples[","][:1])
    if not matches and (lone_name or not evenness):
        unsplit = (sep for sep in ",\t" if all(len(row.cells) == 1 for row in samples[sep]))
        sep = next(unsplit, ",")
    return sep, samples[sep]


def _sample(chunk: ByteChunk, sep: str, skip_first: bool = False) -> list[CsvRow]:
    """Return the first rows that are not blank."""
    rows: list[CsvRow] = []
    cells = 0
    for row in islice(csv_rows(chunk.data, sep, last=chunk.last), int(skip_first), None):
        if row.width and (row.quotes != "open" or not rows):
            rows.append(row)
            cells += len(row.cells)
        if len(rows) >= SAMPLE_ROWS or (cells > _MAX_SAMPLE_CELLS and len(rows) > 2 * _PROBE_ROWS):
            break
    return rows


def _usual_length(rows: Sequence[CsvRow]) -> int:
    lengths = Counter(len(row.cells) for row in rows)
    return max(lengths, key=lambda length: (lengths[length], length), default=0)


def _score(data: bytes, rows: Sequence[CsvRow], sep: str, wanted: set[str]) -> tuple[int, float]:
    """Return how many expected names a separator yields, and the share of rows of equal length."""
    length = _usual_length(rows)
    even = [row for row in rows if len(row.cells) == length > 1]
    if sep == SPACE:  # any text has spaces, so most rows must have no other separator
        even += [row for row in rows[:1] if len(row.cells) == length - 1 > 1]  # above row names
        unquoted = ((row, _QUOTED.sub(b"", data[row.start : row.stop])) for row in even)
        even = [row for row, text in unquoted if not _OTHER_SEPARATOR.search(text)]
        if 2 * len(even) <= len(rows):
            return 0, 0
    heads = [row for row in rows[: 2 * _PROBE_ROWS] if wanted and len(row.cells) > 1]
    matches = max((_matches(row.cells, wanted) for row in heads), default=0)
    weight = sum(1 if row.quotes == "sound" or sep == "\t" else _LOOSE_ROW_WEIGHT for row in even)
    return matches, weight / max(1, len(rows))


def _holds_aligned_columns(rows: Sequence[CsvRow]) -> bool:
    """Return whether most rows have a cell that is itself several columns, with numbers."""

    def is_aligned(cell: str) -> bool:
        numbers = sum(map(_is_value, cell.split()))
        return not _is_value(cell) and (numbers > 1 or (numbers > 0 and "  " in cell.strip()))

    spaced = ([cell for cell in row.cells if " " in cell][:_PROBE_ROWS] for row in rows)
    return 2 * sum(any(map(is_aligned, cells)) for cells in spaced) > len(rows)


def _matches(cells: Sequence[str], wanted: set[str]) -> int:
    return len(wanted.intersection(map(fold, cells)))


def _has_names(cells: Sequence[str], wanted: set[str]) -> bool:
    """Return whether a row has expected names. Numbers prove little, as data may equal them."""
    found = wanted.intersection(map(fold, cells)) if wanted else set()
    return not all(map(_is_value, found)) or (len(found) > 2 and found == wanted)


def _is_value(cell: str) -> bool:
    """Return whether a cell is a number or a date, and not a name such as `2024 Sales`."""
    number = read_number(cell.strip())
    if number:
        return not number.unit or is_known_unit(number.unit)
    return date_parts(cell.strip()) is not None


def _first_row(rows: Sequence[CsvRow], wanted: set[str], no_header: bool) -> int:
    """Return where the table starts: below titles and group headings, but never below data."""
    widths = Counter(row.width for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    for at, row in enumerate(rows[: SAMPLE_ROWS // 2]):
        if not no_header and _has_names(row.cells, wanted) and 2 * row.width > width:
            return at
        if at + 1 == len(rows) or not _is_title(row, rows[at + 1 :], width, wanted, no_header):
            return at
    return 0


def _is_title(
    row: CsvRow, below: Sequence[CsvRow], width: int, wanted: set[str], no_header: bool
) -> bool:
    """Return whether a row is a title, a comment or a row of group headings above the table."""
    filled = row.filled
    if _is_value(filled[0]) and len(row.cells) >= width:
        return False
    if filled[0].startswith(("#", "```")) and row.width < width:
        return True
    if no_header:
        return len(filled) == 1 and len(row.cells) < width
    if row.width < width and 2 * len(filled) <= width:
        return True
    # Otherwise the next full row must be a better header than this one.
    full = (at for at, other in enumerate(below[: 2 * _PROBE_ROWS]) if other.width >= width)
    at = next(full, 0) if row.width < width else 0
    names = below[at].filled
    return (
        not any(map(_is_value, names))
        and len(set(names)) == len(names) > len(set(filled))
        and (_has_names(names, wanted) or _names_numbers(below[at].cells, below[at + 1 :]))
    )


def _is_rule(row: CsvRow) -> bool:
    """Return whether a row only underlines the header, or says with dashes that it has no units."""
    filled = row.filled
    return len(filled) > 1 and all("-" in cell and not cell.strip("-[]()") for cell in filled)


def _has_row_names(data: bytes, sep: str, top: CsvRow, body: Sequence[CsvRow]) -> bool:
    """Return whether each row starts with a name that has no heading, as R's write.table has it."""
    length = len(top.cells) + 1
    if any(len(row.cells) != length for row in body) or all(row.width < length for row in body):
        return False
    keys = [row.cells[0] for row in body]
    if len(set(keys)) < len(keys):
        return False
    if all(data.startswith(b'"', row.start) for row in body) or not any(map(_is_value, keys)):
        return True
    # Between commas, whole numbers in no order may be the first halves of numbers such as 12,5.
    in_order = keys == sorted(keys, key=lambda key: (len(key), key))
    has_points = _decimal_mark(body, SPACE) == "."
    return all(map(str.isdigit, keys)) and (in_order or has_points or sep != ",")


def _probes(body: Sequence[CsvRow], at: int) -> list[str]:
    """Return a column's first few cells that are not missing."""
    cells = (row.cells[at].strip() for row in body if at < len(row.cells))
    return list(islice((cell for cell in cells if not is_marker(cell)), _PROBE_ROWS))


def _names_numbers(cells: Sequence[str], body: Sequence[CsvRow]) -> bool:
    """Return whether a word stands above a column of numbers or dates."""
    for at, cell in enumerate(cells):
        if not is_marker(cell.strip()) and not _is_value(cell):
            probes = _probes(body, at)
            if 2 * sum(map(_is_value, probes)) > len(probes):
                return True
    return False


def _is_data(cells: Sequence[str], body: Sequence[CsvRow]) -> bool:
    """Return whether a first row is data: it has values, or a word that recurs below it."""
    if _names_numbers(cells, body):
        return False
    cells = [cell.strip() for cell in cells]
    others = [row.cells for row in body if [cell.strip() for cell in row.cells] != cells]
    words = [(at, cell) for at, cell in enumerate(cells) if cell and not _is_value(cell)]
    if any(at < len(row) and row[at].strip() == cell for at, cell in words for row in others):
        return True
    values = [cell for cell in cells if _is_value(cell)]
    numberings = [[str(start + step) for step in range(len(values))] for start in (0, 1)]
    return bool(values) and not (len(values) > 2 and values in numberings)


def _decimal_mark(body: Sequence[CsvRow], sep: str) -> str | None:
    """Return the mark that the sample shows. Between commas, a point goes without saying."""
    marked = {cell for row in body for cell in row.cells if "," in cell}
    if marked or sep != ",":
        marked.update(cell for row in body for cell in row.cells if "." in cell)
    step = 1 + len(marked) // _MAX_DECIMAL_CELLS
    return decimal_mark(read_number(cell.strip()) for cell in sorted(marked)[::step])


def _starts_plain(body: Sequence[CsvRow], at: int, decimal: str | None) -> bool:
    """Return whether a column starts with numbers that pandas can parse itself."""
    probes = _probes(body, at)
    return bool(probes) and all(map(_PLAIN_NUMBER[decimal or "."].fullmatch, probes))
