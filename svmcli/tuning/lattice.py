"""Hill climbing on logarithmic grids of settings, such as gamma and cost.

It scores a small grid around what the data suggests, then the winner's neighbours until they bring
no gain, and last the points halfway to its diagonal neighbours.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from svmcli.settings.declared import Candidate
from svmcli.training.results import CVResult
from svmcli.training.validation import CrossValidator
from svmcli.tuning.ranges import LogGrid

# A new winner must gain this many standard errors for its neighbours to be tried.
MIN_GAIN = 0.05

Exponents = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Lattice:
    """One kernel with its other settings fixed, and the logarithmic grids of those searched."""

    base: Candidate
    grids: list[LogGrid]

    def candidate(self, exponents: Exponents) -> Candidate:
        """Return the candidate at a point."""
        pairs = zip(self.grids, exponents, strict=True)
        values: dict[str, Any] = {grid.name: grid.value(exponent) for grid, exponent in pairs}
        return replace(self.base, **values)

    def first_points(self) -> list["Point"]:
        """Return the points that a search starts from."""
        return [Point(self, exponents) for exponents in product(*(g.first for g in self.grids))]


class Point(NamedTuple):
    lattice: Lattice
    exponents: Exponents

    def neighbours(self, moves: Iterable[Exponents]) -> Iterator["Point"]:
        """Yield the points that these moves lead to, as far as they lie within the grids."""
        for move in moves:
            moved = tuple(start + step for start, step in zip(self.exponents, move, strict=True))
            if all(map(LogGrid.reaches, self.lattice.grids, moved)):
                yield Point(self.lattice, moved)


def results_at(
    points: list[Point], cross_validate: Callable[[list[Candidate]], list[CVResult]]
) -> dict[Point, CVResult]:
    """Return the result at each point that the deadline allowed."""
    candidates = [point.lattice.candidate(point.exponents) for point in points]
    point_of = dict(zip(candidates, points, strict=True))
    return {point_of[result.candidate]: result for result in cross_validate(candidates)}


def hill_climb(
    validator: CrossValidator, lattices: list[Lattice], n_folds: int | None = None
) -> dict[Point, CVResult]:
    """Score each lattice's first points, then move outwards from its best while that gains."""
    cross_validate = partial(validator.cross_validate, n_folds=n_folds)
    results: dict[Point, CVResult] = {}
    best_scores = dict.fromkeys(lattices, -np.inf)

    def score(point: Point) -> float:
        return results[point].score

    points = [point for lattice in lattices for point in lattice.first_points()]
    while points and not validator.control.expired():
        results |= results_at(points, cross_validate)
        best_points: dict[Lattice, Point] = {}
        for point in results:
            if score(point) > score(best_points.setdefault(point.lattice, point)):
                best_points[point.lattice] = point
        points = []
        for lattice, best in best_points.items():
            if score(best) > best_scores[lattice] + MIN_GAIN * np.nan_to_num(results[best].se[0]):
                best_scores[lattice] = score(best)
                around = best.neighbours(product((-1, 0, 1), repeat=len(lattice.grids)))
                points += [point for point in around if point not in results]
    if results and not validator.control.expired():
        best = max(results, key=score)
        halfway = best.neighbours(product((-0.5, 0.5), repeat=len(best.exponents)))
        untried = [point for point in halfway if point not in results]
        results |= results_at(untried, cross_validate)
    return results
