"""Fitted machines and their settings. Training, which loads numba, is in `svm.training`."""

from svmcli.svm.machine import FittedSVM
from svmcli.svm.spec import SVMParams
from svmcli.svm.voting import class_pairs, class_scores, vote

__all__ = ["FittedSVM", "SVMParams", "class_pairs", "class_scores", "vote"]
