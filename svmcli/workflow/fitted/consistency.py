"""Whether the parts of a loaded model belong together. Checksums have ruled out accidents."""

from collections.abc import Callable, Iterable

import numpy as np

from svmcli.kernels import KERNELS
from svmcli.workflow.fitted.model import Model
from svmcli.workflow.settings.declared import SETTINGS


def check_parts(model: Model) -> None:
    """Raises ValueError, or whatever a part of the wrong type raises when it is used."""
    for part, is_sound in _CHECKS.items():
        if not is_sound(model):
            raise ValueError(f"the {part} and the rest do not match")


def _texts(values: Iterable[object]) -> bool:
    return set(map(type, values)) <= {str}


def _target(model: Model) -> bool:
    target = model.target
    k = model.machine.n_classes
    return (
        target.task == model.machine.spec.task
        and (target.task != "classification" or len(target.labels) == k > 1)
        and _texts(target.labels)
        and isinstance(target.name, type(None) if target.task == "novelty" else str)
        and target.positive in ((0, 1) if k == 2 else (None,))
    )


def _columns(model: Model) -> bool:
    return (
        model.recipe.inputs.keys() <= {*model.roles.predictors}
        and _texts(model.roles.id)
        and all(
            form["kind"] in ("number", "text", "date")
            and _texts([*form.get("na", ()), *form.get("spellings", ()), form.get("unit", "")])
            for form in model.formats.values()
        )
    )


def _recipe(model: Model) -> bool:
    """A stored row must pass through it, unless that would need an optional library."""
    recipe = model.recipe
    rows = model.sample("train")
    if not _texts(getattr(step, "level", "") for step in recipe.steps):
        return False
    if rows is None or any(step.name == "fingerprint" for step in recipe.steps):
        return True
    columns = recipe.transform(rows.take([0]))
    return [*columns.number_names, *columns.categories, *columns.sparse_names] == recipe.features


def _vectors(model: Model) -> bool:
    machine = model.machine
    width = len(model.recipe.features)
    takes = KERNELS[machine.spec.kernel.name].takes
    if takes == "precomputed":
        fit = bool(((machine.vectors >= 0) & (machine.vectors < width)).all())
    else:
        fit = machine.vectors.shape[1:] == (() if takes == "string" else (width,))
    return bool(
        fit
        and model.recipe.strings == (takes == "string")
        and model.record.support_rows.shape == machine.support.shape
        and np.isfinite(machine.coef).all()
        and np.isfinite(machine.intercept).all()
    )


def _weights(model: Model) -> bool:
    weights = model.record.weights
    machine = model.machine
    return weights is None or (
        weights["support"].shape == machine.support.shape
        and weights["classes"].shape == (machine.n_classes or 1,)
    )


def _calibration(model: Model) -> bool:
    calibration = model.rule.calibration
    labels = model.target.labels
    return calibration is None or (
        calibration.slopes.shape == calibration.offsets.shape == model.machine.intercept.shape
        and calibration.n_classes == len(model.rule.class_weight or labels) == len(labels)
    )


def _holdout(model: Model) -> bool:
    held = model.record.holdout
    return held is None or (
        held.forecast.decision.shape == (len(held.rows), len(model.machine.intercept))
        and held.rows.shape == held.hashes.shape == held.truth.shape
        and held.rows.shape == held.forecast.predicted.shape
    )


def _record(model: Model) -> bool:
    record = model.record
    rounded = model.record.rounded_hashes
    return (
        record.hashes.dtype == np.uint64
        and (rounded is None or (rounded.dtype, rounded.shape) == (np.uint64, record.hashes.shape))
        and isinstance(record.config.get("data", ""), str)
        and record.config.keys() <= SETTINGS.keys()
        and {"rows", "converged"} <= record.figures.keys()
    )


_CHECKS: dict[str, Callable[[Model], bool]] = {
    "target": _target,
    "columns": _columns,
    "support vectors": _vectors,
    "recipe": _recipe,
    "weights": _weights,
    "calibration": _calibration,
    "holdout": _holdout,
    "record": _record,
}
