"""A table made ready for training: roles, target codes, weights, hashes, holdout and folds."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svmcli.errors import SvmError, listed
from svmcli.files.table import Table
from svmcli.resampling import Design, Folds, make_folds, make_holdout
from svmcli.steps import Columns
from svmcli.workflow.data.hashing import row_hashes
from svmcli.workflow.data.roles import Roles, find_predictors, find_target, reading_hints
from svmcli.workflow.data.sources import Source, open_table
from svmcli.workflow.data.targets import Target, find_task, require_room_to_decide
from svmcli.workflow.notes import counted, log_info
from svmcli.workflow.settings.config import Config
from svmcli.workflow.settings.declared import Settings


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows that have a target and some weight. It can be pickled, and shared between threads.

    table: the whole source, in which `rows` (n,) are this dataset's positions.
    columns: the predictors of those rows.
    y: (n,) class codes, or numbers in the target's units; zeros in novelty detection.
    """

    table: Table
    roles: Roles
    target: Target
    rows: np.ndarray
    columns: Columns
    y: np.ndarray
    weights: np.ndarray | None
    hashes: np.ndarray
    design: Design

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> "Dataset":
        """The rows at these positions."""
        return replace(
            self,
            rows=self.rows[rows],
            columns=self.columns.take(rows),
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            hashes=self.hashes[rows],
            design=self.design.take(rows),
        )

    def folds(self, settings: Settings) -> Folds:
        """The folds that the settings ask for; their notes are the caller's to tell."""
        folds = make_folds(self.design, settings.cv or 2, settings.repeats, settings.seed)
        if self.roles.fold_column and settings.cv not in (None, folds.count):
            what = f"the column {self.roles.fold_column} gives {folds.count} folds"
            raise SvmError(f"{what}, not {settings.cv}", "--cv", "leave it out")
        return folds


class Parts(NamedTuple):
    """The rows of a fit or a search, and the config with the target and the task filled in."""

    config: Config
    everything: Dataset
    training: Dataset
    holdout: Dataset | None


def prepare(data: Source | None, config: Config) -> Parts:
    """Read `data` (by default the config's), infer what is not given, and set the holdout aside."""
    settings = config.settings
    table = open_table(settings.data if data is None else data, settings, reading_hints(settings))
    log_info(*table.notes)
    dataset = make_dataset(table, settings)
    if not dataset.roles.predictors:
        ids = listed(dataset.roles.id)
        raise SvmError(
            "no predictors are left" + (f" beside the identifiers ({ids})" if ids else ""),
            table.source,
            "name free text with --text, molecules with --smiles, or others with --features",
        )
    config = config.resolved(target=dataset.target.name, task=dataset.target.task)
    scored = 1 if settings.calibrated else settings.holdout or 0
    require_room_to_decide(dataset.target, int(scored * len(dataset)))
    if settings.holdout is None:
        return Parts(config, dataset, dataset, None)
    training, held, notes = make_holdout(dataset.design, settings.holdout, settings.seed)
    log_info(f"holdout: {len(held)} of {counted(len(dataset))} (--seed draws others)", *notes)
    return Parts(config, dataset, dataset.take(training), dataset.take(held))


def make_dataset(table: Table, settings: Settings) -> Dataset:
    if not len(table):
        raise SvmError("there are no rows", table.source, "add data below the header")
    roles = find_target(table, settings)
    rows = rows_with_target(table, roles.target)
    weights = _row_weights(table, rows, roles.weights) if roles.weights else None
    if weights is not None and not weights.all():
        log_info(f"left out for a weight of 0: {counted(int((weights == 0).sum()))}")
        rows = rows[weights > 0]
        weights = weights[weights > 0]
    kept = table if len(rows) == len(table) else table.take(rows)
    target, y = find_task(kept, roles, settings).read(kept)
    roles = find_predictors(table, roles, settings)
    columns = Columns.of(kept.select(roles.predictors))
    hashes = row_hashes(columns, target, y)
    design = _design(kept, roles, target, y, hashes)
    return Dataset(table, roles, target, rows, columns, y, weights, hashes, design)


def rows_with_target(table: Table, name: str | None) -> np.ndarray:
    if name is None:
        return np.arange(len(table))
    rows = np.flatnonzero(table.column(name).notna().to_numpy())
    if not len(rows):
        raise SvmError("no row has a target", table.where(column=name))
    if len(rows) < len(table):
        log_info(f"left out for having no {name}: {counted(len(table) - len(rows))}")
    return rows


def _row_weights(table: Table, rows: np.ndarray, name: str) -> np.ndarray:
    column = table.column(name)
    if column.dtype.kind != "f":
        raise SvmError("weights must be numbers", table.where(column=name), "name another column")
    weights = column.to_numpy()[rows]
    if len(bad := np.flatnonzero(~(weights >= 0))):
        cure = "give every row a weight of 0 or more"
        raise SvmError("the weight is missing or negative", table.where(rows[bad[0]], name), cure)
    if not weights.any():
        raise SvmError(
            "every weight is 0", table.where(column=name), "no rows are left to train on"
        )
    return weights


def _design(
    table: Table, roles: Roles, target: Target, y: np.ndarray, hashes: np.ndarray
) -> Design:
    def values(name: str | None) -> np.ndarray | None:
        if name is None:
            return None
        column = table.column(name)
        if column.dtype.kind != "O":
            return column.to_numpy()
        return np.where(column.array.codes < 0, np.nan, column.array.codes)

    if roles.time and table.column(roles.time).dtype.kind == "O":
        cure = "name a column of dates or numbers"
        raise SvmError("text gives no order in time", table.where(column=roles.time), cure)
    strata = values(roles.strata) if roles.strata else y if target.task == "regression" else None
    if roles.strata and (column := table.column(roles.strata)).dtype.kind != "f":
        strata = column.factorize(sort=True)[0]
    classes = y if target.task == "classification" else None
    splitters = (values(name) for name in (roles.group, roles.time, roles.fold_column))
    return Design(len(y), classes, target.labels, strata, hashes, *splitters)
