"""Steps that give some of a category's values another level."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from svmcli.errors import listed
from svmcli.files.selectors import fold
from svmcli.runtime.control import Control
from svmcli.steps.engine.category import Category
from svmcli.steps.engine.columns import CATEGORY, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import Step, TidyRow


@dataclass(frozen=True, eq=False)
class Unknown(Step):
    """Give missing categories a level of their own."""

    name = "unknown"
    takes = (CATEGORY,)
    settings: ClassVar = {"level": Setting(str, "unknown", "The level for missing values")}

    level: str

    def apply(self, data: Columns, control: Control) -> Columns:
        return with_gaps_named(data, dict.fromkeys(self.columns, self.level))

    def tidy(self) -> list[TidyRow]:
        return [(name, "fill", self.level) for name in self.columns]


@dataclass(frozen=True, eq=False)
class Pool(Step):
    """A step that turns every level of a column that is not in its `kept` list into `level`.

    seen: for each column, all its levels in training.
    """

    takes = (CATEGORY,)

    level: str
    kept: list[list[str]]
    seen: list[list[str]]

    def apply(self, data: Columns, control: Control) -> Columns:
        pooled = {}
        notes = []
        for name, kept, seen in zip(self.columns, self.kept, self.seen, strict=True):
            notes += unseen_notes(data, name, seen, f"counted as {self.level}")
            pooled[name] = self._pooled(data.categories[name], set(kept))
        return data.with_categories(pooled).noting(notes)

    def known_levels(self, column: str) -> list[str]:
        return self.seen[self.columns.index(column)] if column in self.columns else []

    def _pooled(self, column: Category, kept: set[str]) -> Category:
        return column.renamed(lambda text: text if text in kept else self.level)

    def tidy(self) -> list[TidyRow]:
        return [
            (name, "kept" if text in stays else f"pooled as {self.level}", text)
            for name, stays, seen in zip(self.columns, map(set, self.kept), self.seen, strict=True)
            for text in seen
        ]


class Novel(Pool):
    """Give levels that training did not have one common level."""

    name = "novel"
    settings: ClassVar = {"level": Setting(str, "new", "The level for unseen values")}

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        seen = [list(data.categories[name].seen()) for name in columns]
        return cls(columns, settings.level, seen, seen)


class Other(Pool):
    """Pool rare levels into one; where any was pooled, unseen levels join them."""

    name = "other"
    settings: ClassVar = {
        "threshold": Setting(float, 0.05, "Pool levels under this share of the rows", 0, 1),
        "level": Setting(str, "other", "The level for the pooled values"),
    }

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        step = cls([], settings.level, [], [])
        for name in columns:
            seen = data.categories[name].seen()
            total = sum(seen.values())
            kept = [text for text, count in seen.items() if count / total >= settings.threshold]
            if len(kept) < len(seen):
                step.columns.append(name)
                step.kept.append(kept)
                step.seen.append(list(seen))
        return step


def with_gaps_named(data: Columns, fills: Mapping[str, str | None]) -> Columns:
    """Return the columns with each named category's gaps set to its level in `fills`."""
    names = [name for name in fills if (data.categories[name].codes < 0).any()]
    filled = {name: data.categories[name].renamed(str, fills[name]) for name in names}
    return data.with_categories(filled)


def unseen_notes(data: Columns, name: str, seen: Collection[str], outcome: str) -> list[str]:
    """Return a note on the column's levels that are not in `seen` if it has any."""
    column = data.categories[name]
    known = set(seen)
    if known.issuperset(column.levels.texts):
        return []
    found = column.take(data.usable).seen()
    new = {text: count for text, count in found.items() if text not in known}
    if not new:
        return []
    hints = {fold(text): f"; training had {text}" for text in seen}
    counted = []
    for text in sorted(new, key=new.__getitem__, reverse=True):
        noun = "row" if new[text] == 1 else "rows"
        counted.append(f"{text} ({new[text]} {noun}{hints.get(fold(text), '')})")
    return [f"column {name}: not seen in training, so {outcome}: {listed(counted)}"]
