"""numpy posing as CuPy, with only the functions whose CuPy signatures have been checked."""

from types import SimpleNamespace

import numpy as np
from scipy.special import jv

# The CUDA functions that an element-wise kernel may call.
CUDA = {
    "exp": np.exp,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "fabs": np.abs,
    "fmin": np.fmin,
    "pow": np.power,
    "jn": jv,
}


def refuse_host_arrays(*arrays):
    if any(type(each) is np.ndarray for each in arrays):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")


class CardArray(np.ndarray):
    """An array that, like CuPy's, refuses arithmetic with an array on the host."""

    def __array_ufunc__(self, ufunc, method, *inputs, out=(), **options):
        refuse_host_arrays(*inputs, *out)
        inputs = [np.asarray(each) if isinstance(each, CardArray) else each for each in inputs]
        if out:
            options["out"] = tuple(map(np.asarray, out))
        return np.asarray(getattr(ufunc, method)(*inputs, **options)).view(CardArray)

    def __setitem__(self, index, value):
        refuse_host_arrays(value)
        super().__setitem__(index, value)


class ElementwiseKernel:
    """Runs an operation `value = EXPRESSION`, whose C++ is also Python."""

    def __init__(self, in_params, out_params, operation, name="kernel"):
        assert out_params == "float64 value"
        self.params = [each.split() for each in in_params.split(",")]
        self.expression = operation.removeprefix("value = ")

    def __call__(self, *arguments):
        refuse_host_arrays(*arguments)
        names = dict(CUDA)
        for (kind, name), argument in zip(self.params, arguments, strict=True):
            dtype = names.setdefault("T", argument.dtype.type) if kind == "T" else kind
            assert argument.dtype == dtype
            names[name] = np.asarray(argument)
        return np.asarray(eval(self.expression, names), float).view(CardArray)


def on_card(function):
    def call(*arguments, **options):
        refuse_host_arrays(*arguments)
        result = function(*arguments, **options)
        return None if result is None else result.view(CardArray)

    return staticmethod(call)


class FakeCupy(SimpleNamespace):
    """It lists the shapes of its uploads, and its memory can run out."""

    max_upload = np.inf
    max_block = np.inf
    free_bytes = 1e9

    ElementwiseKernel = ElementwiseKernel
    linalg = SimpleNamespace(inv=on_card(np.linalg.inv))
    zeros = on_card(np.zeros)
    ones = on_card(np.ones)
    maximum = on_card(np.maximum)
    sqrt = on_card(np.sqrt)
    isinf = on_card(np.isinf)
    clip = on_card(np.clip)
    where = on_card(np.where)
    fill_diagonal = on_card(np.fill_diagonal)

    def __init__(self, **replaced):
        super().__init__(uploads=[], **replaced)
        self.cuda = SimpleNamespace(
            Device=lambda: SimpleNamespace(mem_info=(self.free_bytes, 8e10))
        )

    def asarray(self, array):
        self.uploads.append(array.shape)
        if array.size > self.max_upload:
            raise MemoryError
        return np.array(array).view(CardArray)

    def asnumpy(self, array):
        assert isinstance(array, CardArray)
        return np.array(array)

    def empty(self, shape, dtype):
        if np.prod(shape) > self.max_block:
            raise MemoryError
        return np.full(shape, np.nan, dtype).view(CardArray)

    def concatenate(self, arrays, axis):
        refuse_host_arrays(*arrays)
        return np.concatenate(arrays, axis).view(CardArray)

    def nonzero(self, array):
        if array.size > self.max_block:
            raise MemoryError
        return tuple(each.view(CardArray) for each in np.nonzero(array))
