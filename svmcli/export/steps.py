"""Recipe steps as graph operators. Each function mirrors the `apply` of its step."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from svmcli.errors import SvmError, listed
from svmcli.export.columns import GraphColumns
from svmcli.export.dates import date, date_cycles
from svmcli.export.graph import GAP, Tensor
from svmcli.export.local import all_ramps, warps
from svmcli.export.neighbors import impute_knn
from svmcli.steps import Recipe
from svmcli.steps.engine.category import Category
from svmcli.steps.engine.columns import SPARSE
from svmcli.steps.engine.step import Filter
from svmcli.steps.power import MAX_LOG_POWER
from svmcli.steps.tails import LARGEST_FLOAT
from svmcli.steps.wild import WILD_VALUE_TOLERANCE
from svmcli.svm.relevance.embedding import ROUNDING

# The level of a number that training did not see. No real level is a space, as cells are trimmed.
_UNSEEN = " "


def check_steps(recipe: Recipe) -> None:
    """Refuse a recipe that has a step without a translation."""
    names = [step.name for step in recipe.steps if not isinstance(step, Filter)]
    if lacking := [name for name in names if name not in TRANSLATIONS]:
        raise SvmError(
            f"ONNX cannot express the recipe step {listed(dict.fromkeys(lacking))}",
            cure="use --to libsvm, and apply the recipe with svm prep --model",
        )


def apply_steps(data: GraphColumns) -> Tensor:
    """Return the matrix (rows, features). A filter needs no operator: its columns go unused."""
    for step in data.recipe.steps:
        if step.columns and not isinstance(step, Filter):
            TRANSLATIONS[step.name](step, data)
    return data.block(data.recipe.features)


def _normalize(step: Any, data: GraphColumns) -> None:
    data.put(step.columns, (data.block(step.columns) - step.center) / step.scale)


def _range(step: Any, data: GraphColumns) -> None:
    _normalize(step, data)
    is_sparse = np.array([data.recipe.inputs.get(name) == SPARSE for name in step.columns])
    lowest = np.where(is_sparse & step.stays_sparse, -1.0, 0.0)
    data.put(step.columns, data.block(step.columns).clip(lowest, 1.0))


def _column_weights(step: Any, data: GraphColumns) -> None:
    if step.warps:
        every = np.arange(len(step.warps))
        data.put(step.warps, warps(data.block(step.warped), every, step.knots, step.levels))
    data.put(step.columns, data.block(step.columns) * step.factors)


def _drop_wild(step: Any, data: GraphColumns) -> None:
    if step.copies:
        data.put(step.copies, data.block(step.copied))
    block = data.block(step.columns)
    wild = (block < step.low).op("Or", block > step.high)
    data.put(step.columns, wild.choose(np.nan, block))


def _cap_wild(step: Any, data: GraphColumns) -> None:
    for name, value, flag in step.indicators():
        distance = (data.block([name]) - value).op("Abs")
        data.put([flag], distance.op("LessOrEqual", WILD_VALUE_TOLERANCE * abs(value)).cast(float))
    _clamp(step, data)


def _clamp(step: Any, data: GraphColumns) -> None:
    data.put(step.columns, data.block(step.columns).clip(step.low, step.high))


def _log_tails(step: Any, data: GraphColumns) -> None:
    distance = (data.block(step.columns) - step.origin) / step.unit
    data.put(step.outputs, _signed_log1p(distance.clip(-LARGEST_FLOAT, LARGEST_FLOAT)))


def _ramps(step: Any, data: GraphColumns) -> None:
    for name, edges in zip(step.columns, step.edges, strict=True):
        if name.endswith(("_sin", "_cos")) and np.diff(edges).min() < ROUNDING / 100:
            what = f"a ramp of {name} depends on rounding, which ONNX would not reproduce"
            raise SvmError(what, cure="fit the model again with this release")
    counts = [len(outputs) for outputs in step.outputs]
    ramps = all_ramps(data.block(step.columns), np.arange(len(counts)), step.edges)
    data.put(step.all_outputs(), ramps * np.repeat(step.heights, counts))


def _indicate_missing(step: Any, data: GraphColumns) -> None:
    data.put(step.all_outputs(), data.block(step.columns).op("IsNaN").cast(float))


def _drop_missing(step: Any, data: GraphColumns) -> None:
    data.exclusions += [data.gaps(name).choose(np.nan, 0.0) for name in step.columns]


def _impute_numbers(step: Any, data: GraphColumns) -> None:
    block = data.block(step.columns)
    data.put(step.columns, block.op("IsNaN").choose(step.fills, block))


def _impute_mode(step: Any, data: GraphColumns) -> None:
    for name, fill in zip(step.columns, step.fills, strict=True):
        data.fill(name, fill or GAP)


def _unknown(step: Any, data: GraphColumns) -> None:
    for name in step.columns:
        data.fill(name, step.level)


def _pool(step: Any, data: GraphColumns) -> None:
    for name, kept in zip(step.columns, step.kept, strict=True):
        column = data.categories[name]
        data.categories[name] = (column.places_in([*kept, GAP]) < 0).choose(step.level, column)


def _dummy(step: Any, data: GraphColumns) -> None:
    for place, name in enumerate(step.columns):
        outputs = step.outputs[place]
        if outputs:
            codes = data.categories[name].places_in(step.levels[place])
            slot = codes.pick([*step.slots[place], -1])
            indicators = slot.op("Equal", np.arange(len(outputs))).cast(float)
            data.put(outputs, data.gaps(name).choose(np.nan, indicators))


def _target_encode(step: Any, data: GraphColumns) -> None:
    for place, name in enumerate(step.columns):
        codes = data.categories[name].places_in(step.levels[place]).take(0)
        effects = np.pad(step.effects[place].T, ((0, 1), (0, 0)))  # the last row for unseen levels
        data.put(step.outputs[place], codes.pick(effects))


def _categorical(step: Any, data: GraphColumns) -> None:
    """ONNX cannot spell a number as Python does, so the levels that matter are looked up."""
    for name in step.columns:
        if name not in data.categories:
            numbers = np.unique([0.0, *_numeric_levels(data.recipe, name)])
            labels = [*Category.from_numbers(numbers).texts(), _UNSEEN]
            column = data.block([name]).places_in(numbers).pick(labels)
            data.categories[name] = data.gaps(name).choose(GAP, column)


def _ordinal(step: Any, data: GraphColumns) -> None:
    scores = np.array([*range(1, len(step.levels) + 1), np.nan])
    for name in step.columns:
        data.put([name], data.categories[name].places_in(step.levels).pick(scores))


def _numeric_levels(recipe: Recipe, name: str) -> list[float]:
    """Return the numbers among the levels of a column that the recipe's steps know."""
    numbers = []
    for step in recipe.steps:
        for level in step.known_levels(name):
            with suppress(ValueError):
                numbers.append(float(level))
    return numbers


