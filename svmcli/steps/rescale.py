"""Steps that shift and scale each numeric column."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from svmcli.control import Control
from svmcli.steps.columns import NUMBER, Columns
from svmcli.steps.step import Finding, Origin, Step


@dataclass(frozen=True, eq=False)
class Rescale(Step):
    """Each column becomes (x - centre) / scale."""

    takes = (NUMBER,)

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

    def trace(self, origins: dict[str, Origin]) -> dict[str, Origin]:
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


def extremes(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value in each row of `block`, ignoring gaps."""
    return np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)


def mean_and_sd(block: np.ndarray) -> np.ndarray:
    """(2, columns) of `block` (columns, rows), ignoring gaps. A constant has sd 0 exactly."""
    with np.errstate(all="ignore"):
        mean = block.mean(axis=1)
        centred = block - mean[:, None]
        sd = np.sqrt(np.einsum("ij,ij->i", centred, centred) / (block.shape[1] - 1))
        doubtful = ~((sd > 1e-9 * np.abs(mean)) & (sd > 1e-100) & (sd < np.inf))
        if doubtful.any():
            mean[doubtful], sd[doubtful] = _careful_mean_and_sd(block[doubtful])
    return np.array([mean, sd])


def _careful_mean_and_sd(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For gaps, constants, and values whose squares overflow or vanish: work on [0, 1]."""
    low, high = extremes(block)
    span = np.where(high > low, high - low, 1.0)
    unit = (block - low[:, None]) / span[:, None]
    count = (~np.isnan(unit)).sum(axis=1)
    mean = np.nansum(unit, axis=1) / count
    variance = np.nansum((unit - mean[:, None]) ** 2, axis=1) / np.maximum(count - 1, 1)
    return low + mean * span, np.sqrt(variance) * span
