"""The steps that turn numbers into categories, and ordered categories into numbers."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.errors import SvmError
from svmcli.runtime.control import Control
from svmcli.steps.engine.category import Category
from svmcli.steps.engine.columns import CATEGORY, NUMBER, SPARSE, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import FeatureOrigin, Step, TidyRow
from svmcli.steps.relabel import unseen_notes


class Categorical(Step):
    """Treat numbers as categories, with a level for each value."""

    name = "categorical"
    takes = (NUMBER, SPARSE, CATEGORY)

    def apply(self, data: Columns, control: Control) -> Columns:
        numbers = [name for name in self.columns if name not in data.categories]
        labels = map(Category.from_numbers, data.values(numbers))
        return data.with_categories(dict(zip(numbers, labels, strict=True)))

    def tidy(self) -> list[TidyRow]:
        return [(name, "kind", CATEGORY) for name in self.columns]

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        return {name: FeatureOrigin(origins[name].columns) for name in self.columns}


@dataclass(frozen=True, eq=False)
class Ordinal(Step):
    """Replace levels that have an order by the numbers 1, 2, 3, ...

    A level that is not listed is an error in training, and a gap later.
    """

    name = "ordinal"
    takes = (CATEGORY,)
    settings: ClassVar = {"levels": Setting(list, None, "The levels, from lowest to highest")}

    levels: list[str]

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        levels = settings.levels
        if not levels or len(set(levels)) < len(levels):
            raise SvmError("levels must list each level once", cure="write levels: [low, high]")
        for name in columns:
            column = data.categories[name]
            for row in np.flatnonzero(column.codes_in(levels) == len(levels))[:1]:
                what = f"{column.texts()[row]} is not among its levels"
                raise SvmError(what, data.place(row, name), "add it, or choose other columns")
        return cls(columns, levels)

    def apply(self, data: Columns, control: Control) -> Columns:
        scores = np.array([*range(1, len(self.levels) + 1), np.nan, np.nan])
        block = []
        notes = []
        for name in self.columns:
            block.append(scores[data.categories[name].codes_in(self.levels)])
            notes += unseen_notes(data, name, self.levels, "it counts as missing")
        return data.without(self.columns).with_numbers(self.columns, np.array(block)).noting(notes)

    def known_levels(self, column: str) -> list[str]:
        return self.levels if column in self.columns else []

    def tidy(self) -> list[TidyRow]:
        scored = list(enumerate(self.levels, 1))
        return [(name, level, score) for name in self.columns for score, level in scored]
