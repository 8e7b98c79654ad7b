"""Show what a fitted model has learned, as tidy tables."""

from svmcli.explain.contributions import contributions
from svmcli.explain.dependence import dependence
from svmcli.explain.drift import drift
from svmcli.explain.evidence import Evidence
from svmcli.explain.importance import importance
from svmcli.explain.recipes import column_weights, features, recipe_steps
from svmcli.explain.support import support_vectors
from svmcli.explain.weights import weights

__all__ = [
    "Evidence",
    "column_weights",
    "contributions",
    "dependence",
    "drift",
    "features",
    "importance",
    "recipe_steps",
    "support_vectors",
    "weights",
]
