"""Which rows train and which test: holdouts, folds and samples, as arrays of row indices."""

from svmcli.resampling.design import Design
from svmcli.resampling.folds import (
    Folds,
    Split,
    cross_fitting_folds,
    enough_folds,
    make_folds,
    run_folds,
)
from svmcli.resampling.holdout import Holdout, make_holdout, subsample

__all__ = [
    "Design",
    "Folds",
    "Holdout",
    "Split",
    "cross_fitting_folds",
    "enough_folds",
    "make_folds",
    "make_holdout",
    "run_folds",
    "subsample",
]
