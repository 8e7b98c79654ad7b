"""Recognise the rows that a model was trained on, and read them again.

A model holds hashes of its training rows, but not the rows. Whatever needs them, such as a plot,
reads the training file again and checks it against the hashes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from svmcli.dataset.hashing import Found, row_hashes
from svmcli.dataset.sources import open_table
from svmcli.dataset.targets import Target
from svmcli.errors import SvmError, listed
from svmcli.files.table import Table
from svmcli.model.frames import restore_frame
from svmcli.model.parts import FittedModel, ScoredRows
from svmcli.settings.declared import settings_in
from svmcli.steps import Columns
from svmcli.steps.engine.inputs import conformed

_GIVE_DATA = "give DATA"


def find_training_rows(model: FittedModel, table: Table) -> Found:
    """Find the model's training rows in a table whose rows all have a target."""
    return model.metadata.known_rows.find(*_hashed_parts(model, table))


def _hashed_parts(model: FittedModel, table: Table) -> tuple[Columns, Target, np.ndarray]:
    """Return the predictors, the target and its values, as they were hashed in training."""
    columns = Columns.of(table)
    kinds = columns.kinds
    present = {name: kinds[name] for name in model.roles.predictors if name in kinds}
    trained = {name: kind for each in model.members for name, kind in each.recipe.inputs.items()}
    absent = [name for name in trained if name not in kinds]
    if absent and columns.sparse is None and model.inputs.keys() <= kinds.keys():
        what = f"training rows cannot be recognised without the columns {listed(absent)}"
        raise SvmError(what, table.source, "give the data all the columns that it had in training")
    target, y = model.target.read(table)
    return conformed(columns, present | trained), target, y


def has_holdout_rows(model: FittedModel) -> bool:
    """Whether some rows were held out, and the model was not refitted on them afterwards."""
    return model.metadata.holdout is not None and not model.metadata.config.get("refit_all")


def training_rows(model: FittedModel, part: str, options: Mapping[str, Any] | None = None) -> Table:
    """Return the "train" or the "holdout" rows of the data that the model was fitted on.

    They come from memory, from the sample that a model of format 1 stores, or from the training
    file. `options` are settings for reading, which override those of the fit.
    """
    if part == "holdout" and not has_holdout_rows(model):
        raise SvmError("the model has no held-out rows", cure=_GIVE_DATA)
    if part in model.metadata.samples:
        saved = model.metadata.samples[part]
        frame = restore_frame(saved["frame"])
        source = f"the model's {part} rows"
        return Table(frame, source, saved["sparse"], saved["sparse_names"], saved["rows"])
    return split_training_data(model, options)[part]


def split_training_data(
    model: FittedModel, options: Mapping[str, Any] | None = None
) -> dict[str, Table]:
    """Return the "train" rows and any "holdout" rows, the latter in the order of their scores."""
    if model.table is not None:
        return _split(model, model.table)
    data_file = model.metadata.data_file
    if data_file is None:
        raise SvmError("the model holds no rows, and its data came from no file", cure=_GIVE_DATA)
    failure = SvmError("the training data is no longer here", data_file.given, _GIVE_DATA)
    for path in data_file.candidates():
        try:
            return _split(model, _read(model, path, options or {}))
        except SvmError:
            failure = SvmError("this is no longer the data of training", path, _GIVE_DATA)
    raise failure


def _read(model: FittedModel, path: str, options: Mapping[str, Any]) -> Table:
    given = {**model.metadata.config, **options}
    reading = {name: given[name] for name in settings_in("Reading") if name in given}
    return open_table(path, *model.reading(path, reading, with_target=True))


def _split(model: FittedModel, table: Table) -> dict[str, Table]:
    """Divide the table as it was in training; raise SvmError if a row of then is missing."""
    name = model.target.name
    if name is not None:
        if name not in table.names:
            raise SvmError(f"the target column {name} is missing", table.source)
        table = table.take(table.column(name).notna().to_numpy())
    parts = {}
    if model.metadata.holdout is not None:
        held_out = _holdout_positions(model, model.metadata.holdout, table)
        parts["holdout"] = table.take(held_out)
        if has_holdout_rows(model):
            table = table.take(np.setdiff1d(np.arange(len(table)), held_out))
    found = find_training_rows(model, table)
    if not found.complete:
        raise SvmError("some training rows are missing", table.source)
    return parts | {"train": table.take(found.mask)}


def _holdout_positions(model: FittedModel, holdout: ScoredRows, table: Table) -> np.ndarray:
    """Locate the held-out rows by their numbers or, in a file that was sorted, by their hashes."""
    hashes = row_hashes(*_hashed_parts(model, table))
    by_hash = np.argsort(hashes, kind="stable")
    if len(table):
        last = len(table) - 1
        for positions in (
            np.searchsorted(table.rows, holdout.rows).clip(max=last),
            by_hash[np.searchsorted(hashes[by_hash], holdout.hashes).clip(max=last)],
        ):
            if np.array_equal(hashes[positions], holdout.hashes):
                return positions
    raise SvmError("some held-out rows are missing", table.source)
