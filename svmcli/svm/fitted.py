"""A fitted SVM: its decision function, and what a model file stores of it."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from svmcli.kernels import Rows
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.kernels.devices import on_device
from svmcli.kernels.expansion import Precision, Term, linear_sums, linear_weights, rows_for_numpy
from svmcli.kernels.gpu.device import check_device
from svmcli.kernels.operator import KernelOperator
from svmcli.kernels.vectors import dense
from svmcli.runtime.control import Control
from svmcli.svm import heuristics
from svmcli.svm.formulations import Formulation, formulation_of
from svmcli.svm.multiclass import pair_count, pairs_of_class, wins_every_pair
from svmcli.svm.packing import PackedRows
from svmcli.svm.params import SVMParams

Array = np.ndarray
# From decision values (..., rows, pairs) to what is kept of them, (..., rows, m).
Reduce: TypeAlias = Callable[[Array], Array]
# The fields that a model file stores as they are.
_SAVED = (
    "n_classes",
    "support",
    "vectors",
    "counts",
    "coef",
    "intercept",
    "objective",
    "converged",
    "shift",
)


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """A training matrix, with a kernel operator on it. SVMs share them without copying."""

    matrix: Rows
    operator: KernelOperator


@dataclass(frozen=True, eq=False)
class FittedSVM:
    """One decision function for each pair of classes: sum of coefficient x kernel + intercept.

    n_classes: 0 for regression and novelty detection, which have one decision function.
    support: (n_sv,) the vectors' row numbers in the training matrix, grouped by class.
    vectors: the support vectors. None if the SVM has `training_rows` or `linear_weights` instead.
    counts: the number of vectors of each class.
    coef: (max(k - 1, 1), n_sv), as in LIBSVM: a vector of class c has its coefficient against
        class d in row d if d < c, else in row d - 1. An approximate SVM's vectors are its
        landmarks, which serve every pair, so it has one row for each pair and one count.
    objective: (pairs,) with LIBSVM's sign.
    linear_weights: (pairs, features), all that a linear SVM needs in order to predict.
    shift: what was added to a regression's intercept after solving, to keep the target's mean.
    training_rows: what `support` refers to, until `compact` copies the vectors out of it.

    The rest are by-products of training, where it gave them, and are not saved.
    iterations: (pairs,) the solver's steps.
    training_decision: (rows, 1) the decision values of the training rows, to within `tol`.
    unbeaten: (rows,) whether a training row's class surely wins all its pairs.
    """

    params: SVMParams
    n_classes: int
    support: Array
    vectors: Rows
    counts: Array
    coef: Array
    intercept: Array
    objective: Array
    converged: bool
    linear_weights: Rows | None = field(default=None, repr=False)
    training_rows: TrainingRows | None = field(default=None, repr=False)
    shift: float = 0.0
    iterations: Array | None = field(default=None, repr=False)
    training_decision: Array | None = field(default=None, repr=False)
    unbeaten: Array | None = field(default=None, repr=False)

    @property
    def formulation(self) -> Formulation:
        return formulation_of(self.params)

    @property
    def rows_held(self) -> int:
        """The number of training rows that it needs in order to predict."""
        return 0 if self.linear_weights is not None else len(self.support)

    @property
    def n_features(self) -> int | None:
        """The number of columns that it takes. None for strings and precomputed kernels."""
        matrix = self._matrix if self.linear_weights is None else self.linear_weights
        if len(matrix.shape) != 2 or self.params.kernel.name == "precomputed":
            return None
        return matrix.shape[1]

    def decision_function(
        self,
        X: Rows,
        control: Control | None = None,
        reduce: Reduce | None = None,
        precision: Precision = "auto",
    ) -> Array:
        """Return the decision values (rows, pairs), each positive for the first class of its pair.

        With `reduce`, return what it makes of them. It is applied to blocks of rows, so that the
        values of many class pairs are never held for all rows at once.
        """
        of_first = None if reduce is None else lambda values: reduce(values[0])[None]
        return decision_functions([self], X, control, of_first, precision)[0]

    @staticmethod
    def score_path(
        path: list[Any], X: Rows, control: Control, reduce: Reduce | None, precision: Precision
    ) -> Array:
        """Return `decision_functions` for SVMs of this class that share their vectors."""
        return _score_path(path, X, control, reduce, precision)

    def weights(self) -> Array:
        """Return the weights (pairs, features) of an SVM with the linear kernel."""
        return self._weights

    def compact(self, keep_vectors: bool = False) -> "FittedSVM":
        """Return the same SVM, holding no more of the training rows than prediction needs.

        That is its own support vectors. A linear SVM needs only its weights, and keeps the
        vectors only if it is asked to.
        """
        svm = self if self.training_rows is None else self._with_own_vectors(self.training_rows)
        if svm.params.kernel.name != "linear" or svm.vectors is None:
            return svm
        return replace(
            svm, vectors=svm.vectors if keep_vectors else None, linear_weights=svm._weights
        )

    def _with_own_vectors(self, rows: TrainingRows) -> "FittedSVM":
        is_support_vector = self.coef.any(axis=0)
        support = self.support[is_support_vector]
        class_of = np.repeat(np.arange(len(self.counts)), self.counts)
        return replace(
            self,
            support=support,
            vectors=self.params.kernel.measure.keep(rows.matrix, support),
            counts=np.bincount(class_of[is_support_vector], minlength=len(self.counts)),
            coef=self.coef.compress(is_support_vector, axis=1),
            training_rows=None,
        )

    @property
    def _matrix(self) -> Rows:
        return self.vectors if self.training_rows is None else self.training_rows.matrix

    @cached_property
    def _operator(self) -> KernelOperator:
        if self.training_rows is not None:
            return self.training_rows.operator
        kernel = self.params.kernel
        return CpuOperator(kernel, kernel.measure.recall(self.vectors), Control())

    def __getstate__(self) -> dict[str, Any]:
        """Leave out of a pickle what prediction has cached, such as copies of the vectors."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _weights(self) -> Array:
        if self.linear_weights is not None:
            return dense(self.linear_weights)
        return self._linear_weights(self._terms, len(self.intercept))

    def _linear_weights(self, terms: list[Term], n_outputs: int) -> Array:
        balanced = self.formulation.balanced and self.params.rank is None
        return linear_weights(self._matrix, terms, n_outputs, balanced)

    @cached_property
    def _terms(self) -> list[Term]:
        return self._expansion_terms(self.coef[None])

    def _expansion_terms(self, coef: Array) -> list[Term]:
        """Return the kernel expansions for coefficients (svms, *self.coef.shape) of these vectors.

        There is one output for each SVM and pair. A class takes part in only k - 1 of the pairs,
        so each class's vectors make a term of their own.
        """
        n_svms, n_coef_rows, n_vectors = coef.shape
        vectors = np.arange(n_vectors) if self.training_rows is None else self.support
        outputs = np.arange(n_svms * len(self.intercept)).reshape(n_svms, -1)
        weights = coef.reshape(n_svms * n_coef_rows, n_vectors)
        if len(self.counts) == 1 or self.n_classes == 2:
            return [(vectors, weights, outputs.ravel())]
        terms = []
        for code, (start, stop) in enumerate(pairwise([0, *np.cumsum(self.counts)])):
            own_outputs = outputs[:, pairs_of_class(code, self.n_classes)].ravel()
            terms.append((vectors[start:stop], weights[:, start:stop], own_outputs))
        return terms

    def state(self) -> dict[str, Any]:
        """Return what a model file stores. A compact linear SVM has weights and no vectors."""
        svm = self.compact(keep_vectors=True)
        state = {"spec": svm.params.state()} | {name: getattr(svm, name) for name in _SAVED}
        if svm.vectors is None:
            state["linear_weights"] = _sparse_if_smaller(svm.weights())
        elif (
            isinstance(svm.vectors, np.ndarray) and svm.vectors.dtype == float and svm.vectors.size
        ):
            state["vectors"] = PackedRows.of(svm.vectors).state()
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FittedSVM":
        """Rebuild an SVM. Raise ValueError if its shapes disagree: compiled code trusts them."""
        saved = {name: state[name] for name in (*_SAVED, "linear_weights") if name in state}
        if isinstance(saved["vectors"], dict):
            saved["vectors"] = PackedRows.from_state(saved["vectors"]).unpacked()
        svm = cls(SVMParams.from_state(state["spec"]), **saved)
        if not svm._is_consistent():
            raise ValueError("the support vectors and their coefficients do not match")
        return svm

    def _is_consistent(self) -> bool:
        n_vectors = len(self.support)
        n_pairs = pair_count(self.n_classes)
        n_coef_rows = n_pairs if len(self.counts) == 1 else self.n_classes - 1
        weights = self.linear_weights
        if weights is None:
            can_predict = self.vectors is not None and self.vectors.shape[0] == n_vectors
        else:
            can_predict = (
                self.params.kernel.name == "linear"
                and weights.shape[:-1] == (n_pairs,)
                and np.isfinite(weights.sum())
            )
        return bool(
            can_predict
            and self.formulation.task == self.params.task
            and self.counts.shape in ((1,), (self.n_classes,))
            and self.counts.sum() == n_vectors
            and self.counts.min() >= 0
            and np.isfinite(self.shift)
            and self.coef.shape == (n_coef_rows, n_vectors)
            and self.intercept.shape == self.objective.shape == (n_pairs,)
        )


