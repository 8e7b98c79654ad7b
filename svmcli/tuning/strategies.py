"""The searches. Each takes an engine and a config, and gives the candidates in the order tried."""

from collections.abc import Callable
from typing import Any

from svmcli.errors import import_extra
from svmcli.tuning.auto import auto
from svmcli.tuning.engine import CrossValidator, Result, identity
from svmcli.tuning.racing import raced
from svmcli.tuning.space import (
    DEFAULT_CANDIDATES,
    Variant,
    has_axes,
    space_filling,
    variants,
    whole_if_at_most,
)
from svmcli.workflow.settings.config import Config
from svmcli.workflow.settings.declared import Settings

_CONFIDENCE = 0.975
# Asked for in fixed batches, so that the suggestions do not depend on the number of threads.
_BAYES_BATCH = 4


def grid(engine: CrossValidator, config: Config) -> list[Result]:
    return engine.evaluate(config.candidates())


def random(engine: CrossValidator, config: Config) -> list[Result]:
    return engine.evaluate(_drawn(engine, config))


def _choices(engine: CrossValidator, config: Config) -> list[Variant]:
    return list(variants(config, engine, fill_in=not has_axes(config)))


def _drawn(engine: CrossValidator, config: Config) -> list[Settings]:
    count = config.settings.candidates or DEFAULT_CANDIDATES
    return space_filling(_choices(engine, config), count, config.settings.seed)


def races_a_grid(config: Config) -> bool:
    return has_axes(config) and config.settings.candidates is None


def race(engine: CrossValidator, config: Config) -> list[Result]:
    """After a few folds, and after each further lap, drop the candidates clearly beaten."""
    running = config.candidates() if races_a_grid(config) else _drawn(engine, config)
    return raced(engine, running, _CONFIDENCE)


def bayes(engine: CrossValidator, config: Config) -> list[Result]:
    """Optuna's tree-structured Parzen estimator."""
    optuna = import_extra("optuna", "bayes", "--search bayes")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        return _studied(optuna, engine, config)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _studied(optuna: Any, engine: CrossValidator, config: Config) -> list[Result]:
    choices = _choices(engine, config)
    settings = config.settings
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


STRATEGIES: dict[str, Callable[[CrossValidator, Config], list[Result]]] = {
    "grid": grid,
    "random": random,
    "race": race,
    "bayes": bayes,
    "auto": auto,
}
