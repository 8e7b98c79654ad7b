"""The command `svm tune`."""

from typing import Annotated, Any

from svmcli.cli import console
from svmcli.cli.options import OptionalData, option, with_settings
from svmcli.settings.declared import TUNE_SETTINGS

GridFile = Annotated[
    str | None,
    option("--grid", "--config", "-c", metavar="FILE", help="A YAML file of options and axes."),
]


@with_settings(*TUNE_SETTINGS)
def command(data: OptionalData = None, config: GridFile = None, **options: Any) -> None:
    """Cross-validate candidates, print them best first, and write the refitted winner.

    $ svm tune data/penguins.csv --holdout 0.2
    $ svm tune data/penguins.csv --kernel linear,rbf --cost 0.1,1,10 --metric roc_auc,accuracy
    $ svm tune --grid configs/penguin_mass.yaml
    """
    from svmcli.cli.output import Output
    from svmcli.cli.training import announce_file, announce_winner, show_candidates
    from svmcli.model.storage import default_path
    from svmcli.settings.config import configure
    from svmcli.settings.scoring import RequirementError
    from svmcli.tuning.choosing import NoWinnerError
    from svmcli.workflow.searching import tune_config

    checked = configure({"data": data, **options}, config, search=True)
    settings = checked.settings
    console.set_quiet(settings.quiet)
    output = Output.chosen(None, settings.format)
    path = settings.output or default_path(settings.data)
    try:
        with console.progress() as progress:
            model = tune_config(checked, output=path, progress=progress)
    except (RequirementError, NoWinnerError) as error:
        if error.table is not None:
            show_candidates(output, error.table)
        if isinstance(error, RequirementError):
            error.what += "; no model was written"
        raise
    show_candidates(output, model.tuning())
    announce_winner(model)
    announce_file(model)
