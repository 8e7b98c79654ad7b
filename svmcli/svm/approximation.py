"""The rank and the landmarks of an approximate SVM.

Landmarks are picked to reproduce a guide: an exact SVM on a sample. On a hard boundary that needs
about half the rank that random landmarks do. They are rows, or rows moved a little.
"""

from dataclasses import replace

import numpy as np

from svmcli.blas import serial_blas
from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels import KERNELS, Rows, shapes
from svmcli.kernels.blocks import PackedColumns, Points
from svmcli.kernels.kernel import Form
from svmcli.kernels.simd import aligned
from svmcli.solver.designs import Landmarks
from svmcli.svm.machine import FittedSVM
from svmcli.svm.spec import SVMParams

Array = np.ndarray

LARGEST_RANK = 5000
# For each entry of a rank x rank matrix, of which a Newton solver holds many at its peak.
BYTES_A_SQUARE = 128
_GUIDE_ROWS_A_LANDMARK = 50
_CANDIDATES_A_LANDMARK = 4
_MAX_GUIDING_PAIRS = 32
_WIDEST_SQUEEZED = 128
_PROBES = 200
# A candidate with less than this share of its own norm left is in the landmarks' span.
_IN_SPAN = 1e-8


def choose_rank(spec: SVMParams, rows: int, control: Control) -> int:
    """As asked; or, for 0, what the rows call for and the memory holds."""
    kernel = spec.kernel
    asked = spec.rank
    if not KERNELS[kernel.name].definite or kernel.settings.get("coef0", 0) < 0:
        raise SvmError(
            f"this {kernel.name} kernel is not known to be positive definite, "
            "so it has no low-rank approximation",
            cure="leave out --approximate, or choose another kernel",
        )
    fitting = min(int((control.whole_budget / BYTES_A_SQUARE) ** 0.5), LARGEST_RANK)
    if not asked:
        return max(1, min(rows, fitting, 200 + int(2 * rows**0.5), 1500))
    if min(asked, rows) > fitting:
        raise SvmError(
            f"rank {asked:,} needs about {BYTES_A_SQUARE * asked**2 / 1e9:.2g} GB of memory, and "
            f"the limits are {control.whole_budget / 1e9:.2g} GB and rank {LARGEST_RANK:,}",
            cure=f"use --approximate {fitting} or less, or raise --memory",
        )
    return min(asked, rows)


def guide_spec(spec: SVMParams) -> SVMParams:
    """It depends on the kernel alone, so that every cost of a search has the same landmarks."""
    nu = 0.5 if spec.task == "novelty" else None
    return SVMParams(spec.task, spec.kernel, cost=10.0, nu=nu, tol=0.01, max_iter=200_000)


def guide_rows(weights: Array, rank: int) -> Array:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))
    return np.sort(rows[: _GUIDE_ROWS_A_LANDMARK * rank])


def find_landmarks(
    X: Rows, rows: Array, guide: FittedSVM, rank: int, control: Control
) -> Landmarks:
    """Among X[rows], on which the guide was trained, and its support vectors before the others."""
    random = np.random.default_rng(0)
    kernel = guide.spec.kernel
    control = replace(control, compiled=True)
    others = np.delete(np.arange(len(rows)), guide.support)
    order = np.concatenate([random.permutation(guide.support), random.permutation(others)])
    origins = rows[order[: _CANDIDATES_A_LANDMARK * rank]]
    candidates = X[origins]
    with serial_blas():
        if kernel.name == "rbf" and len(origins) < len(rows) and _is_narrow(X):
            candidates[1::2] = _squeezed(candidates[1::2], guide, control)
        values = guide.decision(candidates, control) - guide.intercept
        if values.shape[1] > _MAX_GUIDING_PAIRS:
            values = values @ random.normal(size=(values.shape[1], _MAX_GUIDING_PAIRS))
        points = Points(kernel.measure, kernel.measure.embed(candidates))
        chosen, factor = _greedy(points, kernel.form, values, rank, control)
        return Landmarks(candidates[chosen], origins[chosen], kernel, factor)


def _is_narrow(X: Rows) -> bool:
    return isinstance(X, np.ndarray) and X.shape[1] <= _WIDEST_SQUEEZED


def _squeezed(Z: Array, guide: FittedSVM, control: Control) -> Array:
    """Rows drawn towards their mean along the directions in which the guide hardly changes.

    Landmarks that differ only where it matters describe the boundary with far fewer of them.
    """
    probes = Z[:_PROBES]
    p = Z.shape[1]
    steps = 0.01 * guide.spec.kernel.settings["gamma"] ** -0.5 * np.eye(p + 1, p, k=-1)
    values = guide.decision((probes + steps[:, None]).reshape(-1, p), control).reshape(p + 1, -1)
    slopes = values[1:] - values[0]
    strengths, directions = np.linalg.eigh(slopes @ slopes.T)
    kept = np.clip(strengths / max(strengths.mean(), 1e-300), 0, 1)
    return Z.mean(axis=0) + (Z - Z.mean(axis=0)) @ (directions * kept) @ directions.T


def _greedy(
    points: Points, form: Form, values: Array, rank: int, control: Control
) -> tuple[list[int], Array]:
    """Pivoted Cholesky, where the pivot explains most of the functions with these `values`.

    A candidate's gain in the kernel's norm is (unexplained value)^2 / (its own unexplained norm).
    Returns the pivots, and the upper triangular R with R'R their kernel matrix.
    """
    candidates = np.arange(len(values))
    columns = PackedColumns(points, candidates, np.float64, control)
    norms = np.maximum(shapes.shape(points.diagonal, *form), 1e-300)
    left = norms.copy()
    chosen = list[int]()
    factor = np.empty((rank, len(candidates)))
    row = aligned((1, columns.size), np.float64)
    for step in range(rank):
        gains = np.einsum("nm,nm->n", values, values) / (left + 1e-6 * norms) + 1e-12 * left / norms
        pivot = int(np.where(left > _IN_SPAN * norms, gains, -1).argmax())
        if step and (left[pivot] <= _IN_SPAN * norms[pivot] or control.expired()):
            break
        columns.fill(points, candidates[pivot : pivot + 1], form, row, np.zeros(1, np.intp))
        fresh = row[0, : len(candidates)] - factor[:step, pivot] @ factor[:step]
        fresh[pivot] = left[pivot]
        factor[step] = fresh / np.sqrt(left[pivot])
        values = values - np.outer(factor[step], values[pivot] / factor[step, pivot])
        left = np.maximum(left - factor[step] ** 2, 0)
        chosen.append(pivot)
        control.report("choosing landmarks", step / rank)
    return chosen, np.triu(factor[: len(chosen), chosen])
