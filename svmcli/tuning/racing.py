"""Score candidates a few folds at a time, and drop those that fall behind."""

import numpy as np

from svmcli.metrics.predictions import safe_unit
from svmcli.settings.declared import Candidate
from svmcli.training.results import CVResult
from svmcli.training.validation import CrossValidator

# Fewer folds than this give a t-test nothing to work with.
MIN_FOLDS_TO_COMPARE = 3
# After the first round, each adds one in this many of all the folds.
MAX_ROUNDS = 10


def folds_per_round(validator: CrossValidator) -> int:
    """Return the folds that one round adds. A calibrated or pooled score needs a whole repeat."""
    if (
        validator.settings.calibrates_predictions
        or validator.pooled
        or validator.folds.is_one_split
    ):
        return validator.folds.count
    return max(1, len(validator.folds) // MAX_ROUNDS)


def first_round_folds(validator: CrossValidator, min_folds: int = 0) -> int:
    """Return the folds after which candidates can be compared: `min_folds` or more, if possible."""
    per_round = folds_per_round(validator)
    n_rounds = -(-max(min_folds, MIN_FOLDS_TO_COMPARE) // per_round)
    return min(len(validator.folds), n_rounds * per_round)


def raced(
    validator: CrossValidator, running: list[Candidate], confidence: float, min_folds: int = 0
) -> list[CVResult]:
    """Cross-validate in rounds, and after each drop the candidates beaten with this confidence."""
    latest: dict[Candidate, CVResult | None] = dict.fromkeys(running)
    validator.expect(len(running))
    total = len(validator.folds)
    n_folds = first_round_folds(validator, min_folds)
    while running:
        results = validator.cross_validate(running, n_folds)
        is_cut_short = validator.control.expired() and len(results) < len(running)
        if is_cut_short and any(latest.values()):
            break
        is_last = n_folds == total
        beaten = [False] * len(results) if is_last else _beaten(validator, results, confidence)
        running = []
        for result, is_beaten in zip(results, beaten, strict=True):
            note = f"dropped after {n_folds} folds"
            latest[result.candidate] = result.barred(note) if is_beaten else result
            if not is_beaten:
                running.append(result.candidate)
        if is_last:
            break
        # A lone candidate has nobody to fall behind, and its folds can run side by side.
        n_folds = total if len(running) == 1 else min(total, n_folds + folds_per_round(validator))
    return [result for result in latest.values() if result]


def _beaten(validator: CrossValidator, results: list[CVResult], confidence: float) -> list[bool]:
    """Return whether each result cannot win, or is behind the leader by a paired t-test."""
    from scipy.special import stdtrit

    means = np.array([result.score for result in results])
    if not np.isfinite(means).any():
        return [result.note is not None for result in results]
    leader = means.argmax()
    scores = validator.metrics[0].direction * np.array([each.scores[:, 0] for each in results])
    scores = scores[:, ~np.isnan(scores[leader])]
    n_folds = scores.shape[1]
    if n_folds < 2:
        return np.isinf(means).tolist()
    deficits = scores[leader] - scores
    deficits /= safe_unit(deficits)
    margins = stdtrit(n_folds - 1, confidence) * deficits.std(axis=1, ddof=1) / np.sqrt(n_folds)
    return (np.isinf(means) | (deficits.mean(axis=1) > margins + 1e-12)).tolist()
