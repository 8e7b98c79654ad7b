"""Steps that act on whether a value is missing, rather than fill it in."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import CATEGORY, DATE, NUMBER, SPARSE, TEXT, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import Expansion, Step, TidyRow


class DropMissing(Step):
    """Leave rows with a gap out of training, and give them an empty prediction."""

    name = "drop_missing"
    takes = (NUMBER, SPARSE, CATEGORY, TEXT, DATE)

    def apply(self, data: Columns, control: Control) -> Columns:
        gaps = data.usable & ~data.complete(self.columns)
        if not gaps.any():
            return data
        note = f"rows with a missing value, left out by drop_missing: {gaps.sum()}"
        return data.noting([note], gaps)

    def tidy(self) -> list[TidyRow]:
        return [(name, "gaps", "the row is left out") for name in self.columns]


@dataclass(frozen=True, eq=False)
class IndicateMissing(Expansion):
    """Add a 0/1 indicator named `column_missing` for each number that has gaps in training.

    Of columns whose gaps lie in the same rows, only the first gets one.
    """

    name = "indicate_missing"
    takes = (NUMBER, DATE)
    settings: ClassVar = {
        "min_rows": Setting(int, 5, "Only for columns with a gap in at least this many rows", 1)
    }

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        gaps = np.isnan(data.values(columns))
        first_with_pattern: dict[bytes, str] = {}
        for place in np.flatnonzero(gaps.any(axis=1)):
            if settings.min_rows <= np.count_nonzero(gaps[place]) < len(data):
                first_with_pattern.setdefault(np.packbits(gaps[place]).tobytes(), columns[place])
        names = list(first_with_pattern.values())
        return cls(names, cls.output_names(data, names, [["missing"]] * len(names)))

    def apply(self, data: Columns, control: Control) -> Columns:
        indicators = np.isnan(data.values(self.columns)).astype(float)
        return data.with_numbers(self.all_outputs(), indicators)

    def scaled_outputs(self) -> list[str]:
        return self.all_outputs()
