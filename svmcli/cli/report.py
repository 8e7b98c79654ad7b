"""The command `svm report`."""

from pathlib import Path
from typing import Annotated, Any

from svmcli.cli import console
from svmcli.cli.options import (
    READING,
    RESOURCES,
    ChosenRows,
    ModelFile,
    OptionalData,
    option,
    with_settings,
)
from svmcli.cli.output import Output
from svmcli.errors import SvmError
from svmcli.explain import Evidence
from svmcli.model.summary import option_words
from svmcli.report import report_html
from svmcli.runtime.log import log_info
from svmcli.settings.declared import SETTINGS
from svmcli.workflow.model import load


@with_settings("seed", *READING, *RESOURCES, "quiet")
def command(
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
    evidence = Evidence(fitted, data, rows, **options)
    stored = {name: value for name, value in options.items() if SETTINGS[name].stored}
    words = [*([data] if data else []), *(["--rows", rows] if rows else [])]
    with console.warnings_only():  # The page itself says which rows and columns it shows.
        destination.text(report_html(evidence, model, words + option_words(stored)))
    if output != "-":
        log_info(f"wrote {output}")
