"""Choosing the next working set, compiled."""

import numpy as np

from svmcli.kernels.compiling import compiled, inner

Array = np.ndarray

_BINS = 256
# After the bins of the four ends comes one for the variables that stay.
_KEPT = 4 * _BINS
# This much of each share is spread over the third of the bins with the largest violations.
_SPREAD = 0.7


@compiled
def working_set(sides: Array, group: Array, width: float, kept: Array, size: int) -> Array:
    """At most `size` variables, in order: those in `kept`, and violators from each end.

    A histogram of the violations, from `width` (the gap) down to -width / 2, finds the worst
    without sorting. The worst tend to be neighbours, which a few steps settle together, so part
    of each share is spread evenly over the lesser violators.
    """
    n = len(group)
    scale = (_BINS - 2) / (1.5 * width)
    bins = np.empty(n, np.uint16)
    table = np.empty((2, _KEPT + 1))
    counts = table[0]
    rates = table[1]
    for k in range(_KEPT):
        counts[k] = rates[k] = 0
    for i in range(n):
        rising = sides[0, i]
        falling = sides[1, i]
        depth = min(max((width - max(rising, falling)) * scale + 0.999999, 0), _BINS - 1)
        bins[i] = (2 * group[i] + (falling > rising)) * _BINS + np.int32(depth)
    for i in kept:
        bins[i] = _KEPT
    counts[_KEPT] = 0
    rates[_KEPT] = 1
    for i in range(n):
        counts[bins[i]] += 1
    _share_out(counts, rates, size - len(kept) - 4)
    chosen = np.empty(size + 1, np.intp)
    count = 0
    for k in range(5):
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
            left = share
            lesser = 1e-9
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
