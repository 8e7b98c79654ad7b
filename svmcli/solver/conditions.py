"""The optimality conditions, compiled.

Names follow `problem`: b holds the variables and G the gradient. `limits` is (lower, upper,
group, epsilon). `ends` (2, 2) holds, for each group, the largest gain from a rise and the
smallest loss from a fall; `gap` fills it, and the other functions read it.
"""

import numpy as np

from svmcli.kernels.compiling import brief, inner

Array = np.ndarray
Limits = tuple[Array, Array, Array, float]

# Stands for "cannot move", so that loops need no branches. It is finite in float32.
BLOCKED = 1e30


@inner
def offsets(b: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    """What to add to G for the gain from a rise, and for the loss from a fall."""
    rise = -epsilon if b >= 0 else epsilon
    fall = epsilon if b <= 0 else -epsilon
    return rise - BLOCKED * (b >= upper), fall + BLOCKED * (b <= lower)


@inner
def _slopes(b: Array, G: Array, limits: Limits, i: int) -> tuple[float, float]:
    rise, fall = offsets(b[i], limits[0][i], limits[1][i], limits[3])
    return G[i] + rise, G[i] + fall


@brief
def gap(b: Array, G: Array, limits: Limits, ends: Array) -> float:
    """The largest violation of optimality; also fills `ends`."""
    top0 = top1 = -BLOCKED
    bottom0 = bottom1 = BLOCKED
    for i in range(len(b)):
        gain, loss = _slopes(b, G, limits, i)
        second = limits[2][i] != 0
        top0 = max(top0, -BLOCKED if second else gain)
        top1 = max(top1, gain if second else -BLOCKED)
        bottom0 = min(bottom0, BLOCKED if second else loss)
        bottom1 = min(bottom1, loss if second else BLOCKED)
    ends[0, 0] = top0
    ends[0, 1] = bottom0
    ends[1, 0] = top1
    ends[1, 1] = bottom1
    return max(top0 - bottom0, top1 - bottom1)


@brief
def violations(b: Array, G: Array, limits: Limits, ends: Array, sides: Array) -> None:
    """Fill sides (2, n) with each variable's gap to its best partner, by rising and by falling."""
    top0 = ends[0, 0]
    bottom0 = ends[0, 1]
    top1 = ends[1, 0]
    bottom1 = ends[1, 1]
    for i in range(len(b)):
        gain, loss = _slopes(b, G, limits, i)
        sides[0, i] = gain - (bottom1 if limits[2][i] else bottom0)
        sides[1, i] = (top1 if limits[2][i] else top0) - loss


@brief
def levels(b: Array, G: Array, limits: Limits, ends: Array, found: Array) -> None:
    """Fill found (2,) with each group's mean free slope, or else with the middle of its ends."""
    for g in range(2):
        total = 0.0
        count = 0
        for i in range(len(b)):
            gain, loss = _slopes(b, G, limits, i)
            free = (gain == loss) & (limits[2][i] == g)
            total = total + free * gain
            count = count + free
        top = ends[g, 0]
        bottom = ends[g, 1]
        top, bottom = bottom if top <= -BLOCKED else top, top if bottom >= BLOCKED else bottom
        found[g] = total / count if count else (top + bottom) / 2


@brief
def widen(b: Array, G: Array, target: Array, limits: Limits, growth: float, sums: bool) -> float:
    """Make a solution a start within `limits`, which have grown; return the factor applied.

    Scaling keeps variables on their bounds, which is right while many are, and needed if the
    `sums` have grown too. Once the margin is nearly hard the solution hardly moves. The factor
    that would be best for the objective decides between the two.
    """
    lower, upper, _, epsilon = limits
    gain = 0.0
    square = 1e-300
    for i in range(len(b)):
        gain += b[i] * target[i] - epsilon * abs(b[i])
        square += b[i] * (target[i] - G[i])
    if not sums and gain / square < 1 + 0.2 * (growth - 1):
        return 1.0
    for i in range(len(b)):
        bound = upper[i] if b[i] > 0 else lower[i]
        scaled = b[i] * growth
        b[i] = bound if abs(scaled) >= abs(bound) * (1 - 1e-12) else scaled
        G[i] = target[i] - growth * (target[i] - G[i])
    return growth
