"""The regressors SVR and NuSVR."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import RegressorMixin

from svmcli.estimators.base import Array, BaseSVM


class _Regressor(RegressorMixin, BaseSVM):
    _task = "regression"

    def predict(self, X: Any) -> Array:
        return self._decision(X)


@dataclass(kw_only=True, eq=False, repr=False)
class SVR(_Regressor):
    """Epsilon-support vector regression, with the parameters of `sklearn.svm.SVR`."""

    C: float = 1.0
    epsilon: float = 0.1


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVR(_Regressor):
    """Nu-support vector regression, with the parameters of `sklearn.svm.NuSVR`."""

    nu: float = 0.5
    C: float = 1.0
