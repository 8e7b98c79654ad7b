"""Nested cross-validation: the score of the whole search, on rows that had no say in it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmcli.dataset.baselines import cv_baseline
from svmcli.errors import SvmError
from svmcli.metrics.predictions import mean_and_standard_error
from svmcli.resampling import Folds, Split, make_folds
from svmcli.runtime.log import log_info, log_warning
from svmcli.training.final import refit
from svmcli.training.fold_scores import score_output
from svmcli.training.results import CVResult
from svmcli.training.scores import Validation, named_figures, validation_of
from svmcli.training.validation import CrossValidator
from svmcli.tuning.choosing import choose

RankedSearch = Callable[[CrossValidator], list[CVResult]]


def outer_folds(validator: CrossValidator) -> Folds | None:
    """Return the folds of `--nested`. They are made first, so a wrong count is refused at once."""
    count = validator.settings.nested
    if count is None:
        return None
    try:
        outer = make_folds(validator.dataset.design, count, seed=validator.settings.seed)
    except SvmError as error:
        raise SvmError(error.what, "--nested", error.cures) from None
    column = validator.dataset.roles.fold_column
    if column and (outer.count != count or count < 3):
        what = f"the outer folds are the {outer.count} that the column {column} gives"
        cure = f"use --nested {outer.count}" if outer.count > 2 else "give 3 or more"
        raise SvmError(what, "--nested", cure)
    return outer


def nested_validation(
    validator: CrossValidator, outer: Folds, search: RankedSearch
) -> Validation | None:
    """Run the search inside each outer fold, and return the `nested_` figures of its winners.

    Returns None if time runs out, since a shorter search is not the one to be scored.
    """
    metrics = validator.metrics
    by_fold = []
    for split in outer:
        try:
            scores = _score_outer_fold(validator, split, len(outer), search)
        except SvmError as error:
            if not validator.control.expired():
                where = ", ".join(filter(None, [f"outer fold {split.fold + 1}", error.where]))
                raise SvmError(error.what, where, error.cure) from None
            scores = None
        if validator.control.expired():
            _report_out_of_time(validator)
            return None
        if scores is not None:
            by_fold.append(scores)

    shortfall = None
    if len(by_fold) < len(outer):
        shortfall = f"{len(outer) - len(by_fold)} of {len(outer)} outer folds did not converge"
        log_warning(f"{shortfall}, and are left out of the nested figures")
    by_metric = np.reshape(by_fold, (-1, len(metrics))).T
    judged = named_figures(metrics, *mean_and_standard_error(by_metric))
    baseline = cv_baseline(validator.dataset, outer, metrics)
    figures: dict[str, float] = {"nested_folds": len(by_fold)}
    for metric in metrics:
        name = metric.name
        if np.isnan(judged[name]):
            log_info(f"nested {name} is undefined: {metric.undefined}")
        figures[f"nested_{name}"] = judged[name]
        figures[f"nested_{name}_se"] = judged[f"{name}_se"]
        if name in baseline:
            figures[f"nested_{name}_baseline"] = baseline[name]
    return Validation(figures, judged, shortfall)


def _score_outer_fold(
    validator: CrossValidator, split: Split, n_folds: int, search: RankedSearch
) -> np.ndarray | None:
    """Return the test scores (metrics,) of one outer fold's winner, if its fit converged."""
    inner = validator.on_rows(split.train, f"outer fold {split.fold + 1} of {n_folds}: ")
    results = search(inner)
    if validator.control.expired():
        return None
    winner, _ = choose(inner, results)
    # The winner is refitted here, since a cluster would need each outer fold's rows anew.
    control = replace(validator.control, progress=None, spread=None)
    model = refit(inner.dataset, winner.settings, control, validation_of(winner))
    if not model.converged:
        return None
    tested = validator.dataset.take(split.test)
    output, _ = model.output(tested.columns, replace(control, deadline=None))
    truth = tested.y[output.usable]
    return score_output(output.take(output.usable), model.target, truth, validator.metrics)


def _report_out_of_time(validator: CrossValidator) -> None:
    what = "time ran out before the nested cross-validation ended"
    if validator.settings.require and validator.settings.holdout is None:
        raise SvmError(f"{what}, and --require depends on it", "--time-limit", "allow more time")
    log_warning(f"{what}, so there is no nested score")
