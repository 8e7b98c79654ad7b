"""The optimality (Karush-Kuhn-Tucker) conditions of the dual problem, compiled.

Names follow `problem`: b holds the variables and G the gradient. `limits` is (lower, upper, group,
epsilon). `extremes` (2, 2) holds for each group the largest gain from a rise and the smallest loss
from a fall, which are LIBSVM's m and M. `gap` fills it, and the other functions read it.
"""

import numpy as np

from svmcli.runtime.compiling import compiled_finite, inner

Array = np.ndarray
Limits = tuple[Array, Array, Array, float]

# The price of a move that a bound forbids, so that loops need no branches. It is finite in float32.
BLOCKED = 1e30
# These bits of a float64 are all set in an infinity or a NaN.
_EXPONENT = 0x7FF << 52


@inner
def offsets(b: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    """Return what to add to G for the gain from a rise, and for the loss from a fall."""
    rise = -epsilon if b >= 0 else epsilon
    fall = epsilon if b <= 0 else -epsilon
    return rise - BLOCKED * (b >= upper), fall + BLOCKED * (b <= lower)


@inner
def gain_and_loss(b: Array, G: Array, limits: Limits, i: int) -> tuple[float, float]:
    """Return the gain from raising variable i by a unit, and the loss from lowering it."""
    rise, fall = offsets(b[i], limits[0][i], limits[1][i], limits[3])
    return G[i] + rise, G[i] + fall


@compiled_finite
def gap(b: Array, G: Array, limits: Limits, extremes: Array) -> float:
    """Return the gain of the maximal violating pair, and fill `extremes`.

    A gradient that is not finite gives BLOCKED, so that it never passes for optimal.
    """
    top0 = -BLOCKED
    top1 = -BLOCKED
    bottom0 = BLOCKED
    bottom1 = BLOCKED
    has_overflowed = False
    for i in range(len(b)):
        gain, loss = gain_and_loss(b, G, limits, i)
        second = limits[2][i] != 0
        has_overflowed |= (np.float64(G[i]).view(np.int64) & _EXPONENT) == _EXPONENT
        gain0 = -BLOCKED if second else gain
        gain1 = gain if second else -BLOCKED
        loss0 = BLOCKED if second else loss
        loss1 = loss if second else BLOCKED
        top0 = gain0 if gain0 > top0 else top0
        top1 = gain1 if gain1 > top1 else top1
        bottom0 = loss0 if loss0 < bottom0 else bottom0
        bottom1 = loss1 if loss1 < bottom1 else bottom1
    extremes[0, 0] = top0
    extremes[0, 1] = bottom0
    extremes[1, 0] = top1
    extremes[1, 1] = bottom1
    return BLOCKED if has_overflowed else max(top0 - bottom0, top1 - bottom1)


@compiled_finite
def violations(b: Array, G: Array, limits: Limits, extremes: Array, found: Array) -> None:
    """Fill found (2, n) with what each variable gains with its best partner, rising and falling."""
    top0 = extremes[0, 0]
    bottom0 = extremes[0, 1]
    top1 = extremes[1, 0]
    bottom1 = extremes[1, 1]
    for i in range(len(b)):
        gain, loss = gain_and_loss(b, G, limits, i)
        found[0, i] = gain - (bottom1 if limits[2][i] else bottom0)
        found[1, i] = (top1 if limits[2][i] else top0) - loss


@compiled_finite
def multipliers(b: Array, G: Array, limits: Limits, extremes: Array, found: Array) -> None:
    """Fill found (2,) with each group's multiplier, as LIBSVM's `calculate_rho` does.

    It is the mean slope of the free variables or, if there is none, the middle of the extremes.
    """
    for g in range(2):
        total = 0.0
        count = 0
        for i in range(len(b)):
            gain, loss = gain_and_loss(b, G, limits, i)
            is_free = (gain == loss) & (limits[2][i] == g)
            total += is_free * gain
            count += is_free
        top = extremes[g, 0]
        bottom = extremes[g, 1]
        if count:
            found[g] = total / count
        elif (top <= -BLOCKED) == (bottom >= BLOCKED):
            found[g] = (top + bottom) / 2
        else:
            found[g] = bottom if top <= -BLOCKED else top


@compiled_finite
def rescale_warm_start(
    b: Array, G: Array, linear_term: Array, limits: Limits, growth: float, sums_grow: bool
) -> float:
    """Turn a solution into a start for bounds `growth` times wider; return the factor applied.

    Scaling keeps variables on their bounds, which is right while many are on them, and needed if
    the sums grow too. Once the margin is nearly hard, the solution hardly moves. The factor that
    would be best for the objective decides between the two.
    """
    lower, upper, _, epsilon = limits
    linear = 0.0
    quadratic = 1e-300
    for i in range(len(b)):
        linear += b[i] * linear_term[i] - epsilon * abs(b[i])
        quadratic += b[i] * (linear_term[i] - G[i])
    if not sums_grow and linear / quadratic < 1 + 0.2 * (growth - 1):
        return 1.0
    for i in range(len(b)):
        bound = upper[i] if b[i] > 0 else lower[i]
        scaled = b[i] * growth
        b[i] = bound if abs(scaled) >= abs(bound) * (1 - 1e-12) else scaled
        G[i] = linear_term[i] - growth * (linear_term[i] - G[i])
    return growth
