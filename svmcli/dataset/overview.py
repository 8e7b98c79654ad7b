"""The table of `svm check` and `svm inspect --show columns`: how each column is read and used."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from svmcli.dataset.decisions import Decision
from svmcli.dataset.derived import bind, sources
from svmcli.dataset.roles import Roles
from svmcli.dataset.targets import Target
from svmcli.files.table import Table
from svmcli.steps import Recipe
from svmcli.steps.engine.columns import spans
from svmcli.steps.engine.inputs import SELECTOR_KINDS
from svmcli.steps.engine.step import Filter

# The numbers that are sorted at once to count the distinct ones. More is slower.
SORTED_CELLS = 1 << 19


def count_cells(table: Table) -> dict[str, Any]:
    """Return the `column`, `type`, `missing` and `distinct` of each dense column, as lists."""
    frame = table.frame
    kinds = np.array(table.kinds[: frame.shape[1]])
    missing = np.zeros(len(kinds), np.int64)
    distinct = np.zeros(len(kinds), np.int64)
    numbers = np.flatnonzero(kinds == "number")
    for part in spans(len(numbers), SORTED_CELLS // len(frame)):
        places = numbers[part]
        ordered = np.sort(np.ascontiguousarray(frame.take(places, axis=1).to_numpy(float).T))
        missing[places] = np.isnan(ordered).sum(axis=1)
        distinct[places] = (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1) + ~np.isnan(ordered[:, 0])
    for place in np.flatnonzero(kinds != "number"):
        missing[place] = frame.iloc[:, place].isna().sum()
        distinct[place] = frame.iloc[:, place].nunique()
    names = frame.columns.tolist()
    return {"column": names, "type": kinds.tolist(), "missing": missing, "distinct": distinct}


def column_table(
    cells: dict[str, Any],
    roles: Roles,
    target: Target,
    recipes: Iterable[Recipe],
    decisions: Sequence[Decision],
) -> pd.DataFrame:
    """Return `column`, `type`, `role`, `missing`, `distinct`, `treatment` and `warning`.

    cells: what `count_cells` gave. Sparse columns, and those of an older model, have no counts.
    """
    treatments: dict[str, dict[str, None]] = defaultdict(dict)
    warnings: dict[str, dict[str, None]] = defaultdict(dict)
    for decision in decisions:
        if decision.column is not None and decision.level == "warning":
            warnings[decision.column][str(decision)] = None
    if target.name is not None:
        treatments[target.name][_target_treatment(target)] = None
    given = [name for name in cells["column"] if name not in roles.derived]
    for name, tree in bind(roles.derived.items(), given).items():
        treatments[name][f"derived as {roles.derived[name]}"] = None
        for source in sources(tree):
            treatments[source][f"gives {name}"] = None
    kinds = dict(zip(cells["column"], cells["type"], strict=True))
    for recipe in recipes:
        _describe_steps(recipe, treatments, warnings)
        kinds = {name: SELECTOR_KINDS[kind] for name, kind in recipe.inputs.items()} | kinds
    role_of = _roles_by_column(roles)
    names = list(dict.fromkeys([*cells["column"], *role_of]))
    counts = pd.DataFrame(cells).set_index("column").reindex(names)
    columns = {
        "column": names,
        "type": [kinds.get(name) for name in names],
        "role": [role_of.get(name, "ignored") for name in names],
        "missing": counts["missing"].astype("Int64").array,
        "distinct": counts["distinct"].astype("Int64").array,
        "treatment": ["; ".join(treatments[name]) for name in names],
        "warning": ["; ".join(warnings[name]) for name in names],
    }
    return pd.DataFrame(columns)


def _target_treatment(target: Target) -> str:
    if target.outlier_label is not None:
        return f"novelty, with {target.outlier_label} as outliers"
    if target.positive is not None:
        return f"classification, with {target.labels[target.positive]} as positive"
    if target.floor is not None:
        return f"regression, no less than {target.floor:g}"
    return target.task


def _roles_by_column(roles: Roles) -> dict[str, str]:
    """Return the role of each column that has one. Of several roles, the later here counts."""
    role_of = dict.fromkeys(roles.predictors, "predictor") | dict.fromkeys(roles.id, "id")
    if roles.strata is not None:
        role_of.setdefault(roles.strata, "strata")
    for role in ("fold_column", "time", "group", "weights", "target"):
        if getattr(roles, role) is not None:
            role_of[getattr(roles, role)] = role.removesuffix("_column")
    return role_of


def _describe_steps(
    recipe: Recipe, treatments: dict[str, dict[str, None]], warnings: dict[str, dict[str, None]]
) -> None:
    """Add the name of each step, and its warnings, to the input columns that it works on."""
    origins = recipe.all_origins()
    for step in recipe.steps:
        for feature in step.columns:
            for name in origins[feature].columns:
                treatments[name][step.name] = None
        texts = step.warnings()
        if isinstance(step, Filter):
            pairs = zip(step.columns, step.reasons, strict=True)
            texts = {feature: f"{step.name} dropped {feature}: {why}" for feature, why in pairs}
        for feature, text in texts.items():
            warnings[origins[feature].columns[0]][text] = None
