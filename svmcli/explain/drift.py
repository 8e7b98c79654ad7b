"""Name the columns whose distribution has moved since training, and gate on that."""

from collections.abc import Sequence

import pandas as pd

from svmcli.errors import SvmError, listed, suggestion
from svmcli.explain.evidence import Evidence
from svmcli.metrics import read_rule
from svmcli.workflow.fitted.drift import drift_table, profile_of
from svmcli.workflow.notes import counted, log_info
from svmcli.workflow.settings.scoring import RequirementError

# The figures that a rule may name, and how each comes from the column of that name.
_GATES = {"drift": "max", "drifted": "sum", "outside": "max"}


def drift(evidence: Evidence, require: str | Sequence[str] = ()) -> pd.DataFrame:
    """Return `feature`, `drift`, `drifted` and `outside`, the most moved column first.

    A rule such as "drift<0.2" that fails raises `RequirementError`, which has the `table`.
    The table's `attrs` hold the `limit` from which a column has drifted, and the `rows` in words.
    """
    model = evidence.model
    texts = [require] if isinstance(require, str) else require
    rules = [read_rule(part) for text in texts for part in text.split(",")]
    for rule in rules:
        if rule.name not in _GATES:
            what = f"the drift table has no figure {rule.name}"
            raise SvmError(what, "--require", suggestion(rule.name, _GATES))
    if evidence.data is None:
        raise SvmError("drift is measured on new rows", cure="give DATA")
    if not len(evidence.data):
        raise SvmError("there are no rows", evidence.data.source)
    profile = profile_of(model, "drift")
    rows = evidence.data if evidence.rows is None else evidence.test_sample.columns
    table = drift_table(model, profile, rows, evidence.control)
    table.attrs["rows"] = counted(len(rows))
    moved = listed(table["feature"][table["drifted"]]) or "no column"
    log_info(f"drifted by more than {table.attrs['limit']:.2g}, in {counted(len(rows))}: {moved}")
    figures = table.agg(_GATES)
    failures = list(filter(None, (rule.failure(float(figures[rule.name])) for rule in rules)))
    if failures:
        error = RequirementError("; ".join(failures), evidence.data.source)
        error.table = table
        raise error
    return table
