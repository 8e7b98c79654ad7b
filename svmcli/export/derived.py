"""Derived columns as graph operators, for expressions of numbers and dates."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from svmcli.dataset.derived import TAKES_GAPS
from svmcli.errors import SvmError
from svmcli.export.dates import date_parts
from svmcli.export.graph import Graph, Tensor
from svmcli.settings.expressions import Node
from svmcli.steps.date import PARTS, SECONDS_PER_DAY

_ARITHMETIC = {
    "+": "Add",
    "*": "Mul",
    "/": "Div",
    "^": "Pow",
    "min": "Min",
    "max": "Max",
    "abs": "Abs",
    "sqrt": "Sqrt",
    "log": "Log",
    "exp": "Exp",
    "floor": "Floor",
    "round": "Round",
}
_COMPARISONS = {
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "==": "Equal",
}


def _is_zero(x: Tensor) -> Tensor:
    return x.op("Equal", 0.0)


def _remainder(x: Tensor, divisor: Tensor) -> Tensor:
    """Return the remainder with the sign of the divisor. Mod gives it the sign of x."""
    rest = x.op("Mod", divisor, fmod=1)
    return (rest * divisor.op("Sign") < 0.0).choose(rest + divisor, rest)


_OTHERS: dict[str, Callable[..., Tensor]] = {
    "-": lambda x, y=None: -x if y is None else x - y,
    "%": _remainder,
    "!=": lambda x, y: x.op("Equal", y).choose(0.0, 1.0),
    "not": lambda x: _is_zero(x).cast(float),
    "and": lambda x, y: _is_zero(x).op("Or", _is_zero(y)).choose(0.0, 1.0),
    "or": lambda x, y: _is_zero(x).op("And", _is_zero(y)).choose(0.0, 1.0),
    "missing": lambda x: x.op("IsNaN").cast(float),
    "fill": lambda x, fill: x.op("IsNaN").choose(fill, x),
    "if": lambda test, yes, no: test.op("IsNaN").choose(np.nan, _is_zero(test).choose(no, yes)),
}


def derived_column(
    graph: Graph, node: Node, numbers: Mapping[str, Tensor], dates: Collection[str]
) -> Tensor:
    """Return the values of an expression, with NaN for a gap, as `dataset.derived` computes them.

    numbers: the columns that are no text, among them the `dates` in seconds.
    """
    if node.kind == "number":
        return graph.constant(node.value)
    if node.kind == "column" and node.value in numbers:
        return numbers[node.value]
    if node.kind != "call":
        cure = "use --to libsvm, and apply the recipe with svm prep --model"
        raise SvmError("ONNX cannot express a derived column that reads text", node.place, cure)
    arguments = [derived_column(graph, each, numbers, dates) for each in node.arguments]
    first, *rest = arguments
    if node.value in _ARITHMETIC:
        result = first.op(_ARITHMETIC[node.value], *rest)
    elif node.value in _COMPARISONS:
        result = first.op(_COMPARISONS[node.value], *rest).cast(float)
    elif node.value in PARTS:
        (result,) = date_parts(first, [node.value])
    else:
        result = _OTHERS[node.value](*arguments)
    if (
        node.value == "-"
        and node.arguments[0].kind == "column"
        and node.arguments[0].value in dates
    ):
        result = result / SECONDS_PER_DAY
    # x - x is 0 for a finite x, and otherwise NaN.
    for values in [result, *([] if node.value in TAKES_GAPS else arguments)]:
        result = result + (values - values)
    return result
