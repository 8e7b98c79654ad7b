"""Bags of terms: how often each word or substructure occurs in each distinct text of a column.

A bag is made once for a whole table. Each of its rows depends on one text alone, so a fold that
reads only its own rows learns nothing from the others.
"""

from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Bag:
    """The count of each term in each distinct text.

    terms: (terms,) of str, in an order that does not depend on the texts.
    index: each term's position.
    counts: csr_array (texts + 1, terms + 1). Its last row and column are empty, so that the code
        -1 of a gap and the position -1 of an absent term both find zeros.
    """

    terms: np.ndarray
    index: dict[str, int]
    counts: Any

    @classmethod
    def count(cls, owners: np.ndarray, found: np.ndarray, n_texts: int, terms: list[str]) -> "Bag":
        """Count occurrences, where the text `owners[i]` has the term `terms[found[i]]`."""
        from scipy.sparse import csr_array

        cells = (np.ones(len(found)), (owners.astype(np.int32), found.astype(np.int32)))
        counts = csr_array(cells, shape=(n_texts + 1, len(terms) + 1))
        index = dict(zip(terms, range(len(terms)), strict=True))
        return cls(np.array(terms, dtype=object), index, counts)

    def frequencies(self, codes: np.ndarray) -> np.ndarray:
        """Return (terms,), how many of the rows with these codes have each term."""
        return np.bincount(self.counts[codes].indices, minlength=len(self.terms))

    def matrix(self, codes: np.ndarray, vocabulary: list[str]) -> Any:
        """Return a new csr_array (rows, vocabulary) of counts, for the rows with these codes."""
        places = np.fromiter(map(self.index.get, vocabulary, repeat(-1)), np.intp, len(vocabulary))
        matrix = self.counts[codes][:, places]
        matrix.sort_indices()
        return matrix


def divide_by_row_norms(matrix: Any, reference: Any) -> None:
    """Divide each row of the csr_array `matrix`, in place, by that row's norm in `reference`."""
    norms = np.sqrt(reference.power(2).sum(axis=1))
    matrix.data /= np.repeat(norms, np.diff(matrix.indptr))
