"""Cut the rows into small cells, along random directions of high variance."""

from dataclasses import dataclass

import numpy as np

from svmcli.files.saved import Saved

Array = np.ndarray

# A direction is made of this many coordinates, so that a row finds its cell quickly.
DIRECTION_SIZE = 8
# The rows of a node that show in which directions it is wide.
SAMPLE_ROWS = 256


@dataclass(frozen=True, eq=False)
class Partition(Saved):
    """A binary tree whose root is node 0. Without nodes, it has one cell.

    A row goes to a node's second child if its projection exceeds the node's threshold.

    coordinates, directions: (nodes, size), the coordinates that are projected, and their factors.
    children: (nodes, 2), each a later node, or -1 - c for the cell c.
    """

    coordinates: Array
    directions: Array
    thresholds: Array
    children: Array

    def __post_init__(self) -> None:
        n_nodes = len(self.thresholds)
        is_later = (self.children > np.arange(n_nodes)[:, None]) & (self.children < n_nodes)
        is_cell = (self.children < 0) & (self.children >= -self.n_cells)
        if (
            self.children.shape != (n_nodes, 2)
            or not (is_later | is_cell).all()
            or self.coordinates.shape != self.directions.shape
            or self.coordinates.shape[:-1] != (n_nodes,)
        ):
            raise ValueError("the nodes of a partition do not make a tree")

    @property
    def n_cells(self) -> int:
        return len(self.thresholds) + 1

    def cells(self, Z: Array) -> Array:
        """Return the cell of each row of the coordinates Z."""
        from svmcli.svm.local.routing import route

        cells = np.zeros(len(Z), np.min_scalar_type(self.n_cells))
        if len(self.thresholds):
            nodes = np.empty(len(Z), np.intp)
            route(Z, self.coordinates, self.directions, self.thresholds, self.children, nodes)
            cells[:] = -1 - nodes
        return cells


def make_partition(
    Z: Array, n_warps: int, max_rows: int, random: np.random.Generator
) -> tuple[Partition, Array]:
    """Return a partition of distinct rows into cells of at most `max_rows`, and each row's cell."""
    size = min(DIRECTION_SIZE, Z.shape[1])
    nodes: list[tuple[Array, Array, float]] = []
    children: list[list[int]] = []
    cells = np.empty(len(Z), np.intp)
    n_cells = 0
    # Each entry has a node's rows, its parent's children, and its own place among those.
    waiting = [(np.arange(len(Z)), [0], 0)]
    while waiting:
        rows, siblings, place = waiting.pop()
        if len(rows) <= max_rows:
            cells[rows] = n_cells
            n_cells += 1
            siblings[place] = -n_cells
            continue
        coordinates, direction = _wide_direction(Z, rows, n_warps, size, random)
        along = _projected(Z, rows, coordinates, direction)
        if along.min() == along.max():  # The sample missed the few rows that differ.
            coordinates = np.full(size, np.ptp(Z[rows], axis=0).argmax())
            direction = np.eye(size)[0]
            along = _projected(Z, rows, coordinates, direction)
        n_parts = -(-len(rows) // max_rows)
        threshold = _gap_near(along, len(rows) * (n_parts // 2) // n_parts)
        siblings[place] = len(nodes)
        nodes.append((coordinates, direction, threshold))
        children.append([0, 0])
        is_above = along > threshold
        waiting += [(rows[~is_above], children[-1], 0), (rows[is_above], children[-1], 1)]
    partition = Partition(
        np.array([node[0] for node in nodes], np.intp).reshape(-1, size),
        np.array([node[1] for node in nodes], float).reshape(-1, size),
        np.array([node[2] for node in nodes], float),
        np.array(children, np.intp).reshape(-1, 2),
    )
    return partition, cells.astype(np.min_scalar_type(n_cells))


def _wide_direction(
    Z: Array, rows: Array, n_warps: int, size: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Return the largest coordinates of a random direction after two steps of power iteration."""
    sample = Z[rows[:SAMPLE_ROWS]].astype(float)
    sample -= sample.mean(axis=0)
    # A warp adds its absolute difference to the squared distance, so it counts by its root.
    scales = np.ones(Z.shape[1])
    warps = slice(Z.shape[1] - n_warps, None)
    scales[warps] = 1 / np.sqrt(2 * sample[:, warps].std(axis=0) + 1e-12)
    sample *= scales
    direction = random.normal(size=Z.shape[1])
    for _ in range(2):
        direction = sample.T @ (sample @ direction)
        direction /= np.linalg.norm(direction) + 1e-300
    largest = np.argsort(-np.abs(direction) * sample.std(axis=0), kind="stable")[:size]
    return largest, (direction * scales)[largest]


def _projected(Z: Array, rows: Array, coordinates: Array, direction: Array) -> Array:
    from svmcli.svm.local.routing import project

    along = np.empty(len(rows))
    project(Z, rows, coordinates[None], direction[None], along)
    return along


def _gap_near(values: Array, rank: int) -> float:
    """Return the point between two distinct values that has nearest to `rank` values below it."""
    pivot = np.partition(values, rank)[rank]
    below = values[values < pivot]
    above = values[values > pivot]
    is_lower_gap_nearer = rank - len(below) <= len(values) - len(above) - rank
    if len(below) and (is_lower_gap_nearer or not len(above)):
        return float(min((below.max() + pivot) / 2, np.nextafter(pivot, -np.inf)))
    return float(min((pivot + above.min()) / 2, np.nextafter(above.min(), -np.inf)))
