"""Folds as tasks for threads or a cluster. The data is one argument, which travels only once."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from svmcli.control import Control
from svmcli.resampling import Folds
from svmcli.workflow.data.dataset import Dataset
from svmcli.workflow.training.folds import CandidatePlan, FoldResult, run_fold
from svmcli.workflow.training.shelf import FoldCache

# Estimates, made before the recipe and the solver have run.
_INDICATORS_A_CATEGORY = 10
_RANK_IF_CHOSEN = 1000


@dataclass(eq=False)
class Scope:
    """The folds of a dataset, or of its `rows`, and what their tasks keep for each other.

    part: those rows as a dataset, which another machine takes from its own copy of the data.
    """

    folds: Folds
    shelf: FoldCache
    rows: np.ndarray | None = None
    part: Dataset | None = None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Scope, (self.folds, self.shelf, self.rows)

    def within(self, dataset: Dataset) -> Dataset:
        if self.part is None:
            self.part = dataset if self.rows is None else dataset.take(self.rows)
        return self.part


def run_task(
    dataset: Dataset, scope: Scope, task: tuple[CandidatePlan, int], control: Control
) -> FoldResult:
    """One trial on the fold with this number."""
    return run_fold(scope.within(dataset), task[0], scope.folds[task[1]], control, scope.shelf)


def with_shelf(control: Control) -> tuple[Control, FoldCache]:
    """A quarter of the memory goes to the shelf."""
    shelved = control.budget // 4
    whole = control.whole_budget
    return replace(control, memory=control.budget - shelved, whole_memory=whole), FoldCache(shelved)


def run_folds(
    dataset: Dataset, trial: CandidatePlan, folds: Folds, control: Control, what: str
) -> list[FoldResult]:
    """`run_fold` for every fold, on threads or on the cluster. `what` labels the progress."""
    # Each fold is visited once, so only the values of string kernels are worth keeping.
    strings = any(family.preparation.gives == "string" for family in trial.families)
    control, shelf = with_shelf(control) if strings else (control, FoldCache(0))
    task = partial(run_task, dataset, Scope(folds, shelf))
    tasks = [(trial, number) for number in range(len(folds))]
    return fitting_folds(control, dataset, trial).distribute(task, tasks, what)


def fitting_folds(control: Control, dataset: Dataset, trial: CandidatePlan) -> Control:
    """With no more folds at once than the memory holds, each with its matrix and its solver."""
    from svmcli.svm.footprint import task_bytes

    columns = dataset.columns
    rows = len(dataset)
    asked = trial.candidates[0].approximate
    rank = min(rows, _RANK_IF_CHOSEN if isinstance(asked, str) else asked or 0)
    width = len(columns.number_names) + _INDICATORS_A_CATEGORY * len(columns.categories)
    need = task_bytes(rows, width, len(trial.candidates), rank) + 24 * rows * width
    return replace(control, task_bytes=need)
