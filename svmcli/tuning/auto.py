"""The search that needs no grid.

It scores a small grid around what the data suggests, then the winner's neighbours until they bring
no gain, and last the points halfway to its diagonal neighbours. On large data it does that on a
sample, and carries ever fewer candidates to ever larger samples.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from svmcli.errors import SvmError
from svmcli.resampling import subsample
from svmcli.tuning.racing import first_round_folds, raced
from svmcli.tuning.ranges import LogGrid
from svmcli.tuning.space import variants
from svmcli.workflow.notes import log_info
from svmcli.workflow.settings.axes import crossed
from svmcli.workflow.settings.config import Config
from svmcli.workflow.training import Candidate
from svmcli.workflow.validation import CrossValidator, CVResult

FIRST_SAMPLE_ROWS = 4000
# Each sample has this many times the rows of the one before.
SAMPLE_GROWTH = 4
# A sample saves time only if the data has this many times its rows.
MIN_DATA_TO_SAMPLE_RATIO = 3
MIN_ROWS_TO_SAMPLE = MIN_DATA_TO_SAMPLE_RATIO * FIRST_SAMPLE_ROWS
# The candidates that go on to a larger sample, and those that go on to all rows.
CARRIED_CANDIDATES = 4
FINALISTS = 3
# Test rows that are enough to tell two candidates apart.
ENOUGH_TEST_ROWS = 15_000
# A new winner must gain this many standard errors for its neighbours to be tried.
MIN_GAIN = 0.05

Exponents = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class _Lattice:
    """One kernel with its other settings fixed, and the logarithmic grids of those searched."""

    settings: Candidate
    grids: list[LogGrid]
    _candidates: dict[Exponents, Candidate] = field(default_factory=dict)

    def candidate(self, exponents: Exponents) -> Candidate:
        """Return the candidate at a point, always as the same object."""
        if exponents not in self._candidates:
            pairs = zip(self.grids, exponents, strict=True)
            values = {grid.name: grid.value(exponent) for grid, exponent in pairs}
            self._candidates[exponents] = replace(self.settings, **values)  # type: ignore[arg-type]
        return self._candidates[exponents]


class _Point(NamedTuple):
    lattice: _Lattice
    exponents: Exponents

    def neighbours(self, moves: Iterable[Exponents]) -> Iterator["_Point"]:
        """Yield the points that these moves lead to, as far as they lie within the grids."""
        for move in moves:
            moved = tuple(start + step for start, step in zip(self.exponents, move, strict=True))
            if all(map(LogGrid.reaches, self.lattice.grids, moved)):
                yield _Point(self.lattice, moved)


def auto(validator: CrossValidator, config: Config) -> list[CVResult]:
    """Search the settings that the config leaves open, for each combination of its axes."""
    lattices = [
        _Lattice(settings, variant.grids)
        for variant in variants(config, validator, fill_in=True)
        for settings in crossed(variant.settings, variant.axes)
    ]
    stages = _growing_samples(validator)
    running = _hill_climb(next(stages), lattices)
    latest = dict(running)
    for stage in stages:
        best_first = sorted(running, key=lambda point: -validator.score(latest[point]))
        points = best_first[: FINALISTS if stage is validator else CARRIED_CANDIDATES]
        if points and stage is not validator:
            # More rows support a more flexible model, so try one step up on each grid.
            steps_up = np.eye(len(points[0].exponents), dtype=int).tolist()
            points += points[0].neighbours(map(tuple, steps_up))
        cross_validate = partial(_on_enough_folds, stage, is_last=stage is validator)
        scored = _results_at(list(dict.fromkeys(points)), cross_validate)
        if not scored:
            log_info("time ran out, so the scores are from a sample")
            break
        note = f"scored on a sample, and dropped before {len(stage.dataset):,} rows"
        for point in running.keys() - scored.keys():
            latest[point] = replace(latest[point], note=latest[point].note or note)
        latest |= scored
        running = scored
    return list(latest.values())


def _growing_samples(validator: CrossValidator) -> Iterator[CrossValidator]:
    """Yield validators for ever larger samples of the rows, and last the validator itself."""
    size = FIRST_SAMPLE_ROWS
    while MIN_DATA_TO_SAMPLE_RATIO * size <= len(validator.dataset) and not validator.pooled:
        log_info(f"narrowing the field on a sample of {size:,} rows")
        rows = subsample(validator.dataset.design, size, validator.settings.seed)
        try:
            stage = validator.on_rows(rows)
        except SvmError:  # The sample lacks some groups or folds, and a larger one may not.
            pass
        else:
            yield stage
        size *= SAMPLE_GROWTH
    yield validator


def _on_enough_folds(
    stage: CrossValidator, candidates: list[Candidate], is_last: bool
) -> list[CVResult]:
    """Cross-validate on the folds that tell candidates apart. Only the winner needs the rest."""
    n_folds = -(-ENOUGH_TEST_ROWS * stage.folds.count // len(stage.dataset))
    if not is_last:
        return stage.cross_validate(candidates, first_round_folds(stage, n_folds))
    if stage.settings.select != "best" or stage.settings.members != 1:
        return stage.cross_validate(candidates)
    return raced(stage, candidates, confidence=0.5, min_folds=n_folds)


def _results_at(
    points: list[_Point], cross_validate: Callable[[list[Candidate]], list[CVResult]]
) -> dict[_Point, CVResult]:
    candidates = [point.lattice.candidate(point.exponents) for point in points]
    point_of = dict(zip(map(id, candidates), points, strict=True))
    return {point_of[id(result.settings)]: result for result in cross_validate(candidates)}


def _hill_climb(validator: CrossValidator, lattices: list[_Lattice]) -> dict[_Point, CVResult]:
    """Score each lattice's first points, then move outwards from its best while that gains."""
    results: dict[_Point, CVResult] = {}
    best_scores = dict.fromkeys(lattices, -np.inf)

    def score(point: _Point) -> float:
        return validator.score(results[point])

    points = [
        _Point(lattice, exponents)
        for lattice in lattices
        for exponents in product(*(grid.first for grid in lattice.grids))
    ]
    while points and not validator.control.expired():
        results |= _results_at(points, validator.cross_validate)
        best_points: dict[_Lattice, _Point] = {}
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
        results |= _results_at(untried, validator.cross_validate)
    return results
