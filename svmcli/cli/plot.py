"""The command `svm plot`."""

import shutil
import sys
from typing import Annotated, Any

from svmcli.cli.console import wants_color
from svmcli.cli.options import (
    READING,
    RESOURCES,
    ChosenColumns,
    ChosenRows,
    ModelFile,
    OptionalData,
    Shuffles,
    argument,
    option,
    with_settings,
)
from svmcli.cli.output import Output
from svmcli.explain import Evidence
from svmcli.report.chart import image_format
from svmcli.report.kinds import KINDS, find_kind, plot
from svmcli.runtime.log import log_info
from svmcli.workflow.model import load


@with_settings("metric", "seed", *READING, *RESOURCES, "quiet")
def command(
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
    evidence = Evidence(fitted, data, rows, repeats=repeats, **options)
    chart = plot(kind, evidence, columns or (), slice or (), row)
    if destination.path != "-":
        chart.save(destination.path)
        log_info(f"wrote {output}")
    elif sys.stdout.isatty():
        destination.text(chart.text(shutil.get_terminal_size().columns, wants_color()))
    else:
        destination.text(chart.text())
