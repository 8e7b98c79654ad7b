"""The commands that write for other programs: `svm split`, `svm prep` and `svm export`."""

from typing import Annotated, Any

from svmcli.cli.options import (
    ConfigFile,
    DataFile,
    ModelFile,
    OptionalData,
    OutputFile,
    option,
    with_settings,
)
from svmcli.cli.output import Output
from svmcli.files.outputs import check_output
from svmcli.runtime.log import log_info
from svmcli.settings.declared import settings_in
from svmcli.workflow.model import load
from svmcli.workflow.preview import PREP_SETTINGS, preview

_COLUMNS = (*settings_in("Columns"), "task", "positive")
_SPLITTING = ("holdout", "strata", "group", "time", "seed")


@with_settings(*_COLUMNS, *_SPLITTING, *settings_in("Reading"), "quiet")
def svm_split(
    data: DataFile,
    train: Annotated[str, option("--train", metavar="FILE", help="Where the training rows go.")],
    test: Annotated[str, option("--test", metavar="FILE", help="Where the test rows go.")],
    **options: Any,
) -> None:
    """Split a table into a training file and a test file.

    The test file gets a quarter of the rows, or --holdout, stratified by the target.

    $ svm split data/penguins.csv --train train.csv --test test.csv --holdout 0.2
    """
    from svmcli.workflow.splitting import split

    split(data, train, test, **options)


@with_settings(*PREP_SETTINGS)
def svm_prep(
    data: OptionalData = None,
    output: OutputFile = None,
    model: Annotated[
        str | None, option("--model", metavar="MODEL", help="Apply this model's recipe.")
    ] = None,
    config: ConfigFile = None,
    **options: Any,
) -> None:
    """Write a table as the SVM would see it.

    $ svm prep data/penguins.csv --nzv --corr 0.9
    $ svm prep data/penguins.csv --model penguins.svm -o penguins.libsvm
    """
    models = [load(model)] if model else []
    destination = Output.chosen(output, options.get("format"), [data, model, config], models=models)
    found = preview(data, models[0] if models else None, config, options)
    check_output(destination.path, [found.source])
    if destination.format == "libsvm":
        found.write_libsvm(destination.path)
    else:
        destination.stream(found.frames())


@with_settings("quiet")
def svm_export(
    model: ModelFile,
    to: Annotated[str, option("--to", choices=("onnx", "libsvm"), help="The format to write.")],
    output: Annotated[str, option("--output", "-o", metavar="FILE", help="Where to write it.")],
    **options: Any,
) -> None:
    """Write a model for another program to run.

    An ONNX graph holds the recipe too, and takes the raw columns. A LIBSVM model takes the rows
    that svm prep --model writes.

    $ svm export penguins.svm --to onnx -o penguins.onnx
    $ svm export penguins.svm --to libsvm -o penguins.model
    """
    from svmcli.export import export

    written = export(load(model), output, to, [model])
    log_info("wrote " + " and ".join(written))
