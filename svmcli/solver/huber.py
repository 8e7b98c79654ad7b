"""Compiled passes over the variables of a smoothed problem.

A variable is a piecewise linear function of its argument u: b = clip(slope * soft(u)), where
soft moves u towards 0 by epsilon. `box` is (slope, lower, upper, epsilon).
"""

import numpy as np

from svmcli.kernels.compiling import compiled, inner

Array = np.ndarray
Box = tuple[Array, Array, Array, float]


@inner
def _respond(u: float, box: Box, i: int) -> tuple[float, bool]:
    """The variable's value, and whether it is on a sloping piece."""
    slope, lower, upper, epsilon = box
    wanted = slope[i] * (u - max(-epsilon, min(u, epsilon)))
    free = (lower[i] < wanted) & (wanted < upper[i]) & (abs(u) >= epsilon)
    return max(lower[i], min(wanted, upper[i])), free


@compiled
def respond(u: Array, box: Box, b: Array, free: Array) -> None:
    for i in range(len(u)):
        b[i], free[i] = _respond(u[i], box, i)


@compiled
def line_search(u: Array, q: Array, b: Array, box: Box, descent: float, curvature: float) -> float:
    """The s > 0 at which descent + s curvature - q'(b(u - s q) - b) is zero.

    That derivative is piecewise linear and never falls, so Newton's method within a bracket ends.
    """
    low = 0.0
    high = np.inf
    s = 1.0
    for _ in range(60):
        value = descent + s * curvature
        rate = curvature
        for i in range(len(u)):
            response, free = _respond(u[i] - s * q[i], box, i)
            value -= q[i] * (response - b[i])
            rate += free * box[0][i] * q[i] * q[i]
        if abs(value) <= -1e-2 * descent:
            break
        low, high = (s, high) if value < 0 else (low, s)
        s = s - value / rate
        if not low < s < high:
            s = 4 * low if high == np.inf else (high / 8 if low == 0 else (low + high) / 2)
    return s
