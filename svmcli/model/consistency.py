"""Check that the parts of a loaded model belong together.

Checksums have ruled out accidental damage by now. These checks refuse a well-formed file whose
arrays have the wrong shapes, because compiled code trusts them.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from svmcli.files.options import Format
from svmcli.files.table import Table
from svmcli.kernels import KERNELS
from svmcli.model.parts import FittedModel, Member
from svmcli.settings.declared import SETTINGS
from svmcli.settings.expressions import read_definitions
from svmcli.steps import Recipe
from svmcli.steps.engine.columns import SPARSE


def check_parts(model: FittedModel) -> None:
    """Raise ValueError, or whatever a part of the wrong type raises when it is used."""
    for part, is_consistent in _CHECKS.items():
        if not is_consistent(model):
            raise ValueError(f"the {part} and the rest do not match")


def _all_text(values: Iterable[object]) -> bool:
    return set(map(type, values)) <= {str}


def _check_target(model: FittedModel) -> bool:
    target = model.target
    n_classes = len(target.labels) if target.task == "classification" else 0
    svms = [member.svm for member in model.members]
    return (
        {(svm.params.task, svm.n_classes) for svm in svms} == {(target.task, n_classes)}
        and n_classes != 1
        and _all_text(target.labels)
        and (target.task == "novelty" or isinstance(target.name, str))
        and (target.task == "regression" or len(target.labels) == (n_classes or 2))
        and target.positive in ((0, 1) if n_classes == 2 else (None,))
    )


def _check_columns(model: FittedModel) -> bool:
    return (
        model.inputs.keys() <= {*model.roles.predictors}
        and _all_text(model.roles.id)
        and model.derived.keys() <= dict(read_definitions(model.roles.derived)).keys()
        and all(map(_is_format, model.formats.values()))
    )


def _is_format(form: Format) -> bool:
    slips = form.get("slips", {})
    texts = [*form.get("na", ()), *form.get("spellings", ()), form.get("unit", "")]
    return form["kind"] in ("number", "text", "date") and _all_text(
        [*texts, *slips, *slips.values()]
    )


def _check_members(model: FittedModel) -> bool:
    weights = np.array([member.weight for member in model.members])
    return bool(
        (weights > 0).all()
        and abs(weights.sum() - 1) < 1e-6
        and all(member.scaling.transform in ("none", "log") for member in model.members)
        and all(map(_vectors_fit_recipe, model.members))
        and model.metadata.support_rows.shape == (model.n_support,)
    )


def _vectors_fit_recipe(member: Member) -> bool:
    svm = member.svm
    n_features = len(member.recipe.features)
    takes = KERNELS[svm.params.kernel.name].takes
    if takes == "precomputed":
        fits = bool(((svm.vectors >= 0) & (svm.vectors < n_features)).all())
    else:
        fits = svm.n_features == (None if takes == "string" else n_features)
    return bool(
        fits
        and svm.params.kernel.measure.n_warps in range(n_features + 1)
        and member.recipe.strings == (takes == "string")
        and np.isfinite(svm.coef).all()
        and np.isfinite(svm.intercept).all()
    )


def _check_recipes(model: FittedModel) -> bool:
    return all(map(_gives_its_features, {member.recipe for member in model.members}))


def _gives_its_features(recipe: Recipe) -> bool:
    """Pass a made-up row through the recipe, unless that would need an optional library."""
    if not _all_text(getattr(step, "level", "") for step in recipe.steps):
        return False
    if any(step.name == "fingerprint" for step in recipe.steps):
        return True
    columns = recipe.transform(_row_of_gaps(recipe.inputs))
    return [*columns.number_names, *columns.categories, *columns.sparse_names] == recipe.features


def _row_of_gaps(inputs: dict[str, str]) -> Table:
    """Return a table of one row, which is missing in every dense column and 0 in the sparse."""
    sparse_names = [name for name, kind in inputs.items() if kind == SPARSE]
    dense = [name for name, kind in inputs.items() if kind != SPARSE]
    frame = pd.DataFrame(np.full((1, len(dense)), np.nan), columns=dense)
    if not sparse_names:
        return Table(frame)
    from scipy.sparse import csr_array

    return Table(frame, sparse=csr_array((1, len(sparse_names))), sparse_names=sparse_names)


def _check_weights(model: FittedModel) -> bool:
    weights = model.metadata.weights
    svm = model.members[0].svm
    return weights is None or (
        weights["support"].shape == (model.n_support,)
        and weights["classes"].shape == (svm.n_classes or 1,)
    )


def _check_calibration(model: FittedModel) -> bool:
    postprocessor = model.postprocessor
    calibration = postprocessor.calibration
    conformal = postprocessor.conformal
    labels = model.target.labels
    if model.target.task == "regression":
        n_features = len(model.recipe.features)
        return calibration is None and (conformal is None or conformal.fits(n_features))
    if calibration is None:
        return conformal is None
    return (
        calibration.fits(len(labels))
        and len(postprocessor.class_weight or labels) == len(labels)
        and (conformal is None or conformal.fits(len(labels)))
    )


def _check_holdout(model: FittedModel) -> bool:
    holdout = model.metadata.holdout
    if holdout is None:
        return True
    output = holdout.output
    n_rows = len(holdout.rows)
    by_row = (holdout.rows, holdout.hashes, holdout.truth, output.predicted, holdout.groups)
    by_class = (output.probabilities, output.scores)
    n_classes = len(model.target.labels)
    return (
        all(values.shape == (n_rows,) for values in by_row if values is not None)
        and all(values.shape == (n_rows, n_classes) for values in by_class if values is not None)
        and any(values is not None for values in (output.decision, *by_class))
        and (output.decision is None or output.decision.shape == (n_rows, model.n_pairs))
    )


def _check_metadata(model: FittedModel) -> bool:
    metadata = model.metadata
    return (
        isinstance(metadata.config.get("data", ""), str)
        and metadata.config.keys() <= SETTINGS.keys()
        and {"rows", "converged"} <= metadata.figures.keys()
    )


_CHECKS: dict[str, Callable[[FittedModel], bool]] = {
    "target": _check_target,
    "columns": _check_columns,
    "support vectors": _check_members,
    "recipe": _check_recipes,
    "weights": _check_weights,
    "calibration": _check_calibration,
    "holdout": _check_holdout,
    "metadata": _check_metadata,
}
