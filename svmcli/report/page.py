"""Describe a model in one HTML page that needs no other file and no network."""

import shlex
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from svmcli import __version__
from svmcli.dataset.targets import Target
from svmcli.drift.profile import why_no_profile
from svmcli.errors import SvmError
from svmcli.explain import Evidence, drift, weights
from svmcli.explain.data_summary import MAX_DESCRIBED_COLUMNS, class_sizes, column_summary
from svmcli.explain.importance import leading_importance
from svmcli.explain.recipes import column_weights, has_column_weights
from svmcli.explain.weights import INTERCEPT, MARGIN, has_words, linear_members
from svmcli.files.writing import printable
from svmcli.metrics import METRICS
from svmcli.model.parts import FittedModel
from svmcli.model.summary import short_text, summarize, tuning_table
from svmcli.report.kinds import KINDS
from svmcli.steps import Recipe

# A page is for reading, so long tables and lists are cut short. `svm inspect` gives them whole.
MAX_TABLE_ROWS = 40
# With more classes, the weights are left out and the confusion matrix takes the whole width.
_FEW_CLASSES = 10
_BY_CLASS = ["class", "n", "precision", "recall", "specificity", "f1", "roc_auc", "pr_auc"]
_SECTIONS = {
    "scores": ("confusion", "roc", "pr", "gains", "calibration", "observed", "residuals"),
    "effects": ("importance", "contributions", "dependence", "boundary", "fit"),
    "drift": ("drift",),
    "tuning": ("tuning",),
}


@dataclass(frozen=True)
class _TextTable:
    """A table's first rows as text. `numeric` columns are set to the right."""

    names: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    more: int


def report_html(evidence: Evidence, path: str = "model.svm", arguments: Sequence[str] = ()) -> str:
    """Return the page of `svm report PATH ARGUMENTS`.

    `path` and `arguments` only fill its title and the commands in its last section.
    """
    from jinja2 import Environment, StrictUndefined

    model = evidence.model
    tuned = evidence.model.metadata.tuning is not None
    summary = summarize(model)
    omitted = list[str]()
    commands = [
        f"{summary.pop('command')} -o {shlex.quote(path)}",
        shlex.join(["svm", "report", path, *arguments, "-o", "report.html"]),
    ]
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    jinja.filters |= {"cell": short_text, "percent": _percent}
    return jinja.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        title=printable(Path(path).name),
        version=__version__,
        commands=map(printable, commands),
        summary={name: short_text(value) for name, value in summary.items() if value is not None},
        n_members=len(model.members),
        n_inputs=len(model.inputs),
        converged=model.converged,
        **_scores(evidence),
        **_data(evidence),
        leading=_leading_columns(evidence),
        weights=_text_table(_weights(model), 20),
        column_weights=_text_table(column_weights(model) if has_column_weights(model) else None),
        drifted=_text_table(_drift(evidence)),
        tuning=_text_table(tuning_table(model) if tuned else None, 10),
        plots={key: list(_plots(evidence, kinds, omitted)) for key, kinds in _SECTIONS.items()},
        omitted=omitted,
    )


def _scores(evidence: Evidence) -> dict[str, Any]:
    model = evidence.model
    assessment = evidence.assessment
    scores = assessment.table("metrics").drop(columns=["rows", "n"])
    scores["meaning"] = [METRICS[name].summary for name in scores["metric"]]
    leading = scores[scores["metric"] == evidence.own_metric.name]
    classes = assessment.table("classes") if model.target.scored_as == "classification" else None
    flattering = assessment.selection.name == "train" or assessment.selection.flattering
    is_stored_holdout = evidence.data is None and not flattering
    return {
        "rows": evidence.scored_rows,
        "baseline": _baseline_words(model.target),
        "flattering": flattering,
        "refitted": is_stored_holdout and "refit_all" in model.metadata.config,
        "score": leading.iloc[0].map(short_text).to_dict(),
        "estimates": scores.set_index("metric")["estimate"].dropna().to_dict(),
        "baselines": scores.set_index("metric").get("baseline", pd.Series()).dropna().to_dict(),
        "scores": _text_table(scores),
        "classes": _text_table(None if classes is None else classes.filter(_BY_CLASS)),
    }


