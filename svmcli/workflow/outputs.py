"""The files that `fit` and `tune` write beside the model, and the checks made before any work."""

import os
from contextlib import suppress
from itertools import combinations

from svmcli.errors import SvmError
from svmcli.files.archive import check_result_path
from svmcli.files.atomic import check_output
from svmcli.files.writing import format_of
from svmcli.files.yaml import write_yaml
from svmcli.model.storage import check_model_path
from svmcli.settings.config import relocated
from svmcli.settings.declared import Settings, option_name

_MARK = "# Written by svm tune, and replaced by it while this line is here."


def check_outputs(
    settings: Settings, model: str | None, inputs: list[str | None], journal: str | None = None
) -> None:
    """Refuse any output that cannot be written, or whose writing would lose another file."""
    if model is not None:
        check_model_path(model, inputs)
    for name in ("results", "predictions", "save_config"):
        if getattr(settings, name) == "-":
            raise SvmError("standard output holds the result", option_name(name), "name a file")
    tables = [path for path in (settings.results, settings.predictions) if path]
    for path in tables:
        format_of(path)
        check_result_path(path)
    paths = [path for path in (model, journal, *tables, settings.save_config) if path]
    for path in paths:
        check_output(path, inputs)
    for first, second in combinations(paths, 2):
        if os.path.realpath(first) == os.path.realpath(second):
            raise SvmError("two outputs have this name", first, "give each its own")
    if settings.save_config:
        _check_config_path(settings.save_config)


def _check_config_path(path: str) -> None:
    """Refuse to replace a config that no search wrote, since it was written by hand."""
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return
    with suppress(OSError), open(path, "rb") as stream:
        if stream.read(len(_MARK)) == _MARK.encode():
            return
    what = "this file exists, and --save-config did not write it"
    raise SvmError(what, path, "choose another name, or remove it")


def save_config(winner: Settings, path: str) -> None:
    """Write the config with which `svm fit` makes the winner again."""
    write_yaml(path, relocated(winner.changed(), path), f"{_MARK}\n")
