"""What the five estimators share: validation, fitting, and scikit-learn's fitted attributes."""

import sys
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_X_y
from sklearn.utils.validation import check_is_fitted, validate_data

from svmcli.errors import SvmError
from svmcli.estimators.arguments import checked_parameters, row_weights
from svmcli.kernels import KERNELS, Kernel, Rows, make_kernel
from svmcli.kernels.gamma import total_squares
from svmcli.runtime.control import Control
from svmcli.svm import FittedSVM, SVMParams
from svmcli.svm.training import fit_svm

Array = np.ndarray

# Stands for an infinite C, since the solver needs finite bounds.
_HARD_MARGIN_COST = 1e12
_MATRIX_FORM = {"dtype": np.float64, "order": "C", "accept_sparse": "csr"}


@dataclass(kw_only=True, eq=False, repr=False)
class BaseSVM(BaseEstimator):
    """The parameters of every estimator. The fitted SVM is `svm_`.

    `cache_size` is the memory for caches in MB, and `n_jobs` the threads (None is every core).
    `device` is "cpu", "gpu", or "auto" for a GPU if there is one and the work is large.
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
    device: str = "auto"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit the SVM, and return the estimator."""
        given = checked_parameters(type(self).__name__, vars(self))
        X, y = self._training_data(X, y)
        weights = row_weights(sample_weight, X.shape[0])
        params = SVMParams(
            self._task,
            self._make_kernel(X, given),
            cost=_HARD_MARGIN_COST if given.get("C") == np.inf else float(given.get("C", 1)),
            epsilon=given.get("epsilon", 0.0),
            nu=given.get("nu"),
            tol=given["tol"],
            max_iter=None if given["max_iter"] < 0 else given["max_iter"],
        )
        self._fit(X, y, weights, params)
        self.fit_status_ = int(not self.svm_.converged)
        if self.fit_status_:
            warnings.warn("The solver stopped short of tol.", ConvergenceWarning, stacklevel=2)
        return self

    def _fit(self, X: Rows, y: Any, weights: Array, params: SVMParams) -> None:
        self.svm_: FittedSVM = fit_svm(X, y, weights, params, self._control(), keep_vectors=True)

    def _training_data(self, X: Any, y: Any) -> tuple[Rows, Any]:
        """Return the checked matrix and targets. A callable kernel gets X as it was given."""
        is_numeric = self._task == "regression"
        self._kernel_rows = None
        self._sparse_type = None
        if callable(self.kernel):
            validate_data(
                self, X, y if self._task != "novelty" else "no_validation", skip_check_array=True
            )
            self._kernel_rows = X
            self.shape_fit_ = X.shape if hasattr(X, "shape") else (len(X),)
            X = self.kernel(X, X)
            if self._task == "novelty":
                X = check_array(X, **_MATRIX_FORM)
            else:
                X, y = check_X_y(X, y, y_numeric=is_numeric, **_MATRIX_FORM)
        else:
            if _is_clean(X) and (self._task == "novelty" or _is_clean_target(y, len(X))):
                self.n_features_in_ = X.shape[1]
                self.__dict__.pop("feature_names_in_", None)
            elif self._task == "novelty":
                X = validate_data(self, X, **_MATRIX_FORM)
            else:
                X, y = validate_data(self, X, y, y_numeric=is_numeric, **_MATRIX_FORM)
            self.shape_fit_ = X.shape
            self._sparse_type = type(X) if issparse(X) else None
        if self._is_precomputed and X.shape[0] != X.shape[1]:
            raise SvmError(f"a precomputed kernel must be a square matrix, and is {X.shape}")
        return _canonical(X), None if self._task == "novelty" else y

    def _new_data(self, X: Any) -> Rows:
        """Return the checked matrix of rows to predict."""
        if "svm_" not in vars(self):
            check_is_fitted(self, "svm_")
        if not callable(self.kernel):
            is_unnamed = "feature_names_in_" not in vars(self)
            if is_unnamed and _is_clean(X) and X.shape[1] == self.n_features_in_:
                return X
            return _canonical(validate_data(self, X, reset=False, **_MATRIX_FORM))
        values = check_array(self.kernel(X, self._kernel_rows), **_MATRIX_FORM)
        if values.shape[1] != self.shape_fit_[0]:
            raise SvmError(
                f"the kernel function must give one column for each of the {self.shape_fit_[0]} "
                f"training rows, and gave {values.shape[1]}"
            )
        return _canonical(values)

    def _make_kernel(self, X: Rows, given: dict[str, Any]) -> Kernel:
        name = "precomputed" if self._is_precomputed else self.kernel
        settings: dict[str, Any] = {key: given.get(key) for key in KERNELS[name].defaults}
        power = KERNELS[name].gamma_power
        if settings.get("gamma") == "auto":
            settings["gamma"] = (1 / X.shape[1]) ** power
        elif settings.get("gamma") == "scale":
            # scikit-learn's rule takes the variance of all entries together.
            squares = total_squares(X, np.full(X.shape[1], X.mean()))
            settings["gamma"] = (X.shape[0] / squares) ** power if squares > 0 else 1.0
        return make_kernel(name, **settings)

    def _control(self) -> Control:
        """Return the limits. As in scikit-learn, a small cache slows a fit but never refuses it."""
        jobs = self.n_jobs
        if jobs is not None and jobs < 0:
            jobs = max(1, Control().threads + 1 + jobs)
        cache_bytes = int(self.cache_size * 2**20) + 1
        return Control(jobs, cache_bytes, whole_memory=sys.maxsize, device=self.device)

    @property
    def _is_precomputed(self) -> bool:
        return callable(self.kernel) or self.kernel == "precomputed"

    def _decision(self, X: Any) -> Array:
        """Return the one decision value (rows,) of a regression or a novelty detector."""
        X = self._new_data(X)
        return self.svm_.decision_function(X, self._control(), precision="float64")[:, 0]

    @property
    def _sign(self) -> int:
        """scikit-learn's one decision between two classes is positive for the second."""
        return -1 if self.svm_.n_classes == 2 else 1

    def _sparse_like_input(self, values: Any) -> Any:
        return self._sparse_type(values) if self._sparse_type else values

    @property
    def support_(self) -> Array:
        return self.svm_.support.astype(np.int32)

    @property
    def support_vectors_(self) -> Any:
        if self._is_precomputed:
            return np.empty((0, 0))
        return self._sparse_like_input(self.svm_.vectors)

    @property
    def n_support_(self) -> Array:
        return self.svm_.counts.astype(np.int32)

    @property
    def dual_coef_(self) -> Any:
        return self._sparse_like_input(self._sign * self.svm_.coef)

    @property
    def intercept_(self) -> Array:
        return self._sign * self.svm_.intercept

    @property
    def coef_(self) -> Any:
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._sparse_like_input(self._sign * self.svm_.weights())

    @property
    def n_iter_(self) -> Any:
        steps = np.maximum(np.asarray(self.svm_.iterations), 1)
        return steps if self.svm_.n_classes else int(steps[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags


def _is_clean(X: Any) -> bool:
    """Return whether X would pass scikit-learn's checks unchanged. They slow a small fit."""
    is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size > 0
    return is_matrix and X.dtype == np.float64 and X.flags.c_contiguous and _is_finite(X)


def _is_clean_target(y: Any, n_rows: int) -> bool:
    if type(y) is not np.ndarray or y.shape != (n_rows,):
        return False
    return y.dtype.kind in "iubU" or (y.dtype.kind == "f" and _is_finite(y))


def _is_finite(values: Array) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(values.sum()))


def _canonical(X: Any) -> Rows:
    """Return a dense matrix as it is, and a sparse one as a CSR array without duplicate entries."""
    if issparse(X):
        X = csr_array(X, copy=not X.has_canonical_format)
        X.sum_duplicates()
    return X
