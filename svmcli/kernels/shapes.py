"""The element-wise functions that turn a squared distance or a dot product into a kernel value.

`shape` runs as it stands on numpy arrays, and `tiles` compiles it for SIMD vectors.
"""

from typing import Any

import numpy as np

IDENTITY, GAUSSIAN, EXPONENTIAL, POWER, TANH, MATERN = range(6)

# Beyond this argument the Matérn function is below 1e-200. The cap avoids infinity times 0.
_MAX_MATERN_ARGUMENT = 500


def shape(raw: Any, code: int, gamma: float, coef0: float, degree: int) -> Any:
    """Return the kernel values for the `raw` values of a measure.

    GAUSSIAN, EXPONENTIAL and MATERN take squared distances. POWER and TANH take dot products.
    """
    if code == GAUSSIAN:
        return np.exp(raw * -gamma)
    if code == EXPONENTIAL:
        return np.exp(np.sqrt(raw) * -gamma)
    if code == MATERN:
        r = np.minimum(np.sqrt(raw) * (3**0.5 * gamma), _MAX_MATERN_ARGUMENT)
        return (r + 1) * np.exp(r * -1)
    if code == POWER:
        return (raw * gamma + coef0) ** degree
    if code == TANH:
        return np.tanh(raw * gamma + coef0)
    return raw


def largest_slope(code: int, gamma: float) -> float:
    """Return a bound on how fast a kernel value changes with the distance; 0 for dot products."""
    if code == GAUSSIAN:
        return gamma**0.5
    return gamma if code in (EXPONENTIAL, MATERN) else 0.0
