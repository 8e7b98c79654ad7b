"""Compare new rows with a model's `Profile`: find drifted columns and unfamiliar rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.files.table import Table
from svmcli.steps import Columns
from svmcli.steps.category import Category
from svmcli.steps.columns import DATE, spans
from svmcli.steps.inputs import conformed
from svmcli.workflow.fitted.domain import SPARSE_COVERAGE
from svmcli.workflow.fitted.parts import FittedModel
from svmcli.workflow.fitted.profile import (
    LevelSummary,
    NumberSummary,
    Profile,
    make_profile,
    numbers_of,
    profiled_columns,
    range_excess,
    shares_at_most,
    why_no_profile,
)
from svmcli.workflow.fitted.training_data import training_rows

# The chance that a fresh sample of the training distribution has any column marked as drifted.
FALSE_ALARM_RATE = 0.01
# A smaller drift is not worth an alarm, however many rows show it.
MIN_DRIFT = 0.05
# New levels and wild values make no row unfamiliar in a column where this share of rows has them.
MIN_USUAL_SHARE = 0.02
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
    return make_profile(model, Columns.of(training_rows(model, "train")), Control())


def drift_table(
    model: FittedModel, profile: Profile, table: Table | Columns, control: Control
) -> pd.DataFrame:
    """Return `feature`, `drift`, `drifted` and `outside` for each column, the most moved first.

    The drift is the largest change in the share of rows that are at most some value (the
    Kolmogorov-Smirnov distance), have some level, are missing, or lie outside what training saw.
    New rows are expected to be later, so only gaps and earlier dates count in a column of dates.
    `attrs["limit"]` is the drift from which a column counts as drifted.
    """
    data = profiled_columns(model, table, control)
    found = dict(_number_drift(profile.numbers, data))
    for name, summary in profile.categories.items():
        found[name] = _level_drift(summary, data.categories[name])
    texts = [name for name in data.categories if name not in profile.categories]
    if texts and profile.domain is not None and profile.domain.whitening is None:
        # Beyond its length, a text or a molecule is known only by its features.
        outside = 1 - _within_domain(model, profile, data, control).mean()
        for name in texts:
            found[name] = max(found[name][0], outside - (1 - SPARSE_COVERAGE)), outside
    drift, outside = np.array([found[name] for name in data.kinds]).T
    # The Dvoretzky-Kiefer-Wolfowitz bound for two samples, with Bonferroni's correction.
    log_odds = np.log(2 * len(drift) / FALSE_ALARM_RATE) / 2
    limit = max(MIN_DRIFT, np.sqrt(log_odds * (1 / profile.n_rows + 1 / len(data))))
    columns = {
        "feature": list(data.kinds),
        "drift": drift.round(6),
        "drifted": drift > limit,
        "outside": outside,
    }
    result = pd.DataFrame(columns)
    result = result.sort_values("drift", ascending=False, kind="stable", ignore_index=True)
    result.attrs = {"limit": float(limit)}
    return result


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

    It does if no value is far outside its training range, no level is new, and the row as a whole
    lies within the model's `Domain`. A row that has no prediction does not.
    """
    given = conformed(Columns.of(table), model.inputs)
    data = profiled_columns(model, given, control)
    is_familiar = _within_domain(model, profile, data, control)
    numbers = profile.numbers
    for part in spans(len(numbers.names), _VALUES_IN_BLOCK // max(len(data), 1)):
        values = numbers_of(data, numbers.names[part])
        excess = _excess(numbers, part, data, values)
        is_wild = np.isnan(values) & ~np.isnan(numbers_of(given, numbers.names[part]))
        excess[is_wild & (numbers.missing[part, None] < MIN_USUAL_SHARE)] = np.inf
        is_familiar &= (excess <= profile.max_excess).all(axis=0)
    for name, summary in profile.categories.items():
        if summary.expected_new < MIN_USUAL_SHARE:
            is_familiar &= ~summary.is_new(data.categories[name])
    return is_familiar


def _within_domain(
    model: FittedModel, profile: Profile, data: Columns, control: Control
) -> np.ndarray:
    within = []
    for rows in spans(len(data), _VALUES_IN_BLOCK // len(data.kinds)):
        prepared = model.recipe.apply(data.take(np.arange(rows.start, rows.stop)), control)
        within.append(prepared.usable.copy())
        if profile.domain is not None:
            within[-1] &= profile.domain.contains(prepared.matrix, model.members[0].svm)
    return np.concatenate([np.zeros(0, bool), *within])
