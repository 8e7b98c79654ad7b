"""Predict copies of rows in which one column has other values, in batches that fit in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from svmcli.model.parts import FittedModel
from svmcli.model.postprocessing import ModelOutput
from svmcli.runtime.control import Control
from svmcli.steps import Columns
from svmcli.steps.engine.category import Category, positions
from svmcli.steps.engine.columns import SPARSE, spans

# A recipe holds about six float64 copies of a value at once.
_BYTES_PER_VALUE = 6 * 8
# A larger batch is slower.
_MAX_BATCH_BYTES = 32 * 2**20
# An allowance for a row's codes, masks and results.
_OTHER_VALUES_PER_ROW = 32


class Change(NamedTuple):
    """Asks for copies of `rows` that have `values` in one column, coded as by `Columns.values`."""

    column: str
    rows: np.ndarray
    values: np.ndarray


def changed_copies(data: Columns, changes: Sequence[Change]) -> Columns:
    """Return the copies that the changes ask for, one change after another."""
    copies = data.take(np.concatenate([change.rows for change in changes]))
    ends = np.cumsum([len(change.rows) for change in changes])
    codes = {name: column.codes.copy() for name, column in copies.categories.items()}
    dense_places = {name: place for place, name in enumerate(data.number_names)}
    sparse_changes = []
    for change, end in zip(changes, ends, strict=True):
        rows = slice(end - len(change.rows), end)
        if change.column in codes:
            codes[change.column][rows] = np.nan_to_num(change.values, nan=-1)
        elif data.kinds[change.column] == SPARSE:
            sparse_changes.append(change._replace(rows=np.arange(rows.start, end)))
        else:
            copies.numbers[dense_places[change.column], rows] = change.values
    categories = {name: Category(codes[name], data.categories[name].levels) for name in codes}
    return replace(copies, categories=categories, sparse=_changed_sparse(copies, sparse_changes))


def _changed_sparse(data: Columns, changes: list[Change]) -> Any:
    """Return the sparse block with the changes made in it. No two changes share a row."""
    if not changes:
        return data.sparse
    from scipy.sparse import coo_array

    rows = np.concatenate([change.rows for change in changes])
    places = positions([change.column for change in changes], data.sparse_names)
    changed_column = np.full(len(data), -1)
    changed_column[rows] = np.repeat(places, [len(change.rows) for change in changes])
    old = data.sparse.tocoo()
    kept = old.col != changed_column[old.row]
    values = np.concatenate([old.data[kept], *(change.values for change in changes)])
    cell_rows = np.concatenate([old.row[kept], rows])
    cell_columns = np.concatenate([old.col[kept], changed_column[rows]])
    matrix = coo_array((values, (cell_rows, cell_columns)), old.shape).tocsr()
    matrix.eliminate_zeros()
    return matrix


def predict_changes(
    model: FittedModel,
    data: Columns,
    changes: Iterable[Change],
    control: Control,
    pairs: bool = False,
) -> Iterator[ModelOutput]:
    """Yield the output for each change. Many changes share a pass through the recipe and the SVM.

    pairs: keep the decision value of every class pair, however many classes there are.
    """
    step = _batch_rows(model, data, control)
    for batch in _batches(changes, step):
        output = predict_rows(model, changed_copies(data, batch), control, pairs, step)
        sizes = [len(change.rows) for change in batch]
        for size, end in zip(sizes, np.cumsum(sizes), strict=True):
            yield output.take(np.arange(end - size, end))


def predict_rows(
    model: FittedModel, data: Columns, control: Control, pairs: bool = False, step: int = 0
) -> ModelOutput:
    """Return the output for all rows, to the precision that a score or a plot needs.

    step: how many rows to predict at once, if that is known already.
    """
    step = step or _batch_rows(model, data, control)
    if len(data) <= step:
        return model.output(data, control, pairs, "float32")[0]
    blocks = (data.take(np.arange(span.start, span.stop)) for span in spans(len(data), step))
    return ModelOutput.concatenate(
        [model.output(block, control, pairs, "float32")[0] for block in blocks]
    )


def _batch_rows(model: FittedModel, data: Columns, control: Control) -> int:
    """Return how many rows like these can be predicted at once within the memory budget."""
    values = len(data.number_names) + _OTHER_VALUES_PER_ROW
    if data.sparse is not None:
        values += 2 * data.sparse.nnz // max(len(data), 1)
    for prepared in model.feature_matrices(data.take(np.arange(min(len(data), 1))), control):
        values += model.n_pairs
        if isinstance(prepared.matrix, np.ndarray):
            values += len(prepared.names)
    return max(1, min(control.budget, _MAX_BATCH_BYTES) // (_BYTES_PER_VALUE * values))


def _batches(changes: Iterable[Change], max_rows: int) -> Iterator[list[Change]]:
    batch: list[Change] = []
    n_rows = 0
    for change in changes:
        if batch and n_rows + len(change.rows) > max_rows:
            yield batch
            batch = []
            n_rows = 0
        batch.append(change)
        n_rows += len(change.rows)
    if batch:
        yield batch
