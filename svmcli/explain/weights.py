"""List a linear model's hyperplanes, for the scaled features and in the columns' own units."""

import numpy as np
import pandas as pd

from svmcli.dataset.targets import Target
from svmcli.errors import SvmError
from svmcli.explain.recipes import by_member, column_weights, has_column_weights
from svmcli.model.output_columns import as_labels
from svmcli.model.parts import FittedModel, Member
from svmcli.runtime.log import log_info
from svmcli.svm import class_pairs

# A table of this many lines takes about 2 GB.
MAX_WEIGHTS = 20_000_000
INTERCEPT = "(intercept)"
MARGIN = "(margin width)"


def weights(model: FittedModel) -> pd.DataFrame:
    """Return `pair`, `feature`, `weight`, `weight_original` and `favours`.

    Each pair's features are followed by its intercept and its margin width. `weight_original`
    undoes the scaling of the predictors and of a regression's target. A model of several members
    lists each linear one, under its `member` number. A model with no linear member gives its
    `column_weights` instead, if it has them.
    """
    linear = linear_members(model)
    if not linear and has_column_weights(model):
        return column_weights(model)
    if not linear:
        kernel = model.members[0].svm.params.kernel.name
        cure = "use --show importance, or fit it again with --kernel linear"
        raise SvmError(f"only a linear model has weights, and the kernel is {kernel}", cure=cure)
    count = model.n_pairs * sum(len(member.recipe.features) for member in linear.values())
    if count > MAX_WEIGHTS:
        what = f"the model has {count:,} weights, and a table holds up to {MAX_WEIGHTS:,}"
        raise SvmError(what, cure="read them in Python, from model.members[0].svm.weights()")
    if any(member.scaling.transform == "log" for member in linear.values()):
        log_info(f"with a log target, the weights add up to the logarithm of {model.target.name}")
    tables = {number: _member_table(member, model.target) for number, member in linear.items()}
    return by_member(model, tables)


def linear_members(model: FittedModel) -> dict[int, Member]:
    """Return the members that have the linear kernel, by their number from 1."""
    members = enumerate(model.members, 1)
    return {number: each for number, each in members if each.svm.params.kernel.name == "linear"}


def has_words(member: Member) -> bool:
    """Return whether some features are the words of a text."""
    return any(step.name == "tfidf" for step in member.recipe.steps)


def _member_table(member: Member, target: Target) -> pd.DataFrame:
    features = member.recipe.features
    scaled, original = _hyperplanes(member, target)
    names = [*features, INTERCEPT, MARGIN][: scaled.shape[1]]
    pairs, terms = _lines(member, scaled)
    weight = scaled[pairs, terms]
    table = pd.DataFrame(
        {
            "feature": as_labels(names, terms),
            "weight": weight,
            "weight_original": original[pairs, terms],
        }
    )
    if target.task != "classification":
        return table
    classes = np.array(class_pairs(len(target.labels)))
    favoured = np.where(target.sign * weight > 0, classes[pairs, 0], classes[pairs, 1])
    favoured[(terms >= len(features)) | (weight == 0)] = -1
    table["favours"] = as_labels(target.labels, favoured)
    if len(target.labels) > 2:
        pair_names = [f"{target.labels[a]}/{target.labels[b]}" for a, b in classes]
        table.insert(0, "pair", as_labels(pair_names, pairs))
    return table


def _hyperplanes(member: Member, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Return the scaled and the original terms (pairs, terms): weights, intercept and margin."""
    slopes = target.sign * member.svm.weights()
    intercept = target.sign * member.svm.intercept
    centers, scales = np.array([(each.center, each.scale) for each in member.recipe.origins()]).T
    original_slopes = slopes / scales * member.scaling.scale
    original_intercept = intercept * member.scaling.scale + member.scaling.center
    original_intercept -= (original_slopes * centers).sum(axis=1)

    def joined(slopes: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        terms = [slopes, intercept]
        if target.task == "classification":
            length = np.linalg.norm(slopes, axis=1)
            terms.append(2 / np.where(length > 0, length, np.nan))
        # Adding 0.0 turns -0.0 into 0.0.
        return np.column_stack(terms) + 0.0

    return joined(slopes, intercept), joined(original_slopes, original_intercept)


def _lines(member: Member, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pair and the term of each line. Words come largest first, and without zeros."""
    pairs, terms = np.meshgrid(*map(np.arange, scaled.shape), indexing="ij")
    if not has_words(member):
        return pairs.ravel(), terms.ravel()
    n_features = len(member.recipe.features)
    terms[:, :n_features] = np.argsort(-np.abs(scaled[:, :n_features]), axis=1, kind="stable")
    kept = (scaled[pairs, terms] != 0) | (terms >= n_features)
    return pairs[kept], terms[kept]
