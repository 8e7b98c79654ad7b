"""Fitted SVMs and their parameters. Training loads numba, so it is apart, in `svm.training`."""

from svmcli.svm.fitted import FittedSVM, decision_functions
from svmcli.svm.formulations import FORMULATIONS, Formulation, find_formulation
from svmcli.svm.multiclass import class_margins, class_pairs, class_scores, pair_count, vote
from svmcli.svm.params import SVMParams

__all__ = [
    "FORMULATIONS",
    "FittedSVM",
    "Formulation",
    "SVMParams",
    "class_margins",
    "class_pairs",
    "class_scores",
    "decision_functions",
    "find_formulation",
    "pair_count",
    "vote",
]
