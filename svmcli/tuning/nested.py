"""Nested cross-validation: the score of the whole search, on rows that had no say in it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmcli.errors import SvmError
from svmcli.resampling import Folds, make_folds
from svmcli.tuning.choosing import choose
from svmcli.tuning.engine import CrossValidator, Result
from svmcli.workflow.notes import log_info
from svmcli.workflow.training.folds import score_forecast
from svmcli.workflow.training.one_model import train_model
from svmcli.workflow.training.validation import figures_of, mean_and_error


def outer_folds(engine: CrossValidator) -> Folds | None:
    """Made before the search, so that a wrong count is refused at once."""
    if (count := engine.settings.nested) is None:
        return None
    try:
        outer = make_folds(engine.dataset.design, count, seed=engine.settings.seed)
    except SvmError as error:
        cure = error.cure and error.cure.replace("--cv", "--nested")
        raise SvmError(error.what, "--nested", cure) from None
    if (column := engine.dataset.roles.fold_column) and (outer.count != count or count < 3):
        what = f"the outer folds are the {outer.count} that the column {column} gives"
        cure = f"use --nested {outer.count}" if outer.count > 2 else "give 3 or more"
        raise SvmError(what, "--nested", cure)
    return outer


def nested_figures(
    engine: CrossValidator, outer: Folds, search: Callable[[CrossValidator], list[Result]]
) -> dict[str, float]:
    """`METRIC` and `METRIC_se` over the outer folds, each with its own search, and `folds`.

    There are none if time runs out, since a shorter search is not the one to be scored.
    """
    # The winners are refitted here, since a cluster would need each outer fold's rows anew.
    control = replace(engine.control, deadline=None, progress=None, spread=None)
    scores = []
    for split in outer:
        try:
            inner = engine.on(split.train, f"outer fold {split.fold + 1} of {len(outer)}: ")
            order = search(inner)
            if engine.control.expired():
                return _out_of_time(engine)
            model = train_model(inner.dataset, choose(inner, order).settings, control, quietly=True)
        except SvmError as error:
            where = ", ".join(filter(None, [f"outer fold {split.fold + 1}", error.where]))
            raise SvmError(error.what, where, error.cure) from None
        tested = engine.dataset.take(split.test)
        forecast = model.forecast(tested.columns, control)[0]
        truth = tested.y[forecast.usable]
        forecast = forecast.take(forecast.usable)
        scores.append(score_forecast(forecast, model.target, truth, engine.metrics))
    figures = figures_of(engine.metrics, *mean_and_error(np.transpose(scores)))
    for metric in engine.metrics:
        if np.isnan(figures[metric.name]):
            log_info(f"nested {metric.name} is undefined: {metric.undefined}")
    return {"folds": len(outer), **figures}


def _out_of_time(engine: CrossValidator) -> dict[str, float]:
    what = "time ran out before the nested cross-validation ended"
    if engine.settings.require and engine.settings.holdout is None:
        raise SvmError(f"{what}, and --require depends on it", "--time-limit", "allow more time")
    log_info(f"{what}, so there is no nested score")
    return {}
