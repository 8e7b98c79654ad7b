"""A fitted SVM, apart from its training."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from svmcli.control import Control
from svmcli.kernels import Rows
from svmcli.kernels.expansion import Term, expand, linear_sums, linear_weights, single_error
from svmcli.kernels.vectors import dense
from svmcli.svm.spec import SVMParams
from svmcli.svm.voting import class_pairs, pair_count

Array = np.ndarray
_WORTH_TWO_PASSES = 1e8
_SAVED = (
    *("n_classes", "support", "vectors", "counts", "coef"),
    *("intercept", "objective", "converged"),
)


@dataclass(frozen=True)
class FittedSVM:
    """decision = sum of coefficient x kernel + intercept, once for each pair of classes.

    n_classes: 0 for regression and novelty detection, which have one decision.
    support: (n_sv,) row numbers in the training matrix, grouped by class; `counts` by class.
    coef: (max(k - 1, 1), n_sv), as in LIBSVM: a vector of class c has its coefficient against
        class d in row d if d < c, else in row d - 1. An approximate machine's vectors are its
        landmarks, which serve every pair, so it has one row for each pair and one count.
    objective: (pairs,) with LIBSVM's sign.

    The rest are by-products of training, where it gave them, and are not saved.
    training_decision: (rows, 1). iterations: (pairs,) the solver's steps.
    unbeaten: (rows,) whether a training row's class surely wins all its pairs.
    """

    spec: SVMParams
    n_classes: int
    support: Array
    vectors: Rows
    counts: Array
    coef: Array
    intercept: Array
    objective: Array
    converged: bool
    training_decision: Array | None = field(default=None, repr=False)
    iterations: Array | None = field(default=None, repr=False)
    unbeaten: Array | None = field(default=None, repr=False)

    def decision(self, X: Rows, control: Control | None = None) -> Array:
        """(rows, pairs), each positive for the first class of its pair."""
        kernel = self.spec.kernel
        if kernel.name == "linear":
            return linear_sums(X, self._weights) + self.intercept
        vectors = self._embedded
        rows = kernel.measure.embed(like(self.vectors, X))
        sums = expand(kernel, vectors, self._terms, len(self.intercept), rows, control or Control())
        return sums + self.intercept

    def signs(self, X: Rows, control: Control) -> Array:
        """Values with the signs of `decision`, sooner: in float32 but for the close calls."""
        kernel = self.spec.kernel
        vectors = self.vectors
        large = type(X) is np.ndarray and len(X) * vectors.size >= _WORTH_TWO_PASSES
        if not large or (error := single_error(kernel, vectors, self._terms)) == np.inf:
            return self.decision(X, control)
        sums = expand(kernel, vectors, self._terms, len(self.intercept), X, control, np.float32)
        values = sums + self.intercept
        close = np.flatnonzero(~(np.abs(values).min(axis=1) > error))
        values[close] = self.decision(X[close], control)
        return values

    def weights(self) -> Array:
        """(pairs, features), for the linear kernel."""
        return self._weights

    @cached_property
    def _weights(self) -> Array:
        return linear_weights(self.vectors, self._terms, len(self.intercept), self.spec.balanced)

    @cached_property
    def _embedded(self) -> Rows:
        return self.spec.kernel.measure.recall(self.vectors)

    @cached_property
    def _terms(self) -> list[Term]:
        if len(self.counts) == 1 or self.n_classes == 2:
            return [(np.arange(len(self.support)), self.coef, np.arange(len(self.coef)))]
        pairs = np.array(class_pairs(self.n_classes))
        edges = np.cumsum([0, *self.counts])
        return [
            (np.arange(start, stop), self.coef[:, start:stop], np.nonzero(pairs == code)[0])
            for code, (start, stop) in enumerate(pairwise(edges))
        ]

    def state(self) -> dict[str, Any]:
        return {"spec": self.spec.state(), **{name: getattr(self, name) for name in _SAVED}}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FittedSVM":
        """Raises ValueError if the parts do not fit, since compiled code trusts their shapes."""
        machine = cls(SVMParams.from_state(state["spec"]), *(state[name] for name in _SAVED))
        k = machine.n_classes
        count = len(machine.support)
        pairs = pair_count(k)
        fits = (
            machine.vectors.shape[0] == machine.counts.sum() == count
            and machine.counts.shape in ((1,), (k,))
            and machine.counts.min() >= 0
            and machine.coef.shape == (pairs if len(machine.counts) == 1 else k - 1, count)
            and machine.intercept.shape == machine.objective.shape == (pairs,)
        )
        if not fits:
            raise ValueError("the support vectors and their coefficients do not match")
        return machine


def like(vectors: Rows, X: Rows) -> Rows:
    """X as dense or as sparse as the vectors that it is compared with."""
    if isinstance(vectors, np.ndarray):
        return dense(X)
    return X if type(X) is type(vectors) else type(vectors)(X)
