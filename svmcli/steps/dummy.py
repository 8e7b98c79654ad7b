"""The step that gives each level of a category an indicator."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.control import Control
from svmcli.runtime.host import require_memory
from svmcli.runtime.log import Detail
from svmcli.steps.engine.columns import CATEGORY, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import Expansion, TidyRow
from svmcli.steps.relabel import unseen_notes

# Each indicator is a dense column, so their number bounds the time and memory of a fit.
DEFAULT_MAX_LEVELS = 100


@dataclass(frozen=True, eq=False)
class Dummy(Expansion):
    """Replace a category by 0/1 indicators named `column_level`.

    An unseen level sets no indicator, and a gap leaves a gap in all of them.

    levels: for each column, its levels in training.
    slots: for each of those, which of the column's `outputs` it sets, or -1 for none.
    """

    name = "dummy"
    takes = (CATEGORY,)
    settings: ClassVar = {
        "one_hot": Setting(bool, False, "Give the first level an indicator too"),
        "max_levels": Setting(
            int,
            DEFAULT_MAX_LEVELS,
            "With more levels than this, the rarest share the indicator `other`",
            2,
        ),
    }

    levels: list[list[str]]
    slots: list[list[int]]

    def __post_init__(self) -> None:
        """Raise ValueError for a damaged model, whose levels and indicators disagree."""
        for _, outputs, levels, slots in self._by_column():
            for level, slot in zip(levels, slots, strict=True):
                if not isinstance(level, str) or slot not in range(-1, len(outputs)):
                    raise ValueError("a level and its indicator do not match")

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        counts = [data.categories[name].seen() for name in columns]
        plans = [_indicators(seen, settings.max_levels, settings.one_hot) for seen in counts]
        outputs = cls.output_names(data, columns, [labels for labels, _ in plans])
        return cls(columns, outputs, [list(seen) for seen in counts], [slots for _, slots in plans])

    def apply(self, data: Columns, control: Control) -> Columns:
        names = self.all_outputs()
        require_memory(
            2 * 8 * len(names) * len(data),  # the block, and the matrix that is made from it
            f"making {len(names):,} indicators for {len(data):,} rows",
            "leave columns out with --ignore, or lower max_levels of the step dummy",
        )
        block = np.zeros((len(names), len(data)))
        start = 0
        notes = []
        for name, outputs, levels, slots in self._by_column():
            column = data.categories[name]
            own = block[start : start + len(outputs)]
            slot = np.array([*slots, -1, -1])[column.codes_in(levels)]
            rows = np.flatnonzero(slot >= 0)
            own[slot[rows], rows] = 1
            own[:, np.flatnonzero(column.codes < 0)] = np.nan
            notes += unseen_notes(data, name, levels, "no indicator is set")
            start += len(outputs)
        return data.without(self.columns).with_numbers(names, block).noting(notes)

    def _by_column(self) -> list[tuple[str, list[str], list[str], list[int]]]:
        return list(zip(self.columns, self.outputs, self.levels, self.slots, strict=True))

    def known_levels(self, column: str) -> list[str]:
        return self.levels[self.columns.index(column)] if column in self.columns else []

    def tidy(self) -> list[TidyRow]:
        return [
            (name, f"sets {outputs[slot]}" if slot >= 0 else "sets no indicator", level)
            for name, outputs, levels, slots in self._by_column()
            for level, slot in zip(levels, slots, strict=True)
        ]

    def remarks(self) -> list[str]:
        notes: list[str] = []
        for name, outputs, _, slots in self._by_column():
            n_pooled = slots.count(len(outputs) - 1)
            if n_pooled > 1:
                text = (
                    f"column {name} has {len(slots)} levels, so the rarest {n_pooled} share the "
                    f"indicator {outputs[-1]}; max_levels of the step dummy changes that"
                )
                notes.append(Detail(text))
        return notes


def _indicators(
    seen: dict[str, int], max_levels: int, one_hot: bool
) -> tuple[list[str], list[int]]:
    """Return the labels of a column's indicators, and the one that each level sets."""
    labels = list(seen)
    pool = []
    if len(seen) > max_levels:
        commonest = sorted(seen, key=seen.__getitem__, reverse=True)[: max_levels - 1]
        labels = sorted(commonest)
        pool = ["other"]
    slot = {label: place for place, label in enumerate(labels)}
    first = 0 if one_hot else 1
    return (labels + pool)[first:], [slot.get(level, len(labels)) - first for level in seen]
