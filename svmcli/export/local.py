"""The decision values of a local model as graph operators.

Features and coordinates are rounded to float32 as the model rounds them, so that every row finds
the same cells.
"""

from collections.abc import Sequence

import numpy as np

from svmcli.export.graph import Tensor, total
from svmcli.svm import class_pairs
from svmcli.svm.local.cells import CellSVMs, by_cell
from svmcli.svm.local.model import MAX_FEATURE_SIZE, LocalSVM
from svmcli.svm.local.partition import Partition
from svmcli.svm.relevance.embedding import Embedding

Array = np.ndarray


def of_distances(kernel: str, distances: Tensor, gamma: float) -> Tensor:
    """Return the values of the rbf, laplace or matern kernel."""
    if kernel == "rbf":
        return (distances * distances * -float(gamma)).op("Exp")
    if kernel == "laplace":
        return (distances * -float(gamma)).op("Exp")
    r = distances * float(np.sqrt(3) * gamma)
    return (r + 1.0) * (-r).op("Exp")


def local_decision_values(svm: LocalSVM, X: Tensor) -> Tensor:
    """Return (rows, pairs), as `LocalSVM.decision_function` does."""
    standardization = svm.parts.standardization
    low_rank = svm.parts.low_rank
    kernel = svm.params.kernel
    X = (X - standardization.center) / standardization.scale
    X = _rounded(X.clip(-MAX_FEATURE_SIZE, MAX_FEATURE_SIZE))
    embedding = low_rank.embedding
    landmarks = X.graph.constant(embedding(low_rank.landmarks).astype(float))
    distances = _embedded(X, embedding).by_row(
        lambda z: row_distances(z, landmarks, *_widths(embedding))
    )
    outputs = of_distances(kernel.name, distances, 1) @ low_rank.coef.T.astype(float)
    outputs += X @ low_rank.slopes.T.astype(float) + low_rank.intercept
    if low_rank.curves:
        rises = np.concatenate([np.diff(curve, axis=0) for curve in low_rank.curves])
        outputs += all_ramps(X, embedding.warped, low_rank.knots) @ rises
        outputs += np.sum([curve[0] for curve in low_rank.curves], axis=0)
    if svm.parts.cells is not None:
        outputs += _cell_outputs(svm.parts.cells, X, kernel.name, kernel.settings["gamma"])
    if svm.n_classes > 2:
        first, second = np.array(class_pairs(svm.n_classes)).T
        outputs = outputs.take(first) - outputs.take(second)
    return outputs + svm.intercept


def _rounded(values: Tensor) -> Tensor:
    return values.cast(np.float32).cast(float)


def all_ramps(X: Tensor, features: Array, knots: Sequence[Array]) -> Tensor:
    """Return what `embedding.all_ramps` does."""
    starts = np.concatenate([own[:-1] for own in knots], dtype=float)
    widths = np.concatenate([np.diff(own.astype(float)) for own in knots])
    repeated = X.take(np.repeat(features, [len(own) - 1 for own in knots]))
    return ((repeated - starts) / widths).clip(0.0, 1.0)


def _embedded(X: Tensor, embedding: Embedding) -> Tensor:
    factors = embedding.weights[: embedding.n_features]
    Z = X * np.sqrt(factors).astype(np.float32).astype(float)
    if embedding.n_warps:
        Z = Z.beside(warps(X, embedding.warped, embedding.knots, embedding.levels))
    return _rounded(Z)


def warps(X: Tensor, features: Array, knots: Sequence[Array], levels: Sequence[Array]) -> Tensor:
    """Return (rows, warps): these features through piecewise linear functions that start at 0."""
    rises = np.concatenate([np.diff(own) for own in levels])
    by_warp = np.eye(len(levels)).repeat([len(own) - 1 for own in levels], axis=0)
    return _rounded(all_ramps(X, features, knots) @ (by_warp * rises[:, None]))


def row_distances(z: Tensor, vectors: Tensor, n_plain: int, n_warps: int) -> Tensor:
    """Return the distances (vectors,) from one row, whose last coordinates are warps."""
    if not n_warps:
        return (vectors - z).op("ReduceL2", [1], keepdims=0)
    is_warp = np.repeat([0.0, 1.0], [n_plain, n_warps])
    sizes = (vectors - z).op("Abs")
    return (sizes * (sizes * (1 - is_warp) + is_warp)).sum(keepdims=False).op("Sqrt")


def _widths(embedding: Embedding) -> tuple[int, int]:
    return embedding.n_features, embedding.n_warps


def _cell_outputs(cells: CellSVMs, X: Tensor, kernel: str, gamma: float) -> Tensor:
    Z = _embedded(X, cells.embedding)
    vectors = X.graph.constant(cells.embedding(cells.rows.unpacked()))

    def of_partition(number: int, partition: Partition) -> Tensor:
        order, starts = by_cell(cells.cells[number], partition.n_cells)
        members = X.graph.constant(order.astype(np.int32))
        coef = X.graph.constant(np.ascontiguousarray(cells.coef[number].T))

        def of_row(z: Tensor, cell: Tensor) -> Tensor:
            span = [cell.cast(np.int64).pick(ends) for ends in (starts[:-1], starts[1:])]
            own = vectors.op("Gather", members.op("Slice", *span)).cast(float)
            values = (
                of_distances(kernel, row_distances(z, own, *_widths(cells.embedding)), gamma) + 1.0
            )
            return values @ coef.op("Slice", *span).cast(float)

        return Z.by_row(of_row, _cells(Z, partition))

    return total(of_partition(*each) for each in enumerate(cells.partitions))


def _cells(Z: Tensor, partition: Partition) -> Tensor:
    """Return (rows, 1), each row's cell as a float. A row that has reached its cell stays there."""
    node = (Z.zero_if_finite() < 0.0).cast(np.int64).take(0)
    depth = 0
    level = np.arange(min(1, len(partition.thresholds)))
    while len(level):
        depth += 1
        level = partition.children[level][partition.children[level] >= 0]
    coordinates = Z.graph.constant(partition.coordinates)
    directions = Z.graph.constant(partition.directions)
    thresholds = Z.graph.constant(partition.thresholds)
    children = Z.graph.constant(partition.children.ravel())
    for _ in range(depth):
        at = node.op("Max", 0)
        values = Z.op("GatherElements", at.pick(coordinates), axis=1)
        is_above = (values * at.pick(directions)).sum(keepdims=False) > at.pick(thresholds)
        node = (node < 0).choose(node, (at * 2 + is_above.cast(np.int64)).pick(children))
    return (-node - 1).op("Max", 0).op("Unsqueeze", [1]).cast(float)
