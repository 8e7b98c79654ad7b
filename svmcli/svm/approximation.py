"""The rank and the landmarks of an approximate SVM.

Landmarks are picked to reproduce a guide: an exact SVM on a sample. On a hard boundary that needs
about half the rank that random landmarks do.
"""

from dataclasses import replace

import numpy as np

from svmcli.control import Control, serial_blas
from svmcli.errors import SvmError
from svmcli.kernels import KERNELS, shapes
from svmcli.kernels.blocks import Columns, Points
from svmcli.kernels.simd import aligned
from svmcli.solver.designs import Landmarks
from svmcli.svm.machine import Machine
from svmcli.svm.spec import Spec

Array = np.ndarray

LARGEST_RANK = 5000
# For each entry of a rank x rank matrix, of which a Newton solver holds many at its peak.
BYTES_A_SQUARE = 128
_GUIDE_ROWS_A_LANDMARK, _CANDIDATES_A_LANDMARK = 50, 4
_MOST_GUIDING_PAIRS = 32
# A candidate with less than this share of its own norm left is in the landmarks' span.
_IN_SPAN = 1e-8


def choose_rank(spec: Spec, rows: int, control: Control) -> int:
    """As asked; or, for 0, what the rows call for and the memory holds."""
    kernel, asked = spec.kernel, spec.rank
    if not KERNELS[kernel.name].definite or kernel.settings.get("coef0", 0) < 0:
        raise SvmError(
            f"this {kernel.name} kernel is not known to be positive definite, "
            "so it has no low-rank approximation",
            cure="leave out --approximate, or choose another kernel",
        )
    fitting = min(int((control.whole_budget / BYTES_A_SQUARE) ** 0.5), LARGEST_RANK)
    if not asked:
        return max(1, min(rows, fitting, int(np.clip(4 * rows**0.5, 200, 1000))))
    if min(asked, rows) > fitting:
        raise SvmError(
            f"rank {asked:,} needs about {BYTES_A_SQUARE * asked**2 / 1e9:.2g} GB of memory, and "
            f"the limits are {control.whole_budget / 1e9:.2g} GB and rank {LARGEST_RANK:,}",
            cure=f"use --approximate {fitting} or less, or raise --memory",
        )
    return min(asked, rows)


def guide_spec(spec: Spec) -> Spec:
    """It depends on the kernel alone, so that every cost of a search has the same landmarks."""
    nu = 0.5 if spec.task == "novelty" else None
    return Spec(spec.task, spec.kernel, cost=10.0, nu=nu, tol=0.01, max_iter=200_000)


def guide_rows(weights: Array, rank: int) -> Array:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))
    return np.sort(rows[: _GUIDE_ROWS_A_LANDMARK * rank])


def find_landmarks(
    points: Points, rows: Array, guide: Machine, X: Array, rank: int, control: Control
) -> Landmarks:
    """Among `rows`, on which the guide was trained, and its support vectors before the others."""
    random = np.random.default_rng(0)
    others = np.delete(np.arange(len(rows)), guide.support)
    order = np.concatenate([random.permutation(guide.support), random.permutation(others)])
    candidates = rows[order[: _CANDIDATES_A_LANDMARK * rank]]
    values = guide.decision(X[candidates], replace(control, compiled=True)) - guide.intercept
    if values.shape[1] > _MOST_GUIDING_PAIRS:
        values = np.einsum("np,pm->nm", values, random.normal(size=(values.shape[1], 32)))
    with serial_blas():
        chosen, factor = _greedy(points, candidates, guide.spec, values, rank, control)
        return Landmarks(points, candidates[chosen], guide.spec.kernel, factor)


def _greedy(
    points: Points, candidates: Array, spec: Spec, values: Array, rank: int, control: Control
) -> tuple[list[int], Array]:
    """Pivoted Cholesky, where the pivot explains most of the functions with these `values`.

    A candidate's gain in the kernel's norm is (unexplained value)^2 / (its own unexplained norm).
    Returns the pivots, and the upper triangular R with R'R their kernel matrix.
    """
    columns, form = Columns(points, candidates, np.float64, control), spec.kernel.form
    norms = np.maximum(shapes.shape(points.diagonal[candidates], *form), 1e-300)
    left, chosen = norms.copy(), list[int]()
    factor, row = np.empty((rank, len(candidates))), aligned((1, columns.size), np.float64)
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
