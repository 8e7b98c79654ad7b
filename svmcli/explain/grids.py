"""Predict over a grid of one or two columns, in their own units, with the other columns held."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svmcli.errors import Cure, SvmError, listed, suggestion
from svmcli.explain.data_summary import is_clock, value_text
from svmcli.explain.dependence import variable_columns
from svmcli.explain.evidence import Evidence, Sample
from svmcli.explain.importance import leading_importance, most_important
from svmcli.explain.perturbation import Change, changed_copies, predict_changes, predict_rows
from svmcli.explain.support import is_support_vector
from svmcli.files.selectors import find_column
from svmcli.model.parts import FittedModel
from svmcli.model.postprocessing import ModelOutput
from svmcli.runtime.log import log_choice
from svmcli.steps import Columns
from svmcli.steps.engine.columns import DATE, NUMBER, SPARSE
from svmcli.svm import class_pairs, class_scores, vote

# The values of `--slice`: `a=1,b=x`, a list of such texts, or a mapping.
Slice: TypeAlias = str | Sequence[str] | Mapping[str, Any]

# More points, or more regions, than these cannot be told apart in a plot.
MAX_POINTS = 3000
MAX_CLASSES = 40
# Points along each axis, by the number of axes.
_GRID_POINTS = {1: 300, 2: 160}
# The share of a column's range by which the grid passes the data at each end.
_PADDING = 0.04
# Two columns that correlate more closely than this, in a sample of rows, make no useful plane.
MAX_AXIS_CORRELATION = 0.98
_CORRELATION_ROWS = 300
_MAX_HELD_NAMED = 6
# The held row is copied for every point of the grid, so it has to stay sparse.
_MAX_HELD_NONZEROS = 300


@dataclass(frozen=True, eq=False)
class ResponseGrid:
    """A model's response along the columns `names`, and the rows to draw over it.

    axes: the values of each column.
    predicted: (points,) or (second column, first column). Class codes are -1 without a prediction.
    depth, lead: for a grid of two columns, what `boundary_distances` gives, in the same shape.
        In regression, `lead` holds the decision values.
    points: (columns, rows) the values of the rows of `sample`.
    outcomes: (rows,) their truth, or in novelty detection their predicted label.
    is_support: (rows,) which of them are support vectors.
    held: the other columns' values, in words.
    """

    names: list[str]
    axes: list[np.ndarray]
    predicted: np.ndarray
    depth: np.ndarray
    lead: np.ndarray
    sample: Sample
    points: np.ndarray
    outcomes: np.ndarray
    is_support: np.ndarray
    held: str


def response_grid(
    evidence: Evidence, n_axes: int, columns: str | Sequence[str] = (), held: Slice = ()
) -> ResponseGrid:
    """Vary the named columns, or else the most important numeric ones that are not held."""
    model = evidence.model
    n_classes = len(model.target.labels)
    if n_classes > MAX_CLASSES:
        what = f"a boundary plot holds up to {MAX_CLASSES} classes, and the model has {n_classes}"
        raise SvmError(what, cure="use svm plot confusion")
    fixed = _read_slice(evidence, held)
    names = _axis_columns(evidence, n_axes, columns, fixed)
    data = evidence.sample.columns
    row = _typical_row(data)
    for name, value in fixed.items():
        row = changed_copies(row, [Change(name, np.zeros(1, np.intp), np.array([value]))])
    axes = [_axis_values(values, _GRID_POINTS[n_axes]) for values in data.values(names)]
    predicted, depth, lead = _predict_grid(evidence, row, names, axes)
    sample = evidence.at_most(MAX_POINTS, evidence.sample)
    outcomes = sample.truth
    if model.target.task == "novelty":
        outcomes = predict_rows(model, sample.columns, evidence.control).predicted
    return ResponseGrid(
        names=names,
        axes=axes,
        predicted=predicted,
        depth=depth,
        lead=lead,
        sample=sample,
        points=sample.columns.values(names),
        outcomes=outcomes,
        is_support=is_support_vector(evidence, sample.columns),
        held=_held_in_words(data, row, names, fixed),
    )


def _predict_grid(
    evidence: Evidence, row: Columns, names: list[str], axes: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `predicted`, `depth` and `lead`, computed line by line to stay within memory."""
    model = evidence.model
    if len(names) == 2:
        row = changed_copies(row, [Change(names[1], np.zeros(len(axes[1]), np.intp), axes[1])])
    lines = (Change(names[0], np.full(len(axes[0]), at), axes[0]) for at in range(len(row)))
    results = []
    any_usable = False
    for output in predict_changes(model, row, lines, evidence.control, pairs=True):
        any_usable |= bool(output.usable.any())
        if model.target.task == "regression":
            assert output.decision is not None
            results.append((output.predicted, np.zeros(0), np.ravel(output.decision)))
        else:
            codes = np.where(output.usable, output.predicted, -1)
            results.append((codes, *boundary_distances(model, output)))
    if not any_usable:
        raise SvmError("the model has no prediction at these values", "--slice", "choose others")
    predicted, depth, lead = (np.array(each).squeeze() for each in zip(*results, strict=True))
    return predicted, depth, lead


