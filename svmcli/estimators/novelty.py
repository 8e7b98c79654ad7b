"""OneClassSVM."""

from typing import Any

import numpy as np
from sklearn.base import OutlierMixin

from svmcli.estimators.base import Array, BaseSVM


class OneClassSVM(OutlierMixin, BaseSVM):
    """Novelty detection, with the parameters of `sklearn.svm.OneClassSVM`."""

    _task = "novelty"

    def __init__(
        self,
        *,
        nu: float = 0.5,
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

    @property
    def offset_(self) -> Array:
        return -self.intercept_

    def decision_function(self, X: Any) -> Array:
        """Positive for inliers."""
        return self._decision(X)[:, 0]

    def score_samples(self, X: Any) -> Array:
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Array:
        """+1 for inliers and -1 for outliers."""
        return np.where(self._decision(X, signs_only=True)[:, 0] >= 0, 1, -1)
