"""Ramps: a piecewise linear encoding of numbers (Gorishniy et al., 2022).

The squared distance between two rows then grows like their distance in rank, so a kernel sees
thresholds much as a tree does.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.control import Control
from svmcli.runtime.host import require_memory
from svmcli.steps.engine.columns import NUMBER, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import Expansion, TidyRow
from svmcli.svm.relevance.embedding import evenly_spaced, quantile_knots

# The ramps' variances are learned from at most about this many evenly spaced ranks.
_MAX_RANKS = 2048


@dataclass(frozen=True, eq=False)
class Ramps(Expansion):
    """Replace a number by ramps that each rise between two of its quantiles and are flat outside.

    A column with under three distinct values is left as it is.

    edges: for each column, (ramps + 1,) rising values.
    heights: (columns,) how far each of a column's ramps rises. Their variances then add up to 1.
    """

    name = "ramps"
    takes = (NUMBER,)
    settings: ClassVar = {
        "pieces": Setting(int, 12, "Into how many equal shares the rows are cut", 2, 100),
        "keep": Setting(bool, False, "Keep the number itself beside its ramps"),
    }

    edges: list[np.ndarray]
    heights: np.ndarray
    keep: bool

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        edges = {}
        heights = []
        for name, values in zip(columns, data.values(columns), strict=True):
            ordered = np.sort(values[~np.isnan(values)])
            own = quantile_knots(ordered, settings.pieces)
            if len(own):
                edges[name] = own
                heights.append(_height(ordered, own))
        names = list(edges)
        labels = [[f"ramp{number}" for number in range(1, len(own))] for own in edges.values()]
        outputs = cls.output_names(data, names, labels)
        return cls(names, outputs, list(edges.values()), np.array(heights), settings.keep)

    def apply(self, data: Columns, control: Control) -> Columns:
        names = self.all_outputs()
        require_memory(
            3 * 8 * len(names) * len(data),  # the block, the joined columns, and the matrix
            f"making {len(names):,} ramps for {len(data):,} rows",
            "give the step ramps fewer pieces or columns",
        )
        block = np.empty((len(names), len(data)))
        start = 0
        numbers = data.values(self.columns)
        for values, edges, height in zip(numbers, self.edges, self.heights, strict=True):
            stop = start + len(edges) - 1
            np.multiply(_unit_ramps(values, edges), height, out=block[start:stop])
            start = stop
        rest = data if self.keep else data.without(self.columns)
        return rest.with_numbers(names, block)

    def tidy(self) -> list[TidyRow]:
        pairs = zip(self.columns, self.edges, strict=True)
        return [(name, "edge", edge) for name, edges in pairs for edge in edges.tolist()]

    def scaled_outputs(self) -> list[str]:
        return self.all_outputs()


def _height(ordered: np.ndarray, edges: np.ndarray) -> float:
    sample = ordered if len(ordered) <= _MAX_RANKS else evenly_spaced(ordered, _MAX_RANKS)
    return float(1 / np.sqrt(_unit_ramps(sample, edges).var(axis=1, ddof=1).sum()))


def _unit_ramps(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return (ramps, rows), each rising from 0 to 1. A gap stays a gap."""
    with np.errstate(over="ignore"):
        ramps = values - edges[:-1, None]
        ramps /= np.diff(edges)[:, None]
    return np.clip(ramps, 0, 1, out=ramps)
