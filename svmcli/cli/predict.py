"""The command `svm predict`."""

from dataclasses import replace
from itertools import starmap
from typing import Annotated, Any

from svmcli.cli.options import (
    DataFile,
    ModelFile,
    OutputFile,
    option,
    with_settings,
)
from svmcli.cli.output import Output
from svmcli.errors import SvmError
from svmcli.settings.declared import USE_SETTINGS
from svmcli.workflow.model import load
from svmcli.workflow.prediction import PredictOptions, predict_chunks, with_threshold

_LEVEL = "Add lower and upper, or a set of classes, at this level."
_THRESHOLD = "Predict the positive class from this probability up."
_REASONS = "Add the K input columns that moved each row's result most, and their effects."
_FAMILIAR = "Add whether each row lies within the data that the model knows."
_COLUMNS = "Write just these output and input columns; NEW=OLD renames one."
_TOP = "Write only the N rows with the highest positive probability, decision value or prediction."
_ON_ERROR = "continue gives a bad row an empty prediction and an error. Default: stop."


@with_settings(*USE_SETTINGS)
def svm_predict(
    model: ModelFile,
    data: DataFile,
    output: OutputFile = None,
    proba: Annotated[bool, option("--proba", help="Add each class's probability.")] = False,
    decision: Annotated[bool, option("--decision", help="Add the decision values.")] = False,
    interval: Annotated[str | None, option("--interval", metavar="LEVEL", help=_LEVEL)] = None,
    threshold: Annotated[str | None, option("--threshold", metavar="P", help=_THRESHOLD)] = None,
    reasons: Annotated[str | None, option("--reasons", metavar="K", help=_REASONS)] = None,
    familiar: Annotated[bool, option("--familiar", help=_FAMILIAR)] = False,
    keep: Annotated[
        list[str] | None, option("--keep", metavar="COLUMNS", help="Copy these input columns.")
    ] = None,
    columns: Annotated[
        list[str] | None, option("--columns", metavar="COLUMNS", help=_COLUMNS)
    ] = None,
    top: Annotated[str | None, option("--top", metavar="N", help=_TOP)] = None,
    on_error: Annotated[
        str | None, option("--on-error", choices=("stop", "continue"), help=_ON_ERROR)
    ] = None,
    **options: Any,
) -> None:
    """Write one prediction for each row, in order.

    $ svm predict penguins.svm data/penguins.csv -o predictions.csv
    $ svm predict penguins.svm data/penguins.csv --reasons 2 --familiar
    $ cat data/penguins.csv | svm predict penguins.svm - --format value | sort | uniq -c
    """
    import pandas as pd

    chosen = ",".join(columns) if columns else None
    wanted = PredictOptions.read(
        proba, decision, interval, keep, reasons, familiar, chosen, top, on_error
    )
    fitted = with_threshold(load(model), threshold)
    destination = Output.chosen(output, options.get("format"), [model, data], [fitted])
    if destination.format == "value":
        if len(wanted.columns) > 1 or (wanted.adds_columns and not wanted.columns):
            what = "value prints one column alone, without the others asked for"
            raise SvmError(what, "--format", "use csv or tsv")
        wanted = replace(wanted, columns=wanted.columns or (("prediction", "prediction"),))

    def frame(rows: Any, found: dict[str, Any]) -> pd.DataFrame:
        if wanted.top and not wanted.columns and next(iter(found)) == "prediction":
            found = {"row": rows + 1} | found  # Nothing else tells which rows these are.
        return pd.DataFrame(found, copy=False)

    destination.stream(starmap(frame, predict_chunks(fitted, data, wanted, options)))
