"""Forecasts for copies of rows in which some cells have other values."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmcli.control import Control
from svmcli.steps import Columns
from svmcli.steps.category import Category, positions
from svmcli.steps.columns import SPARSE, spans
from svmcli.workflow.fitted.deciding import ModelOutput
from svmcli.workflow.fitted.model import Model

# Copies of a row that a recipe holds at once, and the batch past which more is no faster.
_COPIES = 6
_LARGEST_BATCH_BYTES = 96 * 2**20


class Change(NamedTuple):
    """Copies of `rows` with `values` in one column, coded as by `Columns.values`."""

    column: str
    rows: np.ndarray
    values: np.ndarray


def changed(data: Columns, changes: Sequence[Change]) -> Columns:
    """The copies of all changes, one after another."""
    copies = data.take(np.concatenate([change.rows for change in changes]))
    ends = np.cumsum([len(change.rows) for change in changes])
    codes = {name: column.codes.copy() for name, column in copies.categories.items()}
    dense = {name: place for place, name in enumerate(data.number_names)}
    sparse = []
    for change, end in zip(changes, ends, strict=True):
        places = slice(end - len(change.rows), end)
        if change.column in codes:
            codes[change.column][places] = np.nan_to_num(change.values, nan=-1)
        elif data.kinds[change.column] == SPARSE:
            sparse.append(change._replace(rows=np.arange(places.start, end)))
        else:
            copies.numbers[dense[change.column], places] = change.values
    categories = {name: Category(codes[name], data.categories[name].levels) for name in codes}
    return replace(copies, categories=categories, sparse=_with_cells(copies, sparse))


def _with_cells(data: Columns, changes: list[Change]) -> object:
    if not changes:
        return data.sparse
    from scipy.sparse import coo_array

    rows = np.concatenate([change.rows for change in changes])
    places = positions([change.column for change in changes], data.sparse_names)
    replaced = np.full(len(data), -1)
    replaced[rows] = np.repeat(places, [len(change.rows) for change in changes])
    old = data.sparse.tocoo()
    kept = old.col != replaced[old.row]
    values = np.concatenate([old.data[kept], *(change.values for change in changes)])
    cells = np.r_[old.row[kept], rows], np.r_[old.col[kept], replaced[rows]]
    matrix = coo_array((values, cells), old.shape).tocsr()
    matrix.eliminate_zeros()
    return matrix


def batch_rows(model: Model, data: Columns, control: Control) -> int:
    """How many rows one forecast may take within the memory budget."""
    stored = 0 if data.sparse is None else 2 * data.sparse.nnz / len(data)
    vectors = model.machine.vectors
    features = len(model.recipe.features) if isinstance(vectors, np.ndarray) else 0
    width = len(data.number_names) + stored + features + len(model.machine.intercept) + 32
    return max(1, int(min(control.budget, _LARGEST_BATCH_BYTES) / (8 * _COPIES * width)))


def forecasts(
    model: Model, data: Columns, changes: Iterable[Change], control: Control
) -> Iterator[ModelOutput]:
    """One forecast for each change. Many changes share a pass through the recipe and the SVM."""
    room = batch_rows(model, data, control)
    for batch in _batches(changes, room):
        whole = forecast_in_pieces(model, changed(data, batch), control)
        sizes = [len(change.rows) for change in batch]
        for size, end in zip(sizes, np.cumsum(sizes), strict=True):
            yield whole.take(np.arange(end - size, end))


def forecast_in_pieces(model: Model, data: Columns, control: Control) -> ModelOutput:
    room = batch_rows(model, data, control) if len(data) else 1
    control = replace(control, rough=True)
    if len(data) <= room:
        return model.forecast(data, control)[0]
    pieces = (data.take(np.arange(span.start, span.stop)) for span in spans(len(data), room))
    decisions = [model.forecast(piece, control)[0].decision for piece in pieces]
    return model.rule.apply(np.concatenate(decisions))


def _batches(changes: Iterable[Change], room: int) -> Iterator[list[Change]]:
    batch: list[Change] = []
    used = 0
    for change in changes:
        if batch and used + len(change.rows) > room:
            yield batch
            batch = []
            used = 0
        batch.append(change)
        used += len(change.rows)
    if batch:
        yield batch
