"""The commands `svm inspect`, `svm plot` and `svm report`."""

import shutil
import sys
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import pandas as pd

from svmcli import explain
from svmcli.cli import console
from svmcli.cli.options import (
    ChosenColumns,
    ChosenRows,
    ModelFile,
    OptionalData,
    OutputFile,
    Shuffles,
    argument,
    option,
    with_settings,
)
from svmcli.cli.output import Output
from svmcli.cli.summaries import show_summary
from svmcli.errors import SvmError, suggestion
from svmcli.explain.contributions import contribution_blocks
from svmcli.files.outputs import CONFIG_MARK, is_stream
from svmcli.files.writing import format_of
from svmcli.files.yaml import yaml_text
from svmcli.model.summary import option_words
from svmcli.report import report_html
from svmcli.report.chart import image_format
from svmcli.report.kinds import KINDS, find_kind, plot
from svmcli.runtime.log import log_info
from svmcli.settings.config import relocated
from svmcli.settings.declared import SETTINGS, USE_SETTINGS
from svmcli.settings.scoring import RequirementError
from svmcli.workflow.model import Model, load

# Each gives a table, or a mapping for a summary.
TABLES: dict[str, Callable[[Model], Any]] = {
    "summary": Model.summary,
    "columns": Model.columns,
    "recipe": explain.recipe_steps,
    "features": explain.features,
    "support": explain.support_vectors,
    "weights": explain.weights,
    "column-weights": explain.column_weights,
    "tuning": Model.tuning,
    "config": lambda model: model.metadata.config,
}
# The tables that are measured on rows, and the options that each takes.
MEASURED = {
    "importance": ("columns", "rows", "seed", "metric", "repeats"),
    "dependence": ("columns", "rows", "seed"),
    "contributions": ("rows",),
    "drift": ("rows", "require"),
}
_PICTURE_SETTINGS = [name for name in USE_SETTINGS if name != "format"]
_SHOWN = [*TABLES, *MEASURED]
# The column that `--format value` prints.
_VALUES = {
    "columns": "column",
    "features": "feature",
    "support": "row",
    "weights": "weight",
    "column-weights": "weight",
}


@with_settings("metric", "seed", "require", *USE_SETTINGS)
def svm_inspect(
    model: ModelFile,
    data: OptionalData = None,
    output: OutputFile = None,
    show: Annotated[
        str,
        option("--show", metavar="TABLE", choices=_SHOWN, help=f"One of {', '.join(_SHOWN)}."),
    ] = "summary",
    columns: ChosenColumns = None,
    rows: ChosenRows = None,
    repeats: Shuffles = None,
    **options: Any,
) -> None:
    """Show a model's summary, or another of its tables.

    $ svm inspect penguins.svm
    $ svm inspect penguins.svm --show recipe
    $ svm inspect penguins.svm --show importance
    $ svm inspect penguins.svm data/penguins.csv --show drift --require 'drifted<1'
    $ svm inspect penguins.svm --show config -o again.yaml
    """
    if show not in _SHOWN:
        raise SvmError(f"there is no table {show}", "--show", suggestion(show, _SHOWN))
    given = options | {"columns": columns, "rows": rows, "repeats": repeats}
    for name in chain.from_iterable(MEASURED.values()):
        if given.get(name) is not None and name not in MEASURED.get(show, ()):
            raise SvmError(f"this does not apply to --show {show}", f"--{name}", "leave it out")
    fitted = load(model)
    destination = Output.chosen(output, options.get("format"), [model, data], [fitted])
    if show in MEASURED:
        require = options.pop("require", ())
        evidence = explain.Evidence(fitted, data, rows, repeats=repeats, **options)
        if show == "drift":
            _write_drift(evidence, require, destination)
        elif show == "contributions":
            destination.stream(contribution_blocks(evidence), "contribution")
        else:
            measure = explain.importance if show == "importance" else explain.dependence
            destination.table(measure(evidence, columns or ()), show)
        return
    if data is not None:
        log_info(f"{data} is not read: the model alone gives --show {show}")
    found = TABLES[show](fitted)
    if isinstance(found, pd.DataFrame):
        destination.table(found, _VALUES.get(show))
    elif show == "config" and "format" not in options and not format_of(destination.path, ""):
        mark = "" if is_stream(destination.path) else f"{CONFIG_MARK}\n"
        destination.text(mark + yaml_text(relocated(found, destination.path)))
    elif show == "summary":
        show_summary(destination, found)
    else:
        destination.summary(found)


