"""Shapley values of a decision function whose kernel is a product, or a sum of a few products.

The rbf and spline kernels are products of one factor for each feature, so their values are exact.
The Matérn and Laplace kernels are mixtures of rbf kernels of different widths. A few widths match
them closely, and Shapley values are linear, so theirs are the same mixture of rbf values.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmcli.control import Control
from svmcli.kernels import Rows
from svmcli.kernels.vectors import dense
from svmcli.steps.columns import spans
from svmcli.svm import FittedSVM, class_pairs
from svmcli.workflow.fitted.postprocessing import MAX_BLOCK_DECISIONS
from svmcli.workflow.fitted.product_shapley import group_distances, product_shapley, quadrature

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
_MIN_VECTORS_IN_PART = 64


def kernel_shapley(
    svm: FittedSVM, pair: int, groups: np.ndarray, X: Rows, background: Rows, control: Control
) -> tuple[np.ndarray, np.ndarray | float]:
    """Return the Shapley values (rows, groups) of one class pair's decision, and the baseline.

    groups: (features,) the number of each feature's group, from 0. A group is one player.
    """
    used, coef = _pair_coefficients(svm, pair)
    stored: Rows = svm.vectors
    terms = _terms(svm, coef)
    n_groups = int(groups.max()) + 1
    values = np.zeros((X.shape[0], n_groups))
    baseline = float(svm.intercept[pair])
    part_size = max(_MIN_VECTORS_IN_PART, _FACTORS_IN_BLOCK // (_ROWS_IN_BLOCK * n_groups))
    for part in spans(len(used), part_size):
        measure = _group_measure(svm, groups, stored[used[part]])
        own_values, own_baseline = _part_shapley(
            terms, measure, coef[part], n_groups, X, background, control
        )
        values += own_values
        baseline += own_baseline
    if svm.params.kernel.name not in GAUSSIAN_MIXTURES:
        return values, baseline
    return _adding_up_to(_pair_decision(svm, pair, X, control), values, baseline)


def _part_shapley(
    terms: list[tuple[float, float | None]],
    measure: Callable[[Rows], np.ndarray],
    coef: np.ndarray,
    n_groups: int,
    X: Rows,
    background: Rows,
    control: Control,
) -> tuple[np.ndarray, float]:
    """Return what some vectors, with these coefficients, add to the values and to the baseline.

    The columns of the background are independent, so the mean of a product over all their
    combinations is the product of its factors' means.
    """
    block_rows = max(1, _FACTORS_IN_BLOCK // (n_groups * len(coef)))
    means = np.zeros((len(terms), n_groups, len(coef)))
    for block in spans(background.shape[0], block_rows):
        measures = measure(background[block])
        for mean, (_, rate) in zip(means, terms, strict=True):
            mean += _factors(measures, rate).sum(axis=1) / background.shape[0]
    weights = np.array([weight for weight, _ in terms])
    baseline = float(np.sum(weights[:, None] * coef * means.prod(axis=1)))
    nodes = quadrature(n_groups, exact=len(terms) == 1)

    def explain(block: slice, _: Control) -> np.ndarray:
        measures = measure(X[block])
        own = np.empty_like(measures)
        values = np.zeros((measures.shape[1], n_groups))
        for mean, (weight, rate) in zip(means, terms, strict=True):
            values += weight * product_shapley(_factors(measures, rate, own), mean, coef, *nodes)
        return values

    limited = replace(control, task_bytes=24 * block_rows * n_groups * len(coef))
    return np.concatenate(limited.map(explain, spans(X.shape[0], block_rows))), baseline


def _terms(svm: FittedSVM, coef: np.ndarray) -> list[tuple[float, float | None]]:
    """Return the weight of each product in the kernel, and its rate if it is Gaussian."""
    kernel = svm.params.kernel
    if kernel.name == "spline":
        return [(1.0, None)]
    gamma = kernel.settings["gamma"]
    if kernel.name == "rbf":
        return [(1.0, gamma)]
    needs_precision = kernel.name == "matern" and np.linalg.norm(coef) > MAX_NORM_FOR_FEW_TERMS
    mixture = PRECISE_MATERN_MIXTURE if needs_precision else GAUSSIAN_MIXTURES[kernel.name]
    return [(weight, rate * gamma * gamma) for weight, rate in mixture]


def _factors(measures: np.ndarray, rate: float | None, out: np.ndarray | None = None) -> np.ndarray:
    """Return Gaussian factors for squared distances. Without a rate, the measures are factors."""
    if rate is None:
        return measures
    with np.errstate(over="ignore"):
        out = np.multiply(measures, -rate, out=out)
    return np.exp(out, out=out)


def _group_measure(
    svm: FittedSVM, groups: np.ndarray, vectors: Rows
) -> Callable[[Rows], np.ndarray]:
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
        [svm.decision_function(X[rows], control)[:, pair].copy() for rows in blocks]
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
