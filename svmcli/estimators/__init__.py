"""scikit-learn's SVM classes, on this package's solver."""

from svmcli.estimators.classifiers import SVC, NuSVC
from svmcli.estimators.novelty import OneClassSVM
from svmcli.estimators.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
