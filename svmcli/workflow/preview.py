"""Show a table as the SVM sees it, after a recipe that is learned here or after a model's."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svmcli.dataset.inference import read_problem
from svmcli.dataset.sources import Source, is_path, open_table
from svmcli.dataset.targets import Target
from svmcli.errors import SvmError
from svmcli.files.outputs import open_output
from svmcli.files.privacy import privacy_scope
from svmcli.files.table import Table
from svmcli.files.writing import libsvm_lines
from svmcli.model.output_columns import as_labels
from svmcli.runtime.log import log_info, log_warning
from svmcli.settings.config import configure
from svmcli.settings.declared import USE_SETTINGS, option_name, settings_in
from svmcli.settings.keywords import with_keywords
from svmcli.settings.resources import control_for
from svmcli.training.preparation import plan_recipe, prepare_training
from svmcli.workflow.model import Model, as_model

PREP_SETTINGS = [
    "data",
    *settings_in("Columns"),
    "task",
    "positive",
    "class_weight",
    "group",
    "time",
    "kernel",
    *settings_in("Recipe"),
    *USE_SETTINGS,
]
# Cells in one piece of the output: 32 MB of float64.
MAX_BLOCK_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Preview:
    """The matrix (rows, names) that a recipe makes of a table, and the rows' targets.

    truth: (rows,) class codes (-1 where missing) or numbers; None if the data has no target.
    """

    matrix: Any
    names: list[str]
    target: Target
    truth: np.ndarray | None
    source: str

    def frames(self) -> Iterator[pd.DataFrame]:
        """Yield the features and the target in pieces, so that no sparse matrix is all dense."""
        step = max(1, MAX_BLOCK_CELLS // len(self.names))
        for start in range(0, max(1, self.matrix.shape[0]), step):
            part = self.matrix[start : start + step]
            frame = pd.DataFrame(
                part if isinstance(part, np.ndarray) else part.toarray(), columns=self.names
            )
            if self.truth is not None:
                values = self.truth[start : start + step]
                cells = as_labels(self.target.labels, values) if self.target.labels else values
                frame.insert(len(self.names), self.target.name, cells, allow_duplicates=True)
            yield frame

    def write_libsvm(self, path: str) -> None:
        """Write a LIBSVM file, whose labels are the positions of the classes, from 0."""
        if self.matrix.ndim == 1:
            raise SvmError("a LIBSVM file cannot hold strings", path, "write .csv")
        if self.target.task == "classification":
            meanings = (f"{code} is {label}" for code, label in enumerate(self.target.labels))
            log_info("labels: " + ", ".join(meanings))
        labels = np.zeros(self.matrix.shape[0], int) if self.truth is None else self.truth
        with open_output(path) as stream:
            stream.writelines(libsvm_lines(np.nan_to_num(labels).tolist(), self.matrix))


@privacy_scope()
@with_keywords(PREP_SETTINGS)
def prep(
    data: Source | None = None,
    model: Model | str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Return the table that `svm prep` writes."""
    found = preview(data, None if model is None else as_model(model), config, options)
    return pd.concat(found.frames(), ignore_index=True)


def preview(
    data: Source | None,
    model: Model | None,
    config: str | os.PathLike[str] | None,
    options: Mapping[str, Any],
) -> Preview:
    """Apply a model's recipe, or learn the one that the config and the options describe."""
    if model is not None:
        for name in [*(options.keys() - USE_SETTINGS), *(["config"] if config else [])]:
            raise SvmError("a model brings its own recipe", option_name(name), "leave it out")
        return _with_recipe_of(data, model, options)
    named = {"data": data} if is_path(data) else {}
    checked = configure({**named, **options}, config, search=config is not None)
    problem = read_problem(None if named else data, checked)
    dataset = problem.training
    settings = problem.config.single()
    n_candidates = len(problem.config.candidates())
    if n_candidates > 1:
        log_info(f"the config has {n_candidates} candidates; this is the first one's table")
    rows = np.arange(len(dataset))
    plan = plan_recipe(dataset, settings)
    training = prepare_training(dataset, rows, plan, control_for(settings))
    log_warning(*training.notes)
    truth = None if training.y is None else dataset.y[training.rows]
    return Preview(
        training.matrix, training.recipe.features, dataset.target, truth, dataset.table.source
    )


def _with_recipe_of(data: Any, model: Model, options: Mapping[str, Any]) -> Preview:
    """Return one row for each of the data's, so that the table lines up with `predict`'s."""
    settings, hints = model.reading(data, options, with_target=True)
    table = open_table(data, settings, replace(hints, keep_empty_rows=True))
    if len({member.recipe for member in model.members}) > 1:
        log_info(f"the model averages {len(model.members)} SVMs; this is the first one's table")
    features = model.recipe.apply(table, control_for(settings))
    table.log_notes()
    log_warning(*features.notes)
    return Preview(features.matrix, features.names, *_truth(table, model.target), table.source)


def _truth(table: Table, target: Target) -> tuple[Target, np.ndarray | None]:
    if target.name is None or target.name not in table.names:
        return target, None
    known = table.column(target.name).notna().to_numpy()
    target, values = target.read(table.take(known))
    truth = np.full(len(table), -1 if target.labels else np.nan)
    truth[known] = values
    return target, truth
