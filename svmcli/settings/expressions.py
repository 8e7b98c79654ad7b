"""Parse the expressions of `--derive` into trees. Nothing in them is ever run as Python."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from svmcli.errors import SvmError
from svmcli.values import is_list, read_text, refusal

MAX_DERIVED_COLUMNS = 200
MAX_LENGTH = 2000
# Operations inside one another. A sum of n columns is n deep.
MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?(?![\w.]))
    | (?P<name>[\w.]+)
    | (?P<column>`[^`]+`)
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<symbol>\*\*|[<>=!]=|\S)""",
    re.VERBOSE,
)
_COMPARISON = 4
# How tightly each operator binds.
_INFIX = {
    "or": 1,
    "and": 2,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), _COMPARISON),
    **dict.fromkeys("+-", 5),
    **dict.fromkeys("*/%", 6),
    "^": 8,
}
_PREFIX = {"not": 3, "-": 7}
_CURE_FOR_SYMBOL = {
    "=": "compare with ==",
    "&": "write and",
    "|": "write or",
    "!": "write not",
    "`": "close the name with `",
    '"': "close the text",
    "'": "close the text",
}


class Node(NamedTuple):
    """A part of an expression.

    kind: "number", "text" or "column" for a leaf, and "call" for an operator or a function.
    value: the constant, or the name of the column, operator or function.
    place: where it stands, for messages.
    """

    kind: str
    value: Any
    place: str
    arguments: tuple["Node", ...] = ()
    depth: int = 1

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all nodes below it."""
        yield self
        for argument in self.arguments:
            yield from argument.walk()


def parse(name: str, expression: str) -> Node:
    """Return the tree of the expression for the derived column `name`."""
    if len(expression) > MAX_LENGTH:
        what = f"it has over {MAX_LENGTH:,} characters"
        raise SvmError(what, f"the expression for {name}", "divide it between several columns")
    parser = _Parser(name, expression)
    tree = parser.expression(0, 1)
    parser.expect("", "an operator")
    if all(node.kind != "column" for node in tree.walk()):
        cure = "quotes make text, and backticks the name of a column"
        raise SvmError("it reads no column", f"the expression for {name}", cure)
    return tree


class _Parser:
    """A precedence-climbing parser. `kind`, `text` and `place` describe the next token."""

    def __init__(self, name: str, expression: str) -> None:
        self.name = name
        self.source = expression
        self.tokens = _TOKEN.finditer(expression)
        self.advance()

    def advance(self) -> None:
        token = next(self.tokens, None)
        self.kind = token.lastgroup if token else None
        self.text = token[0] if token else ""
        if self.text == "**":
            self.text = "^"
        start = token.start() if token else len(self.source)
        self.place = f"the expression for {self.name}, character {start + 1}"

    def expect(self, text: str, wanted: str) -> None:
        if self.text != text:
            raise self.unexpected(wanted)
        self.advance()

    def unexpected(self, wanted: str) -> SvmError:
        cure = _CURE_FOR_SYMBOL.get(self.text)
        if self.kind == "name" and self.text not in _INFIX:
            cure = "put a name that has spaces or signs between backticks"
        return SvmError(f"expected {wanted}, not {self.text[:40] or 'the end'}", self.place, cure)

    def expression(self, precedence: int, depth: int) -> Node:
        """Read operands for as long as their operators bind more tightly than `precedence`."""
        _check_depth(depth, self.place)
        left = self.operand(depth)
        while _INFIX.get(self.text, 0) > precedence:
            operator = self.text
            place = self.place
            self.advance()
            # Powers group from the right, and all else from the left.
            right = self.expression(_INFIX[operator] - (operator == "^"), depth + 1)
            if _INFIX[operator] == _INFIX.get(self.text) == _COMPARISON:
                raise SvmError("comparisons cannot be chained", self.place, "join them with and")
            left = _call(operator, place, [left, right])
        return left

    def operand(self, depth: int) -> Node:
        kind = self.kind
        text = self.text
        place = self.place
        if text in ("and", "or") or (kind in ("symbol", None) and text not in ("(", "-")):
            raise self.unexpected("a column, a number or a function")
        self.advance()
        if text in _PREFIX:
            return _call(text, place, [self.expression(_PREFIX[text], depth + 1)])
        if text == "(":
            inner = self.expression(0, depth + 1)
            self.expect(")", "an operator or )")
            return inner
        if kind == "number":
            if math.isinf(float(text)):
                raise SvmError("this number is too large", place)
            return Node(kind, float(text), place)
        if kind in ("text", "column"):
            return Node(kind, text[1:-1], place)
        if self.text != "(":
            return Node("column", text, place)
        arguments: list[Node] = []
        while not arguments or self.text == ",":
            self.advance()
            arguments.append(self.expression(0, depth + 1))
        self.expect(")", "an operator, a comma or )")
        return _call(text.casefold(), place, arguments)


def _call(name: str, place: str, arguments: list[Node]) -> Node:
    depth = 1 + max(argument.depth for argument in arguments)
    _check_depth(depth, place)
    return Node("call", name, place, tuple(arguments), depth)


def _check_depth(depth: int, place: str) -> None:
    if depth > MAX_DEPTH:
        what = f"operations nest over {MAX_DEPTH} deep"
        raise SvmError(what, place, "divide the expression between several columns")


def read_definitions(value: Any) -> tuple[tuple[str, str], ...]:
    """Return checked pairs of a name and an expression, from a mapping or from `name = ...`."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        texts = value if is_list(value) else [value]
        pairs = [pair for text in texts for pair in _split_definitions(read_text(text))]
    if len(pairs) > MAX_DERIVED_COLUMNS:
        raise SvmError(f"takes at most {MAX_DERIVED_COLUMNS} columns, not {len(pairs):,}")
    definitions: dict[str, str] = {}
    for key, expression in pairs:
        name = read_text(key)
        token = _TOKEN.fullmatch(name)
        if not token or token.lastgroup != "name":
            raise refusal(name, "a name of letters, digits, _ and .")
        if name in definitions:
            raise SvmError(f"{name} is given twice", cure="keep one")
        definitions[name] = read_text(expression)
        try:
            parse(name, definitions[name])
        except SvmError as error:  # The caller adds the place in the config.
            raise SvmError(f"{error.where}: {error.what}", cure=error.cure) from None
    return tuple(definitions.items())


def _split_definitions(text: str) -> Iterator[tuple[str, str]]:
    """Yield the pairs in `a = x, b = y`, which is also how a repeated option arrives."""
    tokens = list(_TOKEN.finditer(text))
    triples = zip(tokens, tokens[2:], strict=False)
    commas = [comma.start() for comma, sign in triples if (comma[0], sign[0]) == (",", "=")]
    for start, stop in zip([-1, *commas], [*commas, None], strict=True):
        name, sign, expression = text[start + 1 : stop].partition("=")
        if not sign:
            raise refusal(name, "a name and an expression, such as 'area = first + second'")
        yield name, expression
