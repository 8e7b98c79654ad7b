"""Save and load a model: the keys of its file, and the rules for the place where it is written."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from svmcli import __version__
from svmcli.dataset.decisions import Decision
from svmcli.dataset.roles import Roles
from svmcli.errors import SvmError
from svmcli.files.archive import load_archive, save_archive
from svmcli.files.outputs import MODEL, check_output, is_stream
from svmcli.files.privacy import privacy_scope
from svmcli.model.consistency import check_parts
from svmcli.model.migration import upgraded
from svmcli.model.parts import FitMetadata, FittedModel, Member, TargetScaling
from svmcli.model.postprocessing import Postprocessor
from svmcli.runtime.log import log_warning
from svmcli.steps import Recipe
from svmcli.svm import FittedSVM
from svmcli.svm.local.model import LocalSVM

ModelType = TypeVar("ModelType", bound=FittedModel)

_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")


def default_path(data: str | None) -> str:
    """Return the data's name with `.svm`, in the current folder."""
    if data is None or data == "/dev/stdin" or is_stream(data):
        return "model.svm"
    path = Path(data)
    name = path.stem if path.suffix.lower() in _COMPRESSION_SUFFIXES else path.name
    return Path(name).stem + ".svm"


def check_model_path(path: str, inputs: Iterable[str | None] = ()) -> None:
    """Refuse, before training, a place that cannot be written or that holds something else."""
    if path == "-":
        raise SvmError("a model cannot go to standard output", "--output", "name a file")
    check_output(path, inputs, MODEL)


def save_model(
    model: FittedModel, path: str, inputs: Iterable[str | None] = (), default_name: bool = False
) -> str:
    """Write the model atomically without losing an earlier one, and return where it went.

    default_name: the user did not choose `path`, and so did not ask to replace what it holds.
    """
    check_model_path(path, inputs)
    if not model.converged and _holds_converged_model(path):
        stem, extension = os.path.splitext(path)
        beside = f"{stem}.unconverged{extension}"
        log_warning(f"{path} holds a converged model and stays as it is; this one goes to {beside}")
        return save_model(model, beside, inputs, default_name=True)
    with privacy_scope(model.privacy):
        save_archive(path, _model_state(model, path), default_name)
    return path


def load_model(path: str, model_type: type[ModelType]) -> ModelType:
    """Open a model file of any format. It holds only data, so opening one runs no code."""
    with privacy_scope():
        file_format, content = load_archive(path)
        try:
            model = _restore_model(upgraded(content, file_format), path, model_type)
            check_parts(model)
        except SvmError as error:
            raise SvmError(error.what, path, error.cure) from error
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            what = f"the model file is damaged ({type(error).__name__}: {error})"
            raise SvmError(what, path, "copy it again, or fit it again") from error
    return model


def _holds_converged_model(path: str) -> bool:
    """Return whether a file is there that is not known to be an unconverged model."""
    if is_stream(path) or not os.path.isfile(path) or not os.path.getsize(path):
        return False
    try:
        return load_model(path, FittedModel).converged
    except SvmError:
        return True


def _model_state(model: FittedModel, path: str) -> dict[str, Any]:
    recipes = list(dict.fromkeys(member.recipe for member in model.members))
    postprocessor = model.postprocessor.state()
    data_file = model.metadata.data_file and model.metadata.data_file.saved_in(path)
    return {
        "svmcli": __version__,
        "target": postprocessor.pop("target"),
        "roles": model.roles.state(),
        "formats": model.formats,
        "recipes": [recipe.state() for recipe in recipes],
        "members": [_member_state(member, recipes) for member in model.members],
        "postprocessor": postprocessor,
        "metadata": replace(model.metadata, data_file=data_file).state(),
    }


def _restore_model(state: dict[str, Any], path: str, model_type: type[ModelType]) -> ModelType:
    recipes = [Recipe.from_state(recipe) for recipe in state["recipes"]]
    metadata = FitMetadata.from_state(state["metadata"])
    data_file = metadata.data_file and metadata.data_file.loaded_from(path)
    warnings = [Decision(*fields) for fields in metadata.warnings]
    return model_type(
        roles=Roles.from_state(state["roles"]),
        formats=dict(state["formats"]),
        members=tuple(_restore_member(member, recipes) for member in state["members"]),
        postprocessor=Postprocessor.from_state(
            state["postprocessor"] | {"target": state["target"]}
        ),
        metadata=replace(metadata, data_file=data_file, warnings=warnings),
        path=path,
    )


def _member_state(member: Member, recipes: list[Recipe]) -> dict[str, Any]:
    return {
        "recipe": recipes.index(member.recipe),
        "svm": member.svm.state(),
        "scaling": member.scaling.state(),
        "weight": member.weight,
    }


def _restore_member(state: dict[str, Any], recipes: list[Recipe]) -> Member:
    svm = (LocalSVM if "local" in state["svm"] else FittedSVM).from_state(state["svm"])
    scaling = TargetScaling.from_state(state["scaling"])
    return Member(recipes[state["recipe"]], svm, scaling, float(state["weight"]))
