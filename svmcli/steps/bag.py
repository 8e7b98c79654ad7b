"""Counts of terms (words, substructures) in each distinct text of a column.

A bag is made once for a whole table. Each of its rows depends on one text alone, so a fold that
reads only its own rows learns nothing from the others.
"""

from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Bag:
    """counts: csr_array (texts + 1, terms + 1), whose last row and column are empty.

    So the code -1 of a gap, and the position -1 of an absent term, both find zeros.
    terms: (terms,) of str, in an order that does not depend on the texts.
    """

    terms: np.ndarray
    index: dict[str, int]
    counts: Any

    @classmethod
    def count(cls, owners: np.ndarray, found: np.ndarray, texts: int, terms: list[str]) -> "Bag":
        """From occurrences: text `owners[i]` has the term `terms[found[i]]`."""
        from scipy.sparse import csr_array

        cells = (np.ones(len(found)), (owners.astype(np.int32), found.astype(np.int32)))
        counts = csr_array(cells, shape=(texts + 1, len(terms) + 1))
        index = dict(zip(terms, range(len(terms)), strict=True))
        return cls(np.array(terms, dtype=object), index, counts)

    def frequencies(self, codes: np.ndarray) -> np.ndarray:
        """(terms,) how many of these rows have each term."""
        return np.bincount(self.counts[codes].indices, minlength=len(self.terms))

    def matrix(self, codes: np.ndarray, vocabulary: list[str]) -> Any:
        """A new csr_array (rows, vocabulary) of counts."""
        places = np.fromiter(map(self.index.get, vocabulary, repeat(-1)), np.intp, len(vocabulary))
        matrix = self.counts[codes][:, places]
        matrix.sort_indices()
        return matrix


def unit_rows(matrix: Any, whole: Any) -> None:
    """Divide each row of the csr_array `matrix` by the length of that row in `whole`."""
    matrix.data /= np.repeat(np.sqrt(whole.power(2).sum(axis=1)), np.diff(matrix.indptr))
