"""A SIMD vector type for numba, so that hot loops do not rely on automatic vectorisation.

A vector spans several registers; LLVM splits it for the processor at hand. Each lane is computed
by the same operations in the same order, so a value never depends on its position in a batch.
Vectors take + - * / with each other or with numbers, a whole power, and numpy's `abs`, `exp`,
`sqrt`, `tanh`, `maximum` and `minimum`. Offsets count elements of a C-ordered array, unchecked.
"""

import math
import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable


def _has_avx512() -> bool:
    """Whether numba compiles for AVX-512, by the host's features and its documented variables."""
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        is_generic = os.environ.get("NUMBA_CPU_NAME", "").lower() == "generic"
        if is_generic or os.environ.get("NUMBA_ENABLE_AVX") == "0":
            return False
        try:
            features = binding.get_host_cpu_features().flatten()
        except RuntimeError:
            return False
    return "+avx512f" in features


# A vector is four registers of AVX-512, two of AVX2 or four of NEON. Four of them, which hold the
# sums of a tile, then fill half the registers.
VECTOR_BYTES = 256 if _has_avx512() else 64
# The low bits of a float that `tag` gives to an index. So an argmax can name 4,096 places.
TAG_BITS = 12
# The side of the squares that `transpose` turns.
SQUARE = 8
# By the bits of a float: those of its mantissa, the least argument of exp, and the degree of the
# polynomial that reaches its precision.
_EXP_SETTINGS = {32: (23, -50, 6), 64: (52, -500, 11)}


