"""TEMPORARY"""

from svmcli.svm.fitted import like

__all__ = ["like"]
