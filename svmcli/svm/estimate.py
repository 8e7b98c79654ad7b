"""How long an exact fit will take, within a factor of two or three."""

import math
import time
from dataclasses import replace

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels import KERNELS, Kernel, Rows
from svmcli.kernels.blocks import Columns, Points
from svmcli.svm.spec import Spec
from svmcli.svm.training import train

# Below this many multiply-adds for the whole kernel matrix, a fit is over in seconds.
_SHORT_WORK = 4e11
_SAMPLES = 1500, 6000
_SECONDS_FOR_SAMPLES = 2
# Kernel values that the solver computes for each one that it needs, as measured on large sets.
_PASSES = 2.5


def seconds_to_train(
    X: Rows,
    y: np.ndarray | None,
    spec: Spec,
    weights: np.ndarray | None = None,
    control: Control | None = None,
    n_classes: int | None = None,
) -> float | None:
    """None when the fit is surely short, or is linear or approximate.

    Each support vector needs its kernel value with every row. Their number is extrapolated from
    fits on two samples, and the time for a value is measured.
    """
    n, kernel = X.shape[0], spec.kernel
    width = X.shape[1] if isinstance(X, np.ndarray) and X.ndim == 2 else 300
    direct = kernel.name == "linear" or KERNELS[kernel.name].takes == "precomputed"
    if direct or spec.rank is not None or n * n * (width + 16) < _SHORT_WORK:
        return None
    local = replace(control or Control(), progress=None, spread=None)
    hurried = replace(local, deadline=time.monotonic() + _SECONDS_FOR_SAMPLES)
    order, counts = np.random.default_rng(0).permutation(n), []
    for size in _SAMPLES:
        rows = np.sort(order[:size])
        part, shares = (None if each is None else each[rows] for each in (y, weights))
        try:
            counts.append(len(train(X[rows], part, spec, shares, hurried, n_classes).support) + 1)
        except SvmError:
            return None
    power = math.log(counts[1] / counts[0]) / math.log(_SAMPLES[1] / _SAMPLES[0])
    support = counts[1] * (n / _SAMPLES[1]) ** min(max(power, 0.5), 1)
    return _PASSES * min(support, n) * n * seconds_a_value(kernel, X[rows], local)


def seconds_a_value(kernel: Kernel, X: Rows, control: Control) -> float:
    """The time for one float32 kernel value between rows of X, on all the control's threads."""
    points, index = Points(kernel.measure, kernel.measure.embed(X)), np.arange(X.shape[0])
    columns, rows = (
        Columns(points, index, np.float32, control),
        index[: 1024 if points.tiled else 16],
    )
    times = []
    for _ in range(3):
        start = time.perf_counter()
        columns.weighted_sums(points, rows, kernel.form, np.ones((1, len(rows))))
        times.append(time.perf_counter() - start)
    return min(times) / len(index) / len(rows)
