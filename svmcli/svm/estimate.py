"""How long some fits will take, usually to within a factor of two."""

import math
import time
import timeit
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels import Kernel, Rows
from svmcli.kernels.cpu import CpuOperator
from svmcli.kernels.devices import on_device
from svmcli.runtime.control import Control
from svmcli.svm import heuristics
from svmcli.svm.approximation import choose_rank
from svmcli.svm.fitted import FittedSVM
from svmcli.svm.formulations import formulation_of
from svmcli.svm.multiclass import pair_count
from svmcli.svm.params import SVMParams
from svmcli.svm.training import fit_svm

Array = np.ndarray

# Work that surely ends within this many seconds gets no estimate.
SHORT_SECONDS = 15
# For that first judgement: the multiply-adds in a second, those in a kernel value beyond one for
# each column, and the seconds that a fit and each of its class pairs take however small they are.
_WORK_PER_SECOND = 2.7e10
_WORK_PER_VALUE = 16
_SECONDS_PER_FIT = 2e-3
_SECONDS_PER_PAIR = 2e-5
# A linear fit, and an approximate one, take at most about this many times rows x features^2
# multiply-adds.
_LINEAR_PASSES = 10
_APPROXIMATE_PASSES = 2
# Rows in the two trial fits, and the seconds that each may take.
_TRIAL_ROWS = (1500, 6000)
_TRIAL_SECONDS = 2
# A block of kernel values is timed once it takes this many seconds.
_MIN_TIMED_SECONDS = 0.01
# Kernel values that SMO computes for each one that it needs, as measured on large sets: at least,
# and for each step that a support vector takes in a trial fit, which grows with the cost.
_PASSES = 2
_PASSES_PER_STEP = 0.75
# Conjugate gradients take about this many products on the larger trial's rows, unless the trial
# says more. The number grew with the rows to a power of 0.55 to 0.75 on two public tables.
_MIN_CG_STEPS = 15
_CG_STEPS_POWER = 0.7


def estimate_seconds(
    X: Rows,
    y: Array | None,
    weights: Array | None,
    params: SVMParams,
    control: Control | None = None,
    n_classes: int | None = None,
    n_fits: float = 1,
) -> float | None:
    """Return the seconds that `n_fits` such fits will take, from trial fits on samples of rows.

    Return None, at once, if they are surely short; and None if a trial fit fails.
    """
    control = replace(control or Control(), progress=None, spread=None)
    try:
        if n_fits * _rough_seconds(X, params, control, n_classes) < SHORT_SECONDS:
            return None
        return n_fits * _seconds_per_fit(X, y, weights, params, control, n_classes)
    except SvmError:
        return None


def _has_features(params: SVMParams) -> bool:
    return params.kernel.name == "linear" or params.rank is not None


def _rough_seconds(X: Rows, params: SVMParams, control: Control, n_classes: int | None) -> float:
    """Return a generous guess from the shape of the data."""
    n = X.shape[0]
    overhead = _SECONDS_PER_FIT + _SECONDS_PER_PAIR * pair_count(n_classes or 0)
    if _has_features(params):
        if params.rank is not None:
            per_row = choose_rank(params, n, control) ** 2
        elif isinstance(X, np.ndarray):
            per_row = (X.shape[1] + _WORK_PER_VALUE) * min(X.shape[1] + _WORK_PER_VALUE, n)
        else:
            per_row = 1000 * X.nnz / n  # coordinate descent reads the values many times
        passes = _LINEAR_PASSES if params.rank is None else _APPROXIMATE_PASSES
        work = passes * n * per_row * max((n_classes or 0) - 1, 1)
        return overhead + work / _WORK_PER_SECOND
    n_values: float = n * n
    if not formulation_of(params).bounded:
        n_values = _least_squares_values(n, n_classes, _MIN_CG_STEPS)
        overhead += _cholesky_seconds(n, n_classes)
    if isinstance(X, np.ndarray) and CpuOperator(params.kernel, X, control).is_dense:
        return overhead + n_values * (X.shape[1] + _WORK_PER_VALUE) / _WORK_PER_SECOND
    if params.kernel.name == "precomputed":
        return overhead
    return overhead + n_values * seconds_per_value(params.kernel, X[:256], control)


