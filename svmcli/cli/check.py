"""The command `svm check`."""

from typing import Any

from svmcli.cli import console
from svmcli.cli.options import ConfigFile, OptionalData, with_settings
from svmcli.settings.declared import FIT_SETTINGS


@with_settings(*FIT_SETTINGS)
def command(data: OptionalData = None, config: ConfigFile = None, **options: Any) -> None:
    """Show how fit would read and use each column, and train nothing.

    It takes the options of fit. Here -o names a file for the table, unless it ends in .svm.

    $ svm check data/penguins.csv
    $ svm check data/diabetes.csv -t progression --cv 10
    """
    from svmcli.cli.output import Output
    from svmcli.settings.config import configure
    from svmcli.workflow.checking import check_config

    checked = configure({"data": data, **options}, config)
    settings = checked.settings
    console.set_quiet(settings.quiet)
    path = options.get("output", "")
    output = Output.chosen(
        None if path.endswith(".svm") else path, settings.format, [settings.data, config]
    )
    output.table(check_config(checked), "column")
