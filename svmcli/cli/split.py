"""The command `svm split`."""

from typing import Annotated, Any

from svmcli.cli.options import READING, DataFile, option, with_settings
from svmcli.settings.declared import settings_in

_COLUMNS = (*settings_in("Columns"), "task", "positive")
_SPLITTING = ("holdout", "strata", "group", "time", "seed")


@with_settings(*_COLUMNS, *_SPLITTING, *READING, "quiet")
def command(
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
