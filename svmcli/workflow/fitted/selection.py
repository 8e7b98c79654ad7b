"""Which rows a model is judged on: its holdout, or data less the rows that it was trained on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from svmcli.errors import SvmError, listed
from svmcli.files.table import Table
from svmcli.steps import Columns
from svmcli.steps.inputs import conformed
from svmcli.workflow.data.dataset import rows_with_target
from svmcli.workflow.data.hashing import find_rows, mostly_repeats, row_hashes
from svmcli.workflow.data.sources import Source, open_table
from svmcli.workflow.data.targets import Target, match_labels
from svmcli.workflow.fitted.model import Model, Scored
from svmcli.workflow.notes import counted, log_info
from svmcli.workflow.resources import control_for
from svmcli.workflow.settings.declared import Settings
from svmcli.workflow.settings.values import ROWS


class Selection(NamedTuple):
    """scored: the same rows for each model; the first one's truth has the codes of `target`.

    name: "holdout", "train" or "all".
    flattering: the figures are those of training rows, and nobody asked for just that.
    """

    scored: list[Scored]
    target: Target
    name: str
    flattering: bool = False


def holdout_rows(models: list[Model], rows: str | None) -> Selection:
    if rows is not None and ROWS.read(rows) != "holdout":
        raise SvmError("a model holds the predictions of its holdout only", "--rows", "give DATA")
    scored = [model.record.holdout for model in models if model.record.holdout is not None]
    if len(scored) < len(models):
        raise SvmError("the model has no holdout", cure="give DATA, or fit with --holdout 0.2")
    if not np.array_equal(scored[0].rows, scored[-1].rows) or not np.array_equal(
        scored[0].truth, scored[-1].truth
    ):
        cure = "fit both with the same columns, --holdout and --seed, or on a file from svm split"
        raise SvmError("the two models have different holdouts", "--against", cure)
    before = ", as scored before the refit" if models[0].record.config.get("refit_all") else ""
    log_info(f"figures for the holdout: {counted(len(scored[0].rows))}{before}")
    return Selection(scored, _joint_target(models[0].target, models), "holdout")


def read_labelled(
    models: list[Model], data: Source, options: Mapping[str, Any]
) -> tuple[Table, Settings]:
    """The rows of `data` that have a target, with every column typed as the models need it."""
    settings, hints = models[0].reading(data, options, with_target=True)
    formats = {**models[-1].formats, **(hints.formats or {})}
    table = open_table(data, settings, replace(hints, formats=formats))
    log_info(*table.notes)
    name = models[0].target.name
    if name is not None and name not in table.names:
        cure = "give data that has it, or use svm predict"
        raise SvmError(f"the target column {name} is missing", table.source, cure)
    if not len(table):
        raise SvmError("there are no rows to score", table.source)
    rows = rows_with_target(table, name)
    return table if len(rows) == len(table) else table.take(rows), settings


def training_rows(model: Model, table: Table) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each row's hash, whether the model was trained on it, and whether all such rows are here."""
    columns = Columns.of(table)
    inputs = model.recipe.inputs
    unused = {
        n: columns.kinds[n]
        for n in model.roles.predictors
        if n not in inputs and n in columns.kinds
    }
    rounded = model.record.rounded_hashes
    (target, y) = model.target.read(table)
    hashes = row_hashes(conformed(columns, inputs | unused), target, y, rounded is not None)
    return hashes, *find_rows(model.record.hashes if rounded is None else rounded, hashes)


def rows_of_data(
    models: list[Model], data: Source, rows: str | None, options: Mapping[str, Any]
) -> Selection:
    wanted = None if rows is None else ROWS.read(rows)
    table, settings = read_labelled(models, data, options)
    target, truth = _truth(models, table)
    found = [training_rows(model, table) for model in models]
    chosen, name, flattering = _choose(models, found, wanted)
    table = table.take(chosen)
    scored = []
    for model, (hashes, _, _) in zip(models, found, strict=True):
        forecast, notes = model.forecast(table, control_for(settings))
        log_info(*notes)
        scored.append(Scored(table.rows, hashes[chosen], truth[chosen], forecast))
    usable = np.all([each.forecast.usable for each in scored], axis=0)
    if not usable.any():
        raise SvmError("no row has a prediction", table.source, "fill in the gaps")
    if not usable.all():
        log_info(f"left out for having no prediction: {counted(int((~usable).sum()))}")
    return Selection([each.take(usable) for each in scored], target, name, flattering)


def _truth(models: list[Model], table: Table) -> tuple[Target, np.ndarray]:
    own = models[0].target
    target, truth = own.read(table)
    if new := target.labels[len(own.labels) :]:
        if truth.min() >= len(own.labels):
            what = f"no label ({listed(new)}) is one of the model's classes ({listed(own.labels)})"
            raise SvmError(what, table.where(column=own.name), "write the labels as in training")
        log_info(f"classes that the model does not know, and so gets wrong: {listed(new)}")
    return _joint_target(target, models), truth


def _joint_target(target: Target, models: list[Model]) -> Target:
    others = models[-1].target.labels
    codes = match_labels(others, target.labels)
    new = (label for label, code in zip(others, codes, strict=True) if code is None)
    return replace(target, labels=(*target.labels, *new))


def _choose(
    models: list[Model], found: list[tuple[np.ndarray, np.ndarray, bool]], wanted: str | None
) -> tuple[np.ndarray, str, bool]:
    """A mask of the rows to score, their name, and whether their figures flatter."""
    trained = np.any([mask for _, mask, _ in found], axis=0)
    whole = any(contained for *_, contained in found)
    count = int(trained.sum())
    who = "the model was" if len(models) == 1 else "one or both models were"
    log_info(f"{who} trained on {count} of the {counted(len(trained))}")
    name = wanted or ("all" if not whole else "train" if trained.all() else "holdout")
    chosen = {"all": np.ones_like(trained), "train": trained, "holdout": ~trained}[name]
    if not chosen.any():
        what = "no row was trained on" if name == "train" else "every row was trained on"
        raise SvmError(what, "--rows", "choose others, or give other data")
    telling = whole or not mostly_repeats(models[0].record.hashes)
    mixed = name == "all" and telling and (whole or 2 * count > len(trained))
    if name == "train" or mixed:
        share = "" if trained[chosen].all() else "partly "
        log_info(
            f"these are {share}TRAINING figures, which flatter the model: use --holdout or new data"
        )
    elif name == "holdout":
        log_info(f"figures for the other {counted(int(chosen.sum()))} (--rows chooses)")
    return chosen, name, mixed or (name == "train" and wanted is None)
