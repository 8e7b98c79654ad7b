"""Fitted machines and their settings. Training, which loads numba, is in `svm.training`."""

from svmcli.svm.machine import Machine
from svmcli.svm.spec import Spec
from svmcli.svm.voting import class_pairs, class_scores, vote

__all__ = ["Machine", "Spec", "class_pairs", "class_scores", "vote"]
