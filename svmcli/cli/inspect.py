"""The command `svm inspect`."""

from collections.abc import Callable
from typing import Annotated, Any

import pandas as pd

from svmcli import explain
from svmcli.cli.options import (
    PRINTING,
    READING,
    RESOURCES,
    ChosenColumns,
    ChosenRows,
    ModelFile,
    OptionalData,
    OutputFile,
    Shuffles,
    option,
    with_settings,
)
from svmcli.cli.output import Output
from svmcli.errors import SvmError, listed, suggestion
from svmcli.files.writing import format_of
from svmcli.files.yaml import yaml_text
from svmcli.workflow.fitted.model import Model, load
from svmcli.workflow.notes import log_info
from svmcli.workflow.settings.config import relocated


def _features(model: Model) -> pd.DataFrame:
    columns = [listed(origin.columns) for origin in model.recipe.origins()]
    return pd.DataFrame({"feature": model.recipe.features, "columns": columns})


# Each gives a table, or a mapping for a summary.
TABLES: dict[str, Callable[[Model], Any]] = {
    "summary": Model.summary,
    "recipe": lambda model: model.recipe.tidy(),
    "features": _features,
    "support": explain.support_vectors,
    "weights": explain.weights,
    "tuning": Model.tuning,
    "config": lambda model: model.metadata.config,
}
# These are measured on rows, and take options.
MEASURED: dict[str, tuple[Callable[..., pd.DataFrame], tuple[str, ...]]] = {
    "importance": (explain.importance, ("columns", "rows", "seed", "metric", "repeats")),
    "dependence": (explain.dependence, ("columns", "rows", "seed")),
}
_SHOWN = [*TABLES, *MEASURED]
_VALUES = {"features": "feature", "support": "row", "weights": "weight"}


@with_settings("metric", "seed", *READING, *RESOURCES, *PRINTING)
def command(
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
    $ svm inspect penguins.svm --show config -o again.yaml
    """
    if show not in _SHOWN:
        raise SvmError(f"there is no table {show}", "--show", suggestion(show, _SHOWN))
    given = options | {"columns": columns, "rows": rows, "repeats": repeats}
    measure, taken = MEASURED.get(show, (None, ()))
    for name in MEASURED["importance"][1]:
        if given.get(name) is not None and name not in taken:
            raise SvmError(f"this does not apply to --show {show}", f"--{name}", "leave it out")
    fitted = load(model)
    destination = Output.chosen(output, options.get("format"), [model, data], [fitted])
    if measure:
        evidence = explain.Evidence(fitted, data, rows, repeats=repeats, **options)
        destination.table(measure(evidence, columns or ()), show)
        return
    if data is not None:
        log_info(f"{data} is not read: the model alone gives --show {show}")
    found = TABLES[show](fitted)
    if isinstance(found, pd.DataFrame):
        destination.table(found, _VALUES.get(show))
    elif show == "config" and "format" not in options and not format_of(destination.path, ""):
        destination.text(yaml_text(relocated(found, destination.path)))
    else:
        destination.summary(found)
