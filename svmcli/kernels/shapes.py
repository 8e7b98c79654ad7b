"""The element-wise functions that turn a distance or a dot product into a kernel value.

`shape` runs as it stands on numpy arrays, and is compiled for SIMD vectors in `tiles`.
"""

from typing import Any

import numpy as np

IDENTITY, GAUSSIAN, EXPONENTIAL, POWER, TANH = range(5)


def shape(raw: Any, code: int, gamma: float, coef0: float, degree: int) -> Any:
    """Kernel values from squared distances (GAUSSIAN, EXPONENTIAL) or dot products (the rest)."""
    if code == GAUSSIAN:
        return np.exp(raw * -gamma)
    if code == EXPONENTIAL:
        return np.exp(np.sqrt(raw) * -gamma)
    if code == POWER:
        return (raw * gamma + coef0) ** degree
    if code == TANH:
        return np.tanh(raw * gamma + coef0)
    return raw
