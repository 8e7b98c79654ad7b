"""Learn a recipe's steps in turn, and apply them to get the matrix that the SVM sees."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from svmcli.control import Control
from svmcli.errors import SvmError, listed
from svmcli.files.table import Table
from svmcli.steps.catalog import STEPS
from svmcli.steps.columns import CATEGORY, DATE, NUMBER, SPARSE, TEXT, Columns, spans
from svmcli.steps.inputs import conformed, selected
from svmcli.steps.specs import StepSpec
from svmcli.steps.step import FeatureOrigin, Filter, Step, SupervisedStep, Supervision

StepCache = Callable[[int, Callable[[], Step]], Step]
"""Given a step's position and a function that learns it, returns that step or a cached copy."""

_NO_LIMITS = Control()
# A block is transposed in strips of at least this many rows and cells, which fit the CPU's cache.
_MIN_STRIP_ROWS = 256
_MIN_STRIP_CELLS = 32_768


@dataclass(frozen=True, eq=False)
class Prepared:
    """The result of a recipe, with one row for each row of the table.

    matrix: C-ordered float64 (rows, names), a csr_array, or for string kernels (rows,) of str.
        It may share memory with the table, so copy it before writing to it.
    usable: (rows,) False where a gap is left (NaN in the matrix) or a step left the row out.
    """

    matrix: Any
    names: list[str]
    usable: np.ndarray
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Recipe:
    """The learned steps that turn a table into a matrix.

    inputs: the kind of each column that it needs.
    steps: those that found a column to work on.
    features: the columns of the matrix, dense ones first.
    strings: whether the matrix is one column of text, for a string kernel.
    """

    inputs: dict[str, str]
    steps: list[Step]
    features: list[str]
    strings: bool = False

    def apply(self, table: Table | Columns, control: Control = _NO_LIMITS) -> Prepared:
        """Return the matrix for a table. Columns are matched by name, and others are ignored."""
        return _prepared(self, self.transform(table, control))

    def transform(self, table: Table | Columns, control: Control = _NO_LIMITS) -> Columns:
        """Return the table's columns after the last step."""
        data = conformed(Columns.of(table), self.inputs)
        for step in self.steps:
            data = step.apply(data, control)
        return data

    def tidy(self) -> pd.DataFrame:
        """Return what each step learned: `number`, `step`, `column`, `learned`, `value`."""
        rows = [
            (number, step.name, *row)
            for number, step in enumerate(self.steps, 1)
            for row in step.tidy()
        ]
        fields = ["number", "step", "column", "learned", "value"]
        return pd.DataFrame(rows, columns=fields, dtype=object).astype({"number": int})

    def origins(self) -> list[FeatureOrigin]:
        """Return each feature's input columns, centre and scale."""
        origins = _origins(self.inputs, self.steps)
        return [origins[name] for name in self.features]

    def state(self) -> dict[str, Any]:
        """Return the JSON values and arrays that the model file stores."""
        return {
            "inputs": list(self.inputs),
            "kinds": list(self.inputs.values()),
            "steps": [{"step": step.name, **step.state()} for step in self.steps],
            "features": self.features,
            "strings": self.strings,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Recipe":
        steps = []
        for saved in state["steps"]:
            learned = dict(saved)
            name = learned.pop("step")
            if name not in STEPS:
                raise SvmError(f"the model has the unknown step {name}", cure="upgrade svmcli")
            steps.append(STEPS[name].from_state(learned))
        inputs = dict(zip(state["inputs"], state["kinds"], strict=True))
        return cls(inputs, steps, state["features"], state["strings"])


def learn_recipe(
    specs: Sequence[StepSpec],
    table: Table | Columns,
    control: Control = _NO_LIMITS,
    strings: bool = False,
    target: Supervision | None = None,
    memo: StepCache | None = None,
) -> tuple[Recipe, Prepared]:
    """Learn a recipe from all of `table`, so pass only training rows and predictors.

    Returns the recipe and the matrix to train on. That differs from `recipe.apply(table)` where a
    step cross-fits. With `strings`, the recipe must end in one column of text.
    """
    learned, data = learn_steps(specs, table, control, target, memo)
    if strings:
        _require_one_text(data)
    else:
        _require_numbers(data)
    recipe = replace(learned, strings=strings)
    return recipe, _prepared(recipe, data)


def learn_steps(
    specs: Sequence[StepSpec],
    table: Table | Columns,
    control: Control = _NO_LIMITS,
    target: Supervision | None = None,
    memo: StepCache | None = None,
) -> tuple[Recipe, Columns]:
    """Return the learned steps and the training columns after them, whatever their kinds."""
    data = _with_text_reserved(Columns.of(table), specs)
    inputs = data.kinds
    nameable = data.kinds
    scaled: set[str] = set()
    steps: list[Step] = []
    for position, spec in enumerate(specs):
        with _errors_naming(spec.name):
            columns = _columns_for(spec, data, nameable, scaled)
            if not columns:
                continue
            if target is not None and issubclass(STEPS[spec.name], SupervisedStep):
                target = replace(target, origins=_origins(inputs, steps))
            learn = partial(_learn_step, spec, data, columns, control, target)
            step = memo(position, learn) if memo else learn()
            if not step.columns and not step.tidy():
                continue
            kinds_before = data.kinds
            data = data.noting(step.remarks())
            if isinstance(step, SupervisedStep) and target is not None:
                data = step.apply_to_training(data, control, target)
            else:
                data = step.apply(data, control)
        if data.kinds is not kinds_before and not isinstance(step, Filter):
            replaced = kinds_before.keys() - data.kinds.keys()
            nameable = {name: nameable[name] for name in nameable if name not in replaced}
            nameable |= data.kinds
        scaled.update(step.scaled_outputs())
        steps.append(step)
    features = [*data.number_names, *data.categories, *data.sparse_names]
    return Recipe(inputs, steps, features), data


def _columns_for(
    spec: StepSpec, data: Columns, nameable: dict[str, str], scaled: set[str]
) -> list[str]:
    """Return the columns that a step works on.

    A step that rescales passes over the `scaled` columns, unless they are dense and it names them.
    """
    step_type = STEPS[spec.name]
    patterns = spec.settings.get("columns")
    columns = selected(data, step_type, patterns, nameable)
    if not (step_type.rescales and scaled):
        return columns
    named = patterns is not None
    return [
        name for name in columns if name not in scaled or (named and data.kinds[name] == NUMBER)
    ]


def _learn_step(
    spec: StepSpec, data: Columns, columns: list[str], control: Control, target: Supervision | None
) -> Step:
    """Learn one step from the rows that no earlier step has left out."""
    step_type = STEPS[spec.name]
    settings = SimpleNamespace(**spec.resolved())
    del settings.columns
    training = data if data.usable.all() else data.take(data.usable)
    if not len(training):
        raise SvmError("no rows are left to learn from", data.source, *data.notes[-1:])
    if not issubclass(step_type, SupervisedStep):
        return step_type.learn(training, columns, control, settings)
    if target is None:
        raise SvmError("it learns from the target, and there is none", cure="leave the step out")
    target = target.take(data.usable)
    return step_type.learn_with_target(training, columns, control, settings, target)


def _origins(inputs: dict[str, str], steps: Sequence[Step]) -> dict[str, FeatureOrigin]:
    origins = {
        name: FeatureOrigin((name,), raw=kind in (NUMBER, SPARSE)) for name, kind in inputs.items()
    }
    for step in steps:
        origins |= step.trace(origins)
    return origins


def _with_text_reserved(data: Columns, specs: Sequence[StepSpec]) -> Columns:
    """Mark the columns that a text step names, so that steps for categories pass over them."""
    for spec in specs:
        step_type = STEPS[spec.name]
        patterns = spec.settings.get("columns")
        if patterns and step_type.takes[0] == TEXT:
            with _errors_naming(spec.name):
                texts = dict.fromkeys(selected(data, step_type, patterns), TEXT)
            data = conformed(data, data.kinds | texts)
    return data


@contextmanager
def _errors_naming(step: str) -> Iterator[None]:
    """Put the step's name before the message of any `SvmError`, and keep the error's class."""
    try:
        yield
    except SvmError as error:
        raise type(error)(f"recipe step {step}: {error.what}", error.where, error.cure) from error


def _require_numbers(data: Columns) -> None:
    for kind, step in ((CATEGORY, "dummy"), (DATE, "date")):
        if left := data.named(kind):
            raise SvmError(
                f"an SVM takes numbers, but these columns are not numeric: {listed(left)}",
                data.source,
                f"add the step {step} to the recipe, or leave them out with --ignore",
            )
    if not data.kinds:
        raise SvmError("no predictors are left after the recipe", data.source, *data.notes[-1:])


def _require_one_text(data: Columns) -> None:
    if len(data.kinds) != 1 or not data.categories:
        raise SvmError(
            f"a string kernel takes one column of text, not {listed(data.kinds) or 'none'}",
            data.source,
            "name it with --text, and leave the others out with --ignore",
        )


def _prepared(recipe: Recipe, data: Columns) -> Prepared:
    """Turn the columns after the last step into a matrix, and mark the rows with gaps."""
    gaps = data.usable & ~data.complete(recipe.features)
    if gaps.any():
        data = data.noting([_gap_note(data.take(gaps), recipe.features)], gaps)
    if recipe.strings:
        matrix = data.categories[recipe.features[0]].texts(gap="")
    elif data.sparse is None:
        matrix = _transposed(data.numbers)
    else:
        matrix = data.matrix(recipe.features)
        matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    return Prepared(matrix, recipe.features, data.usable, list(data.notes))


def _gap_note(rows: Columns, features: list[str]) -> str:
    dense, _ = rows.by_storage(features)
    complete = np.isfinite(rows.values(dense)).all(axis=1)
    names = [dense[place] for place in np.flatnonzero(~complete)] or ["the sparse columns"]
    return f"rows with a gap that the recipe does not fill: {len(rows)} (in {listed(names)})"


def _transposed(numbers: np.ndarray) -> np.ndarray:
    """Return a C-ordered transpose. Copying in strips is several times faster than at once."""
    matrix = np.empty(numbers.shape[::-1])
    for rows in spans(len(matrix), max(_MIN_STRIP_ROWS, _MIN_STRIP_CELLS // len(numbers))):
        matrix[rows] = numbers[:, rows].T
    return matrix
