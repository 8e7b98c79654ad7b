"""Permutation importance (Breiman, 2001): how much worse the score is with one column shuffled."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import tee

import numpy as np
import pandas as pd

from svmcli.dataset.dataset import Dataset
from svmcli.errors import Cure, SvmError, listed
from svmcli.explain.distances import can_update, shuffled_decisions
from svmcli.explain.evidence import MIN_SAMPLE_ROWS, Evidence, Sample
from svmcli.explain.perturbation import Change, predict_changes, predict_rows
from svmcli.explain.refitting import fold_models
from svmcli.metrics import METRICS, Metric, Predictions, find_metric
from svmcli.model.parts import FittedModel, usable_rows
from svmcli.model.postprocessing import ModelOutput
from svmcli.runtime.control import Control
from svmcli.runtime.log import counted, log_choice, log_info, log_warning
from svmcli.steps import Columns

DEFAULT_SHUFFLES = 5
# Where only some rows are affordable, the error comes from the choice of rows, which more shuffles
# would not reduce.
FEW_SHUFFLES = 2
# No further fold is fitted once this many rows have been left out.
ENOUGH_TEST_ROWS = 1000
# The work is rows x columns x shuffles predictions, which these two limits bound.
MAX_ROWS = 5000
MAX_COLUMNS = 5000
# A plot shows only the leading columns. Of a wide table, it measures those that move the output
# most in a few rows.
SCREENED_COLUMNS = 50
SCREENING_ROWS = 40


def importance(evidence: Evidence, columns: str | Sequence[str] = ()) -> pd.DataFrame:
    """Return `feature`, `importance` and `std_err` for the input columns, most important first.

    The table's `attrs` say in words what the `measure` is, and which `rows` were used.
    """
    names = tuple(evidence.predictors(columns))
    if len(names) > MAX_COLUMNS:
        what = f"importance takes up to {MAX_COLUMNS:,} columns, and there are {len(names):,}"
        raise SvmError(what, cure="choose some with --columns, or see a linear model's weights")
    if names not in evidence.importances:
        evidence.importances[names] = _importance_table(evidence, list(names))
    return evidence.importances[names].copy()


def leading_importance(evidence: Evidence) -> pd.DataFrame:
    """Return `importance`, without the lesser columns if there are too many to afford."""
    names = evidence.predictors()
    is_wide = 2 * SCREENED_COLUMNS < len(names) <= MAX_COLUMNS
    if not is_wide or evidence.affordable_rows >= MIN_SAMPLE_ROWS:
        return importance(evidence)
    if () not in evidence.importances:
        sample = evidence.at_most(SCREENING_ROWS, evidence.test_sample)
        _, movements = _shuffle(evidence, evidence.model, sample, names, _metric(evidence)[0], 1)
        leading = np.argsort(-movements[:, 0], kind="stable")[:SCREENED_COLUMNS]
        evidence.importances[()] = _importance_table(evidence, [names[at] for at in leading])
    return evidence.importances[()].copy()


def most_important(evidence: Evidence, names: list[str], count: int) -> list[str]:
    """Return up to `count` of these columns: the most important, if they have to be chosen."""
    if len(names) <= count:
        return names
    table = leading_importance(evidence)
    table = table[table["feature"].isin(names)]
    chosen = list(dict.fromkeys([*table["feature"], *names]))[:count]
    why = "as the most important" if table["importance"].any() else "though none changes the score"
    log_choice(f"columns: {listed(chosen)}, {why}", Cure("--columns", "--columns chooses"))
    return chosen


def _importance_table(evidence: Evidence, names: list[str]) -> pd.DataFrame:
    """Measure the losses. Equal ones, such as zeros, are ordered by how far the output moves.

    A model that always predicts one class loses no score whatever is shuffled. Unless that
    metric was asked for by name, the movement of its output is then reported instead.
    """
    metric, measure = _metric(evidence)
    parts, rows = _unseen_rows(evidence)
    is_costly = evidence.affordable_rows < min(len(evidence.test_sample), MAX_ROWS // 2)
    n_shuffles = FEW_SHUFFLES if is_costly else DEFAULT_SHUFFLES
    if evidence.options.get("repeats"):
        n_shuffles = evidence.settings.repeats
    found = [
        _shuffle(evidence, model, sample, names, metric, n_shuffles) for model, sample in parts
    ]
    found = [each for each in found if not np.isnan(each[0]).all()]
    if not found:
        what = f"{metric.name} is undefined on these rows: {metric.undefined}"
        raise SvmError(what, cure="choose another --metric, or give other DATA")
    losses, movements = np.mean(found, axis=0)
    if not losses.any() and movements.any() and not evidence.settings.metric:
        log_info(f"no shuffle changes {metric.name}, so the model's output is measured instead")
        losses = movements
        measure = "mean change in the output"
    log_info(f"importance: {measure} when a column is shuffled, on {rows}")
    if not losses.any():
        log_warning("every importance is 0, so the order is no ranking")
    by_shuffle = pd.DataFrame(losses)
    table = pd.DataFrame(
        {"feature": names, "importance": by_shuffle.mean(axis=1), "std_err": by_shuffle.sem(axis=1)}
    )
    order = np.lexsort((-movements.mean(axis=1), -table["importance"].to_numpy()))
    table = table.iloc[order].reset_index(drop=True)
    table.attrs = {"measure": measure, "rows": rows}
    return table


def _unseen_rows(evidence: Evidence) -> tuple[list[tuple[FittedModel, Sample]], str]:
    """Return models with rows that each has not seen, and those rows in words.

    On its training rows, a model needs every column by which it has memorised them, noise too. So
    without other rows it is fitted again on folds.
    """
    model = evidence.model
    sample = evidence.at_most(MAX_ROWS, evidence.test_sample)
    if sample.part != "train" or model.target.scored_as == "novelty":
        return [(model, sample)], str(sample)
    if evidence.rows != "train":
        table = evidence.labelled or evidence.training_part("train")
        with suppress(SvmError):  # too few rows for folds
            parts = []
            n_rows = 0
            for refitted, left_out in fold_models(model, table, evidence.control):
                usable = evidence.at_most(MAX_ROWS, _sample_of(refitted, left_out, evidence))
                if len(usable):
                    parts.append((refitted, usable))
                    n_rows += len(usable)
                if n_rows >= min(len(sample), ENOUGH_TEST_ROWS):
                    break
            if parts:
                return parts, counted(n_rows, "out-of-fold row")
    log_warning("training rows overstate what a model has memorised: use --holdout or new data")
    return [(model, sample)], str(sample)


def _sample_of(model: FittedModel, dataset: Dataset, evidence: Evidence) -> Sample:
    """Return the rows of a dataset for which the model has a prediction."""
    prepared = model.feature_matrices(dataset.columns, evidence.control)
    sample = Sample(dataset.columns, dataset.y, dataset.rows, "holdout")
    return sample.take(usable_rows(prepared))


def _shuffle(
    evidence: Evidence,
    model: FittedModel,
    sample: Sample,
    names: list[str],
    metric: Metric,
    n_shuffles: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the loss of score and the mean absolute change of the output: (columns, shuffles)."""
    data = sample.columns
    truth = sample.truth
    unshuffled = predict_rows(model, data, evidence.control)
    if model.target.scored_as == "novelty":
        truth = unshuffled.predicted
    predictions = unshuffled.predictions(model.target, truth, metric.needs == "scores")
    score = metric(predictions)
    random = np.random.default_rng(evidence.settings.seed)
    orders = [random.permutation(len(data)) for _ in range(n_shuffles)]
    losses = []
    movements = []
    for changed_rows, output in _shuffled_outputs(model, data, names, orders, evidence.control):
        rows = changed_rows[output.usable]
        output = output.take(output.usable)
        changed = output.predictions(model.target, truth[rows], metric.needs == "scores")
        losses.append(metric.direction * (score - metric(_patched(predictions, rows, changed))))
        moved = np.abs(_continuous(output) - _continuous(unshuffled)[rows])
        movements.append(moved.mean(axis=1).sum() / len(data))
    shape = (len(names), n_shuffles)
    # Adding 0.0 turns -0.0 into 0.0.
    return np.reshape(losses, shape) + 0.0, np.reshape(movements, shape)


