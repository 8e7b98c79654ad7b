"""Learn a recipe's steps in turn, and apply them to get the matrix that the SVM sees."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed
from svmcli.files.table import Table
from svmcli.runtime.control import Control
from svmcli.steps.catalog import STEPS
from svmcli.steps.engine.columns import CATEGORY, DATE, NUMBER, SPARSE, TEXT, Columns
from svmcli.steps.engine.inputs import conformed, selected
from svmcli.steps.engine.specs import StepSpec
from svmcli.steps.engine.step import (
    FeatureOrigin,
    Filter,
    InputFilter,
    Step,
    SupervisedStep,
    Supervision,
)

StepCache = Callable[[int, Callable[[], Step]], Step]
"""Given a step's position and a function that learns it, returns that step or a cached copy."""

_NO_LIMITS = Control()


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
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

    inputs: the kind of each column that it was learned from.
    steps: those that found a column to work on.
    features: the columns of the matrix, dense ones first.
    strings: whether the matrix is one column of text, for a string kernel.
    """

    inputs: dict[str, str]
    steps: list[Step]
    features: list[str]
    strings: bool = False

    @cached_property
    def needed_inputs(self) -> dict[str, str]:
        """The kind of each input column that no `InputFilter` dropped."""
        filters = [step for step in self.steps if isinstance(step, InputFilter)]
        dropped = {name for step in filters for name in step.columns}
        return {name: kind for name, kind in self.inputs.items() if name not in dropped}

    def apply(self, table: Table | Columns, control: Control = _NO_LIMITS) -> FeatureMatrix:
        """Return the matrix for a table. Columns are matched by name, and others are ignored."""
        return _feature_matrix(self, self.transform(table, control))

    def transform(self, table: Table | Columns, control: Control = _NO_LIMITS) -> Columns:
        """Return the table's columns after the last step."""
        data = conformed(Columns.of(table), self.needed_inputs)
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
        """Return each feature's input columns, center and scale."""
        origins = self.all_origins()
        return [origins[name] for name in self.features]

    def all_origins(self) -> dict[str, FeatureOrigin]:
        """Return the origin of every input, and of every column that some step made."""
        return _origins(self.inputs, self.steps)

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
            name = saved["step"]
            if name not in STEPS:
                raise SvmError(f"the model has the unknown step {name}", cure="upgrade svmcli")
            steps.append(STEPS[name].from_state(saved))
        inputs = dict(zip(state["inputs"], state["kinds"], strict=True))
        return cls(inputs, steps, state["features"], state["strings"])


def learn_recipe(
    specs: Sequence[StepSpec],
    table: Table | Columns,
    control: Control = _NO_LIMITS,
    strings: bool = False,
    target: Supervision | None = None,
    memo: StepCache | None = None,
) -> tuple[Recipe, FeatureMatrix]:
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
    return recipe, _feature_matrix(recipe, data)


def learn_steps(
    specs: Sequence[StepSpec],
    table: Table | Columns,
    control: Control = _NO_LIMITS,
    target: Supervision | None = None,
    memo: StepCache | None = None,
) -> tuple[Recipe, Columns]:
    """Return the learned steps and the training columns after them, whatever their kinds."""
    inputs = _with_text_reserved(Columns.of(table), specs)
    learner = _Learner(inputs, control, target)
    for position, spec in enumerate(specs):
        step = learner.learn(spec, partial(memo, position) if memo else None)
        if isinstance(step, InputFilter):
            learner = learner.without_inputs(step, specs[:position])
        elif step is not None:
            learner.append(step)
    data = learner.data
    features = [*data.number_names, *data.categories, *data.sparse_names]
    return Recipe(inputs.kinds, learner.steps, features), data


