"""The applicability domain: where a model's training rows lie among its features.

Dense features are described by a few cluster centers, and a row is as far away as its Mahalanobis
distance to the nearest. Sparse ones, such as fingerprints and words, are compared with the support
vectors by Tanimoto similarity, or with the mean row by cosine if the model keeps no vectors. The
limit on that distance is set on training rows that had no part in the description.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from svmcli.files.saved import Saved
from svmcli.kernels import Rows
from svmcli.kernels.vectors import squared_norms
from svmcli.runtime.blas import serial_blas
from svmcli.steps.engine.columns import spans
from svmcli.svm import FittedSVM

# With fewer rows, no limit would hold for new ones.
MIN_ROWS = 40
# The shares of ordinary rows that the limit lets through. Similarities have no long tail, so a
# limit near their least would catch nothing.
DENSE_COVERAGE = 0.99
SPARSE_COVERAGE = 0.95
MAX_CENTERS = 12
# A center is a mean of at least this many rows, so that it gives none of them away.
MIN_ROWS_PER_CENTER = 10
_KMEANS_STEPS = 3
# With more features, correlations are left out: their matrix grows with the square.
MAX_CORRELATED_FEATURES = 64
# The share of a feature's variance that is added to it, so that collinear features can be whitened.
_RIDGE = 0.01
# The same for a feature that is mostly at one end of its range, or at both, such as an indicator.
# Within a cluster it hardly varies, and one unusual level must not decide the distance.
_INDICATOR_RIDGE = 0.5
# A feature that differs from its commonest value in fewer rows than this share does not count.
_MIN_VARYING_SHARE = 0.05
# Rows x support vectors in the similarities that set the limit, and the least rows for that.
_MAX_CALIBRATION_PAIRS = 200_000
_MIN_CALIBRATION_ROWS = 60
_VALUES_IN_BLOCK = 2**20


@dataclass(frozen=True, eq=False)
class Domain(Saved):
    """Tells the rows that lie among the training rows from those that do not.

    features: the numbers of the columns that count. None is all those of a sparse matrix.
    centers: (k, features) the cluster centers, or for sparse features the mean row. None if the
        support vectors take their place.
    whitening: for dense features, (features, features) or its diagonal.
    limit: the largest distance of a row within the domain.
    """

    features: np.ndarray | None = None
    centers: np.ndarray | None = None
    whitening: np.ndarray | None = None
    limit: float = 0.0

    def contains(self, matrix: Rows, svm: FittedSVM) -> np.ndarray:
        """Return (rows,) whether each row of the SVM's features lies within the domain."""
        width = len(svm.support) + (0 if self.whitening is None else matrix.shape[1])
        blocks = spans(matrix.shape[0], _VALUES_IN_BLOCK // max(width, MAX_CENTERS))
        with np.errstate(all="ignore"):
            nearest = [self.distances(matrix[rows], svm).min(axis=1) for rows in blocks]
        # The row that set the limit must stay within it, however its distance is rounded.
        return np.concatenate([np.zeros(0), *nearest]) <= self.limit * (1 + 1e-10)

    def distances(self, matrix: Rows, svm: FittedSVM) -> np.ndarray:
        """Return the distance from each row to each center or support vector."""
        vectors: Rows = svm.vectors
        if self.whitening is None and self.features is not None:
            matrix = matrix[:, self.features]
            vectors = None if vectors is None else vectors[:, self.features]
        if self.centers is None:
            shared = (matrix @ vectors.T).toarray()
            either = np.add.outer(squared_norms(matrix), squared_norms(vectors)) - shared
            return 1 - np.nan_to_num(shared / either)
        if self.whitening is None:
            norms = np.sqrt(squared_norms(matrix) * squared_norms(self.centers))
            return 1 - np.nan_to_num(matrix @ self.centers.T / norms[:, None])
        whiten = np.matmul if self.whitening.ndim == 2 else np.multiply
        origin = self.centers[0]
        rows = whiten(matrix[:, self.features] - origin, self.whitening)
        return _squared_distances(rows, whiten(self.centers - origin, self.whitening))


def learn_domain(
    matrix: Rows, svm: FittedSVM, ignored: Sequence[int] | np.ndarray = ()
) -> Domain | None:
    """Describe training rows that come in random order. Strings, or too few rows, give None.

    ignored: the features that do not count.
    """
    n_rows = matrix.shape[0]
    if matrix.ndim != 2 or n_rows < MIN_ROWS:
        return None
    described = matrix[: n_rows // 2]
    others = matrix[n_rows // 2 :]
    coverage = DENSE_COVERAGE if isinstance(matrix, np.ndarray) else SPARSE_COVERAGE
    features = np.delete(np.arange(matrix.shape[1]), ignored) if len(ignored) else None
    with serial_blas():
        if isinstance(matrix, np.ndarray):
            if not np.isfinite(squared_norms(matrix).sum()):
                return None
            domain = _clusters(described, ignored)
            distances = domain.distances(others, svm)
        elif svm.vectors is None or not len(svm.support):
            mean = described.mean(axis=0).astype(np.float32)
            domain = Domain(features, (mean if features is None else mean[features])[None])
            distances = domain.distances(others, svm)
        else:
            domain = Domain(features)
            count = max(_MIN_CALIBRATION_ROWS, _MAX_CALIBRATION_PAIRS // len(svm.support))
            distances = domain.distances(matrix[:count], svm)
            # A support vector must not count as its own neighbour.
            distances[np.isclose(distances, 0)] = 1
    limit = conformal_limit(distances.min(axis=1), coverage)
    if domain.whitening is None:
        # A row that has nothing in common with the training rows is never within the domain.
        limit = min(limit, 1 - 1e-9)
    return replace(domain, limit=limit) if math.isfinite(limit) else None


def conformal_limit(scores: np.ndarray, coverage: float) -> float:
    """Return the score that this share of new scores should not pass, or else the largest."""
    rank = min(math.ceil(coverage * (len(scores) + 1)), len(scores))
    return float(np.sort(scores)[rank - 1]) if rank else 0.0


def _clusters(X: np.ndarray, ignored: Sequence[int] | np.ndarray) -> Domain:
    """Return k-means centers, and the whitening of the rows' offsets from their own center."""
    at_low = np.mean(X.min(axis=0) == X, axis=0)
    at_high = np.mean(X.max(axis=0) == X, axis=0)
    features = np.flatnonzero(np.maximum(at_low, at_high) < 1 - _MIN_VARYING_SHARE)
    features = features[~np.isin(features, ignored)]
    ridge = np.where(at_low + at_high > 0.5, _INDICATOR_RIDGE, _RIDGE)[features]
    X = X[:, features]
    mean = X.mean(axis=0)
    spread = X.std(axis=0)
    spread[spread == 0] = 1
    scaled = (X - mean) / spread
    centers = scaled[: min(MAX_CENTERS, len(X) // (3 * MIN_ROWS_PER_CENTER) + 1)]
    for _ in range(_KMEANS_STEPS):
        nearest = _squared_distances(scaled, centers).argmin(axis=1)
        members = np.equal.outer(np.arange(len(centers)), nearest).astype(float)
        members = members[members.sum(axis=1) >= MIN_ROWS_PER_CENTER]
        centers = members @ scaled / members.sum(axis=1, keepdims=True)
    offsets = scaled - centers[_squared_distances(scaled, centers).argmin(axis=1)]
    if X.shape[1] > MAX_CORRELATED_FEATURES:
        whitening = 1 / (spread * np.sqrt(np.mean(offsets**2, axis=0) + ridge))
    else:
        covariance = offsets.T @ offsets / len(X) + np.diag(ridge)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T / spread[:, None]
    return Domain(features, centers * spread + mean, whitening)


def _squared_distances(X: np.ndarray, Z: np.ndarray) -> np.ndarray:
    return np.add.outer(squared_norms(X), squared_norms(Z)) - 2 * X @ Z.T
