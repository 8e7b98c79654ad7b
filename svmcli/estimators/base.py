"""What the five estimators share: validation, the spec, and scikit-learn's fitted attributes."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.estimators.arguments import check_parameters, row_weights
from svmcli.kernels import KERNELS, Kernel, Rows, make_kernel
from svmcli.kernels.gamma import total_squares
from svmcli.svm import FittedSVM, SVMParams
from svmcli.svm.training import train

Array = np.ndarray

# Stands for an infinite C, since the solver needs finite bounds.
_HARD_MARGIN = 1e12


@dataclass(kw_only=True, eq=False, repr=False)
class BaseSVM(BaseEstimator):
    """`cache_size` is the memory budget in MB, and `n_jobs` the threads (None is every core).

    `shrinking`, `verbose` and `random_state` are accepted for compatibility and change nothing.
    """

    _task: ClassVar[str]
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool = False
    max_iter: int = -1
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        check_parameters(type(self).__name__, vars(self))
        checks = {"dtype": np.float64, "order": "C", "accept_sparse": "csr"}
        if self._task == "novelty":
            X = validate_data(self, X, **checks)
            y = None
        else:
            X, y = validate_data(self, X, y, y_numeric=self._task == "regression", **checks)
        weights = row_weights(sample_weight, X.shape[0])
        self.shape_fit_ = X.shape
        self._sparse = type(X) if issparse(X) else None
        self._training_rows = X if callable(self.kernel) else None
        X = self._matrix(X)
        if self._pairwise and X.shape[0] != X.shape[1]:
            raise SvmError(f"a precomputed kernel must be a square matrix, and is {X.shape}")
        self._train(X, y, weights)
        self.fit_status_ = int(not self.machine_.converged)
        if self.fit_status_:
            warnings.warn("The solver stopped short of tol.", ConvergenceWarning, stacklevel=2)
        return self

    def _train(self, X: Rows, y: Any, weights: Array) -> None:
        self.machine_: FittedSVM = train(X, y, self._spec(X), weights, self._control())

    def _spec(self, X: Rows, class_weight: tuple[float, ...] | None = None) -> SVMParams:
        given = vars(self)
        cost = given.get("C", 1.0)
        return SVMParams(
            self._task,
            self._kernel(X),
            cost=_HARD_MARGIN if cost == np.inf else cost,
            epsilon=given.get("epsilon", 0.0),
            nu=given.get("nu"),
            class_weight=class_weight,
            tol=self.tol,
            max_iter=None if self.max_iter < 0 else self.max_iter,
        )

    def _kernel(self, X: Rows) -> Kernel:
        name = "precomputed" if self._pairwise else self.kernel
        settings = {key: vars(self).get(key) for key in KERNELS[name].defaults}
        if settings.get("gamma") == "auto":
            settings["gamma"] = 1 / X.shape[1]
        elif settings.get("gamma") == "scale":
            # scikit-learn's rule takes the variance of all entries together.
            squares = total_squares(X, np.full(X.shape[1], X.mean()))
            settings["gamma"] = X.shape[0] / squares if squares > 0 else 1.0
        return make_kernel(name, **settings)

    def _control(self) -> Control:
        jobs = self.n_jobs
        if jobs is not None and jobs < 0:
            jobs = max(1, Control().threads + 1 + jobs)
        return Control(jobs, int(self.cache_size * 2**20) + 1)

    @property
    def _pairwise(self) -> bool:
        return callable(self.kernel) or self.kernel == "precomputed"

    def _matrix(self, X: Any) -> Rows:
        if callable(self.kernel):
            X = self.kernel(X, self._training_rows).astype(np.float64)
        if issparse(X):
            X = csr_array(X, copy=not X.has_canonical_format)
            X.sum_duplicates()
        return X

    def _decision(self, X: Any, signs_only: bool = False) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64, order="C", accept_sparse="csr")
        decide = self.machine_.signs if signs_only else self.machine_.decision
        return decide(self._matrix(X), self._control())

    @property
    def _sign(self) -> int:
        """scikit-learn's one decision between two classes is positive for the second."""
        return -1 if self.machine_.n_classes == 2 else 1

    def _as_fitted(self, values: Any) -> Any:
        return self._sparse(values) if self._sparse else values

    @property
    def support_(self) -> Array:
        return self.machine_.support.astype(np.int32)

    @property
    def support_vectors_(self) -> Any:
        return np.empty((0, 0)) if self._pairwise else self._as_fitted(self.machine_.vectors)

    @property
    def n_support_(self) -> Array:
        return self.machine_.counts.astype(np.int32)

    @property
    def dual_coef_(self) -> Any:
        return self._as_fitted(self._sign * self.machine_.coef)

    @property
    def intercept_(self) -> Array:
        return self._sign * self.machine_.intercept

    @property
    def coef_(self) -> Any:
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._as_fitted(self._sign * self.machine_.weights())

    @property
    def n_iter_(self) -> Any:
        steps = np.maximum(np.asarray(self.machine_.iterations), 1)
        return steps if self.machine_.n_classes else int(steps[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags
