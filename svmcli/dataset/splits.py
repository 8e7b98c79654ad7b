"""Rules about splitting: which rows are copies or belong together, and whether time orders them.

They read the whole file and not only the predictors, so that the same file, target and seed give
the same split whichever columns a model uses.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from svmcli.dataset.autocorrelation import target_follows
from svmcli.dataset.dataset import Dataset
from svmcli.dataset.decisions import Decision, Level
from svmcli.dataset.grouping import groups_in, repeat_by_chance
from svmcli.dataset.hashing import row_hashes
from svmcli.dataset.identifiers import DISTINCT_TEXT, identifiers, is_free_text, names_people
from svmcli.dataset.roles import Roles, keyword_of
from svmcli.dataset.sources import reading_options
from svmcli.dataset.targets import Target
from svmcli.errors import SvmError
from svmcli.files.formats.frames import frame_table
from svmcli.files.options import Hints
from svmcli.files.table import Table
from svmcli.resampling import Design
from svmcli.settings.declared import Settings
from svmcli.steps import Columns

# A column needs this many values, and this many for each class, to give usable groups.
MIN_GROUPS = 6
MIN_GROUPS_PER_CLASS = 3
# Forward folds need this many distinct dates, and two classes in this earliest share of the rows.
MIN_DATES = 12
EARLIEST_SHARE = 0.08
# From this share of the rows, copies that only unused columns tell apart put a score in doubt.
MIN_HIDDEN_COPY_SHARE = 0.25


def retyped(table: Table, names: list[str], settings: Settings) -> Table:
    """Return the table with these columns typed by their cells, though they were read as text."""
    if not names:
        return table
    frame = table.frame.copy(deep=False)
    for name in names:
        cells = frame[name].array
        if not isinstance(cells, pd.Categorical):
            continue
        try:
            frame[name] = np.append(cells.categories.astype(float), np.nan)[cells.codes]
        except ValueError:
            column = pd.DataFrame({"cells": table.written(name).astype(object)})
            try:
                frame[name] = frame_table(column, reading_options(settings), Hints()).frame["cells"]
            except SvmError:  # such as a word among numbers, which does not matter in this column
                continue
    return replace(table, dense=frame)


def find_group(table: Table, roles: Roles, target: Target) -> str | None:
    """Return the column that names people, or that --id names, if its values repeat.

    A column that is nearly all distinct names rows, and its few repeats are often chance.
    Of several such columns, the one with the fewest values keeps the most rows together.
    """
    enough = max(MIN_GROUPS, MIN_GROUPS_PER_CLASS * len(target.labels))
    taken = (roles.target, roles.weights, roles.strata)
    given = [name for name in roles.id if table.column(name).dtype.kind != "M"]
    counts = {
        name: table.frame[name].nunique()
        for name in table.frame
        if name not in taken and (name in given or names_people(table, name))
    }
    repeating = [
        name
        for name, count in counts.items()
        if enough <= count <= DISTINCT_TEXT * table.frame[name].count()
    ]
    return min(repeating, key=counts.__getitem__, default=None)


def find_time(
    table: Table, target: Target, y: np.ndarray, settings: Settings, record: list[Decision]
) -> str | None:
    """Return the first column of dates along which the target is autocorrelated, if any."""
    has_classes = target.task == "classification"
    # Rows of one date are shuffled, since their order in the file says nothing about time.
    shuffled = np.random.default_rng(0).permutation(len(y))
    for name, kind in zip(table.frame, table.kinds, strict=False):
        if kind != "date" or table.formats.get(name, {}).get("clock"):
            continue
        dates = table.frame[name].to_numpy()
        order = shuffled[np.argsort(dates[shuffled], kind="stable")]
        order = order[~np.isnat(dates[order])]
        if not target_follows(order, y, has_classes):
            continue
        earliest = y[order[: int(EARLIEST_SHARE * len(order)) + 1]]
        can_go_forward = (
            settings.repeats == 1
            and settings.cv != "loo"
            and table.frame[name].nunique() >= MIN_DATES
            and not (has_classes and (earliest == earliest[0]).all())
        )
        text = f"{target.name} changes with {name}"
        if can_go_forward:
            text = f"time: {name}, as {text}; models are tested on later rows"
            record.append(Decision("time", name, text, "--time none splits at random", "warning"))
            return name
        text += ", so scores from random splits may not hold for later rows"
        record.append(Decision("time", name, text, "--time none accepts that", "warning"))
    return None


def make_design(
    dataset: Dataset, whole: Table, settings: Settings, record: list[Decision]
) -> Design:
    """Return what splits of the dataset's rows must respect.

    whole: those rows with every column of the file, each typed by its cells alone.
    """
    roles = dataset.roles
    target = dataset.target
    content = _content(whole, roles)
    hashes = dataset.hashes
    by_chance = dataset.chance_repeats
    if content != roles.predictors or roles.categorical:
        columns = Columns.of(whole.select(content))
        hashes = row_hashes(columns, target, dataset.y)
        by_chance = repeat_by_chance(columns, roles, target, dataset.y, hashes)
    design = replace(
        design_of_roles(whole, roles, target, dataset.y, settings),
        hashes=hashes,
        chance_repeats=by_chance,
        split_copies=keyword_of("group", whole, settings) == "rows",
    )
    if design.is_random and not design.split_copies:
        is_split = settings.validated or settings.holdout is not None
        record.extend(_copy_decisions(dataset, design, "warning" if is_split else "detail"))
    return design


def _copy_decisions(dataset: Dataset, design: Design, level: Level) -> Iterator[Decision]:
    """Say what a random split does with rows that are equal, in the file or in the predictors."""
    distinct = len(pd.unique(design.hashes))
    repeats = len(dataset) - distinct
    text = f"{repeats} of {len(dataset)} rows {'repeats' if repeats == 1 else 'repeat'} another; "
    if design.chance_repeats:
        text += "so few distinct rows are possible that new data would repeat them too, "
        text += "and they are split like any others"
        yield Decision("copies", None, text, "--group keeps rows together", level)
    elif repeats:
        text += "identical rows stay on one side of every split"
        yield Decision("copies", None, text, "--group rows splits them", level)
    hidden = distinct - len(pd.unique(dataset.hashes))
    if hidden > MIN_HIDDEN_COPY_SHARE * len(dataset) and not dataset.chance_repeats:
        text = f"{hidden} rows repeat another in all but unused columns, so scores may flatter"
        overrule = "name those columns with --id to keep such rows together"
        yield Decision("hidden copies", None, text, overrule, level)


def _content(whole: Table, roles: Roles) -> list[str]:
    """Return the columns in which copies agree: all but the target, group and identifiers.

    Derived columns are left out too, so that adding one changes no split.
    """
    predictors = set(roles.predictors)
    unused = [name for name in whole.frame if name not in predictors]
    ids = {*roles.id, *identifiers(whole, unused)}
    left_out = {
        roles.target,
        roles.group,
        *roles.derived,
        *(name for name in ids if not is_free_text(whole.column(name))),
    }
    return [name for name in whole.names if name not in left_out]


def design_of_roles(
    table: Table, roles: Roles, target: Target, y: np.ndarray, settings: Settings
) -> Design:
    """Return the classes, strata, groups, times and folds that the roles give to these rows."""
    strata = y if target.task == "regression" else None
    if roles.strata:
        column = table.column(roles.strata)
        strata = column.to_numpy() if column.dtype.kind == "f" else column.factorize(sort=True)[0]
    # Design refuses a gap in a column that the user named. An inferred column may have some.
    if roles.scaffolds or settings.group is None:
        groups = groups_in(table, roles)
    else:
        groups = _sortable(table, roles.group)
    times = _sortable(table, roles.time)
    if roles.time and table.column(roles.time).dtype.kind == "O":
        cure = "name a column of dates or numbers"
        raise SvmError("text gives no order in time", table.where(column=roles.time), cure)
    if times is not None and settings.time is None:
        times = np.where(pd.isna(times), np.nanmin(times), times)
    return Design(
        len(y),
        classes=y if target.scored_as == "classification" else None,
        labels=target.labels,
        strata=strata,
        groups=groups,
        times=times,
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
