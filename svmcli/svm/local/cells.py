"""Least-squares SVMs on the cells of several partitions, whose mean corrects the low-rank model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from svmcli.files.saved import Saved
from svmcli.kernels.kernel import Form
from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control
from svmcli.svm.local.partition import Partition, make_partition
from svmcli.svm.packing import PackedRows
from svmcli.svm.relevance.embedding import Embedding

Array = np.ndarray

# The most rows in a cell. Many classes share its factorisation, so they can afford larger cells.
CELL_ROWS = 512
CELL_ROWS_OF_MANY_CLASSES = 1024
PARTITIONS = 4
CELLS_PER_TASK = 8
# The leave-one-out predictions of at most this many rows set the weight of the correction.
MAX_LEFT_OUT_ROWS = 10_000
# The correction is dropped unless that weight is this many standard errors above 0.
MIN_STANDARD_ERRORS = 1.5
MAX_WEIGHT = 2.0


@dataclass(frozen=True, eq=False)
class CellSVMs(Saved):
    """For each partition, a kernel expansion on each cell. A row gets the sum of its cells'.

    rows: the distinct training rows, as features.
    cells: (partitions, rows) the cell that each of them lies in.
    coef: (partitions, outputs, rows), in the order of the cells. The kernel has 1 added to it, so
        a cell's intercept is the sum of its coefficients.
    """

    embedding: Embedding
    rows: PackedRows
    partitions: tuple[Partition, ...]
    cells: Array
    coef: Array

    def __post_init__(self) -> None:
        n_rows, n_features = self.rows.shape
        n_coordinates = n_features + self.embedding.n_warps
        pairs = zip(self.partitions, self.cells, strict=True)
        if (
            n_features != self.embedding.n_features
            or self.cells.shape != (len(self.partitions), n_rows)
            or self.coef.shape[::2] != self.cells.shape
            or any(cells.max() != partition.n_cells - 1 for partition, cells in pairs)
            or any(np.setdiff1d(p.coordinates, range(n_coordinates)).size for p in self.partitions)
        ):
            raise ValueError("the cells and their rows do not match")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _vectors(self) -> Array:
        return self.embedding(self.rows.unpacked())

    @cached_property
    def _members(self) -> list[tuple[Array, Array]]:
        pairs = zip(self.cells, self.partitions, strict=True)
        return [by_cell(cells, partition.n_cells) for cells, partition in pairs]

    @cached_property
    def _intercepts(self) -> list[Array]:
        """(cells, outputs) for each partition."""
        pairs = zip(self.coef, self._members, strict=True)
        return [np.add.reduceat(coef.T, starts[:-1], dtype=float) for coef, (_, starts) in pairs]

    def outputs(self, X: Array, form: Form, control: Control) -> Array:
        """Return (rows, outputs) for the float32 features X."""
        from svmcli.kernels.cpu.mixed import cell_sums

        Z = self.embedding(X)
        vectors = self._vectors
        intercepts = self._intercepts

        def of_partition(number: int, _: Control) -> Array:
            partition = self.partitions[number]
            cells = partition.cells(Z)
            rows = by_cell(cells, partition.n_cells)
            expansion = vectors, *self._members[number], self.coef[number]
            sums = np.empty((len(Z), self.coef.shape[1]))
            cell_sums(*expansion, Z, *rows, self.embedding.n_warps, form, sums)
            sums += intercepts[number][cells]
            return sums

        numbers = range(len(self.partitions))
        if len(X) < CELL_ROWS:  # Threads would cost more than they save.
            return np.sum([of_partition(number, control) for number in numbers], axis=0)
        return np.sum(control.map(of_partition, numbers), axis=0)


def by_cell(cells: Array, n_cells: int) -> tuple[Array, Array]:
    """Return the rows in the order of their cells, and where each cell starts (cells + 1,)."""
    ends = np.bincount(cells, minlength=n_cells).cumsum()
    return np.argsort(cells, kind="stable"), np.append(0, ends)


class _Cell(NamedTuple):
    """The rows of one cell. Leave-one-out predictions are wanted for the first `n_left_out`."""

    Z: Array
    targets: Array
    ridges: Array
    n_left_out: int


@dataclass(frozen=True)
class _Tasks(Sequence[list[_Cell]]):
    """Batches of cells, whose rows are copied only when a thread or a worker is ready for them."""

    everything: _Cell
    members: list[Array]

    def __len__(self) -> int:
        return -(-len(self.members) // CELLS_PER_TASK)

    def __getitem__(self, number: Any) -> Any:
        start = range(0, len(self.members), CELLS_PER_TASK)[number]
        Z, targets, ridges, n_left_out = self.everything
        return [
            _Cell(Z[rows], targets[rows], ridges[rows], int(rows.searchsorted(n_left_out)))
            for rows in self.members[start : start + CELLS_PER_TASK]
        ]


def fit_cells(
    X: Array,
    residuals: Array,
    weights: Array,
    embedding: Embedding,
    form: Form,
    ridge: float,
    seed: int,
    control: Control,
) -> tuple[CellSVMs | None, bool]:
    """Fit the residuals of rows in random order, and say whether that ended before the deadline.

    There are no cells if it did not, or if they do not predict the residuals of left-out rows.
    """
    Z = embedding(X)
    distinct, residuals, weights = _merge_copies(Z, residuals, weights)
    if len(distinct) < len(X):
        X = X[distinct]
        Z = Z[distinct]

    cell_rows = CELL_ROWS if residuals.shape[1] == 1 else CELL_ROWS_OF_MANY_CLASSES

    def cut(Z: Array, number: int, _: Control) -> tuple[Partition, Array]:
        random = np.random.default_rng([seed, number])
        return make_partition(Z, embedding.n_warps, cell_rows, random)

    partitions, cells = zip(*control.map(partial(cut, Z), range(PARTITIONS)), strict=True)
    members = []
    for partition, own in zip(partitions, cells, strict=True):
        order, starts = by_cell(own, partition.n_cells)
        members += np.split(order, starts[1:-1])
    n_left_out = min(-(-len(X) // 3), MAX_LEFT_OUT_ROWS)
    tasks = _Tasks(_Cell(Z, residuals, ridge / weights, n_left_out), members)
    solve = partial(_solve_cells, embedding.n_warps, form)
    solved = [cell for batch in control.distribute(solve, tasks, "fitting cells") for cell in batch]
    del Z, tasks  # Packing the rows needs the memory.
    if len(solved) < len(members):
        return None, False
    left_out = np.zeros((n_left_out, residuals.shape[1]))
    for rows, (_, predicted) in zip(members, solved, strict=True):
        left_out[rows[: len(predicted)]] += predicted / PARTITIONS
    weight = _best_weight(left_out, residuals[:n_left_out], weights[:n_left_out, None])
    if not weight:
        return None, True
    coef = np.concatenate([own for own, _ in solved]).reshape(PARTITIONS, len(X), -1)
    coef = np.ascontiguousarray(coef.swapaxes(1, 2) * np.float32(weight / PARTITIONS))
    return CellSVMs(embedding, PackedRows.of(X), partitions, np.array(cells), coef), True


def _merge_copies(Z: Array, targets: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the first of each set of equal rows, with their mean target and their total weight."""
    keys = np.einsum("ij,j->i", Z.view(np.uint32), _odd_numbers(Z.shape[1]))
    codes = pd.factorize(keys)[0]
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    totals = np.bincount(codes, weights)
    means = [np.bincount(codes, weights * column) / totals for column in targets.T]
    return first, np.array(means, np.float32).T, totals


