"""Partial dependence (Friedman, 2001): the mean response with one column set to each value."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed
from svmcli.explain.data_summary import as_texts
from svmcli.explain.evidence import Evidence
from svmcli.explain.importance import DEFAULT_SHUFFLES, most_important
from svmcli.explain.perturbation import Change, predict_changes
from svmcli.model.parts import FittedModel
from svmcli.model.postprocessing import ModelOutput
from svmcli.runtime.log import log_info
from svmcli.steps import Columns
from svmcli.steps.engine.columns import DATE, TEXT

# The work is rows x columns x grid points predictions, which these limits bound.
MAX_ROWS = 300
MAX_COLUMNS = 30
GRID_POINTS = 20
# Dates take fewer points, since each is written out under a plot.
GRID_DATES = 8
# The grid leaves out the tails, where few rows support the model.
GRID_QUANTILES = (0.05, 0.95)


def dependence(
    evidence: Evidence, columns: str | Sequence[str] = (), most: int = MAX_COLUMNS
) -> pd.DataFrame:
    """Return `feature`, `value` (a number) or `level` (a category or date), `class`, `dependence`.

    Without `columns`, it takes all that can be varied, or the `most` important of them. The
    table's `attrs` say in words what the `measure` is, and which `rows` were used.
    """
    model = evidence.model
    names = variable_columns(evidence, columns)
    if not columns:
        names = most_important(evidence, names, most)
    sample = evidence.at_most(MAX_ROWS, evidence.sample, cost=GRID_POINTS // DEFAULT_SHUFFLES)
    grid = pd.concat([_grid(evidence.sample.columns, name) for name in names], ignore_index=True)
    rows = np.arange(len(sample))
    cells = zip(grid["feature"], grid.pop("coded"), strict=True)
    changes = (Change(name, rows, np.full(len(rows), value)) for name, value in cells)
    outputs = predict_changes(model, sample.columns, changes, evidence.control)
    means = np.array([_mean_response(model, output) for output in outputs])
    table = grid.loc[grid.index.repeat(means.shape[1])].reset_index(drop=True)
    measure, classes = _response_names(model)
    if classes:
        table["class"] = np.tile(classes, len(grid))
    table["dependence"] = means.ravel()
    table.attrs = {"measure": measure, "rows": str(sample)}
    log_info(f"dependence: {measure}, over {sample}")
    return table


def variable_columns(evidence: Evidence, patterns: str | Sequence[str]) -> list[str]:
    """Return the matching predictors that have a range of values, which text and gaps lack."""
    model = evidence.model
    names = evidence.predictors(patterns)
    texts = [name for name in names if model.recipe.strings or model.inputs[name] == TEXT]
    if texts and (patterns or texts == names):
        what = f"text and molecules have no range of values to vary: {listed(texts)}"
        raise SvmError(what, cure="see importance, or a linear model's weights")
    data = evidence.sample.columns
    dense, _ = data.by_storage(names)
    empty = list(compress(dense, np.isnan(data.values(dense)).all(axis=1)))
    fixed = {*texts, *empty}
    variable = [name for name in names if name not in fixed]
    if empty and (patterns or not variable):
        raise SvmError(f"these rows have no value of {listed(empty)}", cure="give other DATA")
    return variable


def _grid(data: Columns, name: str) -> pd.DataFrame:
    """Return the values to try in one column, as they are shown and as they are `coded`."""
    (values,) = data.values([name])
    values = values[~np.isnan(values)]
    coded, counts = np.unique(values, return_counts=True)
    size = GRID_DATES if data.kinds[name] == DATE else GRID_POINTS
    if name in data.categories:
        coded = np.sort(coded[np.argsort(-counts, kind="stable")[:size]])
    elif len(coded) > size and data.kinds[name] == DATE:
        coded = np.unique(np.quantile(values, np.linspace(*GRID_QUANTILES, size), method="lower"))
    elif len(coded) > size:
        low, high = np.quantile(values, GRID_QUANTILES)
        if low == high:
            low, high = coded[[0, -1]]
        coded = np.linspace(low, high, size)
    levels = as_texts(data, name, coded)
    value = coded if levels is None else np.nan
    level = pd.Series(levels, range(len(coded)), "str")
    return pd.DataFrame({"feature": name, "value": value, "level": level, "coded": coded})


def _response_names(model: FittedModel) -> tuple[str, list[str]]:
    """Return what `_mean_response` measures, and the class of each of its entries."""
    target = model.target
    if target.task == "regression":
        return f"mean predicted {target.name}", []
    if target.task == "novelty":
        return "mean decision value (below 0: outlier)", []
    classes = list(target.labels) if target.positive is None else [target.labels[target.positive]]
    if model.calibrated:
        return "mean probability", classes
    return ("share of rows predicted" if len(classes) > 1 else "mean decision value"), classes


def _mean_response(model: FittedModel, output: ModelOutput) -> np.ndarray:
    """Return the mean over the rows: one value, or one for each of several classes."""
    target = model.target
    if output.probabilities is not None and target.positive is not None:
        values = output.probabilities[:, [target.positive]]
    elif output.probabilities is not None:
        values = output.probabilities
    elif output.decision is None or len(target.labels) > 2:
        values = output.predicted[:, None] == np.arange(len(target.labels))
    else:
        values = target.sign * output.decision
    usable = output.usable
    return values[usable].mean(axis=0) if usable.any() else np.full(values.shape[1], np.nan)
