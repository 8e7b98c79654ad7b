"""Recognising a series: rows in time order whose neighbours are near copies.

A random split of a series tests each row on a model that has seen its neighbours. Three checks,
from the cheapest up, tell a series from an ordinary table that is merely sorted by a column.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from svmcli.steps import Columns
from svmcli.steps.columns import DATE, NUMBER
from svmcli.workflow.data.targets import Target

MIN_SERIES_ROWS = 60
# The checks read a sample of this many pairs of neighbours and columns, which takes milliseconds.
SAMPLED_PAIRS = 1000
SAMPLED_COLUMNS = 32
# The mean difference between neighbours, as a share of that between any two rows, below which a
# column changes slowly. For an autocorrelation r the share is about sqrt(1 - r).
MAX_TARGET_CHANGE = 0.85
MAX_PREDICTOR_CHANGE = 0.5
MAX_DATED_PREDICTOR_CHANGE = 0.65
# A measurement has more distinct values than this. The factors of an experiment have fewer.
MAX_LEVELS = 20
# This many measurements, and this share of them, must change slowly to tell when a row was taken.
MIN_SLOW_COLUMNS = 2
MIN_SLOW_SHARE = 0.45
# A column that moves one way in this share of its steps is sorted or counts, and measures nothing.
MIN_SORTED_SHARE = 0.9

# Each probed row is compared with the rows on either side of it, and with a sample of those that
# lie at least DISTANT_SHARE of the series away.
PROBED_ROWS = 200
ADJACENT_ROWS = 5
DISTANT_ROWS = 5000
DISTANT_SHARE = 0.05
# For this share of the probed rows, an adjacent row must be nearer than every distant one.
MIN_NEAR_COPY_SHARE = 0.33
# Dates show that the order is time, so with them this part of both shares is enough.
DATED_LENIENCE = 0.5
# Copying the nearest row's target must gain this much from the adjacent rows, as a share of the
# error of copying any row's. Otherwise a random split does not flatter.
MIN_LEAK = 0.04

SECONDS_PER_DAY = 86_400


def find_sequence(
    columns: Columns, target: Target, y: np.ndarray, hashes: np.ndarray
) -> np.ndarray | None:
    """Return each row's position in time if the rows are a series, and else None.

    The order is that of the first column of dates, or else that of the file.
    """
    if len(y) < MIN_SERIES_ROWS or target.name is None:
        return None
    names = columns.named(NUMBER)
    names = names[:: len(names) // (SAMPLED_COLUMNS + 1) + 1]
    if len(names) < MIN_SLOW_COLUMNS:
        return None
    has_classes = target.task != "regression"
    for order, is_dated in _orders(columns):
        # Exact copies have their own rule, and would make every column look slow.
        distinct = order[np.r_[True, hashes[order[1:]] != hashes[order[:-1]]]]
        if len(distinct) < MIN_SERIES_ROWS:
            continue
        count = min(SAMPLED_PAIRS, len(distinct) - 1)
        starts = np.linspace(0, len(distinct) - 2, count).astype(np.intp)
        places = np.concatenate([starts, starts + 1])
        if _target_change(y[distinct[places]], has_classes) > MAX_TARGET_CHANGE:
            continue
        classes = y if has_classes else None
        slow = _changes_slowly(columns, names, classes, distinct, places, is_dated)
        if not slow:
            continue
        values = columns.values(names)
        views = [values]
        is_sorted = _is_sorted(values[:, distinct[places]].T)
        if is_sorted.any() and not is_dated:
            # Adjacent rows agree in a file's sort column anyway, so they must be near without it.
            views.append(values[~is_sorted])
        if all(_neighbours_leak(view, y, has_classes, distinct, is_dated) for view in views):
            return np.argsort(order)
    return None


def _orders(columns: Columns) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield the orders in which the rows may be a series, and whether dates give each."""
    for name in columns.named(DATE):
        seconds = columns.values([name])[0]
        is_clock = not ((seconds < 0) | (seconds >= SECONDS_PER_DAY)).any()
        if not is_clock:
            yield np.argsort(seconds, kind="stable"), True
            break
    yield np.arange(len(columns)), False


def _target_change(y: np.ndarray, has_classes: bool) -> float:
    """Return the difference within pairs (the halves of `y`) as a share of that of any two rows."""
    before, after = np.arange(len(y)).reshape(2, -1)
    near, usual = _target_errors(y, has_classes, before, after)
    return near / usual if usual else 0.0


def _target_errors(
    y: np.ndarray, has_classes: bool, rows: np.ndarray, partners: np.ndarray
) -> tuple[float, float]:
    """Return the mean error of copying each row's target from its partner, and from any row."""
    if has_classes:
        return (y[rows] != y[partners]).mean(), 1 - np.square(np.bincount(y) / len(y)).sum()
    ranks = pd.Series(y).rank().to_numpy()
    return np.abs(ranks[rows] - ranks[partners]).mean(), _mean_difference(ranks[:, None])[0]


def _mean_difference(values: np.ndarray) -> np.ndarray:
    """Return the mean absolute difference between two rows, for each column."""
    n = len(values)
    return 2 * (2 * np.arange(n) + 1 - n) @ np.sort(values, axis=0) / n**2


