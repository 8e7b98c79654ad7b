"""Scoring candidates a few folds at a time, and dropping those that fall behind."""

from dataclasses import replace

import numpy as np

from svmcli.tuning.engine import CrossValidator, Result
from svmcli.workflow.settings.declared import Settings

_FIRST_LAP = 3


def lap_folds(engine: CrossValidator) -> int:
    """A calibrated or pooled score needs every fold of a repeat."""
    pooled = engine.settings.calibrated or engine.settings.cv == "loo"
    return engine.folds.count if pooled else max(1, len(engine.folds) // 10)


def first_lap(engine: CrossValidator, least: int = 0) -> int:
    """The folds, `least` or more if there are so many, after which candidates can be compared."""
    lap = lap_folds(engine)
    return min(len(engine.folds), lap * -(-max(least, _FIRST_LAP) // lap))


def raced(
    engine: CrossValidator, running: list[Settings], confidence: float, least_folds: int = 0
) -> list[Result]:
    """After each lap, drop the candidates that are beaten with this confidence."""
    latest: dict[int, Result | None] = dict.fromkeys(map(id, running))
    run = 0
    folds = first_lap(engine, least_folds)
    total = len(engine.folds)
    while running:
        results = engine.evaluate(running, folds, (run / total, folds / total))
        if len(results) < len(running) and any(latest.values()):
            break
        beaten = _beaten(engine, results, confidence) if folds < total else [False] * len(results)
        for result, lost in zip(results, beaten, strict=True):
            note = result.note or (f"dropped after {folds} folds" if lost else None)
            latest[id(result.settings)] = replace(result, note=note)
        running = [each.settings for each, lost in zip(results, beaten, strict=True) if not lost]
        if folds == total:
            break
        # A lone candidate has nobody to fall behind, and its folds can run side by side.
        run = folds
        folds = total if len(running) == 1 else min(total, folds + lap_folds(engine))
    return [result for result in latest.values() if result]


def _beaten(engine: CrossValidator, results: list[Result], confidence: float) -> list[bool]:
    """Those that a paired, one-sided t-test puts behind the leader, or that cannot win."""
    from scipy.special import stdtrit

    merits = np.array([engine.merit(result) for result in results])
    if not np.isfinite(merits).any():
        return [result.note is not None for result in results]
    scores = engine.metrics[0].direction * np.array([result.scores[:, 0] for result in results])
    scores = scores[:, ~np.isnan(scores[merits.argmax()])]
    behind = scores[merits.argmax()] - scores
    folds = scores.shape[1]
    if folds < 2:
        return np.isinf(merits).tolist()
    margin = stdtrit(folds - 1, confidence) * behind.std(axis=1, ddof=1) / np.sqrt(folds)
    return (np.isinf(merits) | (behind.mean(axis=1) > margin + 1e-12)).tolist()
