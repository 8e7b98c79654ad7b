"""Steps for wild values, such as -9999, and for new values beyond the training range."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from svmcli.errors import listed
from svmcli.files.cells.text_cells import spell
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import NUMBER, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.statistics import SCREENING_ROWS, extremes, sorted_sample
from svmcli.steps.engine.step import FeatureOrigin, Step, TidyRow

# Values are wild if the gap before them is this many times the distance from the last ordinary
# value to the median of the distinct values. For normal data that is over 30 standard deviations.
_WILD_GAP_RATIO = 10
# Each end of a column may have this many distinct wild values (997, 998, 999). More are a tail.
_MAX_WILD_VALUES = 3
# In fewer rows, such a gap can arise by chance.
MIN_ROWS_FOR_WILD_VALUES = 20

# Any fresh sample has a few values just beyond the training range. A column is named in a note
# only if a value lies beyond by this share of the range, or if so many rows do that it has moved.
_NOTED_DISTANCE = 0.25
_NOTED_ROW_SHARE = 0.2
_MIN_NOTED_ROWS = 5
# A number this close to a wild value is that value, saved with fewer digits.
WILD_VALUE_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Limits(Step):
    """A step that treats the values outside two limits. `low` and `high` have shape (columns,)."""

    takes = (NUMBER,)
    rescales = True

    low: np.ndarray
    high: np.ndarray

    def tidy(self) -> list[TidyRow]:
        rows = self.rows_by_column({"lower limit": self.low, "upper limit": self.high})
        return [(name, what, limit) for name, what, limit in rows if np.isfinite(limit)]


class WildValues(NamedTuple):
    """The wild values of one column.

    low, high: the last ordinary value on each side, or infinity on a side that has no wild value.
    values, counts: the distinct wild values, and the rows that hold each.
    """

    low: float
    high: float
    values: np.ndarray
    counts: np.ndarray


def _wild_columns(
    data: Columns, columns: list[str], real: Sequence[float] = ()
) -> dict[str, WildValues]:
    """Return the wild values of each of these columns that has some.

    real: values that are never wild. Neither are those between them and the ordinary values.
    """
    block = data.values(columns)
    low, high = extremes(block)
    sample = sorted_sample(block, SCREENING_ROWS, low, high)
    found = {}
    with np.errstate(all="ignore"):
        widest_gap = np.fmax.reduce(np.diff(sample, axis=1), axis=1, initial=0)
        places = np.flatnonzero(widest_gap > (high - low) / 3)
        suspects = block[places]
        has_inner_value = (suspects > low[places, None]) & (suspects < high[places, None])
        for place in places[has_inner_value.any(axis=1)].tolist():
            known = block[place][~np.isnan(block[place])]
            distinct, counts = np.unique(known, return_counts=True)
            upper = _last_ordinary(distinct, np.isin(distinct, real))
            lower = -_last_ordinary(-distinct[::-1], np.isin(distinct[::-1], real))
            is_wild = (distinct < lower) | (distinct > upper)
            if is_wild.any() and len(known) >= MIN_ROWS_FOR_WILD_VALUES:
                found[columns[place]] = WildValues(lower, upper, distinct[is_wild], counts[is_wild])
    return found


def _last_ordinary(distinct: np.ndarray, is_real: np.ndarray) -> float:
    """Return the value after which rising, distinct values are wild, or infinity if none are."""
    median = distinct[(len(distinct) - 1) // 2]
    for first_wild in range(max(len(distinct) - _MAX_WILD_VALUES, 1), len(distinct)):
        edge = distinct[first_wild - 1]
        is_far = distinct[first_wild] - edge > _WILD_GAP_RATIO * (edge - median) > 0
        if is_far and not is_real[first_wild:].any():
            return float(edge)
    return np.inf


@dataclass(frozen=True, eq=False)
class CapWild(Limits):
    """Move wild values, such as -9999, to the nearer end of the other values.

    A wild value that repeats also gets a 0/1 indicator, named like `column_is_-9999`. The step's
    `columns` are those that had a wild value in training.

    values: for each column, its wild values.
    flags: for each of those values, the name of its indicator, or "" if it has none.
    """

    name = "cap_wild"
    settings: ClassVar = {"real": Setting(list, [], "Numbers that are never wild", item=float)}

    values: list[np.ndarray]
    flags: list[list[str]]

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        found = _wild_columns(data, columns, settings.real)
        flags = []
        for name, wild in found.items():
            names = data.fresh_names(
                [f"{name}_is_{spell(value)}" for value in wild.values.tolist()]
            )
            flags.append(np.where(wild.counts > 1, names, "").tolist())
        low = np.array([wild.low for wild in found.values()])
        high = np.array([wild.high for wild in found.values()])
        return cls(list(found), low, high, [wild.values for wild in found.values()], flags)

    def indicators(self) -> list[tuple[str, float, str]]:
        """Return the column, the wild value and the name of each indicator."""
        return [
            (name, value, flag)
            for name, values, flags in zip(self.columns, self.values, self.flags, strict=True)
            for value, flag in zip(values.tolist(), flags, strict=True)
            if flag
        ]

    def is_wild(self, block: np.ndarray) -> np.ndarray:
        """Return which cells of `block` (columns, rows) hold a wild value of training."""
        pairs = zip(block, self.values, strict=True)
        return np.array([_matches(column, values).any(axis=0) for column, values in pairs])

    def apply(self, data: Columns, control: Control) -> Columns:
        flagged = [
            _matches(data.values([name])[0], [value]) for name, value, _ in self.indicators()
        ]
        block = data.values(self.columns)
        # The wild values of training have been reported already, so only new ones get a note.
        others = np.where(self.is_wild(block), np.nan, block)
        _, notes = clamp(others, self.low, self.high, self.columns, data.usable)
        capped = block.clip(self.low[:, None], self.high[:, None])
        data = data.with_numbers(self.columns, capped).noting(notes)
        if not flagged:
            return data
        return data.with_numbers(self.scaled_outputs(), np.concatenate(flagged).astype(float))

    def warnings(self) -> dict[str, str]:
        return {
            name: f"wild values count as the nearest ordinary one: {listed(map(spell, values))} "
            "(--na if they mean missing; --not-na keeps them)"
            for name, values in zip(self.columns, self.values, strict=True)
        }

    def tidy(self) -> list[TidyRow]:
        return super().tidy() + [(name, "gives", flag) for name, _, flag in self.indicators()]

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        return {flag: FeatureOrigin(origins[name].columns) for name, _, flag in self.indicators()}

    def scaled_outputs(self) -> list[str]:
        return [flag for _, _, flag in self.indicators()]


def _matches(column: np.ndarray, values: Any) -> np.ndarray:
    """Return (values, rows): whether each cell of a column holds each value."""
    with np.errstate(over="ignore"):
        return np.isclose(column, np.reshape(values, (-1, 1)), WILD_VALUE_TOLERANCE, atol=0)


@dataclass(frozen=True, eq=False)
class DropWild(Limits):
    """Treat wild values, such as -9999, as missing.

    The step's `columns` are those that had a wild value in training. Each limit lies halfway
    between the ordinary and the wild values.

    copied, copies: in a model of format 2, columns that are also kept whole, and the copies' names.
    """

    name = "drop_wild"

    copied: list[str]
    copies: list[str]

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        found = _wild_columns(data, columns)
        low = []
        high = []
        for wild in found.values():
            low.append(wild.low / 2 + wild.values[wild.values < wild.low].max(initial=-np.inf) / 2)
            high.append(
                wild.high / 2 + wild.values[wild.values > wild.high].min(initial=np.inf) / 2
            )
        return cls(list(found), np.array(low), np.array(high), [], [])

    def is_wild(self, block: np.ndarray) -> np.ndarray:
        """Return which cells of `block` (columns, rows) lie beyond the limits."""
        return (block < self.low[:, None]) | (block > self.high[:, None])

    def apply(self, data: Columns, control: Control) -> Columns:
        data = data.with_numbers(self.copies, data.values(self.copied))
        block = data.values(self.columns)
        wild = self.is_wild(block)
        if not wild.any():
            return data
        examples = [
            f"{self.columns[place]} ({block[place, wild[place].argmax()]:g})"
            for place in np.flatnonzero(wild.any(axis=1))
        ]
        note = f"wild values that count as missing: {wild.sum()}, in {listed(examples)}"
        return data.with_numbers(self.columns, np.where(wild, np.nan, block)).noting([note])

    def tidy(self) -> list[TidyRow]:
        pairs = zip(self.copied, self.copies, strict=True)
        return super().tidy() + [(name, "kept whole as", copy) for name, copy in pairs]

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        return {copy: origins[name] for name, copy in zip(self.copied, self.copies, strict=True)}


class Clamp(Limits):
    """Move a new value that lies beyond the training range to the nearer end of that range."""

    name = "clamp"

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        low, high = extremes(data.values(columns))
        empty = np.isnan(low)
        return cls(columns, np.where(empty, -np.inf, low), np.where(empty, np.inf, high))

    def apply(self, data: Columns, control: Control) -> Columns:
        block = data.values(self.columns)
        clamped, notes = clamp(block, self.low, self.high, self.columns, data.usable)
        if clamped is block:
            return data
        return data.with_numbers(self.columns, clamped).noting(notes)


def clamp(
    block: np.ndarray, low: np.ndarray, high: np.ndarray, names: list[str], usable: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Return `block` (names, rows) within its limits, and a note on usable rows beyond them."""
    beyond = (block < low[:, None]) | (block > high[:, None])
    if not beyond.any():
        return block, []
    clamped = np.clip(block, low[:, None], high[:, None])
    beyond &= usable
    with np.errstate(over="ignore", invalid="ignore"):
        excess = np.abs(block - clamped).max(axis=1, initial=0, where=beyond)
        # With a limit on one side only, the size of that limit stands for the range.
        span = np.where(np.isfinite(high - low), high - low, np.fmin(np.abs(low), np.abs(high)))
        far = excess > _NOTED_DISTANCE * span
    many = beyond.sum(axis=1) >= max(_NOTED_ROW_SHARE * block.shape[1], _MIN_NOTED_ROWS)
    noted = np.flatnonzero(far | many)
    note = (
        "rows beyond the training range, which count as being at its edge: "
        f"{beyond[noted].any(axis=0).sum()} (in {listed(names[place] for place in noted)})"
    )
    return clamped, [note] if len(noted) else []
