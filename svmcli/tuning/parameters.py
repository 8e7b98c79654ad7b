"""The automatic search for the cost and gamma of a given recipe and kernel.

On large data it climbs on a sample, and carries ever fewer candidates to ever larger samples.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from svmcli.settings.axes import crossed
from svmcli.settings.config import Config
from svmcli.settings.declared import Candidate
from svmcli.training.results import CVResult
from svmcli.training.validation import CrossValidator
from svmcli.tuning.lattice import Lattice, hill_climb, results_at
from svmcli.tuning.racing import first_round_folds, raced
from svmcli.tuning.space import variants

FIRST_SAMPLE_ROWS = 4000
# Each sample has this many times the rows of the one before.
SAMPLE_GROWTH = 4
# A sample saves time only if the data has this many times its rows.
MIN_DATA_TO_SAMPLE_RATIO = 3
# The candidates that go on to a larger sample, and those that go on to all rows.
CARRIED_CANDIDATES = 4
FINALISTS = 3
# Test rows that are enough to tell two candidates apart.
ENOUGH_TEST_ROWS = 15_000


def search_parameters(validator: CrossValidator, config: Config) -> list[CVResult]:
    """Search the settings that the config leaves open, for each combination of its axes."""
    lattices = [
        Lattice(base, variant.grids)
        for variant in variants(config, validator, fill_in=True)
        for base in crossed(variant.base, variant.axes)
    ]
    stages = _growing_samples(validator)
    running = hill_climb(next(stages), lattices)
    latest = dict(running)
    for stage in stages:
        best_first = sorted(running, key=lambda point: -latest[point].score)
        points = best_first[: FINALISTS if stage is validator else CARRIED_CANDIDATES]
        if points and stage is not validator:
            # More rows support a more flexible model, so try one step up on each grid.
            steps_up = np.eye(len(points[0].exponents), dtype=int).tolist()
            points += points[0].neighbours(map(tuple, steps_up))
        cross_validate = partial(_on_enough_folds, stage, is_last=stage is validator)
        scored = results_at(list(dict.fromkeys(points)), cross_validate)
        if not scored:
            break
        note = f"scored on a sample, and dropped before {len(stage.dataset):,} rows"
        for point in running.keys() - scored.keys():
            latest[point] = latest[point].barred(note)
        latest |= scored
        running = scored
    return list(latest.values())


def _growing_samples(validator: CrossValidator) -> Iterator[CrossValidator]:
    """Yield validators for ever larger samples of the rows, and last the validator itself."""
    size = FIRST_SAMPLE_ROWS
    while (
        MIN_DATA_TO_SAMPLE_RATIO * size <= len(validator.dataset) and validator.settings.cv != "loo"
    ):
        if sample := validator.on_sample(size):
            yield sample
        size *= SAMPLE_GROWTH
    yield validator


def _on_enough_folds(
    stage: CrossValidator, candidates: list[Candidate], is_last: bool
) -> list[CVResult]:
    """Cross-validate on the folds that tell candidates apart. Only the winner needs the rest."""
    n_folds = -(-ENOUGH_TEST_ROWS * stage.folds.count // len(stage.dataset))
    if not is_last:
        return stage.cross_validate(candidates, first_round_folds(stage, n_folds))
    if not stage.settings.only_best_counts:
        return stage.cross_validate(candidates)
    return raced(stage, candidates, confidence=0.5, min_folds=n_folds)
