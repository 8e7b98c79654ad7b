"""The command `svm compare`."""

from typing import Annotated, Any

from svmcli.cli.options import (
    PRINTING,
    READING,
    RESOURCES,
    ChosenRows,
    OutputFile,
    argument,
    option,
    with_settings,
)


@with_settings("metric", *READING, *RESOURCES, *PRINTING)
def command(
    models: Annotated[list[str], argument("MODEL...", "Two or more models of one target.")],
    data: Annotated[
        str | None,
        option("--data", metavar="DATA", help="Score on this table. Default: the common holdout."),
    ] = None,
    output: OutputFile = None,
    rows: ChosenRows = None,
    **options: Any,
) -> None:
    """Rank models on the same rows, beside the baseline, with paired 95% intervals.

    $ svm fit data/penguins.csv --holdout 0.2 --kernel linear -o linear.svm
    $ svm compare penguins.svm linear.svm
    $ svm compare penguins.svm linear.svm --data data/penguins.csv --metric f1,accuracy
    """
    from svmcli.cli.output import Output
    from svmcli.workflow.comparing import compare
    from svmcli.workflow.model import load

    loaded = [load(path) for path in models]
    destination = Output.chosen(output, options.get("format"), [*models, data], loaded)
    destination.table(compare(loaded, data, rows, **options), "model")