def _metric(evidence: Evidence) -> tuple[Metric, str]:
    """Return the metric that is asked for or else the model's own, and the name of its loss."""
    named = evidence.settings.metric
    task = evidence.model.target.scored_as
    if len(named) > 1 or (named and task == "novelty"):
        what = "importance takes one metric, and none in novelty detection without labels"
        raise SvmError(what, "--metric", "leave the others out")
    if task == "novelty":
        return METRICS["error"], "share of labels that change"
    metric = evidence.own_metric
    if named:
        metric = find_metric(named[0], task, evidence.model.calibrated)
        metric.require_setting(evidence.model.target)
    if not metric.direction:
        what = f"{metric.name} is neither better nor worse for being larger"
        raise SvmError(what, "--metric", "name another")
    return metric, f"{'fall' if metric.direction > 0 else 'rise'} in {metric.name}"


def _shuffled_outputs(
    model: FittedModel, data: Columns, names: list[str], orders: list[np.ndarray], control: Control
) -> Iterator[tuple[np.ndarray, ModelOutput]]:
    """Yield the rows that change and their output, for each column in each order."""
    if can_update(model):
        by_member = [shuffled_decisions(m, data, names, orders, control) for m in model.members]
        for change, *decisions in zip(
            _shuffled_cells(data, names, orders), *by_member, strict=True
        ):
            yield change.rows, model.combine([each[change.rows] for each in decisions])
    else:
        changes, to_predict = tee(_shuffled_cells(data, names, orders))
        outputs = predict_changes(model, data, to_predict, control)
        yield from zip((change.rows for change in changes), outputs, strict=True)


def _shuffled_cells(data: Columns, names: list[str], orders: list[np.ndarray]) -> Iterator[Change]:
    """Yield the cells that each shuffle changes. With many zeros or few levels, most stay.

    Every column gets the same orders, so its result does not depend on which others are asked.
    """
    for name in names:
        (values,) = data.values([name])
        for order in orders:
            shuffled = values[order]
            both_missing = np.isnan(shuffled) & np.isnan(values)
            rows = np.flatnonzero((shuffled != values) & ~both_missing)
            yield Change(name, rows, shuffled[rows])


def _patched(predictions: Predictions, rows: np.ndarray, changed: Predictions) -> Predictions:
    """Return a copy of the predictions in which `changed` replaces those of `rows`."""
    fields = {}
    for name in ("predicted", "scores", "probabilities"):
        values = getattr(predictions, name)
        if values is not None:
            fields[name] = values.copy()
            fields[name][rows] = getattr(changed, name)
    return replace(predictions, **fields)


def _continuous(output: ModelOutput) -> np.ndarray:
    """Return the decision values (rows, pairs), or with many classes a value for each class."""
    candidates = (output.decision, output.probabilities, output.scores)
    return next(values for values in candidates if values is not None)
