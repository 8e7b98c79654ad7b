"""Name the columns whose distribution has moved since training, and gate on that."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from svmcli.drift.comparison import DRIFT_FIGURES, drift_table, judge_drift, profile_of, split_rules
from svmcli.errors import SvmError, suggestion
from svmcli.explain.evidence import Evidence
from svmcli.runtime.log import counted
from svmcli.settings.scoring import RequirementError


def drift(evidence: Evidence, require: str | Sequence[str] = ()) -> pd.DataFrame:
    """Return `feature`, `drift`, `drifted` and `outside`, the most moved column first.

    A rule such as "drift<0.2" that fails raises `RequirementError`, which has the `table`.
    The table's `attrs` hold the `limit` from which a column has drifted, and the `rows` in words.
    """
    model = evidence.model
    rules, others = split_rules(require)
    if others:
        what = f"the drift table has no figure {others[0].name}"
        raise SvmError(what, "--require", suggestion(others[0].name, DRIFT_FIGURES))
    if evidence.data is None:
        raise SvmError("drift is measured on new rows", cure="give DATA")
    if not len(evidence.data):
        raise SvmError("there are no rows", evidence.data.source)
    profile = profile_of(model, "drift")
    rows = evidence.data
    if evidence.rows is not None:
        rows = rows.take(np.isin(rows.rows, evidence.test_sample.rows))
    table = drift_table(model, profile, rows, evidence.control)
    table.attrs["rows"] = counted(len(rows))
    failures = judge_drift(table, len(rows), rules)
    if failures:
        error = RequirementError("; ".join(failures), evidence.data.source)
        error.table = table
        raise error
    return table
