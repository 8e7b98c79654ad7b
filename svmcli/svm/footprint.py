"""TEMPORARY"""

from svmcli.svm.heuristics import MIN_BUDGET, task_bytes

__all__ = ["MIN_BUDGET", "task_bytes"]
