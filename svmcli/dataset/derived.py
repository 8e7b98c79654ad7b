"""The columns of `--derive`, which are added to a table as soon as it is read.

Every later stage sees them as ordinary columns. A row's value depends on that row alone.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, suggestion
from svmcli.files.cells.numbers import read_number
from svmcli.files.selectors import find_column, fold
from svmcli.files.table import Table
from svmcli.settings.expressions import Node, parse
from svmcli.steps.date import PARTS, SECONDS_PER_DAY, date_part
from svmcli.steps.engine.columns import as_floats

Definitions: TypeAlias = Iterable[tuple[str, str]]


def _choose(condition: np.ndarray, if_true: np.ndarray, if_false: np.ndarray) -> np.ndarray:
    gap = None if if_true.dtype == object else np.nan
    return np.where(np.isnan(condition), gap, np.where(condition, if_true, if_false))  # type: ignore[arg-type]


def _fill(values: np.ndarray, fill: np.ndarray) -> np.ndarray:
    return np.where(pd.isna(values), fill, values)


def _piece(text: str, separator: str, number: float) -> str | None:
    """Return the trimmed piece with this number, counting from 1, or from -1 at the end."""
    pieces = text.split(separator) if separator else list(text)
    if number % 1 or not 1 <= abs(number) <= len(pieces):
        return None
    return pieces[int(number) - (number > 0)].strip() or None


def _number_in(text: str) -> float:
    number = read_number(text)
    return np.nan if number is None else number.point


def _each(function: Callable[..., Any]) -> Callable[..., np.ndarray]:
    """Return a function of arrays that calls `function` for each row."""
    return lambda *columns: np.array(list(map(function, *columns)), object)


_EQUALITIES = {"==": np.equal, "!=": np.not_equal}
_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_OF_ONE_NUMBER = {
    "-": np.negative,
    "not": np.logical_not,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "log": np.log,
    "exp": np.exp,
    "floor": np.floor,
    "round": np.rint,
}
_OF_TWO_NUMBERS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "^": np.power,
    "and": np.logical_and,
    "or": np.logical_or,
    "min": np.minimum,
    "max": np.maximum,
    **_COMPARISONS,
    **_EQUALITIES,
}
# For a name and the kinds of its arguments, the kind of the result and the function that gives it.
# Numbers and dates (in seconds) are floats with NaN for a gap, and texts are objects with None.
OPERATIONS: dict[tuple[str, ...], tuple[str, Callable[..., np.ndarray]]] = {
    **{(name, "number"): ("number", f) for name, f in _OF_ONE_NUMBER.items()},
    **{(name, "number", "number"): ("number", f) for name, f in _OF_TWO_NUMBERS.items()},
    **{(name, "date", "date"): ("number", f) for name, f in (_COMPARISONS | _EQUALITIES).items()},
    **{(name, "text", "text"): ("number", f) for name, f in _EQUALITIES.items()},
    **{(part, "date"): ("number", partial(date_part, part)) for part in PARTS},
    **{("missing", kind): ("number", pd.isna) for kind in ("number", "text", "date")},
    **{("fill", kind, kind): (kind, _fill) for kind in ("number", "text")},
    **{("if", "number", kind, kind): (kind, _choose) for kind in ("number", "text")},
    ("-", "date", "date"): ("number", lambda end, start: (end - start) / SECONDS_PER_DAY),
    ("split", "text", "text", "number"): ("text", _each(_piece)),
    ("contains", "text", "text"): ("number", _each(str.__contains__)),
    ("length", "text"): ("number", _each(len)),
    ("number", "text"): ("number", _each(_number_in)),
}
# Every other operation gives a gap if one of its arguments is a gap.
TAKES_GAPS = ("missing", "fill", "if")


def bind(definitions: Definitions, names: Iterable[str]) -> dict[str, Node]:
    """Return the tree of each derived column, with columns spelled exactly as in `names`."""
    known = list(names)
    trees = {}
    for name, expression in definitions:
        trees[name] = _with_exact_names(parse(name, expression), known)
        known.append(name)
    return trees


def _with_exact_names(node: Node, names: list[str]) -> Node:
    if node.kind == "column" and node.value not in names:
        return node._replace(value=find_column(node.value, names, node.place))
    return node._replace(arguments=tuple(_with_exact_names(each, names) for each in node.arguments))


def sources(tree: Node) -> list[str]:
    """Return the columns that an expression reads, each once."""
    return list(dict.fromkeys(node.value for node in tree.walk() if node.kind == "column"))


def needed_for(trees: Mapping[str, Node], columns: Collection[str]) -> list[str]:
    """Return the `columns`, and then all others from which some of them are derived."""
    needed = dict.fromkeys(columns)
    for name in reversed(list(trees)):
        if name in needed:
            needed |= dict.fromkeys(sources(trees[name]))
    return list(needed)


def typed_sources(definitions: Definitions) -> list[str]:
    """Return the columns that must keep their type, even if an option would make them text."""
    typed = []
    for name, expression in definitions:
        tree = parse(name, expression)
        # The added parent stands for an expression that is only a column.
        for call in Node("call", "", "", (tree,)).walk():
            kinds = [argument.kind for argument in call.arguments]
            compares_text = call.value in _EQUALITIES and "text" in kinds
            if not (compares_text or call.value in ("split", "contains", "length", "number")):
                typed += [each.value for each in call.arguments if each.kind == "column"]
    return typed


def refuse_taken_names(definitions: Definitions, table: Table) -> None:
    """Refuse a derived column that would replace one of the training data."""
    taken = {fold(name): name for name in table.names}
    for name, _ in definitions:
        if fold(name) in taken:
            what = f"there is a column {taken[fold(name)]} already"
            raise SvmError(what, f"{table.source}, --derive", "choose another name")
        taken[fold(name)] = name


def with_derived(table: Table, trees: Mapping[str, Node]) -> Table:
    """Return the table with the derived columns, which replace any columns of their names."""
    added: dict[str, Any] = {}
    computed: dict[str, tuple[str, np.ndarray]] = {}
    for name, tree in trees.items():
        for source in sources(tree):
            if source not in table.arrays and source not in computed:
                what = f"the derived column {name} needs the column {source}"
                raise SvmError(what, table.source, "give the data the columns of training")
            if source not in computed:
                computed[source] = _values(table.arrays[source])
        with np.errstate(all="ignore"):
            computed[name] = _evaluate(tree, computed, len(table))
        kind, values = computed[name]
        if kind == "date":
            cure = "take a part of it, such as month(...), or subtract another date"
            raise SvmError("a derived column cannot be a date", tree.place, cure)
        added[name] = pd.Categorical(pd.array(values, "str")) if kind == "text" else values
    return replace(table, dense=table.arrays | added)


def _values(column: Any) -> tuple[str, np.ndarray]:
    if column.dtype.kind == "O":
        return "text", column.to_numpy(object, na_value=None)
    return "date" if column.dtype.kind == "M" else "number", as_floats(column)


def _evaluate(
    node: Node, columns: Mapping[str, tuple[str, np.ndarray]], n_rows: int
) -> tuple[str, np.ndarray]:
    """Return the kind and the values of an expression. A number that is not finite is a gap."""
    if node.kind == "column":
        return columns[node.value]
    if node.kind == "number":
        return node.kind, np.full(n_rows, node.value)
    if node.kind == "text":
        return node.kind, np.full(n_rows, node.value, object)
    kinds, arguments = zip(
        *(_evaluate(each, columns, n_rows) for each in node.arguments), strict=True
    )
    kind, function = _operation(node, kinds)
    result = np.full(n_rows, None if kind == "text" else np.nan)
    known = np.ones(n_rows, bool)
    for values in () if node.value in TAKES_GAPS else arguments:
        known &= pd.notna(values)
    result[known] = function(*(values[known] for values in arguments))
    # Adding 0.0 turns -0.0 into 0.0.
    return kind, result if kind == "text" else np.where(np.isinf(result), np.nan, result + 0.0)


def _operation(call: Node, kinds: tuple[str, ...]) -> tuple[str, Callable[..., np.ndarray]]:
    if (call.value, *kinds) in OPERATIONS:
        return OPERATIONS[call.value, *kinds]
    takes = [f"({', '.join(own)})" for name, *own in OPERATIONS if name == call.value]
    if not takes:
        functions = [name for name, *_ in OPERATIONS if name.isidentifier()]
        what = f"there is no function {call.value}"
        raise SvmError(what, call.place, suggestion(call.value, functions))
    what = f"{call.value} takes {' or '.join(takes)}, not ({', '.join(kinds)})"
    raise SvmError(what, call.place, "svm check shows the type of each column")
