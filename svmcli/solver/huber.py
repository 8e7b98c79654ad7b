"""Compiled passes over the variables of a smoothed problem, whose loss is Huber's.

A dual variable is that loss's derivative: a piecewise linear function of its argument u,
b = clip(slope * soft(u)), where soft moves u towards 0 by epsilon.
`box` is (slope, lower, upper, epsilon).
"""

import numpy as np

from svmcli.runtime.compiling import compiled, inner

Array = np.ndarray
Box = tuple[Array, Array, Array, float]


@inner
def _dual_value(u: float, box: Box, i: int) -> tuple[float, bool]:
    """Return the value of variable i at u, and whether it is free: on a sloping piece."""
    slope, lower, upper, epsilon = box
    wanted = slope[i] * (u - max(-epsilon, min(u, epsilon)))
    is_free = (lower[i] < wanted) & (wanted < upper[i]) & (abs(u) >= epsilon)
    return max(lower[i], min(wanted, upper[i])), is_free


@compiled
def dual_values(u: Array, box: Box, b: Array, is_free: Array) -> None:
    """Fill b with the variables' values at u, and `is_free` with whether each is free."""
    for i in range(len(u)):
        b[i], is_free[i] = _dual_value(u[i], box, i)


@compiled
def line_search(u: Array, q: Array, b: Array, box: Box, descent: float, curvature: float) -> float:
    """Return the step length s > 0 at which descent + s curvature - q'(b(u - s q) - b) is zero.

    That derivative is piecewise linear and never falls, so Newton's method within a bracket ends.
    """
    low = 0.0
    high = np.inf
    s = 1.0
    for _ in range(60):
        value = descent + s * curvature
        rate = curvature
        for i in range(len(u)):
            new, is_free = _dual_value(u[i] - s * q[i], box, i)
            value -= q[i] * (new - b[i])
            rate += is_free * box[0][i] * q[i] * q[i]
        if abs(value) <= -1e-2 * descent:
            break
        if value < 0:
            low = s
        else:
            high = s
        s -= value / rate
        if low < s < high:
            continue
        if high == np.inf:
            s = 4 * low
        elif low == 0:
            s = high / 8
        else:
            s = (low + high) / 2
    return s
