"""Nested cross-validation: the score of the whole search, on rows that had no say in it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmcli.errors import SvmError
from svmcli.resampling import make_folds
from svmcli.tuning.engine import Engine
from svmcli.workflow.fitting import score_holdout
from svmcli.workflow.settings import Settings
from svmcli.workflow.training import train_model
from svmcli.workflow.validation import mean_and_error


def nested_figures(engine: Engine, winner_of: Callable[[Engine], Settings]) -> dict[str, float]:
    """`METRIC` and `METRIC_se` over the outer folds, each with its own search, and `folds`."""
    dataset, settings = engine.dataset, engine.settings
    outer = make_folds(dataset.design, settings.nested or 2, seed=settings.seed)
    control, scores = replace(engine.control, deadline=None), []
    for split in outer:
        try:
            inner = engine.on(split.train)
            winner = winner_of(inner)
        except SvmError as error:
            raise SvmError(error.what, f"outer fold {split.fold + 1}", error.cure) from None
        model = train_model(inner.dataset, winner, control, quietly=True)
        scores.append(score_holdout(model, dataset.take(split.test), winner, control)[1])
    figures: dict[str, float] = {"folds": len(outer)}
    for name in scores[0]:
        mean, error = mean_and_error(np.array([fold[name] for fold in scores]))
        figures |= {name: float(mean), f"{name}_se": float(error)}
    return figures
