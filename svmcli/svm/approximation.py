"""The rank and the landmarks of an approximate (Nystrom) SVM.

Landmarks are chosen to reproduce a pilot model, which is an exact SVM on a sample. On a hard
boundary that needs about half the rank that random landmarks do. They are training rows, or
training rows moved a little.
"""

from dataclasses import replace

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels import KERNELS, Rows
from svmcli.kernels.operator import KernelOperator
from svmcli.kernels.vectors import squared_norms
from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control
from svmcli.solver.features import Landmarks
from svmcli.svm import heuristics
from svmcli.svm.fitted import FittedSVM
from svmcli.svm.params import SVMParams

Array = np.ndarray

# A candidate with less than this share of its squared norm left lies in the landmarks' span.
_IN_SPAN = 1e-8


def choose_rank(params: SVMParams, n_rows: int, control: Control) -> int:
    """Return the rank that was asked for or, for 0, what the rows need and the memory holds."""
    kernel = params.kernel
    asked = params.rank
    if not KERNELS[kernel.name].definite or kernel.settings.get("coef0", 0) < 0:
        raise SvmError(
            f"this {kernel.name} kernel is not known to be positive definite, "
            "so it has no low-rank approximation",
            cure="leave out --approximate, or choose another kernel",
        )
    fits_memory = int((control.whole_budget / heuristics.BYTES_PER_RANK_SQUARED) ** 0.5)
    largest = min(fits_memory, heuristics.MAX_RANK)
    if not asked:
        return max(1, min(n_rows, largest, heuristics.default_rank(n_rows)))
    if min(asked, n_rows) > largest:
        need = heuristics.BYTES_PER_RANK_SQUARED * asked**2
        raise SvmError(
            f"rank {asked:,} needs about {need / 1e9:.2g} GB of memory, and the limits are "
            f"{control.whole_budget / 1e9:.2g} GB and rank {heuristics.MAX_RANK:,}",
            cure=f"use --approximate {largest} or less, or raise --memory",
        )
    return min(asked, n_rows)


def pilot_params(params: SVMParams) -> SVMParams:
    """Return the pilot model's parameters.

    They depend on the kernel alone, so that every cost of a search has the same landmarks.
    """
    nu = 0.5 if params.task == "novelty" else None
    return SVMParams(
        params.task, params.kernel, 10.0, nu=nu, tol=0.01, max_iter=200_000, seed=params.seed
    )


