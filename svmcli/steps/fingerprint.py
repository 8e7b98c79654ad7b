"""The step that turns molecules into sparse counts of their substructures."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.errors import SvmError
from svmcli.runtime.control import Control
from svmcli.steps.bag import Bag, TermCounts, divide_by_row_norms
from svmcli.steps.engine.category import Category
from svmcli.steps.engine.columns import Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import TidyRow
from svmcli.steps.molecules import count_morgan, count_subtrees, find_unparsed

# Rows without a valid SMILES that each get a note of their own. The rest are only counted.
_MAX_NAMED_ROWS = 20


@dataclass(frozen=True, eq=False)
class Fingerprint(TermCounts):
    """Replace SMILES by sparse substructure features; a row that does not parse is left out.

    vocabularies: for each column, every Morgan bit, or the subtree labels seen in training.
    """

    name = "fingerprint"
    settings: ClassVar = {
        "features": Setting(
            str,
            "bits",
            "Morgan bits, Morgan counts, or counts of Weisfeiler-Lehman subtrees",
            choices=("bits", "counts", "wl"),
        ),
        "radius": Setting(int, 2, "How many bonds a substructure reaches from its center", 0, 10),
        "size": Setting(int, 2048, "The length of a Morgan fingerprint", 8, 1 << 18),
        "unit_length": Setting(bool, False, "Scale each molecule's features to length 1"),
    }

    features: str
    radius: int
    size: int
    unit_length: bool

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        vocabularies = []
        for name in columns:
            column = data.categories[name]
            if _unparsed(column, control).all():
                raise SvmError("no row holds a valid SMILES", data.place(0, name))
            bag = _bag(column, settings, control)
            kept = bag.frequencies(column.codes) > 0 if settings.features == "wl" else slice(None)
            vocabularies.append(bag.terms[kept].tolist())
        outputs = cls.output_names(data, columns, vocabularies)
        return cls(columns, outputs, vocabularies, **vars(settings))

    def apply(self, data: Columns, control: Control) -> Columns:
        result = data.without(self.columns)
        for name, outputs, terms in zip(self.columns, self.outputs, self.term_places, strict=True):
            column = data.categories[name]
            bag = _bag(column, self, control)
            matrix = bag.matrix(column.codes, terms)
            if self.features == "bits":
                matrix.data[:] = 1
            if self.unit_length:
                # Subtrees that training did not see still count towards a molecule's length.
                reference = bag.counts[column.codes] if self.features == "wl" else matrix
                divide_by_row_norms(matrix, reference)
            invalid = data.usable & _unparsed(column, control)
            result = result.with_sparse(outputs, matrix).noting(
                _notes(data, name, invalid), invalid
            )
        return result

    def tidy(self) -> list[TidyRow]:
        what = "subtree labels" if self.features == "wl" else f"Morgan {self.features}"
        return [(n, what, len(own)) for n, own in zip(self.columns, self.outputs, strict=True)]


def _bag(column: Category, settings: Any, control: Control) -> Bag:
    """Return the substructure counts of the column's distinct SMILES."""
    if settings.features == "wl":
        return column.levels.cached(count_subtrees, control, settings.radius)
    return column.levels.cached(count_morgan, control, settings.radius, settings.size)


def _unparsed(column: Category, control: Control) -> np.ndarray:
    """Return (rows,), whether a row holds no valid SMILES."""
    return column.levels.cached(find_unparsed, control)[column.codes]


def _notes(data: Columns, name: str, invalid: np.ndarray) -> list[str]:
    rows = np.flatnonzero(invalid)
    notes = [f"{data.place(row, name)}: not a valid SMILES" for row in rows[:_MAX_NAMED_ROWS]]
    if len(rows) > _MAX_NAMED_ROWS:
        notes.append(f"column {name}: {len(rows) - _MAX_NAMED_ROWS} more rows hold no valid SMILES")
    return notes
