"""What a search says about itself on standard error."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from svmcli.runtime.log import counted, log_info
from svmcli.training.validation import CrossValidator, CVResult


def announce_search(validator: CrossValidator, strategy: str, results: Sequence[CVResult]) -> None:
    """Say how many candidates were tried, how many cannot win, and which metrics have gaps."""
    candidates = counted(len(results), "candidate")
    if validator.control.expired():
        candidates += " that finished within --time-limit"
    folds = counted(len(validator.folds), "fold")
    log_info(f"search: {strategy}, {candidates}, {folds} (--search, --cv)")
    converged = [result for result in results if result.converged]
    if len(converged) < len(results):
        others = counted(len(results) - len(converged), "candidate")
        log_info(f"failed or did not converge, and so cannot win: {others}")
    n_undefined = np.zeros(len(validator.metrics), int)
    for result in converged:
        n_undefined += np.isnan(result.mean if validator.pooled else result.scores.sum(axis=0))
    where = "" if validator.pooled else " in some folds or all"
    for metric, count in zip(validator.metrics, n_undefined.tolist(), strict=True):
        if count:
            whose = counted(count, "candidate")
            log_info(f"{metric.name} is undefined for {whose}{where}: {metric.undefined}")


def announce_winner(
    validator: CrossValidator,
    results: Sequence[CVResult],
    members: Sequence[CVResult],
    frame: pd.DataFrame,
    figures: Mapping[str, Any],
) -> None:
    """Name the winner by its row of `frame`, with its corrected score and the baseline."""
    name = validator.metrics[0].name
    rows = [results.index(member) for member in members]
    if len(rows) > 1:
        winner = "winner: the average of ranks " + ", ".join(str(row + 1) for row in sorted(rows))
    else:
        cells = {column: frame[column][rows[0]] for column in frame.columns[1:]}
        settings = ", ".join(
            _setting(column, value) for column, value in cells.items() if not pd.isna(value)
        )
        winner = f"winner: {settings}" if cells else "one candidate"
    log_info(winner)
    score = _described(figures, f"cv_{name}")
    uncorrected = figures.get(f"cv_{name}_uncorrected")
    if uncorrected is not None and _rounded(uncorrected) != _rounded(figures[f"cv_{name}"]):
        score += f"; corrected for the optimistic choice of a winner, from {_rounded(uncorrected)}"
    log_info(f"cross-validated {name}: {score}")


def _setting(name: str, value: Any) -> str:
    """Return a setting and its value as the table writes them."""
    if isinstance(value, bool | np.bool_):
        return f"{name} {str(value).lower()}"
    return f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"


def announce_figures(validator: CrossValidator, figures: Mapping[str, Any]) -> None:
    """Give the scores on rows that had no say in the choice."""
    for source in ("nested", "holdout"):
        for metric in validator.metrics:
            key = f"{source}_{metric.name}"
            if not pd.isna(figures.get(key)):
                log_info(f"{source} {metric.name}: {_described(figures, key)}")


def _described(figures: Mapping[str, Any], key: str) -> str:
    """Return a figure with its standard error and its baseline, where it has them."""
    text = _rounded(figures[key])
    if not pd.isna(figures.get(f"{key}_se")):
        text += f", standard error {_rounded(figures[f'{key}_se'], 2)}"
    if not pd.isna(figures.get(f"{key}_baseline")):
        text += f", baseline {_rounded(figures[f'{key}_baseline'])}"
    return text


def _rounded(value: float, digits: int = 4) -> str:
    """Return a number to so many significant digits, with an exponent only if it is extreme."""
    return f"{float(f'{value:.{digits}g}'):.12g}"
