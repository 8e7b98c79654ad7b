"""Rules about what training aims at: the class weights, and a search's metric and folds."""

from typing import Any

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.dataset.decisions import Decision
from svmcli.metrics import ranking_metric
from svmcli.metrics.classification import MIN_CLASS_SHARE
from svmcli.resampling import enough_folds
from svmcli.settings.applicability import kernel_of
from svmcli.settings.config import Config
from svmcli.settings.scoring import metrics_of
from svmcli.steps.column_weights import COLUMN_WEIGHT_KERNELS

# The class weights under which the fewest weighted errors give the best value of a metric.
_WEIGHTS_FOR_METRIC = {
    "accuracy": "none",
    "error": "none",
    "balanced_accuracy": "balanced",
    "j_index": "balanced",
}
# A search of more rows is scored on one split, if each class has so many rows for each other class.
MAX_ROWS_FOR_FOLDS = 5000
CLASS_ROWS_PER_RIVAL = 250
# Settings that say which model is meant, so that only its cost and gamma are left to search.
_SETTINGS_THAT_FIX_THE_MODEL = ("recipe", "no_scale", "gamma", "cost", "nu", "approximate")


def with_aims(config: Config, dataset: Dataset, record: list[Decision]) -> Config:
    """Return the config with the class weights, and for a search the metric and the folds."""
    if dataset.target.task == "classification":
        config = _with_one_metric(_with_class_weights(config, dataset, record))
    if leaves_model_open(config, dataset):
        config = _with_selection_defaults(config, dataset)
    return config


def _with_class_weights(config: Config, dataset: Dataset, record: list[Decision]) -> Config:
    """Give the classes the weights that suit the first metric, unless the user gave some."""
    settings = config.settings
    members = [member for member, _ in settings.weighted_members()]
    if config.gives("class_weight") or any(member.class_weight for member in members):
        return config
    metric = settings.metric[0] if settings.metric else None
    weights = _WEIGHTS_FOR_METRIC.get(metric or "", "auto")
    sizes = np.bincount(dataset.y, dataset.weights, len(dataset.target.labels))
    shares = sizes / sizes.sum()
    if weights == "balanced" and shares.min() < shares.max():
        text = f"class weights: balanced, to suit {metric}"
    elif weights == "auto" and len(shares) == 2 and 0 < shares.min() < MIN_CLASS_SHARE:
        rare = dataset.target.labels[shares.argmin()]
        text = f"class weights: {rare} has {shares.min():.1%} of the rows"
        text += f", and counts as {MIN_CLASS_SHARE:.0%}"
    else:
        return config
    record.append(Decision("class weights", dataset.target.name, text, "--class-weight changes it"))
    return config.resolved(class_weight=weights)


def _with_one_metric(config: Config) -> Config:
    """Name the metric if the candidates' class weights would give them different defaults."""
    weights = [config.settings.class_weight]
    for block in config.blocks:
        axis = block.axes.get("class_weight")
        weights += axis.values if axis else [block.settings.class_weight]
    defaults = {ranking_metric("classification", each) for each in weights}
    if config.settings.metric or len(defaults) == 1:
        return config
    return config.resolved(metric=("balanced_accuracy",))


def leaves_model_open(config: Config, dataset: Dataset) -> bool:
    """Return whether the config asks `tune` for the best model of numbers and categories."""
    settings = config.settings
    return (
        config.search
        and settings.search in (None, "auto")
        and settings.candidates is None
        and len(config.blocks) == 1
        and not config.blocks[0].axes
        and not any(map(config.gives, _SETTINGS_THAT_FIX_THE_MODEL))
        and kernel_of(settings) in COLUMN_WEIGHT_KERNELS
        and (settings.column_weights or not config.gives("column_weights"))
        and settings.task != "novelty"
        and settings.cv != "loo"
        and not (settings.text or settings.smiles or dataset.columns.sparse_names)
    )


def _with_selection_defaults(config: Config, dataset: Dataset) -> Config:
    """Return the config with the folds and the metric for a search of the whole model.

    A model with probabilities is ranked by them, which is much less noisy than a count of errors.
    """
    settings = config.settings
    defaults: dict[str, Any] = {}
    if not (config.gives("cv") or settings.fold_column):
        # Each fold learns its own column weights, so there are fewer than in other searches.
        defaults["cv"] = enough_folds(len(dataset))
        if _one_split_is_enough(dataset) and settings.repeats == 1 and not settings.predictions:
            defaults["cv"] = "split"
    has_own_rule = settings.threshold is not None or settings.error_cost is not None
    if settings.probability and not (
        settings.metric or has_own_rule or config.gives("class_weight")
    ):
        defaults["metric"] = ("brier", *(metric.name for metric in metrics_of(settings)))
    return config.resolved(**defaults)


def _one_split_is_enough(dataset: Dataset) -> bool:
    """Return whether a fifth of the rows can score and calibrate a model, for every class."""
    if len(dataset) <= MAX_ROWS_FOR_FOLDS:
        return False
    if dataset.target.task != "classification":
        return True
    sizes = np.bincount(dataset.y)
    return sizes[sizes > 0].min() >= CLASS_ROWS_PER_RIVAL * (len(sizes) - 1)
