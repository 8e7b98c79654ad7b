"""The part that each column plays: target, predictor, identifier, weight or group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from svmcli.errors import SvmError, listed
from svmcli.files.options import ROW_WEIGHTS, Hints
from svmcli.files.selectors import find_column, fold, is_unnamed, select_columns
from svmcli.files.table import Table
from svmcli.workflow.data.identifiers import COUNTER, identifiers, is_free_text
from svmcli.workflow.notes import log_info
from svmcli.workflow.settings.declared import Settings, option_name

TARGET_NAMES = ("target", "label", "class", "outcome")
# What --group takes besides a column. A column of such a name comes first.
GROUP_WORDS = ("none", "rows", "scaffold")

_ONE_COLUMN = ("target", "weights", "strata", "group", "time", "fold_column")
_READ_AS_TEXT = ("ignore", "id", "categorical", "text", "smiles")
_NEVER_PREDICTORS = ("target", "weights", "group", "fold_column")


@dataclass(frozen=True)
class Roles:
    """The exact names of the columns in each role.

    `categorical`, `text` and `smiles` are among the predictors.
    scaffolds: whether rows are grouped by the scaffolds of the first `smiles` column.
    stretches: whether the rows were a series in time, and so were split in whole stretches.
    """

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
    scaffolds: bool = False
    stretches: bool = False

    def state(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "weights": self.weights,
            "strata": self.strata,
            "group": self.group,
            "time": self.time,
            "fold_column": self.fold_column,
            "categorical": self.categorical,
            "text": self.text,
            "smiles": self.smiles,
            "id": self.id,
            "predictors": self.predictors,
            "scaffolds": self.scaffolds,
            "stretches": self.stretches,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Roles":
        """Rebuild saved roles. Format 1 lacks the last two keys."""
        return cls(
            target=state["target"],
            weights=state["weights"],
            strata=state["strata"],
            group=state["group"],
            time=state["time"],
            fold_column=state["fold_column"],
            categorical=state["categorical"],
            text=state["text"],
            smiles=state["smiles"],
            id=state["id"],
            predictors=state["predictors"],
            scaffolds=bool(state.get("scaffolds") and state["smiles"]),
            stretches=bool(state.get("stretches")),
        )


def reading_hints(settings: Settings) -> Hints:
    """Tell the reader which columns to expect, and to read as text those not used as numbers."""
    expected = [getattr(settings, role) for role in _ONE_COLUMN if getattr(settings, role)]
    if settings.group in GROUP_WORDS:
        expected.remove(settings.group)
    text = [pattern for role in _READ_AS_TEXT for pattern in getattr(settings, role)]
    if settings.group:
        text.append(settings.group)
    if text:
        # A glob must not turn the target, or another column that is needed as numbers, into text.
        strata = None if settings.strata == settings.group else settings.strata
        typed = filter(None, (settings.target, settings.weights, settings.time, strata))
        text += [f"-{name}" for name in typed if not _names_outright(settings.categorical, name)]
    return Hints(expected, text, precomputed=settings.kernel == "precomputed")


def _names_outright(patterns: Sequence[str], name: str) -> bool:
    """Return whether the patterns hold the name itself, and not only a glob that matches it."""
    return fold(name) in {fold(part) for pattern in patterns for part in pattern.split(",")}


def group_word(table: Table, settings: Settings) -> str | None:
    """Return the value of --group if it is one of GROUP_WORDS and names no column."""
    if settings.group in GROUP_WORDS and settings.group not in map(fold, table.frame.columns):
        return settings.group
    return None


def find_target(table: Table, settings: Settings) -> Roles:
    """Return the roles that options give, with the target. `find_predictors` completes them."""
    word = group_word(table, settings)
    if word is not None:
        settings = replace(settings, group=None)
    single = {role: _one_column(table, settings, role) for role in _ONE_COLUMN}
    several = {role: _columns(table, settings, role) for role in ("features", *_READ_AS_TEXT)}
    file_weights = ROW_WEIGHTS in table.frame and ROW_WEIGHTS not in several["ignore"]
    if file_weights and single["weights"] is None:
        single["weights"] = ROW_WEIGHTS
        log_info("rows are weighted as the file says (--weights names another column)")
    if single["target"] is None and settings.task != "novelty":
        taken = {single[role] for role in (*_NEVER_PREDICTORS, "time")}
        taken.update(*(several[role] for role in ("ignore", "id", "text", "smiles")))
        free = [name for name in table.names if name not in taken]
        single["target"] = _default_target(table, free)
    _refuse_two_roles(single, settings)

    barred = {ROW_WEIGHTS, *(single[role] for role in _NEVER_PREDICTORS)}
    barred.update(several["id"], several["ignore"])
    chosen = set(several["features"] if settings.features else table.names)
    chosen.update(several["text"], several["smiles"])
    roles = Roles(
        **single,
        categorical=several["categorical"],
        text=[name for name in several["text"] if name not in barred],
        smiles=[name for name in several["smiles"] if name not in barred],
        id=[name for name in several["id"] if name != single["target"]],
        predictors=[name for name in table.names if name in chosen and name not in barred],
        scaffolds=word == "scaffold",
        stretches=False,
    )
    if roles.scaffolds and not roles.smiles:
        raise SvmError("scaffolds need molecules", "--group", "name their column with --smiles")
    return roles


def _one_column(table: Table, settings: Settings, role: str) -> str | None:
    typed = getattr(settings, role)
    if not typed:
        return None
    return find_column(typed, table.names, f"{table.source}, {option_name(role)}")


def _columns(table: Table, settings: Settings, role: str) -> list[str]:
    patterns = getattr(settings, role)
    if not patterns:
        return []
    where = f"{table.source}, {option_name(role)}"
    return select_columns(patterns, table.names, table.kinds, where)


def _default_target(table: Table, free: list[str]) -> str:
    if not free:
        raise SvmError("no column is left to be the target", table.source, "name it with --target")
    named = [name for wanted in TARGET_NAMES for name in free if name.casefold() == wanted]
    headed = [name for name in free if not is_unnamed(name)]
    target = named[0] if named else (headed or free)[-1]
    if named:
        reason = "by its name"
    elif target == table.names[-1]:
        reason = "the last column"
    else:
        reason = "the last column with no other role"
    log_info(f"target: {target}, {reason} (--target changes it)")
    return target


def _refuse_two_roles(single: dict[str, str | None], settings: Settings) -> None:
    for role in _NEVER_PREDICTORS:
        name = single[role]
        if name is None:
            continue
        others = ["features", "text", "smiles"]
        if role == "target":
            others += ["id", "ignore"]
        elif name == single["target"]:
            raise SvmError(f"{name} is the target", option_name(role), "name another column")
        for other in others:
            if _names_outright(getattr(settings, other), name):
                what = f"{name} is the {role.removesuffix('_column')} column"
                cure = f"remove it, or change {option_name(role)}"
                raise SvmError(what, option_name(other), cure)


def chosen_predictors(table: Table, roles: Roles, settings: Settings) -> set[str]:
    """Return the columns that the user asked for as predictors, which no inference removes."""
    chosen = {*roles.categorical, *roles.text, *roles.smiles}
    for step in settings.recipe or ():
        if step.name in ("tfidf", "fingerprint", "categorical") and step.settings.get("columns"):
            chosen.update(select_columns(step.settings["columns"], table.names, strict=False))
    if settings.features:
        chosen.update(roles.predictors)
    return chosen


def find_predictors(table: Table, roles: Roles, settings: Settings) -> Roles:
    """Take what looks like an identifier out of the predictors, unless the user chose it."""
    chosen = chosen_predictors(table, roles, settings)
    if settings.task == "novelty" and not settings.features:
        roles = _without_labels(roles)
    if roles.time is not None and roles.time not in chosen:
        roles = _without_time(table, roles, roles.time)
    given = {*chosen, *roles.id, roles.time, *_columns(table, settings, "ignore")}
    given.update(getattr(roles, role) for role in _NEVER_PREDICTORS)
    found = identifiers(table, [name for name in table.frame if name not in given])
    predictors = [name for name in roles.predictors if name not in found]
    if not predictors:
        predictors = [name for name in roles.predictors if found[name] == COUNTER][-1:]
    used = set(predictors)
    _note_identifiers(table, set(roles.predictors) - chosen, found, used)
    ids = {*roles.id, *found}
    return replace(
        roles,
        predictors=predictors,
        categorical=[name for name in roles.categorical if name in used],
        id=[name for name in table.names if name in ids and name not in used],
    )


def without_predictor(roles: Roles, name: str) -> Roles:
    return replace(roles, predictors=[other for other in roles.predictors if other != name])


def _without_labels(roles: Roles) -> Roles:
    labels = [name for name in roles.predictors if name.casefold() in TARGET_NAMES]
    if labels:
        log_info(
            f"left out, as novelty detection has no target: {listed(labels)} (--features uses it)"
        )
    return replace(roles, predictors=[name for name in roles.predictors if name not in labels])


def _without_time(table: Table, roles: Roles, name: str) -> Roles:
    """Leave out a --time column of numbers, whose new values all lie beyond those trained on.

    A column of dates stays, because the default recipe takes only its cycles.
    """
    is_date = table.column(name).dtype.kind == "M"
    if is_date or name not in roles.predictors or len(roles.predictors) == 1:
        return roles
    log_info(f"{name} orders the rows, and is no predictor (--features makes it one)")
    return without_predictor(roles, name)


def _note_identifiers(
    table: Table, offered: set[str], found: dict[str, str], used: set[str]
) -> None:
    for name, kind in zip(table.names, table.kinds, strict=True):
        if name not in offered:
            continue
        if kind == "text" and is_free_text(table.frame[name]):
            role = "as categories" if name in used else "as an identifier"
            log_info(f"{name} looks like free text, but is taken {role} (--text uses its words)")
        elif name not in used:
            log_info(f"identifier: {name}, {found[name]} (--features makes it a predictor)")
