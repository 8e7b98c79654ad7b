"""Steps that fill each column's gaps with one value."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from svmcli.errors import listed
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import CATEGORY, NUMBER, Columns
from svmcli.steps.engine.statistics import mean_and_sd, medians
from svmcli.steps.engine.step import Step, TidyRow
from svmcli.steps.relabel import with_gaps_named

# An empty column gets a note from this many rows. In fewer, it may well be empty by chance.
_MIN_NOTED_ROWS = 10


@dataclass(frozen=True, eq=False)
class ImputeNumber(Step):
    """A step that fills each number's gaps with one value.

    fills: (columns,), NaN for a column that had no value in training.
    """

    takes = (NUMBER,)

    fills: np.ndarray

    def apply(self, data: Columns, control: Control) -> Columns:
        block = data.values(self.columns)
        gaps = np.isnan(block)
        if not gaps.any():
            return data
        filled = data.with_numbers(self.columns, np.where(gaps, self.fills[:, None], block))
        is_empty = gaps.all(axis=1) & ~np.isnan(self.fills)
        empty = [self.columns[place] for place in np.flatnonzero(is_empty)]
        if empty and len(data) >= _MIN_NOTED_ROWS:
            return filled.noting([f"empty in every row, and filled from training: {listed(empty)}"])
        return filled

    def tidy(self) -> list[TidyRow]:
        return self.rows_by_column({"fill": self.fills})


class ImputeMedian(ImputeNumber):
    """Fill missing numbers with the training median."""

    name = "impute_median"

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        return cls(columns, medians(data.values(columns)))


class ImputeMean(ImputeNumber):
    """Fill missing numbers with the training mean."""

    name = "impute_mean"

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        return cls(columns, mean_and_sd(data.values(columns))[0])


@dataclass(frozen=True, eq=False)
class ImputeMode(Step):
    """Fill missing categories with the commonest level; on a tie, the first in sorted order."""

    name = "impute_mode"
    takes = (CATEGORY,)

    fills: list[str | None]

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        counts = [data.categories[name].seen() for name in columns]
        return cls(columns, [max(seen, key=seen.__getitem__, default=None) for seen in counts])

    def apply(self, data: Columns, control: Control) -> Columns:
        return with_gaps_named(data, dict(zip(self.columns, self.fills, strict=True)))

    def tidy(self) -> list[TidyRow]:
        return self.rows_by_column({"fill": self.fills})
