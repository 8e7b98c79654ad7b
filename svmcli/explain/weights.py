"""A linear model's hyperplanes, for the features as the SVM sees them and in original units."""

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.svm import class_pairs
from svmcli.workflow.fitted.model import Model
from svmcli.workflow.fitted.prediction import as_labels

MAX_WEIGHTS = 20_000_000
INTERCEPT = "(intercept)"
MARGIN = "(margin width)"


def weights(model: Model) -> pd.DataFrame:
    """pair, feature, weight, weight_original, favours; then each pair's intercept and margin.

    `weight_original` undoes the scaling of the predictors and of a regression's target. A text
    model's features come largest first, less those that have no weight.
    """
    machine = model.machine
    target = model.target
    features = model.recipe.features
    if (kernel := machine.spec.kernel.name) != "linear":
        cure = "use --show importance, or fit with --kernel linear"
        raise SvmError(f"only a linear model has weights, and the kernel is {kernel}", cure=cure)
    if (count := len(machine.intercept) * len(features)) > MAX_WEIGHTS:
        what = f"the model has {count:,} weights, and a table holds up to {MAX_WEIGHTS:,}"
        raise SvmError(what, cure="read them in Python, from model.machine.weights()")
    scaled, original = _hyperplanes(model)
    names = [*features, INTERCEPT, MARGIN][: scaled.shape[1]]
    pairs, places = _lines(model, scaled)
    table = pd.DataFrame(
        {
            "feature": as_labels(names, places),
            "weight": scaled[pairs, places],
            "weight_original": original[pairs, places],
        }
    )
    if target.task != "classification":
        return table
    first, second = np.array(class_pairs(len(target.labels)))[pairs].T
    favoured = np.where(target.sign * scaled[pairs, places] > 0, first, second)
    favoured[(places >= len(features)) | (scaled[pairs, places] == 0)] = -1
    table["favours"] = as_labels(target.labels, favoured)
    if len(target.labels) > 2:
        sides = (pd.Series(as_labels(target.labels, codes)) for codes in (first, second))
        table.insert(0, "pair", next(sides) + "/" + next(sides))
    return table


def _hyperplanes(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Scaled and original (pairs, terms): the weights, the intercept, and 2 / |weights|."""
    sign = model.target.sign
    origins = model.recipe.origins()
    slopes = sign * model.machine.weights()
    intercept = sign * model.machine.intercept
    centres, scales = np.array([(origin.centre, origin.scale) for origin in origins]).T
    unscaled = slopes / scales * model.scale
    terms = [
        [slopes, intercept],
        [unscaled, intercept * model.scale + model.centre - (unscaled * centres).sum(axis=1)],
    ]
    if model.target.task == "classification":
        for each in terms:
            length = np.linalg.norm(each[0], axis=1)
            each.append(2 / np.where(length > 0, length, np.nan))
    scaled, original = (np.column_stack(each) + 0.0 for each in terms)
    return scaled, original


def has_words(model: Model) -> bool:
    return any(step.name == "tfidf" for step in model.recipe.steps)


def _lines(model: Model, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pair and the term of each line of the table."""
    pairs, places = np.meshgrid(*map(np.arange, scaled.shape), indexing="ij")
    if not has_words(model):
        return pairs.ravel(), places.ravel()
    count = len(model.recipe.features)
    places[:, :count] = np.argsort(-np.abs(scaled[:, :count]), axis=1, kind="stable")
    kept = (scaled[pairs, places] != 0) | (places >= count)
    return pairs[kept], places[kept]
