"""Save and load a model: the keys of its file, and the rules for the place where it is written."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from svmcli import __version__
from svmcli.dataset.decisions import Decision
from svmcli.dataset.hashing import KnownRows
from svmcli.dataset.roles import Roles
from svmcli.dataset.targets import Target
from svmcli.errors import SvmError
from svmcli.files.archive import load_archive, save_archive
from svmcli.files.outputs import MODEL, check_output, is_stream
from svmcli.files.privacy import privacy_scope
from svmcli.model.consistency import check_parts
from svmcli.model.data_file import DataFile
from svmcli.model.migration import from_format_1, from_format_2
from svmcli.model.parts import FitMetadata, FittedModel, Member, ScoredRows, TargetScaling
from svmcli.model.postprocessing import ModelOutput, Postprocessor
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
            if file_format == 1:
                content = from_format_1(content)
            if file_format <= 2:
                content = from_format_2(content)
            model = _restore_model(content, path, model_type)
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


# The functions below spell out every saved key, so that renaming a field cannot change the format.


def _model_state(model: FittedModel, path: str) -> dict[str, Any]:
    recipes = list(dict.fromkeys(member.recipe for member in model.members))
    return {
        "svmcli": __version__,
        "target": model.target.state(),
        "roles": model.roles.state(),
        "formats": model.formats,
        "recipes": [recipe.state() for recipe in recipes],
        "members": [_member_state(member, recipes) for member in model.members],
        "postprocessor": model.postprocessor.state(),
        "metadata": _metadata_state(model.metadata, path),
    }


def _restore_model(state: dict[str, Any], path: str, model_type: type[ModelType]) -> ModelType:
    target = Target.from_state(state["target"])
    recipes = [Recipe.from_state(recipe) for recipe in state["recipes"]]
    return model_type(
        roles=Roles.from_state(state["roles"]),
        formats=dict(state["formats"]),
        members=tuple(_restore_member(member, recipes) for member in state["members"]),
        postprocessor=Postprocessor.from_state(target, state["postprocessor"]),
        metadata=_restore_metadata(state["metadata"], path),
        path=path,
    )


def _member_state(member: Member, recipes: list[Recipe]) -> dict[str, Any]:
    scaling = member.scaling
    return {
        "recipe": recipes.index(member.recipe),
        "svm": member.svm.state(),
        "scaling": {
            "center": scaling.center,
            "scale": scaling.scale,
            "transform": scaling.transform,
            "shift": scaling.shift,
        },
        "weight": member.weight,
    }


def _restore_member(state: dict[str, Any], recipes: list[Recipe]) -> Member:
    saved = state["scaling"]
    scaling = TargetScaling(
        float(saved["center"]), float(saved["scale"]), saved["transform"], float(saved["shift"])
    )
    svm = (LocalSVM if "local" in state["svm"] else FittedSVM).from_state(state["svm"])
    return Member(recipes[state["recipe"]], svm, scaling, float(state["weight"]))


def _metadata_state(metadata: FitMetadata, path: str) -> dict[str, Any]:
    return {
        "config": metadata.config,
        "figures": metadata.figures,
        "support_rows": metadata.support_rows,
        "known_rows": metadata.known_rows.state(),
        "prior": metadata.prior,
        "weights": metadata.weights,
        "holdout": metadata.holdout and _holdout_state(metadata.holdout),
        "tuning": metadata.tuning,
        "search": metadata.search,
        "profile": metadata.profile,
        "data_file": metadata.data_file and metadata.data_file.state(path),
        "cells": metadata.cells,
        "warnings": [list(decision) for decision in metadata.warnings],
        "samples": metadata.samples,
    }


def _restore_metadata(state: dict[str, Any], path: str) -> FitMetadata:
    return FitMetadata(
        config=state["config"],
        figures=state["figures"],
        support_rows=state["support_rows"],
        known_rows=KnownRows.from_state(state["known_rows"]),
        prior=state["prior"],
        weights=state["weights"],
        holdout=state["holdout"] and _restore_holdout(state["holdout"]),
        tuning=state["tuning"],
        search=state["search"],
        profile=state["profile"],
        data_file=state["data_file"] and DataFile.from_state(state["data_file"], path),
        cells=state["cells"],
        warnings=[Decision(*fields) for fields in state["warnings"]],
        samples=state["samples"],
    )


def _holdout_state(holdout: ScoredRows) -> dict[str, Any]:
    output = holdout.output
    return {
        "rows": holdout.rows,
        "hashes": holdout.hashes,
        "truth": holdout.truth,
        "groups": holdout.groups,
        "decision": output.decision,
        "predicted": output.predicted,
        "probabilities": output.probabilities,
        "scores": output.scores,
    }


def _restore_holdout(state: dict[str, Any]) -> ScoredRows:
    output = ModelOutput(
        state["decision"], state["predicted"], state["probabilities"], state["scores"]
    )
    return ScoredRows(state["rows"], state["hashes"], state["truth"], output, state["groups"])
