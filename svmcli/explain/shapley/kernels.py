"""Shapley values of a decision function whose kernel is a product, or a sum of a few products.

The rbf and spline kernels are products of one factor for each feature, so their values are exact.
The Matérn and Laplace kernels are mixtures of rbf kernels of different widths. A few widths match
them closely, and Shapley values are linear, so theirs are the same mixture of rbf values.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from svmcli.explain.distances import pair_coefficients
from svmcli.explain.shapley.products import group_distances, product_shapley, quadrature
from svmcli.kernels import KERNELS, Rows, shapes
from svmcli.kernels.padding import padded
from svmcli.kernels.vectors import dense
from svmcli.model.postprocessing import MAX_BLOCK_DECISIONS
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import spans
from svmcli.svm import FittedSVM

# The rates for which a weighted sum of exp(-rate (gamma d)^2) best fits a kernel at the distance d.
# fmt: off
MIXTURE_RATES = {
    "laplace": (0.07636, 0.1996, 0.5461, 1.614, 5.057, 16.57, 60.4, 265.3, 1543, 13650, 281600),
    "matern": (0.1386, 0.2945, 0.6522, 1.589, 4.5, 15.71, 79.66),
    "precise matern": (0.08744, 0.1495, 0.2523, 0.4315, 0.7565, 1.37, 2.582, 5.109, 10.7, 23.8,
                       56.82, 152.6, 508.1, 2814),
}
# fmt: on
# Coefficients of a larger Euclidean norm magnify the short mixture's error to over about 0.005 of
# a decision value. The precise one takes twice as long.
MAX_NORM_FOR_FEW_TERMS = 400
# Factors (groups x rows x vectors) in one block of rows: 1 MB, which stays in the cache.
_FACTORS_IN_BLOCK = 2**17
# The vectors are taken in parts, so that a block has about this many rows to use each part for.
_ROWS_IN_BLOCK = 8


def kernel_shapley(
    svm: FittedSVM, pair: int, groups: np.ndarray, X: Rows, background: Rows, control: Control
) -> tuple[np.ndarray, np.ndarray | float]:
    """Return the Shapley values (rows, groups) of one class pair's decision, and the baseline.

    groups: (features,) the number of each feature's group, from 0. A group is one player.
    """
    coef = pair_coefficients(svm, pair)
    used = np.flatnonzero(coef)
    # The compiled code takes whole SIMD vectors, so the first vector is repeated with no weight.
    padding = 0, padded(len(used)) - len(used)
    used = np.pad(used, padding)
    coef = np.pad(coef[coef != 0], padding)
    terms = _terms(svm, coef)
    n_groups = int(groups.max()) + 1
    stored: Rows = svm.vectors
    values = np.zeros((X.shape[0], n_groups))
    baseline = float(svm.intercept[pair])
    for part in spans(len(used), padded(1 + _FACTORS_IN_BLOCK // (_ROWS_IN_BLOCK * n_groups))):
        measure = _group_measure(svm, groups, stored[used[part]])
        own_values, own_baseline = _sum_of_products(
            terms, measure, coef[part], n_groups, X, background, control
        )
        values += own_values
        baseline += own_baseline
    if svm.params.kernel.name not in MIXTURE_RATES:
        return values, baseline
    return _adding_up_to(_pair_decision(svm, pair, X, control), values, baseline)


def _sum_of_products(
    terms: list[tuple[float, float]],
    measure: Callable[[Rows], np.ndarray],
    coef: np.ndarray,
    n_groups: int,
    X: Rows,
    background: Rows,
    control: Control,
) -> tuple[np.ndarray, float]:
    """Return the Shapley values and the baseline of the part of a decision that some vectors make.

    terms, measure: as `_terms` and `_group_measure` return them.
    """
    nodes = quadrature(n_groups, exact=len(terms) == 1)
    block_rows = max(1, _FACTORS_IN_BLOCK // (n_groups * len(coef)))
    # For each term, the factors (groups, vectors), averaged over the background.
    means = np.zeros((len(terms), n_groups, len(coef)))
    for block in spans(background.shape[0], block_rows):
        measures = measure(background[block])
        with np.errstate(over="ignore"):
            means += [(np.exp(measures * -rate) if rate else measures).sum(1) for _, rate in terms]
    means /= background.shape[0]

    def explain(block: slice, _: Control) -> np.ndarray:
        measures = measure(X[block])
        values = np.zeros((measures.shape[1], n_groups))
        for mean, (weight, rate) in zip(means, terms, strict=True):
            values += weight * product_shapley(measures, rate, mean, coef, *nodes)
        return values

    blocks = spans(X.shape[0], block_rows)
    values = np.concatenate(control.map(explain, blocks, task_bytes=24 * _FACTORS_IN_BLOCK))
    # The background's columns are independent, so a product's mean is the product of the means.
    return values, float([weight for weight, _ in terms] @ means.prod(axis=1) @ coef)


@cache
def mixture(name: str) -> list[tuple[float, float]]:
    """Return the least-squares weight of each of the `MIXTURE_RATES`, and that rate."""
    distances = np.geomspace(1e-4, 20, 500)
    exact = shapes.shape(distances**2, KERNELS[name.removeprefix("precise ")].shape, 1, 0, 0)
    gaussians = np.exp(-np.outer(distances**2, MIXTURE_RATES[name]))
    weights = np.linalg.lstsq(gaussians, exact)[0]
    return list(zip(weights.tolist(), MIXTURE_RATES[name], strict=True))


def _terms(svm: FittedSVM, coef: np.ndarray) -> list[tuple[float, float]]:
    """Return the weight of each product in the kernel, and its rate, which is 0 unless Gaussian."""
    kernel = svm.params.kernel
    if kernel.name == "spline":
        return [(1.0, 0.0)]
    gamma = kernel.settings["gamma"]
    if kernel.name == "rbf":
        return [(1.0, gamma)]
    needs_precision = kernel.name == "matern" and np.linalg.norm(coef) > MAX_NORM_FOR_FEW_TERMS
    terms = mixture("precise matern" if needs_precision else kernel.name)
    return [(weight, rate * gamma * gamma) for weight, rate in terms]


def _group_measure(svm: FittedSVM, groups: np.ndarray, vectors: Rows) -> Callable[[Rows], Any]:
    """Return the function from rows to the kernel's measure within each group of features.

    Its result is (groups, rows, vectors): squared distances, or the spline kernel's factors.
    """
    kernel = svm.params.kernel
    order = np.argsort(groups, kind="stable")
    ends = np.cumsum(np.bincount(groups))
    # A sparse matrix with about one feature to a group is no larger dense than its factors are.
    is_narrow = isinstance(vectors, np.ndarray) or len(groups) <= 2 * len(ends)
    if kernel.name != "spline" and is_narrow:
        by_feature = np.ascontiguousarray(dense(vectors).T[order], float)
        is_warp = order >= len(order) - kernel.measure.n_warps

        def distances(X: Rows) -> np.ndarray:
            rows = np.ascontiguousarray(dense(X)[:, order], float)
            return group_distances(rows, by_feature, ends, is_warp)

        return distances

    features = np.split(order, ends[:-1])
    blocks = [kernel.measure.against(vectors[:, own]) for own in features]

    def measures(X: Rows) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.array([block(X[:, own]) for block, own in zip(blocks, features, strict=True)])

    return measures


def _pair_decision(svm: FittedSVM, pair: int, X: Rows, control: Control) -> np.ndarray:
    """Return one pair's decision values, without holding those of all pairs for all rows."""
    blocks = spans(X.shape[0], MAX_BLOCK_DECISIONS // len(svm.intercept))
    return np.concatenate(
        [
            svm.decision_function(X[rows], control, None, "float64")[:, pair].copy()
            for rows in blocks
        ]
    )


def _adding_up_to(
    decision: np.ndarray, values: np.ndarray, baseline: float
) -> tuple[np.ndarray, np.ndarray]:
    """Share each row's small error among its values by their size, so that they add up exactly."""
    sizes = np.abs(values)
    totals = sizes.sum(axis=1)
    errors = decision - baseline - values.sum(axis=1)
    has_values = totals > 0
    shares = sizes / np.where(has_values, totals, 1)[:, None]
    return values + shares * errors[:, None], np.where(has_values, baseline, decision)
