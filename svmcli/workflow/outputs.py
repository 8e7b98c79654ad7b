"""The files that `fit` and `tune` write beside the model, and the checks made before any work."""

import os
from itertools import combinations

from svmcli.errors import SvmError
from svmcli.files.outputs import CONFIG_MARK, SAVED_CONFIG, check_output, open_output
from svmcli.files.writing import format_of
from svmcli.files.yaml import yaml_text
from svmcli.model.storage import check_model_path
from svmcli.settings.config import relocated
from svmcli.settings.declared import Settings, option_name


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
        check_output(path, inputs)
    if journal:
        check_output(journal, inputs)
    if settings.save_config:
        check_output(settings.save_config, inputs, SAVED_CONFIG)
    paths = [path for path in (model, journal, *tables, settings.save_config) if path]
    for first, second in combinations(paths, 2):
        if os.path.realpath(first) == os.path.realpath(second):
            raise SvmError("two outputs have this name", first, "give each its own")


def save_config(winner: Settings, path: str) -> None:
    """Write the config with which `svm fit` makes the winner again."""
    with open_output(path, SAVED_CONFIG) as stream:
        stream.write(f"{CONFIG_MARK}\n{yaml_text(relocated(winner.changed(), path))}".encode())
