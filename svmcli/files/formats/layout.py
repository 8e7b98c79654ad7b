"""Finding a delimited file's separator, header and decimal mark from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from svmcli.errors import SvmError
from svmcli.files.cells.distinct import is_marker, is_value
from svmcli.files.cells.numbers import LIST, decimal_mark, read_number
from svmcli.files.formats.csv_rows import CsvRow, csv_rows, quote_error
from svmcli.files.options import SPACE, Hints, ReadOptions
from svmcli.files.selectors import fold, header_names
from svmcli.files.streams import ByteChunk

SAMPLE_ROWS = 100

_MAX_SAMPLE_CELLS = 200_000  # a wide table is judged by fewer rows
_MAX_DECIMAL_CELLS = 2000  # the cells of the sample that settle the decimal mark
_PROBE_ROWS = 5  # the cells that tell whether a column holds numbers
_SEPARATORS = ("\t", ";", "|", ",", SPACE)
_YEAR = re.compile(r"(?:1[89]|20)\d\d")
_DECLARED_SEPARATOR = re.compile(rb'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)
_OTHER_SEPARATOR = re.compile(rb"[;|]|,(?!\d)|(?<!\d),")
_QUOTED = re.compile(rb'"[^"]*"')
PLAIN_NUMBER = {mark: re.compile(rf"[-+]?\d*[{mark}]?\d*(?:[eE][-+]?\d+)?") for mark in ".,"}


@dataclass(frozen=True)
class Layout:
    """The shape of a delimited file.

    min_cells: the cells that each row must have. The columns after them have no name.
    max_cells: the most cells that a row may have if it fills one of those columns.
    skipped, offset: the lines and the bytes before the first data row.
    header_start: the offset of the row from which --header-rows would count.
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
    header_start: int
    decimal: str | None
    numeric: set[str]
    sample: list[CsvRow]
    certain: bool
    warnings: list[str]


