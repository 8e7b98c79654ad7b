"""The inner level of the kernel solver: SMO on a dense block. Names follow `conditions`."""

import numpy as np

from svmcli.kernels.compiling import compiled, inner
from svmcli.kernels.simd import PAD, fma, lanes, largest, largest_tag, load, splat, store, tag
from svmcli.solver.conditions import BLOCKED, Limits, gap, offsets, violations

Array = np.ndarray

# Where the vectors lie in the scratch array: offsets for each group, then gathered rows.
_RISE = 0
_FALL = 2
_GRADIENT = 4
_DIAGONAL = 5
_VECTORS = 6
_OVERSHOOT = 1.25


@compiled
def solve_block(
    K: Array, b: Array, G: Array, limits: Limits, tolerance: float, budget: int, spare: Array
) -> int:
    """Improve b and G in place until the gap is within tolerance; return the iterations used.

    K is (n, padded n), and `spare` is flat scratch of its type, with (n + 8) * padded n elements.
    Each stage runs SMO on the variables that are likely to move, then brings G up to date in
    float64. It returns early when `budget` iterations are spent.
    """
    n = len(b)
    used = 0
    ends = np.empty((2, 2))
    active = np.empty(n, np.intp)
    steps = np.empty(n)
    ready = np.empty(n, np.uint8)
    sides = np.empty((2, n))
    while used < budget:
        width = gap(b, G, limits, ends)
        if not width > tolerance:
            break
        violations(b, G, limits, ends, sides)
        m = 0
        for i in range(n):
            active[m] = i
            steps[i] = b[i]
            m += max(sides[0, i], sides[1, i]) > 0.3 * width
        if m > 0.55 * n:
            m = n
            for i in range(n):
                active[i] = i
        target = max(0.9 * tolerance, width / (16 if m < n else 32))
        cap = min(budget - used, 10 * n + 1000)
        done = _smo(K, b, G, limits, ends, active[:m], ready, target, cap, spare)
        for i in range(n):
            steps[i] = b[i] - steps[i]
        subtract_product(K, steps, G, active)
        used += done
        if done == 0:
            break
    return used


@inner
def subtract_product(K: Array, steps: Array, G: Array, moved: Array) -> None:
    """G -= K steps, in float64, four rows to a pass over G. `moved` is scratch."""
    count = 0
    for i in range(len(steps)):
        moved[count] = i
        count += steps[i] != 0
    for first in range(0, count, 4):
        a = moved[first]
        b = moved[min(first + 1, count - 1)]
        c = moved[min(first + 2, count - 1)]
        d = moved[min(first + 3, count - 1)]
        sb = steps[b] * (b != a)
        sc = steps[c] * (c != b)
        sa = steps[a]
        sd = steps[d] * (d != c)
        ka = K[a]
        kb = K[b]
        kc = K[c]
        kd = K[d]
        for j in range(np.uintp(len(G))):
            G[j] -= (sa * ka[j] + sb * kb[j]) + (sc * kc[j] + sd * kd[j])


@inner
def _row(K: Array, active: Array, ready: Array, i: int, spare: Array) -> tuple[Array, int]:
    """An array and an offset for row i of K among the active variables, gathered on first use."""
    m = len(active)
    if m == len(K):
        return K.reshape(K.size), i * K.shape[1]
    size = -(-m // PAD) * PAD
    offset = (_VECTORS + i) * size
    if not ready[i]:
        ready[i] = 1
        row = np.uintp(active[i])
        for j in range(m):
            spare[np.uintp(offset + j)] = K[row, np.uintp(active[np.uintp(j)])]
        for j in range(m, size):
            spare[offset + j] = 0
    return spare, offset


@inner
def _lay_out(
    K: Array, b: Array, G: Array, limits: Limits, ends: Array, active: Array, spare: Array
) -> int:
    """Write the active variables' padded vectors into `spare`, and return their last group.

    Gradients are held relative to the level that they approach, where floating point is finest.
    """
    lower, upper, group, epsilon = limits
    size = -(-len(active) // PAD) * PAD
    last_group = 0
    gradient = _GRADIENT * size
    diagonal = _DIAGONAL * size
    for k in range(size):
        spare[_RISE * size + k] = spare[(_RISE + 1) * size + k] = -BLOCKED
        spare[_FALL * size + k] = spare[(_FALL + 1) * size + k] = BLOCKED
        spare[gradient + k] = spare[diagonal + k] = 0
    for k in range(len(active)):
        v = active[k]
        g = 1 if group[v] else 0
        last_group = max(last_group, g)
        rise, fall = offsets(b[v], lower[v], upper[v], epsilon)
        spare[(_RISE + g) * size + k] = rise
        spare[(_FALL + g) * size + k] = fall
        if ends[g, 0] > ends[g, 1]:
            spare[gradient + k] = G[v] - (ends[g, 0] + ends[g, 1]) / 2
        spare[diagonal + k] = K[v, v]
    return last_group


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
    group. Two groups take turns.
    """
    lower, upper, _, epsilon = limits
    m = len(active)
    width = lanes(K)
    size = -(-m // PAD) * PAD
    gradient = _GRADIENT * size
    diagonal = _DIAGONAL * size
    turn = _lay_out(K, b, G, limits, ends, active, spare)
    for k in range(m):
        ready[k] = 0
    row_i = row_j = spare
    at_i = at_j = diagonal
    step = 0.0
    g = 0
    idle = 0
    done = 0
    while done < cap and idle <= turn:
        g = (g + 1) & turn
        rises = (_RISE + g) * size
        falls = (_FALL + g) * size
        best = splat(K, -BLOCKED)
        for k in range(0, size, width):
            change = load(row_j, at_j + k) - load(row_i, at_i + k)
            slope = fma(change, step, load(spare, gradient + k))
            store(spare, gradient + k, slope)
            best = np.maximum(best, tag(slope + load(spare, rises + k), k))
        i = min(largest_tag(best), m - 1)
        step = 0.0
        idle = idle + 1
        gain = spare[gradient + i] + spare[rises + i]
        own = spare[diagonal + i]
        if gain < -BLOCKED / 2:
            continue
        row_i, at_i = _row(K, active, ready, i, spare)
        best = splat(K, -1)
        widest = splat(K, 0)
        flat = 1e-12 * max(abs(own), 1e-3)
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
        u = active[i]
        v = active[j]
        # With epsilon the slope changes at 0, so a step stops there.
        ceiling = 0.0 if b[u] < 0 else upper[u]
        floor = 0.0 if b[v] > 0 else lower[v]
        curve_j = max(np.float64(own) + spare[diagonal + j] - 2.0 * row_i[at_i + j], flat)
        # Once most variables have had their first move, overshooting shortens the zigzag.
        ideal = lead_j / curve_j * (_OVERSHOOT if 2 * done > m else 1.0)
        step = min(ideal, ceiling - b[u], b[v] - floor)
        # A remainder that is only rounding would leave a variable a hair inside its bound.
        reach = step * (1 + 1e-12)
        b[u] = ceiling if reach >= ceiling - b[u] else b[u] + step
        b[v] = floor if reach >= b[v] - floor else b[v] - step
        spare[rises + i], spare[falls + i] = offsets(b[u], lower[u], upper[u], epsilon)
        spare[rises + j], spare[falls + j] = offsets(b[v], lower[v], upper[v], epsilon)
        idle = 0
        done = done + 1
    return done
