"""Describe a model in a few named values, with the command that makes it again."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

import pandas as pd

from svmcli.dataset.targets import Target
from svmcli.errors import SvmError
from svmcli.files.writing import printable
from svmcli.model.frames import restore_frame
from svmcli.model.parts import FittedModel, Member
from svmcli.settings.declared import SETTINGS, option_name
from svmcli.settings.values import CLASS_WEIGHT, TEXTS
from svmcli.svm.local.model import LocalSVM
from svmcli.values import FLAG

# A notebook or a report shows this many items of a list, such as the intercepts of class pairs.
MAX_LISTED = 30
# The summary's `type` for each formulation, as e1071 names them.
_TYPE_NAMES = {
    "c_svc": "C-classification",
    "nu_svc": "nu-classification",
    "ls_svc": "least-squares-classification",
    "epsilon_svr": "epsilon-regression",
    "nu_svr": "nu-regression",
    "ls_svr": "least-squares-regression",
    "quantile_svr": "quantile-regression",
    "one_class": "one-class",
}


def summarize(model: FittedModel) -> dict[str, Any]:
    """Return the summary that `svm inspect` prints, without the entries that do not apply.

    An entry that describes one SVM is a list, with an item for each, if there are several members.
    """
    target = model.target
    postprocessor = model.postprocessor
    figures = dict(model.metadata.figures)
    classifies = target.task == "classification"
    several = len(model.members) > 1
    summary = {
        "task": target.task,
        "target": target.name,
        "rows": figures.pop("rows"),
        "members": len(model.members) if several else None,
        "member_weight": [member.weight for member in model.members] if several else None,
        **_merged([_member_settings(member) for member in model.members]),
        "classes": list(target.labels) if classifies else None,
        "positive": None if target.positive is None else target.labels[target.positive],
        "class_weight": postprocessor.class_weight and list(postprocessor.class_weight),
        "probability": model.calibrated if classifies else None,
        "threshold": postprocessor.threshold,
        "intervals": postprocessor.conformal is not None if target.task == "regression" else None,
        "n_support": model.n_support,
        "rows_held": sum(member.svm.rows_held for member in model.members),
        **({} if several else _solution(model.members[0], target)),
        **figures,
        "command": command_line(model.metadata.config),
    }
    return {name: value for name, value in summary.items() if value is not None or name == "target"}


def _merged(entries: list[dict[str, Any]]) -> dict[str, Any]:
    """Turn the members' entries into one list for each name that any of them has a value for."""
    if len(entries) == 1:
        return entries[0]
    names = [name for each in entries for name, value in each.items() if value is not None]
    return {name: [each.get(name) for each in entries] for name in names}


def _member_settings(member: Member) -> dict[str, Any]:
    params = member.svm.params
    formulation = member.svm.formulation
    transform = member.scaling.transform
    return {
        "features": len(member.recipe.features),
        "kernel": params.kernel.name,
        **params.kernel.settings,
        "type": _TYPE_NAMES.get(formulation.name, formulation.name),
        **{name: getattr(params, name) for name in formulation.parameters},
        "target_transform": None if transform == "none" else transform,
        "approximate": None if params.rank is None else len(member.svm.support),
    } | ({"type": "local", "approximate": None} if isinstance(member.svm, LocalSVM) else {})


def _solution(member: Member, target: Target) -> dict[str, Any]:
    svm = member.svm
    if isinstance(svm, LocalSVM):
        return {}
    by_class = target.task == "classification" and len(svm.counts) == len(target.labels)
    return {
        "n_support_by_class": svm.counts.tolist() if by_class else None,
        "intercept": (target.sign * svm.intercept).squeeze().tolist(),
        "objective": svm.objective.squeeze().tolist(),
    }


def summary_text(model: FittedModel) -> str:
    """Return the summary as aligned lines, as Python's prompt shows a model."""
    entries = summarize(model)
    width = max(map(len, entries))
    lines = [f"  {name:<{width}}  {short_text(value)}" for name, value in entries.items()]
    return "\n".join(["svmcli model", *lines])


def summary_html(model: FittedModel) -> str:
    """Return the summary as an HTML table, as a notebook shows a model."""
    from html import escape

    rows = "".join(
        f'<tr><th style="text-align:left">{escape(name)}</th>'
        f'<td style="text-align:left">{escape(short_text(value))}</td></tr>'
        for name, value in summarize(model).items()
    )
    # The classes keep MathJax from reading the text between two dollar signs as a formula.
    caption = "<caption>svmcli model</caption>"
    return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'


def short_text(value: Any) -> str:
    """Return a value for a reader: a number with four digits, and a long list cut short."""
    if isinstance(value, list):
        rest = f" and {len(value) - MAX_LISTED} more" if len(value) > MAX_LISTED else ""
        return ", ".join(map(short_text, value[:MAX_LISTED])) + rest
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return printable(str(value))


def command_line(config: Mapping[str, Any]) -> str:
    """Return `svm fit` with these settings, quoted for a shell."""
    data = config.get("data", "DATA")
    if data.startswith("-") and data != "-":
        data = f"./{data}"
    settings = {name: value for name, value in config.items() if name != "data"}
    return shlex.join(["svm", "fit", data, *option_words(settings)])


def option_words(settings: Mapping[str, Any]) -> list[str]:
    """Return settings, as a config holds them, as the words of a command line."""
    words = []
    for name, value in settings.items():
        if SETTINGS[name].kind is FLAG:
            words.append(option_name(name if value else f"no_{name}"))
        else:
            words += [option_name(name), _option_value(name, value)]
    return words


def _option_value(name: str, value: Any) -> str:
    is_split_at_commas = SETTINGS[name].kind in (CLASS_WEIGHT, TEXTS) and not isinstance(value, str)
    if is_split_at_commas and any("," in item or '"' in item for item in value):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        return ",".join(f"{key}={item}" for key, item in value.items())
    if not isinstance(value, list):
        return str(value)
    if name == "recipe" or any(isinstance(item, dict) for item in value):
        return json.dumps(value, ensure_ascii=False)
    return ",".join(map(str, value))


def tuning_table(model: FittedModel) -> pd.DataFrame:
    """Return the table of the search that chose a model, best candidate first."""
    if model.metadata.tuning is None:
        raise SvmError("the model has no tuning table", cure="make it with svm tune")
    return restore_frame(model.metadata.tuning)


def tuning_columns(table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Return the settings of a tuning table, and its metrics with the ranking one first."""
    metrics = [name for name in table if f"{name}_se" in table]
    return table.columns[1 : table.columns.get_loc(metrics[0])].tolist(), metrics


def is_chosen(table: pd.DataFrame) -> pd.Series:
    """Return which rows of a tuning table make up the model."""
    if "chosen" in table:
        return table["chosen"].astype(bool)
    return pd.Series(table.index == table["rank"].idxmin(), table.index)
