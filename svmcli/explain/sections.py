"""A model along one or two columns in their own units, with the other columns held."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed, suggestion
from svmcli.explain.dependence import most_important, spelled, variable_columns
from svmcli.explain.evidence import Evidence, Sample
from svmcli.explain.support import is_support_vector
from svmcli.explain.variants import Change, changed, forecast_in_pieces, forecasts
from svmcli.files.selectors import find_column
from svmcli.steps import Columns
from svmcli.steps.columns import DATE, NUMBER, SPARSE
from svmcli.svm import class_pairs, class_scores, vote
from svmcli.workflow.fitted.deciding import ModelOutput
from svmcli.workflow.fitted.model import Model
from svmcli.workflow.notes import log_info

Slice: TypeAlias = str | Sequence[str] | Mapping[str, Any]

MAX_POINTS = 3000
MAX_CLASSES = 40
_GRID_POINTS = {1: 300, 2: 160}
_PADDING = 0.04
_HELD_IN_WORDS = 6
_MAX_HELD_SPARSE = 300


@dataclass(frozen=True, eq=False)
class Section:
    """grid: the values of each column. In `forecast`, the first column changes fastest.

    points: (columns, rows) of `sample`, with `support` true for the support vectors.
    outcomes: their truth, or in novelty detection their predicted label.
    held: the other columns' values, in words.
    """

    names: list[str]
    grid: list[np.ndarray]
    forecast: ModelOutput
    sample: Sample
    points: np.ndarray
    outcomes: np.ndarray
    support: np.ndarray
    held: str


def section(
    evidence: Evidence, count: int, columns: str | Sequence[str] = (), held: Slice = ()
) -> Section:
    """Along `count` columns: those named, or the most important numeric ones that are not held."""
    model = evidence.model
    if (classes := len(model.target.labels)) > MAX_CLASSES:
        what = f"a boundary plot holds up to {MAX_CLASSES} classes, and the model has {classes}"
        raise SvmError(what, cure="use svm plot confusion")
    data = evidence.shown.columns
    fixed = _slice(evidence, held)
    names = _axes(evidence, count, columns, fixed)
    typical = _typical_row(data)
    for name, value in fixed.items():
        typical = changed(typical, [Change(name, np.zeros(1, np.intp), np.array([value]))])
    sample = evidence.at_most(MAX_POINTS, evidence.shown)
    grid = [_span(values, _GRID_POINTS[count]) for values in data.values(names)]
    forecast = _over_grid(evidence, typical, names, grid)
    if not forecast.usable.any():
        raise SvmError("the model has no prediction at these values", "--slice", "choose others")
    support = is_support_vector(model, model.recipe.apply(sample.columns).matrix)
    words = _in_words(data, typical, names, fixed)
    outcomes = sample.truth
    points = sample.columns.values(names)
    if model.target.task == "novelty":
        outcomes = forecast_in_pieces(model, sample.columns, evidence.control).predicted
    return Section(names, grid, forecast, sample, points, outcomes, support, words)


def _over_grid(
    evidence: Evidence, row: Columns, names: list[str], grid: list[np.ndarray]
) -> ModelOutput:
    """Line by line, since the whole grid of a wide table would not fit in memory."""
    if len(names) == 2:
        row = changed(row, [Change(names[1], np.zeros(len(grid[1]), np.intp), grid[1])])
    lines = (Change(names[0], np.full(len(grid[0]), at), grid[0]) for at in range(len(row)))
    made = forecasts(evidence.model, row, lines, evidence.control)
    return evidence.model.rule.apply(np.concatenate([each.decision for each in made]))


def depths(model: Model, forecast: ModelOutput) -> tuple[np.ndarray, np.ndarray]:
    """How far each row is from a change of label; and from losing a vote, which is 1 on a margin.

    Both are continuous and 0 at their boundary, so that a line can be placed between grid points.
    """
    k = len(model.target.labels)
    rule = model.rule
    winners = vote(forecast.decision, k)[:, None]
    pairs = np.array(class_pairs(k))
    sides = (pairs[:, 0] == winners).astype(np.int8) - (pairs[:, 1] == winners)
    leads = np.where(sides == 0, np.inf, sides * forecast.decision)
    chances = forecast.probabilities
    lead = leads.min(axis=1)
    if chances is None:
        tied = _gap(class_scores(forecast.decision, k))
        return np.minimum(np.abs(leads).min(axis=1), tied), lead
    if rule.threshold is not None:
        return np.abs(chances[:, model.target.positive] - rule.threshold), lead
    return _gap(chances * (rule.class_weight or 1)), lead


def _gap(scores: np.ndarray) -> np.ndarray:
    ranked = np.sort(scores, axis=1)
    return ranked[:, -1] - ranked[:, -2]


def _axes(
    evidence: Evidence, count: int, columns: str | Sequence[str], fixed: Mapping[str, float]
) -> list[str]:
    names = variable_columns(evidence, columns)
    choices = evidence.shown.columns.named(NUMBER, SPARSE)
    numeric = set(choices)
    wanted = "two numeric columns" if count == 2 else "one numeric column"
    if not columns:
        names = [name for name in names if name in numeric and name not in fixed]
        if len(names) < count:
            what = f"this plot needs {wanted}, and the model has {len(names)} to vary"
            raise SvmError(what, cure="use svm plot dependence")
        return most_important(evidence, names, count)
    if len(names) != count or not numeric.issuperset(names):
        cure = f"choose from {listed(choices)}" if numeric else None
        raise SvmError(f"this plot needs {wanted}, not {listed(names)}", "--columns", cure)
    if both := [name for name in names if name in fixed]:
        raise SvmError(f"{listed(both)} is an axis of the plot", "--slice", "hold other columns")
    return names


def _span(values: np.ndarray, size: int) -> np.ndarray:
    low = np.nanmin(values)
    high = np.nanmax(values)
    padding = _PADDING * ((high - low) or abs(high) or 1)
    return np.linspace(low - padding, high + padding, size)


def _typical_row(data: Columns) -> Columns:
    """Middle values and commonest levels; means for sparse columns, whose middle is mostly 0."""
    row = data.take(np.zeros(1, np.intp))
    medians = pd.DataFrame(data.numbers.T).quantile(interpolation="lower").to_numpy(float)[:, None]
    sparse = None if data.sparse is None else _largest_means(data.sparse)
    modes = {
        name: column.take(np.array([np.bincount(column.codes + 1)[column.codes + 1].argmax()]))
        for name, column in data.categories.items()
    }
    return replace(row, numbers=medians, sparse=sparse, categories=modes)


def _largest_means(matrix: Any) -> Any:
    """One row that is itself sparse, since a copy is made for every point of the grid."""
    means = matrix.mean(axis=0)
    means[np.argsort(-np.abs(means), kind="stable")[_MAX_HELD_SPARSE:]] = 0
    return type(matrix)(means[None])


def _slice(evidence: Evidence, held: Slice) -> dict[str, float]:
    """`a=1,b=x`, a list of such texts, or a mapping, as coded values by column."""
    if not isinstance(held, Mapping):
        texts = [held] if isinstance(held, str) else held
        # A text with one `=` is one entry, so that a level may hold a comma.
        parts = [
            part for text in texts for part in (text.split(",") if text.count("=") > 1 else [text])
        ]
        if bare := [part for part in parts if "=" not in part]:
            raise SvmError(f"{bare[0]} has no value", "--slice", "write COLUMN=VALUE")
        held = dict(part.split("=", 1) for part in parts)
    data = evidence.shown.columns
    known = evidence.predictors(())
    named = {find_column(key, known, "--slice"): str(value).strip() for key, value in held.items()}
    return {name: _coded(data, name, text) for name, text in named.items()}


def _coded(data: Columns, name: str, text: str) -> float:
    if name in data.categories:
        levels = list(data.categories[name].levels.texts)
        if text not in levels:
            raise SvmError(f"{name} has no level {text}", "--slice", suggestion(text, levels))
        return levels.index(text)
    dated = data.kinds[name] == DATE
    try:
        value = pd.Timestamp.fromisoformat(text).timestamp() if dated else float(text)
    except ValueError:
        value = np.nan
    if not np.isfinite(value):
        wanted = "a date such as 2024-12-31" if dated else "a number"
        raise SvmError(f"{name} cannot be {text}", "--slice", f"give {wanted}")
    return value


def _in_words(data: Columns, row: Columns, axes: list[str], fixed: Mapping[str, float]) -> str:
    others = [*fixed, *(name for name in data.kinds if name not in axes and name not in fixed)]
    words = []
    for name in others[: max(_HELD_IN_WORDS, len(fixed))]:
        value = row.values([name])[0]
        levels = ["missing"] if np.isnan(value[0]) else spelled(data, name, value)
        words.append(f"{name}={levels[0] if levels else format(value[0], '.5g')}")
    if rest := len(others) - len(words):
        words.append(f"{rest} more at typical values")
    if words:
        log_info(f"held: {', '.join(words)} (--slice changes it)")
    return ", ".join(words)


def tube_half_width(evidence: Evidence) -> float | None:
    """Epsilon in the target's units, or None where no stored row shows it.

    In nu-regression it is a result: the smallest residual that a support vector has.
    """
    model = evidence.model
    table = evidence.model.sample("train")
    if model.machine.spec.nu is None:
        return model.machine.spec.epsilon * model.scale
    if table is None or model.machine.spec.rank is not None:
        return None
    vectors = table.take(np.isin(table.rows, model.record.support_rows))
    if not len(vectors):
        return None
    predicted = model.forecast(vectors, evidence.control)[0].predicted
    return float(np.abs(model.target.read(vectors)[1] - predicted).min())