def find_layout(chunk: ByteChunk, source: str, options: ReadOptions, hints: Hints) -> Layout:
    """Infer the layout from the start of a file."""
    wanted = {fold(name) for name in hints.names}
    sep, rows = _split_sample(chunk, options.separator, set() if options.no_header else wanted)
    if not rows:
        if chunk.data.strip() and not chunk.last:
            raise quote_error(source)
        raise SvmError("the file is empty", source, "check the step that made it")
    first = _first_row(rows, wanted, options)
    top = rows[first]
    where = f"{source}, line {top.line}"
    if top.malformed and sep != "\t":
        raise quote_error(where)
    warnings = []
    if first:
        warnings.append(f"the table starts at line {top.line}; the lines above are skipped")
    above_data = top
    if options.header_rows:
        later = csv_rows(chunk.data, sep, last=chunk.last)
        *_, above_data = islice((row for row in later if row.line >= top.line), options.header_rows)
    elif (
        not options.no_header and len(rows) > first + 2 - hints.piped and _is_rule(rows[first + 1])
    ):
        above_data = rows[first + 1]
        warnings.append(f"line {above_data.line} holds only dashes, and is skipped")
    if options.no_header:
        body = rows[first:]
        if hints.keep_empty_rows and not first and not _DECLARED_SEPARATOR.match(chunk.data):
            top = top._replace(line=1, start=0)  # rows of empty cells may lie above
        min_cells = _usual_length(body)
        if not hints.piped:  # There, the sample is one row, whose last cells may be gaps.
            min_cells = min(min_cells, max(row.width for row in body))
        header = [str(position + 1) for position in range(min_cells)]
    else:
        body = [row for row in rows if row.line > above_data.end]
        has_row_names = _has_row_names(chunk.data, sep, top, body)
        if has_row_names and hints.piped:  # One long row is likelier a mistake, unless R quoted it.
            has_row_names = chunk.data.startswith(b'"', body[0].start)
        header = ["", *top.cells] if has_row_names else top.cells
        min_cells = min(len(header), max(row.width for row in [top, *body]))
    certain = options.no_header or _has_names(header, wanted)
    if not certain and not options.header_rows and _is_data(top.cells, body):
        cure = "add --no-header" if hints.formats is None else "add the header that training had"
        cure += "; if this is the header, add --header-rows 1"
        raise SvmError("the first row looks like data, not column names", where, cure)
    width = max(min_cells, _usual_length(body))
    names = header_names(header[:width], hints, where, warnings.append)
    decimal = options.decimal or _decimal_mark(body, sep)
    return Layout(
        sep=sep,
        names=names,
        min_cells=min_cells,
        max_cells=len(header),
        skipped=top.line - 1 if options.no_header else above_data.end,
        offset=top.start if options.no_header else above_data.stop,
        header_start=rows[_first_row(rows, wanted, ReadOptions(header_rows=1))].start,
        decimal=decimal,
        numeric={name for at, name in enumerate(names) if _starts_plain(body, at, decimal)},
        sample=body,
        certain=certain,
        warnings=warnings,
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
        if row.width:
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
    # Wrong quotes hint at a wrong separator, but they are usual between tabs.
    return matches, sum(sep == "\t" or not row.malformed for row in even) / max(1, len(rows))


def _holds_aligned_columns(rows: Sequence[CsvRow]) -> bool:
    """Return whether most rows have a cell that is itself several columns, with numbers."""

    def is_aligned(cell: str) -> bool:
        numbers = sum(map(is_value, cell.split()))
        return not is_value(cell) and (numbers > 1 or (numbers > 0 and "  " in cell.strip()))

    spaced = ([cell for cell in row.cells if " " in cell][:_PROBE_ROWS] for row in rows)
    return 2 * sum(any(map(is_aligned, cells)) for cells in spaced) > len(rows)


def _matches(cells: Sequence[str], wanted: set[str]) -> int:
    return len(wanted.intersection(map(fold, cells)))


def _has_names(cells: Sequence[str], wanted: set[str]) -> bool:
    """Return whether a row has expected names.

    Data may equal a name that is a number, so most such names must be found. A lone one must not
    be a column's position, which is what the user would name in a file with no header.
    """
    found = wanted.intersection(map(fold, cells)) if wanted else set()
    if not all(map(is_value, found)):
        return True
    positions = {str(position + 1) for position in range(len(cells))} if found else set()
    return 2 * len(found) > len(wanted) and (len(found) > 2 or not found <= positions)


def _first_row(rows: Sequence[CsvRow], wanted: set[str], options: ReadOptions) -> int:
    """Return where the table starts: below titles and group headings, but never below data."""
    widths = Counter(row.width for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    for at, row in enumerate(rows[: SAMPLE_ROWS // 2]):
        if not options.no_header and _has_names(row.cells, wanted) and 2 * row.width > width:
            return at
        if at + 1 == len(rows) or not _is_title(row, rows[at + 1 :], width, wanted, options):
            return at
    return 0


def _is_title(
    row: CsvRow, below: Sequence[CsvRow], width: int, wanted: set[str], options: ReadOptions
) -> bool:
    """Return whether a row is a title, a comment or a row of group headings above the table."""
    filled = row.filled
    if is_value(filled[0]) and len(row.cells) >= width:
        return False
    if filled[0].startswith(("#", "```")) and row.width < width:
        return True
    if options.no_header:
        return len(filled) == 1 and len(row.cells) < width
    if options.header_rows:  # group headings are then one of the header's rows
        return len(filled) <= 2 and row.width < width
    if row.width < width and 2 * len(filled) <= width:
        return True
    # Otherwise the next full row must be a better header than this one.
    full = (at for at, other in enumerate(below[: 2 * _PROBE_ROWS]) if other.width >= width)
    at = next(full, 0) if row.width < width else 0
    names = below[at].filled
    return (
        not any(map(is_value, names))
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
    if all(data.startswith(b'"', row.start) for row in body) or not any(map(is_value, keys)):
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
        if not is_marker(cell.strip()) and not is_value(cell):
            probes = _probes(body, at)
            if 2 * sum(map(is_value, probes)) > len(probes):
                return True
    return False


def _is_data(cells: Sequence[str], body: Sequence[CsvRow]) -> bool:
    """Return whether a first row is data: it has values, or a word that recurs below it."""
    if _names_numbers(cells, body):
        return False
    cells = [cell.strip() for cell in cells]
    others = [row.cells for row in body if [cell.strip() for cell in row.cells] != cells]
    words = [(at, cell) for at, cell in enumerate(cells) if cell and not is_value(cell)]
    if any(at < len(row) and row[at].strip() == cell for at, cell in words for row in others):
        return True
    values = [cell for cell in cells if is_value(cell)]
    numberings = [[str(start + step) for step in range(len(values))] for start in (0, 1)]
    are_years = all(map(_YEAR.fullmatch, values)) and values == sorted(set(values))
    return bool(values) and not (len(values) > 2 and (are_years or values in numberings))


def _decimal_mark(body: Sequence[CsvRow], sep: str) -> str | None:
    """Return the mark that the sample shows. Between commas, a point goes without saying."""
    marked = {cell for row in body for cell in row.cells if "," in cell}
    if not marked and sep == ",":
        return None
    points = {cell for row in body for cell in row.cells if "." in cell}
    if all(map(LIST.fullmatch, marked)) and (mark := _mark_of(points)):
        return mark  # 1,3 may be a list, and so says less than 1.3
    return _mark_of(marked | points)


def _mark_of(cells: set[str]) -> str | None:
    step = 1 + len(cells) // _MAX_DECIMAL_CELLS
    return decimal_mark(read_number(cell.strip()) for cell in sorted(cells)[::step])


def _starts_plain(body: Sequence[CsvRow], at: int, decimal: str | None) -> bool:
    """Return whether a column starts with numbers that pandas can parse itself."""
    probes = _probes(body, at)
    return bool(probes) and all(map(PLAIN_NUMBER[decimal or "."].fullmatch, probes))
