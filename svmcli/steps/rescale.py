"""Steps that shift and scale each numeric column."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.control import Control
from svmcli.steps.columns import NUMBER, Columns
from svmcli.steps.statistics import extremes, mean_and_sd
from svmcli.steps.step import FeatureOrigin, Finding, Step


@dataclass(frozen=True, eq=False)
class Rescale(Step):
    """Each column becomes (x - centre) / scale."""

    takes = (NUMBER,)
    saved: ClassVar = {"centre": "centre", "scale": "scale"}

    centre: np.ndarray
    scale: np.ndarray

    def rescaled(self, data: Columns) -> np.ndarray:
        with np.errstate(over="ignore"):
            block = data.values(self.columns) - self.centre[:, None]
            block /= self.scale[:, None]
        return block

    def by_column(self) -> list[tuple[str, float, float]]:
        return list(zip(self.columns, self.centre.tolist(), self.scale.tolist(), strict=True))

    def tidy(self) -> list[Finding]:
        return [
            (name, what, value)
            for name, centre, scale in self.by_column()
            for what, value in (("centre", centre), ("scale", scale))
        ]

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        return {
            name: replace(old, centre=old.centre + centre * old.scale, scale=old.scale * scale)
            for name, centre, scale in self.by_column()
            for old in [origins[name]]
        }


class Normalize(Rescale):
    """Subtract the mean and divide by the n-1 standard deviation.

    A constant column is only centred.
    """

    name = "normalize"

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        centre, scale = np.hstack([mean_and_sd(piece) for piece in data.pieces(columns)])
        return cls(columns, np.nan_to_num(centre), np.where(scale > 0, scale, 1.0))

    def apply(self, data: Columns, control: Control) -> Columns:
        return data.with_numbers(self.columns, self.rescaled(data))


class Range(Rescale):
    """Map the training range to [0, 1], and clip new values to it."""

    name = "range"

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        low, high = extremes(data.values(columns))
        return cls(columns, np.nan_to_num(low), np.where(high > low, high - low, 1.0))

    def apply(self, data: Columns, control: Control) -> Columns:
        block = self.rescaled(data)
        return data.with_numbers(self.columns, np.clip(block, 0, 1, out=block))
