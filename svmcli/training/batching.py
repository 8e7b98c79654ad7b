"""Cut groups of candidates into batches. One task of a cross-validation is a batch on one fold.

The costs of one kernel form a path, on which each starts from the solution of the one before, so a
path stays in one batch unless time is short. Beyond that, the cut changes no result.
"""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.settings.applicability import kernel_settings, loss_of
from svmcli.svm import find_formulation
from svmcli.training.candidates import CandidateGroup
from svmcli.training.fold_scores import values_width

# Above this many rows, gammas share a task only if the rows have this many columns, because only
# then are the distances costly enough to be worth keeping.
MANY_ROWS = 5000
MANY_COLUMNS = 100
# Several tasks for each thread even out their lengths.
TASKS_PER_THREAD = 4
# When time may run out, a batch has this many costs, so that some candidates finish every fold.
COSTS_PER_SHORT_BATCH = 4
# Guesses for a task's memory, which is needed before the recipe and the solver have run.
INDICATORS_PER_CATEGORY = 10
FEATURES_PER_RAMPED_COLUMN = 16
RANK_IF_AUTOMATIC = 1000
RECIPE_BYTES_PER_CELL = 24


def shared_batches(
    dataset: Dataset, groups: list[CandidateGroup], n_folds: int, threads: int
) -> list[CandidateGroup]:
    """Return the batches that share the most work and still keep all threads busy."""
    kernels = [(group, paths) for group in groups for paths in _cost_paths(group)]
    is_narrow = len(dataset.columns.kinds) < MANY_COLUMNS and not dataset.roles.text
    if len(dataset) > MANY_ROWS and is_narrow:
        return [group.take(path) for group, paths in kernels for path in paths]
    n_parts = -(-TASKS_PER_THREAD * threads // (n_folds * len(kernels)))
    return [
        group.take([index for path in paths[part::n_parts] for index in path])
        for group, paths in kernels
        for part in range(min(n_parts, len(paths)))
    ]


def short_batches(groups: list[CandidateGroup]) -> list[CandidateGroup]:
    """Return short pieces of the cost paths. The low costs come first, as they are the quickest."""
    by_start: dict[int, list[CandidateGroup]] = defaultdict(list)
    for group in groups:
        costs = [candidate.cost or 0 for candidate in group.settings]
        for path in (path for paths in _cost_paths(group) for path in paths):
            rising = sorted(path, key=costs.__getitem__)
            for start in range(0, len(rising), COSTS_PER_SHORT_BATCH):
                by_start[start].append(group.take(rising[start : start + COSTS_PER_SHORT_BATCH]))
    return [batch for start in sorted(by_start) for batch in by_start[start]]


def _cost_paths(group: CandidateGroup) -> list[list[list[int]]]:
    """Return a group's indices by the kernel's name, and within that by the kernel's settings."""
    paths: dict[str | None, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, candidate in enumerate(group.settings):
        paths[candidate.kernel][kernel_settings(candidate)].append(index)
    return [list(of_kernel.values()) for of_kernel in paths.values()]


def task_memory(dataset: Dataset, batch: CandidateGroup) -> int:
    """Estimate the bytes that one task needs for its matrix, its solver and its models."""
    from svmcli.svm.heuristics import task_bytes

    columns = dataset.columns
    n_rows = len(dataset)
    n_candidates = len(batch.settings)
    per_number = 1 + batch.settings[0].warps + FEATURES_PER_RAMPED_COLUMN * batch.settings[0].ramps
    width = per_number * len(columns.number_names) + INDICATORS_PER_CATEGORY * len(
        columns.categories
    )
    asked_rank = next((each.approximate for each in batch.settings if each.approximate), None)
    rank = min(n_rows, RANK_IF_AUTOMATIC if isinstance(asked_rank, str) else asked_rank or 0)
    matrix_bytes = max(
        find_formulation(dataset.target.task, loss).matrix_bytes(n_rows)
        for loss in set(map(loss_of, batch.settings))
    )
    n_coefficients = n_candidates * n_rows * values_width(dataset.target)
    return (
        task_bytes(n_rows, width, n_candidates, rank, matrix_bytes)
        + RECIPE_BYTES_PER_CELL * n_rows * width
        + np.dtype(float).itemsize * n_coefficients
    )
