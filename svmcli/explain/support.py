"""The support vectors: which rows they are, their coefficients, and where they lie."""

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.kernels.expansion import linear_sums
from svmcli.svm.machine import like
from svmcli.workflow.fitted.model import Model
from svmcli.workflow.fitted.prediction import as_labels

# A coefficient strictly within its bounds puts its row on the margin; one at a bound, past it.
_POSITIONS = {
    "classification": ("on margin", "inside margin"),
    "regression": ("on tube", "outside tube"),
    "novelty": ("on boundary", "outside boundary"),
}
_AT_BOUND = 1 - 1e-8


def support_vectors(model: Model) -> pd.DataFrame:
    """row (of the training file's data, from 1), class, against, coefficient, position.

    With more than two classes, a vector has a line for each class that it is used `against`.
    """
    machine = model.machine
    target = model.target
    if machine.spec.rank is not None:
        what = "an approximate model has landmarks, and no support vectors"
        raise SvmError(what, cure="fit it without --approximate")
    vectors, slots = np.nonzero(machine.coef.T)
    coef = machine.coef[slots, vectors]
    given = model.record.weights
    bounds = np.ones(len(coef)) if given is None else given["support"][vectors]
    columns = {"row": model.record.support_rows[vectors] + 1}
    if target.task == "classification":
        own = np.repeat(np.arange(machine.n_classes), machine.counts)[vectors]
        other = slots + (slots >= own)
        bounds = bounds * _class_costs(model, own, other, coef)
        columns["class"] = as_labels(target.labels, own)
        if machine.n_classes > 2:
            columns["against"] = as_labels(target.labels, other)
    elif target.task == "regression":
        bounds = bounds * machine.spec.cost
    at_bound = (np.abs(coef) >= _AT_BOUND * bounds).astype(np.intp)
    columns["coefficient"] = target.sign * coef
    columns["position"] = as_labels(_POSITIONS[target.task], at_bound)
    return pd.DataFrame(columns).sort_values("row", kind="stable", ignore_index=True)


def _class_costs(model: Model, own: np.ndarray, other: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """The bound on the coefficient of a row of weight 1, in each of these pairs of classes."""
    spec = model.machine.spec
    k = model.machine.n_classes
    given = model.record.weights
    by_class = np.array(spec.class_weight or np.ones(k))
    if spec.nu is None:
        return spec.cost * by_class[own]
    # Before they were scaled to a margin of 1, a pair's |coefficients| summed to nu x its weight.
    totals = by_class * (model.record.prior if given is None else given["classes"])
    pair = np.minimum(own, other) * k + np.maximum(own, other)
    sums = np.bincount(pair, np.abs(coef))[pair]
    return by_class[own] * sums / (spec.nu * (totals[own] + totals[other]))


def is_support_vector(model: Model, matrix: np.ndarray) -> np.ndarray:
    """Which rows of a prepared matrix equal a support vector, whatever file they come from."""
    vectors = model.machine.vectors
    if model.machine.spec.rank is not None:
        return np.zeros(matrix.shape[0], bool)
    direction = np.random.default_rng(0).normal(size=(1, vectors.shape[1]))
    rows, known = (linear_sums(each, direction)[:, 0] for each in (like(vectors, matrix), vectors))
    return np.isin(rows, known)