def _changes_slowly(
    columns: Columns,
    names: list[str],
    classes: np.ndarray | None,
    order: np.ndarray,
    places: np.ndarray,
    is_dated: bool,
) -> bool:
    """Return whether enough measurements change slowly between the two halves of `order[places]`.

    Without dates the file may be merely sorted. The change must then also be slow within each
    class and each run of a sorted column, and after a trend is taken out.
    """
    rows = order[places]
    sample = pd.DataFrame(columns.values(names)[:, rows].T)
    wanders = ~_is_sorted(sample.to_numpy())
    is_measurement = (sample.nunique() > MAX_LEVELS).to_numpy()
    by_class = classes is not None and _stand_together(classes[order])
    if not is_dated and by_class and (is_measurement & ~wanders).any():
        return False  # sorted by class and then by a measurement
    sample = sample.loc[:, is_measurement & (wanders | is_dated)]
    share = MIN_SLOW_SHARE * (DATED_LENIENCE if is_dated else 1)
    needed = max(MIN_SLOW_COLUMNS, share * sample.shape[1])
    if sample.shape[1] < needed:
        return False

    limit = MAX_DATED_PREDICTOR_CHANGE if is_dated else MAX_PREDICTOR_CHANGE

    def is_slow_within(blocks: np.ndarray) -> bool:
        change = _change_within(sample, blocks, places, degree=0 if is_dated else 2)
        return bool((change < limit).sum() >= needed)

    blocks = np.zeros(len(rows), np.intp) if is_dated or classes is None else classes[rows]
    if not is_slow_within(blocks):
        return False
    return is_dated or all(is_slow_within(key[rows]) for key in _sort_keys(columns, names, order))


def _is_sorted(pairs: np.ndarray) -> np.ndarray:
    """Return which columns move one way between the two halves of (rows, columns) values."""
    before, after = pairs.reshape(2, -1, pairs.shape[1])
    rises = (after > before).sum(axis=0)
    falls = (after < before).sum(axis=0)
    return np.maximum(rises, falls) >= MIN_SORTED_SHARE * (rises + falls)


def _change_within(
    sample: pd.DataFrame, blocks: np.ndarray, places: np.ndarray, degree: int
) -> np.ndarray:
    """Return each column's difference within pairs, as a share of that between any two rows.

    The pairs are the halves of `sample`. Values are ranked within their block, and a polynomial
    trend of that degree in the rows' places is taken out.
    """
    in_one_block = np.equal(*blocks.reshape(2, -1))
    if not in_one_block.any():
        return np.ones(sample.shape[1])
    ranks = sample.groupby(blocks).rank(pct=True).fillna(0.5).to_numpy()
    powers = np.vander(pd.Series(places).groupby(blocks).rank(pct=True), degree + 1)
    residuals = ranks - powers @ np.linalg.lstsq(powers, ranks, rcond=None)[0]
    before, after = residuals.reshape(2, -1, sample.shape[1])
    near = np.abs(before - after)[in_one_block].mean(axis=0)
    # The small term gives 1, which is not slow, for a column that its block fixes.
    return (near + 1e-9) / (_mean_difference(residuals) + 1e-9)


def _sort_keys(columns: Columns, numbers: list[str], order: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the codes of each column whose equal values stand together, three or more at a time."""
    for name in [*numbers, *list(columns.categories)[:SAMPLED_COLUMNS]]:
        codes, distinct = pd.factorize(columns.values([name])[0], use_na_sentinel=False)
        if 1 < len(distinct) <= len(order) / 3 and _stand_together(codes[order]):
            yield codes


def _stand_together(codes: np.ndarray) -> bool:
    return 1 + np.count_nonzero(np.diff(codes)) == len(pd.unique(codes))


def _neighbours_leak(
    values: np.ndarray, y: np.ndarray, has_classes: bool, order: np.ndarray, is_dated: bool
) -> bool:
    """Return whether a row's nearest row is often adjacent, and gives its target away.

    values: (columns, rows) measurements.
    """
    n = len(order)
    probes = np.linspace(ADJACENT_ROWS, n - 1 - ADJACENT_ROWS, PROBED_ROWS).astype(np.intp)
    others = np.linspace(0, n - 1, min(n, DISTANT_ROWS)).astype(np.intp)
    steps = np.delete(np.arange(-ADJACENT_ROWS, ADJACENT_ROWS + 1), ADJACENT_ROWS)
    adjacent = probes[:, None] + steps
    # Each column is clipped and scaled to its central range, so that no wild value rules it.
    reference = pd.DataFrame(values[:, order[others]].T)
    low, middle, high = reference.quantile([0.01, 0.5, 0.99]).fillna(0).to_numpy()
    span = np.where(high > low, high - low, 1)

    def scaled(places: np.ndarray) -> np.ndarray:
        return np.nan_to_num((values.T[order[places]].clip(low, high) - middle) / span)

    probed = scaled(probes)
    compared = scaled(others)
    to_adjacent = np.square(scaled(adjacent) - probed[:, None]).sum(axis=2)
    to_distant = (compared**2).sum(axis=1) - 2 * probed @ compared.T
    to_distant += (probed**2).sum(axis=1, keepdims=True)
    to_distant[np.abs(probes[:, None] - others) <= max(DISTANT_SHARE * n, ADJACENT_ROWS)] = np.inf
    is_near_copy = to_adjacent.min(axis=1) < to_distant.min(axis=1)
    if is_near_copy.mean() < MIN_NEAR_COPY_SHARE * (DATED_LENIENCE if is_dated else 1):
        return False

    nearest_distant = others[to_distant.argmin(axis=1)]
    nearest_adjacent = probes + steps[to_adjacent.argmin(axis=1)]
    nearest = np.where(is_near_copy, nearest_adjacent, nearest_distant)
    honest, usual = _target_errors(y[order], has_classes, probes, nearest_distant)
    leaking, _ = _target_errors(y[order], has_classes, probes, nearest)
    return honest - leaking > MIN_LEAK * usual
