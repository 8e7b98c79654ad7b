"""Judge requirements on drift, such as `drifted<1`, for `svm evaluate` and `svm inspect`."""

from collections.abc import Sequence

import pandas as pd

from svmcli.errors import listed
from svmcli.metrics import read_rule
from svmcli.metrics.requirements import Rule
from svmcli.runtime.log import counted, log_info
from svmcli.values import read_names

# The figures that a rule may name, and how each comes from the drift table's column of that name.
DRIFT_FIGURES = {"drift": "max", "drifted": "sum", "outside": "max"}


def split_rules(require: str | Sequence[str] | None) -> tuple[list[Rule], list[Rule]]:
    """Read requirements, and return those on drift and the others."""
    texts = read_names(require) if require else ()
    rules = [read_rule(text) for text in texts]
    on_drift = [rule for rule in rules if rule.name in DRIFT_FIGURES]
    return on_drift, [rule for rule in rules if rule.name not in DRIFT_FIGURES]


def judge_drift(table: pd.DataFrame, n_rows: int, rules: Sequence[Rule]) -> list[str]:
    """Name the drifted columns of a `drift_table` in a note, and return why each rule fails."""
    moved = listed(table["feature"][table["drifted"]])
    verdict = f"drifted: {moved}" if moved else "no column has drifted"
    log_info(f"{verdict} (in {counted(n_rows)}, the limit is {table.attrs['limit']:.2g})")
    figures = table.agg(DRIFT_FIGURES)
    failures = (rule.failure(float(figures[rule.name])) for rule in rules)
    return [failure for failure in failures if failure]