def _seconds_per_fit(
    X: Rows,
    y: Array | None,
    weights: Array | None,
    params: SVMParams,
    control: Control,
    n_classes: int | None,
) -> float:
    """Time the whole fit if it is small, and otherwise extrapolate from two samples."""
    n = X.shape[0]
    order = np.random.default_rng(0).permutation(n)
    is_precomputed = params.kernel.name == "precomputed"
    sizes = [n] if n <= _TRIAL_ROWS[1] or is_precomputed else list(_TRIAL_ROWS)
    per_value = 0.0
    if not (_has_features(params) or is_precomputed):
        per_value = seconds_per_value(params.kernel, X[np.sort(order[: sizes[-1]])], control, n * n)
        if per_value * sizes[-1] ** 2 > 2 * _TRIAL_SECONDS:
            # Values this costly are cached, so that each is computed about once.
            return n * n * per_value
    if params.rank is not None:
        params = replace(params, rank=choose_rank(params, n, control))

    def trial(size: int, params: SVMParams = params) -> tuple[FittedSVM, float]:
        rows = np.sort(order[:size])
        sample = [None if each is None else each[rows] for each in (y, weights)]
        start = time.monotonic()
        deadline = min(start + _TRIAL_SECONDS, control.deadline or math.inf)
        hurried = replace(control, deadline=deadline)
        svm = fit_svm(X[rows], sample[0], sample[1], params, hurried, n_classes)
        return svm, time.monotonic() - start

    # The first fit loads the compiled code, which is not to be timed.
    with suppress(SvmError):
        trial(n if is_precomputed else min(n, 50), replace(params, max_iter=1))
    svms, seconds = zip(*map(trial, sizes), strict=True)
    if len(sizes) == 1:
        return seconds[0]
    if _has_features(params):
        return seconds[1] * _growth(seconds, n, least=0.8)
    if not formulation_of(params).bounded:
        steps = max(np.asarray(svms[1].iterations).mean(), _MIN_CG_STEPS)
        n_values = _least_squares_values(n, n_classes, steps)
        return n_values * per_value + _cholesky_seconds(n, n_classes) / control.threads
    return _smo_values(svms, n) * per_value


def _growth(sizes: tuple[float, ...], n: int, least: float) -> float:
    """Return how much a quantity grows from the last trial to n rows, by a power up to 1."""
    power = math.log(sizes[1] / sizes[0]) / math.log(_TRIAL_ROWS[1] / _TRIAL_ROWS[0])
    return (n / _TRIAL_ROWS[1]) ** min(max(power, least), 1)


def _pair_rows(n: int, n_classes: int | None) -> float:
    """Return the rows of one problem, if the classes are equally large."""
    return 2 * n / max(n_classes or 0, 2)


def _least_squares_values(n: int, n_classes: int | None, trial_steps: float) -> float:
    """Return the kernel values that the squared loss computes: all of them at each step."""
    rows = _pair_rows(n, n_classes)
    steps = 1.0
    if rows > heuristics.MAX_CHOLESKY_ROWS:
        steps = trial_steps * (rows / _TRIAL_ROWS[1]) ** _CG_STEPS_POWER
    return pair_count(n_classes or 0) * steps * rows**2


def _cholesky_seconds(n: int, n_classes: int | None) -> float:
    """Return the time for the squared loss's factors on one thread, where it has them."""
    rows = _pair_rows(n, n_classes)
    if rows > heuristics.MAX_CHOLESKY_ROWS:
        return 0.0
    return pair_count(n_classes or 0) * rows**3 / 6 / _WORK_PER_SECOND


def _smo_values(svms: tuple[FittedSVM, ...], n: int) -> float:
    """Return the kernel values that a fit on n rows computes: each support vector needs n."""
    counts = tuple(len(svm.support) + 1 for svm in svms)
    n_support = min(counts[1] * _growth(counts, n, least=0.5), n)
    steps = np.asarray(svms[1].iterations).sum() / (np.count_nonzero(svms[1].coef) + 1)
    return float((_PASSES + _PASSES_PER_STEP * steps) * n_support * n)


def seconds_per_value(kernel: Kernel, X: Rows, control: Control, n_values: float = 0) -> float:
    """Return the time for one float32 kernel value between rows of X, on all the threads.

    It is taken on ever larger blocks, until one lasts long enough to time, and on the device that
    a job of `n_values` values gets.
    """
    on_cpu = CpuOperator(kernel, kernel.measure.embed(X), replace(control, deadline=None))
    operator = on_device(on_cpu, control.device, n_values)
    size = 4
    while True:
        columns = operator.take(np.arange(min(size, len(operator))))
        rows = columns.index[:1024]
        product = partial(operator.matvec, rows, columns, np.ones((1, len(rows))), np.float32)
        seconds = min(timeit.repeat(product, number=1, repeat=2))
        if seconds > _MIN_TIMED_SECONDS or len(columns) == len(operator):
            return seconds / len(columns) / len(rows)
        size *= 4
