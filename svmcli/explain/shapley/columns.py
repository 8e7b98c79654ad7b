"""Shapley values of the input columns: how much each one moved a row's result.

A column that is left out takes the values that it had in training, independently of the other
columns. The `Profile` supplies them as a background of a few made-up rows, and the baseline is the
mean result over all their combinations. The values follow from a formula for the linear kernel and
for those in `PRODUCT_KERNELS`. For other kernels, and where a recipe mixes columns, orders of the
columns are sampled.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svmcli.drift.profile import Profile
from svmcli.errors import SvmError
from svmcli.kernels import Rows
from svmcli.kernels.vectors import dense
from svmcli.model.parts import FittedModel, Member
from svmcli.model.postprocessing import MAX_BLOCK_DECISIONS, ModelOutput
from svmcli.runtime.control import Control
from svmcli.steps import Columns
from svmcli.steps.engine.category import Category, positions
from svmcli.steps.engine.columns import NUMBER, SPARSE, spans
from svmcli.steps.engine.inputs import conformed
from svmcli.svm import FittedSVM
from svmcli.svm.local.model import LocalSVM

# Kernels that are a product of one factor for each feature, or a mixture of such products.
PRODUCT_KERNELS = ("rbf", "spline", "matern", "laplace")
# Sampling makes about this many predictions for a row, and at least two for each background row
# and column. That grows with the square of the width, which is therefore limited.
SAMPLED_PREDICTIONS = 1600
MAX_SAMPLED_COLUMNS = 2000
# Each prediction of a local model takes thousands of kernel values, so it gets fewer.
LOCAL_PREDICTIONS = 600
# Stands in for a text or a molecule that is left out. It is no word, and the smallest molecule.
_BLANK_TEXT = "C"
# Rows x columns in one block of rows: 4 MB of float64.
_VALUES_IN_BLOCK = 2**19
_MIN_BLOCK_ROWS = 64


@dataclass(frozen=True, eq=False)
class Contributions:
    """The Shapley values of consecutive rows. They are NaN for a row that has no prediction.

    values: (rows, inputs), in the order of the model's inputs.
    baseline: (rows,). With the values it adds up to the decision value or the predicted number.
    classes: with more than two classes, (rows, 2) the predicted class and the runner-up. The
        decision value is that of this pair, and positive for the predicted class.
    pairs, signs: (rows,) which of the SVM's decision values is explained, and with which sign.
    """

    values: np.ndarray
    baseline: np.ndarray
    classes: np.ndarray | None
    pairs: np.ndarray
    signs: np.ndarray


def contributions(
    model: FittedModel, profile: Profile, data: Columns, control: Control
) -> Iterator[Contributions]:
    """Yield the contributions of all rows, a block of rows at a time."""
    for rows in spans(len(data), max(_MIN_BLOCK_ROWS, _VALUES_IN_BLOCK // len(data.kinds))):
        yield _explain_block(model, profile, data.take(np.arange(rows.start, rows.stop)), control)


def _explain_block(
    model: FittedModel, profile: Profile, data: Columns, control: Control
) -> Contributions:
    output, _ = model.output(data, control, precision="float64")
    pairs, signs, classes = _explained_pairs(model, output)
    values = np.full((len(data), len(data.kinds)), np.nan)
    baseline = np.full(len(data), np.nan)
    rows = np.flatnonzero(output.usable)
    if len(rows):
        values[rows] = 0
        baseline[rows] = 0
        n_predictions = LOCAL_PREDICTIONS if model.is_local else SAMPLED_PREDICTIONS
        joined = _with_background(data.take(rows), profile, n_predictions)
        for member in model.members:
            own_values, own_baseline = _explain_member(member, joined, pairs[rows], control)
            values[rows] += member.weight * own_values
            baseline[rows] += member.weight * own_baseline
    if model.target.task == "regression" and output.decision is not None:
        baseline += output.predicted - output.decision[:, 0]  # the shift and the floor
    # Adding 0.0 turns -0.0 into 0.0.
    return Contributions(signs[:, None] * values + 0.0, signs * baseline, classes, pairs, signs)


def _explained_pairs(
    model: FittedModel, output: ModelOutput
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return each row's class pair, the sign of its decision value, and its two classes."""
    n_rows = len(output.predicted)
    n_classes = len(model.target.labels)
    if n_classes <= 2:
        return np.zeros(n_rows, np.intp), np.full(n_rows, model.target.sign), None
    scores = np.array(output.scores if output.probabilities is None else output.probabilities)
    scores[np.arange(n_rows), output.predicted] = -np.inf
    classes = np.column_stack([output.predicted, scores.argmax(axis=1)])
    pair_of = np.zeros((n_classes, n_classes), np.intp)
    pair_of[np.triu_indices(n_classes, 1)] = np.arange(model.n_pairs)
    pairs = pair_of[classes.min(axis=1), classes.max(axis=1)]
    return pairs, np.where(classes[:, 0] < classes[:, 1], 1, -1), classes


