"""Predict shuffled columns of a wide table by updating the distances to the support vectors.

A squared distance is a sum over the features, and a shuffle changes only one column's terms. That
takes rows x vectors operations, where a new prediction takes as many for every feature.
"""

from collections.abc import Iterator

import numpy as np

from svmcli.kernels.shapes import shape
from svmcli.kernels.vectors import Distance, dense
from svmcli.model.parts import FittedModel, Member
from svmcli.model.postprocessing import MAX_CLASSES_WITH_DECISIONS
from svmcli.runtime.control import Control
from svmcli.steps import Columns
from svmcli.steps.column_weights import COLUMN_WEIGHT_KERNELS
from svmcli.steps.engine.category import positions
from svmcli.svm import FittedSVM, class_pairs
from svmcli.svm.local.model import LocalSVM

# With fewer columns, the compiled prediction is about as quick.
MIN_COLUMNS = 200


def can_update(model: FittedModel) -> bool:
    """Return whether `shuffled_decisions` applies to every member, and is worth using."""
    is_wide = len(model.inputs) >= MIN_COLUMNS
    has_few_classes = len(model.target.labels) <= MAX_CLASSES_WITH_DECISIONS
    return (
        is_wide
        and has_few_classes
        and all(
            member.svm.params.kernel.name in COLUMN_WEIGHT_KERNELS
            and isinstance(member.svm.vectors, np.ndarray)
            and not isinstance(member.svm, LocalSVM)
            and member.feature_owners(list(model.inputs)) is not None
            for member in model.members
        )
    )


def shuffled_decisions(
    member: Member, data: Columns, names: list[str], orders: list[np.ndarray], control: Control
) -> Iterator[np.ndarray]:
    """Yield the decision values (rows, pairs) for each named column in each order of the rows."""
    svm = member.svm
    kernel = svm.params.kernel
    X = dense(member.recipe.apply(data, control).matrix)
    owners = member.feature_owners(list(data.kinds))
    coef = np.array([pair_coefficients(svm, pair) for pair in range(len(svm.intercept))]).T
    whole = kernel.measure.against(svm.vectors)(X)
    for place in positions(names, list(data.kinds)):
        own = owners == place
        measure = Distance(int(own[len(own) - kernel.measure.n_warps :].sum()))
        terms = measure.against(svm.vectors[:, own])(X[:, own]) if own.any() else 0 * whole
        others = np.maximum(whole - terms, 0)
        for order in orders:
            values = shape(others + terms[order], *kernel.form)
            yield member.scaling.inverse(values @ coef + svm.intercept)


def pair_coefficients(svm: FittedSVM, pair: int) -> np.ndarray:
    """Return each vector's coefficient in one pair of classes, which is 0 if it takes no part."""
    if len(svm.counts) == 1:
        return svm.coef[pair]
    first, second = class_pairs(svm.n_classes)[pair]
    classes = np.repeat(np.arange(svm.n_classes), svm.counts)
    return (classes == first) * svm.coef[second - 1] + (classes == second) * svm.coef[first]
