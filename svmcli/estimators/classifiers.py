"""The classifiers SVC and NuSVC."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from svmcli.calibration.probability import calibrate, out_of_fold
from svmcli.errors import SvmError
from svmcli.estimators.base import Array, BaseSVM
from svmcli.kernels import Rows
from svmcli.svm import SVMParams, class_margins, class_scores, vote
from svmcli.svm.training import fit_svm

_CALIBRATION_FOLDS = 5


def _has_probabilities(estimator: "_Classifier") -> bool:
    """Return whether `probability` is on. scikit-learn's default, "deprecated", means off."""
    return estimator.probability == 1


@dataclass(kw_only=True, eq=False, repr=False)
class _Classifier(ClassifierMixin, BaseSVM):
    _task = "classification"
    class_weight: Any = None
    probability: bool = False
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None

    def _fit(self, X: Rows, y: Any, weights: Array, params: SVMParams) -> None:
        # Whole numbers and text always pass, and the check takes as long as a small fit.
        if y.dtype.kind not in "iubU":
            check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        n_classes = len(self.classes_)
        if n_classes < 2:
            raise SvmError("classification needs two classes or more, and y has 1 class")
        self.class_weight_ = np.ones(n_classes)
        if self.class_weight is not None:
            self.class_weight_ = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
            params = replace(params, class_weight=tuple(self.class_weight_))
        super()._fit(X, codes, weights, params)
        if _has_probabilities(self):
            margins = out_of_fold(self._fold_margins(X, codes, weights, params), len(codes))
            self._calibration = calibrate(margins, codes, n_classes, weights)

    def _fold_margins(
        self, X: Rows, codes: Array, weights: Array, params: SVMParams
    ) -> Iterator[tuple[Array, Array]]:
        """Yield each fold's test rows and their margins, which are NaN if its fit failed."""
        n_classes = len(self.classes_)
        margins_of = partial(class_margins, n_classes=n_classes)
        control = self._control()
        # Dealing out each class's rows in turn makes the folds stratified.
        by_class = np.argsort(codes, kind="stable")
        for fold in range(_CALIBRATION_FOLDS):
            test = by_class[fold::_CALIBRATION_FOLDS]
            # Leaving rows out by weight copies nothing, and suits a precomputed kernel too.
            training_weights = weights.copy()
            training_weights[test] = 0
            try:
                svm = fit_svm(X, codes, training_weights, params, control)
            except SvmError:
                yield test, np.full((len(test), 1 if n_classes == 2 else n_classes), np.nan)
            else:
                yield test, svm.decision_function(X[test], control, margins_of, "float32")

    def decision_function(self, X: Any) -> Array:
        """Return the scores of the classes or of their pairs, as `decision_function_shape` asks."""
        X = self._new_data(X)
        n_classes = len(self.classes_)
        if n_classes == 2:
            return -self.svm_.decision_function(X, self._control(), precision="float64")[:, 0]
        by_class = self.decision_function_shape == "ovr"
        reduce = partial(class_scores, n_classes=n_classes) if by_class else None
        return self.svm_.decision_function(X, self._control(), reduce, "float64")

    def predict(self, X: Any) -> Array:
        """Return the class with the most votes. A tie goes to the first, unless `break_ties`."""
        X = self._new_data(X)
        n_classes = len(self.classes_)

        def winners(decision: Array) -> Array:
            if self.break_ties or n_classes == 2:
                return vote(decision, n_classes)[:, None]
            return np.rint(class_scores(decision, n_classes)).argmax(axis=1, keepdims=True)

        codes = self.svm_.decision_function(X, self._control(), winners, "sign")
        return self.classes_[codes[:, 0]]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Return the probabilities (rows, classes), calibrated on out-of-fold rows."""
        X = self._new_data(X)
        return self.svm_.decision_function(
            X, self._control(), self._calibration.from_decision, "float64"
        )

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        return np.log(self.predict_proba(X))


@dataclass(kw_only=True, eq=False, repr=False)
class SVC(_Classifier):
    """C-support vector classification, with the parameters of `sklearn.svm.SVC`."""

    C: float = 1.0


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVC(_Classifier):
    """Nu-support vector classification, with the parameters of `sklearn.svm.NuSVC`."""

    nu: float = 0.5
