"""Hashes of rows: equal for identical rows, whatever the file's dialect or column order."""

import numpy as np
import pandas as pd

from svmcli.steps import Columns
from svmcli.steps.columns import CACHED_CELLS, spans
from svmcli.workflow.data.targets import Target

# Leaves 30 of a float's 52 bits, or nine digits.
_ROUNDED_BITS = 22


def row_hashes(
    columns: Columns, target: Target, y: np.ndarray, rounded: bool = False
) -> np.ndarray:
    """(rows,) uint64: the sum of each cell's bits times an odd number from its column's name.

    A zero adds nothing, so a sparse row and its dense form agree.
    rounded: also equal after Excel or R has saved the numbers with 15 digits.
    """
    if target.task == "classification":
        total = _of_text(list(target.labels))[y]
    else:
        total = pd.util.hash_array(_bits(y, rounded))
    salts = _salts(columns.number_names)
    for part in spans(len(salts), CACHED_CELLS // max(len(columns), 1)):
        total += np.einsum("j,jn->n", salts[part], _bits(columns.numbers[part], rounded))
    for salt, column in zip(
        _salts([*columns.categories]), columns.categories.values(), strict=True
    ):
        total += salt * _of_text([*column.levels.texts, ""])[column.codes]
    if (sparse := columns.sparse) is not None:
        terms = _salts(columns.sparse_names)[sparse.indices] * _bits(sparse.data, rounded)
        total += np.diff(np.cumsum(np.insert(terms, 0, 0))[sparse.indptr])
    return pd.util.hash_array(total)


def _of_text(texts: list[str]) -> np.ndarray:
    return pd.util.hash_array(np.array(texts, object), categorize=False)


def _salts(names: list[str]) -> np.ndarray:
    return _of_text(names) | np.uint64(1)


def _bits(values: np.ndarray, rounded: bool) -> np.ndarray:
    """One pattern for both zeros and for every NaN, with the high bits folded into the low."""
    plain = values + 0.0
    plain[np.isnan(plain)] = np.inf
    bits = plain.view(np.uint64)
    if rounded:
        bits += np.uint64(1 << (_ROUNDED_BITS - 1))
        bits &= ~np.uint64((1 << _ROUNDED_BITS) - 1)
    return bits ^ (bits >> np.uint64(26)) ^ (bits >> np.uint64(52))


def mostly_repeats(hashes: np.ndarray) -> bool:
    """Whether being identical to one of these rows says little about being that row."""
    return 2 * len(pd.unique(hashes)) < len(hashes)


def find_rows(known: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, bool]:
    """Which of `hashes` are among the sorted `known` rows, and whether all of those are present.

    Where most known rows repeat, each stands for one row only, not for all that equal it.
    """
    copies = np.searchsorted(known, hashes, "right") - np.searchsorted(known, hashes, "left")
    if not mostly_repeats(known):
        return copies > 0, bool(np.isin(known, hashes).all())
    found = pd.Series(hashes).groupby(hashes).cumcount().to_numpy() < copies
    return found, int(found.sum()) == len(known)
