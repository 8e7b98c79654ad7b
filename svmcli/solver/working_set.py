"""Working set selection for the outer level of the kernel solver, compiled."""

import numpy as np

from svmcli.kernels.compiling import compiled, inner

Array = np.ndarray

# Variables fall into four queues: those that would rise and fall, in each of two groups.
_QUEUES = 4
# The bins of a queue's histogram of violations. The last holds what is out of range.
_BINS = 256
# After the bins of the queues comes one for the variables that stay in the set.
_KEPT = _QUEUES * _BINS
# This much of a queue's share is spread over the third of its bins with the largest violations.
_SPREAD = 0.7


@compiled
def select_working_set(
    violations: Array, group: Array, gap: float, kept: Array, size: int
) -> Array:
    """Return at most `size` variables in order: those in `kept`, and violators from each queue.

    A histogram of the violations (2, n), from the gap down to -gap / 2, finds the worst without
    sorting. The worst tend to be neighbours, which a few steps settle together, so part of each
    queue's share is spread evenly over its lesser violators.
    """
    n = len(group)
    bins_per_unit = (_BINS - 2) / (1.5 * gap)
    bins = np.empty(n, np.uint16)
    table = np.empty((2, _KEPT + 1))
    counts = table[0]
    rates = table[1]
    for k in range(_KEPT + 1):
        counts[k] = 0
        rates[k] = k == _KEPT
    for i in range(n):
        rising = violations[0, i]
        falling = violations[1, i]
        depth = min(max((gap - max(rising, falling)) * bins_per_unit + 0.999999, 0), _BINS - 1)
        bins[i] = (2 * group[i] + (falling > rising)) * _BINS + np.int32(depth)
    for i in kept:
        bins[i] = _KEPT
    for i in range(n):
        counts[bins[i]] += 1
    _set_rates(counts, rates, size - len(kept) - _QUEUES)
    # Systematic sampling: a variable is taken whenever its queue's rates add up to a whole one.
    credits = counts
    for queue in range(_QUEUES + 1):
        credits[queue] = 0.999
    chosen = np.empty(size + 1, np.intp)
    count = 0
    for i in range(n):
        rate = rates[bins[i]]
        if rate > 0:
            queue = bins[i] // _BINS
            credit = credits[queue] + rate
            take = (rate >= 1) | (credit >= 1)
            credits[queue] = credit - take
            chosen[count] = i
            count = min(count + take, size)
    return chosen[:count]


@inner
def _set_rates(counts: Array, rates: Array, room: float) -> None:
    """Set the share of each bin to take, so that the queues fill `room` in equal parts.

    A second pass gives what one queue could not use to the others.
    """
    for attempt in range(2):
        n_unfilled = 0
        for first in range(0, _KEPT, _BINS):
            left = 0.0
            for k in range(first, first + _BINS - 1):
                left += counts[k] * (1 - rates[k])
            n_unfilled += left > 0
        share = room / max(n_unfilled, 1)
        for first in range(0, _KEPT, _BINS):
            left = share
            if attempt == 0:
                n_spread_over = 1e-9
                for k in range(first, first + _BINS // 3):
                    n_spread_over += counts[k]
                for k in range(first, first + _BINS // 3):
                    rates[k] = min(_SPREAD * share / n_spread_over, 1)
                    left -= rates[k] * counts[k]
            for k in range(first, first + _BINS - 1):
                wanted = counts[k] * (1 - rates[k])
                if wanted > 0 and left > 0:
                    rates[k] = 1 if wanted <= left else rates[k] + left / counts[k]
                    left -= min(wanted, left)
            room -= share - left
