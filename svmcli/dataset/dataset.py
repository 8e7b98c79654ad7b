"""A table made ready for training: roles, target codes, weights, hashes, holdout and folds."""

from dataclasses import dataclass, replace

import numpy as np

from svmcli.dataset.decisions import Decision
from svmcli.dataset.hashing import KnownRows
from svmcli.dataset.roles import Roles
from svmcli.dataset.targets import Target
from svmcli.errors import SvmError
from svmcli.files.table import Table
from svmcli.resampling import Design, Folds, make_folds
from svmcli.runtime.log import counted
from svmcli.settings.declared import Settings
from svmcli.steps import Columns

# The share of the training rows, the latest, that give the level of a series for its baseline.
RECENT_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target and some weight. Threads and processes can share it.

    table: the whole source, in which `rows` (n,) are this dataset's positions.
    columns: the predictors of those rows.
    y: (n,) class codes, or numbers in the target's units. In novelty detection it is 1 for a
        labelled outlier, and else 0.
    hashes: (n,) of each row's predictors and target.
    chance_repeats: whether so few rows are possible that new data would repeat these.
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
    chance_repeats: bool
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

    def prior(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray | float:
        """Return what a baseline learns from these rows: the class sizes, the mean or the quantile.

        If time orders the rows, the mean or the quantile is that of the latest ones.
        """
        y = self.y[rows]
        if self.target.scored_as == "classification":
            return np.bincount(y, minlength=len(self.target.labels))
        if self.design.times is not None:
            times = self.design.times[rows]
            y = y[times >= np.sort(times)[int((1 - RECENT_SHARE) * len(times))]]
        quantile = self.target.quantile
        return float(y.mean() if quantile is None else np.quantile(y, quantile))

    def known_rows(self) -> KnownRows:
        """Return the hashes by which a model recognises these rows later."""
        return KnownRows.of(self.columns, self.target, self.y, self.chance_repeats)

    def folds(self, settings: Settings) -> Folds:
        """Return the folds that the settings ask for. The caller logs their notes."""
        # The user who asks for a number of folds has not counted on inferred groups or dates.
        inferred = bool(
            (self.roles.group and not settings.group) or (self.roles.time and not settings.time)
        )
        count = settings.cv or 2
        folds = make_folds(self.design, count, settings.repeats, settings.seed, or_fewer=inferred)
        if self.roles.fold_column and settings.cv not in (None, folds.count):
            what = f"the column {self.roles.fold_column} gives {folds.count} folds"
            raise SvmError(f"{what}, not {settings.cv}", "--cv", "leave it out")
        return folds


def rows_with_target(table: Table, name: str | None, record: list[Decision]) -> np.ndarray:
    """Return the positions of the rows that have a target, and record how many do not."""
    if name is None:
        return np.arange(len(table))
    rows = np.flatnonzero(table.column(name).notna().to_numpy())
    if not len(rows):
        raise SvmError("no row has a target", table.where(column=name))
    if len(rows) < len(table):
        text = f"left out for having no {name}: {counted(len(table) - len(rows))}"
        record.append(Decision("no target", name, text, level="warning"))
    return rows


def row_weights(table: Table, rows: np.ndarray, name: str) -> np.ndarray:
    """Return the weights of these rows, or refuse a column that holds no weights."""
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
