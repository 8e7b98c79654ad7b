"""The inner level of the kernel solver: sequential minimal optimisation (SMO) on a dense block.

Names follow `kkt`. SMO moves two variables at a time, one up and one down by the same step, so
their sum stays fixed (Platt 1998).
"""

from functools import cache
from typing import Any

import numpy as np

from svmcli.kernels.cpu.points import STORED
from svmcli.kernels.cpu.simd import fma, lanes, largest, largest_tag, load, splat, store, tag
from svmcli.kernels.cpu.tiles import RowSource, fill_row
from svmcli.kernels.kernel import RAW
from svmcli.kernels.padding import PAD, padded
from svmcli.runtime.compiling import compiled, inner
from svmcli.solver import kkt
from svmcli.solver.kkt import BLOCKED, Limits, gap, offsets

Array = np.ndarray

# The scratch array begins with these padded vectors: each group's offsets for a rise, and for a
# fall, the gradient and the diagonal. Gathered rows of K follow them.
_RISE = 0
_FALL = 2
_GRADIENT = 4
_DIAGONAL = 5
SCRATCH_VECTORS = 6
# A step goes this many times as far as the pair's optimum, which shortens SMO's zigzag.
_OVER_RELAXATION = 1.25
# A stage takes the variables that violate by this share of the gap, unless they exceed this
# share of all variables. Then it takes all, and need not gather rows.
_ACTIVE_VIOLATION = 0.3
_MAX_ACTIVE_SHARE = 0.55


def scratch_shape(n: int) -> tuple[int, int]:
    """Return the shape of the scratch that a block of n variables needs."""
    n_gathered = int(_MAX_ACTIVE_SHARE * n)
    n_rows = SCRATCH_VECTORS + 1 + n_gathered * padded(n_gathered) // padded(n or 1)
    return n_rows, padded(n)


@cache
def all_rows_known(dtype: Any) -> RowSource:
    """Return the source for a block that has been computed in full."""
    nothing = np.empty((0, 0), dtype)
    return nothing, np.empty(0, np.intp), nothing[None], (STORED, 0), RAW, np.empty(0, np.uint8)


@compiled
def solve_block(
    K: Array,
    source: RowSource,
    b: Array,
    G: Array,
    limits: Limits,
    tolerance: float,
    budget: int,
    spare: Array,
) -> int:
    """Improve b and G in place until the gap is within tolerance; return the iterations used.

    K is (n, at least padded n). Its diagonal must be known, and `source` supplies any other row on
    first use. `spare` is flat scratch of K's type, at least `scratch_shape(n)` large.
    Each stage runs SMO on the variables that are likely to move, and then brings G up to date in
    float64. It stops after `budget` iterations.
    """
    n = len(b)
    used = 0
    extremes = np.empty((2, 2))
    active = np.empty(n, np.intp)
    steps = np.empty(n)
    is_ready = np.empty(n, np.uint8)
    violations = np.empty((2, n))
    while used < budget:
        current_gap = gap(b, G, limits, extremes)
        if not current_gap > tolerance:
            break
        kkt.violations(b, G, limits, extremes, violations)
        m = 0
        for i in range(n):
            active[m] = i
            steps[i] = b[i]
            m += max(violations[0, i], violations[1, i]) > _ACTIVE_VIOLATION * current_gap
        if m > _MAX_ACTIVE_SHARE * n:
            m = n
            for i in range(n):
                active[i] = i
        target_gap = max(0.9 * tolerance, current_gap / (16 if m < n else 32))
        cap = min(budget - used, 10 * n + 1000)
        done = _smo(K, source, b, G, limits, extremes, active[:m], is_ready, target_gap, cap, spare)
        for i in range(n):
            steps[i] = b[i] - steps[i]
        subtract_product(K, steps, G, active)
        used += done
        if done == 0:
            break
    return used


@inner
def subtract_product(K: Array, steps: Array, G: Array, moved: Array) -> None:
    """Subtract K @ steps from G in float64, with four rows to a pass. `moved` is scratch."""
    count = 0
    for i in range(len(steps)):
        moved[count] = i
        count += steps[i] != 0
    for first in range(0, count, 4):
        i0 = moved[first]
        i1 = moved[min(first + 1, count - 1)]
        i2 = moved[min(first + 2, count - 1)]
        i3 = moved[min(first + 3, count - 1)]
        s0 = steps[i0]
        s1 = steps[i1] * (i1 != i0)
        s2 = steps[i2] * (i2 != i1)
        s3 = steps[i3] * (i3 != i2)
        k0 = K[i0]
        k1 = K[i1]
        k2 = K[i2]
        k3 = K[i3]
        for j in range(np.uintp(len(G))):
            G[j] -= (s0 * k0[j] + s1 * k1[j]) + (s2 * k2[j] + s3 * k3[j])


