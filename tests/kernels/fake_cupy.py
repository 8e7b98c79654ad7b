"""numpy posing as CuPy, with only the functions whose CuPy signatures have been checked."""

import threading
from functools import partial

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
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


def unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, tuple | list):
        return type(value)(map(unwrapped, value))
    return value.values if isinstance(value, GpuArray) else value


def on_gpu(function, *arguments, **options):
    result = function(*unwrapped(arguments), **{k: unwrapped(v) for k, v in options.items()})
    return tuple(map(GpuArray, result)) if isinstance(result, tuple) else GpuArray(result)


class GpuArray(NDArrayOperatorsMixin):
    """An array that, like CuPy's, neither mixes with the host's arrays nor turns into one."""

    def __init__(self, values):
        self.values = values
        self.shape = values.shape
        self.dtype = values.dtype

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return on_gpu(getattr(ufunc, method), *inputs, **options)

    def __getattr__(self, name):
        if name not in ("astype", "sum", "prod"):
            raise AttributeError(name)
        return partial(on_gpu, getattr(self.values, name))

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return GpuArray(self.values[unwrapped(index)])

    def __setitem__(self, index, value):
        self.values[unwrapped(index)] = unwrapped(value)

    def set(self, array):
        assert (array.shape, array.dtype) == (self.shape, self.dtype)
        self.values[:] = array

    @property
    def T(self):
        return GpuArray(self.values.T)


class ElementwiseKernel:
    """Runs an operation `value = EXPRESSION`, whose C++ is also Python."""

    def __init__(self, in_params, out_params, operation, name="kernel"):
        assert out_params == "float64 value"
        self.params = [each.split() for each in in_params.split(",")]
        self.expression = operation.removeprefix("value = ")

    def __call__(self, *arguments):
        names = dict(CUDA)
        for (kind, name), argument in zip(self.params, unwrapped(arguments), strict=True):
            dtype = names.setdefault("T", argument.dtype.type) if kind == "T" else kind
            assert argument.dtype == dtype
            names[name] = argument
        return GpuArray(np.asarray(eval(self.expression, names), float))


class FakeCupy:
    """It records its copies of the data and its threads, and its memory can run out."""

    max_matrix = np.inf
    max_block = np.inf

    ElementwiseKernel = ElementwiseKernel
    zeros = staticmethod(partial(on_gpu, np.zeros))
    ones = staticmethod(partial(on_gpu, np.ones))
    sqrt = staticmethod(partial(on_gpu, np.sqrt))
    isinf = staticmethod(partial(on_gpu, np.isinf))
    concatenate = staticmethod(partial(on_gpu, np.concatenate))

    def __init__(self):
        self.matrices = []
        self.threads = set()
        self.failed_allocations = 0

    def asarray(self, array):
        return GpuArray(np.array(array))

    def asnumpy(self, array):
        self.threads.add(threading.get_ident())
        return np.array(array.values)

    def empty(self, shape, dtype):
        self._allocate(np.prod(shape), self.max_matrix)
        self.matrices.append(shape)
        return GpuArray(np.full(shape, np.nan, dtype))

    def nonzero(self, array):
        self._allocate(array.values.size, self.max_block)
        return on_gpu(np.nonzero, array)

    def _allocate(self, size, limit):
        if size > limit:
            self.failed_allocations += 1
            raise MemoryError
