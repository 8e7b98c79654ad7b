"""What the five estimators share: validation, the spec, and scikit-learn's fitted attributes."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels import KERNELS, Kernel, Rows, make_kernel
from svmcli.kernels.gamma import total_squares
from svmcli.svm import Machine, Spec
from svmcli.svm.training import train

Array = np.ndarray

_KERNELS = {name for name, kind in KERNELS.items() if kind.takes != "string"} - {"wl"}
_CONSTRAINTS = {
    "C": [Interval(Real, 0, None, closed="neither")],
    "nu": [Interval(Real, 0, 1, closed="right")],
    "epsilon": [Interval(Real, 0, None, closed="left")],
    "kernel": [StrOptions(_KERNELS), callable],
    "degree": [Interval(Integral, 0, None, closed="left")],
    "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
    "coef0": [Interval(Real, None, None, closed="neither")],
    "tol": [Interval(Real, 0, None, closed="neither")],
    "cache_size": [Interval(Real, 0, None, closed="neither")],
    "max_iter": [Interval(Integral, -1, None, closed="left")],
    "class_weight": [StrOptions({"balanced"}), dict, None],
    "decision_function_shape": [StrOptions({"ovr", "ovo"})],
    "n_jobs": [Integral, None],
}


class BaseSVM(BaseEstimator):
    """`cache_size` is the memory budget in MB, and `n_jobs` the threads (None is every core).

    `shrinking`, `verbose` and `random_state` are accepted for compatibility and change nothing.
    """

    _task: ClassVar[str]
    _parameter_constraints: ClassVar[dict[str, Any]] = _CONSTRAINTS
    kernel: Any
    gamma: float | str
    tol: float
    cache_size: float
    max_iter: int
    n_jobs: int | None

    def _remember(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments under their own names."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        self._validate_params()
        checks = {"dtype": np.float64, "order": "C", "accept_sparse": "csr"}
        if self._task == "novelty":
            X, y = validate_data(self, X, **checks), None
        else:
            X, y = validate_data(self, X, y, y_numeric=self._task == "regression", **checks)
        weights = np.maximum(_check_sample_weight(sample_weight, X, dtype=np.float64), 0)
        self.shape_fit_, self._sparse = X.shape, type(X) if issparse(X) else None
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
        self.machine_: Machine = train(X, y, self._spec(X), weights, self._control())

    def _spec(self, X: Rows, class_weight: tuple[float, ...] | None = None) -> Spec:
        given = vars(self)
        return Spec(
            self._task,
            self._kernel(X),
            cost=given.get("C", 1.0),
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
        self._gamma = settings.get("gamma", 0.0)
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