class Vector(types.Type):
    """The numba type of a vector of float32 or float64 lanes."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _exp_coefficients(degree: int) -> list[float]:
    """Return the coefficients, lowest first, of a polynomial near e^r for |r| <= ln(2)/2.

    Fitting (e^r - 1) / r keeps e^0 at exactly 1.
    """
    series: Any = np.polynomial.Polynomial([1 / math.factorial(k + 1) for k in range(20)])
    half = math.log(2) / 2
    fitted = np.polynomial.Chebyshev.interpolate(series, degree - 1, domain=[-half, half])
    return [1.0, *np.array(fitted.convert(kind=np.polynomial.Polynomial).coef, float).tolist()]


class _Emitter:
    """Writes LLVM instructions for one vector type."""

    def __init__(self, context: Any, builder: Any, vector: Vector) -> None:
        self.context = context
        self.b = builder
        self.vector = vector
        self.bits = vector.dtype.bitwidth
        self.floats = context.get_value_type(vector)
        self.ints = ir.VectorType(ir.IntType(self.bits), vector.lanes)

    def constant(self, value: float) -> Any:
        return self.floats([float(value)] * self.vector.lanes)

    def integer(self, value: int) -> Any:
        return self.ints([value] * self.vector.lanes)

    def shuffle(self, value: Any, lanes: Any) -> Any:
        mask = ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
        return self.b.shuffle_vector(value, value, mask)

    def splat(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, self.vector.lanes)(ir.Undefined)
        first = self.b.insert_element(empty, scalar, ir.IntType(32)(0))
        return self.shuffle(first, [0] * self.vector.lanes)

    def lift(self, value: Any, kind: Any) -> Any:
        """Return a vector as it is, and a number in every lane."""
        if isinstance(kind, Vector):
            return value
        return self.splat(self.context.cast(self.b, value, kind, self.vector.dtype))

    def call(self, name: str, *values: Any) -> Any:
        """Call the LLVM intrinsic of this name, on vectors of floats or of integers."""
        kind = values[0].type
        letter = "f" if kind == self.floats else "i"
        name = f"llvm.{name}.v{self.vector.lanes}{letter}{self.bits}"
        function = self.b.module.globals.get(name)
        if function is None:
            function = ir.Function(self.b.module, ir.FunctionType(kind, [kind] * len(values)), name)
        return self.b.call(function, values)

    def pointer(self, array: Any, kind: Any, offset: Any) -> Any:
        data = self.context.make_array(kind)(self.context, self.b, array).data
        lanes = ir.VectorType(self.context.get_value_type(kind.dtype), self.vector.lanes)
        return self.b.bitcast(self.b.gep(data, [offset]), lanes.as_pointer())

    def pick(self, comparison: str, left: Any, right: Any) -> Any:
        """Return `left` in the lanes where the comparison holds, and `right` in the others."""
        return self.b.select(self.b.fcmp_ordered(comparison, left, right), left, right)

    def exp(self, x: Any) -> Any:
        """Return e^x for x <= 0, as 2^k e^r with |r| <= ln(2)/2 and a polynomial for e^r.

        Adding 1.5 * 2^mantissa rounds k into the low bits, from where a shift moves it into the
        exponent. The floor on x keeps later products clear of slow subnormal numbers.
        """
        mantissa, floor, degree = _EXP_SETTINGS[self.bits]
        rounder = self.constant(1.5 * 2**mantissa)
        x = self.pick(">", x, self.constant(floor))
        shifted = self.call("fmuladd", x, self.constant(1 / math.log(2)), rounder)
        r = self.call("fmuladd", self.b.fsub(shifted, rounder), self.constant(-math.log(2)), x)
        *lower, top = _exp_coefficients(degree)
        value = self.constant(top)
        for coefficient in reversed(lower):
            value = self.call("fmuladd", value, r, self.constant(coefficient))
        exponent = self.b.shl(self.b.bitcast(shifted, self.ints), self.integer(mantissa))
        return self.b.bitcast(self.b.add(self.b.bitcast(value, self.ints), exponent), self.floats)

    def add_bit_count(self, total: Any, bits: Any) -> Any:
        """Add the number of set bits in each lane to the bits of `total`, as an integer."""
        counted = self.b.add(self.b.bitcast(total, self.ints), self.call("ctpop", bits))
        return self.b.bitcast(counted, self.floats)

    def tanh(self, x: Any) -> Any:
        one = self.constant(1)
        decay = self.exp(self.b.fmul(self.call("fabs", x), self.constant(-2)))
        size = self.b.fdiv(self.b.fsub(one, decay), self.b.fadd(one, decay))
        return self.call("copysign", size, x)


def _define(function: Any, result: Callable[[Vector], Any], *kinds: Any) -> Callable[..., Any]:
    """Give `function` a meaning in compiled code, for arguments of the given kinds.

    The vector type is that of the first vector among the arguments, else of the first array.
    """

    def vector_of(given: Any) -> Vector:
        vectors = [kind for kind in given if isinstance(kind, Vector)]
        return vectors[0] if vectors else Vector(given[0].dtype)

    def typer(a: Any, b: Any = None, c: Any = None) -> Any:
        given = [kind for kind in (a, b, c) if kind is not None]
        fits = len(given) == len(kinds) and all(map(isinstance, given, kinds))
        return result(vector_of(given)) if fits else None

    typers: list[Any] = [
        lambda a: typer(a),
        lambda a, b: typer(a, b),
        lambda a, b, c: typer(a, b, c),
    ]
    type_callable(function)(lambda context: typers[len(kinds) - 1])

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        @lower_builtin(function, *kinds)
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            emitter = _Emitter(context, builder, vector_of(signature.args))
            return emit(emitter, signature.args, *values)

        return emit

    return register


def _primitive(result: Callable[[Vector], Any], *kinds: Any) -> Callable[..., Any]:
    """Decorate an emitter, whose name then stands for its operation in compiled code."""
    return lambda emit: _define(emit, result, *kinds)(emit)


def _same(vector: Vector) -> Vector:
    return vector


def _lanewise(function: Any, emit: Callable[..., Any], *signatures: tuple[Any, ...]) -> None:
    """Define an operation on vectors, where a number stands for that number in every lane."""
    for kinds in signatures:
        _define(function, _same, *kinds)(
            lambda e, given, *values: emit(e, *map(e.lift, values, given))
        )


_MIXED = (Vector, Vector), (Vector, types.Number), (types.Number, Vector)
_lanewise(operator.add, lambda e, x, y: e.b.fadd(x, y), *_MIXED)
_lanewise(operator.sub, lambda e, x, y: e.b.fsub(x, y), *_MIXED)
_lanewise(operator.mul, lambda e, x, y: e.b.fmul(x, y), *_MIXED)
_lanewise(operator.truediv, lambda e, x, y: e.b.fdiv(x, y), *_MIXED)
_lanewise(np.maximum, lambda e, x, y: e.pick(">", x, y), *_MIXED)
_lanewise(np.minimum, lambda e, x, y: e.pick("<", x, y), *_MIXED)
_lanewise(np.abs, lambda e, x: e.call("fabs", x), (Vector,))
_lanewise(np.sqrt, lambda e, x: e.call("sqrt", x), (Vector,))
_lanewise(np.exp, _Emitter.exp, (Vector,))
_lanewise(np.tanh, _Emitter.tanh, (Vector,))


@_define(operator.pow, _same, Vector, types.Integer)
def _power(e: _Emitter, kinds: Any, base: Any, degree: Any) -> Any:
    """Multiply 1 by the base, `degree` times."""
    entry = e.b.block
    test, body, done = (e.b.append_basic_block(name) for name in ("test", "body", "done"))
    e.b.branch(test)
    e.b.position_at_end(test)
    left = e.b.phi(degree.type)
    product = e.b.phi(e.floats)
    left.add_incoming(degree, entry)
    product.add_incoming(e.constant(1), entry)
    e.b.cbranch(e.b.icmp_signed(">", left, degree.type(0)), body, done)
    e.b.position_at_end(body)
    left.add_incoming(e.b.sub(left, degree.type(1)), body)
    product.add_incoming(e.b.fmul(product, base), body)
    e.b.branch(test)
    e.b.position_at_end(done)
    return product


@_primitive(_same, Vector, types.Type, Vector)
def fma(e: _Emitter, kinds: Any, *values: Any) -> Any:
    """fma(vector, vector or number, vector): the first times the second plus the third."""
    return e.call("fmuladd", *map(e.lift, values, kinds))


@_primitive(lambda vector: types.intp, types.Array)
def lanes(e: _Emitter, kinds: Any, array: Any) -> Any:
    """lanes(array): how many of its elements make a vector."""
    return e.context.get_constant(types.intp, e.vector.lanes)


@_primitive(lambda vector: types.none, types.Array)
def prevent_unrolling(e: _Emitter, kinds: Any, array: Any) -> Any:
    """prevent_unrolling(any array): keep LLVM from unrolling the loop in which it stands.

    It emits empty inline assembly. That counts as a call, and loops with calls are not unrolled.
    """
    e.b.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
    return e.context.get_dummy_value()


@_primitive(_same, types.Array, types.Number)
def splat(e: _Emitter, kinds: Any, array: Any, value: Any) -> Any:
    """splat(array, number): the number in every lane of a vector of the array's precision."""
    return e.lift(value, kinds[1])


