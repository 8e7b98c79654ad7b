"""The commands `svm evaluate` and `svm compare`."""

from typing import Annotated, Any

from svmcli.cli.options import (
    ChosenRows,
    ModelFile,
    OptionalData,
    OutputFile,
    argument,
    option,
    with_settings,
)
from svmcli.cli.output import Output
from svmcli.errors import SvmError
from svmcli.evaluation.assessment import TABLES, assess
from svmcli.settings.declared import USE_SETTINGS
from svmcli.workflow.comparing import compare
from svmcli.workflow.model import load
from svmcli.workflow.prediction import with_threshold


@with_settings("metric", "require", *USE_SETTINGS)
def svm_evaluate(
    model: ModelFile,
    data: OptionalData = None,
    output: OutputFile = None,
    show: Annotated[
        str,
        option("--show", metavar="TABLE", choices=TABLES, help=f"One of {', '.join(TABLES)}."),
    ] = "metrics",
    rows: ChosenRows = None,
    against: Annotated[
        list[str] | None,
        option("--against", metavar="MODEL", help="Compare on the same rows; may be repeated."),
    ] = None,
    by: Annotated[
        str | None, option("--by", metavar="COLUMN", help="The metrics for each of its values.")
    ] = None,
    threshold: Annotated[
        str | None,
        option("--threshold", metavar="P", help="Score MODEL with this cut on the probability."),
    ] = None,
    **options: Any,
) -> None:
    """Score a model on its holdout or on DATA, with 95% intervals.

    $ svm evaluate penguins.svm --show confusion
    $ svm evaluate penguins.svm data/penguins.csv --metric accuracy --format value
    $ svm evaluate penguins.svm --by island --metric accuracy
    $ svm evaluate penguins.svm --require 'roc_auc>=0.9'
    $ svm evaluate penguins.svm data/penguins.csv --require 'accuracy>=0.8,drifted<1'
    """

    paths = [model, *(against or ())]
    models = [load(path) for path in paths]
    destination = Output.chosen(output, options.get("format"), [*paths, data], models)
    assessment = assess(with_threshold(models[0], threshold), data, rows, models[1:], options)
    if show == "metrics" and destination.width:
        table = assessment.with_main_metrics().table(show, by)
        table = table.drop(columns=["rows"] if by else ["rows", "n"])  # a note names them
    else:
        table = assessment.table(show, by)
    if show == "confusion" and destination.format == "table":
        labels = list(assessment.selection.target.labels)
        table = table.pivot(index="truth", columns="prediction", values="count").loc[labels, labels]
        table = table.reset_index(names="truth \\ prediction", allow_duplicates=True)
    value = {"metrics": "estimate", "confusion": "count", "predictions": "prediction"}.get(show)
    if value is None and destination.format == "value":
        raise SvmError(f"the {show} table has several columns of values", "--format", "use csv")
    destination.table(table, value)
    assessment.check()


@with_settings("metric", *USE_SETTINGS)
def svm_compare(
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

    loaded = [load(path) for path in models]
    destination = Output.chosen(output, options.get("format"), [*models, data], loaded)
    destination.table(compare(loaded, data, rows, **options), "model")
