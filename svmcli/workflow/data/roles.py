"""The part that each column plays: target, predictor, identifier, weight, group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from svmcli.errors import SvmError, listed
from svmcli.files.options import Hints
from svmcli.files.selectors import find_column, fold, select_columns
from svmcli.files.table import Table
from svmcli.workflow.data.identifiers import ROW_NUMBERS, identifiers, is_free_text
from svmcli.workflow.notes import log_info
from svmcli.workflow.settings.declared import Settings, option_name

TARGET_NAMES = ("target", "label", "class", "outcome")
_SINGLE = ("target", "weights", "strata", "group", "time", "fold_column")
_SEVERAL = ("features", "ignore", "id", "categorical", "text", "smiles")
_NO_PREDICTORS = ("target", "weights", "group", "fold_column")


@dataclass(frozen=True)
class Roles:
    """Exact column names. `categorical`, `text` and `smiles` are among the predictors."""

    target: str | None
    weights: str | None
    strata: str | None
    group: str | None
    time: str | None
    fold_column: str | None
    categorical: list[str]
    text: list[str]
    smiles: list[str]
    id: list[str]
    predictors: list[str]


def reading_hints(settings: Settings) -> Hints:
    """Columns that are not used as numbers are read as text, so that no cell of theirs is wrong."""
    expected = [name for key in _SINGLE if (name := getattr(settings, key))]
    text = [pattern for key in _SEVERAL[1:] for pattern in getattr(settings, key)]
    text += [name for name in [settings.group] if name]
    strata = None if settings.strata == settings.group else settings.strata
    typed = filter(None, (settings.target, settings.weights, settings.time, strata))
    spared = [f"-{name}" for name in typed if not _names_outright(settings.categorical, name)]
    return Hints(expected, [*text, *spared] if text else [])


def _names_outright(patterns: Sequence[str], name: str) -> bool:
    return fold(name) in {fold(part) for pattern in patterns for part in pattern.split(",")}


def find_target(table: Table, settings: Settings) -> Roles:
    """The roles that options give, and the target. Predictors and identifiers are still to find."""
    names = table.names
    kinds = table.kinds
    single = {
        key: typed and find_column(typed, names, f"{table.source}, {option_name(key)}")
        for key in _SINGLE
        for typed in [getattr(settings, key)]
    }
    several = {
        key: select_columns(patterns, names, kinds, f"{table.source}, {option_name(key)}")
        if (patterns := getattr(settings, key))
        else []
        for key in _SEVERAL
    }
    if single["target"] is None and settings.task != "novelty":
        taken = {single[key] for key in (*_NO_PREDICTORS, "time")}
        taken.update(*(several[key] for key in ("ignore", "id", "text", "smiles")))
        single["target"] = _default_target(table, [name for name in names if name not in taken])
    _refuse_two_roles(single, settings)
    reserved = {single[key] for key in _NO_PREDICTORS} | set(several["id"])
    barred = reserved | set(several["ignore"])
    chosen = {*(several["features"] if settings.features else names)}
    chosen.update(several["text"], several["smiles"])
    return Roles(
        **single,
        categorical=several["categorical"],
        text=[name for name in several["text"] if name not in barred],
        smiles=[name for name in several["smiles"] if name not in barred],
        id=[name for name in several["id"] if name != single["target"]],
        predictors=[name for name in names if name in chosen and name not in barred],
    )


def _default_target(table: Table, free: list[str]) -> str:
    if not free:
        raise SvmError("no column is left to be the target", table.source, "name it with --target")
    named = [name for wanted in TARGET_NAMES for name in free if name.casefold() == wanted]
    last = (
        "the last column" if free[-1] == table.names[-1] else "the last column with no other role"
    )
    target, why = (named[0], "by its name") if named else (free[-1], last)
    log_info(f"target: {target}, {why} (--target changes it)")
    return target


def _refuse_two_roles(single: dict[str, str | None], settings: Settings) -> None:
    target = single["target"]
    for key in _NO_PREDICTORS:
        if (name := single[key]) is None:
            continue
        if key != "target" and name == target:
            raise SvmError(f"{name} is the target", option_name(key), "name another column")
        for other in ("features", "text", "smiles", *(("id", "ignore") if key == "target" else ())):
            if _names_outright(getattr(settings, other), name):
                what = f"{name} is the {key.removesuffix('_column')} column"
                raise SvmError(what, option_name(other), f"remove it, or change {option_name(key)}")


def find_predictors(table: Table, roles: Roles, settings: Settings) -> Roles:
    """Move what looks like an identifier out of the predictors, unless the user chose it."""
    chosen = {*roles.categorical, *roles.text, *roles.smiles, *_named_by_steps(table, settings)}
    if settings.features:
        chosen.update(roles.predictors)
    elif settings.task == "novelty":
        roles = _without_labels(roles)
    given = {*chosen, *roles.id, *(getattr(roles, key) for key in _NO_PREDICTORS)}
    if settings.ignore:
        given.update(select_columns(settings.ignore, table.names, table.kinds))
    found = identifiers(table, [name for name in table.frame if name not in given])
    predictors = [name for name in roles.predictors if name not in found]
    if not predictors:
        predictors = [name for name in roles.predictors if found[name] == ROW_NUMBERS][-1:]
    _tell_of_columns(table, roles, found, predictors, chosen)
    used = set(predictors)
    ids = {*roles.id, *found}
    return replace(
        roles,
        predictors=predictors,
        categorical=[name for name in roles.categorical if name in used],
        id=[name for name in table.names if name in ids and name not in used],
    )


def _named_by_steps(table: Table, settings: Settings) -> list[str]:
    return [
        name
        for step in settings.recipe or ()
        if step.name in ("tfidf", "fingerprint", "categorical") and step.settings.get("columns")
        for name in select_columns(step.settings["columns"], table.names, strict=False)
    ]


def _without_labels(roles: Roles) -> Roles:
    labels = [name for name in roles.predictors if name.casefold() in TARGET_NAMES]
    if labels:
        log_info(
            f"left out, as novelty detection has no target: {listed(labels)} (--features uses it)"
        )
    return replace(roles, predictors=[name for name in roles.predictors if name not in labels])


def _tell_of_columns(
    table: Table, roles: Roles, found: dict[str, str], predictors: list[str], chosen: set[str]
) -> None:
    offered = set(roles.predictors)
    used = set(predictors)
    for name, kind in zip(table.names, table.kinds, strict=True):
        if name not in offered or name in chosen:
            continue
        if kind == "text" and is_free_text(table.frame[name]):
            role = "as categories" if name in used else "as an identifier"
            log_info(f"{name} looks like free text, but is taken {role} (--text uses its words)")
        elif name not in used:
            log_info(f"identifier: {name}, {found[name]} (--features makes it a predictor)")