@_primitive(_same, types.Array, types.Integer)
def load(e: _Emitter, kinds: Any, array: Any, offset: Any) -> Any:
    """load(array, offset): the vector that starts at this element."""
    return e.b.load(e.pointer(array, kinds[0], offset), align=1, typ=e.floats)


@_primitive(_same, types.Array, types.Integer)
def broadcast(e: _Emitter, kinds: Any, array: Any, offset: Any) -> Any:
    """broadcast(array, offset): one element in every lane."""
    element = e.b.bitcast(e.pointer(array, kinds[0], offset), e.floats.element.as_pointer())
    return e.splat(e.b.load(element, typ=e.floats.element))


@_primitive(lambda vector: types.none, types.Array, types.Integer, Vector)
def store(e: _Emitter, kinds: Any, array: Any, offset: Any, value: Any) -> Any:
    """store(array, offset, vector): write the vector from this element on."""
    e.b.store(value, e.pointer(array, kinds[0], offset), align=1)
    return e.context.get_dummy_value()


@_primitive(lambda vector: types.none, types.Array, types.Integer, Vector)
def add_to(e: _Emitter, kinds: Any, array: Any, offset: Any, value: Any) -> Any:
    """add_to(float64 array, offset, vector): add a vector of either precision to the array."""
    doubles = ir.VectorType(ir.DoubleType(), e.vector.lanes)
    place = e.pointer(array, kinds[0], offset)
    wide = value if e.bits == 64 else e.b.fpext(value, doubles)
    e.b.store(e.b.fadd(e.b.load(place, align=1, typ=doubles), wide), place, align=1)
    return e.context.get_dummy_value()


