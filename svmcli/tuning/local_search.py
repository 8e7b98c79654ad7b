"""The automatic search on a large table, where the model is a local one.

A local model learns its own weights and costs, so there is little left to choose. A plain SVM on a
small sample comes first, so that there is a model to write however soon the time runs out.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmcli.settings.applicability import loss_of
from svmcli.settings.config import Config
from svmcli.settings.resources import seconds_left
from svmcli.steps.dummy import DEFAULT_MAX_LEVELS
from svmcli.svm.local.model import MAX_FEATURES
from svmcli.training.results import CVResult
from svmcli.training.validation import CrossValidator
from svmcli.tuning.choices import changed, plain_candidate, target_transforms

PLAIN_SAMPLE_ROWS = 1500
# Under a time limit, local models are scored on samples that start at this size and grow by up to
# this factor. A sample is planned to take at most this share of the time that is left.
FIRST_SAMPLE_ROWS = 15_000
SAMPLE_GROWTH = 4
TIME_SHARE = 0.8
# Two fits of one local model differ by about a standard error, so a second transform of the target
# must lead by this many.
MIN_LEAD = 2
# A date makes this many features, and a number with its flags as many, at most.
_FEATURES_PER_COLUMN = {"date": 12, "number": 3}


def allows_local_model(validator: CrossValidator, config: Config) -> bool:
    """Return whether the settings and the width of the table allow a local model."""
    settings = config.settings
    if config.gives("local"):
        return settings.local
    columns = validator.dataset.columns
    width = sum(_FEATURES_PER_COLUMN.get(kind, 0) for kind in columns.kinds.values())
    width += sum(
        min(len(each.seen()), DEFAULT_MAX_LEVELS) + 1 for each in columns.categories.values()
    )
    is_squared = loss_of(replace(settings, local=True)) == "squared" and not config.gives("epsilon")
    return is_squared and width <= MAX_FEATURES


def search_local(validator: CrossValidator, config: Config) -> list[CVResult]:
    """Score a local model on as many rows as time allows, and on all rows its variants too."""
    plain = replace(plain_candidate(config), local=False, column_weights=False)
    sample = validator.on_sample(PLAIN_SAMPLE_ROWS)
    results = []
    if sample:
        # A cluster would be sent the whole table for this.
        sample.control = replace(sample.control, spread=None)
        results = sample.cross_validate([plain])
    local = changed(config, replace(plain_candidate(config), local=True), kernel="matern")
    transforms = target_transforms(config, validator.dataset)
    candidates = [replace(local, target_transform=each) for each in transforms]
    for stage in _samples_in_time(validator):
        scored = stage.cross_validate(candidates if stage is validator else candidates[:1])
        if not any(result.converged for result in scored):
            return results + scored
        results = [each.barred(f"scored on a sample of {each.n_rows:,} rows") for each in results]
        scored = _barring_unclear_leads(scored)
        results += scored
    if stage is validator and not config.settings.only_best_counts:
        best = max(scored, key=lambda result: result.score).candidate
        others = [changed(config, best, kernel=kernel) for kernel in ("rbf", "laplace")]
        results += validator.cross_validate([each for each in others if each != best])
    return results


def _barring_unclear_leads(results: list[CVResult]) -> list[CVResult]:
    """Let a later result win only if it is clearly ahead of the first."""
    first, *others = results
    clear_score = first.score + MIN_LEAD * np.nan_to_num(first.se[0])
    note = f"ahead by under {MIN_LEAD} standard errors"
    return [first] + [
        each.barred(note) if first.score < each.score < clear_score else each for each in others
    ]


def _samples_in_time(validator: CrossValidator) -> Iterator[CrossValidator]:
    """Yield the validator, but under a deadline first samples, whose pace shows what will fit."""
    n_rows = len(validator.dataset)
    size = n_rows if validator.control.deadline is None else FIRST_SAMPLE_ROWS
    while 2 * size <= n_rows or (size > FIRST_SAMPLE_ROWS and size < n_rows):
        started = time.monotonic()
        sample = validator.on_sample(size)
        if sample is None:
            break
        yield sample
        pace = size / max(time.monotonic() - started, 1e-9)
        affordable = int(TIME_SHARE * pace * seconds_left(validator.control))
        if affordable < min(n_rows, 1.5 * size):
            return
        size = n_rows if affordable >= n_rows else min(affordable, SAMPLE_GROWTH * size)
    yield validator