class _Learner:
    """The state of a recipe while its steps are learned one after the other.

    data: the training columns after the `steps` so far.
    nameable: the kinds of the current columns and of those that a filter dropped. A step may name
        a dropped column, since another fold may have kept it.
    scaled: the `scaled_outputs` of the steps so far.
    """

    def __init__(self, inputs: Columns, control: Control, target: Supervision | None) -> None:
        self.control = control
        self.target = target
        self.inputs = inputs
        self.data = inputs
        self.steps: list[Step] = []
        self.nameable = inputs.kinds
        self.scaled: set[str] = set()

    def learn(
        self, spec: StepSpec, cached: Callable[[Callable[[], Step]], Step] | None = None
    ) -> Step | None:
        """Return the step learned from the current columns, or None if it has nothing to do."""
        with _errors_naming(spec.name):
            columns = self._columns_for(spec)
            if not columns:
                return None
            learn = partial(self._learn_from, spec, columns)
            step = cached(learn) if cached else learn()
        return step if step.columns or step.tidy() else None

    def append(self, step: Step) -> None:
        """Add a learned step to the recipe, and apply it to the training columns."""
        warnings = [f"{name}: {text}" for name, text in step.warnings().items()]
        before = self.data.noting([*step.remarks(), *warnings])
        with _errors_naming(step.name):
            if isinstance(step, SupervisedStep) and self.target is not None:
                self.data = step.apply_to_training(before, self.control, self.target)
            else:
                self.data = step.apply(before, self.control)
        if self.data.kinds is not before.kinds and not isinstance(step, Filter):
            replaced = before.kinds.keys() - self.data.kinds.keys()
            kept = {name: kind for name, kind in self.nameable.items() if name not in replaced}
            self.nameable = kept | self.data.kinds
        self.scaled.update(step.scaled_outputs())
        self.steps.append(step)

    def without_inputs(self, chosen: InputFilter, specs: Sequence[StepSpec]) -> "_Learner":
        """Return a learner that starts with the filter, and has learned the `specs` again."""
        learner = _Learner(self.inputs, self.control, self.target)
        for step in [*(step for step in self.steps if isinstance(step, InputFilter)), chosen]:
            learner.append(step)
        for spec in specs:
            is_filter = issubclass(STEPS[spec.name], InputFilter)
            relearned = None if is_filter else learner.learn(spec)
            if relearned is not None:
                learner.append(relearned)
        return learner

    def _columns_for(self, spec: StepSpec) -> list[str]:
        """A step that rescales passes over scaled columns, unless they are dense and named."""
        step_type = STEPS[spec.name]
        patterns = spec.settings.get("columns")
        columns = selected(self.data, step_type, patterns, self.nameable)
        if not (step_type.rescales and self.scaled):
            return columns
        passed_over = self.scaled if patterns is None else self.scaled - set(self.data.number_names)
        return [name for name in columns if name not in passed_over]

    def _learn_from(self, spec: StepSpec, columns: list[str]) -> Step:
        """Learn one step from the rows that no earlier step has left out."""
        step_type = STEPS[spec.name]
        settings = SimpleNamespace(**spec.resolved())
        del settings.columns
        data = self.data
        training = data if data.usable.all() else data.take(data.usable)
        if not len(training):
            raise SvmError("no rows are left to learn from", data.source, *data.notes[-1:])
        if not issubclass(step_type, SupervisedStep):
            return step_type.learn(training, columns, self.control, settings)
        if self.target is None:
            raise SvmError("it learns from the target, and there is none", cure="leave it out")
        origins = _origins(self.inputs.kinds, self.steps)
        target = replace(self.target.take(data.usable), origins=origins)
        return step_type.learn_with_target(training, columns, self.control, settings, target)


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


def _feature_matrix(recipe: Recipe, data: Columns) -> FeatureMatrix:
    """Turn the columns after the last step into a matrix, and mark the rows with gaps."""
    gaps = data.usable & ~data.complete(recipe.features)
    if gaps.any():
        data = data.noting([_gap_note(data.take(gaps), recipe.features)], gaps)
    if recipe.strings:
        matrix = data.categories[recipe.features[0]].texts(gap="")
    elif data.sparse is None:
        matrix = np.ascontiguousarray(data.numbers.T)
    else:
        matrix = data.matrix(recipe.features)
        matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    return FeatureMatrix(matrix, recipe.features, data.usable, list(data.notes))


def _gap_note(rows: Columns, features: list[str]) -> str:
    dense, _ = rows.by_storage(features)
    complete = np.isfinite(rows.values(dense)).all(axis=1)
    names = [dense[place] for place in np.flatnonzero(~complete)] or ["the sparse columns"]
    return f"rows with a gap that the recipe does not fill: {len(rows)} (in {listed(names)})"
