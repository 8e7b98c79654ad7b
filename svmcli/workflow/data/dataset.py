"""A table made ready for training: roles, target codes, weights, hashes, holdout and folds."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed
from svmcli.files.cells.text_cells import spell
from svmcli.files.selectors import clean_names
from svmcli.files.table import Table
from svmcli.resampling import Design, Folds, make_folds, make_holdout
from svmcli.steps import Columns, target_markers
from svmcli.workflow.data import grouping
from svmcli.workflow.data.hashing import KnownRows, row_hashes
from svmcli.workflow.data.identifiers import identifiers
from svmcli.workflow.data.roles import (
    Roles,
    chosen_predictors,
    find_predictors,
    find_target,
    group_word,
    reading_hints,
    without_predictor,
)
from svmcli.workflow.data.series import find_sequence
from svmcli.workflow.data.sources import Source, open_table
from svmcli.workflow.data.targets import LabelType, Target, find_task
from svmcli.workflow.notes import counted, log_info
from svmcli.workflow.settings.config import Config
from svmcli.workflow.settings.declared import Settings


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target and some weight. Threads and processes can share it.

    table: the whole source, in which `rows` (n,) are this dataset's positions.
    columns: the predictors of those rows.
    y: (n,) class codes, or numbers in the target's units. In novelty detection it is 1 for a
        labelled outlier, and else 0.
    design: what splits of these rows must respect.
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
        """Return the rows at these positions."""
        return replace(
            self,
            rows=self.rows[rows],
            columns=self.columns.take(rows),
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            hashes=self.hashes[rows],
            design=self.design.take(rows),
        )

    @property
    def groups(self) -> np.ndarray | None:
        """A code for each set of rows that are not independent, or None if all rows are."""
        return self.design.group_codes()

    def known_rows(self) -> KnownRows:
        """Return the hashes by which a model recognises these rows later."""
        return KnownRows.of(self.columns, self.target, self.y, self.design.chance_repeats)

    def folds(self, settings: Settings) -> Folds:
        """Return the folds that the settings ask for. The caller logs their notes."""
        inferred = self.roles.group is not None and settings.group is None
        count = settings.cv or 2
        folds = make_folds(self.design, count, settings.repeats, settings.seed, or_fewer=inferred)
        if self.roles.fold_column and settings.cv not in (None, folds.count):
            what = f"the column {self.roles.fold_column} gives {folds.count} folds"
            raise SvmError(f"{what}, not {settings.cv}", "--cv", "leave it out")
        if settings.holdout is None:
            return folds
        return replace(folds, notes=[note for note in folds.notes if note not in folds.unit_notes])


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
    if isinstance(data, pd.DataFrame) and dataset.target.task == "classification":
        dataset = _with_label_type(dataset, data)
    config = config.resolved(target=dataset.target.name, task=dataset.target.task)
    if settings.holdout is None:
        return Parts(config, dataset, dataset, None)
    training, held, notes = make_holdout(dataset.design, settings.holdout, settings.seed)
    log_info(f"holdout: {len(held)} of {counted(len(dataset))} (--seed draws others)", *notes)
    return Parts(config, dataset, dataset.take(training), dataset.take(held))


def _with_label_type(dataset: Dataset, frame: pd.DataFrame) -> Dataset:
    """Record the type that the labels have in the frame from which the dataset was read."""
    names = clean_names(frame.columns, (), dataset.table.source)
    if dataset.target.name not in names:
        return dataset
    first_of_class = np.unique(dataset.y, return_index=True)[1]
    examples = frame.iloc[dataset.rows[first_of_class], names.index(dataset.target.name)]
    return replace(dataset, target=replace(dataset.target, label_type=LabelType.of(examples)))


def make_dataset(table: Table, settings: Settings) -> Dataset:
    """Give the columns their roles, and find the target and the rows that belong together."""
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
    markers = []
    if target.task == "regression" and target.name in table.frame and not settings.classic_recipe:
        markers = target_markers(y)
    if markers:
        table = _with_markers_missing(table, str(target.name), markers)
        is_known = ~np.isin(y, markers)
        rows = rows[is_known]
        y = y[is_known]
        weights = None if weights is None else weights[is_known]
        kept = table.take(rows)
    given_split = roles.time or roles.fold_column or settings.group
    if not given_split and target.name is not None:
        roles = _with_inferred_group(kept, roles, settings, target, y)
    roles = find_predictors(table, roles, settings)
    columns = Columns.of(kept.select(roles.predictors))
    hashes = row_hashes(columns, target, y)
    design = replace(
        _given_design(kept, roles, settings, target, y),
        hashes=hashes,
        chance_repeats=grouping.repeat_by_chance(columns, roles, target, y, hashes),
        split_copies=group_word(table, settings) == "rows",
    )
    if not given_split and roles.group is None:
        design = replace(design, sequence=find_sequence(columns, target, y, hashes))
        roles = replace(roles, stretches=design.sequence is not None)
    elif not given_split and design.groups is not None and design.keeps_copies_together:
        design = replace(design, groups=grouping.joined_by_copies(design.groups, hashes))
    return Dataset(table, roles, target, rows, columns, y, weights, hashes, design)


def _with_markers_missing(table: Table, name: str, markers: list[float]) -> Table:
    """Make these values of the target missing, here and in any data that the model reads later.

    One such value would otherwise outweigh every real error in a score, and so decide a search.
    """
    column = table.frame[name]
    is_marker = column.isin(markers)
    texts = [spell(marker) for marker in markers]
    log_info(
        f"left out, as {name} holds the marker {listed(texts)}: {counted(int(is_marker.sum()))} "
        "(--recipe classic keeps them)"
    )
    frame = table.frame.copy(deep=False)
    frame[name] = column.mask(is_marker)
    format = table.formats.get(name, {"kind": "number"})
    format = {**format, "na": [*format.get("na", ()), *texts]}
    return replace(table, frame=frame, formats={**table.formats, name: format})


def _with_inferred_group(
    table: Table, roles: Roles, settings: Settings, target: Target, y: np.ndarray
) -> Roles:
    """Make a person's identifier the group, if that person's rows share the target."""
    taken = (roles.target, roles.weights, roles.strata)
    names = [name for name in table.frame if name not in taken]
    name = grouping.find_group_column(table, roles, names, target, y)
    if name is None or roles.predictors == [name]:
        return roles
    log_info(
        f"group: {name}, as its rows share the target; they stay on one side of every split "
        "(--group none overrules it)"
    )
    if name in chosen_predictors(table, roles, settings):
        return replace(roles, group=name)
    ids = [*roles.id, name] if identifiers(table, [name]) else roles.id
    return replace(without_predictor(roles, name), group=name, id=ids)


def rows_with_target(table: Table, name: str | None) -> np.ndarray:
    """Return the positions of the rows that have a target, and note how many do not."""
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
    bad = np.flatnonzero(~(weights >= 0))
    if len(bad):
        cure = "give every row a weight of 0 or more"
        raise SvmError("the weight is missing or negative", table.where(rows[bad[0]], name), cure)
    if not weights.any():
        raise SvmError(
            "every weight is 0", table.where(column=name), "no rows are left to train on"
        )
    return weights


def _given_design(
    table: Table, roles: Roles, settings: Settings, target: Target, y: np.ndarray
) -> Design:
    """Return the design that the target and the resampling options give."""
    if roles.time and table.column(roles.time).dtype.kind == "O":
        cure = "name a column of dates or numbers"
        raise SvmError("text gives no order in time", table.where(column=roles.time), cure)
    strata = y if target.task == "regression" else None
    if roles.strata:
        column = table.column(roles.strata)
        strata = column.to_numpy() if column.dtype.kind == "f" else column.factorize(sort=True)[0]
    if roles.scaffolds or settings.group is None:
        groups = grouping.groups_in(table, roles)
    else:
        groups = _sortable(table, roles.group)  # keeps the empty cells, for Design to refuse
    return Design(
        len(y),
        classes=y if target.scored_as == "classification" else None,
        labels=target.labels,
        strata=strata,
        groups=groups,
        times=_sortable(table, roles.time),
        folds=_sortable(table, roles.fold_column),
    )


def _sortable(table: Table, name: str | None) -> np.ndarray | None:
    """Return a column's values, with text as numbers in the same order."""
    if name is None:
        return None
    column = table.column(name)
    if column.dtype.kind != "O":
        return column.to_numpy()
    return np.where(column.array.codes < 0, np.nan, column.array.codes)
