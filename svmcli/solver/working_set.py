"""Working set selection for the outer level of the kernel solver, compiled."""

import numpy as np

from svmcli.runtime.compiling import compiled, compiled_finite, inner
from svmcli.solver.kkt import Limits, gain_and_loss

Array = np.ndarray

# Variables fall into four queues: those that would rise and fall, in each of two groups.
_QUEUES = 4
# The bins of a queue's histogram of violations. The last holds what is out of range.
_BINS = 256
# After the bins of the queues comes one for the variables that stay in the set.
_KEPT = _QUEUES * _BINS
# This much of a queue's share is spread over the third of its bins with the largest violations.
_SPREAD = 0.7
# The fraction of the golden ratio, in 32 bits. Its multiples are spread evenly.
_GOLDEN = 0x9E3779B9


@compiled_finite
def bin_violations(b: Array, G: Array, limits: Limits, extremes: Array, bins: Array) -> int:
    """Put each variable in a bin of its queue, and return how many variables violate at all.

    A variable's violation is what it gains with its best partner. The bins go from the gap down to
    -gap / 2, so a histogram finds the worst violators without sorting.
    """
    top0 = extremes[0, 0]
    bottom0 = extremes[0, 1]
    top1 = extremes[1, 0]
    bottom1 = extremes[1, 1]
    gap = max(top0 - bottom0, top1 - bottom1)
    bins_per_unit = (_BINS - 2) / (1.5 * gap)
    n_violators = 0
    for i in range(len(b)):
        gain, loss = gain_and_loss(b, G, limits, i)
        second = limits[2][i] != 0
        rising = gain - (bottom1 if second else bottom0)
        falling = (top1 if second else top0) - loss
        violation = rising if rising > falling else falling
        n_violators += violation > 0
        depth = (gap - violation) * bins_per_unit + 0.999999
        depth = depth if depth < _BINS - 1 else _BINS - 1.0
        bins[i] = (2 * second + (falling > rising)) * _BINS + (np.int32(depth) & (_BINS - 1))
    return n_violators


@compiled
def select_working_set(bins: Array, kept: Array, size: int, seed: int, chosen: Array) -> int:
    """Write about `size` variables into `chosen`, in order, and return how many they are.

    They are those in `kept`, and violators from each queue. `chosen` needs some room to spare.

    The worst violators tend to be neighbours, which a few steps settle together, so part of each
    queue's share is spread evenly over its lesser violators. `bins` is overwritten.
    """
    n = len(bins)
    for i in kept:
        bins[i] = _KEPT
    # Neighbours are counted apart, since they often fall in one bin and would wait for each other.
    tallies = np.empty((4, _KEPT + 1), np.uint32)
    for k in range(_KEPT + 1):
        for part in range(4):
            tallies[part, k] = 0
    for i in range(np.uintp(n)):
        tallies[i & np.uintp(3), bins[i]] += np.uint32(1)
    counts = np.empty(_KEPT + 1)
    rates = np.empty(_KEPT + 1)
    for k in range(_KEPT + 1):
        counts[k] = tallies[0, k] + tallies[1, k] + tallies[2, k] + tallies[3, k]
        rates[k] = k == _KEPT
    _set_rates(counts, rates, size - len(kept) - 2 * size**0.5)
    # A variable is taken if the fraction of its number times the golden ratio is below its rate.
    capacity = len(chosen) - 1
    count = 0
    for i in range(np.uintp(n)):
        fraction = np.uint32((i + np.uintp(seed)) * np.uintp(_GOLDEN)) * 2.0**-32
        chosen[np.uintp(count)] = i
        count = min(count + (fraction < rates[bins[i]]), capacity)
    return count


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
