"""Learn a recipe's steps in turn, and apply them to get the matrix that the SVM sees."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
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
from svmcli.steps.step import FeatureOrigin, Filter, Step

_NO_LIMITS = Control()
_TRANSPOSED_ROWS = 256


@dataclass(frozen=True, eq=False)
class Prepared:
    """What a recipe makes of a table: one row for each of the table's.

    matrix: C-ordered float64 (rows, names), a csr_array, or for string kernels (rows,) of str.
        It may share memory with the table, so copy it before writing to it.
    usable: (rows,) False where a gap is left (NaN in the matrix) or a step gave the row up.
    """

    matrix: Any
    names: list[str]
    usable: np.ndarray
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Recipe:
    """Learned steps, without those that found no column to work on.

    inputs: the kind of each column that it needs.
    features: the columns of the matrix, dense ones first.
    strings: whether the matrix is one column of text, for a string kernel.
    """

    inputs: dict[str, str]
    steps: list[Step]
    features: list[str]
    strings: bool = False

    def apply(self, table: Table | Columns, control: Control = _NO_LIMITS) -> Prepared:
        """Columns are matched by name, and those that the recipe does not need are ignored."""
        return self._prepared(self.transform(table, control))

    def transform(self, table: Table | Columns, control: Control = _NO_LIMITS) -> Columns:
        """The columns after the last step."""
        data = conformed(Columns.of(table), self.inputs)
        for step in self.steps:
            data = step.apply(data, control)
        return data

    def tidy(self) -> pd.DataFrame:
        """What each step learned: `number`, `step`, `column`, `learned`, `value`."""
        rows = [
            (number, step.name, *finding)
            for number, step in enumerate(self.steps, 1)
            for finding in step.tidy()
        ]
        fields = ["number", "step", "column", "learned", "value"]
        return pd.DataFrame(rows, columns=fields, dtype=object).astype({"number": int})

    def origins(self) -> list[FeatureOrigin]:
        """For each feature, its input columns, and its centre and scale."""
        origins = {
            name: FeatureOrigin((name,), raw=kind in (NUMBER, SPARSE))
            for name, kind in self.inputs.items()
        }
        for step in self.steps:
            origins |= step.trace(origins)
        return [origins[name] for name in self.features]

    def state(self) -> dict[str, Any]:
        """JSON values and arrays, for the model file."""
        return {
            "inputs": list(self.inputs),
            "kinds": list(self.inputs.values()),
            "steps": [{"step": step.name, **vars(step)} for step in self.steps],
            "features": self.features,
            "strings": self.strings,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Recipe":
        steps = []
        for saved in state["steps"]:
            learned = dict(saved)
            if (name := learned.pop("step")) not in STEPS:
                raise SvmError(f"the model has the unknown step {name}", cure="upgrade svmcli")
            steps.append(STEPS[name](**learned))
        inputs = dict(zip(state["inputs"], state["kinds"], strict=True))
        return cls(inputs, steps, state["features"], state["strings"])

    def _prepared(self, data: Columns) -> Prepared:
        gaps = data.usable & ~data.complete(self.features)
        if gaps.any():
            data = data.noting([_gap_note(data.take(gaps), self.features)], gaps)
        if self.strings:
            matrix = data.categories[self.features[0]].texts(gap="")
        elif data.sparse is None:
            matrix = _transposed(data.numbers)
        else:
            matrix = data.matrix(self.features)
            matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
        return Prepared(matrix, self.features, data.usable, list(data.notes))


def learn_recipe(
    specs: Sequence[StepSpec],
    table: Table | Columns,
    control: Control = _NO_LIMITS,
    strings: bool = False,
) -> tuple[Recipe, Prepared]:
    """Learn from all rows and columns of `table`, so pass only training rows and predictors.

    With `strings`, the recipe must end in one column of text, which becomes the matrix.
    """
    learned, data = learn_steps(specs, table, control)
    (_require_one_text if strings else _require_numbers)(data)
    recipe = replace(learned, strings=strings)
    return recipe, recipe._prepared(data)


def learn_steps(
    specs: Sequence[StepSpec], table: Table | Columns, control: Control = _NO_LIMITS
) -> tuple[Recipe, Columns]:
    """The learned steps and the training columns after them, whatever their kinds."""
    data = _with_text_reserved(Columns.of(table), specs)
    inputs = data.kinds
    known = data.kinds
    steps = []
    for spec in specs:
        kind = STEPS[spec.name]
        settings = spec.resolved()
        with _naming(spec.name):
            if not (columns := selected(data, kind, settings.pop("columns"), known)):
                continue
            training = data if data.usable.all() else data.take(data.usable)
            if not len(training):
                raise SvmError("no rows are left to learn from", data.source, *data.notes[-1:])
            step = kind.learn(training, columns, control, SimpleNamespace(**settings))
            before = data.kinds
            data = step.apply(data.noting(step.remarks()), control)
        if data.kinds is not before and not isinstance(step, Filter):
            replaced = before.keys() - data.kinds.keys()
            known = {name: known[name] for name in known if name not in replaced} | data.kinds
        steps.append(step)
    return Recipe(inputs, steps, [*data.number_names, *data.categories, *data.sparse_names]), data


def _with_text_reserved(data: Columns, specs: Sequence[StepSpec]) -> Columns:
    """Keep the columns that a text step names from the steps for categories before it."""
    for spec in specs:
        step = STEPS[spec.name]
        patterns = spec.settings.get("columns")
        if patterns and step.takes[0] == TEXT:
            with _naming(spec.name):
                texts = dict.fromkeys(selected(data, step, patterns), TEXT)
            data = conformed(data, data.kinds | texts)
    return data


@contextmanager
def _naming(step: str) -> Iterator[None]:
    try:
        yield
    except SvmError as error:
        raise SvmError(f"recipe step {step}: {error.what}", error.where, error.cure) from error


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


def _gap_note(rows: Columns, features: list[str]) -> str:
    dense, _ = rows.by_storage(features)
    whole = np.isfinite(rows.values(dense)).all(axis=1)
    names = [dense[place] for place in np.flatnonzero(~whole)] or ["the sparse columns"]
    return f"rows with a gap that the recipe does not fill: {len(rows)} (in {listed(names)})"


def _transposed(numbers: np.ndarray) -> np.ndarray:
    """In strips, which for a large block is several times faster than one strided copy."""
    matrix = np.empty(numbers.shape[::-1])
    for rows in spans(len(matrix), max(_TRANSPOSED_ROWS, 32_768 // len(numbers))):
        matrix[rows] = numbers[:, rows].T
    return matrix