def _pca(step: Any, data: GraphColumns) -> None:
    data.put(step.outputs, data.block(step.columns) @ step.loadings)


def _whiten(step: Any, data: GraphColumns) -> None:
    data.put(step.outputs, (data.block(step.columns) - step.center) @ step.loadings)


def _log(step: Any, data: GraphColumns) -> None:
    logs = _logarithms(data.block(step.columns) + float(step.offset))
    data.put(step.columns, logs / math.log(step.base))


def _box_cox(step: Any, data: GraphColumns) -> None:
    logs = _logarithms(data.block(step.columns))
    data.put(step.columns, _powered(logs, data.graph.constant(step.lambdas)))


def _yeo_johnson(step: Any, data: GraphColumns) -> None:
    block = data.block(step.columns)
    powers = (block < 0.0).choose(step.lambdas - 2, step.lambdas)
    data.put(step.columns, _powered(_signed_log1p(block), powers))


def _logarithms(block: Tensor) -> Tensor:
    """Return the logarithms, with NaN where there is none."""
    return (block > 0.0).choose(block.op("Log"), np.nan)


def _signed_log1p(x: Tensor) -> Tensor:
    """Return sign(x) log(1 + |x|) as log(u) x / (u - 1), u = 1 + |x|, which is exact near 0."""
    u = x.op("Abs") + 1.0
    return (u > 1.0).choose(u.op("Log") * (x / (u - 1.0)), x)


def _powered(logs: Tensor, powers: Tensor) -> Tensor:
    """Return (exp(p u) - 1) / p. The form exp(x) - 1 = tanh(x / 2) (exp(x) + 1) does not cancel."""
    x = logs * powers
    curve = (x / 2.0).op("Tanh") * (x.op("Exp") + 1.0) / powers
    return (powers.op("Abs") < MAX_LOG_POWER).choose(logs, curve)


TRANSLATIONS: dict[str, Callable[[Any, GraphColumns], None]] = {
    "normalize": _normalize,
    "range": _range,
    "cap_wild": _cap_wild,
    "drop_wild": _drop_wild,
    "clamp": _clamp,
    "log_tails": _log_tails,
    "ramps": _ramps,
    "column_weights": _column_weights,
    "dummy": _dummy,
    "target_encode": _target_encode,
    "yeo_johnson": _yeo_johnson,
    "box_cox": _box_cox,
    "log": _log,
    "impute_median": _impute_numbers,
    "impute_mean": _impute_numbers,
    "impute_mode": _impute_mode,
    "impute_knn": impute_knn,
    "unknown": _unknown,
    "novel": _pool,
    "other": _pool,
    "pca": _pca,
    "whiten": _whiten,
    "categorical": _categorical,
    "ordinal": _ordinal,
    "date": date,
    "date_cycles": date_cycles,
    "drop_missing": _drop_missing,
    "indicate_missing": _indicate_missing,
}
