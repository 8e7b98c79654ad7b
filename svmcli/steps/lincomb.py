"""The filter for columns that are linear combinations of others."""

from typing import Any, Self

import numpy as np

from svmcli.errors import SvmError
from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import NUMBER, SPARSE, Columns, spans
from svmcli.steps.engine.step import Filter, require_time

# A column is a combination of others if they leave under this share of its length, as in R's qr.
_MIN_RESIDUAL = 1e-7
# Columns that are projected in one matrix product.
_PANEL_COLUMNS = 32


class Lincomb(Filter):
    """From left to right, drop each column that is a linear combination of those kept.

    There is no intercept, so one complete set of indicators survives. Rows with gaps are ignored.
    """

    name = "lincomb"
    takes = (NUMBER, SPARSE)
    drops = "linear combinations of other columns"

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        matrix = data.complete_matrix(columns)
        if not isinstance(matrix, np.ndarray):
            matrix = matrix.tocsc()
            needed = 8 * matrix.shape[0] * min(matrix.shape)
            if needed > control.budget:
                raise SvmError(
                    f"these sparse columns need {needed / 1e6:,.0f} MB",
                    cure="raise --memory, or give the step fewer columns",
                )
        with serial_blas():
            kept = _independent(matrix, control)
        why = "a linear combination of earlier columns"
        return cls.dropping({columns[place]: why for place in np.flatnonzero(~kept)})


def _independent(matrix: Any, control: Control) -> np.ndarray:
    """Return which columns are independent of the earlier ones, by blocked Gram-Schmidt."""
    rows, width = matrix.shape
    basis = np.empty((min(rows, width), rows))
    rank = 0
    kept = np.zeros(width, bool)
    for part in spans(width, _PANEL_COLUMNS):
        require_time(control)
        if rank == rows:
            break
        panel = matrix[:, part].T
        panel = panel if isinstance(panel, np.ndarray) else panel.toarray()
        panel = panel / np.maximum(np.abs(panel).max(axis=1, keepdims=True), 1e-300)
        lengths = np.linalg.norm(panel, axis=1)
        start = rank
        for place, column in enumerate(_residual(panel, basis[:rank])):
            rest = _residual(column, basis[start:rank])
            length = np.sqrt(rest @ rest)
            if length > _MIN_RESIDUAL * lengths[place] and rank < rows:
                basis[rank] = rest / length
                kept[part.start + place] = True
                rank += 1
    return kept


def _residual(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return what the basis leaves of the vectors. A second pass removes the rounding error."""
    for _ in range(2):
        vectors = vectors - (vectors @ basis.T) @ basis
    return vectors
