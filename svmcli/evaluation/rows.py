"""Choose the rows to score a model on: its holdout, or data less the rows of its training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from svmcli.dataset.dataset import rows_with_target
from svmcli.dataset.decisions import Decision, log_decisions
from svmcli.dataset.grouping import groups_in
from svmcli.dataset.hashing import Found
from svmcli.dataset.sources import Source, open_table
from svmcli.dataset.targets import Target, match_labels
from svmcli.errors import SvmError, listed
from svmcli.files.table import Table
from svmcli.model.parts import FittedModel, ScoredRows
from svmcli.model.training_data import find_training_rows
from svmcli.runtime.log import counted, log_info, log_warning
from svmcli.settings.declared import Settings
from svmcli.settings.resources import control_for
from svmcli.settings.values import ROWS


class Selection(NamedTuple):
    """The rows on which one or more models are scored.

    scored: the same rows for each model. The first one's truth has the codes of `target`.
    target: the first model's, followed by the classes that only the data or the others have.
    name: "holdout", "train" or "all".
    flattering: some are training rows, and the user did not ask for training figures.
    table: those rows of the data, if data was given.
    """

    scored: list[ScoredRows]
    target: Target
    name: str
    flattering: bool = False
    table: Table | None = None


def holdout_rows(models: Sequence[FittedModel], rows: str | None) -> Selection:
    """Select the holdout whose predictions the models store. It must be the same for all."""
    if rows is not None and ROWS.read(rows) != "holdout":
        raise SvmError("a model holds the predictions of its holdout only", "--rows", "give DATA")
    scored = []
    for model in models:
        if model.metadata.holdout is None:
            where = model.path if len(models) > 1 else None
            raise SvmError(
                "the model has no holdout", where, "give DATA, or fit with --holdout 0.2"
            )
        scored.append(model.metadata.holdout)
    first = scored[0]
    for other in scored[1:]:
        if not (
            np.array_equal(first.rows, other.rows) and np.array_equal(first.truth, other.truth)
        ):
            cure = "fit them with the same data, --holdout and --seed, or give DATA"
            raise SvmError("the models have different holdouts", cure=cure)
    before = ", as scored before the refit" if models[0].metadata.config.get("refit_all") else ""
    log_info(f"figures for the holdout: {counted(len(first.rows))}{before}")
    return Selection(scored, _joint_target(models[0].target, models), "holdout")


def read_labelled(
    models: Sequence[FittedModel], data: Source, options: Mapping[str, Any]
) -> tuple[Table, Settings]:
    """Read the rows of `data` that have a target, with every column typed as the models need it."""
    settings, hints = models[0].reading(data, options, with_target=True)
    formats = {name: form for model in models[1:] for name, form in model.formats.items()}
    settings = replace(settings, derive=tuple(_derived_columns(models).items()))
    table = open_table(data, settings, replace(hints, formats={**formats, **(hints.formats or {})}))
    table.log_notes()
    name = models[0].target.name
    if name is not None and name not in table.names:
        cure = "give data that has it, or use svm predict"
        raise SvmError(f"the target column {name} is missing", table.source, cure)
    if not len(table):
        raise SvmError("there are no rows to score", table.source)
    record: list[Decision] = []
    rows = rows_with_target(table, name, record)
    log_decisions(record)
    return table if len(rows) == len(table) else table.take(rows), settings


def rows_of_data(
    models: Sequence[FittedModel], data: Source, rows: str | None, options: Mapping[str, Any]
) -> Selection:
    """Score the models on `rows` of the data; by default, on those that none was trained on."""
    wanted = None if rows is None else ROWS.read(rows)
    table, settings = read_labelled(models, data, options)
    target, truth = _read_truth(models, table)
    found = [find_training_rows(model, table) for model in models]
    chosen, name, flattering = _choose_rows(models, found, wanted)
    table = table.take(chosen)
    groups = groups_in(table, models[0].roles)
    scored = []
    for model, own in zip(models, found, strict=True):
        output, notes = model.output(table, control_for(settings))
        log_warning(*notes)
        scored.append(ScoredRows(table.rows, own.hashes[chosen], truth[chosen], output, groups))
    usable = np.all([each.output.usable for each in scored], axis=0)
    if not usable.any():
        raise SvmError("no row has a prediction", table.source, "fill in the gaps")
    if not usable.all():
        log_warning(f"left out for having no prediction: {counted(int((~usable).sum()))}")
        scored = [each.take(usable) for each in scored]
        table = table.take(usable)
    return Selection(scored, target, name, flattering, table)


def _read_truth(models: Sequence[FittedModel], table: Table) -> tuple[Target, np.ndarray]:
    own = models[0].target
    target, truth = own.read(table)
    new = target.labels[len(own.labels) :]
    if new:
        if truth.min() >= len(own.labels):
            what = f"no label ({listed(new)}) is one of the model's classes ({listed(own.labels)})"
            raise SvmError(what, table.where(column=own.name), "write the labels as in training")
        log_warning(f"classes that the model does not know, and so gets wrong: {listed(new)}")
    return _joint_target(target, models), truth


def _joint_target(target: Target, models: Sequence[FittedModel]) -> Target:
    """Append the classes that the later models have and `target` lacks."""
    for model in models[1:]:
        labels = model.target.labels
        codes = match_labels(labels, target.labels)
        new = [label for label, code in zip(labels, codes, strict=True) if code is None]
        target = replace(target, labels=(*target.labels, *new))
    return target


def _choose_rows(
    models: Sequence[FittedModel], found: list[Found], wanted: str | None
) -> tuple[np.ndarray, str, bool]:
    """Return a mask of the rows to score, their name, and whether their figures flatter."""
    trained = np.zeros_like(found[0].mask)
    for model, own in zip(models, found, strict=True):
        # Where few distinct rows are possible, a new row may equal a training row by chance.
        if own.complete or wanted == "train" or not model.metadata.known_rows.chance_repeats:
            trained |= own.mask
    who = "the model was" if len(models) == 1 else "the models were"
    log_info(f"{who} trained on {int(trained.sum())} of the {counted(len(trained))}")
    name = wanted or ("train" if trained.all() else "holdout" if trained.any() else "all")
    chosen = {"all": np.ones_like(trained), "train": trained, "holdout": ~trained}[name]
    if not chosen.any():
        what = "no row was trained on" if name == "train" else "every row was trained on"
        raise SvmError(what, "--rows", "choose others, or give other data")
    seen = trained[chosen]
    if seen.any():
        log_warning(
            f"these are {'' if seen.all() else 'partly '}TRAINING figures, which flatter the "
            "model; give new data, or fit with --holdout"
        )
    elif trained.any():
        log_info(f"figures for the other {counted(int(chosen.sum()))} (--rows chooses)")
    return chosen, name, bool(seen.any()) and wanted != "train"


def _derived_columns(models: Sequence[FittedModel]) -> dict[str, str]:
    """Return the derived columns of all the models, which must agree on what a name means."""
    derived = {name: text for model in models for name, text in model.roles.derived.items()}
    for model in models:
        for name, text in derived.items():
            if name in model.formats or model.roles.derived.get(name, text) != text:
                what = f"the models define the column {name} differently"
                raise SvmError(what, cure="fit one again with another name in --derive")
    return derived
