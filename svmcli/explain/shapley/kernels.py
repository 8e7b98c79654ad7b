"""Shapley values of a decision function whose kernel is a product, or a sum of a few products.

The rbf and spline kernels are products of one factor for each feature, so their values are exact.
The Matérn and Laplace kernels are mixtures of rbf kernels of different widths. A few widths match
them closely, and Shapley values are linear, so theirs are the same mixture of rbf values.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmcli.explain.shapley.products import (
    group_distances,
    own_factors,
    product_shapley,
    quadrature,
)
from svmcli.kernels import Rows
from svmcli.kernels.padding import padded
from svmcli.kernels.vectors import dense
from svmcli.model.postprocessing import MAX_BLOCK_DECISIONS
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import spans
from svmcli.svm import FittedSVM, class_pairs

# Pairs (weight, rate) for which the sum of weight x exp(-rate (gamma d)^2) is the kernel's value at
# a distance d. These least-squares fits err by at most 5e-5 for matern, and 3e-4 for laplace.
GAUSSIAN_MIXTURES = {
    "matern": (
        (0.04854073, 0.1386448),
        (0.2740827, 0.2944939),
        (0.3679986, 0.6522318),
        (0.2179179, 1.589489),
        (0.07390164, 4.500432),
        (0.0154561, 15.71443),
        (0.002064509, 79.65519),
    ),
    "laplace": (
        (0.03738992, 0.07635768),
        (0.175819, 0.1995732),
        (0.2519871, 0.5461068),
        (0.2131153, 1.614022),
        (0.1383746, 5.056654),
        (0.08377133, 16.57231),
        (0.04959591, 60.40204),
        (0.02777142, 265.2731),
        (0.01386385, 1542.81),
        (0.006023136, 13647.57),
        (0.002094893, 281629),
    ),
}
# Coefficients of a larger Euclidean norm magnify the mixture's error to over about 0.005 of a
# decision value. They get a mixture of twice the terms, which errs by at most 5e-7.
MAX_NORM_FOR_FEW_TERMS = 400
PRECISE_MATERN_MIXTURE = (
    (0.003024338579, 0.08744466379),
    (0.0439234809, 0.1495369158),
    (0.1560415765, 0.2522781355),
    (0.2490433125, 0.4314857041),
    (0.2382674656, 0.7565289555),
    (0.161914669, 1.370074608),
    (0.08673099518, 2.582172408),
    (0.03889990379, 5.109252888),
    (0.01501305651, 10.70341934),
    (0.005077729822, 23.80317912),
    (0.001549653962, 56.8236583),
    (0.0004150936159, 152.5558855),
    (8.77057444e-05, 508.0794545),
    (1.094255732e-05, 2814.449494),
)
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
    used, coef = _pair_coefficients(svm, pair)
    # The compiled code takes whole SIMD vectors, so the first vector is repeated with no weight.
    padding = 0, padded(len(used)) - len(used)
    used = np.pad(used, padding)
    coef = np.pad(coef, padding)
    terms = _terms(svm, coef)
    n_groups = int(groups.max()) + 1
    nodes = quadrature(n_groups, exact=len(terms) == 1)
    stored: Rows = svm.vectors
    values = np.zeros((X.shape[0], n_groups))
    baseline = float(svm.intercept[pair])
    for part in spans(len(used), padded(1 + _FACTORS_IN_BLOCK // (_ROWS_IN_BLOCK * n_groups))):
        measure = _group_measure(svm, groups, stored[used[part]])
        block_rows = max(1, _FACTORS_IN_BLOCK // (n_groups * len(coef[part])))
        products = _Products(terms, measure, coef[part], nodes, block_rows)
        means = products.mean_factors(background)
        values += products.shapley(X, means, control)
        baseline += products.baseline(means)
    if svm.params.kernel.name not in GAUSSIAN_MIXTURES:
        return values, baseline
    return _adding_up_to(_pair_decision(svm, pair, X, control), values, baseline)


@dataclass(frozen=True)
class _Products:
    """The part of a decision function that some vectors make, as a weighted sum of products.

    terms, measure: as `_terms` and `_group_measure` return them.
    nodes: the quadrature's nodes and weights.
    block_rows: the rows that are taken at a time.
    """

    terms: list[tuple[float, float]]
    measure: Callable[[Rows], Any]
    coef: Any
    nodes: tuple[np.ndarray, np.ndarray]
    block_rows: int

    def mean_factors(self, background: Rows) -> list[Any]:
        """Return for each term the factors (groups, vectors), averaged over the background."""
        n_rows = background.shape[0]
        means: list[Any] = [0.0] * len(self.terms)
        for block in spans(n_rows, self.block_rows):
            measures = self.measure(background[block])
            for number, (_, rate) in enumerate(self.terms):
                means[number] += own_factors(measures, rate).sum(axis=1) / n_rows
        return means

    def baseline(self, means: list[Any]) -> float:
        """Return the mean over all combinations of the background's columns.

        The columns are independent, so a product's mean is the product of its factors' means.
        """
        pairs = zip(self.terms, means, strict=True)
        return sum(
            weight * float((self.coef * mean.prod(axis=0)).sum()) for (weight, _), mean in pairs
        )

    def shapley(self, X: Rows, means: list[Any], control: Control) -> np.ndarray:
        """Return the Shapley values (rows, groups)."""

        def explain(block: slice, _: Control) -> np.ndarray:
            measures = self.measure(X[block])
            values = np.zeros((measures.shape[1], len(measures)))
            for mean, (weight, rate) in zip(means, self.terms, strict=True):
                values += weight * product_shapley(measures, rate, mean, self.coef, *self.nodes)
            return values

        limited = replace(control, task_bytes=24 * self.block_rows * means[0].size)
        return np.concatenate(limited.map(explain, spans(X.shape[0], self.block_rows)))


def _terms(svm: FittedSVM, coef: np.ndarray) -> list[tuple[float, float]]:
    """Return the weight of each product in the kernel, and its rate, which is 0 unless Gaussian."""
    kernel = svm.params.kernel
    if kernel.name == "spline":
        return [(1.0, 0.0)]
    gamma = kernel.settings["gamma"]
    if kernel.name == "rbf":
        return [(1.0, gamma)]
    needs_precision = kernel.name == "matern" and np.linalg.norm(coef) > MAX_NORM_FOR_FEW_TERMS
    mixture = PRECISE_MATERN_MIXTURE if needs_precision else GAUSSIAN_MIXTURES[kernel.name]
    return [(weight, rate * gamma * gamma) for weight, rate in mixture]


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

        def distances(X: Rows) -> np.ndarray:
            rows = np.ascontiguousarray(dense(X)[:, order], float)
            return group_distances(rows, by_feature, ends)

        return distances

    features = np.split(order, ends[:-1])
    blocks = [kernel.measure.against(vectors[:, own]) for own in features]

    def measures(X: Rows) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.array([block(X[:, own]) for block, own in zip(blocks, features, strict=True)])

    return measures


def _pair_coefficients(svm: FittedSVM, pair: int) -> tuple[np.ndarray, np.ndarray]:
    """Return which vectors one pair of classes uses, and their coefficients."""
    if len(svm.counts) == 1:
        coef = svm.coef[pair]
    else:
        first, second = class_pairs(svm.n_classes)[pair]
        classes = np.repeat(np.arange(svm.n_classes), svm.counts)
        coef = (classes == first) * svm.coef[second - 1] + (classes == second) * svm.coef[first]
    used = np.flatnonzero(coef)
    return used, coef[used]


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
