"""The data behind a model, in a few figures."""

import numpy as np
import pandas as pd

from svmcli.explain.dependence import spelled
from svmcli.explain.evidence import Evidence
from svmcli.steps import Columns
from svmcli.steps.columns import CATEGORY, DATE
from svmcli.workflow.fitted.model import Model

MAX_DESCRIBED = 100


def column_profile(evidence: Evidence) -> pd.DataFrame:
    """column and kind for every predictor; missing, distinct and values for the first ones."""
    data = evidence.shown.columns
    names = list(data.kinds)
    table = pd.DataFrame({"column": names, "kind": list(data.kinds.values())})
    short = not evidence.model.recipe.strings
    return table.join(pd.DataFrame([_described(data, n, short) for n in names[:MAX_DESCRIBED]]))


def _described(data: Columns, name: str, short: bool) -> dict[str, object]:
    values = data.values([name])[0]
    known = values[~np.isnan(values)]
    distinct, counts = np.unique(known, return_counts=True)
    words = ""
    if len(known) and data.kinds[name] == CATEGORY and short:
        words = f"mostly {(spelled(data, name, distinct[[counts.argmax()]]) or [''])[0]}"
    elif len(known) and name not in data.categories:
        points = np.quantile(known, [0, 0.5, 1], method="nearest")
        dates = spelled(data, name, points) if data.kinds[name] == DATE else None
        words = "{0} to {2}, median {1}".format(*dates or (f"{x:.6g}" for x in points))
    return {"missing": len(values) - len(known), "distinct": len(distinct), "values": words}


def class_sizes(model: Model) -> pd.DataFrame:
    sizes = np.asarray(model.record.prior)
    return pd.DataFrame({"class": model.target.labels, "rows": sizes, "share": sizes / sizes.sum()})
