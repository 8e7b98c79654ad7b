"""Splitting a training set into independent tasks: one pair of classes, or many small pairs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement, product

import numpy as np

from svmcli.solver.heuristics import MAX_WHOLE_BLOCK_ROWS, rows_per_batch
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
        return np.arange(len(self.pairs)).repeat(self.edges[1:] - self.edges[:-1])

    def per_entry(self, values: Array) -> Array:
        """Return values (costs, problems) as an array that broadcasts to (costs, entries)."""
        return values if len(self.pairs) == 1 else values.take(self.problem_of, axis=1)

    def weights_with(self, class_weight: tuple[float, ...] | None) -> Array:
        """Return the entries' weights, multiplied by the weights of their classes."""
        if self.classes is None or class_weight is None:
            return self.weights
        own_class = self.classes[self.problem_of, (self.y < 0).astype(np.intp)]
        return self.weights * np.array(class_weight)[own_class]

    def coef_rows(self, entries: Array) -> Array:
        """Return the rows of `FittedSVM.coef` that hold these entries' coefficients."""
        if self.classes is None:
            return np.zeros(len(entries), np.intp)
        classes = self.classes if len(self.pairs) == 1 else self.classes[self.problem_of[entries]]
        return np.where(self.y[entries] > 0, classes[:, 1] - 1, classes[:, 0])


@dataclass(frozen=True)
class BatchPlan:
    """The rows and class pairs of a batch. Its entries, which take far more memory, come later.

    rows: in the order of the training set if there is one problem, and otherwise by class.
    classes: (problems, 2), or None if there are no classes.
    max_problem_rows: the rows of the largest problem.
    """

    rows: Array
    classes: Array | None
    max_problem_rows: int

    def build(self, y: Array | None, weights: Array, n_classes: int) -> PairBatch:
        """Return the batch, given the targets and weights of the whole training set."""
        rows = self.rows
        if y is None or self.classes is None:
            targets = np.zeros(len(rows)) if y is None else y[rows].astype(float)
            edges = np.array([0, len(rows)])
            index = np.arange(len(rows))
            return PairBatch(rows, None, np.zeros(1, np.intp), edges, index, targets, weights[rows])
        first, second = self.classes.T
        codes = y[rows]
        if len(first) == 1:
            edges = np.array([0, len(rows)])
            index = np.arange(len(rows))
            signs = np.where(codes == first[0], 1.0, -1.0)
        else:
            # A problem is two runs of rows, one for each of its classes.
            starts = np.searchsorted(codes, self.classes.ravel())
            lengths = np.searchsorted(codes, self.classes.ravel(), side="right") - starts
            ends = np.cumsum(lengths)
            edges = np.concatenate([[0], ends[1::2]])
            index = np.arange(ends[-1]) + np.repeat(starts + lengths - ends, lengths)
            signs = np.repeat(np.tile([1.0, -1.0], len(first)), lengths)
        pairs = pair_index(first, second, n_classes)
        return PairBatch(rows, self.classes, pairs, edges, index, signs, weights[rows][index])


def plan_batches(
    y: Array | None, weights: Array, n_classes: int, work_per_value: int | None
) -> list[BatchPlan]:
    """Return batches that cover every pair of classes once, on the rows that have any weight.

    Neighbouring small classes form groups, and the pairs between two groups are one batch, which
    the solver takes in one call. How large a group may be depends on the work of a kernel value;
    if that is None, each pair is a batch. A class without weight is in no pair.
    """
    rows = np.flatnonzero(weights)
    if y is None or not n_classes:
        return [BatchPlan(rows, None, len(rows))]
    sizes = np.bincount(y[rows], minlength=n_classes)
    if n_classes == 2:
        return [BatchPlan(rows, np.array([[0, 1]]), len(rows))] if sizes.all() else []
    members = np.split(rows[np.argsort(y[rows], kind="stable")], np.cumsum(sizes[:-1]))
    max_shared_rows = 0
    if work_per_value is not None:
        max_shared_rows = rows_per_batch(len(rows), int(sizes.max()), work_per_value)
    groups = _group_classes(sizes.tolist(), max_shared_rows)
    plans = []
    for left, right in combinations_with_replacement(groups, 2):
        pairs = list(combinations(left, 2) if left is right else product(left, right))
        if pairs:
            codes = left if left is right else left + right
            rows = np.concatenate([members[code] for code in codes])
            if len(pairs) == 1:
                rows.sort(kind="stable")
            classes = np.array(pairs)
            plans.append(BatchPlan(rows, classes, int(sizes[classes].sum(axis=1).max())))
    return plans


def _group_classes(sizes: list[int], max_shared_rows: int) -> list[list[int]]:
    """Return the codes of the classes that have rows, in groups of which any two fit a batch."""
    present = [code for code, size in enumerate(sizes) if size]
    max_group_rows = max_shared_rows // 2
    if sum(sizes) <= min(max_shared_rows, MAX_WHOLE_BLOCK_ROWS):
        max_group_rows = max_shared_rows
    elif max(sizes) > max_group_rows:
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
