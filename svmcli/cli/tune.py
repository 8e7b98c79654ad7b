"""The command `svm tune`."""

from typing import Annotated, Any

from svmcli.cli import console
from svmcli.cli.options import OptionalData, option, with_settings
from svmcli.runtime.log import log_info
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
    from svmcli.cli.release import exit_unless, judged
    from svmcli.model.storage import default_path
    from svmcli.settings.config import configure
    from svmcli.tuning.choosing import NoWinnerError
    from svmcli.workflow.searching import tune_config

    checked = configure({"data": data, **options}, config, search=True)
    settings = checked.settings
    console.set_quiet(settings.quiet)
    output = Output.chosen(None, settings.format)
    path = settings.output or default_path(settings.data)

    def show(table: Any) -> None:
        ranking = next(name.removesuffix("_se") for name in table if name.endswith("_se"))
        output.table(table, ranking)

    try:
        with judged(lambda error: show(error.table)), console.progress() as progress:
            model = tune_config(checked, output=path, progress=progress)
    except NoWinnerError as error:
        if error.table is not None:
            show(error.table)
        raise
    show(model.tuning())
    log_info(f"wrote {model.path}")
    exit_unless(model.converged, str(model.path))
