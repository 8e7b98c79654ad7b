"""What the user and the command tell the reader about a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from svmcli.errors import SvmError

Format = dict[str, Any]
"""How a column was typed. A model saves this, and reads new rows by it.

kind: `number`, `text` or `date`. The other keys are present only where they apply.
na: the texts that mean missing.
unit, decimal, multiplied: a number's unit, its decimal mark, and whether k or M multiplies it.
forms: the name of a further column, which tells a number column's other cells apart.
first_year: the earliest year that two digits mean in an ARFF file.
order, clock: a date's order (`dmy` or `mdy`), and whether it is only a time of day.
spellings: the levels that are recognised in another letter case, or as another form of a number.
slips: the rare spellings seen in training, each with the level that it means.
bytes_literals: whether bytes are read as `b'north'`, which is how release 0.2.0 learned them.
"""

ALWAYS_COLUMNS = 10_000
"""In a LIBSVM file, an index up to this is a column even if it never occurs."""

ROW_WEIGHTS = "(row weight)"
"""The column in which a reader puts the weights that a file gives its rows."""

SPACE = " "
_SEPARATOR_WORDS = {
    "tab": "\t",
    "\\t": "\t",
    "space": SPACE,
    "whitespace": SPACE,
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}


@dataclass(frozen=True)
class ReadOptions:
    """The reading options of every command. What is not given is inferred from the file.

    sep: one character, `tab`, or `space` for runs of blanks.
    header_rows: the rows that the header takes, of which the first has the names.
    na: the cells that mean missing. In text columns they replace the usual markers.
    sheet: a sheet's name, or its position from 1.
    date_order: `dmy` or `mdy`, for dates such as 01/02/2024.
    """

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    no_header: bool = False
    na: Sequence[str] | None = None
    sheet: str | None = None
    date_order: str | None = None
    header_rows: int | None = None

    def __post_init__(self) -> None:
        sep = self.separator
        if sep is not None and (len(sep.encode()) != 1 or sep in '"\r\n\0'):
            raise SvmError(f"cannot split at {sep!r}", "--sep", "give one character, tab or space")
        if self.decimal not in (None, ".", ","):
            raise SvmError(f"{self.decimal!r} is no decimal mark", "--decimal", "give . or ,")
        if self.date_order not in (None, "dmy", "mdy"):
            raise SvmError(f"unknown order {self.date_order!r}", "--date-order", "give dmy or mdy")
        if self.no_header and self.header_rows:
            raise SvmError("this contradicts --no-header", "--header-rows", "leave one out")

    @property
    def separator(self) -> str | None:
        """The character that `sep` names."""
        return None if self.sep is None else _SEPARATOR_WORDS.get(self.sep.lower(), self.sep)


@dataclass(frozen=True)
class Hints:
    """What the command knows about the columns. A name that the file lacks is no error here.

    expected: names that should be in the header, such as the target.
    text: selectors of columns to read as text whatever they hold (--categorical, --text, --id).
    formats: `Table.formats` from training. Those columns take the training names and types,
        and all others are read as text, so that no row's reading depends on another row.
    sparse: training read LIBSVM's format, in which new rows may then have any label or none.
    precomputed: the rows are kernel values, so a LIBSVM file's index 0 holds serial numbers.
    counts_from_one: training read a LIBSVM file that had no index 0, so new rows may have none.
    encoding: the --encoding of training.
    keep_empty_rows: a row of empty cells is a row of missing values, and is not skipped.
    keep_bad_rows: a row that cannot be read stays in the table, and is listed in `Table.errors`.
    piped: the rows may arrive one at a time, so how a row is read may depend on the first row,
        but on no other.
    needed: the columns that a model cannot do without.
    """

    expected: Sequence[str] = ()
    text: Sequence[str] = ()
    formats: Mapping[str, Format] | None = None
    sparse: bool = False
    precomputed: bool = False
    counts_from_one: bool = False
    encoding: str | None = None
    keep_empty_rows: bool = False
    keep_bad_rows: bool = False
    piped: bool = False
    needed: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        """All the names that the header is expected to have."""
        return list(dict.fromkeys([*self.expected, *(self.formats or ())]))

    @property
    def trained_names(self) -> list[str]:
        """The names that a model knows, which a header may spell in another case or spacing."""
        return [] if self.formats is None else self.names
