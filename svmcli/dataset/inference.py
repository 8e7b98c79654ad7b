"""The one stage between reading and training. It decides all that the settings leave open.

Every decision goes into a record with its reason, and no later stage changes the settings.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from svmcli.dataset import splits, target_checks
from svmcli.dataset.aims import with_aims
from svmcli.dataset.autocorrelation import neighbours_are_alike
from svmcli.dataset.dataset import Dataset, row_weights, rows_with_target
from svmcli.dataset.decisions import Decision, log_decisions
from svmcli.dataset.grouping import repeat_by_chance
from svmcli.dataset.hashing import row_hashes
from svmcli.dataset.roles import (
    Roles,
    find_predictors,
    find_target,
    read_as_text,
    reading_hints,
    with_group,
)
from svmcli.dataset.sources import Source, open_table
from svmcli.dataset.targets import LabelType, Target
from svmcli.dataset.task import find_task
from svmcli.errors import SvmError, listed
from svmcli.files.selectors import clean_names
from svmcli.files.table import Table
from svmcli.resampling import Design, make_holdout
from svmcli.runtime.log import counted
from svmcli.settings.config import Config
from svmcli.settings.declared import Settings
from svmcli.steps import Columns


class Problem(NamedTuple):
    """All that training needs, and the record of how it was decided.

    config: with the target, the task, and any class weights, metric and folds that were inferred.
    score_runs: whether a cross-validation should also be scored on runs of neighbouring rows.
    """

    config: Config
    everything: Dataset
    training: Dataset
    holdout: Dataset | None
    score_runs: bool
    decisions: list[Decision]


def read_problem(data: Source | None, config: Config, details: bool = False) -> Problem:
    """Read `data` (by default the config's), resolve the config, and log what was decided."""
    settings = config.settings
    table = open_table(settings.data if data is None else data, settings, reading_hints(settings))
    record = reading_decisions(table)
    try:
        return resolve(config, table, record, data if isinstance(data, pd.DataFrame) else None)
    finally:  # An error is often explained by an earlier decision, such as the choice of target.
        log_decisions(record, details)


def reading_decisions(table: Table) -> list[Decision]:
    """Return what the reader inferred, as the start of a record."""
    return [
        Decision("reading", None, note, level="warning" if note in table.warnings else "note")
        for note in table.notes
    ]


def resolve(
    config: Config, table: Table, record: list[Decision], frame: pd.DataFrame | None = None
) -> Problem:
    """Decide the roles, the task, the split and the aim, and add each decision to `record`.

    frame: the DataFrame that the table was read from, whose type of label the model keeps.
    """
    settings = config.settings
    dataset = make_dataset(table, settings, record)
    target = dataset.target
    if not dataset.roles.predictors:
        ids = listed(dataset.roles.id)
        raise SvmError(
            "no predictors are left" + (f" beside the identifiers ({ids})" if ids else ""),
            table.source,
            "name free text with --text, molecules with --smiles, or others with --features",
        )
    if target.task == "regression":
        config, target = _with_target_range(config, dataset, record)
    elif frame is not None and target.task == "classification":
        target = replace(target, label_type=_label_type(dataset, frame))
    dataset = replace(dataset, target=target)
    target_checks.note_target_copies(dataset, record)
    config = config.resolved(target=target.name, task=target.task)
    training, holdout = _set_aside(dataset, settings, record)
    config = with_aims(config, training, record)
    score_runs = _needs_run_score(training, config.settings, record)
    return Problem(config, dataset, training, holdout, score_runs, record)


def make_dataset(table: Table, settings: Settings, record: list[Decision]) -> Dataset:
    """Give the columns their roles, and find the target and the rows that belong together."""
    if not len(table):
        raise SvmError("there are no rows", table.source, "add data below the header")
    roles = find_target(table, settings, record)
    rows = rows_with_target(table, roles.target, record)
    weights = row_weights(table, rows, roles.weights) if roles.weights else None
    if weights is not None and not weights.all():
        text = f"left out for a weight of 0: {counted(int((weights == 0).sum()))}"
        record.append(Decision("no weight", roles.weights, text, level="warning"))
        rows = rows[weights > 0]
        weights = weights[weights > 0]
    kept = table if len(rows) == len(table) else table.take(rows)
    target, y = find_task(kept, roles, settings, record).read(kept)
    whole = splits.retyped(kept, read_as_text(table, roles, settings), settings)
    roles = _with_inferred_split(whole, roles, target, y, settings, record)
    roles = find_predictors(table, roles, settings, record)
    columns = Columns.of(kept.select(roles.predictors))
    hashes = row_hashes(columns, target, y)
    by_chance = repeat_by_chance(columns, roles, target, y, hashes)
    dataset = Dataset(table, roles, target, rows, columns, y, weights, hashes, by_chance, Design(0))
    return replace(dataset, design=splits.make_design(dataset, whole, settings, record))


def _with_inferred_split(
    table: Table,
    roles: Roles,
    target: Target,
    y: np.ndarray,
    settings: Settings,
    record: list[Decision],
) -> Roles:
    """Return the roles with a group or else a time column, unless the user chose the split."""
    if target.name is None or settings.group or roles.time or roles.fold_column:
        return roles
    if roles.derived:  # A derived column, even one called family, changes no split.
        table = table.select([name for name in table.names if name not in roles.derived])
    group = splits.find_group(table, roles, target)
    if group is not None and roles.predictors != [group]:
        text = f"group: {group}, as its values repeat; its rows stay on one side of every split"
        record.append(Decision("group", group, text, "--group none overrules it", "warning"))
        return with_group(table, roles, group, settings)
    if settings.time or target.task == "novelty":
        return roles
    return replace(roles, time=splits.find_time(table, target, y, settings, record))


def _with_target_range(
    config: Config, dataset: Dataset, record: list[Decision]
) -> tuple[Config, Target]:
    """Apply the rules on a regression's values, unless every SVM has the classic recipe."""
    members = [each for block in config.blocks for each, _ in block.settings.weighted_members()]
    is_classic = [member.classic_recipe for member in members]
    settings = replace(config.settings, classic_recipe=all(is_classic))
    if not settings.classic_recipe:
        target_checks.refuse_gap_code(dataset, settings.not_na)
    target = target_checks.with_range(dataset.target, dataset.y, settings, record)
    if any(is_classic) and target.floor is not None:
        # A classic winner of the search must keep the floor when it is fitted from its config.
        config = config.resolved(min_prediction=target.floor)
    return config, target


def _label_type(dataset: Dataset, frame: pd.DataFrame) -> LabelType | None:
    """Return the type that the labels have in the frame from which the dataset was read."""
    names = clean_names(frame.columns, (), dataset.table.source)
    if dataset.target.name not in names:
        return None
    first_of_class = np.unique(dataset.y, return_index=True)[1]
    return LabelType.of(frame.iloc[dataset.rows[first_of_class], names.index(dataset.target.name)])


def _set_aside(
    dataset: Dataset, settings: Settings, record: list[Decision]
) -> tuple[Dataset, Dataset | None]:
    """Return the training rows and the holdout, if the settings ask for one."""
    if settings.holdout is None:
        return dataset, None
    training, held, notes = make_holdout(dataset.design, settings.holdout, settings.seed)
    overrule = "--seed draws others" if dataset.design.times is None else ""
    text = f"holdout: {len(held)} of {counted(len(dataset))}"
    record.append(Decision("holdout", None, text, overrule))
    record.extend(Decision("holdout", None, note, level="warning") for note in notes)
    return dataset.take(training), dataset.take(held)


def _needs_run_score(dataset: Dataset, settings: Settings, record: list[Decision]) -> bool:
    """Return whether rows that are split at random resemble their neighbours in the file."""
    is_scored = settings.validated or settings.holdout is not None
    is_random = dataset.design.is_random and not settings.group
    if not (is_scored and is_random) or dataset.target.task == "novelty":
        return False
    has_classes = dataset.target.task == "classification"
    if not neighbours_are_alike(dataset.columns, dataset.y, has_classes):
        return False
    text = "neighbouring rows are alike, so "
    if settings.validated:
        text += "the model is also scored on runs of them"
        record.append(Decision("runs", None, text, "--group none leaves that out", "detail"))
    else:
        text += "a random holdout may flatter"
        record.append(Decision("runs", None, text, "--cv 5 also scores runs of them", "warning"))
    return settings.validated
