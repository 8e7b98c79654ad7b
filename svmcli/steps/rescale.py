"""Steps that shift and scale each numeric column."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.control import Control
from svmcli.steps.engine.category import positions
from svmcli.steps.engine.columns import NUMBER, SPARSE, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.statistics import (
    constant_but_for_rounding,
    extremes,
    mean_and_sd,
    sparse_extremes,
    sparse_sd,
)
from svmcli.steps.engine.step import FeatureOrigin, Step, TidyRow

# Sparse columns with at least this share of non-zeros are made dense, so that they can be shifted.
_MIN_DENSITY = 0.1
# A column of two values is a rare flag if one of them is in under this share of the rows.
_RARE_SHARE = 0.05
# A constant column's scale is at least this share of its value, so that rounding is not magnified.
_MIN_RELATIVE_SCALE = 1e-4

_SPARSE_SETTING = Setting(
    bool, True, "Also scale LIBSVM input; if it is under a tenth full, zeros stay zeros"
)


@dataclass(frozen=True, eq=False)
class Rescale(Step):
    """A step under which each column becomes (x - center) / scale.

    stays_sparse: whether sparse columns are only divided, with a center of 0, or made dense.
    """

    takes = (NUMBER, SPARSE)
    rescales = True

    center: np.ndarray
    scale: np.ndarray
    stays_sparse: bool = False

    @classmethod
    @abstractmethod
    def dense_scaling(cls, block: np.ndarray, settings: Any) -> np.ndarray:
        """Return (2, columns), the centers and scales of a block (columns, rows)."""

    @classmethod
    @abstractmethod
    def sparse_scale(cls, matrix: Any) -> np.ndarray:
        """Return (columns,), the scales of a csr_array (rows, columns)."""

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        dense, sparse = data.by_storage(columns)
        sparse = sparse if settings.sparse else []
        stays_sparse = False
        if sparse:
            matrix = data.matrix(sparse)
            stays_sparse = matrix.count_nonzero() < _MIN_DENSITY * len(data) * len(sparse)
        parts = [
            cls.dense_scaling(data.values(dense if stays_sparse else dense + sparse), settings)
        ]
        if stays_sparse:
            parts.append(np.array([np.zeros(len(sparse)), cls.sparse_scale(matrix)]))
        center, scale = np.hstack(parts)
        scale = np.where(scale > 0, scale, 1.0)
        return cls(dense + sparse, np.nan_to_num(center), scale, bool(stays_sparse))

    def limited(self, values: np.ndarray, centered: bool) -> np.ndarray:
        """Return rescaled values within the step's limits, if it has any. It may write to them."""
        return values

    def apply(self, data: Columns, control: Control) -> Columns:
        dense, sparse = data.by_storage(self.columns)
        shifted = dense if self.stays_sparse else self.columns
        with np.errstate(over="ignore"):
            block = data.values(shifted) - self.center[: len(shifted), None]
            block /= self.scale[: len(shifted), None]
            block = self.limited(block, centered=True)
            data = data.with_numbers(dense, block[: len(dense)])
            if self.stays_sparse:
                return self._with_sparse_divided(data, sparse, self.scale[len(dense) :])
        return data.without(sparse).with_numbers(sparse, block[len(dense) :])

    def _with_sparse_divided(self, data: Columns, names: list[str], scales: np.ndarray) -> Columns:
        matrix = data.sparse.copy()
        place = positions(data.sparse_names, names)[matrix.indices]
        own = place >= 0
        matrix.data[own] = self.limited(matrix.data[own] / scales[place[own]], centered=False)
        return replace(data, sparse=matrix)

    def tidy(self) -> list[TidyRow]:
        return self.rows_by_column({"centre": self.center, "scale": self.scale})

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        traced = {}
        for name, center, scale in zip(
            self.columns, self.center.tolist(), self.scale.tolist(), strict=True
        ):
            old = origins[name]
            total_center = old.center + center * old.scale
            traced[name] = FeatureOrigin(old.columns, total_center, old.scale * scale, old.raw)
        return traced


class Normalize(Rescale):
    """Subtract the mean and divide by the n-1 standard deviation.

    A constant column is only centered.
    """

    name = "normalize"
    settings: ClassVar = {
        "magnify": Setting(
            bool, True, "If false, rare 0/1 columns and mere rounding errors are not scaled up"
        ),
        "sparse": _SPARSE_SETTING,
    }

    @classmethod
    def dense_scaling(cls, block: np.ndarray, settings: Any) -> np.ndarray:
        mean, sd = mean_and_sd(block)
        if settings.magnify:
            return np.array([mean, sd])
        low, high = extremes(block)
        scale = np.where(_rare_flags(block, mean, low, high), high - low, sd)
        constant = constant_but_for_rounding(block, low, high)
        scale[constant] = _scale_of_constants(np.where((low > 0) | (high < 0), mean, 0)[constant])
        return np.array([mean, scale])

    @classmethod
    def sparse_scale(cls, matrix: Any) -> np.ndarray:
        return sparse_sd(matrix)


def _rare_flags(
    block: np.ndarray, mean: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return which columns have two values, one of them rare."""
    rare = np.minimum(mean - low, high - mean) < _RARE_SHARE * (high - low)
    places = np.flatnonzero(rare)
    values = block[places]
    rare[places] = ~((values > low[places, None]) & (values < high[places, None])).any(axis=1)
    return rare


def _scale_of_constants(values: np.ndarray) -> np.ndarray:
    """Return 1, unless a constant is so small or so large that another unit suits it better."""
    size = np.where(values == 0, 1, np.abs(values))
    return np.clip(1, _MIN_RELATIVE_SCALE * size, size)


class Range(Rescale):
    """Map the training range to [0, 1], and clip new values to it.

    Columns that stay sparse are divided by their largest absolute value, and clipped to [-1, 1].
    """

    name = "range"
    settings: ClassVar = {"sparse": _SPARSE_SETTING}

    @classmethod
    def dense_scaling(cls, block: np.ndarray, settings: Any) -> np.ndarray:
        low, high = extremes(block)
        return np.array([low, high - low])

    @classmethod
    def sparse_scale(cls, matrix: Any) -> np.ndarray:
        return np.abs(sparse_extremes(matrix)).max(axis=0)

    def limited(self, values: np.ndarray, centered: bool) -> np.ndarray:
        return np.clip(values, 0 if centered else -1, 1, out=values)
