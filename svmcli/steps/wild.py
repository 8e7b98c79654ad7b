"""Steps that keep a few extreme values from flattening a column or erasing a prediction."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.control import Control
from svmcli.errors import listed
from svmcli.steps.columns import CACHED_CELLS, NUMBER, Columns, spans
from svmcli.steps.outliers import MAX_MARKERS, is_written_as_marker, long_tails, wild_limits
from svmcli.steps.setting import Setting
from svmcli.steps.statistics import extremes
from svmcli.steps.step import FeatureOrigin, Step, TidyRow

LARGEST_FLOAT = float(np.finfo(float).max)

# Any fresh sample has a few values just beyond the training range. A column is named in a note
# only if a value lies beyond by this share of the range, or if so many rows do that it has moved.
_NOTED_DISTANCE = 0.25
_NOTED_ROW_SHARE = 0.2
_MIN_NOTED_ROWS = 5


@dataclass(frozen=True, eq=False)
class Limits(Step):
    """A step that treats the values outside two limits. `low` and `high` have shape (columns,)."""

    takes = (NUMBER,)
    saved: ClassVar = {"low": "low", "high": "high"}
    rescales = True

    low: np.ndarray
    high: np.ndarray

    def tidy(self) -> list[TidyRow]:
        rows: list[TidyRow] = []
        for name, low, high in zip(self.columns, self.low, self.high, strict=True):
            limits = {"lower limit": float(low), "upper limit": float(high)}
            rows += [(name, what, limit) for what, limit in limits.items() if np.isfinite(limit)]
        return rows


@dataclass(frozen=True, eq=False)
class DropWild(Limits):
    """Treat wild values, such as the marker -9999, as missing.

    Its `columns` are those that had a wild value in training. Wild values that differ may be
    real, such as wholesale orders or high doses, so a column with several is also kept whole.

    copied, copies: the columns that are kept whole, and the names of their copies.
    """

    name = "drop_wild"
    saved: ClassVar = {"copied": "copied", "copies": "copies"}

    copied: list[str]
    copies: list[str]

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        low, high = np.hstack([wild_limits(piece) for piece in data.pieces(columns)])
        places = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
        names = [columns[place] for place in places]
        low = low[places]
        high = high[places]
        block = data.values(names)
        wild = (block < low[:, None]) | (block > high[:, None])
        copied = [
            names[place]
            for place in np.flatnonzero(wild.sum(axis=1) > MAX_MARKERS)
            if _may_be_real(np.unique(block[place, wild[place]]))
        ]
        copies = data.fresh_names([f"{name}_all" for name in copied])
        return cls(names, low, high, copied, copies)

    def apply(self, data: Columns, control: Control) -> Columns:
        data = data.with_numbers(self.copies, data.values(self.copied))
        block = data.values(self.columns)
        wild = (block < self.low[:, None]) | (block > self.high[:, None])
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


def _may_be_real(distinct: np.ndarray) -> bool:
    """Return whether the differences between a column's wild values may carry a signal."""
    return len(distinct) > 1 and not all(map(is_written_as_marker, distinct.tolist()))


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
        far = excess > _NOTED_DISTANCE * (high - low)
    many = beyond.sum(axis=1) >= max(_NOTED_ROW_SHARE * block.shape[1], _MIN_NOTED_ROWS)
    noted = np.flatnonzero(far | many)
    note = (
        "rows beyond the training range, which count as being at its edge: "
        f"{beyond[noted].any(axis=0).sum()} (in {listed(names[place] for place in noted)})"
    )
    return clamped, [note] if len(noted) else []


@dataclass(frozen=True, eq=False)
class LogTails(Step):
    """Put columns that have a long tail on a logarithmic scale.

    Its `columns` are those columns. With u = (x - origin) / unit, x becomes sign(u) log(1 + |u|).

    outputs: the names of the results, which are the `columns` themselves unless those are kept.
    """

    name = "log_tails"
    takes = (NUMBER,)
    settings: ClassVar = {
        "keep": Setting(bool, False, "Keep the column, and add its logarithm as `column_log`")
    }
    saved: ClassVar = {"outputs": "outputs", "origin": "origin", "unit": "unit"}
    rescales = True

    outputs: list[str]
    origin: np.ndarray
    unit: np.ndarray

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        names = []
        origins = []
        units = []
        start = 0
        for piece in data.pieces(columns):
            tails = long_tails(piece)
            names += [columns[start + place] for place in tails.places.tolist()]
            origins.append(tails.origin)
            units.append(tails.unit)
            start += len(piece)
        outputs = data.fresh_names([f"{name}_log" for name in names]) if settings.keep else names
        return cls(names, outputs, np.concatenate(origins), np.concatenate(units))

    def apply(self, data: Columns, control: Control) -> Columns:
        block = data.values(self.columns)
        logs = np.empty_like(block)
        for part in spans(len(block), CACHED_CELLS // max(len(data), 1)):
            with np.errstate(over="ignore"):
                distance = (block[part] - self.origin[part, None]) / self.unit[part, None]
            size = np.minimum(np.abs(distance), LARGEST_FLOAT)
            logs[part] = np.copysign(np.log1p(size), distance)
        return data.with_numbers(self.outputs, logs)

    def tidy(self) -> list[TidyRow]:
        rows: list[TidyRow] = []
        for name, origin, unit in zip(self.columns, self.origin, self.unit, strict=True):
            rows += [(name, "origin", float(origin)), (name, "unit", float(unit))]
        return rows

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        pairs = zip(self.columns, self.outputs, strict=True)
        return {output: FeatureOrigin(origins[name].columns) for name, output in pairs}
