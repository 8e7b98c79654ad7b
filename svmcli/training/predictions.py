"""The table of out-of-fold predictions that `--predictions` writes."""

from typing import Any

import numpy as np
import pandas as pd

from svmcli.files.writing import write_table
from svmcli.model.output_columns import as_labels, output_columns
from svmcli.runtime.log import log_warning
from svmcli.training.results import CVResult
from svmcli.training.validation import CrossValidator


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
    write_table(pd.concat(tables, ignore_index=True), path)


def _prediction_table(validator: CrossValidator, result: CVResult, repeat: int) -> pd.DataFrame:
    """Return one repeat's tested rows in the order of the file. Rows and folds count from 1."""
    dataset = validator.dataset
    target = dataset.target
    tested = result.out_of_fold(repeat)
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
