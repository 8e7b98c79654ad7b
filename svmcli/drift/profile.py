"""Summarise the training data, so that a model can compare new rows with it and hold none.

The summaries serve three jobs: they are the background against which contributions are measured,
the distributions from which columns may drift, and the limits of what is familiar.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from svmcli.drift.domain import Domain, conformal_limit, learn_domain
from svmcli.files.saved import Saved
from svmcli.files.table import Table
from svmcli.model.parts import FittedModel
from svmcli.runtime.control import Control
from svmcli.steps import Columns
from svmcli.steps.engine.category import Category
from svmcli.steps.engine.columns import CATEGORY, DATE, SPARSE, TEXT
from svmcli.steps.engine.inputs import conformed
from svmcli.steps.wild import CapWild, DropWild

AnyModel = TypeVar("AnyModel", bound=FittedModel)

# The summaries come from a sample, which keeps their cost to some milliseconds. Wide tables get
# fewer rows, down to the least that describe a column.
MAX_SAMPLE_ROWS = 2000
MAX_SAMPLE_CELLS = 50_000
MIN_SAMPLE_ROWS = 100
# Past these widths, the summaries would cost as much as the fit.
MAX_COLUMNS = 50_000
MAX_SPARSE_COLUMNS = 2000
# A sorted column is cut into slices of equal size, and only their means are kept. A mean covers
# several rows, so that it gives no single value away, and wide tables get fewer to stay small.
MAX_SLICES = 20
MIN_SLICES_WHEN_WIDE = 5
MAX_SLICES_IN_ALL = 20_000
MIN_SLICE_ROWS = 5
MAX_NAMED_LEVELS = 50
# A value may pass the training range by this share of it, and still be familiar.
MIN_EXCESS_LIMIT = 0.1
# The share of ordinary rows that the limit on that excess lets through.
EXCESS_COVERAGE = 0.99
# Values this close are equal, so that saving data with fewer digits is no drift.
_RELATIVE_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class NumberSummary(Saved):
    """The distributions of numbers, of dates, and of the lengths of texts.

    means: (columns, slices) ascending; NaN for a slice that holds mostly gaps.
    at_most: (columns, slices) the share of the known values that are at most each mean.
    missing: (columns,) the share of gaps.
    low, high: (columns,) the range of all training rows, rounded outwards.
    """

    names: list[str]
    means: np.ndarray
    at_most: np.ndarray
    missing: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, eq=False)
class LevelSummary(Saved):
    """The distribution of one categorical column.

    levels, shares: the commonest levels, and their shares of all rows.
    missing: the share of gaps.
    expected_new: the share of fresh rows that should have a new level (the Good-Turing estimate).
    hashes: the checksums of all levels.
    """

    levels: list[str]
    shares: list[float]
    missing: float
    expected_new: float
    hashes: list[int]

    def is_new(self, column: Category) -> np.ndarray:
        """Return (rows,) whether a row has a level that training did not see."""
        is_new_level = ~np.isin(_checksums(column.levels.texts), self.hashes)
        return np.append(is_new_level, False)[column.codes]


@dataclass(frozen=True, eq=False)
class Profile(Saved):
    """The summaries of a model's training data.

    n_independent: the rows that were sampled for them, or the training groups if those are fewer.
    max_excess: the largest `range_excess` of a familiar row.
    domain: where the rows lie among the first member's features, unless some are from texts.
    text_domains: the same for the features of each column of texts or molecules.
    """

    n_independent: int
    numbers: NumberSummary
    categories: dict[str, LevelSummary]
    max_excess: float
    domain: Domain | None
    text_domains: dict[str, Domain]


def why_no_profile(model: FittedModel) -> str | None:
    """Return the reason why this model's columns cannot be summarised, or None if they can."""
    if model.members[0].svm.params.kernel.name == "precomputed":
        return "a precomputed kernel has no predictors"
    n_sparse = list(model.inputs.values()).count(SPARSE)
    if n_sparse > MAX_SPARSE_COLUMNS:
        return f"this takes up to {MAX_SPARSE_COLUMNS:,} sparse columns, and there are {n_sparse:,}"
    if len(model.inputs) > MAX_COLUMNS:
        return f"this takes up to {MAX_COLUMNS:,} columns, and there are {len(model.inputs):,}"
    return None


