"""`svm check`: show how a fit would read and use each column, without training anything."""

import os
from typing import Any

import numpy as np
import pandas as pd

from svmcli.dataset.inference import Problem, read_problem
from svmcli.dataset.overview import column_table, count_cells
from svmcli.dataset.sources import Source, is_path
from svmcli.runtime.log import counted, log_info, log_warning
from svmcli.settings.config import Config, configure
from svmcli.settings.declared import FIT_SETTINGS, Settings
from svmcli.settings.keywords import with_keywords
from svmcli.settings.resources import control_for
from svmcli.settings.scoring import metrics_of
from svmcli.steps import STEPS, Recipe
from svmcli.steps.column_weights import ColumnWeights
from svmcli.steps.rfe import Rfe
from svmcli.training.preparation import plan_recipe, prepare_training


@with_keywords(FIT_SETTINGS)
def check(
    data: Source | None = None, config: str | os.PathLike[str] | None = None, **settings: Any
) -> pd.DataFrame:
    """Return the table of `svm check`, with one row for each column. It takes `fit`'s settings."""
    is_file = is_path(data)
    checked = configure({"data": data if is_file else None, **settings}, config)
    return check_config(checked, None if is_file else data)


def check_config(config: Config, data: Source | None = None) -> pd.DataFrame:
    """Return the table for a config, and log every decision, the metric and the split."""
    problem = read_problem(data, config, details=True)
    settings = problem.config.single()
    recipes = [_learned_recipe(problem, member) for member, _ in settings.weighted_members()]
    if not any(decision.rule == "task" for decision in problem.decisions):
        log_info(f"task: {settings.task}")
    log_info(f"metric: {metrics_of(settings)[0].name} (--metric changes it)")
    _log_split(problem, settings)
    dataset = problem.everything
    cells = count_cells(dataset.table)
    return column_table(cells, dataset.roles, dataset.target, recipes, problem.decisions)


def _learned_recipe(problem: Problem, settings: Settings) -> Recipe:
    """Learn the recipe, without the steps that would have to train SVMs."""
    dataset = problem.training
    plan = plan_recipe(dataset, settings)
    steps = [step for step in plan.steps if STEPS[step.name] not in (ColumnWeights, Rfe)]
    rows = np.arange(len(dataset))
    training = prepare_training(
        dataset, rows, plan._replace(steps=tuple(steps)), control_for(settings)
    )
    log_warning(*training.notes)
    return training.recipe


def _log_split(problem: Problem, settings: Settings) -> None:
    roles = problem.training.roles
    if roles.fold_column:
        how = f"by the folds in {roles.fold_column}"
    elif roles.time:
        how = f"forward in {roles.time}"
    elif roles.group or roles.scaffolds:
        how = f"in whole groups of {roles.group or 'one scaffold'}"
    else:
        how = "at random"
    if settings.validated:
        folds = problem.training.folds(settings)
        log_warning(*folds.notes)
        how += f", in {counted(len(folds), 'fold')}"
    elif problem.holdout is None:
        how += ", if --holdout or --cv asks for one"
    log_info(f"split: {how}")
