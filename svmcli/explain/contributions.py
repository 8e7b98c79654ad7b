"""List the Shapley values of the input columns, which add up to each row's result."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from svmcli.drift.comparison import profile_of
from svmcli.errors import SvmError
from svmcli.explain.evidence import Evidence, Sample
from svmcli.explain.shapley import columns as shapley
from svmcli.model.output_columns import as_labels
from svmcli.model.parts import FittedModel
from svmcli.runtime.log import log_info

BASELINE = "(baseline)"


def contributions(evidence: Evidence) -> pd.DataFrame:
    """Return `row` (from 1), `feature` and `contribution`, with a `(baseline)` line for each row.

    With more than two classes, `class` and `against` name the predicted class and the runner-up,
    whose decision value the lines add up to.
    """
    return pd.concat(contribution_blocks(evidence), ignore_index=True)


def contribution_blocks(evidence: Evidence) -> Iterator[pd.DataFrame]:
    """Yield the table of `contributions` in pieces of bounded size."""
    model = evidence.model
    sample = evidence.unlabelled_sample
    names = [BASELINE, *model.inputs]
    start = 0
    for block in shapley_values(evidence, sample):
        n_rows = len(block.baseline)
        columns = {
            "row": np.repeat(sample.rows[start : start + n_rows] + 1, len(names)),
            "feature": as_labels(names, np.tile(np.arange(len(names)), n_rows)),
            "contribution": np.column_stack([block.baseline, block.values]).ravel(),
        }
        if block.classes is not None:
            for name, codes in zip(("class", "against"), block.classes.T, strict=True):
                columns[name] = as_labels(model.target.labels, np.repeat(codes, len(names)))
        start += n_rows
        yield pd.DataFrame(columns)


def shapley_values(evidence: Evidence, sample: Sample) -> Iterator[shapley.Contributions]:
    """Return the contributions of the sample's rows, in blocks."""
    model = evidence.model
    profile = profile_of(model, "contributions")
    log_info(f"contributions: they add up to {explained_quantity(model)}, for {sample}")
    return shapley.contributions(model, profile, sample.columns, evidence.control)


def explained_quantity(model: FittedModel) -> str:
    """Return what a row's contributions add up to, in words."""
    target = model.target
    if target.task == "regression":
        return f"the predicted {target.name}"
    if target.task == "novelty":
        return "the decision value (below 0: outlier)"
    if target.positive is None:
        return "the predicted class's lead over the next"
    return f"the decision value (above 0: {target.labels[target.positive]})"


def single_row(evidence: Evidence, row: int) -> Sample:
    """Return the data row with this number, from 1, of the data or else of the training file."""
    for table in evidence.all_rows():
        places = np.flatnonzero(table.rows == row - 1)
        if len(places):
            return evidence.sample_of(table.take(places), "all", labelled=False)
    if evidence.data is None:
        raise SvmError(f"the model was not fitted or scored on a row {row}", "--row", "give DATA")
    cure = f"give a number from 1 to {len(evidence.data)}"
    raise SvmError(f"the data has no row {row}", "--row", cure)