def boundary_distances(model: FittedModel, output: ModelOutput) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each row is from a change of label, and the voted class's smallest lead.

    The first is 0 on the decision boundary, and the second is 1 on a margin. Both are
    continuous, so that a contour line can be placed between the points of a grid.
    """
    assert output.decision is not None
    n_classes = len(model.target.labels)
    postprocessor = model.postprocessor
    winners = vote(output.decision, n_classes)[:, None]
    first, second = np.array(class_pairs(n_classes)).T
    sides = (first == winners).astype(np.int8) - (second == winners)
    leads = np.where(sides == 0, np.inf, sides * output.decision)
    if output.probabilities is None:
        tie_gap = _gap_to_second(class_scores(output.decision, n_classes))
        depth = np.minimum(np.abs(leads).min(axis=1), tie_gap)
    elif postprocessor.threshold is not None:
        depth = np.abs(output.probabilities[:, model.target.positive] - postprocessor.threshold)
    else:
        depth = _gap_to_second(output.probabilities * (postprocessor.class_weight or 1))
    return depth, leads.min(axis=1)


def _gap_to_second(scores: np.ndarray) -> np.ndarray:
    ranked = np.sort(scores, axis=1)
    return ranked[:, -1] - ranked[:, -2]


def tube(evidence: Evidence, grid: ResponseGrid) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the lower and upper edge of a regression's epsilon tube, or None if it has none.

    In nu-regression epsilon is a result: the smallest residual that a support vector has. The
    tube lies around the function that the solver found, before it was shifted to keep the mean.
    """
    model = evidence.model
    member = model.members[0]
    scaling = member.scaling
    parameters = member.svm.formulation.parameters
    if len(model.members) > 1:
        return None
    if "epsilon" in parameters:
        epsilon = member.svm.params.epsilon
    elif "nu" in parameters and grid.is_support.any():
        vectors = grid.sample.take(grid.is_support)
        decision = model.decision_function(vectors.columns, evidence.control)[:, 0]
        solved = scaling.forward(decision) - member.svm.shift
        epsilon = np.abs(scaling.forward(vectors.truth) - solved).min()
    else:
        return None
    curve = scaling.forward(grid.lead) - member.svm.shift
    return (scaling.inverse(curve - epsilon), scaling.inverse(curve + epsilon)) if epsilon else None


def _axis_columns(
    evidence: Evidence, n_axes: int, columns: str | Sequence[str], fixed: Mapping[str, float]
) -> list[str]:
    names = variable_columns(evidence, columns)
    choices = evidence.sample.columns.named(NUMBER, SPARSE)
    numeric = set(choices)
    wanted = "two numeric columns" if n_axes == 2 else "one numeric column"
    if not columns:
        names = [name for name in names if name in numeric and name not in fixed]
        if len(names) < n_axes:
            what = f"this plot needs {wanted}, and the model has {len(names)} to vary"
            raise SvmError(what, cure="use svm plot dependence")
        return most_important(evidence, _without_near_copies(evidence, names, n_axes), n_axes)
    if len(names) != n_axes or not numeric.issuperset(names):
        cure = f"choose from {listed(choices)}" if numeric else None
        raise SvmError(f"this plot needs {wanted}, not {listed(names)}", "--columns", cure)
    held_axes = [name for name in names if name in fixed]
    if held_axes:
        what = f"{listed(held_axes)} is an axis of the plot"
        raise SvmError(what, "--slice", "hold other columns")
    return names


