"""Compiled kernel values, a small tile at a time, in float32 or float64.

One side of a block is a list of rows of X (n, p). The other is packed in panels (count, p, lanes),
so that one vector holds one feature of many rows. Distances are sums of squared differences:
unlike |x|^2 + |z|^2 - 2x'z they are exactly symmetric, and accurate far from the origin.

A `measure` is what `Points.tile_measure` returns.
A `form` is the arguments of `shapes.shape`: (code, gamma, coef0, degree).
"""

from typing import Any

import numpy as np

from svmcli.kernels import shapes
from svmcli.kernels.cpu.points import DISTANCE, MIXED_DISTANCE, STORED, WHOLE_DISTANCE
from svmcli.kernels.cpu.simd import (
    SQUARE,
    VECTOR_BYTES,
    add_differing_bits,
    add_shared_bits,
    add_squared_differences,
    add_to,
    broadcast,
    fma,
    from_unsigned,
    lanes,
    load,
    prevent_unrolling,
    splat,
    store,
    transpose,
)
from svmcli.kernels.kernel import Form
from svmcli.runtime.compiling import compiled, inner

Array = np.ndarray

# The rows of a tile, which has a vector for each. Narrower vectors need more to repay the setup.
TILE_ROWS = 4096 // VECTOR_BYTES
# The terms of this many rows are summed in the tile's precision before they join a float64 total.
SUMMED_ROWS = 16

# What `fill_row` computes rows from: (X, the columns' rows of X, their panels, measure, form,
# whether each row is known). If the last array is empty, all rows are known.
RowSource = tuple[Array, Array, Array, tuple[int, int], Form, Array]

# A call for each vector would load the constants again.
_shape = inner(shapes.shape, forceinline=True)


@compiled
def pack(X: Array, rows: Array, panels: Array, first: int, last: int) -> None:
    """Write X[rows] into the panels first..last, repeating the last row as padding."""
    width = lanes(X)
    p = X.shape[1]
    final = len(rows) - 1
    for panel in range(first, last):
        for lane in range(0, width, SQUARE):
            at = panel * width + lane
            corner = panel * p * width + lane
            if p < SQUARE:
                for r in range(SQUARE):
                    for k in range(p):
                        panels[panel, k, lane + r] = X[rows[min(at + r, final)], k]
                continue
            x0 = rows[min(at, final)] * p
            x1 = rows[min(at + 1, final)] * p
            x2 = rows[min(at + 2, final)] * p
            x3 = rows[min(at + 3, final)] * p
            x4 = rows[min(at + 4, final)] * p
            x5 = rows[min(at + 5, final)] * p
            x6 = rows[min(at + 6, final)] * p
            x7 = rows[min(at + 7, final)] * p
            for start in range(0, p, SQUARE):
                # The last square overlaps the one before it.
                k = min(start, p - SQUARE)
                sources = x0 + k, x1 + k, x2 + k, x3 + k, x4 + k, x5 + k, x6 + k, x7 + k
                transpose(X, panels, (*sources, corner + k * width, width))


@inner
def _apply_shape(values: Array, start: int, stop: int, form: Form) -> None:
    """Replace these raw values by kernel values."""
    code, gamma, coef0, degree = form
    if code != shapes.IDENTITY:
        for at in range(start, stop, lanes(values)):
            store(values, at, _shape(load(values, at), code, gamma, coef0, degree))


@inner
def _zero_count(X: Array) -> Any:
    """Return the vector from which bits are counted: where floats lie 1 apart."""
    return splat(X, 2.0**23 if X.itemsize == 4 else 2.0**52)


@inner
def _count_bits(total: Any, x: Any, z: Any, kind: int) -> Any:
    return add_differing_bits(total, x, z) if kind == DISTANCE else add_shared_bits(total, x, z)


