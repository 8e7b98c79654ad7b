"""Column names: cleaning them, matching them forgivingly, and choosing them by pattern."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import chain, count

from svmcli.errors import SvmError, listed, suggestion
from svmcli.files.options import Hints
from svmcli.files.streams import check_shape

_KIND_WORDS = {
    "numeric": ("number",),
    "categorical": ("text",),
    "nominal": ("text",),
    "date": ("date",),
    "all": ("number", "text", "date"),
}
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?")
_GAPS = re.compile(r"[\s_]+")


@lru_cache(maxsize=4096)  # A model's names and levels are folded again for each new row.
def fold(name: str) -> str:
    """Return a name without its letter case, spaces and underscores."""
    return _GAPS.sub("", unicodedata.normalize("NFKC", name).casefold())


def is_unnamed(name: str) -> bool:
    """Return whether a column had no name in its file, like the row names of pandas and R."""
    return _UNNAMED.fullmatch(name) is not None


def clean_names(header: Iterable[object], known: Iterable[str], where: str) -> list[str]:
    """Return trimmed, unique names. One that matches a `known` name by `fold` becomes that name.

    As in pandas, an empty name becomes `Unnamed: 0`, and a second `a` becomes `a.1`.
    """
    names = [re.sub(r"\s*\n\s*", " ", str(cell).strip()) for cell in header]
    check_shape(0, len(names), where)
    taken = set(names)
    suffixes: dict[str, Iterator[int]] = {}
    for position, name in enumerate(names):
        stem = name or f"Unnamed: {position}"
        is_renamed = not name or name in suffixes
        numbers = suffixes.setdefault(stem, count(1))
        if is_renamed:
            choices = chain([stem], (f"{stem}.{number}" for number in numbers))
            names[position] = next(choice for choice in choices if choice not in taken)
            taken.add(names[position])
    wanted = set(known)
    absent = _by_fold(wanted.difference(names))
    spare = _by_fold(name for name in names if name not in wanted) if absent else {}
    renamed = {
        spare[key][0]: absent[key][0]
        for key in absent
        if len(absent[key]) == len(spare.get(key, ())) == 1
    }
    return [renamed.get(name, name) for name in names]


def header_names(
    header: Sequence[object], hints: Hints, where: str, warn: Callable[[str], None]
) -> list[str]:
    """Return `clean_names`. Warn of a repeated name, or refuse it if an option names it."""
    for name, times in Counter(str(cell).strip() for cell in header).items():
        if name and times > 1:
            if hints.formats is None and fold(name) in map(fold, hints.expected):
                raise SvmError(f"{times} columns have the name {name}", where, "rename all but one")
            warn(f"{name} heads {times} columns, so the later ones get a number, as in {name}.1")
    return clean_names(header, hints.trained_names, where)


def find_column(typed: str, names: Sequence[str], where: str | None = None) -> str:
    """Return the one column that `typed` names, exactly or else in another case or spacing."""
    return names[_ColumnMatcher(names, None, where).position(typed)]


def select_columns(
    patterns: str | Sequence[str],
    names: Sequence[str],
    kinds: Sequence[str] | None = None,
    where: str | None = None,
    strict: bool = True,
) -> list[str]:
    """Return the chosen names, in the table's order.

    A pattern is a name, a glob, `first:last`, or (given `kinds`, as in `Table.kinds`) `numeric`,
    `categorical`, `date` or `all`; several may be joined by commas. A leading `-` or `!` excludes,
    from all columns if nothing is included. A column's own name wins over every other meaning.
    With `strict`, a name or glob that matches nothing is an error, placed at `where`.
    """
    columns = _ColumnMatcher(names, kinds, where)
    included: list[list[int]] = []
    excluded: set[int] = set()
    for pattern in columns.split([patterns] if isinstance(patterns, str) else patterns):
        exclude = pattern[0] in "-!" and not columns.named(pattern)
        try:
            found = columns.matching(pattern[1:].strip() if exclude else pattern)
        except SvmError:
            if strict:
                raise
            found = []
        if exclude:
            excluded.update(found)
        else:
            included.append(found)
    chosen = set().union(*included) if included or not excluded else set(range(len(names)))
    return [names[position] for position in sorted(chosen - excluded)]


def _by_fold(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(fold(name), []).append(name)
    return groups


class _ColumnMatcher:
    """Finds the positions of the columns that a user's names and patterns mean."""

    def __init__(
        self, names: Sequence[str], kinds: Sequence[str] | None, where: str | None
    ) -> None:
        self.names = names
        self.kinds = kinds
        self.where = where
        self.positions = {name: position for position, name in enumerate(names)}
        self.folded: dict[str, list[str]] | None = None

    def named(self, typed: str) -> list[str]:
        """Return the column with exactly this name, or else all that match it by `fold`."""
        if typed.strip() in self.positions:
            return [typed.strip()]
        self.folded = self.folded or _by_fold(self.names)
        return self.folded.get(fold(typed), [])

    def position(self, typed: str) -> int:
        found = self.named(typed)
        if len(found) > 1:
            raise SvmError(f"{typed} could be {listed(found)}", self.where, "type it exactly")
        if not found:
            raise SvmError(f"no column is named {typed}", self.where, suggestion(typed, self.names))
        return self.positions[found[0]]

    def split(self, patterns: Iterable[object]) -> list[str]:
        """Split the patterns at commas, except those inside a column's name."""
        longest = 1 + max((name.count(",") for name in self.names), default=0)
        found = []
        for pattern in patterns:
            parts = str(pattern).split(",")
            while parts:
                joins = (",".join(parts[:length]) for length in range(longest, 1, -1))
                part = next((text for text in joins if self.named(text.lstrip("-!"))), parts[0])
                del parts[: part.count(",") + 1]
                found.append(part.strip())
        return [part for part in found if part]

    def matching(self, pattern: str) -> list[int]:
        """Return the positions that one name, kind, range or glob selects."""
        if self.named(pattern):
            return [self.position(pattern)]
        wanted = _KIND_WORDS.get(pattern.lower())
        if self.kinds is not None and wanted:
            return [position for position, kind in enumerate(self.kinds) if kind in wanted]
        if ":" in pattern:
            return self._range(pattern)
        if not set(pattern) & set("*?["):
            return [self.position(pattern)]
        for form in (str, str.casefold):
            names = enumerate(map(form, self.names))
            if found := [at for at, name in names if fnmatchcase(name, form(pattern))]:
                return found
        cure = f"choose from {listed(self.names, most=24)}"
        raise SvmError(f"no column matches {pattern}", self.where, cure)

    def _range(self, pattern: str) -> list[int]:
        """Return the positions from `first` to `last`, whose names may hold colons too."""
        cuts = [(pattern[:at], pattern[at + 1 :]) for at, mark in enumerate(pattern) if mark == ":"]
        first, last = next((cut for cut in cuts if all(map(self.named, cut))), cuts[0])
        start = self.position(first) if first.strip() else 0
        end = self.position(last) if last.strip() else len(self.names) - 1
        return list(range(min(start, end), max(start, end) + 1))
