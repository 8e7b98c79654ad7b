"""A table's columns inside a graph, starting from its inputs."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from svmcli.export.graph import Graph, Tensor
from svmcli.files.cells.numbers import read_number
from svmcli.files.cells.spellings import respellings
from svmcli.files.options import Format
from svmcli.steps.columns import CATEGORY, TEXT
from svmcli.workflow.fitted.model import Model

GAP = ""


class GraphColumns:
    """Each step of a recipe changes these in turn.

    categories: strings (rows, 1), with GAP for a missing value.
    spoilers: tensors (rows, 1) that are NaN where a step has given a row up, and else 0.
    """

    def __init__(self, graph: Graph, model: Model) -> None:
        self.graph = graph
        self.recipe = model.recipe
        self.categories: dict[str, Tensor] = {}
        self.spoilers: list[Tensor] = []
        self._numbers: dict[str, tuple[Tensor, int]] = {}
        self._widths: dict[Tensor, int] = {}
        for name, kind in model.recipe.inputs.items():
            form = model.formats.get(name, {})
            if kind in (CATEGORY, TEXT):
                self.categories[name] = _read_text(graph.input(name, object), form)
            else:
                self.put([name], _read_numbers(graph.input(name, float), form))

    def block(self, names: Sequence[str]) -> Tensor:
        """(rows, names) of numeric columns, with NaN for a gap."""
        parts = []
        for source, run in groupby(map(self._numbers.__getitem__, names), lambda at: at[0]):
            places = [place for _, place in run]
            whole = len(places) == self._widths[source] and places == sorted(places)
            parts.append(source if whole else source.take(places))
        return Tensor.beside(*parts)

    def put(self, names: Sequence[str], block: Tensor) -> None:
        """Add or replace numeric columns."""
        self._widths[block] = len(names)
        for place, name in enumerate(names):
            self._numbers[name] = block, place
            self.categories.pop(name, None)

    def gaps(self, name: str) -> Tensor:
        """(rows, 1) of bool."""
        if name in self.categories:
            return self.categories[name].op("Equal", GAP)
        return self.block([name]).op("IsNaN")

    def fill(self, name: str, value: str | Tensor) -> None:
        """Give a category's gaps a level."""
        self.categories[name] = self.gaps(name).choose(value, self.categories[name])


def _read_text(column: Tensor, form: Format) -> Tensor:
    """As the reader does: markers are gaps, and the usual respellings of a level are undone."""
    meant = {other: text for text in form.get("spellings", ()) for other in respellings(text)}
    meant |= dict.fromkeys(form.get("na", ()), GAP)
    if not meant:
        return column
    places = column.places_in(list(meant))
    return (places < 0).choose(column, places.pick(list(meant.values())))


def _read_numbers(column: Tensor, form: Format) -> Tensor:
    """A number that was named with --na, such as -999, is a gap."""
    for marker in filter(None, map(read_number, form.get("na", ()))):
        column = column.op("Equal", marker.point).choose(np.nan, column)
    return column
