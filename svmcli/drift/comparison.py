"""Compare new rows with a model's `Profile`: find drifted columns and unfamiliar rows."""

from collections.abc import Iterator, Sequence
from math import exp, lgamma

import numpy as np
import pandas as pd

from svmcli.dataset.grouping import groups_in
from svmcli.drift.domain import SPARSE_COVERAGE, Domain
from svmcli.drift.profile import (
    LevelSummary,
    NumberSummary,
    Profile,
    independent_rows,
    make_profile,
    numbers_of,
    profiled_columns,
    range_excess,
    shares_at_most,
    why_no_profile,
)
from svmcli.errors import SvmError, listed
from svmcli.files.table import Table
from svmcli.metrics import read_rule
from svmcli.metrics.requirements import Rule
from svmcli.model.parts import FittedModel
from svmcli.model.training_data import training_rows
from svmcli.runtime.control import Control
from svmcli.runtime.log import counted, log_info
from svmcli.steps import Columns
from svmcli.steps.engine.category import Category
from svmcli.steps.engine.columns import DATE, spans
from svmcli.steps.engine.inputs import conformed
from svmcli.values import read_names

# The chance that a fresh sample of the training distribution has any column marked as drifted.
FALSE_ALARM_RATE = 0.01
# A smaller drift is not worth an alarm, however many rows show it.
MIN_DRIFT = 0.05
# New levels, wild values and gaps are familiar in a column where this share of the rows has them.
MIN_USUAL_SHARE = 0.02
# The figures that a rule may name, and how each comes from the drift table's column of that name.
DRIFT_FIGURES = {"drift": "max", "drifted": "sum", "outside": "max"}
_VALUES_IN_BLOCK = 2**20
_SECONDS_PER_DAY = 86_400


def profile_of(model: FittedModel, option: str) -> Profile:
    """Return the model's profile, or refuse `option`. An old model's is made from its rows."""
    if model.metadata.profile is not None:
        try:
            return Profile.from_state(model.metadata.profile)
        except (LookupError, TypeError, ValueError):
            what = "the model's summaries of its training data are damaged"
            raise SvmError(what, model.path, "fit it again") from None
    reason = why_no_profile(model)
    if reason:
        raise SvmError(reason, option)
    return make_profile(model, Columns.of(training_rows(model, "train")), None, Control())


def drift_table(
    model: FittedModel, profile: Profile, table: Table, control: Control
) -> pd.DataFrame:
    """Return `feature`, `drift`, `drifted` and `outside` for each column, the most moved first.

    The drift is the largest change in the share of rows that are at most some value (the
    Kolmogorov-Smirnov distance), have some level, are missing, or lie outside what training saw.
    New rows are expected to be later, so only gaps and earlier dates count in a column of dates.
    `attrs["limit"]` is the drift from which a column counts as drifted.
    """
    data = profiled_columns(model, table)
    found = dict(_number_drift(profile.numbers, data))
    for name, summary in profile.categories.items():
        found[name] = _level_drift(summary, data.categories[name])
    for name, domain in profile.text_domains.items():
        # Beyond its length, a text or a molecule is known only by its features.
        unlike = 1 - _within(model, [domain], data, control).mean()
        found[name] = max(found[name][0], unlike - (1 - SPARSE_COVERAGE)), unlike
    drift, outside = np.array([found[name] for name in data.kinds]).T
    n_new = independent_rows(len(data), groups_in(table, model.roles))
    # Each column has two tests, which share the false alarms by Bonferroni's correction.
    level = FALSE_ALARM_RATE / (2 * len(drift))
    # The Dvoretzky-Kiefer-Wolfowitz bound for two samples.
    log_odds = np.log(2 / level) / 2
    limit = max(MIN_DRIFT, np.sqrt(log_odds * (1 / profile.n_independent + 1 / n_new)))
    has_range = [name not in data.categories for name in data.kinds]
    chances = np.array([_chance_outside(share, profile.n_independent, n_new) for share in outside])
    is_far = (chances < level) & (outside > MIN_DRIFT) & has_range
    columns = {
        "feature": list(data.kinds),
        "drift": drift.round(6),
        "drifted": (drift > limit) | is_far,
        "outside": outside,
    }
    result = pd.DataFrame(columns)
    result = result.sort_values("drift", ascending=False, kind="stable", ignore_index=True)
    result.attrs = {"limit": float(limit)}
    return result


def split_rules(require: str | Sequence[str] | None) -> tuple[list[Rule], list[Rule]]:
    """Read requirements, and return those on drift and the others."""
    texts = read_names(require) if require else ()
    rules = [read_rule(text) for text in texts]
    on_drift = [rule for rule in rules if rule.name in DRIFT_FIGURES]
    return on_drift, [rule for rule in rules if rule.name not in DRIFT_FIGURES]


def judge_drift(table: pd.DataFrame, n_rows: int, rules: Sequence[Rule]) -> list[str]:
    """Name the drifted columns of a `drift_table` in a note, and return why each rule fails."""
    moved = listed(table["feature"][table["drifted"]])
    verdict = f"drifted: {moved}" if moved else "no column has drifted"
    log_info(f"{verdict} (in {counted(n_rows)}, the limit is {table.attrs['limit']:.2g})")
    figures = table.agg(DRIFT_FIGURES)
    failures = (rule.failure(float(figures[rule.name])) for rule in rules)
    return [failure for failure in failures if failure]


