"""Tidy tables of predictions that have no leading axes. Counts are sums of the row weights."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed
from svmcli.metrics.catalog import AREAS, RATES, Metric
from svmcli.metrics.classification import detection_prevalence
from svmcli.metrics.intervals import Estimate, differences, estimates
from svmcli.metrics.predictions import Counts, Predictions, class_sums, mean_of_defined, ratio
from svmcli.metrics.ranking import ThresholdSweep

CALIBRATION_BINS = 10
# Each segment has its own intervals, and nobody reads a table of more segments than this.
MAX_SEGMENTS = 1000
# A number with more distinct values than this is cut into SEGMENT_RANGES ranges of equal size.
MAX_NUMBER_SEGMENTS = 50
SEGMENT_RANGES = 5


def metric_table(
    rows: Predictions, metrics: Sequence[Metric], trivial: Predictions | None = None, seed: int = 0
) -> tuple[pd.DataFrame, list[str]]:
    """Return metric, estimate, lower, upper, n and baseline (that of `trivial`), and notes."""
    table, notes = _tabulate(estimates(rows, metrics, seed), rows)
    if trivial is not None:
        table["baseline"] = [float(metric(trivial)) for metric in metrics]
    return table, notes + _left_out_classes(rows, metrics)


def comparison_table(
    first: Predictions, second: Predictions, metrics: Sequence[Metric], seed: int = 0
) -> tuple[pd.DataFrame, list[str]]:
    """Return metric, estimate (first minus second), lower, upper, n, model, against, and notes."""
    table, notes = _tabulate(differences(first, second, metrics, seed), first)
    for name, rows in (("model", first), ("against", second)):
        table[name] = [float(metric(rows)) for metric in metrics]
    return table, notes


def segment_table(
    rows: Predictions,
    metrics: Sequence[Metric],
    segments: pd.Series,
    trivial: Predictions | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """Return the `metric_table` of each value of `segments`, which is the first column, and notes.

    Rows with no value form the last segment.
    """
    name = str(segments.name)
    notes = []
    if segments.dtype.kind == "f" and segments.nunique() > MAX_NUMBER_SEGMENTS:
        notes.append(f"{name} has {segments.nunique()} values, so it is cut into ranges")
        segments = _ranges(segments)
    codes, values = segments.factorize(sort=True, use_na_sentinel=False)
    if len(values) > MAX_SEGMENTS:
        what = f"{name} has {len(values):,} different values, and the limit is {MAX_SEGMENTS:,}"
        raise SvmError(what, "--by", "name a column with fewer")
    if values.dtype.kind == "f" and (values.dropna() % 1 == 0).all():
        values = pd.Index([None if np.isnan(value) else int(value) for value in values], object)
    parts = []
    noted: dict[str, list[object]] = {}
    for code, value in enumerate(values):
        chosen = np.flatnonzero(codes == code)
        part, said = metric_table(rows.take(chosen), metrics, trivial and trivial.take(chosen))
        parts.append(part)
        for note in said:
            noted.setdefault(note, []).append("empty" if pd.isna(value) else value)
    for note, where in noted.items():
        everywhere = len(where) == len(values)
        notes.append(note if everywhere else f"where {name} is {listed(where)}: {note}")
    table = pd.concat(parts, ignore_index=True)
    taken = name in table or name == "rows"
    table.insert(0, f"by_{name}" if taken else name, values.repeat(len(metrics)))
    return table, notes


def _ranges(numbers: pd.Series) -> pd.Series:
    """Return each number's quantile range, named by the least and the greatest number in it."""
    codes = pd.qcut(numbers, SEGMENT_RANGES, duplicates="drop").cat.codes
    limits = numbers.groupby(codes).agg(["min", "max"]).drop(-1, errors="ignore")
    for digits in (6, 17):
        names = [f"{low:.{digits}g} to {high:.{digits}g}" for low, high in limits.to_numpy()]
        if len(set(names)) == len(names):
            break
    return codes.map(pd.Series(names, limits.index)).astype(pd.CategoricalDtype(names))


def _tabulate(found: list[Estimate], rows: Predictions) -> tuple[pd.DataFrame, list[str]]:
    notes = [f"{each.metric} is undefined: {each.reason}" for each in found if each.reason]
    if found and found[0].n == 1:
        notes.append("one row gives no confidence interval")
    elif rows.n_groups == 1:
        notes.append("rows of one group give no confidence interval")
    elif rows.n_groups < len(rows):
        notes.append("the intervals allow for rows that belong together")
    return pd.DataFrame(found, columns=Estimate._fields).drop(columns="reason"), notes


def _left_out_classes(rows: Predictions, metrics: Sequence[Metric]) -> list[str]:
    """Return notes on the classes that an average skips, because skipping one can flatter it."""
    if rows.task != "classification" or rows.positive is not None or not len(rows):
        return []
    skipping: dict[str, list[str]] = {}
    for name in (metric.name for metric in metrics if metric.name in RATES):
        rate = RATES[name][0]
        undefined = np.flatnonzero(np.isnan(rate(rows.counts)))
        if 0 < len(undefined) < rows.n_classes:
            skipping.setdefault(listed(rows.labels[code] for code in undefined), []).append(name)
    return [
        f"left out of the average of {listed(names)}, as undefined for it: class {classes}"
        for classes, names in skipping.items()
    ]