def _odd_numbers(count: int) -> Array:
    """Return the factors of a hash that sums a row's bit patterns modulo 2^64."""
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _solve_cells(
    n_warps: int, form: Form, cells: list[_Cell], control: Control
) -> list[tuple[Array, Array]]:
    """Return `_solve_cell` of each cell, or nothing if the deadline has passed."""
    import svmcli.runtime.lapack  # noqa: F401  (its library must be loaded before BLAS is limited)

    with serial_blas():
        return [] if control.expired() else [_solve_cell(n_warps, form, cell) for cell in cells]


def _solve_cell(n_warps: int, form: Form, cell: _Cell) -> tuple[Array, Array]:
    """Return a cell's coefficients (rows, outputs), and its leave-one-out predictions.

    A row's leave-one-out residual is its coefficient over its diagonal entry of the inverse. The
    rows are reversed, because the inverse's last block needs only the factor's last block.
    """
    from svmcli.kernels.cpu.mixed import PackedCoordinates
    from svmcli.runtime.lapack import cholesky, cholesky_solve, positive_definite_inverse
    from svmcli.svm.relevance.leave_one_out import MIN_RIDGE

    K = PackedCoordinates(cell.Z[::-1], n_warps).block(form=form)
    jitter = MIN_RIDGE
    while True:
        system = K + 1
        np.fill_diagonal(system, 2 + jitter + cell.ridges[::-1])
        try:
            factor = cholesky(system)
            break
        except np.linalg.LinAlgError:
            jitter *= 10
    coef = cholesky_solve(factor, cell.targets[::-1].T).T[::-1]
    count = cell.n_left_out
    if not count:
        return coef, cell.targets[:0]
    corner = np.triu(factor[-count:, -count:])
    diagonal = positive_definite_inverse(corner.T @ corner).diagonal()[::-1]
    return coef, cell.targets[:count] - coef[:count] / diagonal[:, None]


def _best_weight(predicted: Array, targets: Array, weights: Array) -> float:
    """Return the least-squares factor of the predictions, or 0 if they may be mere noise."""
    products = (weights * predicted * targets).sum(axis=1)
    if products.sum() <= MIN_STANDARD_ERRORS * np.linalg.norm(products):
        return 0.0
    return min(float(products.sum() / (weights * predicted**2).sum()), MAX_WEIGHT)
