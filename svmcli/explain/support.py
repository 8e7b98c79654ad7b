"""List the support vectors: which rows they are, their coefficients, and where they lie."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from svmcli.errors import SvmError
from svmcli.explain.evidence import Evidence
from svmcli.explain.recipes import by_member
from svmcli.files.table import Table
from svmcli.kernels import Rows
from svmcli.model.output_columns import as_labels
from svmcli.model.parts import FittedModel, Member
from svmcli.steps import Columns
from svmcli.svm.fitted import FittedSVM, like

# A coefficient strictly within its bounds puts its row on the margin; one at a bound, past it.
_POSITIONS = {
    "classification": ("on margin", "inside margin"),
    "regression": ("on tube", "outside tube"),
    "novelty": ("on boundary", "outside boundary"),
}
# The share of its bound from which a coefficient counts as being at the bound.
_AT_BOUND = 1 - 1e-8


def support_vectors(model: FittedModel) -> pd.DataFrame:
    """Return `row` (in the training file, from 1), `class`, `against`, `coefficient`, `position`.

    With more than two classes, a vector has a line for each class that it is used `against`.
    An average lists each member's, under its `member` number.
    """
    tables = {}
    start = 0
    for number, member in enumerate(model.members, 1):
        if member.svm.params.rank is None:
            tables[number] = _member_table(model, member.svm, start)
        start += len(member.svm.support)
    if not tables:
        what = "an approximate or local model has landmarks, and no support vectors"
        raise SvmError(what, cure="fit it again without --approximate and --local")
    return by_member(model, tables)


def _member_table(model: FittedModel, svm: FittedSVM, start: int) -> pd.DataFrame:
    """Return the lines of one SVM, whose vectors begin at `start` among those of all members."""
    target = model.target
    vectors, coef_rows = np.nonzero(svm.coef.T)
    coef = svm.coef[coef_rows, vectors]
    row_weights = model.metadata.weights
    bounds = np.ones(len(coef)) if row_weights is None else row_weights["support"][start + vectors]
    columns = {"row": model.metadata.support_rows[start + vectors] + 1}
    if target.task == "classification":
        own_class = np.repeat(np.arange(svm.n_classes), svm.counts)[vectors]
        other_class = coef_rows + (coef_rows >= own_class)
        bounds = bounds * _class_costs(model, svm, own_class, other_class, coef)
        columns["class"] = as_labels(target.labels, own_class)
        if svm.n_classes > 2:
            columns["against"] = as_labels(target.labels, other_class)
    elif target.task == "regression":
        bounds = bounds * svm.params.cost
        if svm.params.quantile is not None:
            bounds = bounds * np.where(coef > 0, svm.params.quantile, 1 - svm.params.quantile)
    columns["coefficient"] = target.sign * coef
    if svm.formulation.bounded:
        at_bound = np.abs(coef) >= _AT_BOUND * bounds
        columns["position"] = as_labels(_POSITIONS[target.task], at_bound.astype(np.intp))
    return pd.DataFrame(columns).sort_values("row", kind="stable", ignore_index=True)


def _class_costs(
    model: FittedModel, svm: FittedSVM, own: np.ndarray, other: np.ndarray, coef: np.ndarray
) -> np.ndarray:
    """Return the bound on the coefficient of a row of weight 1, in each of these class pairs."""
    params = svm.params
    class_weight = np.array(params.class_weight or np.ones(svm.n_classes))
    if params.nu is None:
        return params.cost * class_weight[own]
    # Before they were scaled to a margin of 1, a pair's |coefficients| summed to nu x its weight.
    row_weights = model.metadata.weights
    sizes = model.metadata.prior if row_weights is None else row_weights["classes"]
    totals = class_weight * sizes
    pair = np.minimum(own, other) * svm.n_classes + np.maximum(own, other)
    sums = np.bincount(pair, np.abs(coef))[pair]
    return class_weight[own] * sums / (params.nu * (totals[own] + totals[other]))


def is_support_vector(evidence: Evidence, data: Columns) -> np.ndarray:
    """Return which rows equal a support vector, whatever file they come from.

    None is marked in an approximate model, in an average, whose members each have their own, or
    under the squared loss, where every training row is one.
    """
    member, *others = evidence.model.members
    is_sparse_solution = member.svm.params.rank is None and member.svm.formulation.bounded
    vectors = _vectors(evidence) if is_sparse_solution and not others else None
    if vectors is None:
        return np.zeros(len(data), bool)
    matrix = like(vectors, member.recipe.apply(data, evidence.control).matrix)
    direction = np.random.default_rng(0).normal(size=matrix.shape[1]) * _reproducible(member)
    # Only equal rows share a random projection. BLAS would round it by a row's place in the matrix.
    keys, vector_keys = ((each * direction).sum(axis=1) for each in (matrix, vectors))
    return np.isin(keys, vector_keys) & direction.any()


def _reproducible(member: Member) -> np.ndarray:
    """Return which features a training row gets again. Target encoding is cross-fitted at first."""
    steps = member.recipe.steps
    encoded = {name for step in steps if step.name == "target_encode" for name in step.columns}
    return np.array([encoded.isdisjoint(origin.columns) for origin in member.recipe.origins()])


def _vectors(evidence: Evidence) -> Rows | None:
    """Return the support vectors. A linear model saves none, so they are sought in its data."""
    vectors = evidence.model.members[0].svm.vectors
    if vectors is None and evidence.data is not None:
        vectors = _linear_vectors_in(evidence, evidence.data)
    if vectors is None:
        with suppress(SvmError):
            vectors = _linear_vectors_in(evidence, evidence.training_part("train"))
    return vectors


def _linear_vectors_in(evidence: Evidence, table: Table) -> Rows | None:
    """Return the rows at the support vectors' places in `table`, if they give the SVM's weights."""
    member = evidence.model.members[0]
    places = pd.Index(table.rows).get_indexer(evidence.model.metadata.support_rows)
    if not len(places) or places.min() < 0:
        return None
    vectors = member.recipe.apply(table.take(places), evidence.control).matrix
    rebuilt = replace(member.svm, vectors=vectors, linear_weights=None)
    agrees = np.isclose(rebuilt.weights(), member.svm.weights())
    return vectors if agrees[:, _reproducible(member)].all() else None