def _as_counts(rows: Predictions, sums: np.ndarray) -> np.ndarray:
    return sums.astype(np.int64) if rows.weights is None else sums


def confusion_table(rows: Predictions) -> pd.DataFrame:
    """Return truth, prediction and count, with one line for each pair of classes."""
    k = rows.n_classes
    cells = class_sums(rows.truth.astype(np.intp) * k + rows.predicted, rows.row_weights, k * k)
    labels = np.array(rows.labels, object)
    return pd.DataFrame(
        {
            "truth": labels.repeat(k),
            "prediction": np.tile(labels, k),
            "count": _as_counts(rows, cells),
        }
    )


def _rates(counts: Counts) -> dict[str, np.ndarray]:
    rates = {name: rate(counts) for name, (rate, *_) in RATES.items()}
    return rates | {"detection_prevalence": detection_prevalence(counts)}


def _by_class(rows: Predictions) -> dict[str, np.ndarray]:
    values = _rates(rows.counts)
    if rows.ranking is not None:
        sweeps = (ThresholdSweep(rows, code) for code in range(rows.n_classes))
        areas = np.array([[area(sweep) for area, *_ in AREAS.values()] for sweep in sweeps])
        values |= dict(zip(AREAS, areas.T, strict=True))
    return values


def class_table(rows: Predictions) -> pd.DataFrame:
    """Return class, n, and each rate and area of that class against the rest."""
    sizes = _as_counts(rows, rows.counts.actual)
    return pd.DataFrame({"class": rows.labels, "n": sizes, **_by_class(rows)})


def average_table(rows: Predictions) -> pd.DataFrame:
    """Return the columns of `class_table` averaged: plainly, by class size, and pooled."""
    pooled = _rates(Counts(*(cell.sum() for cell in rows.counts)))
    averages = {}
    for name, values in _by_class(rows).items():
        macro = mean_of_defined(values)
        weighted = mean_of_defined(values, rows.counts.actual)
        averages[name] = np.array([macro, weighted, pooled.get(name, np.nan)])
    if rows.n_classes > 2:
        averages["balanced_accuracy"] = np.full(3, averages["recall"][0])
    return pd.DataFrame({"average": ["macro", "weighted", "micro"], **averages})


def _curve_table(
    rows: Predictions, rates: Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]
) -> pd.DataFrame:
    """Return each class's falling thresholds, with the `rates` of the events and others above.

    An infinite threshold is left empty, as neither JSON nor a spreadsheet can hold it.
    """
    rows = rows.take(rows.row_weights > 0)
    parts = []
    for code, label in enumerate(rows.labels):
        sweep = ThresholdSweep(rows, code)
        events, others = sweep.passed(np.flatnonzero(np.r_[True, sweep.ends_run]))
        at = np.r_[np.inf, sweep.scores[sweep.ends_run]]
        at[np.isinf(at)] = np.nan
        parts.append(pd.DataFrame({"class": label, "threshold": at, **rates(events, others)}))
    return pd.concat(parts, ignore_index=True)


def roc_table(rows: Predictions) -> pd.DataFrame:
    """Return class, threshold, specificity and sensitivity. A score at the threshold passes."""

    def rates(events: np.ndarray, others: np.ndarray) -> dict[str, np.ndarray]:
        specificity = 1 - ratio(others, others[-1])
        return {"specificity": specificity, "sensitivity": ratio(events, events[-1])}

    return _curve_table(rows, rates)


def pr_table(rows: Predictions) -> pd.DataFrame:
    """Return class, threshold, recall and precision. Each curve starts at precision 1."""

    def rates(events: np.ndarray, others: np.ndarray) -> dict[str, np.ndarray]:
        precision = np.r_[1, ratio(events, events + others)[1:]]
        return {"recall": ratio(events, events[-1]), "precision": precision}

    return _curve_table(rows, rates)


def calibration_table(rows: Predictions) -> pd.DataFrame:
    """Return class, bin_lower, bin_upper, predicted, observed and n, for each tenth with rows."""
    if rows.probabilities is None:
        raise SvmError("calibration needs probabilities", cure="fit with --probability")
    parts = []
    for code, label in enumerate(rows.labels):
        chance = rows.probabilities[:, code]
        bins = np.minimum((chance * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
        size, predicted, observed = (
            class_sums(bins, rows.row_weights * values, CALIBRATION_BINS)
            for values in (1, chance, rows.truth == code)
        )
        held = np.flatnonzero(size)
        columns = {
            "class": label,
            "bin_lower": held / CALIBRATION_BINS,
            "bin_upper": (held + 1) / CALIBRATION_BINS,
            "predicted": predicted[held] / size[held],
            "observed": observed[held] / size[held],
            "n": _as_counts(rows, size[held]),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)
