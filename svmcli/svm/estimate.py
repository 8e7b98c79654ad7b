"""How long an exact fit will take, usually within a factor of two."""

import math
import time
import timeit
from dataclasses import replace
from functools import partial

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels import KERNELS, Kernel, Rows
from svmcli.kernels.blocks import PackedColumns, Points
from svmcli.svm.params import SVMParams
from svmcli.svm.training import train

# A fit is soon over if the whole kernel matrix takes fewer multiply-adds, or fewer seconds.
_SHORT_WORK = 4e11
_SHORT_SECONDS = 15
_SECONDS_TO_TIME = 0.01
_SAMPLES = 1500, 6000
_SECONDS_FOR_SAMPLES = 2
# Kernel values that the solver computes for each one that it needs, as measured on large sets: at
# least, and for each step that a support vector takes in a sample, which grows with the cost.
_PASSES = 2
_PASSES_A_STEP = 0.75


def seconds_to_train(
    X: Rows,
    y: np.ndarray | None,
    spec: SVMParams,
    weights: np.ndarray | None = None,
    control: Control | None = None,
    n_classes: int | None = None,
) -> float | None:
    """None when the fit is surely short, or is linear or approximate.

    Each support vector needs its kernel value with every row. Their number, and how often they
    move, come from fits on two samples, and the time for a value is measured.
    """
    n = X.shape[0]
    kernel = spec.kernel
    direct = kernel.name == "linear" or KERNELS[kernel.name].takes == "precomputed"
    if direct or spec.rank is not None:
        return None
    local = replace(control or Control(), progress=None, spread=None)
    if _surely_short(kernel, X, local):
        return None
    order = np.random.default_rng(0).permutation(n)
    counts = []
    value = seconds_a_value(kernel, X[np.sort(order[: _SAMPLES[1]])], local)
    if n <= _SAMPLES[1] or value * _SAMPLES[1] ** 2 > 2 * _SECONDS_FOR_SAMPLES:
        # Values this costly are cached, so that each is computed about once.
        return n * n * value
    hurried = replace(local, deadline=time.monotonic() + _SECONDS_FOR_SAMPLES)
    for size in _SAMPLES:
        rows = np.sort(order[:size])
        part, shares = (None if each is None else each[rows] for each in (y, weights))
        try:
            machine = train(X[rows], part, spec, shares, hurried, n_classes)
        except SvmError:
            return None
        counts.append(len(machine.support) + 1)
    assert machine.iterations is not None
    steps = float(machine.iterations.sum()) / (np.count_nonzero(machine.coef) + 1)
    power = math.log(counts[1] / counts[0]) / math.log(_SAMPLES[1] / _SAMPLES[0])
    support = counts[1] * (n / _SAMPLES[1]) ** min(max(power, 0.5), 1)
    return (_PASSES + _PASSES_A_STEP * steps) * min(support, n) * n * value


def _surely_short(kernel: Kernel, X: Rows, control: Control) -> bool:
    points = Points(kernel.measure, X)
    values = X.shape[0] ** 2
    if points.tiled:
        return values * (points.width + 16) < _SHORT_WORK
    return values * seconds_a_value(kernel, X[:256], control) < _SHORT_SECONDS


def seconds_a_value(kernel: Kernel, X: Rows, control: Control) -> float:
    """The time for one float32 kernel value between rows of X, on all the control's threads.

    It is taken on ever larger blocks, until one lasts long enough to time.
    """
    points = Points(kernel.measure, kernel.measure.embed(X))
    size = 4
    while True:
        index = np.arange(min(size, X.shape[0]))
        panels = PackedColumns(points, index, np.float32, control)
        rows = index[:1024]
        block = partial(panels.weighted_sums, points, rows, kernel.form, np.ones((1, len(rows))))
        seconds = min(timeit.repeat(block, number=1, repeat=2))
        if seconds > _SECONDS_TO_TIME or len(index) == X.shape[0]:
            return seconds / len(index) / len(rows)
        size *= 4