def _write_drift(evidence: explain.Evidence, require: Sequence[str], destination: Output) -> None:
    """Write the table even if a rule fails, since it shows which columns are at fault."""
    try:
        destination.table(explain.drift(evidence, require), "drift")
    except RequirementError as error:
        if isinstance(error.table, pd.DataFrame):
            destination.table(error.table, "drift")
        raise


@with_settings("metric", "seed", *_PICTURE_SETTINGS)
def svm_plot(
    kind: Annotated[str, argument("KIND", f"One of {', '.join(KINDS)}.")],
    model: ModelFile,
    data: OptionalData = None,
    output: Annotated[
        str | None, option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf file.")
    ] = None,
    columns: ChosenColumns = None,
    slice: Annotated[
        list[str] | None,
        option(
            "--slice",
            metavar="COLUMN=VALUE,...",
            help="Hold other columns here in boundary and fit. Default: at typical values.",
        ),
    ] = None,
    row: Annotated[
        str | None,
        option("--row", metavar="N", help="The data row, from 1, whose contributions to draw."),
    ] = None,
    rows: ChosenRows = None,
    repeats: Shuffles = None,
    **options: Any,
) -> None:
    """Draw a model in the terminal or to a file, from DATA or else from its training file.

    $ svm plot confusion penguins.svm
    $ svm plot boundary penguins.svm --columns bill_length_mm,bill_depth_mm --slice island=Dream
    $ svm plot contributions penguins.svm --row 7
    $ svm plot importance penguins.svm -o importance.png
    """
    find_kind(kind)
    fitted = load(model)
    destination = Output.chosen(output, "table", [model, data], [fitted])
    if destination.path != "-":
        image_format(destination.path)
    evidence = explain.Evidence(fitted, data, rows, repeats=repeats, **options)
    chart = plot(kind, evidence, columns or (), slice or (), row)
    if destination.path != "-":
        chart.save(destination.path)
        log_info(f"wrote {output}")
    elif sys.stdout.isatty():
        destination.text(chart.text(shutil.get_terminal_size().columns, console.wants_color()))
    else:
        destination.text(chart.text())


@with_settings("seed", *_PICTURE_SETTINGS)
def svm_report(
    model: ModelFile,
    data: OptionalData = None,
    *,
    output: Annotated[
        str, option("--output", "-o", metavar="FILE", help="An .html file, or - to print the page.")
    ],
    rows: ChosenRows = None,
    **options: Any,
) -> None:
    """Write one self-contained HTML page: data, recipe, model, scores and plots.

    $ svm report penguins.svm -o penguins.html
    """
    if output != "-" and Path(output).suffix.lower() not in (".html", ".htm"):
        raise SvmError("a report is an HTML page", output, "end the name in .html")
    fitted = load(model)
    destination = Output.chosen(output, "table", [model, data], [fitted])
    evidence = explain.Evidence(fitted, data, rows, **options)
    stored = {name: value for name, value in options.items() if SETTINGS[name].stored}
    words = [*([data] if data else []), *(["--rows", rows] if rows else [])]
    with console.warnings_only():  # The page itself says which rows and columns it shows.
        destination.text(report_html(evidence, model, words + option_words(stored)))
    if output != "-":
        log_info(f"wrote {output}")
