"""How a regression's errors grow with the horizon: the time since the last training row.

A model that lags behind a trend, or behind a wandering level, is more wrong the further ahead it
looks. A trend also widens the target's range, so that a model of a longer period starts with larger
errors. Forward folds show both rates, and the intervals widen by them.
"""

from dataclasses import dataclass

import numpy as np

from svmcli.files.saved import Saved
from svmcli.resampling.folds import Horizons

Array = np.ndarray

# The consecutive rows over which the size of the errors at one time is averaged.
_NEIGHBORS = 20


@dataclass(frozen=True, eq=False)
class ErrorGrowth(Saved):
    """The final model's errors are about level + rate x horizon. Dates count in seconds.

    last_time: that of the latest training row.
    shortest: the folds' shortest horizon, which stands for the rows before `last_time` too.
    longest: their longest, which is assumed for a row without a time.
    """

    level: float
    rate: float
    last_time: float
    shortest: float
    longest: float

    def __post_init__(self) -> None:
        sizes = self.predict(np.array([self.last_time, np.nan]))
        if not (self.rate >= 0 and (sizes > 0).all() and np.isfinite(sizes).all()):
            raise ValueError("the growth of the intervals is impossible")

    def predict(self, times: Array) -> Array:
        """Return the size of the error to expect at these times."""
        horizons = np.nan_to_num(times - self.last_time, nan=self.longest)
        return self.level + self.rate * horizons.clip(min=self.shortest)


def fit_error_growth(errors: Array, horizons: Horizons) -> tuple[ErrorGrowth | None, Array]:
    """Return the final model's growth, and the size that it gives to each absolute error (rows,).

    The level and the rate are each a line in the length of the training period, with no negative
    coefficient.
    """
    from scipy.optimize import nnls

    if not 0 < errors.sum() < np.inf:
        return None, np.ones(len(errors))
    shortest = float(horizons.ahead.min())
    longest = float(horizons.ahead.max())
    ahead = horizons.ahead / longest
    period = horizons.trained_share
    terms = np.column_stack([np.ones(len(errors)), period, ahead, ahead * period])
    coef = nnls(terms, errors / errors.mean())[0]
    level = float(coef[:2].sum())
    rate = float(coef[2:].sum() / longest)
    return ErrorGrowth(level, rate, horizons.last_time, shortest, longest), terms @ coef


def relative_to_neighbors(errors: Array, horizons: Horizons) -> Array:
    """Return each absolute error over the mean error of the rows that are nearest in time."""
    in_time = np.lexsort((horizons.ahead, horizons.trained_share))
    blocks = np.argsort(in_time) // _NEIGHBORS
    means = (np.bincount(blocks, errors) / np.bincount(blocks))[blocks]
    return errors / np.where(means > 0, means, 1)
