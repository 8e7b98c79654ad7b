"""The command `svm prep`."""

from typing import Annotated, Any

from svmcli.cli.options import ConfigFile, OptionalData, OutputFile, option, with_settings
from svmcli.cli.output import Output
from svmcli.files.outputs import check_output
from svmcli.workflow.model import load
from svmcli.workflow.preview import PREP_SETTINGS, preview


@with_settings(*PREP_SETTINGS)
def command(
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
