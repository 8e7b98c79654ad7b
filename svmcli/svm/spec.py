"""TEMPORARY"""

from svmcli.svm.params import DEFAULT_NOVELTY_NU

__all__ = ["DEFAULT_NOVELTY_NU"]
