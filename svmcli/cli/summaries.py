"""What `fit` and `tune` print about the model that they made."""

import shlex
from collections.abc import Mapping
from typing import Any

import pandas as pd
from typer import Exit

from svmcli.cli import console
from svmcli.cli.layout import cell_text, table_text
from svmcli.cli.output import Output
from svmcli.metrics import METRICS
from svmcli.model.summary import is_chosen, tuning_columns
from svmcli.runtime.log import log_info
from svmcli.workflow.model import Model

NOT_CONVERGED = 4
SHOWN_CANDIDATES = 5
# The prefixes of a summary's scores, from the least to the most trustworthy.
_SOURCES = {"cv": "cross-validated", "nested": "nested", "holdout": "holdout"}


def _scores(summary: Mapping[str, Any]) -> dict[str, str]:
    """Return each score of a summary in words, with its standard error and its baseline."""
    scores = {}
    for key, value in summary.items():
        source, _, metric = key.partition("_")
        if source not in _SOURCES or metric not in METRICS:
            continue
        text = cell_text(value) or "undefined"
        if error := cell_text(summary.get(f"{key}_se"), 2):
            text += f" ± {error}"
        if baseline := cell_text(summary.get(f"{key}_baseline")):
            text += f", baseline {baseline}"
        uncorrected = cell_text(summary.get(f"{key}_uncorrected", value))
        if uncorrected != cell_text(value):
            text += f" (corrected from the optimistic {uncorrected})"
        scores[key] = text
    return scores


def show_summary(output: Output, summary: Mapping[str, Any]) -> None:
    """Write a model's summary. On a terminal, its scores come first and its command last."""
    if output.width is None:
        output.summary(summary)
        return
    scores = _scores(summary)
    merged = {key + end for key in scores for end in ("", "_se", "_baseline", "_uncorrected")}
    first = sorted(scores, key=lambda key: -list(_SOURCES).index(key.partition("_")[0]))
    entries = {key: scores[key] for key in first}
    for key in sorted(summary, key=lambda key: key != "training_error"):
        if key not in merged and key != "command":
            entries[key] = cell_text(summary[key])
    table = pd.DataFrame({"name": list(entries), "value": list(entries.values())})
    output.text(table_text(table, output.width) + _folded(summary.get("command", ""), output.width))


def _folded(command: str, width: int) -> str:
    """Return a command in lines that fit the width, and that a shell reads as one."""
    lines = [""]
    for word in map(cell_text, map(shlex.quote, shlex.split(command))):
        if lines[-1].strip() and len(lines[-1]) + len(word) + 2 > width:
            lines.append("  ")
        lines[-1] += f"{word} "
    return "\n" + "\\\n".join(lines).rstrip() + "\n" if command else ""


def show_candidates(output: Output, table: pd.DataFrame) -> None:
    """Write a tuning table. A terminal gets the best and the chosen rows, and what varies there."""
    _, (metric, *_) = tuning_columns(table)
    if output.width is None:
        output.table(table, metric)
        return
    best = table[(table["rank"] <= SHOWN_CANDIDATES) | is_chosen(table)]
    always = {"rank", f"{metric}_se", f"train_{metric}", "note", *METRICS}
    shown = [
        name
        for name, values in best.items()
        if values.notna().any()
        and (name in always or (values.nunique(dropna=False) > 1 and not name.endswith("_se")))
    ]
    short = best[shown].rename(columns={f"{metric}_se": "se"})
    others = [name for name in shown if name in METRICS and name != metric]
    for optional in (f"train_{metric}", "se", *reversed(others)):
        if "\n\n" in table_text(short, output.width):  # it takes a second block of columns
            short = short.drop(columns=optional, errors="ignore")
    output.table(short)
    if len(best) < len(table):
        log_info(f"and {len(table) - len(best)} more (svm inspect --show tuning lists all)")


def announce_winner(model: Model) -> None:
    """Name the candidates that a search chose, and give their scores."""
    table = model.tuning()
    chosen = table[is_chosen(table)]
    settings, _ = tuning_columns(table)
    if len(chosen) > 1:
        log_info(f"winner: the average of ranks {cell_text(chosen['rank'].tolist())}")
    elif settings:
        (winner,) = chosen[settings].to_dict("records")
        words = [f"{name} {cell_text(value)}" for name, value in winner.items() if pd.notna(value)]
        log_info(f"winner: {', '.join(words)}")
    for key, text in _scores(model.summary()).items():
        source, _, metric = key.partition("_")
        log_info(f"{_SOURCES[source]} {metric}: {text}")


def announce_file(model: Model) -> None:
    """Name the file that was written, and end with status 4 unless its model converged."""
    log_info(f"wrote {model.path}")
    if not model.converged:
        console.error(
            f"{model.path} was written, but training was cut short or did not converge; "
            "allow more time, lower --cost, or scale the predictors"
        )
        raise Exit(NOT_CONVERGED)