def _chance_outside(share: float, n_trained: int, n_new: int) -> float:
    """Return a bound on the chance that this share of new rows lies outside the training range.

    Any k given new rows all do so with probability (k + 1)! n! / (n + k)!, for n training rows.
    This test sees a few absurd rows, which are too few for a comparison of distributions.
    """
    k = int(share * n_new + 1e-9)
    log_choices = lgamma(n_new + 1) - lgamma(k + 1) - lgamma(n_new - k + 1)
    log_chance = lgamma(k + 2) + lgamma(n_trained + 1) - lgamma(n_trained + k + 1)
    return exp(min(log_choices + log_chance, 0))


def _number_drift(
    summary: NumberSummary, data: Columns
) -> Iterator[tuple[str, tuple[float, float]]]:
    """Yield each column's name with its drift and its share of values outside the range."""
    for part in spans(len(summary.names), _VALUES_IN_BLOCK // len(data)):
        values = numbers_of(data, summary.names[part])
        missing = np.isnan(values).mean(axis=1)
        outside = (_excess(summary, part, data, values) > 0).mean(axis=1)
        moved = np.abs(shares_at_most(values, summary.means[part]) - summary.at_most[part])
        moved[_is_calendar(summary, part, data)] = 0
        # Few known values show little, so their movement counts for less.
        certainty = np.sqrt(1 - np.maximum(missing, summary.missing[part]))
        changes = [certainty * moved.max(axis=1), np.abs(missing - summary.missing[part]), outside]
        figures = zip(np.max(changes, axis=0), outside, strict=True)
        yield from zip(summary.names[part], figures, strict=True)


def _is_calendar(summary: NumberSummary, part: slice, data: Columns) -> np.ndarray:
    """Return which of these columns hold dates, as opposed to numbers or times of day."""
    is_date = np.array([data.kinds[name] == DATE for name in summary.names[part]], bool)
    return is_date & ((summary.low[part] < 0) | (summary.high[part] > 2 * _SECONDS_PER_DAY))


def _excess(summary: NumberSummary, part: slice, data: Columns, values: np.ndarray) -> np.ndarray:
    """Return the `range_excess` of these columns' values. A date after training has none."""
    high = summary.high[part]
    excess = range_excess(values, summary.low[part], high)
    excess[_is_calendar(summary, part, data)[:, None] & (values > high[:, None])] = 0
    return excess


def _level_drift(summary: LevelSummary, column: Category) -> tuple[float, float]:
    """Return a categorical column's drift, and its share of new levels."""
    codes = column.codes_in(summary.levels)
    shares = np.bincount(codes + 1, minlength=len(summary.levels) + 2) / len(codes)
    changes = shares[:-1] - [summary.missing, *summary.shares]
    new = float(summary.is_new(column).mean())
    return max(np.abs(changes).max(), new - summary.expected_new), new


def familiar(
    model: FittedModel, profile: Profile, table: Table | Columns, control: Control
) -> np.ndarray:
    """Return (rows,) whether each row lies within the data that the model knows.

    It does if no value is far outside its training range, no level is new, at most half of the
    columns that seldom have a gap have one, and the row as a whole lies within the model's
    `Domain`. A row that has no prediction does not.
    """
    given = conformed(Columns.of(table), model.inputs)
    data = profiled_columns(model, given)
    domains = filter(None, [profile.domain, *profile.text_domains.values()])
    is_familiar = _within(model, list(domains), data, control)
    numbers = profile.numbers
    unusual_gaps = np.zeros(len(data), np.intp)
    for part in spans(len(numbers.names), _VALUES_IN_BLOCK // max(len(data), 1)):
        values = numbers_of(data, numbers.names[part])
        excess = _excess(numbers, part, data, values)
        is_wild = np.isnan(values) & ~np.isnan(numbers_of(given, numbers.names[part]))
        excess[is_wild & (numbers.missing[part, None] < MIN_USUAL_SHARE)] = np.inf
        unusual_gaps += np.isnan(values)[numbers.missing[part] < MIN_USUAL_SHARE].sum(axis=0)
        is_familiar &= (excess <= profile.max_excess).all(axis=0)
    for name, summary in profile.categories.items():
        if summary.missing < MIN_USUAL_SHARE:
            unusual_gaps += data.categories[name].codes < 0
        if summary.expected_new < MIN_USUAL_SHARE:
            is_familiar &= ~summary.is_new(data.categories[name])
    n_complete = (numbers.missing < MIN_USUAL_SHARE).sum()
    n_complete += sum(each.missing < MIN_USUAL_SHARE for each in profile.categories.values())
    return is_familiar & (2 * unusual_gaps <= n_complete)


def _within(
    model: FittedModel, domains: list[Domain], data: Columns, control: Control
) -> np.ndarray:
    """Return (rows,) whether each row has a prediction and lies within all the domains."""
    within = []
    for rows in spans(len(data), _VALUES_IN_BLOCK // len(data.kinds)):
        features = model.recipe.apply(data.take(np.arange(rows.start, rows.stop)), control)
        within.append(features.usable.copy())
        for domain in domains:
            within[-1] &= domain.contains(features.matrix, model.members[0].svm)
    return np.concatenate([np.zeros(0, bool), *within])
