"""The searches. Each takes an engine and a config, and gives the candidates in the order tried."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from svmcli.errors import import_extra
from svmcli.tuning.auto import auto
from svmcli.tuning.engine import Engine, Result, identity
from svmcli.tuning.space import (
    DEFAULT_CANDIDATES,
    Variant,
    has_axes,
    space_filling,
    variants,
    whole_if_at_most,
)
from svmcli.workflow.config import Config
from svmcli.workflow.settings import Settings

_FIRST_LAP, _CONFIDENCE = 3, 0.975
# Asked for in fixed batches, so that the suggestions do not depend on the number of threads.
_BAYES_BATCH = 4


def grid(engine: Engine, config: Config) -> list[Result]:
    return engine.evaluate(config.candidates())


def random(engine: Engine, config: Config) -> list[Result]:
    return engine.evaluate(_drawn(engine, config))


def _choices(engine: Engine, config: Config) -> list[Variant]:
    return list(variants(config, engine, fill_in=not has_axes(config)))


def _drawn(engine: Engine, config: Config) -> list[Settings]:
    count = config.settings.candidates or DEFAULT_CANDIDATES
    return space_filling(_choices(engine, config), count, config.settings.seed)


def races_a_grid(config: Config) -> bool:
    return has_axes(config) and config.settings.candidates is None


def race(engine: Engine, config: Config) -> list[Result]:
    """After a few folds, and after each further lap, drop the candidates clearly beaten."""
    running = config.candidates() if races_a_grid(config) else _drawn(engine, config)
    latest: dict[int, Result | None] = dict.fromkeys(map(id, running))
    total, settings = len(engine.folds), config.settings
    # A calibrated or pooled score needs every fold of a repeat.
    pooled = settings.calibrated or settings.cv == "loo"
    lap = engine.folds.count if pooled else max(1, total // 10)
    run, folds = 0, min(total, lap * -(-_FIRST_LAP // lap))
    while running:
        results = engine.evaluate(running, folds, (run / total, folds / total))
        if len(results) < len(running) and any(latest.values()):
            break
        beaten = _beaten(engine, results) if folds < total else [False] * len(results)
        for result, lost in zip(results, beaten, strict=True):
            note = result.note or (f"dropped after {folds} folds" if lost else None)
            latest[id(result.settings)] = replace(result, note=note)
        running = [each.settings for each, lost in zip(results, beaten, strict=True) if not lost]
        if folds == total:
            break
        run, folds = folds, min(total, folds + lap)
    return [result for result in latest.values() if result]


def _beaten(engine: Engine, results: list[Result]) -> list[bool]:
    """Those that a paired, one-sided t-test puts behind the leader, or that cannot win."""
    from scipy.special import stdtrit

    merits = np.array([engine.merit(result) for result in results])
    if not np.isfinite(merits).any():
        return [result.note is not None for result in results]
    scores = engine.metrics[0].direction * np.array([result.scores[:, 0] for result in results])
    scores = scores[:, ~np.isnan(scores[merits.argmax()])]
    behind, folds = scores[merits.argmax()] - scores, scores.shape[1]
    if folds < 2:
        return np.isinf(merits).tolist()
    margin = stdtrit(folds - 1, _CONFIDENCE) * behind.std(axis=1, ddof=1) / np.sqrt(folds)
    return (np.isinf(merits) | (behind.mean(axis=1) > margin + 1e-12)).tolist()


def bayes(engine: Engine, config: Config) -> list[Result]:
    """Optuna's tree-structured Parzen estimator."""
    optuna = import_extra("optuna", "bayes", "--search bayes")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    choices, settings = _choices(engine, config), config.settings
    count = settings.candidates or DEFAULT_CANDIDATES
    if whole := whole_if_at_most(choices, count):
        return engine.evaluate(whole)
    sampler = optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=max(4, count // 3))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    found: dict[str, Result] = {}
    for _ in range(count):
        trials = [study.ask() for _ in range(min(_BAYES_BATCH, count - len(found)))]
        asked = [_suggested(trial, choices) for trial in trials]
        stretch = len(found) / count, (len(found) + len(asked)) / count
        found |= {identity(each.settings): each for each in engine.evaluate(asked, None, stretch)}
        if len(found) >= count or engine.control.expired():
            break
        for trial, candidate in zip(trials, asked, strict=True):
            study.tell(trial, engine.merit(found[identity(candidate)]))
    return list(found.values())


def _suggested(trial: Any, choices: list[Variant]) -> Settings:
    number = trial.suggest_categorical("variant", range(len(choices)))
    axes = choices[number].every_axis()
    shares = [trial.suggest_float(f"{number} {axis.name}", 0, 1) for axis in axes]
    return choices[number].at(axes, shares)


STRATEGIES: dict[str, Callable[[Engine, Config], list[Result]]] = {
    "grid": grid,
    "random": random,
    "race": race,
    "bayes": bayes,
    "auto": auto,
}
