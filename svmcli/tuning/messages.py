"""What a search says about itself on standard error."""

from collections.abc import Sequence

import numpy as np

from svmcli.runtime.log import counted, log_info
from svmcli.training.results import CVResult
from svmcli.training.validation import CrossValidator


def announce_search(validator: CrossValidator, strategy: str, results: Sequence[CVResult]) -> None:
    """Say how many candidates were tried, how many cannot win, and which metrics have gaps."""
    candidates = counted(len(results), "candidate")
    if validator.control.expired():
        candidates += " that finished within --time-limit"
    folds = "one split" if validator.folds.is_one_split else counted(len(validator.folds), "fold")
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
