"""Searches over settings: candidates, strategies, the table, and the refitted winner."""

from svmcli.tuning.search import tune

__all__ = ["tune"]
