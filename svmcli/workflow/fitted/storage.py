"""A model as the content of an archive, and where that is written."""

import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from svmcli import __version__
from svmcli.errors import SvmError
from svmcli.files.archive import is_archive, read_archive, write_archive
from svmcli.files.atomic import check_output, is_stream
from svmcli.steps import Recipe
from svmcli.svm import FittedSVM
from svmcli.workflow.data.roles import Roles
from svmcli.workflow.data.targets import Target
from svmcli.workflow.fitted.consistency import check_parts
from svmcli.workflow.fitted.deciding import ModelOutput, Postprocessor
from svmcli.workflow.fitted.model import FitMetadata, Model, Scored

_PACKINGS = (".gz", ".bz2", ".xz", ".zip")


def default_path(data: str | None) -> str:
    """The data's name with `.svm`, in the current folder."""
    if data is None or data == "/dev/stdin" or is_stream(data):
        return "model.svm"
    name = Path(data)
    return Path(name.stem if name.suffix.lower() in _PACKINGS else name.name).stem + ".svm"


def check_model_path(path: str, inputs: Iterable[str | None] = ()) -> None:
    """Refuse, before training, a place that cannot be written or that holds something else."""
    if path == "-":
        raise SvmError("a model cannot go to standard output", "--output", "name a file")
    check_output(path, inputs)
    if os.path.isfile(path) and os.path.getsize(path) and not is_archive(path):
        raise SvmError("this file exists and is not a model", path, "choose another name with -o")


def save(model: Model, path: str, inputs: Iterable[str | None] = ()) -> None:
    check_model_path(path, inputs)
    record = dict(vars(model.record))
    held = model.record.holdout
    content = {
        "svmcli": __version__,
        "target": asdict(model.target),
        "roles": vars(model.roles),
        "formats": model.formats,
        "recipe": model.recipe.state(),
        "machine": model.machine.state(),
        "centre": model.centre,
        "scale": model.scale,
        "rule": model.rule.state(),
        # Optional parts stand at the top level, where a reader of format 1 passes over them.
        "rounded_hashes": record.pop("rounded_hashes"),
        "record": record | {"holdout": held and vars(held) | {"forecast": vars(held.forecast)}},
    }
    write_archive(path, content)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file. It holds only data, so opening one runs no code."""
    content = read_archive(os.fspath(path))
    try:
        model = _assemble(content)
        check_parts(model)
    except SvmError as error:
        raise SvmError(error.what, os.fspath(path), error.cure) from error
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        what = f"the model file is damaged ({type(error).__name__}: {error})"
        raise SvmError(what, os.fspath(path), "copy it again, or fit it again") from error
    return model


def as_model(model: Model | str | os.PathLike[str]) -> Model:
    return model if isinstance(model, Model) else load(model)


def _assemble(content: dict[str, Any]) -> Model:
    target = Target(**content["target"] | {"labels": tuple(content["target"]["labels"])})
    record = content["record"]
    held = content["record"]["holdout"]
    holdout = held and Scored(**held | {"forecast": ModelOutput(**held["forecast"])})
    return Model(
        Roles(**content["roles"]),
        dict(content["formats"]),
        Recipe.from_state(content["recipe"]),
        FittedSVM.from_state(content["machine"]),
        float(content["centre"]),
        float(content["scale"]),
        Postprocessor.from_state(target, content["rule"]),
        FitMetadata(
            **record | {"holdout": holdout, "rounded_hashes": content.get("rounded_hashes")}
        ),
    )
