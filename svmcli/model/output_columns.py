"""A model's output as the columns of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from svmcli.dataset.targets import Target
from svmcli.model.postprocessing import ModelOutput
from svmcli.svm import class_pairs


def as_labels(labels: Sequence[str], codes: np.ndarray) -> Any:
    """Return the text of each class code, and a missing value for -1."""
    return pd.array(list(labels), "str").take(codes, allow_fill=True)


def output_columns(
    target: Target, output: ModelOutput, proba: bool, decision: bool, typed: bool = False
) -> dict[str, Any]:
    """Return `prediction`, and the probabilities and decision values if wanted and present.

    typed: give labels in the type that they had in a DataFrame, and not as text.
    """
    if target.task == "regression":
        return {"prediction": output.predicted}
    labels = target.labels
    codes = np.where(output.usable, output.predicted, -1)
    columns = {
        "prediction": target.typed_labels(codes) if typed else target.text_labels.array(codes)
    }
    if proba and output.probabilities is not None:
        columns |= zip((f"prob_{label}" for label in labels), output.probabilities.T, strict=True)
    if not decision or output.decision is None:
        return columns
    if len(labels) == 2:
        return columns | {"decision": target.sign * output.decision[:, 0]}
    names = (f"decision_{labels[a]}/{labels[b]}" for a, b in class_pairs(len(labels)))
    return columns | dict(zip(names, output.decision.T, strict=True))
