"""The command `svm predict`."""

from typing import Annotated, Any

from svmcli.cli.options import (
    PRINTING,
    READING,
    RESOURCES,
    DataFile,
    ModelFile,
    OutputFile,
    option,
    with_settings,
)
from svmcli.errors import SvmError

_LEVEL = "Add lower and upper, or a set of classes, at this level."
_THRESHOLD = "Predict the positive class from this probability up."
_REASONS = "Add the K input columns that moved each row's result most, and their effects."
_FAMILIAR = "Add whether each row lies within the data that the model knows."


@with_settings(*READING, *RESOURCES, *PRINTING)
def command(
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
    **options: Any,
) -> None:
    """Write one prediction for each row, in order.

    $ svm predict penguins.svm data/penguins.csv -o predictions.csv
    $ svm predict penguins.svm data/penguins.csv --reasons 2 --familiar
    $ cat data/penguins.csv | svm predict penguins.svm - --format value | sort | uniq -c
    """
    from svmcli.cli.output import Output
    from svmcli.workflow.model import load
    from svmcli.workflow.prediction import PredictOptions, predict_chunks, with_threshold

    wanted = PredictOptions.read(proba, decision, interval, keep, reasons, familiar)
    fitted = with_threshold(load(model), threshold)
    destination = Output.chosen(output, options.get("format"), [model, data], [fitted])
    frames = predict_chunks(fitted, data, wanted, options)
    if destination.format == "value":
        if wanted != PredictOptions():
            what = "value prints the predictions alone, without the other columns asked for"
            raise SvmError(what, "--format", "use csv or tsv")
        frames = (frame[["prediction"]] for frame in frames)
    destination.stream(frames)
