"""SVR and NuSVR."""

from typing import Any

from sklearn.base import RegressorMixin

from svmcli.estimators.base import Array, BaseSVM


class _Regressor(RegressorMixin, BaseSVM):
    _task = "regression"

    def predict(self, X: Any) -> Array:
        return self._decision(X)[:, 0]


class SVR(_Regressor):
    """Epsilon-support vector regression, with the parameters of `sklearn.svm.SVR`."""

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self._remember(locals())


class NuSVR(_Regressor):
    """Nu-support vector regression, with the parameters of `sklearn.svm.NuSVR`."""

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self._remember(locals())