def _with_background(data: Columns, profile: Profile, n_predictions: int) -> Columns:
    """Return the rows followed by the background, with every column of numbers dense.

    Each column of the background holds its slices' means, or its levels in their shares. They are
    shuffled independently, several times over for a narrow table.
    """
    kinds = {name: NUMBER if kind == SPARSE else kind for name, kind in data.kinds.items()}
    data = conformed(data, kinds)
    n_slices = profile.numbers.means.shape[1]
    repeats = max(1, n_predictions // (2 * n_slices * len(kinds)))
    if not data.number_names and not profile.categories:
        # Texts and molecules have one stand-in, so all background rows would be the same.
        n_slices = min(n_slices, len(kinds))
        repeats = 1
    slices = _uncorrelated_ranks(len(kinds), repeats * n_slices) // repeats
    means = profile.numbers.means[positions(data.number_names, profile.numbers.names)]
    numbers = np.take_along_axis(means, slices[: len(means)], axis=1)
    categories = {}
    for (name, column), own in zip(data.categories.items(), slices[len(means) :], strict=True):
        labels = [*_background_levels(profile, name, n_slices), None, *column.levels.texts]
        codes = np.concatenate([column.codes + n_slices + 1, own])
        categories[name] = Category.from_labels(codes, labels)
    padded = data.take(np.r_[np.arange(len(data)), np.zeros(repeats * n_slices, np.intp)])
    return replace(padded, numbers=np.hstack([data.numbers, numbers]), categories=categories)


def _uncorrelated_ranks(n_columns: int, n_rows: int) -> np.ndarray:
    """Return a seeded permutation of the rows for each column, as uncorrelated as they allow.

    Chance correlations in the background would be the largest error of sampled values. This is
    Latin hypercube sampling with the correction of Iman and Conover (1982).
    """
    scores = np.random.default_rng(0).random((n_rows, n_columns))
    for _ in range(3 if n_columns < n_rows else 0):
        ranks = scores.argsort(axis=0).argsort(axis=0)
        scores = np.linalg.qr(ranks - ranks.mean())[0].round(9)
    return scores.argsort(axis=0, kind="stable").argsort(axis=0).T


def _background_levels(profile: Profile, name: str, count: int) -> list[str | None]:
    """Return `count` levels of a column, each about as often as in training; None is a gap."""
    summary = profile.categories.get(name)
    if summary is None or not summary.levels:
        return [_BLANK_TEXT] * count
    cumulative = np.cumsum([*summary.shares, summary.missing])
    places = np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
    levels = [*summary.levels, None]
    return [levels[place] for place in places]


def _explain_member(
    member: Member, joined: Columns, pairs: np.ndarray, control: Control
) -> tuple[np.ndarray, np.ndarray]:
    """Return one member's values and baselines, for the rows that come before the background."""
    features = member.recipe.apply(joined, control)
    background = len(pairs) + np.flatnonzero(features.usable[len(pairs) :])
    if not len(background):
        raise SvmError("the recipe gives no prediction for typical values of the columns")
    owners = member.feature_owners(list(joined.kinds))
    kernel = member.svm.params.kernel.name
    values = np.zeros((len(pairs), len(joined.kinds)))
    baseline = np.zeros(len(pairs))
    has_formula = kernel in ("linear", *PRODUCT_KERNELS) and not isinstance(member.svm, LocalSVM)
    if owners is None or not has_formula:
        values, baseline = _sampled(member, joined, background, pairs, control)
    else:
        explain: Callable[..., tuple[np.ndarray, Any]] = _linear
        if kernel != "linear":  # The import loads numba.
            from svmcli.explain.shapley.kernels import kernel_shapley as explain
        players, groups = np.unique(owners, return_inverse=True)
        for pair in np.unique(pairs).tolist():
            rows = np.flatnonzero(pairs == pair)
            X = features.matrix[rows]
            found = explain(member.svm, pair, groups, X, features.matrix[background], control)
            values[np.ix_(rows, players)], baseline[rows] = found
    return _in_target_units(member, values, baseline)


def _in_target_units(
    member: Member, values: np.ndarray, baseline: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Undo a regression's scaling. With a log target, a row's values all grow by one factor."""
    scaling = member.scaling
    factor = np.full(len(values), scaling.scale)
    if scaling.transform == "log":
        from scipy.special import exprel

        start = scaling.inverse(baseline) + scaling.shift
        factor *= start * exprel(scaling.scale * values.sum(axis=1))
    return values * factor[:, None], scaling.inverse(baseline)


def _linear(
    svm: FittedSVM, pair: int, groups: np.ndarray, X: Rows, background: Rows, control: Control
) -> tuple[np.ndarray, float]:
    """Return weight x (feature - its mean), summed within each group, and the baseline."""
    from scipy.sparse import csr_array

    by_group = csr_array((svm.weights()[pair], (np.arange(len(groups)), groups)))
    means = background.mean(axis=0) @ by_group
    return dense(X @ by_group) - means, means.sum() + svm.intercept[pair]


def _sampled(
    member: Member, joined: Columns, background: np.ndarray, pairs: np.ndarray, control: Control
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the values from seeded orders of the columns, and return them with the baselines.

    A path starts from a background row and gives it the row's own values one column at a time.
    Each column is credited with the change at its step. Every background row has one order and its
    reverse, which together are exact for interactions of two columns (Mitchell et al., 2022).
    """
    n_columns = len(joined.kinds)
    if n_columns > MAX_SAMPLED_COLUMNS:
        what = f"contributions are sampled for up to {MAX_SAMPLED_COLUMNS:,} columns"
        cure = "fit it again with --kernel linear or rbf, and with no step that mixes columns"
        raise SvmError(f"{what}, and there are {n_columns:,}", cure=cure)
    forward = np.random.default_rng(0).random((len(background), n_columns)).argsort(axis=1)
    steps = np.vstack([forward, n_columns - 1 - forward])
    starts = np.tile(background, 2)
    n_points = len(steps) * (n_columns + 1)
    width = max(n_columns, len(member.recipe.features) if not joined.categories else 0, 32)
    max_points = min(_VALUES_IN_BLOCK // width, MAX_BLOCK_DECISIONS // len(member.svm.intercept))
    values = np.empty((len(pairs), n_columns))
    baseline = np.empty(len(pairs))
    cell_keys = _cell_keys(joined)
    for rows in spans(len(pairs), max_points // n_points):
        shape = (rows.stop - rows.start, len(steps), n_columns + 1)
        results = np.empty(shape)
        for points in spans(results.size, max_points):
            row, path, step = np.unravel_index(np.arange(points.start, points.stop), shape)
            row = row + rows.start
            sources = np.where(step > steps[path].T, row, starts[path])
            # Paths share their ends, and a step changes nothing where the two rows agree.
            keys = np.take_along_axis(cell_keys, sources, axis=1).sum(axis=0)
            _, distinct, places = np.unique(keys, return_index=True, return_inverse=True)
            matrix = member.recipe.apply(_mixed(joined, sources[:, distinct]), control).matrix
            decision = member.svm.decision_function(matrix, control, precision="float64")
            results.reshape(-1)[points] = decision[places, pairs[row]]
        changes = np.take_along_axis(np.diff(results), steps[None], axis=2)
        values[rows] = changes.mean(axis=1)
        baseline[rows] = results[:, :, 0].mean(axis=1)
    return values, baseline


def _cell_keys(data: Columns) -> np.ndarray:
    """Return random 64-bit keys (columns, rows), equal for the equal values of a column."""
    codes = np.array([pd.factorize(values)[0] for values in data.values(list(data.kinds))])
    keys = np.random.default_rng(0).integers(2**64, size=codes.shape, dtype=np.uint64)
    return np.take_along_axis(keys, codes, axis=1)


def _mixed(data: Columns, sources: np.ndarray) -> Columns:
    """Return rows whose cell in column j comes from the row `sources[j, i]` of `data`."""
    names = list(data.kinds)
    numbers = np.take_along_axis(data.numbers, sources[positions(data.number_names, names)], 1)
    categories = {
        name: column.take(sources[names.index(name)]) for name, column in data.categories.items()
    }
    rows = sources[0]
    return replace(
        data, numbers=numbers, categories=categories, usable=data.usable[rows], rows=data.rows[rows]
    )
