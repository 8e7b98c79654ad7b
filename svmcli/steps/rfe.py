"""Recursive feature elimination (Guyon et al., 2002) of whole input columns."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from svmcli.errors import listed
from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control
from svmcli.steps.engine.category import positions
from svmcli.steps.engine.columns import NUMBER, SPARSE, Columns, spans
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.statistics import target_scaling
from svmcli.steps.engine.step import InputFilter, Supervision, TidyRow, require_time

if TYPE_CHECKING:
    from svmcli.svm import FittedSVM

# Each round drops this share of the remaining columns, and at least one.
_DROPPED_SHARE = 0.1
# The SVMs that rank the columns are fitted on at most about this many rows.
_MAX_ROWS = 2000
# Cells of the temporary array (support vectors, features) from which importances are summed.
_MAX_BLOCK_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class Rfe(InputFilter):
    """Keep the most useful input columns, by recursive feature elimination.

    Each round fits an SVM with the default cost and gamma, and drops the input columns whose
    features add least to the squared norm of its weights.

    kept: the input columns that remain.
    """

    name = "rfe"
    takes = (NUMBER, SPARSE)
    drops = "the least useful columns"
    settings: ClassVar = {
        "max_features": Setting(int, 10, "How many input columns to keep", 1),
        "kernel": Setting(str, "rbf", "The kernel that ranks them", choices=("linear", "rbf")),
    }

    kept: list[str]

    @classmethod
    def learn_with_target(
        cls, data: Columns, columns: list[str], control: Control, settings: Any, target: Supervision
    ) -> Self:
        sources = [target.origins[name].columns[0] for name in columns]
        inputs = list(dict.fromkeys(sources))
        if len(inputs) <= settings.max_features:
            return cls([], [], [])
        matrix = data.complete_matrix(columns)
        target = target.take(data.complete(columns))
        rows = _sample(target)
        owners = positions(sources, inputs)
        ranks = _ranks(matrix[rows], owners, target.take(rows), settings, control)
        order = np.argsort(ranks).tolist()
        dropped = order[settings.max_features :]
        reasons = [f"rank {ranks[place]} of {len(inputs)}" for place in dropped]
        kept = [inputs[place] for place in sorted(order[: settings.max_features])]
        return cls([inputs[place] for place in dropped], reasons, kept)

    def tidy(self) -> list[TidyRow]:
        among_best = f"among the best {len(self.kept)}"
        return [(name, "kept", among_best) for name in self.kept] + super().tidy()

    def remarks(self) -> list[str]:
        n_inputs = len(self.kept) + len(self.columns)
        return [
            f"the step rfe kept {len(self.kept)} of {n_inputs} columns: {listed(self.kept, 20)}"
        ]


def _sample(target: Supervision) -> np.ndarray:
    """Return the rows to rank on: all of them, or a sample that favours the rare classes."""
    n_rows = len(target.y)
    if n_rows <= _MAX_ROWS:
        return np.arange(n_rows)
    order = np.random.default_rng(target.seed).permutation(n_rows)
    if target.task == "regression":
        return np.sort(order[:_MAX_ROWS])
    codes = target.y[order].astype(np.intp)
    sizes = np.bincount(codes)
    by_class = np.argsort(codes, kind="stable")
    rank_in_class = np.arange(n_rows) - (np.cumsum(sizes) - sizes)[codes[by_class]]
    return np.sort(order[by_class[np.argsort(rank_in_class, kind="stable")[:_MAX_ROWS]]])


def _ranks(
    matrix: Any, owners: np.ndarray, target: Supervision, settings: Any, control: Control
) -> np.ndarray:
    """Return each input column's rank, from 1 for the best. Feature j comes from `owners[j]`."""
    n_inputs = owners.max() + 1
    ranks = np.zeros(n_inputs, np.intp)
    remaining = np.arange(n_inputs)
    while len(remaining) > settings.max_features:
        importance = _feature_importance(matrix, target, settings.kernel, control)
        require_time(control)
        scores = np.bincount(owners, importance, n_inputs)[remaining]
        remaining = remaining[np.argsort(-scores, kind="stable")]
        ranks[remaining] = np.arange(1, len(remaining) + 1)
        n_dropped = math.ceil(_DROPPED_SHARE * len(remaining))
        remaining = remaining[: max(len(remaining) - n_dropped, settings.max_features)]
        features = np.flatnonzero(ranks[owners] <= len(remaining))
        matrix = matrix[:, features]
        owners = owners[features]
    return ranks


def _feature_importance(X: Any, target: Supervision, kernel: str, control: Control) -> np.ndarray:
    """Fit an SVM, and return how fast |w|^2 grows with the squared scale of each feature."""
    # Late imports, since the solver loads numba, which a prediction does without.
    from svmcli.kernels import make_kernel
    from svmcli.svm import SVMParams
    from svmcli.svm.training import fit_svm

    if isinstance(X, np.ndarray):
        X = np.ascontiguousarray(X)
    n_classes = None
    class_weight = None
    if target.task == "regression":
        center, scale = target_scaling(target.y)
        y = (target.y - center) / scale
    else:
        _, y, sizes = np.unique(target.y, return_inverse=True, return_counts=True)
        n_classes = len(sizes)
        class_weight = tuple((sizes.mean() / sizes).tolist())
    if (y == y[0]).all():
        return np.zeros(X.shape[1])
    params = SVMParams(target.task, make_kernel(kernel, X), class_weight=class_weight)
    svm = fit_svm(X, y, target.weights, params, control, n_classes)
    if kernel == "linear":
        return np.square(svm.weights()).sum(axis=0)
    with serial_blas():
        return _rbf_importance(svm)


def _rbf_importance(svm: "FittedSVM") -> np.ndarray:
    """Return -sum over i, j of M_ij (x_if - x_jf)^2 for each feature f, with M = (a a') * K.

    Up to a factor, that is the derivative of |w|^2 = a'Ka (Rakotomamonjy, 2003). Written out, it
    needs only matrix products, whereas leaving out each feature in turn needs a kernel matrix each.
    """
    from svmcli.kernels.vectors import dense, squared_norms

    vectors = svm.vectors
    norms = squared_norms(vectors)
    distances = norms[:, None] + norms - 2 * dense(vectors @ vectors.T)
    M = _coefficient_products(svm) * np.exp(-svm.params.kernel.settings["gamma"] * distances)
    laplacian = M - np.diag(M.sum(axis=1))
    importance = np.empty(vectors.shape[1])
    for part in spans(len(importance), _MAX_BLOCK_CELLS // max(len(M), 1)):
        block = vectors[:, part].T
        importance[part] = (block * (block @ laplacian)).sum(axis=1)
    return importance


def _coefficient_products(svm: "FittedSVM") -> np.ndarray:
    """Return (vectors, vectors): a_i a_j, summed over the class pairs that both take part in."""
    if len(svm.coef) == 1:
        return np.outer(svm.coef[0], svm.coef[0])
    own_class = np.repeat(np.arange(svm.n_classes), svm.counts)
    # A vector of class c has its coefficient against class d in row d if d < c, else in row d - 1.
    row = own_class[:, None] - (own_class[:, None] > own_class)
    against = np.take_along_axis(svm.coef, np.minimum(row, len(svm.coef) - 1), axis=0)
    same_class = own_class[:, None] == own_class
    return np.where(same_class, svm.coef.T @ svm.coef, against * against.T)
