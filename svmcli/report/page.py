"""A model as one HTML page that needs no other file and no network."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import pandas as pd

from svmcli import __version__
from svmcli.errors import SvmError
from svmcli.explain import Evidence, weights
from svmcli.explain.profile import class_sizes, column_profile
from svmcli.explain.weights import has_words
from svmcli.files.writing import printable
from svmcli.metrics import METRICS
from svmcli.report.figures import image_bytes
from svmcli.report.kinds import KINDS
from svmcli.steps import STEPS
from svmcli.workflow.model import Model

MOST_TABLE_ROWS = 40
_MOST_LISTED = 30
_SECTIONS = {
    "scores": ("confusion", "roc", "pr", "calibration", "observed", "residuals"),
    "effects": ("importance", "dependence", "boundary", "fit"),
    "tuning": ("tuning",),
}


@dataclass(frozen=True)
class _Grid:
    """A table's first rows as text. `numeric` columns are set to the right."""

    names: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    more: int


def report_html(evidence: Evidence, title: str | None = None, command: str | None = None) -> str:
    """The page of `svm report`. `command` is the one that wrote it, shown after the model's."""
    from jinja2 import Environment, StrictUndefined

    model, assessment = evidence.model, evidence.assessment
    summary, scores = model.summary(), assessment.table("metrics").drop(columns=["rows", "n"])
    scores["meaning"] = [METRICS[name].summary for name in scores["metric"]]
    classifies, tuned = model.target.task == "classification", model.record.tuning is not None
    classes = assessment.table("classes") if classifies else None
    flattering = assessment.selection.name == "train" or assessment.selection.flattering
    omitted: list[str] = []
    template = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True
    ).from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        title=printable(title or "Model report"),
        version=__version__,
        commands=[summary.pop("command"), *filter(None, [command])],
        summary={name: _cell(value) for name, value in summary.items() if value is not None},
        converged=model.converged,
        refitted=evidence.table is None and "refit_all" in model.record.config and not flattering,
        source=_cell(model.record.config.get("data")),
        rows=evidence.scored_rows,
        flattering=flattering,
        headline=scores.set_index("metric").map(_cell).head(1).to_dict("index"),
        scores=_grid(scores),
        classes=_grid(classes),
        sizes=_grid(class_sizes(model) if classifies else None),
        columns=_grid(column_profile(evidence)),
        profiled=str(evidence.shown),
        steps=[
            (step.name, STEPS[step.name].summary(), _cell(step.columns))
            for step in model.recipe.steps
        ],
        learned=_grid(model.recipe.tidy()),
        weights=_grid(_weights(model)),
        tuning=_grid(model.tuning() if tuned else None, 10),
        figures={
            part: list(_figures(evidence, names, omitted)) for part, names in _SECTIONS.items()
        },
        omitted=omitted,
    )


def _figures(
    evidence: Evidence, names: tuple[str, ...], omitted: list[str]
) -> Iterator[dict[str, Any]]:
    """Each as an image of its own, so that nothing in it can act on the page."""
    model = evidence.model
    absent = {"tuning": model.record.tuning is None, "calibration": model.rule.calibration is None}
    for name in names:
        kind = KINDS[name]
        if model.target.task not in kind.tasks or absent.get(name):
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
            "wide": name not in _SECTIONS["scores"] or len(model.target.labels) > 10,
        }


def _weights(model: Model) -> pd.DataFrame | None:
    """The largest first. Many pairs of classes have too many to read."""
    if model.machine.spec.kernel.name != "linear" or len(model.target.labels) > 10:
        return None
    table = weights(model)
    if has_words(model):
        table = table.drop(columns="weight_original")
    table = table[table["feature"].isin(model.recipe.features)]
    return table.sort_values("weight", key=abs, ascending=False, kind="stable")


def _grid(table: pd.DataFrame | None, most: int = MOST_TABLE_ROWS) -> _Grid | None:
    if table is None or table.empty:
        return None
    top = table.head(most).dropna(axis=1, how="all")
    return _Grid(
        [printable(str(name)) for name in top],
        [dtype.kind in "fiu" for dtype in top.dtypes],
        [[_cell(value) for value in row] for row in top.astype(object).to_numpy()],
        len(table) - len(top),
    )


def _cell(value: Any) -> str:
    if isinstance(value, list):
        rest = f" and {len(value) - _MOST_LISTED} more" if len(value) > _MOST_LISTED else ""
        return ", ".join(map(_cell, value[:_MOST_LISTED])) + rest
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return printable(str(value))
