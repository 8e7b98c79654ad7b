"""List what a model's recipes have learned: their steps, their features and column weights."""

from collections.abc import Mapping

import pandas as pd

from svmcli.errors import SvmError, listed
from svmcli.model.parts import FittedModel, Member
from svmcli.runtime.log import log_info
from svmcli.steps import Recipe
from svmcli.svm.local.model import LocalSVM


def by_member(model: FittedModel, tables: Mapping[int, pd.DataFrame]) -> pd.DataFrame:
    """Join tables that are keyed by member number. An average gets the first column `member`."""
    if len(model.members) == 1:
        return tables[1]
    return pd.concat(tables, names=["member"]).reset_index("member").reset_index(drop=True)


def recipe_steps(model: FittedModel) -> pd.DataFrame:
    """Return `number`, `step`, `column`, `learned` and `value` for all that each step learned."""
    return by_member(model, {number: recipe.tidy() for number, recipe in _recipes(model).items()})


def features(model: FittedModel) -> pd.DataFrame:
    """Return each `feature` that reaches an SVM, and the input `columns` that it comes from."""
    tables = {}
    for number, recipe in _recipes(model).items():
        columns = [listed(origin.columns) for origin in recipe.origins()]
        tables[number] = pd.DataFrame({"feature": recipe.features, "columns": columns})
    return by_member(model, tables)


def has_column_weights(model: FittedModel) -> bool:
    """Return whether any member has learned column weights."""
    return any(map(_weight_shares, model.members))


def _weight_shares(member: Member) -> list[tuple[str, float]]:
    """Return input columns with their shares of a member's distance, times the member's weight."""
    steps = [step for step in member.recipe.steps if step.name == "column_weights"]
    shares = [(column, float(share)) for step in steps for column, _, share in step.tidy()]
    if isinstance(member.svm, LocalSVM):
        low_rank = member.svm.parts.low_rank
        by_feature = low_rank.embedding.shares(low_rank.landmarks).tolist()
        columns = [origin.columns[0] for origin in member.recipe.origins()]
        shares = list(zip(columns, by_feature, strict=True))
    return [(column, member.weight * share) for column, share in shares]


def column_weights(model: FittedModel) -> pd.DataFrame:
    """Return each input `feature` and its `weight`, the largest first.

    A weight is the column's share of the mean squared distance between rows. In an average, it is
    the mean over the members that have column weights, each counting by its own weight.
    """
    if not has_column_weights(model):
        what = "the model has learned no column weights"
        raise SvmError(what, cure="use --show importance, or fit it again with --column-weights")
    log_info(
        "a column weight is its share of the distance between rows, not its importance; "
        "with few rows they stay nearly equal"
    )
    lines = [line for member in model.members for line in _weight_shares(member)]
    shares = pd.DataFrame(lines, columns=["feature", "weight"]).groupby("feature", sort=False).sum()
    shares /= shares["weight"].sum() or 1
    return shares.sort_values("weight", ascending=False, kind="stable").reset_index()


def _recipes(model: FittedModel) -> dict[int, Recipe]:
    return {number: member.recipe for number, member in enumerate(model.members, 1)}
