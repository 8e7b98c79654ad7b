"""The logarithm step, and the base class that it shares with the power transformations."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.errors import SvmError, listed
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import NUMBER, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import FeatureOrigin, Step, TidyRow


class NonlinearStep(Step):
    """A step that passes each numeric column through a function that is not a straight line."""

    takes = (NUMBER,)

    def logarithms(self, data: Columns, offset: float = 0.0) -> tuple[np.ndarray, list[str]]:
        """Return log(x + offset) of the columns, with a gap and a note where there is none."""
        block = data.values(self.columns) + offset
        outside = block <= 0
        block[outside] = np.nan
        names = [self.columns[place] for place in np.flatnonzero(outside.any(axis=1))]
        note = f"values too small for the step {self.name} count as missing: {outside.sum()}"
        return np.log(block, out=block), [f"{note} (in {listed(names)})"] if names else []

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        return {name: FeatureOrigin(origins[name].columns) for name in self.columns}


@dataclass(frozen=True, eq=False)
class Log(NonlinearStep):
    """Take the logarithm; a value that has none is an error in training and a gap later."""

    name = "log"
    settings: ClassVar = {
        "base": Setting(float, math.e, "The base of the logarithm", 1.001),
        "offset": Setting(float, 0.0, "Added before the logarithm is taken"),
    }
    saved: ClassVar = {"base": "base", "offset": "offset"}

    base: float
    offset: float

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        block = data.values(columns)
        outside = block + settings.offset <= 0
        if outside.any():
            column, row = np.unravel_index(outside.argmax(), outside.shape)
            raise SvmError(
                f"{block[column, row] + settings.offset:g} has no logarithm",
                data.place(int(row), columns[column]),
                "give the step a larger offset or other columns, or use yeo_johnson",
            )
        return super().learn(data, columns, control, settings)

    def apply(self, data: Columns, control: Control) -> Columns:
        block, notes = self.logarithms(data, self.offset)
        block /= math.log(self.base)
        return data.with_numbers(self.columns, block).noting(notes)

    def tidy(self) -> list[TidyRow]:
        return [(name, key, getattr(self, key)) for name in self.columns for key in self.settings]
