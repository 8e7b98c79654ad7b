"""Splitting a training set into independent tasks: one pair of classes, or many small pairs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement, product

import numpy as np

from svmcli.svm.heuristics import MAX_CLASSES_IN_GROUP
from svmcli.svm.multiclass import pair_index

Array = np.ndarray


@dataclass(frozen=True)
class PairBatch:
    """Binary problems laid end to end. Regression and novelty detection are one such problem.

    An entry is one row in one problem. Problem s has the entries edges[s] to edges[s + 1].

    rows: the training rows that are in any of the problems.
    classes: (problems, 2) the class codes of each pair, or None if there are no classes.
    pairs: (problems,) their positions among all the pairs.
    index: (entries,) positions in `rows`.
    y: (entries,) +1 for a pair's first class and -1 for its second, or the targets.
    weights: (entries,) the rows' weights, without class weights.
    """

    rows: Array
    classes: Array | None
    pairs: Array
    edges: Array
    index: Array
    y: Array
    weights: Array

    @cached_property
    def problem_of(self) -> Array:
        """The problem (entries,) that each entry belongs to."""
        return np.repeat(np.arange(len(self.pairs)), np.diff(self.edges))

    def weights_with(self, class_weight: tuple[float, ...] | None) -> Array:
        """Return the entries' weights, multiplied by the weights of their classes."""
        if self.classes is None or class_weight is None:
            return self.weights
        own_class = self.classes[self.problem_of, (self.y < 0).astype(np.intp)]
        return self.weights * np.array(class_weight)[own_class]

    @cached_property
    def coef_rows(self) -> Array:
        """The row (entries,) of `FittedSVM.coef` that holds each entry's coefficient."""
        if self.classes is None:
            return np.zeros(len(self.index), np.intp)
        first, second = self.classes[self.problem_of].T
        return np.where(self.y > 0, second - 1, first)


@dataclass(frozen=True)
class BatchPlan:
    """The rows and class pairs of a batch. Its entries, which take far more memory, come later.

    classes: (problems, 2), or None if there are no classes.
    """

    rows: Array
    classes: Array | None

    def build(self, y: Array | None, weights: Array, n_classes: int) -> PairBatch:
        """Return the batch, given the targets and weights of the whole training set."""
        rows = self.rows
        if y is None or self.classes is None:
            targets = np.zeros(len(rows)) if y is None else y[rows].astype(float)
            edges = np.array([0, len(rows)])
            index = np.arange(len(rows))
            return PairBatch(rows, None, np.zeros(1, np.intp), edges, index, targets, weights[rows])
        codes = y[rows]
        first, second = self.classes.T
        problem_of, index = np.nonzero((codes == first[:, None]) | (codes == second[:, None]))
        return PairBatch(
            rows,
            self.classes,
            pairs=pair_index(first, second, n_classes),
            edges=np.searchsorted(problem_of, np.arange(len(first) + 1)),
            index=np.ascontiguousarray(index),
            y=np.where(codes[index] == first[problem_of], 1.0, -1.0),
            weights=weights[rows[index]],
        )


def plan_batches(
    y: Array | None, weights: Array, n_classes: int, max_shared_rows: int
) -> list[BatchPlan]:
    """Return batches that cover every pair of classes once, on the rows that have any weight.

    Neighbouring small classes form groups. The pairs between two groups are one batch of at most
    `max_shared_rows` rows, and share one kernel matrix. A class without weight is in no pair.
    """
    rows = np.flatnonzero(weights)
    if y is None or not n_classes:
        return [BatchPlan(rows, None)]
    sizes = np.bincount(y[rows], minlength=n_classes)
    if n_classes == 2:
        return [BatchPlan(rows, np.array([[0, 1]]))] if sizes.all() else []
    members = np.split(rows[np.argsort(y[rows], kind="stable")], np.cumsum(sizes[:-1]))
    groups = _group_classes(sizes.tolist(), max_shared_rows)
    plans = []
    for left, right in combinations_with_replacement(groups, 2):
        pairs = list(combinations(left, 2) if left is right else product(left, right))
        if pairs:
            codes = left if left is right else left + right
            rows = np.concatenate([members[code] for code in codes])
            plans.append(BatchPlan(np.sort(rows, kind="stable"), np.array(pairs)))
    return plans


def _group_classes(sizes: list[int], max_shared_rows: int) -> list[list[int]]:
    """Return the codes of the classes that have rows, in groups of which any two fit a batch."""
    present = [code for code, size in enumerate(sizes) if size]
    max_group_rows = max_shared_rows // 2
    if max(sizes) > max_group_rows:
        return [[code] for code in present]
    groups: list[list[int]] = []
    room = 0
    for code in present:
        if sizes[code] > room or len(groups[-1]) == MAX_CLASSES_IN_GROUP:
            groups.append([])
            room = max_group_rows
        groups[-1].append(code)
        room -= sizes[code]
    return groups


def missing_class_intercepts(y: Array | None, weights: Array, n_classes: int) -> Array:
    """Return the constant decision (pairs,) of each pair that lacks a class: the other wins."""
    if y is None or not n_classes:
        return np.zeros(1)
    present = (np.bincount(y, weights, n_classes) > 0).astype(float)
    codes = np.arange(n_classes)
    return (present[:, None] - present)[codes[:, None] < codes]
