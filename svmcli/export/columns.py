"""A table's columns inside an ONNX graph."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from svmcli.export.graph import GAP, Graph, Tensor
from svmcli.steps import Recipe
from svmcli.steps.engine.columns import CATEGORY, TEXT


class GraphColumns:
    """The current columns of one recipe, which each of its steps changes in turn.

    categories: strings (rows, 1), with GAP for a missing value.
    exclusions: tensors (rows, 1) that are NaN where a step has left a row out, and else 0.
    """

    def __init__(self, graph: Graph, recipe: Recipe, inputs: Mapping[str, Tensor]) -> None:
        self.graph = graph
        self.recipe = recipe
        self.categories: dict[str, Tensor] = {}
        self.exclusions: list[Tensor] = []
        self._places: dict[str, tuple[Tensor, int]] = {}
        self._widths: dict[Tensor, int] = {}
        for name, kind in recipe.needed_inputs.items():
            if kind in (CATEGORY, TEXT):
                self.categories[name] = inputs[name]
            else:
                self.put([name], inputs[name])

    def block(self, names: Sequence[str]) -> Tensor:
        """Return numeric columns as (rows, names), with NaN for a gap."""
        located = [self._places[name] for name in names]
        parts = []
        for source, run in groupby(located, key=lambda location: location[0]):
            places = [place for _, place in run]
            is_whole = places == list(range(self._widths[source]))
            parts.append(source if is_whole else source.take(places))
        return Tensor.beside(*parts)

    def put(self, names: Sequence[str], block: Tensor) -> None:
        """Add or replace numeric columns."""
        self._widths[block] = len(names)
        for place, name in enumerate(names):
            self._places[name] = block, place
            self.categories.pop(name, None)

    def gaps(self, name: str) -> Tensor:
        """Return (rows, 1), whether a column's value is missing."""
        if name in self.categories:
            return self.categories[name].op("Equal", GAP)
        return self.block([name]).op("IsNaN")

    def fill(self, name: str, level: str | Tensor) -> None:
        """Give a category's gaps a level."""
        self.categories[name] = self.gaps(name).choose(level, self.categories[name])
