"""The command `svm fit`."""

from typing import Any

from svmcli.cli import console
from svmcli.cli.options import ConfigFile, OptionalData, with_settings
from svmcli.settings.declared import FIT_SETTINGS


@with_settings(*FIT_SETTINGS)
def command(data: OptionalData = None, config: ConfigFile = None, **options: Any) -> None:
    """Train a model, print its summary and write it.

    $ svm fit data/penguins.csv --kernel rbf
    $ svm fit data/diabetes.csv -t progression --holdout 0.2 --cv 10 -o diabetes.svm
    """
    from svmcli.cli.output import Output
    from svmcli.cli.training import announce_file, show_summary
    from svmcli.model.storage import default_path
    from svmcli.settings.config import configure
    from svmcli.settings.scoring import RequirementError
    from svmcli.workflow.fitting import fit_config

    checked = configure({"data": data, **options}, config)
    settings = checked.settings
    console.set_quiet(settings.quiet)
    output = Output.chosen(None, settings.format)
    path = settings.output or default_path(settings.data)
    try:
        with console.progress() as progress:
            model = fit_config(checked, output=path, progress=progress)
    except RequirementError as error:
        show_summary(output, error.summary)
        error.what += "; no model was written"
        raise
    show_summary(output, model.summary())
    announce_file(model)
