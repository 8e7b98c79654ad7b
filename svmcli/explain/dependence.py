"""Partial dependence (Friedman, 2001): the mean response with one column set to each value."""

from collections.abc import Sequence
from itertools import compress, filterfalse

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed
from svmcli.explain.evidence import Evidence
from svmcli.explain.importance import importance
from svmcli.explain.variants import Change, forecasts
from svmcli.steps import Columns
from svmcli.steps.columns import DATE, TEXT
from svmcli.workflow.fitted.deciding import ModelOutput
from svmcli.workflow.fitted.model import Model
from svmcli.workflow.notes import log_info

MAX_ROWS = 300
MAX_COLUMNS = 30
GRID_POINTS = 20
GRID_DATES = 8
GRID_QUANTILES = (0.05, 0.95)


def dependence(
    evidence: Evidence, columns: str | Sequence[str] = (), most: int = MAX_COLUMNS
) -> pd.DataFrame:
    """feature, value (a number) or level (a category or date), class, dependence.

    Without `columns`, it takes all that can be varied, or the `most` important of them.
    `attrs` has the `measure` and the `rows` in words.
    """
    model = evidence.model
    names = variable_columns(evidence, columns)
    if not columns:
        names = most_important(evidence, names, most)
    sample = evidence.at_most(MAX_ROWS, evidence.shown)
    grid = pd.concat([_grid(evidence.shown.columns, name) for name in names], ignore_index=True)
    rows = np.arange(len(sample))
    settings = zip(grid["feature"], grid.pop("coded"), strict=True)
    changes = (Change(name, rows, np.full(len(rows), value)) for name, value in settings)
    made = forecasts(model, sample.columns, changes, evidence.control)
    means = np.array([_mean_response(model, forecast) for forecast in made])
    table = grid.loc[grid.index.repeat(means.shape[1])].reset_index(drop=True)
    measure, classes = _response_names(model)
    if classes:
        table["class"] = np.tile(classes, len(grid))
    table["dependence"] = means.ravel()
    table.attrs = {"measure": measure, "rows": str(sample)}
    log_info(f"dependence: {measure}, over {sample}")
    return table


def variable_columns(evidence: Evidence, patterns: str | Sequence[str]) -> list[str]:
    """The chosen predictors, or all, that have a range of values: not free text, not empty."""
    recipe = evidence.model.recipe
    data = evidence.shown.columns
    names = evidence.predictors(patterns)
    texts = [name for name in names if recipe.strings or recipe.inputs[name] == TEXT]
    if texts and (patterns or texts == names):
        what = f"text and molecules have no range of values to vary: {listed(texts)}"
        raise SvmError(what, cure="see importance, or a linear model's weights")
    dense, _ = data.by_storage(names)
    empty = list(compress(dense, np.isnan(data.values(dense)).all(axis=1)))
    left = list(filterfalse({*texts, *empty}.__contains__, names))
    if empty and (patterns or not left):
        raise SvmError(f"these rows have no value of {listed(empty)}", cure="give other DATA")
    return left


def most_important(evidence: Evidence, names: list[str], count: int) -> list[str]:
    if len(names) <= count:
        return names
    ranked = importance(evidence)["feature"]
    chosen = ranked[ranked.isin(names)].tolist()[:count]
    log_info(f"columns: {listed(chosen)}, as the most important (--columns chooses)")
    return chosen


def _grid(data: Columns, name: str) -> pd.DataFrame:
    values = data.values([name])[0]
    values = values[~np.isnan(values)]
    coded, counts = np.unique(values, return_counts=True)
    size = GRID_DATES if data.kinds[name] == DATE else GRID_POINTS
    if name in data.categories:
        coded = np.sort(coded[np.argsort(-counts, kind="stable")[:size]])
    elif len(coded) > size and data.kinds[name] == DATE:
        coded = np.unique(np.quantile(values, np.linspace(*GRID_QUANTILES, size), method="lower"))
    elif len(coded) > size:
        low, high = np.quantile(values, GRID_QUANTILES)
        coded = (
            np.linspace(low, high, size) if low < high else np.linspace(coded[0], coded[-1], size)
        )
    levels = spelled(data, name, coded)
    value = coded if levels is None else np.nan
    level = pd.Series(levels, range(len(coded)), "str")
    return pd.DataFrame({"feature": name, "value": value, "level": level, "coded": coded})


def spelled(data: Columns, name: str, coded: np.ndarray) -> list[str] | None:
    """Coded categories or dates as text; None for a column of numbers."""
    if name in data.categories:
        return [data.categories[name].levels.texts[int(code)] for code in coded]
    if data.kinds[name] != DATE:
        return None
    whole_days = not np.nan_to_num(data.values([name]) % 86_400).any()
    return np.datetime_as_string(coded.astype("datetime64[s]"), "D" if whole_days else "s").tolist()


def _response_names(model: Model) -> tuple[str, list[str]]:
    """What `_mean_response` measures, and the class of each of its entries."""
    target = model.target
    if target.task == "regression":
        return f"mean predicted {target.name}", []
    if target.task == "novelty":
        return "mean decision value (below 0: outlier)", []
    classes = list(target.labels) if target.positive is None else [target.labels[target.positive]]
    if model.rule.calibration is not None:
        return "mean probability", classes
    return ("share of rows predicted" if len(classes) > 1 else "mean decision value"), classes


def _mean_response(model: Model, forecast: ModelOutput) -> np.ndarray:
    target = model.target
    chances = forecast.probabilities
    if chances is not None:
        values = chances if target.positive is None else chances[:, [target.positive]]
    elif len(target.labels) > 2:
        values = forecast.predicted[:, None] == np.arange(len(target.labels))
    else:
        values = target.sign * forecast.decision
    usable = forecast.usable
    return values[usable].mean(axis=0) if usable.any() else np.full(values.shape[1], np.nan)
