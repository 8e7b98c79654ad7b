"""The search strategies. Each only proposes candidates, and has a `CrossValidator` score them.

A strategy takes the validator and the config, and returns the results in the order tried. It must
be deterministic, since a resumed search runs it again from the start.
"""

from collections.abc import Callable
from typing import Any

from svmcli.dataset.aims import leaves_model_open
from svmcli.errors import SvmError, import_extra
from svmcli.settings.config import Config
from svmcli.settings.declared import Candidate
from svmcli.training.results import CVResult
from svmcli.training.validation import CrossValidator
from svmcli.tuning.local_search import allows_local_model, search_local
from svmcli.tuning.model_selection import select_model, suits_exact_model
from svmcli.tuning.parameters import search_parameters
from svmcli.tuning.racing import raced
from svmcli.tuning.space import (
    DEFAULT_CANDIDATES,
    Variant,
    all_if_at_most,
    gives_grid,
    space_filling,
    variants,
)

Strategy = Callable[[CrossValidator, Config], list[CVResult]]

# A race drops a candidate at the one-sided level of 2.5%.
RACE_CONFIDENCE = 0.975
# Optuna is asked for fixed batches, so that its suggestions do not depend on the threads.
BAYES_BATCH = 4
MIN_BAYES_STARTUP_TRIALS = 4


def strategy_of(config: Config) -> str:
    """Return the name of a config's strategy, and refuse a grid that is too large for it."""
    settings = config.settings
    if settings.search is None and settings.candidates is not None:
        return "random"
    strategy = settings.search or ("grid" if gives_grid(config) else "auto")
    if settings.candidates is not None and strategy in ("grid", "auto"):
        what = f"candidates does not apply to the {strategy} search"
        raise SvmError(what, "--candidates", "use --search random, race or bayes")
    if strategy in ("grid", "auto") or (strategy == "race" and _races_whole_grid(config)):
        config.check_size()
    return strategy


def auto(validator: CrossValidator, config: Config) -> list[CVResult]:
    """Choose the whole model if the config leaves it open, and otherwise its cost and gamma."""
    if not leaves_model_open(config, validator.dataset):
        return search_parameters(validator, config)
    if suits_exact_model(validator, config):
        return select_model(validator, config)
    if allows_local_model(validator, config):
        return search_local(validator, config)
    return search_parameters(validator, config)


def grid(validator: CrossValidator, config: Config) -> list[CVResult]:
    """Score every combination of the axes."""
    return validator.cross_validate(config.candidates())


def random(validator: CrossValidator, config: Config) -> list[CVResult]:
    """Score the points of a Latin hypercube."""
    return validator.cross_validate(_drawn(validator, config))


def race(validator: CrossValidator, config: Config) -> list[CVResult]:
    """Score a few folds at a time, and drop the candidates that are clearly beaten."""
    candidates = config.candidates() if _races_whole_grid(config) else _drawn(validator, config)
    return raced(validator, candidates, RACE_CONFIDENCE)


def bayes(validator: CrossValidator, config: Config) -> list[CVResult]:
    """Score the suggestions of Optuna's tree-structured Parzen estimator."""
    optuna = import_extra("optuna", "bayes", "--search bayes")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        return _run_study(optuna, validator, config)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _races_whole_grid(config: Config) -> bool:
    return gives_grid(config) and config.settings.candidates is None


def _variants_to_draw_from(validator: CrossValidator, config: Config) -> list[Variant]:
    return list(variants(config, validator, fill_in=not gives_grid(config)))


def _drawn(validator: CrossValidator, config: Config) -> list[Candidate]:
    count = config.settings.candidates or DEFAULT_CANDIDATES
    return space_filling(_variants_to_draw_from(validator, config), count, config.settings.seed)


def _run_study(optuna: Any, validator: CrossValidator, config: Config) -> list[CVResult]:
    choices = _variants_to_draw_from(validator, config)
    count = config.settings.candidates or DEFAULT_CANDIDATES
    everything = all_if_at_most(choices, count)
    if everything:
        return validator.cross_validate(everything)
    validator.expect(count)
    n_startup = max(MIN_BAYES_STARTUP_TRIALS, count // 3)
    sampler = optuna.samplers.TPESampler(seed=config.settings.seed, n_startup_trials=n_startup)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    results: dict[Candidate, CVResult] = {}
    for _ in range(count):
        trials = [study.ask() for _ in range(min(BAYES_BATCH, count - len(results)))]
        candidates = [_suggested(trial, choices) for trial in trials]
        results |= {each.candidate: each for each in validator.cross_validate(candidates)}
        if len(results) >= count or validator.control.expired():
            break
        for trial, candidate in zip(trials, candidates, strict=True):
            study.tell(trial, results[candidate].score)
    return list(results.values())


def _suggested(trial: Any, choices: list[Variant]) -> Candidate:
    index = trial.suggest_categorical("variant", range(len(choices)))
    axes = choices[index].all_axes()
    shares = [trial.suggest_float(f"{index} {axis.name}", 0, 1) for axis in axes]
    return choices[index].at(axes, shares)


STRATEGIES: dict[str, Strategy] = {
    "grid": grid,
    "random": random,
    "race": race,
    "bayes": bayes,
    "auto": auto,
}
