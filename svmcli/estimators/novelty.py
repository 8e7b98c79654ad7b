"""OneClassSVM."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin

from svmcli.estimators.base import Array, BaseSVM


@dataclass(kw_only=True, eq=False, repr=False)
class OneClassSVM(OutlierMixin, BaseSVM):
    """Novelty detection, with the parameters of `sklearn.svm.OneClassSVM`."""

    _task = "novelty"
    nu: float = 0.5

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
