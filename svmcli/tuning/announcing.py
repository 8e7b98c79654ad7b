"""What a search says of itself on standard error."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from svmcli.tuning.engine import CrossValidator, Result
from svmcli.workflow.notes import counted, log_info


def announce_search(engine: CrossValidator, strategy: str, order: Sequence[Result]) -> None:
    cut = " that finished within --time-limit" if engine.control.expired() else ""
    folds = counted(len(engine.folds), "fold")
    log_info(
        f"search: {strategy}, {counted(len(order), 'candidate')}{cut}, {folds} (--search, --cv)"
    )
    sound = [result for result in order if result.converged]
    if unsound := len(order) - len(sound):
        log_info(f"failed or did not converge, and so cannot win: {counted(unsound, 'candidate')}")
    pooled = engine.settings.cv == "loo"
    gaps = [np.isnan(each.mean if pooled else each.scores.sum(axis=0)) for each in sound]
    for metric, count in zip(engine.metrics, np.sum(gaps, axis=0) if gaps else (), strict=False):
        if count:
            whose = counted(count, "candidate") + ("" if pooled else " in some folds or all")
            log_info(f"{metric.name} is undefined for {whose}: {metric.undefined}")


def announce_winner(engine: CrossValidator, winner: Result, values: Mapping[str, Any]) -> None:
    """values: its settings that vary, of which there are none if it had no rival."""
    score = f"{engine.metrics[0].name} {winner.mean[0]:.4g}"
    chosen = ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in values.items()
        if not pd.isna(value)
    )
    caveat = "is optimistic, since it chose the winner (--holdout, --nested)"
    log_info(f"winner: {chosen}; its {score} {caveat}" if values else f"one candidate: {score}")


def announce_figures(engine: CrossValidator, figures: Mapping[str, Any]) -> None:
    """The scores on rows that had no say in the choice."""
    for source in ("nested", "holdout"):
        for name in (f"{source}_{metric.name}" for metric in engine.metrics):
            if not pd.isna(value := figures.get(name)):
                se = figures.get(f"{name}_se")
                error = "" if pd.isna(se) else f", standard error {se:.2g}"
                log_info(f"{name.replace('_', ' ', 1)}: {value:.4g}{error}")
