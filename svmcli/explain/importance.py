"""Permutation importance (Breiman, 2001): how much worse the score is with one column shuffled."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, tee

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.explain.evidence import Evidence
from svmcli.explain.variants import Change, forecast_in_pieces, forecasts
from svmcli.metrics import METRICS, Metric, Predictions, find_metric
from svmcli.steps import Columns
from svmcli.workflow.fitted.deciding import ModelOutput
from svmcli.workflow.notes import log_info

SHUFFLES = 5
MAX_ROWS = 5000
MAX_COLUMNS = 5000


def importance(evidence: Evidence, columns: str | Sequence[str] = ()) -> pd.DataFrame:
    """feature, importance, std_err: input columns, the most important first.

    `attrs` has the `measure` and the `rows` in words.
    """
    names = tuple(evidence.predictors(columns))
    if len(names) > MAX_COLUMNS:
        what = f"importance takes up to {MAX_COLUMNS:,} columns, and there are {len(names):,}"
        raise SvmError(what, cure="choose some with --columns, or see a linear model's weights")
    if names not in evidence.importances:
        evidence.importances[names] = _measured(evidence, list(names))
    return evidence.importances[names].copy()


def _measured(evidence: Evidence, names: list[str]) -> pd.DataFrame:
    model = evidence.model
    settings = evidence.settings
    metric, measure = _metric(evidence)
    sample = evidence.at_most(MAX_ROWS, evidence.judged)
    log_info(f"importance: {measure} when a column is shuffled, on {sample}")
    if sample.name == "train":
        log_info("training rows overstate what a model has memorised: use --holdout or new data")
    plain = forecast_in_pieces(model, sample.columns, evidence.control)
    truth = plain.predicted if model.target.task == "novelty" else sample.truth
    before = plain.against(model.target, truth, metric.needs == "scores")
    if np.isnan(score := metric(before)):
        what = f"{metric.name} is undefined on these rows: {metric.undefined}"
        raise SvmError(what, cure="choose another --metric, or give other DATA")
    random = np.random.default_rng(settings.seed)
    count = settings.repeats if evidence.options.get("repeats") else SHUFFLES
    orders = [random.permutation(len(sample)) for _ in range(count)]
    asked, answered = tee(_shuffles(sample.columns, names, orders))
    made = zip(answered, forecasts(model, sample.columns, asked, evidence.control), strict=True)
    scores = [
        [metric(_patched(evidence, before, *each)) for each in islice(made, len(orders))]
        for _ in names
    ]
    table = _tabulated(names, metric.direction * (score - np.array(scores)) + 0.0)
    table.attrs = {"measure": measure, "rows": str(sample)}
    return table


def _metric(evidence: Evidence) -> tuple[Metric, str]:
    """The metric that is asked for, or the model's first; and what its loss is called."""
    model = evidence.model
    named = evidence.settings.metric
    task = model.target.task
    calibrated = model.rule.calibration is not None
    if len(named) > 1 or (named and task == "novelty"):
        what = "importance takes one metric, and none in novelty detection"
        raise SvmError(what, "--metric", "leave the others out")
    if task == "novelty":
        return METRICS["error"], "share of labels that change"
    metric = find_metric(named[0], task, calibrated) if named else evidence.own_metric
    return metric, f"{'fall' if metric.direction > 0 else 'rise'} in {metric.name}"


def _shuffles(data: Columns, names: list[str], orders: list[np.ndarray]) -> Iterator[Change]:
    """Only the rows whose cell changes: with many zeros or few levels, most do not.

    Every column gets the same orders, so its result does not depend on which others are asked.
    """
    for name in names:
        values = data.values([name])[0]
        for order in orders:
            shuffled = values[order]
            rows = np.flatnonzero((shuffled != values) & ~(np.isnan(shuffled) & np.isnan(values)))
            yield Change(name, rows, shuffled[rows])


def _patched(
    evidence: Evidence, before: Predictions, change: Change, forecast: ModelOutput
) -> Predictions:
    """The predictions with those of the changed rows replaced, where they still have one."""
    rows = change.rows[forecast.usable]
    ranked = before.scores is not None
    new = forecast.take(forecast.usable).against(evidence.model.target, before.truth[rows], ranked)
    fields = {}
    for name in ("predicted", "scores", "probabilities"):
        if (values := getattr(before, name)) is not None:
            fields[name] = values.copy()
            fields[name][rows] = getattr(new, name)
    return replace(before, **fields)


def _tabulated(names: list[str], losses: np.ndarray) -> pd.DataFrame:
    by_shuffle = pd.DataFrame(losses)
    table = pd.DataFrame(
        {"feature": names, "importance": by_shuffle.mean(axis=1), "std_err": by_shuffle.sem(axis=1)}
    )
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
