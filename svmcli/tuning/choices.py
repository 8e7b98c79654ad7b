"""What the automatic searches share: the choices that a config leaves open, and the first ones."""

from dataclasses import replace
from typing import Any

from svmcli.dataset.dataset import Dataset
from svmcli.settings.applicability import kernel_of
from svmcli.settings.config import Config
from svmcli.settings.declared import Candidate

# A logarithm is tried if the target's skewness is above this.
MIN_SKEWNESS_FOR_LOG = 0.5
# The settings that imply a choice, besides its own.
_IMPLIED_BY = {"loss": ("epsilon", "quantile")}


def may_choose(config: Config, name: str) -> bool:
    """Return whether the user left a setting open."""
    return not any(map(config.gives, (name, *_IMPLIED_BY.get(name, ()))))


def changed(config: Config, candidate: Candidate, **choices: Any) -> Candidate:
    """Return the candidate with those of these choices that the user left open."""
    return replace(candidate, **{n: value for n, value in choices.items() if may_choose(config, n)})


def plain_candidate(config: Config) -> Candidate:
    """Return the model that `svm fit` would make, which is quick to try."""
    return replace(config.settings.candidate, kernel=kernel_of(config.settings))


def target_transforms(config: Config, dataset: Dataset) -> list[str]:
    """Return the transforms to try, the likelier first. A long upper tail suggests a logarithm."""
    y = dataset.y
    if config.gives("target_transform"):
        return [config.settings.target_transform]
    if dataset.target.task != "regression" or y.min() < 0 or y.min() == y.max():
        return ["none"]
    if config.settings.metric[:1] == ("rmsle",):
        return ["log", "none"]
    deviations = y / y.max() - (y / y.max()).mean()
    is_skewed = (deviations**3).mean() > MIN_SKEWNESS_FOR_LOG * deviations.std() ** 3
    return ["none", "log"] if is_skewed else ["none"]
