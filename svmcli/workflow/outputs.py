"""The files that `fit` and `tune` write beside the model, and the checks made before any work."""

import os
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.files.archive import check_result_path
from svmcli.files.atomic import check_output
from svmcli.files.writing import format_of, write_table
from svmcli.files.yaml import write_yaml
from svmcli.workflow.fitted.prediction import as_labels, output_columns
from svmcli.workflow.fitted.protection import keeping_training_data
from svmcli.workflow.fitted.storage import check_model_path
from svmcli.workflow.notes import log_warning
from svmcli.workflow.settings.config import relocated
from svmcli.workflow.settings.declared import Settings, option_name
from svmcli.workflow.validation import CrossValidator, CVResult

_MARK = "# Written by svm tune, and replaced by it while this line is here."


def check_outputs(
    settings: Settings, model: str | None, inputs: list[str | None], journal: str | None = None
) -> None:
    """Refuse any output that cannot be written, or whose writing would lose another file."""
    if model is not None:
        check_model_path(model, inputs)
    for name in ("results", "predictions", "save_config"):
        if getattr(settings, name) == "-":
            raise SvmError("standard output holds the result", option_name(name), "name a file")
    tables = [path for path in (settings.results, settings.predictions) if path]
    for path in tables:
        format_of(path)
        check_result_path(path)
    paths = [path for path in (model, journal, *tables, settings.save_config) if path]
    for path in paths:
        check_output(path, inputs)
    for first, second in combinations(paths, 2):
        if os.path.realpath(first) == os.path.realpath(second):
            raise SvmError("two outputs have this name", first, "give each its own")
    if settings.save_config:
        _check_config_path(settings.save_config)


def _check_config_path(path: str) -> None:
    """Refuse to replace a config that no search wrote, since it was written by hand."""
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return
    with suppress(OSError), open(path, "rb") as stream:
        if stream.read(len(_MARK)) == _MARK.encode():
            return
    what = "this file exists, and --save-config did not write it"
    raise SvmError(what, path, "choose another name, or remove it")


def save_config(winner: Settings, path: str) -> None:
    """Write the config with which `svm fit` makes the winner again."""
    write_yaml(path, relocated(winner.changed(), path), f"{_MARK}\n")


def write_predictions(validator: CrossValidator, result: CVResult) -> None:
    """Write a result's out-of-fold predictions to the file of `--predictions`, if one is named."""
    path = validator.settings.predictions
    if path is None:
        return
    if result.n_rows != len(validator.dataset):
        log_warning(f"{path} is not written, since time ran out before all rows were tested")
        return
    repeats = range(validator.settings.repeats)
    tables = [_prediction_table(validator, result, repeat) for repeat in repeats]
    with keeping_training_data(path):
        write_table(pd.concat(tables, ignore_index=True), path)


def _prediction_table(validator: CrossValidator, result: CVResult, repeat: int) -> pd.DataFrame:
    """Return one repeat's tested rows in the order of the file. Rows and folds count from 1."""
    dataset = validator.dataset
    target = dataset.target
    tested = validator.out_of_fold(result, repeat)
    columns: dict[str, Any] = {"row": dataset.table.rows[dataset.rows[tested.rows]] + 1}
    if validator.settings.repeats > 1:
        columns["repeat"] = np.full(len(tested.rows), repeat + 1)
    columns["fold"] = tested.folds + 1
    if target.name is not None:
        truth = dataset.y[tested.rows]
        columns["truth"] = as_labels(target.labels, truth) if target.labels else truth
    columns |= output_columns(target, tested.output, proba=True, decision=True)
    if tested.output.scores is not None:
        names = [f"score_{label}" for label in target.labels]
        columns |= zip(names, tested.output.scores.T, strict=True)
    return pd.DataFrame(columns).sort_values("row")
