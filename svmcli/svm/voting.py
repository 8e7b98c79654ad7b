"""TEMPORARY"""

from svmcli.svm.multiclass import class_pairs, pair_count

__all__ = ["class_pairs", "pair_count"]