def _leading_columns(evidence: Evidence) -> list[str]:
    """Return up to three columns whose importance is clearly above 0."""
    try:
        table = leading_importance(evidence)
    except SvmError:  # The section with the plot gives the reason.
        return []
    return [*map(printable, table["feature"][table["importance"] > 2 * table["std_err"]][:3])]


def _baseline_words(target: Target) -> str:
    """Return what the baseline always predicts, or "" if there is no baseline."""
    if target.scored_as == "regression":
        return "the mean" if target.quantile is None else f"the {target.quantile:g} quantile"
    if target.scored_as == "novelty":
        return ""
    return "the commonest class" if target.error_cost is None else "the class that costs less"


def _data(evidence: Evidence) -> dict[str, Any]:
    model = evidence.model
    recipes = dict.fromkeys(member.recipe for member in model.members)
    return {
        "source": short_text(model.metadata.config.get("data")),
        "profiled": str(evidence.sample),
        "columns": _text_table(column_summary(evidence), MAX_DESCRIBED_COLUMNS),
        "sizes": _text_table(class_sizes(model) if model.target.task == "classification" else None),
        "recipes": [_recipe(model, recipe) for recipe in recipes],
    }


def _recipe(model: FittedModel, recipe: Recipe) -> dict[str, Any]:
    """Describe one recipe, with the numbers of the members that use it."""
    members = enumerate(model.members, 1)
    return {
        "members": short_text([number for number, member in members if member.recipe is recipe]),
        "features": len(recipe.features),
        "steps": [(step.name, step.summary(), short_text(step.columns)) for step in recipe.steps],
        "learned": _text_table(recipe.tidy(), 4 * MAX_DESCRIBED_COLUMNS),
    }


def _plots(
    evidence: Evidence, names: tuple[str, ...], omitted: list[str]
) -> Iterator[dict[str, Any]]:
    """Yield the plots that apply, and add those that cannot be drawn to `omitted`.

    Each is an image of its own, so that nothing in it can act on the page.
    """
    from svmcli.report.images import image_bytes  # It loads matplotlib.

    model = evidence.model
    many = len(model.target.labels) > _FEW_CLASSES
    absent = {
        "tuning": model.metadata.tuning is None,
        "calibration": not model.calibrated,
        "drift": not _has_new_rows(evidence),
    }
    for name in names:
        kind = KINDS[name]
        if not kind.suits(model.target) or absent.get(name):
            continue
        try:
            chart = kind.make(evidence)
        except SvmError as error:
            omitted.append(f"{name}: {printable(error.what)}")
            continue
        yield {
            "image": b64encode(image_bytes(chart, "svg")).decode(),
            "title": f"{chart.title}: {chart.subtitle}",
            "caption": kind.caption,
            "wide": name not in _SECTIONS["scores"] or (name == "confusion" and many),
        }


def _has_new_rows(evidence: Evidence) -> bool:
    """Return whether there is data with rows that the model was not trained on."""
    return evidence.data is not None and evidence.assessment.selection.name != "train"


def _drift(evidence: Evidence) -> pd.DataFrame | None:
    """Return the lines of the columns that have drifted."""
    if not _has_new_rows(evidence) or why_no_profile(evidence.model):
        return None
    table = drift(evidence)
    return table[table["drifted"]].drop(columns="drifted")


def _weights(model: FittedModel) -> pd.DataFrame | None:
    """Return a linear model's weights, the largest first."""
    linear = linear_members(model).values()
    if not linear or len(model.target.labels) > _FEW_CLASSES:
        return None
    table = weights(model)
    if any(map(has_words, linear)):
        table = table.drop(columns="weight_original")
    table = table[~table["feature"].isin([INTERCEPT, MARGIN])]
    return table.sort_values("weight", key=abs, ascending=False, kind="stable")


def _text_table(table: pd.DataFrame | None, most: int = MAX_TABLE_ROWS) -> _TextTable | None:
    if table is None or table.empty:
        return None
    top = table.head(most).dropna(axis=1, how="all")
    return _TextTable(
        [printable(str(name)) for name in top],
        [dtype.kind in "fiu" for dtype in top.dtypes],
        [[short_text(value) for value in row] for row in top.astype(object).to_numpy()],
        len(table) - len(top),
    )


def _percent(share: float) -> str:
    """Return a share in whole percent, or with more digits if it is close to all or none."""
    return f"{share:.0%}" if 0.01 <= share <= 0.99 else f"{100 * share:.4g}%"