@inner
def _measure_tile(
    X: Array,
    rows: Array,
    start: int,
    count: int,
    panels: Array,
    panel: int,
    measure: tuple[int, int],
    tile: Array,
) -> None:
    """Write the raw values of `count` rows from `start` with one panel, a vector for each row.

    Four rows go together, with their sums s0 to s3 in registers.
    """
    kind, n_words = measure
    width = lanes(X)
    p = X.shape[1]
    n_numbers = p - n_words
    base = panel * p * width
    final = start + count - 1
    zero_count = _zero_count(X)
    for r in range(0, count, 4):
        x0 = rows[start + r] * p
        x1 = rows[min(start + r + 1, final)] * p
        x2 = rows[min(start + r + 2, final)] * p
        x3 = rows[min(start + r + 3, final)] * p
        s0 = splat(X, 0)
        s1 = splat(X, 0)
        s2 = splat(X, 0)
        s3 = splat(X, 0)
        if kind == MIXED_DISTANCE:
            for k in range(n_numbers, p):
                z = load(panels, base + k * width)
                s0 = s0 + np.abs(z - broadcast(X, x0 + k))
                s1 = s1 + np.abs(z - broadcast(X, x1 + k))
                s2 = s2 + np.abs(z - broadcast(X, x2 + k))
                s3 = s3 + np.abs(z - broadcast(X, x3 + k))
        elif n_words:
            s0 = zero_count
            s1 = zero_count
            s2 = zero_count
            s3 = zero_count
            for k in range(n_numbers, p):
                z = load(panels, base + k * width)
                s0 = _count_bits(s0, broadcast(X, x0 + k), z, kind)
                s1 = _count_bits(s1, broadcast(X, x1 + k), z, kind)
                s2 = _count_bits(s2, broadcast(X, x2 + k), z, kind)
                s3 = _count_bits(s3, broadcast(X, x3 + k), z, kind)
            s0 = s0 - zero_count
            s1 = s1 - zero_count
            s2 = s2 - zero_count
            s3 = s3 - zero_count
        if kind in (DISTANCE, MIXED_DISTANCE):
            for k in range(n_numbers):
                prevent_unrolling(X)  # Unrolled, it spills its sums from AVX2's 16 registers.
                z = load(panels, base + k * width)
                d0 = z - broadcast(X, x0 + k)
                d1 = z - broadcast(X, x1 + k)
                s0 = fma(d0, d0, s0)
                s1 = fma(d1, d1, s1)
                d2 = z - broadcast(X, x2 + k)
                d3 = z - broadcast(X, x3 + k)
                s2 = fma(d2, d2, s2)
                s3 = fma(d3, d3, s3)
        elif kind == WHOLE_DISTANCE:
            for k in range(n_numbers):
                z = load(panels, base + k * width)
                s0 = add_squared_differences(s0, broadcast(X, x0 + k), z)
                s1 = add_squared_differences(s1, broadcast(X, x1 + k), z)
                s2 = add_squared_differences(s2, broadcast(X, x2 + k), z)
                s3 = add_squared_differences(s3, broadcast(X, x3 + k), z)
            s0 = from_unsigned(s0)
            s1 = from_unsigned(s1)
            s2 = from_unsigned(s2)
            s3 = from_unsigned(s3)
        else:
            for k in range(n_numbers):
                z = load(panels, base + k * width)
                s0 = fma(z, broadcast(X, x0 + k), s0)
                s1 = fma(z, broadcast(X, x1 + k), s1)
                s2 = fma(z, broadcast(X, x2 + k), s2)
                s3 = fma(z, broadcast(X, x3 + k), s3)
        store(tile, r * width, s0)
        store(tile, (r + 1) * width, s1)
        store(tile, (r + 2) * width, s2)
        store(tile, (r + 3) * width, s3)


@inner
def fill_row(source: RowSource, i: int, K: Array) -> None:
    """Compute the padded row i of the block K, unless it is known.

    The values are those that `sweep` gives, to the last bit. With the measure STORED, they are
    copied from a larger kernel matrix X.
    """
    X, rows, panels, measure, form, is_known = source
    if not len(is_known) or is_known[i]:
        return
    is_known[i] = 1
    kind, n_words = measure
    if kind == STORED:
        for j in range(len(rows)):
            K[np.uintp(i), np.uintp(j)] = X[np.uintp(rows[i]), np.uintp(rows[np.uintp(j)])]
        for j in range(len(rows), K.shape[1]):
            K[np.uintp(i), np.uintp(j)] = 0
        return
    width = lanes(X)
    p = X.shape[1]
    x = rows[i] * p
    for column in range(0, K.shape[1], width):
        total = _zero_count(X)
        for k in range(p - n_words, p):
            z = load(panels, column * p + k * width)
            total = _count_bits(total, broadcast(X, x + k), z, kind)
        total = total - _zero_count(X)
        if kind == DISTANCE:
            for k in range(p - n_words):
                difference = load(panels, column * p + k * width) - broadcast(X, x + k)
                total = fma(difference, difference, total)
        else:
            for k in range(p - n_words):
                total = fma(load(panels, column * p + k * width), broadcast(X, x + k), total)
        store(K, i * K.shape[1] + column, total)
    _apply_shape(K, i * K.shape[1], (i + 1) * K.shape[1], form)