def pilot_rows(weights: Array, rank: int, seed: int) -> Array:
    """Return the rows that the pilot model is trained on."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
    return np.sort(rows[: heuristics.pilot_size(len(rows), rank)])


def find_landmarks(
    X: Rows, operator: KernelOperator, rows: Array, pilot: FittedSVM, rank: int
) -> Landmarks:
    """Choose landmarks among the pilot's training rows X[rows], its support vectors first.

    `operator` is the kernel operator on X.
    """
    control = operator.control
    random = np.random.default_rng(pilot.params.seed)
    kernel = pilot.params.kernel
    others = np.delete(np.arange(len(rows)), pilot.support)
    order = np.concatenate([random.permutation(pilot.support), random.permutation(others)])
    origins = rows[order[: heuristics.CANDIDATES_PER_LANDMARK * rank]]
    candidates = X[origins]
    is_narrow = isinstance(X, np.ndarray) and X.shape[-1] <= heuristics.MAX_GRADIENT_COLUMNS
    with serial_blas():
        if kernel.name == "rbf" and is_narrow and len(origins) < len(rows):
            candidates[1::2] = _shrink_flat_directions(candidates[1::2], pilot, control)
        values = pilot.decision_function(candidates, control, precision="float64") - pilot.intercept
        if values.shape[1] > heuristics.MAX_PILOT_OUTPUTS:
            values = values @ random.normal(size=(values.shape[1], heuristics.MAX_PILOT_OUTPUTS))
        among_candidates = operator.on(kernel.measure.embed(candidates))
        chosen, factor = _pivoted_cholesky(among_candidates, values, rank, control)
        return Landmarks(operator, candidates[chosen], origins[chosen], factor)


def _shrink_flat_directions(Z: Array, pilot: FittedSVM, control: Control) -> Array:
    """Return the rows drawn towards their mean along directions where the pilot hardly changes.

    Landmarks that differ only where it matters describe the boundary with far fewer of them.
    """
    width = Z.shape[1]
    step = 0.01 / pilot.params.kernel.settings["gamma"] ** 0.5
    shifts = step * np.eye(width + 1, width, k=-1)
    probes = Z[: heuristics.GRADIENT_ROWS] + shifts[:, None]
    values = pilot.decision_function(probes.reshape(-1, width), control, precision="float64")
    values = values.reshape(width + 1, -1)
    gradients = values[1:] - values[0]
    strengths, directions = np.linalg.eigh(gradients @ gradients.T)
    kept = np.clip(strengths / max(strengths.mean(), 1e-300), 0, 1)
    center = Z.mean(axis=0)
    return center + (Z - center) @ (directions * kept) @ directions.T


def _pivoted_cholesky(
    operator: KernelOperator, values: Array, rank: int, control: Control
) -> tuple[Array, Array]:
    """Return the pivots, and the upper triangular R for which R'R is their kernel matrix.

    The pivots are the candidates that explain most of the functions that have these `values`.
    Several at a time are chosen from a shortlist, so that the factor grows by matrix products.
    """
    untimed = operator.take(np.arange(len(values)), replace(control, deadline=None))
    norms = np.maximum(operator.diagonal(), 1e-300)
    unexplained = norms.copy()
    chosen = np.empty(0, np.intp)
    factor = np.empty((rank, len(values)))
    while len(chosen) < rank and not (len(chosen) and control.expired()):
        done = factor[: len(chosen)]
        count = min(1 + len(done) // 8, heuristics.MAX_PIVOTS_AT_ONCE, rank - len(done))
        best_first = np.argsort(-_gains(values, unexplained, norms), kind="stable")
        short = best_first[: heuristics.SHORTLISTED_PER_PIVOT * count]
        residual = untimed.block(short, short) - done[:, short].T @ done[:, short]
        np.fill_diagonal(residual, unexplained[short])
        places, corner = _greedy_pivots(residual, values[short], norms[short], count)
        if not places:
            break
        pivots = short[places]
        inverse = np.linalg.inv(corner.T)
        rows = inverse @ (untimed.block(pivots) - done[:, pivots].T @ done)
        rows[:, pivots] = corner
        factor[len(done) : len(done) + len(rows)] = rows
        values = values - rows.T @ (inverse @ values[pivots])
        unexplained = np.maximum(unexplained - squared_norms(rows.T), 0)
        chosen = np.append(chosen, pivots)
        control.report("choosing landmarks", len(chosen) / rank)
    return chosen, np.triu(factor[: len(chosen), chosen])


def _greedy_pivots(
    matrix: Array, values: Array, norms: Array, count: int
) -> tuple[list[int], Array]:
    """Return up to `count` pivots of a small matrix, each with the most gain, and their factor."""
    unexplained = matrix.diagonal().copy()
    pivots: list[int] = []
    factor = np.empty((count, len(matrix)))
    for step in range(count):
        gains = _gains(values, unexplained, norms)
        pivot = int(gains.argmax())
        if gains[pivot] < 0:
            break
        residual = matrix[pivot] - factor[:step, pivot] @ factor[:step]
        residual[pivot] = unexplained[pivot]
        factor[step] = residual / np.sqrt(unexplained[pivot])
        values = values - np.outer(factor[step], values[pivot] / factor[step, pivot])
        unexplained = np.maximum(unexplained - factor[step] ** 2, 0)
        pivots.append(pivot)
    return pivots, np.triu(factor[: len(pivots), pivots])


def _gains(values: Array, unexplained: Array, norms: Array) -> Array:
    """Return what each candidate would gain as a pivot, or -1 if it lies in the pivots' span.

    In the kernel's norm that is (unexplained value)^2 / (its own unexplained squared norm).
    """
    gains = squared_norms(values) / (unexplained + 1e-6 * norms)
    gains += 1e-12 * unexplained / norms  # breaks ties once the functions are explained
    return np.where(unexplained > _IN_SPAN * norms, gains, -1)
