"""A training set as independent tasks: one pair of classes each, or many pairs of small classes."""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement, product

import numpy as np

from svmcli.solver.gram import WHOLE_BLOCK
from svmcli.svm.spec import SVMParams

Array = np.ndarray

_MAX_CLASSES_TOGETHER = 16


@dataclass(frozen=True)
class PairBatch:
    """Binary problems laid end to end. Regression and novelty detection are one such problem.

    rows: the training rows in any of them; `codes` are their classes.
    pairs: (problems,) their numbers among all pairs. classes: (problems, 2), or None.
    edges: problem s has the entries edges[s] to edges[s + 1] of the next three.
    index: positions in `rows`. y: +1 for a pair's first class and -1 for its second, or targets.
    """

    rows: Array
    pairs: Array
    classes: Array | None
    edges: Array
    index: Array
    y: Array
    weights: Array
    codes: Array | None = None

    def weights_for(self, spec: SVMParams) -> Array:
        if self.classes is None or spec.class_weight is None:
            return self.weights
        both = np.repeat(np.array(spec.class_weight)[self.classes], np.diff(self.edges), axis=0)
        return self.weights * np.where(self.y > 0, both[:, 0], both[:, 1])


def make_batches(
    y: Array | None, weights: Array, n_classes: int, together: bool
) -> list[PairBatch]:
    """Over the rows that have any weight; a pair with a class that has none is left out.

    With `together`, neighbouring classes form groups, and each two groups are one small batch.
    """
    rows = np.flatnonzero(weights)
    if y is None or not n_classes:
        targets = np.zeros(len(rows)) if y is None else y[rows].astype(float)
        n = len(rows)
        only = np.zeros(1, np.intp)
        return [PairBatch(rows, only, None, np.array([0, n]), np.arange(n), targets, weights[rows])]
    sizes = np.bincount(y[rows], minlength=n_classes)
    members = np.split(rows[np.argsort(y[rows], kind="stable")], np.cumsum(sizes[:-1]))
    batches = []
    for left, right in combinations_with_replacement(_groups(sizes.tolist(), together), 2):
        pairs = list(combinations(left, 2) if left is right else product(left, right))
        if pairs:
            codes = left if left is right else left + right
            rows = np.sort(np.concatenate([members[code] for code in codes]), kind="stable")
            batches.append(_batch(rows, y[rows], weights[rows], np.array(pairs), n_classes))
    return batches


def _groups(sizes: list[int], together: bool) -> list[list[int]]:
    groups: list[list[int]] = []
    room = 0
    for code, size in enumerate(sizes):
        if size and size <= room and len(groups[-1]) < _MAX_CLASSES_TOGETHER:
            groups[-1].append(code)
            room -= size
        elif size:
            groups.append([code])
            room = WHOLE_BLOCK // 2 - size if together else 0
    # A large class beside a group of small ones would not fit in one block.
    if max(sizes) > WHOLE_BLOCK // 2:
        return [[code] for group in groups for code in group]
    return groups


def _batch(rows: Array, y: Array, weights: Array, classes: Array, k: int) -> PairBatch:
    first, second = classes.T
    owner, index = np.nonzero((y == first[:, None]) | (y == second[:, None]))
    edges = np.searchsorted(owner, np.arange(len(classes) + 1))
    numbers = first * (2 * k - first - 3) // 2 + second - 1
    signs = np.where(y[index] == first[owner], 1.0, -1.0)
    return PairBatch(
        rows, numbers, classes, edges, np.ascontiguousarray(index), signs, weights[index], y
    )


def missing_class_intercepts(y: Array | None, weights: Array, n_classes: int) -> Array:
    """(pairs,) the constant decision of each pair that lacks a class: the other wins."""
    if y is None or not n_classes:
        return np.zeros(1)
    present = (np.bincount(y, weights, n_classes) > 0).astype(float)
    codes = np.arange(n_classes)
    return (present[:, None] - present)[codes[:, None] < codes]
