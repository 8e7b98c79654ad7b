"""Bags of terms: how often each word or substructure occurs in each distinct text of a column.

A bag is made once for a whole table. Each of its rows depends on one text alone, so a fold that
reads only its own rows learns nothing from the others.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from svmcli.steps.engine.columns import CATEGORY, TEXT
from svmcli.steps.engine.step import Expansion


@dataclass(frozen=True, eq=False)
class Bag:
    """The count of each term in each distinct text.

    terms: (terms,) of str, in an order that does not depend on the texts.
    counts: csr_array (texts + 1, terms). Its last row is empty, for the code -1 of a gap.
    """

    terms: np.ndarray
    counts: Any

    @classmethod
    def count(cls, owners: np.ndarray, found: np.ndarray, n_texts: int, terms: list[str]) -> "Bag":
        """Count occurrences, where the text `owners[i]` has the term `terms[found[i]]`."""
        from scipy.sparse import csr_array

        cells = (np.ones(len(found)), (owners.astype(np.int32), found.astype(np.int32)))
        counts = csr_array(cells, shape=(n_texts + 1, len(terms)))
        return cls(np.array(terms, dtype=object), counts)

    def frequencies(self, codes: np.ndarray) -> np.ndarray:
        """Return (terms,), how many of the rows with these codes have each term."""
        return np.bincount(self.counts[codes].indices, minlength=len(self.terms))

    def matrix(self, codes: np.ndarray, vocabulary: Mapping[str, int]) -> Any:
        """Return a new csr_array (rows, vocabulary) of counts, for the rows with these codes."""
        from scipy.sparse import csr_array

        rows = self.counts[codes]
        places = np.fromiter(map(vocabulary.get, self.terms, repeat(-1)), rows.indices.dtype)
        columns = places[rows.indices]
        known = np.flatnonzero(columns >= 0)
        starts = known.searchsorted(rows.indptr).astype(rows.indptr.dtype)
        matrix = csr_array(
            (rows.data[known], columns[known], starts), (len(codes), len(vocabulary))
        )
        matrix.sort_indices()
        return matrix


@dataclass(frozen=True, eq=False)
class TermCounts(Expansion):
    """A step that gives a sparse column to each term in a column's list of `vocabularies`."""

    takes = (TEXT, CATEGORY)

    vocabularies: list[list[str]]

    @cached_property
    def term_places(self) -> list[dict[str, int]]:
        return [{term: place for place, term in enumerate(terms)} for terms in self.vocabularies]

    def scaled_outputs(self) -> list[str]:
        return self.all_outputs()


def divide_by_row_norms(matrix: Any, reference: Any) -> None:
    """Divide each row of the csr_array `matrix`, in place, by that row's norm in `reference`."""
    norms = np.sqrt(reference.power(2).sum(axis=1))
    matrix.data /= np.repeat(norms, np.diff(matrix.indptr))
