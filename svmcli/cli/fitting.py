"""The commands that read training data: `svm check`, `svm fit` and `svm tune`."""

from collections.abc import Callable
from typing import Annotated, Any

from svmcli.cli import console
from svmcli.cli.options import ConfigFile, OptionalData, option, with_settings
from svmcli.cli.output import Output
from svmcli.cli.summaries import announce_file, announce_winner, show_candidates, show_summary
from svmcli.model.storage import default_path
from svmcli.settings.config import Config, configure
from svmcli.settings.declared import FIT_SETTINGS, TUNE_SETTINGS
from svmcli.settings.scoring import RequirementError
from svmcli.workflow.model import Model

GridFile = Annotated[
    str | None,
    option("--grid", "--config", "-c", metavar="FILE", help="A YAML file of options and axes."),
]


@with_settings(*FIT_SETTINGS)
def svm_check(data: OptionalData = None, config: ConfigFile = None, **options: Any) -> None:
    """Show how fit would read and use each column, and train nothing.

    It takes the options of fit. Here -o names a file for the table, unless it ends in .svm.

    $ svm check data/penguins.csv
    $ svm check data/diabetes.csv -t progression --cv 10
    """
    from svmcli.workflow.checking import check_config

    checked = configure({"data": data, **options}, config)
    settings = checked.settings
    console.set_quiet(settings.quiet)
    path = options.get("output", "")
    output = Output.chosen(
        None if path.endswith(".svm") else path, settings.format, [settings.data, config]
    )
    output.table(check_config(checked), "column")


@with_settings(*FIT_SETTINGS)
def svm_fit(data: OptionalData = None, config: ConfigFile = None, **options: Any) -> None:
    """Train a model, print its summary and write it.

    $ svm fit data/penguins.csv --kernel rbf
    $ svm fit data/diabetes.csv -t progression --holdout 0.2 --cv 10 -o diabetes.svm
    """
    from svmcli.workflow.fitting import fit_config

    checked = configure({"data": data, **options}, config)
    output = Output.chosen(None, checked.settings.format)
    try:
        model = _train(fit_config, checked)
    except RequirementError as error:
        show_summary(output, error.summary)
        raise
    show_summary(output, model.summary())
    announce_file(model)


@with_settings(*TUNE_SETTINGS)
def svm_tune(data: OptionalData = None, config: GridFile = None, **options: Any) -> None:
    """Cross-validate candidates, print them best first, and write the refitted winner.

    $ svm tune data/penguins.csv --holdout 0.2
    $ svm tune data/penguins.csv --kernel linear,rbf --cost 0.1,1,10 --metric roc_auc,accuracy
    $ svm tune --grid configs/penguin_mass.yaml
    """
    from svmcli.tuning.choosing import NoWinnerError
    from svmcli.workflow.searching import tune_config

    checked = configure({"data": data, **options}, config, search=True)
    output = Output.chosen(None, checked.settings.format)
    try:
        model = _train(tune_config, checked)
    except (RequirementError, NoWinnerError) as error:
        if error.table is not None:
            show_candidates(output, error.table)
        raise
    show_candidates(output, model.tuning())
    announce_winner(model)
    announce_file(model)


def _train(train: Callable[..., Model], config: Config) -> Model:
    settings = config.settings
    console.set_quiet(settings.quiet)
    path = settings.output or default_path(settings.data)
    try:
        with console.progress() as progress:
            return train(config, output=path, progress=progress)
    except RequirementError as error:
        error.what += "; no model was written"
        raise
