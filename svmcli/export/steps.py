"""Recipe steps as graph operators. Each mirrors the `apply` of its step."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from svmcli.errors import SvmError, listed
from svmcli.export.columns import GAP, GraphColumns
from svmcli.export.dates import date_parts
from svmcli.export.graph import Tensor
from svmcli.export.neighbors import impute_knn
from svmcli.steps import Recipe
from svmcli.steps.category import Category
from svmcli.steps.dummy import Dummy
from svmcli.steps.impute_knn import ImputeKnn
from svmcli.steps.power import LOG_WITHIN
from svmcli.steps.relabel import Pool
from svmcli.steps.step import Filter

# No number has this label, and no cell either, since cells are trimmed.
_UNSEEN = " "


def check_steps(recipe: Recipe) -> None:
    names = [step.name for step in recipe.steps if not isinstance(step, Filter)]
    if lacking := [name for name in names if name not in TRANSLATIONS]:
        raise SvmError(
            f"ONNX cannot express the recipe step {listed(dict.fromkeys(lacking))}",
            cure="use --to libsvm, and apply the recipe with svm prep --model",
        )


def apply_steps(data: GraphColumns) -> Tensor:
    """The matrix (rows, features). A filter needs no operator: its columns are just not used."""
    for step in data.recipe.steps:
        if step.columns and not isinstance(step, Filter):
            TRANSLATIONS[step.name](step, data)
    return data.block(data.recipe.features)


def _normalize(step: Any, data: GraphColumns) -> None:
    data.put(step.columns, (data.block(step.columns) - step.centre) / step.scale)


def _range(step: Any, data: GraphColumns) -> None:
    _normalize(step, data)
    data.put(step.columns, data.block(step.columns).clip(0.0, 1.0))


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
    columns = [(data.categories[name], data.gaps(name)) for name in step.columns]
    for (column, gaps), outputs, levels, slots in zip(
        columns, step.outputs, step.levels, step.slots, strict=True
    ):
        if outputs:
            slot = column.places_in(levels).pick([*slots, -1])
            indicators = slot.op("Equal", np.arange(len(outputs))).cast(float)
            data.put(outputs, gaps.choose(np.nan, indicators))


def _categorical(step: Any, data: GraphColumns) -> None:
    """ONNX cannot spell a number as Python does, so the levels that matter are looked up."""
    for name in (name for name in step.columns if name not in data.categories):
        numbers = np.unique([0.0, *_numeric_levels(data.recipe, name)])
        labels = [*Category.from_numbers(numbers).texts(), _UNSEEN]
        column = data.block([name]).places_in(numbers).pick(labels)
        data.categories[name] = data.gaps(name).choose(GAP, column)


def _numeric_levels(recipe: Recipe, name: str) -> Iterator[float]:
    known: list[str] = []
    for step in recipe.steps:
        if isinstance(step, Dummy | Pool) and name in step.columns:
            levels = step.levels if isinstance(step, Dummy) else step.seen
            known += levels[step.columns.index(name)]
        elif isinstance(step, ImputeKnn) and name in step.stored:
            known += step.levels[step.stored.index(name)] or []
    for level in known:
        with suppress(ValueError):
            yield float(level)


def _drop_missing(step: Any, data: GraphColumns) -> None:
    data.spoilers += [data.gaps(name).choose(np.nan, 0.0) for name in step.columns]


def _pca(step: Any, data: GraphColumns) -> None:
    data.put(step.outputs, data.block(step.columns) @ step.loadings)


def _date(step: Any, data: GraphColumns) -> None:
    pairs = zip(step.columns, step.parts, strict=True)
    found = [date_parts(data.block([name]), parts) for name, parts in pairs]
    outputs = [name for outputs in step.outputs for name in outputs]
    if outputs:
        data.put(outputs, Tensor.beside(*(part for parts in found for part in parts)))


def _logarithms(block: Tensor) -> Tensor:
    return (block > 0.0).choose(block.op("Log"), np.nan)


def _log(step: Any, data: GraphColumns) -> None:
    logs = _logarithms(data.block(step.columns) + float(step.offset))
    data.put(step.columns, logs / math.log(step.base))


def _powered(logs: Tensor, powers: Tensor) -> Tensor:
    """(exp(p u) - 1) / p, through exp(x) - 1 = tanh(x / 2) (exp(x) + 1), which does not cancel."""
    x = logs * powers
    curve = (x / 2.0).op("Tanh") * (x.op("Exp") + 1.0) / powers
    return (powers.op("Abs") < LOG_WITHIN).choose(logs, curve)


def _box_cox(step: Any, data: GraphColumns) -> None:
    logs = _logarithms(data.block(step.columns))
    data.put(step.columns, _powered(logs, data.graph.constant(step.lambdas)))


def _yeo_johnson(step: Any, data: GraphColumns) -> None:
    """log(1 + x) is log(u) x / (u - 1) with u = 1 + x as rounded, which keeps a tiny x exact."""
    block = data.block(step.columns)
    u = block.op("Abs") + 1.0
    logs = (u > 1.0).choose(u.op("Log") * (block / (u - 1.0)), block)
    data.put(step.columns, _powered(logs, (block < 0.0).choose(step.lambdas - 2, step.lambdas)))


TRANSLATIONS: dict[str, Callable[[Any, GraphColumns], None]] = {
    "normalize": _normalize,
    "range": _range,
    "dummy": _dummy,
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
    "categorical": _categorical,
    "date": _date,
    "drop_missing": _drop_missing,
}