def decision_functions(
    svms: Sequence[FittedSVM],
    X: Rows,
    control: Control | None = None,
    reduce: Reduce | None = None,
    precision: Precision = "auto",
) -> Array:
    """Return the decision values (svms, rows, pairs) of SVMs that have the same classes.

    The SVMs of a cost path share their vectors, so they are scored by one product. With `reduce`,
    return what it makes of each block (some svms, some rows, pairs) instead.
    """
    control = control or Control()
    if control.deadline is not None:  # a part of the answer would be no use
        control = replace(control, deadline=None)
    check_device(control.device)
    max_svms = max(1, heuristics.MAX_OUTPUTS_IN_PRODUCT // len(svms[0].intercept))
    paths = defaultdict(list)
    for position, svm in enumerate(svms):
        paths[id(svm.support) if svm.linear_weights is None else id(svm)].append(position)
    result = None
    for path in paths.values():
        for start in range(0, len(path), max_svms):
            positions = path[start : start + max_svms]
            together = [svms[at] for at in positions]
            values = together[0].score_path(together, X, control, reduce, precision)
            if len(positions) == len(svms):
                return values
            if result is None:
                result = np.empty((len(svms), *values.shape[1:]), values.dtype)
            result[positions] = values
    assert result is not None
    return result


def _score_path(
    path: list[FittedSVM], X: Rows, control: Control, reduce: Reduce | None, precision: Precision
) -> Array:
    """Return the decision values, or what `reduce` makes of them, of SVMs that share vectors.

    For the precision "sign", the rows that no class wins by more than the rounding are computed
    again in float64.
    """
    first = path[0]
    intercepts = np.concatenate([svm.intercept for svm in path])
    n_outputs = len(intercepts)
    n_rows = X.shape[0]
    width = X.shape[1] if isinstance(X, np.ndarray) and X.ndim == 2 else 1
    terms = _terms_of(path)
    weights = _linear_weights_of(path, terms, X)
    error = 0.0
    if weights is None:
        operator = on_device(first._operator, control.device, n_rows * len(first.support))
        embedded = first.params.kernel.measure.embed(like(first._matrix, X))
        dtype, error = _arithmetic(first, operator, terms, n_rows, n_outputs, precision)
        step = heuristics.block_rows(
            n_rows, max(width, n_outputs), operator.work(len(first.support))
        )
    else:
        step = heuristics.block_rows(n_rows, n_outputs, width)
    is_close = np.zeros(n_rows, bool)

    def score(rows: slice, share: Control) -> Array:
        if weights is None:
            values = operator.expand(embedded[rows], terms, n_outputs, share, dtype)
        else:
            values = linear_sums(X if n_rows <= step else X[rows], weights)
        values += intercepts
        by_svm = values.reshape(len(values), len(path), len(first.intercept)).swapaxes(0, 1)
        if error:
            for own in by_svm:
                is_close[rows] |= ~wins_every_pair(own, max(first.n_classes, 2), error)
            values[np.flatnonzero(is_close[rows])] = 0  # in 16 bits they may be NaN
        return by_svm if reduce is None else reduce(by_svm)

    blocks = [slice(start, start + step) for start in range(0, n_rows or 1, step)]
    task_bytes = heuristics.BYTES_PER_BLOCK_VALUE * step * n_outputs
    results = control.map(score, blocks, task_bytes=task_bytes)
    result = results[0] if len(results) == 1 else np.concatenate(results, axis=1)
    close = np.flatnonzero(is_close)
    if len(close):
        result[:, close] = _score_path(path, X[close], control, reduce, "float64")
    return result


def _terms_of(path: list[FittedSVM]) -> list[Term]:
    if len(path) == 1:
        return path[0]._terms
    return path[0]._expansion_terms(np.stack([svm.coef for svm in path]))


def _linear_weights_of(path: list[FittedSVM], terms: list[Term], X: Rows) -> Array | None:
    """Return the weights (svms x pairs, features), or None if X is scored by kernel values."""
    first = path[0]
    if first.params.kernel.name != "linear":
        return None
    if len(path) == 1 and first.training_rows is None:
        return first.weights()
    n_outputs = len(path) * len(first.intercept)
    if heuristics.weights_are_cheaper(n_outputs * X.shape[1], X.shape[0] * len(first.support)):
        return first._linear_weights(terms, n_outputs)
    return None


def _arithmetic(
    svm: FittedSVM,
    operator: KernelOperator,
    terms: list[Term],
    n_rows: int,
    n_outputs: int,
    precision: Precision,
) -> tuple[Any, float]:
    """Return the `dtype` for `expand`, and the error within which a sign must be computed again."""
    work_per_row = operator.work(len(svm.support))
    if precision == "sign" and n_rows * work_per_row >= heuristics.MIN_TWO_PASS_WORK:
        if svm.n_classes and svm.params.rank is None:
            error = operator.expansion_error(terms, np.int16)
            if error <= heuristics.MAX_FIXED_POINT_ERROR:
                return np.int16, error
        error = operator.expansion_error(terms)
        return (np.float32, error) if error < np.inf else (np.float64, 0.0)
    if precision == "float32" and work_per_row >= heuristics.MIN_FLOAT32_WORK_PER_ROW:
        is_safe = operator.expansion_error(terms) <= heuristics.MAX_FLOAT32_ERROR
        return np.float32 if is_safe else np.float64, 0.0
    # The last digits of a value that is only scored do not matter, so the quickest code will do.
    may_use_numpy = precision == "auto" or (precision == "float32" and "numba" not in sys.modules)
    if may_use_numpy and n_rows <= rows_for_numpy(operator.data, n_outputs):
        return None, 0.0
    return np.float64, 0.0


def like(vectors: Rows, X: Rows) -> Rows:
    """Return X as dense or as sparse as the vectors that it is compared with."""
    if isinstance(vectors, np.ndarray):
        return dense(X)
    return X if type(X) is type(vectors) else type(vectors)(X)


def _sparse_if_smaller(weights: Array) -> Rows:
    """Return the weights as they are saved. Those of words and many classes are mostly 0."""
    if 16 * np.count_nonzero(weights) + heuristics.MIN_SPARSE_SAVING_BYTES > weights.nbytes:
        return weights
    from scipy.sparse import csr_array

    return csr_array(weights)