def with_profile(
    model: AnyModel, training: Columns, groups: np.ndarray | None, control: Control
) -> AnyModel:
    """Return the model with the summaries of its training rows, if it can have them."""
    if why_no_profile(model):
        return model
    return model.with_metadata(profile=make_profile(model, training, groups, control).state())


def make_profile(
    model: FittedModel, training: Columns, groups: np.ndarray | None, control: Control
) -> Profile:
    """Summarise the model's training rows, as they were before the recipe.

    groups: (rows,) codes, equal for rows that are not independent.
    """
    data = profiled_columns(model, training)
    size = np.clip(MAX_SAMPLE_CELLS // len(data.kinds), MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
    sample = data.take(np.random.default_rng(0).choice(len(data), min(size, len(data)), False))
    features = model.recipe.apply(sample, control)
    matrix = features.matrix
    if not features.usable.all() and features.usable.any():
        sample = sample.take(features.usable)
        matrix = matrix[features.usable]
    levelled = [] if model.recipe.strings else data.named(CATEGORY)
    names = [*data.number_names, *data.sparse_names]
    names += [name for name in data.categories if name not in levelled]
    values = numbers_of(sample, names)
    with np.errstate(all="ignore"):
        means = _slice_means(values)
        missing = np.isnan(values).mean(axis=1)
        numbers = NumberSummary(
            names, means, shares_at_most(values, means), missing, *_rounded_range(data, names)
        )
        return Profile(
            min(len(sample), independent_rows(len(data), groups)),
            numbers,
            {name: _summarise_levels(data.categories[name]) for name in levelled},
            _max_excess(values),
            *_domains(model, matrix),
        )


def independent_rows(n_rows: int, groups: np.ndarray | None) -> int:
    """Return how many independent rows these are worth, if the rows of a group are all alike."""
    if groups is None:
        return n_rows
    return round(n_rows**2 / np.square(np.unique(groups, return_counts=True)[1]).sum())


def _domains(model: FittedModel, matrix: Any) -> tuple[Domain | None, dict[str, Domain]]:
    """Return the domain of each text column, or that of the whole matrix if there is no text."""
    svm = model.members[0].svm
    texts = [name for name, kind in model.recipe.needed_inputs.items() if kind == TEXT]
    if not texts or model.recipe.strings or isinstance(matrix, np.ndarray):
        return learn_domain(matrix, svm, _date_features(model)), {}
    owners = np.array([origin.columns[0] for origin in model.recipe.origins()])
    found = {name: learn_domain(matrix, svm, np.flatnonzero(owners != name)) for name in texts}
    return None, {name: domain for name, domain in found.items() if domain is not None}


def _date_features(model: FittedModel) -> list[int]:
    """Return the first member's features that come from dates alone, which move on with time."""
    dates = {name for name, kind in model.inputs.items() if kind == DATE}
    origins = model.recipe.origins() if dates else []
    return [number for number, origin in enumerate(origins) if dates.issuperset(origin.columns)]


def profiled_columns(model: FittedModel, table: Table | Columns) -> Columns:
    """Return the model's inputs, with a gap for each value that its recipe knows to be wild.

    Otherwise a single code such as -9999 would stretch a column's range and its means.
    """
    data = conformed(Columns.of(table), model.inputs)
    for step in model.recipe.steps:
        if isinstance(step, CapWild | DropWild) and set(step.columns) <= set(data.number_names):
            block = data.values(step.columns)
            data = data.with_numbers(step.columns, np.where(step.is_wild(block), np.nan, block))
    return data


def numbers_of(data: Columns, names: list[str]) -> np.ndarray:
    """Return the values (names, rows) that a `NumberSummary` describes: a text gives its length."""
    values = data.values(names)
    for name in data.categories.keys() & names:
        column = data.categories[name]
        lengths = np.array([*map(len, column.levels.texts), np.nan])
        values[names.index(name)] = lengths[column.codes]
    return values


def shares_at_most(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return the share of each column's known values up to each of its limits (columns, limits)."""
    limits = limits + _RELATIVE_TOLERANCE * np.abs(limits)
    counts = [np.count_nonzero(values <= limit[:, None], axis=1) for limit in limits.T]
    n_known = np.count_nonzero(~np.isnan(values), axis=1)
    return (np.array(counts) / np.maximum(n_known, 1)).T.astype(np.float32, order="C")


def range_excess(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return how far each value (columns, rows) lies outside its range, in widths of the range."""
    size = np.maximum(np.abs(low), np.abs(high))
    with np.errstate(all="ignore"):
        beyond = np.maximum(low[:, None] - values, values - high[:, None])
        beyond -= _RELATIVE_TOLERANCE * size[:, None]
        return np.where(beyond > 0, beyond / (high - low)[:, None], 0)


def _slice_means(values: np.ndarray) -> np.ndarray:
    n_columns, n_rows = values.shape
    affordable = max(MIN_SLICES_WHEN_WIDE, MAX_SLICES_IN_ALL // max(n_columns, 1))
    n_slices = max(1, min(MAX_SLICES, affordable, n_rows // MIN_SLICE_ROWS))
    edges = np.arange(n_slices + 1) * n_rows // n_slices
    starts = edges[:-1]
    ordered = np.sort(values, axis=1)
    is_known = ~np.isnan(ordered)
    # Measured from its first value, a slice of equal values has exactly that value as its mean.
    firsts = ordered[:, starts]
    ordered -= np.repeat(firsts, np.diff(edges), axis=1)
    ordered[~is_known] = 0
    counts = np.add.reduceat(is_known, starts, axis=1, dtype=np.intp)
    means = firsts + np.add.reduceat(ordered, starts, axis=1) / counts
    return np.where(2 * counts >= np.diff(edges), means, np.nan)


def _rounded_range(data: Columns, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the range of the dense, the sparse and the text columns, which come in that order."""
    n_sparse = len(data.sparse_names)
    texts = numbers_of(data, names[len(data.number_names) + n_sparse :])
    ends = []
    for extreme in (np.fmin, np.fmax):
        of_sparse = np.zeros(n_sparse)
        if n_sparse:
            extreme.at(of_sparse, data.sparse.indices, data.sparse.data)
        ends.append(np.r_[extreme.reduce(data.numbers, 1), of_sparse, extreme.reduce(texts, 1)])
    low, high = ends
    step = 10 ** (np.floor(np.log10(high - low)) - 2)
    return np.fmin(low, np.floor(low / step) * step), np.fmax(high, np.ceil(high / step) * step)


def _max_excess(values: np.ndarray) -> float:
    """Return how far one half of the rows passes the other's range, as wide or skewed data does."""
    first, second = np.array_split(values, 2, axis=1)
    excess = range_excess(second, np.fmin.reduce(first, 1), np.fmax.reduce(first, 1))
    by_row = np.where(np.isfinite(excess), excess, 0).max(axis=0, initial=0)
    return max(MIN_EXCESS_LIMIT, conformal_limit(by_row, EXCESS_COVERAGE))


def _summarise_levels(column: Category) -> LevelSummary:
    counts = column.counts()
    texts = column.levels.texts
    commonest = np.argsort(-counts, kind="stable")[:MAX_NAMED_LEVELS]
    commonest = commonest[counts[commonest] > 1]
    n_rows = len(column.codes)
    return LevelSummary(
        levels=[texts[code] for code in commonest],
        shares=(counts[commonest] / n_rows).tolist(),
        missing=float(np.mean(column.codes < 0)),
        expected_new=float(np.sum(counts == 1) / n_rows),
        hashes=sorted(_checksums([texts[code] for code in np.flatnonzero(counts)])),
    )


def _checksums(texts: Sequence[str]) -> list[int]:
    return [zlib.crc32(text.encode(errors="surrogatepass")) for text in texts]
