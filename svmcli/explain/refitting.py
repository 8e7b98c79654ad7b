"""Refit a model on folds of its training rows, to measure it on rows that it has not seen."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmcli.dataset.dataset import Dataset, row_weights
from svmcli.dataset.hashing import row_hashes
from svmcli.dataset.splits import design_of_roles, retyped
from svmcli.files.table import Table
from svmcli.model.parts import FittedModel
from svmcli.resampling import enough_folds, make_folds, subsample
from svmcli.runtime.control import Control
from svmcli.settings.declared import Settings
from svmcli.steps import Columns
from svmcli.steps.engine.inputs import conformed
from svmcli.training.members import fit_members

# A larger table is sampled, which bounds the time of a refit to about a second.
MAX_ROWS = 5000


def fold_models(
    model: FittedModel, table: Table, control: Control
) -> Iterator[tuple[FittedModel, Dataset]]:
    """Yield copies of the model that were trained without some rows, each with those rows.

    The copies keep the model's calibration. `table` holds its training rows.
    """
    settings = model.settings
    dataset = _dataset(model, table)
    dataset = dataset.take(subsample(dataset.design, MAX_ROWS, settings.seed))
    folds = make_folds(
        dataset.design, enough_folds(len(dataset)), seed=settings.seed, or_fewer=True
    )
    # Forward in time, the last fold has the most training rows.
    for index in reversed(range(len(folds))):
        split = folds[index]
        fitted = fit_members(dataset.take(split.train), settings, control, None, quiet=True)
        yield replace(model, members=fitted.members()), dataset.take(split.test)


def _dataset(model: FittedModel, table: Table) -> Dataset:
    """Return the rows in the model's roles. A role whose column the table lacks is dropped."""
    roles = replace(
        model.roles,
        predictors=list(model.inputs),
        weights=model.roles.weights if model.roles.weights in table.frame else None,
        time=model.roles.time if model.roles.time in table.frame else None,
        strata=None,
        fold_column=None,
    )
    table = retyped(table, [name for name in (roles.weights, roles.time) if name], model.settings)
    columns = conformed(Columns.of(table), model.inputs)
    target, y = model.target.read(table)
    rows = np.arange(len(table))
    weights = row_weights(table, rows, roles.weights) if roles.weights else None
    hashes = row_hashes(columns, target, y)
    by_chance = model.metadata.known_rows.chance_repeats
    design = design_of_roles(table, roles, target, y, Settings())
    design = replace(design, hashes=hashes, chance_repeats=by_chance)
    return Dataset(table, roles, target, rows, columns, y, weights, hashes, by_chance, design)
