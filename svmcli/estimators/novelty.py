"""The novelty detector OneClassSVM."""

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
        """Return each row's decision value, which is positive for an inlier."""
        return self._decision(X)

    def score_samples(self, X: Any) -> Array:
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Array:
        """Return +1 for inliers and -1 for outliers."""
        X = self._new_data(X)
        decision = self.svm_.decision_function(X, self._control(), precision="sign")
        return np.where(decision[:, 0] >= 0, 1, -1)
