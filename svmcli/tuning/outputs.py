"""The files of a search: checked before it starts, and the config of its winner."""

import os
from contextlib import suppress
from itertools import combinations

from svmcli.errors import SvmError
from svmcli.files.archive import check_result_path
from svmcli.files.atomic import check_output
from svmcli.files.writing import format_of
from svmcli.files.yaml import write_yaml
from svmcli.tuning.journal import journal_path
from svmcli.workflow.fitted.storage import check_model_path
from svmcli.workflow.settings.config import relocated
from svmcli.workflow.settings.declared import Settings

_MARK = "# Written by svm tune, and replaced by it while this line is here."


def check_outputs(settings: Settings, model: str | None, inputs: list[str | None]) -> None:
    if model is not None:
        check_model_path(model, inputs)
    for option, path in (("--results", settings.results), ("--save-config", settings.save_config)):
        if path == "-":
            raise SvmError("standard output holds the table", option, "name a file")
    if settings.results:
        format_of(settings.results)
        check_result_path(settings.results)
    paths = [*filter(None, (model, journal_path(model), settings.results, settings.save_config))]
    for path in paths:
        check_output(path, inputs)
    for first, second in combinations(paths, 2):
        if os.path.realpath(first) == os.path.realpath(second):
            raise SvmError("two outputs have this name", first, "give each its own")
    if settings.save_config:
        _check_config_path(settings.save_config)


def _check_config_path(path: str) -> None:
    """A config is usually written by hand, so only one that a search wrote is replaced."""
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return
    with suppress(OSError), open(path, "rb") as stream:
        if stream.read(len(_MARK)) == _MARK.encode():
            return
    what = "this file exists, and --save-config did not write it"
    raise SvmError(what, path, "choose another name, or remove it")


def save_config(winner: Settings, path: str) -> None:
    write_yaml(path, relocated(winner.changed(), path), f"{_MARK}\n")