@inner
def _mirror(tile: Array, start: int, count: int, column: int, block: Array) -> None:
    """Copy above the diagonal what lies below it of the tile at (start, column) of the block."""
    width = lanes(tile)
    stride = block.shape[1]
    for c in range(0, width, SQUARE):
        for r in range(max(column + width - start, 0), count, SQUARE):
            corner = (column + c) * stride + start + r
            at = r * width + c
            upper = at, at + width, at + 2 * width, at + 3 * width
            lower = at + 4 * width, at + 5 * width, at + 6 * width, at + 7 * width
            transpose(tile, block, (*upper, *lower, corner, stride))


@inner
def _add_products(weights: Array, start: int, tile: Array, sums: Array, column: int) -> None:
    """Add the tile's rows, times the weights from `start` on, to the sums from this column on."""
    width = lanes(tile)
    n_outputs, n = weights.shape
    stride = sums.shape[1]
    count = len(tile) // width
    # Four outputs share each load of the tile.
    for output in range(0, n_outputs - 3, 4):
        s0 = splat(tile, 0)
        s1 = splat(tile, 0)
        s2 = splat(tile, 0)
        s3 = splat(tile, 0)
        for r in range(count):
            values = load(tile, r * width)
            at = output * n + start + r
            s0 = fma(values, broadcast(weights, at), s0)
            s1 = fma(values, broadcast(weights, at + n), s1)
            s2 = fma(values, broadcast(weights, at + 2 * n), s2)
            s3 = fma(values, broadcast(weights, at + 3 * n), s3)
        add_to(sums, output * stride + column, s0)
        add_to(sums, (output + 1) * stride + column, s1)
        add_to(sums, (output + 2) * stride + column, s2)
        add_to(sums, (output + 3) * stride + column, s3)
    for output in range(n_outputs - n_outputs % 4, n_outputs):
        total = splat(tile, 0)
        for r in range(count):
            total = fma(load(tile, r * width), broadcast(weights, output * n + start + r), total)
        add_to(sums, output * stride + column, total)


@compiled
def sweep(
    X: Array,
    rows: Array,
    panels: Array,
    first: int,
    last: int,
    measure: tuple[int, int],
    form: Form,
    weights: Array,
    sums: Array,
    block: Array,
    places: Array,
    square: bool,
) -> None:
    """Compute K, the kernel values of X[rows] with the panels first..last, and use it at once.

    weights (m, len(rows)) @ K is added to the float64 sums (m, padded columns). If there are
    `places`, row r of K is written to block[places[r]]. Either use may be empty.
    With the measure STORED, X holds the raw values already, in a row for each of `rows`.
    `square` says that the rows are the columns. Each value is then computed once, and written to
    both sides of the diagonal.
    """
    width = lanes(X)
    spare = np.empty((TILE_ROWS + 1) * width, X.dtype)
    tile = spare[(-spare.ctypes.data % 64) // X.itemsize :]
    is_stored = measure[0] == STORED
    # A panel stays in the cache while rows pass by. Stored rows are best read from end to end.
    stride = max(last - first, 1) if is_stored else 1
    for group in range(first, last, stride):
        for start in range(group * width if square else 0, len(rows), TILE_ROWS):
            count = min(TILE_ROWS, len(rows) - start)
            for panel in range(group, group + stride):
                column = panel * width
                if is_stored:
                    for r in range(count):
                        store(tile, r * width, load(X, rows[start + r] * X.shape[1] + column))
                else:
                    _measure_tile(X, rows, start, count, panels, panel, measure, tile)
                _apply_shape(tile, np.intp(0), count * width, form)
                for r in range(0, count, SUMMED_ROWS):
                    part = tile[r * width : min(r + SUMMED_ROWS, count) * width]
                    _add_products(weights, start + r, part, sums, column)
                if len(places):
                    for r in range(count):
                        place = places[start + r] * block.shape[1] + column
                        store(block, place, load(tile, r * width))
                if square:
                    _mirror(tile, start, count, column, block)


@compiled
def gather(source: Array, rows: Array, columns: Array, block: Array, places: Array) -> None:
    """Set block[places] = source[rows][:, columns], with no temporary array."""
    for r in range(len(rows)):
        row = np.uintp(rows[r])
        place = np.uintp(places[r])
        for c in range(len(columns)):
            block[place, np.uintp(c)] = source[row, np.uintp(columns[c])]