@inner
def _prepare_row(
    K: Array, source: RowSource, active: Array, i: int, spare: Array, offset: int
) -> None:
    """Compute the row of active variable i. Unless all are active, gather it at the offset."""
    fill_row(source, active[i], K)
    m = len(active)
    if m < len(K):
        row = np.uintp(active[i])
        for j in range(m):
            spare[np.uintp(offset + j)] = K[row, np.uintp(active[np.uintp(j)])]
        for j in range(m, -(-m // PAD) * PAD):
            spare[offset + j] = 0


@inner
def _lay_out(
    K: Array, b: Array, G: Array, limits: Limits, extremes: Array, active: Array, spare: Array
) -> int:
    """Write the active variables' padded vectors into `spare`, and return their last group.

    Gradients are held relative to the multiplier that they approach, where floats are finest.
    """
    lower, upper, group, epsilon = limits
    size = -(-len(active) // PAD) * PAD
    last_group = 0
    gradient = _GRADIENT * size
    diagonal = _DIAGONAL * size
    for k in range(2 * size):
        spare[_RISE * size + k] = -BLOCKED
        spare[_FALL * size + k] = BLOCKED
        spare[gradient + k] = 0
    for k in range(len(active)):
        v = active[k]
        g = 1 if group[v] else 0
        last_group = max(last_group, g)
        rise, fall = offsets(b[v], lower[v], upper[v], epsilon)
        spare[(_RISE + g) * size + k] = rise
        spare[(_FALL + g) * size + k] = fall
        if extremes[g, 0] > extremes[g, 1]:
            spare[gradient + k] = G[v] - (extremes[g, 0] + extremes[g, 1]) / 2
        spare[diagonal + k] = K[v, v]
    return last_group


@inner
def _smo(
    K: Array,
    source: RowSource,
    b: Array,
    G: Array,
    limits: Limits,
    extremes: Array,
    active: Array,
    is_ready: Array,
    target_gap: float,
    cap: int,
    spare: Array,
) -> int:
    """Run at most `cap` iterations on the active variables, in the precision of K.

    Pairs come from second-order working set selection (Fan, Chen and Lin 2005), as in LIBSVM:
    i gains most from a rise, and j maximises (gain_i - loss_j)^2 / (K_ii + K_jj - 2 K_ij) in i's
    group. Two groups take turns. A step reaches the gradient in the pass that finds the next i.
    """
    lower, upper, _, epsilon = limits
    m = len(active)
    width = lanes(K)
    size = -(-m // PAD) * PAD
    gradient = _GRADIENT * size
    diagonal = _DIAGONAL * size
    last_group = _lay_out(K, b, G, limits, extremes, active, spare)
    for k in range(m):
        is_ready[k] = 0
    # The rows of K[active, active] are those of K itself, or are gathered into `spare`.
    rows = K.reshape(K.size) if m == len(K) else spare
    first_row = 0 if m == len(K) else SCRATCH_VECTORS * size
    stride = K.shape[1] if m == len(K) else size
    # Before the first step, any finite row will do.
    at_i = first_row
    at_j = first_row
    _prepare_row(K, source, active, np.intp(0), spare, first_row)
    step = 0.0
    g = 0
    idle_turns = 0
    done = 0
    while done < cap and idle_turns <= last_group:
        g = (g + 1) & last_group
        rises = (_RISE + g) * size
        falls = (_FALL + g) * size
        best = splat(K, -BLOCKED)
        for k in range(0, size, width):
            change = load(rows, at_j + k) - load(rows, at_i + k)
            slope = fma(change, step, load(spare, gradient + k))
            store(spare, gradient + k, slope)
            best = np.maximum(best, tag(slope + load(spare, rises + k), k))
        i = min(largest_tag(best), m - 1)
        step = 0.0
        idle_turns += 1
        gain = spare[gradient + i] + spare[rises + i]
        K_ii = spare[diagonal + i]
        if gain < -BLOCKED / 2:
            continue
        at_i = first_row + i * stride
        if not is_ready[i]:
            is_ready[i] = 1
            _prepare_row(K, source, active, i, spare, at_i)
        best = splat(K, -1)
        widest = splat(K, 0)
        # LIBSVM's TAU: equal rows have no curvature, and an indefinite kernel can have less.
        tau = 1e-12 * max(abs(K_ii), 1e-3)
        for k in range(0, size, width):
            leads = np.maximum(gain - (load(spare, gradient + k) + load(spare, falls + k)), 0)
            curvatures = fma(load(rows, at_i + k), -2, load(spare, diagonal + k) + K_ii)
            widest = np.maximum(widest, leads)
            best = np.maximum(best, tag(leads * leads / np.maximum(curvatures, tau), k))
        j = min(largest_tag(best), m - 1)
        lead = gain - (spare[gradient + j] + spare[falls + j])
        if not (largest(widest) > target_gap and lead > 0):
            continue
        at_j = first_row + j * stride
        if not is_ready[j]:
            is_ready[j] = 1
            _prepare_row(K, source, active, j, spare, at_j)
        u = active[i]
        v = active[j]
        # With epsilon the slope changes at 0, so a step stops there.
        ceiling = 0.0 if b[u] < 0 else upper[u]
        floor = 0.0 if b[v] > 0 else lower[v]
        curvature = max(np.float64(K_ii) + spare[diagonal + j] - 2.0 * rows[at_i + j], tau)
        # Over-relaxation helps once most variables have had their first move.
        ideal = lead / curvature * (_OVER_RELAXATION if 2 * done > m else 1.0)
        step = min(ideal, ceiling - b[u], b[v] - floor)
        # A remainder that is only rounding would leave a variable a hair inside its bound.
        reach = step * (1 + 1e-12)
        b[u] = ceiling if reach >= ceiling - b[u] else b[u] + step
        b[v] = floor if reach >= b[v] - floor else b[v] - step
        spare[rises + i], spare[falls + i] = offsets(b[u], lower[u], upper[u], epsilon)
        spare[rises + j], spare[falls + j] = offsets(b[v], lower[v], upper[v], epsilon)
        idle_turns = 0
        done += 1
    return done