@_primitive(lambda vector: types.none, types.Array, types.Array, types.UniTuple)
def transpose(e: _Emitter, kinds: Any, source: Any, target: Any, places: Any) -> Any:
    """transpose(source, target, places): copy a square of side SQUARE, turned.

    `places` holds the offset of each row in the source, and then the target's offset and stride.
    Interleaving the first half of the rows with the second, log2(SQUARE) times, transposes them.
    """
    *offsets, first, stride = (e.b.extract_value(places, place) for place in range(SQUARE + 2))
    row = ir.VectorType(e.floats.element, SQUARE)

    def address(array: Any, kind: Any, offset: Any) -> Any:
        return e.b.bitcast(e.pointer(array, kind, offset), row.as_pointer())

    rows = [e.b.load(address(source, kinds[0], at), align=1, typ=row) for at in offsets]
    half = SQUARE // 2
    mask = ir.VectorType(ir.IntType(32), SQUARE)
    masks = [mask([k + i // 2 + i % 2 * SQUARE for i in range(SQUARE)]) for k in (0, half)]
    for _ in range(half.bit_length()):
        rows = [e.b.shuffle_vector(rows[r], rows[r + half], m) for r in range(half) for m in masks]
    for r, value in enumerate(rows):
        offset = e.b.add(first, e.b.mul(stride, stride.type(r)))
        e.b.store(value, address(target, kinds[1], offset), align=1)
    return e.context.get_dummy_value()


@_primitive(_same, Vector, Vector, Vector)
def add_differing_bits(e: _Emitter, kinds: Any, total: Any, x: Any, z: Any) -> Any:
    """add_differing_bits(total, x, z): add the number of bits in which x and z differ.

    The lanes of `total` must lie where floats are 1 apart, from 2^23 or in float64 from 2^52.
    There, adding integers to their bits adds to their values.
    """
    return e.add_bit_count(total, e.b.xor(e.b.bitcast(x, e.ints), e.b.bitcast(z, e.ints)))


@_primitive(_same, Vector, Vector, Vector)
def add_shared_bits(e: _Emitter, kinds: Any, total: Any, x: Any, z: Any) -> Any:
    """add_shared_bits(total, x, z): as `add_differing_bits`, for the bits that both have."""
    return e.add_bit_count(total, e.b.and_(e.b.bitcast(x, e.ints), e.b.bitcast(z, e.ints)))


@_primitive(_same, Vector, Vector, Vector)
def add_squared_differences(e: _Emitter, kinds: Any, total: Any, x: Any, z: Any) -> Any:
    """add_squared_differences(total, x, z): for float32 lanes that really hold integers.

    A lane of x or z holds two of 16 bits, and one of `total` has 32. LLVM turns this pattern into
    the processor's multiply-add of pairs.
    """
    count = VECTOR_BYTES // 2
    halves = ir.VectorType(ir.IntType(16), count)
    differences = e.b.sub(e.b.bitcast(z, halves), e.b.bitcast(x, halves))
    wide = e.b.sext(differences, ir.VectorType(ir.IntType(32), count))
    squares = e.b.mul(wide, wide)
    pairs = e.b.add(e.shuffle(squares, range(0, count, 2)), e.shuffle(squares, range(1, count, 2)))
    return e.b.bitcast(e.b.add(e.b.bitcast(total, pairs.type), pairs), e.floats)


@_primitive(_same, Vector)
def from_unsigned(e: _Emitter, kinds: Any, value: Any) -> Any:
    """from_unsigned(vector): the unsigned integers that its lanes really hold, as floats."""
    return e.b.uitofp(e.b.bitcast(value, e.ints), e.floats)


@_primitive(_same, Vector, types.Integer)
def tag(e: _Emitter, kinds: Any, value: Any, start: Any) -> Any:
    """tag(vector, start): start + lane in the last TAG_BITS bits, so that a max is an argmax."""
    first = e.splat(e.b.trunc(start, e.ints.element))
    index = e.b.or_(first, e.ints(list(range(e.vector.lanes))))
    kept = e.b.and_(e.b.bitcast(value, e.ints), e.integer(-1 << TAG_BITS))
    return e.b.bitcast(e.b.or_(kept, index), e.floats)


@_primitive(lambda vector: vector.dtype, Vector)
def largest(e: _Emitter, kinds: Any, value: Any) -> Any:
    """largest(vector): its largest lane."""
    count = e.vector.lanes
    while count > 1:
        count //= 2
        halves = e.shuffle(value, range(count)), e.shuffle(value, range(count, 2 * count))
        value = e.pick(">", *halves)
    return e.b.extract_element(value, ir.IntType(32)(0))


@_primitive(lambda vector: types.intp, Vector)
def largest_tag(e: _Emitter, kinds: Any, value: Any) -> Any:
    """largest_tag(tagged vector): the index that its largest lane carries."""
    bits = e.b.bitcast(largest(e, kinds, value), e.ints.element)
    return e.b.zext(
        e.b.and_(bits, e.ints.element((1 << TAG_BITS) - 1)), e.context.get_value_type(types.intp)
    )
