"""SVC and NuSVC."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from svmcli.errors import SvmError
from svmcli.estimators.base import Array, BaseSVM
from svmcli.kernels import Rows
from svmcli.svm import SVMParams, class_scores, vote
from svmcli.svm.calibration import calibrate
from svmcli.svm.training import train

_CALIBRATION_FOLDS = 5


def _has_probabilities(estimator: "_Classifier") -> bool:
    """Not by truth value, since scikit-learn's own default is the word "deprecated"."""
    return estimator.probability == 1


@dataclass(kw_only=True, eq=False, repr=False)
class _Classifier(ClassifierMixin, BaseSVM):
    _task = "classification"
    class_weight: Any = None
    probability: bool = False
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None

    def _train(self, X: Rows, y: Any, weights: Array) -> None:
        # Whole numbers and text always pass, and the check takes as long as a small fit.
        if y.dtype.kind not in "iubU":
            check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.class_weight_ = np.ones(len(self.classes_))
        if self.class_weight is not None:
            self.class_weight_ = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        if len(self.classes_) < 2:
            raise SvmError("classification needs two classes or more, and y has 1 class")
        spec = self._spec(X, tuple(self.class_weight_))
        self.machine_ = train(X, codes, spec, weights, self._control())
        if _has_probabilities(self):
            unseen = self._out_of_fold(X, codes, spec, weights)
            self._calibration = calibrate(unseen, codes, len(self.classes_), weights)

    def _out_of_fold(self, X: Rows, codes: Array, spec: SVMParams, weights: Array) -> Array:
        decision = np.full((len(codes), len(self.machine_.intercept)), np.nan)
        folds = min(_CALIBRATION_FOLDS, np.bincount(codes).max())
        for _, test in StratifiedKFold(folds).split(codes, codes) if folds > 1 else ():
            others = weights.copy()
            others[test] = 0
            machine = train(X, codes, spec, others, self._control())
            decision[test] = machine.decision(X[test], self._control())
        return decision

    def decision_function(self, X: Any) -> Array:
        decision = self._decision(X)
        k = len(self.classes_)
        if k == 2:
            return -decision[:, 0]
        return class_scores(decision, k) if self.decision_function_shape == "ovr" else decision

    def predict(self, X: Any) -> Array:
        """The class with the most votes; a tie goes to the first, unless `break_ties`."""
        decision = self._decision(X, signs_only=not self.break_ties)
        k = len(self.classes_)
        if self.break_ties or k == 2:
            return self.classes_[vote(decision, k)]
        return self.classes_[np.rint(class_scores(decision, k)).argmax(axis=1)]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        decision = self._decision(X)
        return self._calibration.probabilities(decision)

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
