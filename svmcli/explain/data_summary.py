"""Describe the columns and the classes of a model's data in a few figures."""

import numpy as np
import pandas as pd

from svmcli.explain.evidence import Evidence
from svmcli.model.parts import FittedModel
from svmcli.steps import Columns
from svmcli.steps.engine.columns import CATEGORY, DATE

# Nobody reads more lines than this in a report.
MAX_DESCRIBED_COLUMNS = 100
_SECONDS_PER_DAY = 86_400


def column_summary(evidence: Evidence) -> pd.DataFrame:
    """Return each `column` and its `kind`; for the first, `missing`, `distinct` and `values`."""
    data = evidence.sample.columns
    names = list(data.kinds)
    table = pd.DataFrame({"column": names, "kind": list(data.kinds.values())})
    show_levels = not evidence.model.recipe.strings
    figures = [_describe(data, name, show_levels) for name in names[:MAX_DESCRIBED_COLUMNS]]
    return table.join(pd.DataFrame(figures))


def _describe(data: Columns, name: str, show_levels: bool) -> dict[str, object]:
    (values,) = data.values([name])
    known = values[~np.isnan(values)]
    distinct, counts = np.unique(known, return_counts=True)
    words = ""
    if len(known) and data.kinds[name] == CATEGORY and show_levels:
        words = f"mostly {data.categories[name].levels.texts[int(distinct[counts.argmax()])]}"
    elif len(known) and name not in data.categories:
        points = np.quantile(known, [0, 0.5, 1], method="nearest")
        least, median, most = as_texts(data, name, points) or [f"{x:.6g}" for x in points]
        words = f"{least} to {most}, median {median}"
    return {"missing": len(values) - len(known), "distinct": len(distinct), "values": words}


def class_sizes(model: FittedModel) -> pd.DataFrame:
    """Return each `class` with its number of training `rows` and their `share`."""
    sizes = np.asarray(model.metadata.prior)
    return pd.DataFrame({"class": model.target.labels, "rows": sizes, "share": sizes / sizes.sum()})


def as_texts(data: Columns, name: str, coded: np.ndarray) -> list[str] | None:
    """Return coded categories, dates or clock times as text, and None for a column of numbers."""
    if name in data.categories:
        return [data.categories[name].levels.texts[int(code)] for code in coded]
    if data.kinds[name] != DATE:
        return None
    return time_texts(coded, is_clock(data, name))


def time_texts(seconds: np.ndarray, is_time_of_day: bool) -> list[str]:
    """Return times as ISO texts, without the parts that are 0 at their end."""
    texts = np.datetime_as_string(seconds.astype("datetime64[s]")).tolist()
    if is_time_of_day:
        return [text.partition("T")[2].removesuffix(":00") for text in texts]
    return [text.removesuffix("T00:00:00") for text in texts]


def is_clock(data: Columns, name: str) -> bool:
    """Return whether a date column holds times of day, which are dated 1 January 1970."""
    seconds = np.nan_to_num(data.values([name]))
    return bool(seconds.min() >= 0 and 0 < seconds.max() < _SECONDS_PER_DAY)


def value_text(data: Columns, name: str, coded: float) -> str:
    """Return one coded value of a column as a short text."""
    if np.isnan(coded):
        return "missing"
    texts = as_texts(data, name, np.array([coded]))
    return texts[0] if texts else f"{coded:.5g}"