def _without_near_copies(evidence: Evidence, names: list[str], n_axes: int) -> list[str]:
    """Drop the columns so like the most important one that the rows would form a line."""
    if n_axes == 1 or len(names) == n_axes:
        return names
    first = next(
        (name for name in leading_importance(evidence)["feature"] if name in names), names[0]
    )
    data = evidence.at_most(_CORRELATION_ROWS, evidence.sample).columns
    values = pd.DataFrame(data.values(names).T, columns=names)
    with np.errstate(all="ignore"):
        is_copy = values.corrwith(values[first]).abs() > MAX_AXIS_CORRELATION
    kept = [name for name in names if name == first or not is_copy[name]]
    return kept if len(kept) >= n_axes else names


def _axis_values(values: np.ndarray, size: int) -> np.ndarray:
    low = np.nanmin(values)
    high = np.nanmax(values)
    padding = _PADDING * ((high - low) or abs(high) or 1)
    return np.linspace(low - padding, high + padding, size)


def _typical_row(data: Columns) -> Columns:
    """Return one row of medians and commonest levels. Sparse columns, mostly 0, get their mean."""
    medians = pd.DataFrame(data.numbers.T).quantile(interpolation="lower").to_numpy(float)
    modes = {}
    for name, column in data.categories.items():
        level_sizes = np.bincount(column.codes + 1)[column.codes + 1]
        modes[name] = column.take(np.array([level_sizes.argmax()]))
    sparse = None
    if data.sparse is not None:
        means = data.sparse.mean(axis=0)
        means[np.argsort(-np.abs(means), kind="stable")[_MAX_HELD_NONZEROS:]] = 0
        sparse = type(data.sparse)(means[None])
    row = data.take(np.zeros(1, np.intp))
    return replace(row, numbers=medians[:, None], sparse=sparse, categories=modes)


def _read_slice(evidence: Evidence, held: Slice) -> dict[str, float]:
    """Return the coded value of each column that `--slice` names."""
    if not isinstance(held, Mapping):
        entries = []
        for text in [held] if isinstance(held, str) else held:
            # A text with one `=` is one entry, so that a level may hold a comma.
            entries += text.split(",") if text.count("=") > 1 else [text]
        for entry in entries:
            if "=" not in entry:
                raise SvmError(f"{entry} has no value", "--slice", "write COLUMN=VALUE")
        held = dict(entry.split("=", 1) for entry in entries)
    known = evidence.predictors()
    named = {find_column(key, known, "--slice"): str(value).strip() for key, value in held.items()}
    return {name: _coded(evidence.sample.columns, name, text) for name, text in named.items()}


def _coded(data: Columns, name: str, text: str) -> float:
    """Return a typed value as `Columns.values` would give it."""
    if name in data.categories:
        levels = list(data.categories[name].levels.texts)
        if text not in levels:
            raise SvmError(f"{name} has no level {text}", "--slice", suggestion(text, levels))
        return levels.index(text)
    try:
        if data.kinds[name] != DATE:
            wanted = "a number"
            value = float(text)
        elif is_clock(data, name):
            wanted = "a time such as 09:30"
            value = pd.Timestamp.fromisoformat(f"1970-01-01T{text}").timestamp()
        else:
            wanted = "a date such as 2024-12-31"
            value = pd.Timestamp.fromisoformat(text).timestamp()
    except ValueError:
        value = np.nan
    if not np.isfinite(value):
        raise SvmError(f"{name} cannot be {text}", "--slice", f"give {wanted}")
    return value


def _held_in_words(data: Columns, row: Columns, axes: list[str], fixed: Mapping[str, float]) -> str:
    others = [*fixed, *(name for name in data.kinds if name not in axes and name not in fixed)]
    named = others[: max(_MAX_HELD_NAMED, len(fixed))]
    words = [f"{name}={value_text(data, name, row.values([name]).item())}" for name in named]
    if len(others) > len(named):
        words.append(f"{len(others) - len(named)} more at typical values")
    if words:
        log_choice(f"held: {', '.join(words)}", Cure("--slice", "--slice changes it"))
    return ", ".join(words)
