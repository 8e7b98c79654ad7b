"""The compiled level: optimality conditions, working sets, and SMO on a dense block.

Names follow `problem`: b holds the variables and G the gradient. `limits` is (lower, upper,
group, epsilon). `ends` (2, 2) holds, for each group, the largest gain from a rise and the
smallest loss from a fall.
"""

import numpy as np

from svmcli.kernels.compiling import brief, compiled, inner
from svmcli.kernels.simd import (
    PAD,
    TAG_BITS,
    fma,
    lanes,
    largest,
    largest_tag,
    load,
    splat,
    store,
    tag,
)

Array = np.ndarray
Limits = tuple[Array, Array, Array, float]

LARGEST_BLOCK = 1 << TAG_BITS
# Stands for "cannot move", so that loops need no branches. It is finite in float32.
BLOCKED = 1e30
_BINS = 256
_SPREAD = 0.7
_RISE, _FALL, _GRADIENT, _DIAGONAL, _VECTORS = 0, 2, 4, 5, 6


@inner
def _offsets(b: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    """What to add to G for the gain from a rise, and for the loss from a fall."""
    rise, fall = -epsilon if b >= 0 else epsilon, epsilon if b <= 0 else -epsilon
    return rise - BLOCKED * (b >= upper), fall + BLOCKED * (b <= lower)


@inner
def _slopes(b: Array, G: Array, limits: Limits, i: int) -> tuple[float, float]:
    rise, fall = _offsets(b[i], limits[0][i], limits[1][i], limits[3])
    return G[i] + rise, G[i] + fall


@brief
def gap(b: Array, G: Array, limits: Limits, ends: Array) -> float:
    """The largest violation of optimality; also fills `ends`."""
    top0 = top1 = -BLOCKED
    bottom0 = bottom1 = BLOCKED
    for i in range(len(b)):
        gain, loss = _slopes(b, G, limits, i)
        second = limits[2][i] != 0
        top0, top1 = (
            max(top0, -BLOCKED if second else gain),
            max(top1, gain if second else -BLOCKED),
        )
        bottom0 = min(bottom0, BLOCKED if second else loss)
        bottom1 = min(bottom1, loss if second else BLOCKED)
    ends[0, 0], ends[0, 1], ends[1, 0], ends[1, 1] = top0, bottom0, top1, bottom1
    return max(top0 - bottom0, top1 - bottom1)


@inner
def _violation(b: Array, G: Array, limits: Limits, ends: Array, i: int) -> tuple[float, float]:
    """What variable i gains with its best partner, by rising and by falling."""
    gain, loss = _slopes(b, G, limits, i)
    return gain - ends[limits[2][i], 1], ends[limits[2][i], 0] - loss


@brief
def violations(b: Array, G: Array, limits: Limits, ends: Array) -> Array:
    """(2, n): each variable's gap with its best partner, by rising and by falling."""
    sides = np.empty((2, len(b)))
    top0, bottom0, top1, bottom1 = ends[0, 0], ends[0, 1], ends[1, 0], ends[1, 1]
    for i in range(len(b)):
        gain, loss = _slopes(b, G, limits, i)
        sides[0, i] = gain - (bottom1 if limits[2][i] else bottom0)
        sides[1, i] = (top1 if limits[2][i] else top0) - loss
    return sides


@brief
def levels(b: Array, G: Array, limits: Limits) -> Array:
    """For each group, the mean slope of its free variables, or else the middle of its ends."""
    result, ends = np.empty(2), np.empty((2, 2))
    gap(b, G, limits, ends)
    for g in range(2):
        total, count = 0.0, 0
        for i in range(len(b)):
            gain, loss = _slopes(b, G, limits, i)
            free = (gain == loss) & (limits[2][i] == g)
            total, count = total + free * gain, count + free
        top, bottom = ends[g, 0], ends[g, 1]
        top, bottom = bottom if top <= -BLOCKED else top, top if bottom >= BLOCKED else bottom
        result[g] = total / count if count else (top + bottom) / 2
    return result


@compiled
def working_set(sides: Array, group: Array, width: float, kept: Array, size: int) -> Array:
    """At most `size` variables, in order: those in `kept`, and violators from each end.

    A histogram of the violations, from `width` (the gap) down to -width / 2, finds the worst
    without sorting. The worst tend to be neighbours, which a few steps settle together, so part
    of each share is spread evenly over the lesser violators.
    """
    n, scale = len(group), (_BINS - 2) / (1.5 * width)
    bins, table = np.empty(n, np.uint16), np.empty((2, 4 * _BINS))
    counts, rates = table[0], table[1]
    for k in range(4 * _BINS):
        counts[k] = rates[k] = 0
    for i in range(n):
        rising, falling = sides[0, i], sides[1, i]
        depth = min(max((width - max(rising, falling)) * scale + 0.999999, 0), _BINS - 1)
        bins[i] = (2 * group[i] + (falling > rising)) * _BINS + np.int32(depth)
    for i in kept:
        bins[i] = _BINS - 1
    for i in range(n):
        counts[bins[i]] += 1
    _share_out(counts, rates, size - len(kept) - 4)
    for i in kept:
        bins[i] = 4 * _BINS - 1
    rates[4 * _BINS - 1] = 1
    chosen, count = np.empty(size + 1, np.intp), 0
    for k in range(4):
        counts[k] = 0.999
    for i in range(n):
        k = bins[i]
        rate = rates[k]
        if rate > 0:
            credit = counts[k // _BINS] + rate
            take = (rate >= 1) | (credit >= 1)
            counts[k // _BINS] = credit - take
            chosen[count] = i
            count = min(count + take, size)
    return chosen[:count]


@inner
def _share_out(counts: Array, rates: Array, room: float) -> None:
    """Set the share of each bin to take. The last bin of an end holds what is out of range."""
    for attempt in range(2):
        hungry = 0
        for first in range(0, 4 * _BINS, _BINS):
            left = 0.0
            for k in range(first, first + _BINS - 1):
                left += counts[k] * (1 - rates[k])
            hungry += left > 0
        share = room / max(hungry, 1)
        for first in range(0, 4 * _BINS, _BINS):
            left, lesser = share, 1e-9
            if attempt == 0:
                for k in range(first, first + _BINS // 3):
                    lesser += counts[k]
                for k in range(first, first + _BINS // 3):
                    rates[k] = min(_SPREAD * share / lesser, 1)
                    left -= rates[k] * counts[k]
            for k in range(first, first + _BINS - 1):
                wanted = counts[k] * (1 - rates[k])
                if wanted > 0 and left > 0:
                    rates[k] = 1 if wanted <= left else rates[k] + left / counts[k]
                    left -= min(wanted, left)
            room -= share - left


@compiled
def solve_block(
    K: Array, b: Array, G: Array, limits: Limits, tolerance: float, budget: int, spare: Array
) -> int:
    """Improve b and G in place until the gap is within tolerance; return the iterations used.

    K is (n, padded n), and `spare` is flat scratch of its type, with (n + 8) * padded n elements.
    Each stage runs SMO on the variables that can still violate, then brings G up to date in
    float64. It returns early when `budget` iterations are spent.
    """
    n, used = len(b), 0
    ends, active, start = np.empty((2, 2)), np.empty(n, np.intp), np.empty(n)
    ready = np.empty(n, np.uint8)
    while used < budget:
        width = gap(b, G, limits, ends)
        if not width > tolerance:
            break
        m = 0
        for i in range(n):
            rising, falling = _violation(b, G, limits, ends, i)
            active[m], start[i] = i, b[i]
            m += max(rising, falling) > 0
        if m > 0.7 * n:
            m = n
            for i in range(n):
                active[i] = i
        target = max(0.9 * tolerance, width / 8)
        cap = min(budget - used, 10 * n + 1000)
        done = _smo(K, b, G, limits, ends, active[:m], ready, target, cap, spare)
        for i in range(n):
            step = b[i] - start[i]
            if step != 0:
                for j in range(n):
                    G[np.uintp(j)] -= step * K[np.uintp(i), np.uintp(j)]
        used += done
        if done == 0:
            break
    return used


@inner
def _row(K: Array, active: Array, ready: Array, i: int, spare: Array) -> tuple[Array, int]:
    """An array and an offset for row i of K among the active variables, gathered on first use."""
    m = len(active)
    if m == len(K):
        return K.reshape(K.size), i * K.shape[1]
    size = -(-m // PAD) * PAD
    offset = (_VECTORS + i) * size
    if not ready[i]:
        ready[i], row = 1, np.uintp(active[i])
        for j in range(m):
            spare[np.uintp(offset + j)] = K[row, np.uintp(active[np.uintp(j)])]
        for j in range(m, size):
            spare[offset + j] = 0
    return spare, offset


@inner
def _smo(
    K: Array,
    b: Array,
    G: Array,
    limits: Limits,
    ends: Array,
    active: Array,
    ready: Array,
    target: float,
    cap: int,
    spare: Array,
) -> int:
    """SMO with second-order selection (Fan, Chen and Lin 2005), in the precision of K.

    i gains most from a rise. j maximises (gain_i - loss_j)^2 / (K_ii + K_jj - 2 K_ij) in i's
    group. Two groups take turns. Gradients are held relative to the level that they approach,
    where floating point is finest.
    """
    lower, upper, group, epsilon = limits
    m, width, turn = len(active), lanes(K), 0
    size = -(-m // PAD) * PAD
    gradient, diagonal = _GRADIENT * size, _DIAGONAL * size
    for k in range(size):
        spare[_RISE * size + k] = spare[(_RISE + 1) * size + k] = -BLOCKED
        spare[_FALL * size + k] = spare[(_FALL + 1) * size + k] = BLOCKED
        spare[gradient + k] = spare[diagonal + k] = 0
    for k in range(m):
        v, ready[k] = active[k], 0
        g, turn = np.intp(group[v]), max(turn, np.intp(group[v]))
        rise, fall = _offsets(b[v], lower[v], upper[v], epsilon)
        spare[(_RISE + g) * size + k], spare[(_FALL + g) * size + k] = rise, fall
        if ends[g, 0] > ends[g, 1]:
            spare[gradient + k] = G[v] - (ends[g, 0] + ends[g, 1]) / 2
        spare[diagonal + k] = K[v, v]
    row_i = row_j = spare
    at_i = at_j = diagonal
    step, g, idle, done = 0.0, 0, 0, 0
    while done < cap and idle <= turn:
        g = (g + 1) & turn
        rises, falls, best = (_RISE + g) * size, (_FALL + g) * size, splat(K, -BLOCKED)
        for k in range(0, size, width):
            change = load(row_j, at_j + k) - load(row_i, at_i + k)
            slope = fma(change, step, load(spare, gradient + k))
            store(spare, gradient + k, slope)
            best = np.maximum(best, tag(slope + load(spare, rises + k), k))
        i, step, idle = min(largest_tag(best), m - 1), 0.0, idle + 1
        gain, own = spare[gradient + i] + spare[rises + i], spare[diagonal + i]
        if gain < -BLOCKED / 2:
            continue
        row_i, at_i = _row(K, active, ready, i, spare)
        best, widest, flat = splat(K, -1), splat(K, 0), 1e-12 * max(abs(own), 1e-3)
        for k in range(0, size, width):
            lead = np.maximum(gain - (load(spare, gradient + k) + load(spare, falls + k)), 0)
            curve = fma(load(row_i, at_i + k), -2, load(spare, diagonal + k) + own)
            widest = np.maximum(widest, lead)
            best = np.maximum(best, tag(lead * lead / np.maximum(curve, flat), k))
        j = min(largest_tag(best), m - 1)
        lead_j = gain - (spare[gradient + j] + spare[falls + j])
        if not (largest(widest) > target and lead_j > 0):
            continue
        row_j, at_j = _row(K, active, ready, j, spare)
        u, v = active[i], active[j]
        # With epsilon the slope changes at 0, so a step stops there.
        ceiling, floor = 0.0 if b[u] < 0 else upper[u], 0.0 if b[v] > 0 else lower[v]
        curve_j = max(np.float64(own) + spare[diagonal + j] - 2.0 * row_i[at_i + j], flat)
        step = min(lead_j / curve_j, ceiling - b[u], b[v] - floor)
        # A remainder that is only rounding would leave a variable a hair inside its bound.
        reach = step * (1 + 1e-12)
        b[u] = ceiling if reach >= ceiling - b[u] else b[u] + step
        b[v] = floor if reach >= b[v] - floor else b[v] - step
        spare[rises + i], spare[falls + i] = _offsets(b[u], lower[u], upper[u], epsilon)
        spare[rises + j], spare[falls + j] = _offsets(b[v], lower[v], upper[v], epsilon)
        idle, done = 0, done + 1
    return done
