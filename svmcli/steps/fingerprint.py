"""Molecules as sparse counts of their substructures."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.steps.bag import Bag, unit_rows
from svmcli.steps.category import Category
from svmcli.steps.columns import CATEGORY, TEXT, Columns
from svmcli.steps.molecules import count_morgan, count_subtrees, find_unparsed
from svmcli.steps.setting import Setting
from svmcli.steps.step import Expansion, TidyRow

_ROWS_NAMED = 20


@dataclass(frozen=True, eq=False)
class Fingerprint(Expansion):
    """Replace SMILES by sparse substructure features; a row that does not parse is left out.

    vocabularies: for each column, every Morgan bit, or the subtree labels seen in training.
    """

    name = "fingerprint"
    takes = (TEXT, CATEGORY)
    settings: ClassVar = {
        "features": Setting(
            str,
            "bits",
            "Morgan bits, Morgan counts, or counts of Weisfeiler-Lehman subtrees",
            choices=("bits", "counts", "wl"),
        ),
        "radius": Setting(int, 2, "How many bonds a substructure reaches from its centre", 0, 10),
        "size": Setting(int, 2048, "The length of a Morgan fingerprint", 8, 1 << 18),
        "unit_length": Setting(bool, False, "Scale each molecule's features to length 1"),
    }
    saved: ClassVar = {
        "vocabularies": "vocabularies",
        "features": "features",
        "radius": "radius",
        "size": "size",
        "unit_length": "unit_length",
    }

    vocabularies: list[list[str]]
    features: str
    radius: int
    size: int
    unit_length: bool

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        vocabularies = []
        for name in columns:
            column = data.categories[name]
            if _unparsed(column).all():
                raise SvmError("no row holds a valid SMILES", data.place(0, name))
            bag = _bag(column, settings)
            kept = bag.frequencies(column.codes) > 0 if settings.features == "wl" else slice(None)
            vocabularies.append(bag.terms[kept].tolist())
        outputs = cls.output_names(data, columns, vocabularies)
        return cls(columns, outputs, vocabularies, **vars(settings))

    def apply(self, data: Columns, control: Control) -> Columns:
        result = data.without(self.columns)
        for name, outputs, terms in zip(self.columns, self.outputs, self.vocabularies, strict=True):
            column = data.categories[name]
            bag = _bag(column, self)
            matrix = bag.matrix(column.codes, terms)
            if self.features == "bits":
                matrix.data[:] = 1
            if self.unit_length:
                unit_rows(matrix, bag.counts[column.codes] if self.features == "wl" else matrix)
            bad = data.usable & _unparsed(column)
            result = result.with_sparse(outputs, matrix).noting(_notes(data, name, bad), bad)
        return result

    def scaled_outputs(self) -> list[str]:
        return self.all_outputs()

    def tidy(self) -> list[TidyRow]:
        what = "subtree labels" if self.features == "wl" else f"Morgan {self.features}"
        return [(n, what, len(own)) for n, own in zip(self.columns, self.outputs, strict=True)]


def _bag(column: Category, settings: Any) -> Bag:
    if settings.features == "wl":
        return column.levels.derive(count_subtrees, settings.radius)
    return column.levels.derive(count_morgan, settings.radius, settings.size)


def _unparsed(column: Category) -> np.ndarray:
    return column.levels.derive(find_unparsed)[column.codes]


def _notes(data: Columns, name: str, bad: np.ndarray) -> list[str]:
    rows = np.flatnonzero(bad)
    notes = [f"{data.place(row, name)}: not a valid SMILES" for row in rows[:_ROWS_NAMED]]
    if len(rows) > _ROWS_NAMED:
        notes.append(f"column {name}: {len(rows) - _ROWS_NAMED} more rows hold no valid SMILES")
    return notes
