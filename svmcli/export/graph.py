"""A builder for ONNX graphs, in which arithmetic on a `Tensor` adds float64 operators."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import count
from typing import Any

import numpy as np

from svmcli import __version__
from svmcli.errors import SvmError, import_extra

# The earliest operator sets that can compare strings and look up doubles.
OPSETS = {"": 19, "ai.onnx.ml": 4}
IR_VERSION = 9
# An ONNX file is one protobuf message, which ends at 2 GiB.
MAX_BYTES = 2_000_000_000
ROWS = "rows"
GAP = ""
"""The string that stands for a missing category."""


def check_size(size: int) -> None:
    """Refuse a graph whose constants take this many bytes, if a file cannot hold them."""
    if size > MAX_BYTES:
        raise SvmError(
            f"the model needs over {MAX_BYTES / 1e9:g} GB, which is the limit of an ONNX file",
            cure="use --to libsvm, or fit with --approximate",
        )


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Python floats and arrays in an expression become constants."""

    graph: "Graph"
    name: str

    __array_ufunc__ = None  # so that `array * tensor` is left to the tensor

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        """Add the operator `kind` with this tensor as its first input, and return its output."""
        return self.graph.node(kind, [self, *others], attributes)[0]

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", other)

    def __lt__(self, other: Any) -> "Tensor":
        return self.op("Less", other)

    def __gt__(self, other: Any) -> "Tensor":
        return self.op("Greater", other)

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def __radd__(self, other: Any) -> "Tensor":
        return self + other

    def __rmul__(self, other: Any) -> "Tensor":
        return self * other

    def __rsub__(self, other: Any) -> "Tensor":
        return self.graph.constant(other) - self

    def __floordiv__(self, other: Any) -> "Tensor":
        return (self / other).op("Floor")

    def choose(self, if_true: Any, if_false: Any) -> "Tensor":
        """Return `if_true` where this boolean tensor is true, and `if_false` elsewhere."""
        return self.op("Where", if_true, if_false)

    def clip(self, low: Any, high: Any) -> "Tensor":
        """Return the values within the limits. Unlike the operator Clip, it is sure to keep NaN."""
        return (self < low).choose(low, (self > high).choose(high, self))

    def cast(self, dtype: Any) -> "Tensor":
        return self.op("Cast", to=self.graph.element_type(dtype))

    def take(self, places: Any, axis: int = 1) -> "Tensor":
        """Return the entries at these fixed positions along an axis, as `np.take` does."""
        return self.op("Gather", np.asarray(places, np.int64), axis=axis)

    def pick(self, table: Any) -> "Tensor":
        """Return table[self] for a constant table, in which -1 is the last entry."""
        return self.graph.constant(table).op("Gather", self)

    def sum(self, axis: int = 1, keepdims: bool = True) -> "Tensor":
        return self.op("ReduceSum", [axis], keepdims=int(keepdims))

    def argmax(self) -> "Tensor":
        """Return (rows, 1), the position of each row's largest value, or of the first of them."""
        return self.op("ArgMax", axis=1)

    def beside(self, *others: "Tensor") -> "Tensor":
        """Return this tensor's columns, followed by those of the others."""
        return self.op("Concat", *others, axis=1) if others else self

    def by_row(self, function: Callable[..., "Tensor"], *others: "Tensor") -> "Tensor":
        """Return `function` of each row of this tensor and the others, stacked.

        Its temporary values then take the memory of one row, and not of all.
        """
        return self.graph.scan(function, [self, *others])

    def places_in(self, keys: Sequence[str] | np.ndarray) -> "Tensor":
        """Return each value's position among the distinct `keys`, or -1."""
        arrays = {"keys": keys, "values": np.arange(len(keys)), "default": [-1]}
        tensors = {f"{name}_tensor": self.graph.proto(array) for name, array in arrays.items()}
        return self.op("LabelEncoder", domain="ai.onnx.ml", **tensors)

    def zero_if_finite(self) -> "Tensor":
        """Return (rows, 1), which is 0 where a row is finite throughout, and else NaN."""
        return (self - self).sum()


def total(terms: Iterable[Tensor]) -> Tensor:
    """Return the sum of one or more tensors, added in their order."""
    return reduce(Tensor.__add__, terms)


class Graph:
    """A graph under construction. No inner value takes one of the `reserved` names."""

    def __init__(self, reserved: Sequence[str]) -> None:
        self._onnx = import_extra("onnx", "onnx", "exporting to ONNX")
        self._graph = self._onnx.GraphProto(name="svm")
        self._nodes = self._graph.node
        self._size = 0
        taken = set(reserved)
        numbered = (f"v{number}" for number in count())
        self._names = (name for name in numbered if name not in taken)

    def element_type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def proto(self, value: Any, name: str | None = None) -> Any:
        """Return a constant as an `onnx.TensorProto`, and count it towards the size limit."""
        array = np.asarray(value)
        array = np.array(value, object) if array.dtype.kind == "U" else array
        self._size += array.nbytes
        check_size(self._size)
        return self._onnx.numpy_helper.from_array(array, name)

    def constant(self, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        name = next(self._names)
        self._graph.initializer.append(self.proto(value, name))
        return Tensor(self, name)

    def node(
        self, kind: str, inputs: Sequence[Any], attributes: Mapping[str, Any], outputs: int = 1
    ) -> list[Tensor]:
        """Add an operator, and return its outputs."""
        sources = [self.constant(value).name for value in inputs]
        names = [next(self._names) for _ in range(outputs)]
        self._nodes.append(self._onnx.helper.make_node(kind, sources, names, **attributes))
        return [Tensor(self, name) for name in names]

    def scan(self, function: Callable[..., Tensor], inputs: list[Tensor]) -> Tensor:
        """Add a Scan over the rows of float inputs. Its body sees the whole graph's constants."""
        rows = [Tensor(self, next(self._names)) for _ in inputs]
        body = self._onnx.GraphProto(name=next(self._names))
        body.input.extend(self._declared(row.name, float, None) for row in rows)
        self._nodes = body.node
        body.output.append(self._declared(function(*rows).name, float, None))
        self._nodes = self._graph.node
        # ONNX Runtime cannot scan no rows, so a row of zeros goes last and is cut off again.
        padded = [each.op("Pad", [0, 0, 1, 0]) for each in inputs]
        (stacked,) = self.node("Scan", padded, {"body": body, "num_scan_inputs": len(inputs)})
        return stacked.op("Slice", [0], [-1], [0])

    def input(self, name: str, dtype: Any) -> Tensor:
        """Add an input of shape (rows, 1), of floats or, for `object`, of strings."""
        self._graph.input.append(self._declared(name, dtype, [ROWS, 1]))
        return Tensor(self, name)

    def output(self, name: str, value: Tensor, dtype: Any, *columns: int) -> None:
        """Declare `value`, of shape (rows, *columns), as an output."""
        if any(column.name == name for column in self._graph.input):
            what = f"ONNX cannot give the name {name} to both a column and an output"
            raise SvmError(what, cure="rename the column and fit again")
        self._graph.node.append(self._onnx.helper.make_node("Identity", [value.name], [name]))
        self._graph.output.append(self._declared(name, dtype, [ROWS, *columns]))

    def model(self, metadata: Mapping[str, str]) -> Any:
        """Return the finished `onnx.ModelProto`."""
        helper = self._onnx.helper
        model = helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="svmcli",
            producer_version=__version__,
        )
        helper.set_model_props(model, dict(metadata))
        return model

    def _declared(self, name: str, dtype: Any, shape: list[Any] | None) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self.element_type(dtype), shape)
