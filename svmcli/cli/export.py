"""The command `svm export`."""

from typing import Annotated, Any

from svmcli.cli.options import ModelFile, option, with_settings
from svmcli.runtime.log import log_info


@with_settings("quiet")
def command(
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
    from svmcli.workflow.model import load

    written = export(load(model), output, to, [model])
    log_info("wrote " + " and ".join(written))
