from collections.abc import Callable
from typing import Annotated, Any

import pandas as pd

from svmcli.cli.options import PRINTING, ModelFile, OutputFile, option, with_settings
from svmcli.cli.output import Output
from svmcli.errors import SvmError, listed, suggestion
from svmcli.files.yaml import yaml_text
from svmcli.workflow.model import Model
from svmcli.workflow.storage import load


def _features(model: Model) -> pd.DataFrame:
    columns = [listed(origin.columns) for origin in model.recipe.origins()]
    return pd.DataFrame({"feature": model.recipe.features, "columns": columns})


# Each gives a table, or a mapping for a summary.
TABLES: dict[str, Callable[[Model], Any]] = {
    "summary": Model.summary,
    "recipe": lambda model: model.recipe.tidy(),
    "features": _features,
    "tuning": Model.tuning,
    "config": lambda model: model.record.config,
}


@with_settings(*PRINTING)
def command(
    model: ModelFile,
    output: OutputFile = None,
    show: Annotated[
        str,
        option("--show", metavar="TABLE", choices=TABLES, help=f"One of {', '.join(TABLES)}."),
    ] = "summary",
    **options: Any,
) -> None:
    """Show a model's summary, or another of its tables.

    $ svm inspect penguins.svm
    $ svm inspect penguins.svm --show recipe
    $ svm inspect penguins.svm --show config -o again.yaml
    """
    if show not in TABLES:
        raise SvmError(f"there is no table {show}", "--show", suggestion(show, TABLES))
    destination = Output.chosen(output, options.get("format"), [model])
    found = TABLES[show](load(model))
    if isinstance(found, pd.DataFrame):
        destination.table(found, "feature" if show == "features" else None)
    elif show == "config" and "format" not in options and destination.format in ("csv", "table"):
        destination.text(yaml_text(found))
    else:
        destination.summary(found)
