"""The kernels' element-wise functions as single passes over a block on the GPU.

Running `shapes.shape` on a CuPy array would make one pass for each operation, and the GPU's
memory is the limit. So it runs once on a symbol, and CuPy compiles the expression that it leaves.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from svmcli.kernels.kernel import Form
from svmcli.kernels.shapes import largest_slope, shape

_CUDA_FORMS = {
    np.add: "({} + {})",
    np.multiply: "({} * {})",
    np.negative: "(-{})",
    np.power: "pow({}, {})",
    np.minimum: "fmin({}, {})",
    np.absolute: "fabs({})",
    np.sqrt: "sqrt({})",
    np.exp: "exp({})",
    np.tanh: "tanh({})",
}


class _Expression(NDArrayOperatorsMixin):
    """An expression of the type T in CUDA C++, which numpy's functions make longer."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        texts = (x.text if isinstance(x, _Expression) else f"T({float(x)!r})" for x in inputs)
        return _Expression(_CUDA_FORMS[ufunc].format(*texts))


def shaped(cupy: Any, raw: Any, form: Form) -> Any:
    """Return `shape(raw, *form)` in float64, computed in the precision of the raw values."""
    code, gamma, coef0, degree = form
    number = raw.dtype.type
    return _shape_kernel(cupy.ElementwiseKernel, code, degree)(raw, number(gamma), number(coef0))


def bessel_function(cupy: Any, order: int, r: Any) -> Any:
    """Return the Bessel function of the first kind, which CuPy has only for the orders 0 and 1."""
    kernel = cupy.ElementwiseKernel(
        "int32 order, float64 r", "float64 value", "value = jn(order, r)"
    )
    return kernel(np.int32(order), r)


@cache
def _shape_kernel(elementwise_kernel: Any, code: int, degree: int) -> Any:
    symbols: list[Any] = [_Expression(name) for name in ("x", "gamma", "coef0")]
    raw, gamma, coef0 = symbols
    if largest_slope(code, 1.0):
        # Rounding in a matrix product can leave a squared distance just below 0.
        raw = abs(raw)
    operation = f"value = {shape(raw, code, gamma, coef0, degree).text}"
    return elementwise_kernel("T x, T gamma, T coef0", "float64 value", operation, "svmcli_shape")
