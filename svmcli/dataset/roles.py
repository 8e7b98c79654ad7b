"""The part that each column plays: target, predictor, identifier, weight or group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from svmcli.dataset.decisions import Decision
from svmcli.dataset.derived import bind, sources, typed_sources
from svmcli.dataset.identifiers import COUNTER, identifiers, is_free_text
from svmcli.errors import SvmError
from svmcli.files.options import ROW_WEIGHTS, Hints
from svmcli.files.saved import Saved
from svmcli.files.selectors import find_column, fold, is_unnamed, select_columns
from svmcli.files.table import Table
from svmcli.settings.declared import Settings, option_name

TARGET_NAMES = ("target", "label", "class", "outcome")
# What --group and --time take besides a column. A column of such a name comes first.
KEYWORDS = {"group": ("none", "rows", "scaffold"), "time": ("none",)}

_ONE_COLUMN = ("target", "weights", "strata", "group", "time", "fold_column")
_READ_AS_TEXT = ("ignore", "id", "categorical", "text", "smiles")
_NEVER_PREDICTORS = ("target", "weights", "group", "fold_column")


@dataclass(frozen=True)
class Roles(Saved):
    """The exact names of the columns in each role.

    `categorical`, `text` and `smiles` are among the predictors.
    scaffolds: whether rows are grouped by the scaffolds of the first `smiles` column.
    derived: the expression of each column that is computed from others.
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
    derived: dict[str, str] = field(default_factory=dict)


def reading_hints(settings: Settings) -> Hints:
    """Tell the reader which columns to expect, and to read as text those not used as numbers."""
    named = {role: getattr(settings, role) for role in _ONE_COLUMN}
    expected = [name for role, name in named.items() if name and name not in KEYWORDS.get(role, ())]
    text = [pattern for role in _READ_AS_TEXT for pattern in getattr(settings, role)]
    if settings.group:
        text.append(settings.group)
    if text:
        # A glob must not turn the target, or another column that is needed as numbers, into text.
        strata = None if settings.strata == settings.group else settings.strata
        typed = filter(None, (settings.target, settings.weights, settings.time, strata))
        text += [f"-{name}" for name in typed if not _names_outright(settings.categorical, name)]
        text += [f"-{name}" for name in typed_sources(settings.derive)]
    return Hints(expected, text, precomputed=settings.kernel == "precomputed")


def _names_outright(patterns: Sequence[str], name: str) -> bool:
    """Return whether the patterns hold the name itself, and not only a glob that matches it."""
    return fold(name) in {fold(part) for pattern in patterns for part in pattern.split(",")}


def read_as_text(table: Table, roles: Roles, settings: Settings) -> list[str]:
    """Return the columns that options, and not their cells, made text. Free text is left out."""
    named = {*roles.id, *roles.categorical, *_columns(table, settings, "ignore")}
    typed = (roles.target, roles.strata, *roles.derived)
    return [name for name in table.frame if name in named and name not in typed]


def keyword_of(role: str, table: Table, settings: Settings) -> str | None:
    """Return the value of --group or --time if it is one of KEYWORDS and names no column."""
    value = getattr(settings, role)
    if value in KEYWORDS.get(role, ()) and value not in map(fold, table.frame.columns):
        return value
    return None


def find_target(table: Table, settings: Settings, record: list[Decision]) -> Roles:
    """Return the roles that options give, with the target. `find_predictors` completes them."""
    single = {role: _one_column(table, settings, role) for role in _ONE_COLUMN}
    several = {role: _columns(table, settings, role) for role in ("features", *_READ_AS_TEXT)}
    derived = dict(settings.derive)
    file_weights = ROW_WEIGHTS in table.frame and ROW_WEIGHTS not in several["ignore"]
    if file_weights and single["weights"] is None:
        single["weights"] = ROW_WEIGHTS
        text = "rows are weighted as the file says"
        record.append(Decision("weights", ROW_WEIGHTS, text, "--weights names another column"))
    if single["target"] is None and settings.task != "novelty":
        taken = {single[role] for role in (*_NEVER_PREDICTORS, "time")}
        taken.update(*(several[role] for role in ("ignore", "id", "text", "smiles")))
        free = [name for name in table.names if name not in taken and name not in derived]
        single["target"] = _default_target(table, free, record)
    _refuse_two_roles(single, settings)
    _refuse_derived_leak(table, single["target"], derived)

    barred = {ROW_WEIGHTS, *(single[role] for role in _NEVER_PREDICTORS)}
    barred.update(several["id"], several["ignore"])
    chosen = set(several["features"] if settings.features else table.names)
    chosen.update(several["text"], several["smiles"], derived)
    for name, forms in table.form_columns.items():  # the forms of a target would give it away
        (chosen if name in chosen and name not in barred else barred).add(forms)
    roles = Roles(
        **single,
        categorical=several["categorical"],
        text=[name for name in several["text"] if name not in barred],
        smiles=[name for name in several["smiles"] if name not in barred],
        id=[name for name in several["id"] if name != single["target"]],
        predictors=[name for name in table.names if name in chosen and name not in barred],
        scaffolds=keyword_of("group", table, settings) == "scaffold",
        derived=derived,
    )
    if roles.scaffolds and not roles.smiles:
        raise SvmError("scaffolds need molecules", "--group", "name their column with --smiles")
    return roles


def _one_column(table: Table, settings: Settings, role: str) -> str | None:
    typed = getattr(settings, role)
    if not typed or keyword_of(role, table, settings):
        return None
    return find_column(typed, table.names, f"{table.source}, {option_name(role)}")


def _columns(table: Table, settings: Settings, role: str) -> list[str]:
    patterns = getattr(settings, role)
    if not patterns:
        return []
    where = f"{table.source}, {option_name(role)}"
    return select_columns(patterns, table.names, table.kinds, where)


def _default_target(table: Table, free: list[str], record: list[Decision]) -> str:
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
    record.append(Decision("target", target, f"target: {target}, {reason}", "--target changes it"))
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


def _refuse_derived_leak(table: Table, target: str | None, derived: dict[str, str]) -> None:
    """Refuse a predictor that is computed from the target, or a target from other columns."""
    if target in derived:
        cure = "name a column of the data"
        raise SvmError(f"{target} is derived, and so cannot be the target", "--target", cure)
    given = [name for name in table.frame if name not in derived]
    for name, tree in bind(derived.items(), given).items():
        if target in sources(tree):
            what = f"{name} reads the target {target}, which new rows will not have"
            raise SvmError(what, "--derive", "use other columns, or name another --target")


def _chosen_predictors(table: Table, roles: Roles, settings: Settings) -> set[str]:
    """Return the columns that the user asked for as predictors, which no inference removes."""
    chosen = {*roles.categorical, *roles.text, *roles.smiles, *roles.derived}
    for step in settings.recipe or ():
        if step.name in ("tfidf", "fingerprint", "categorical") and step.settings.get("columns"):
            chosen.update(select_columns(step.settings["columns"], table.names, strict=False))
    if settings.features:
        chosen.update(roles.predictors)
    return chosen


def with_group(table: Table, roles: Roles, name: str, settings: Settings) -> Roles:
    """Make a column the group. It is then no predictor, unless the user chose it as one."""
    if name in _chosen_predictors(table, roles, settings):
        return replace(roles, group=name)
    predictors = [other for other in roles.predictors if other != name]
    ids = [*roles.id, *identifiers(table, [name])]
    return replace(roles, group=name, predictors=predictors, id=ids)


def find_predictors(
    table: Table, roles: Roles, settings: Settings, record: list[Decision]
) -> Roles:
    """Take what looks like an identifier out of the predictors, unless the user chose it."""
    chosen = _chosen_predictors(table, roles, settings)
    offered = roles.predictors
    if settings.task == "novelty" and not settings.features:
        offered = [name for name in offered if name.casefold() not in TARGET_NAMES]
        for name in sorted({*roles.predictors} - {*offered}):
            text = f"left out, as novelty detection has no target: {name}"
            record.append(Decision("label", name, text, "--features uses it", "warning"))
    given = {*chosen, *roles.id, roles.time, *_columns(table, settings, "ignore")}
    given.update(getattr(roles, role) for role in _NEVER_PREDICTORS)
    found = identifiers(table, [name for name in table.frame if name not in given])
    predictors = [name for name in offered if name not in found]
    if not predictors:
        predictors = [name for name in offered if found[name] == COUNTER][-1:]
    used = set(predictors)
    record.extend(_identifier_decisions(table, set(offered) - chosen, found, used))
    ids = {*roles.id, *found}
    return replace(
        roles,
        predictors=predictors,
        categorical=[name for name in roles.categorical if name in used],
        id=[name for name in table.names if name in ids and name not in used],
    )


def _identifier_decisions(
    table: Table, offered: set[str], found: dict[str, str], used: set[str]
) -> Iterator[Decision]:
    for name, kind in zip(table.names, table.kinds, strict=True):
        if name not in offered:
            continue
        if kind == "text" and is_free_text(table.frame[name]):
            role = "as categories" if name in used else "as an identifier"
            text = f"{name} looks like free text, but is taken {role}"
            yield Decision("free text", name, text, "--text uses its words", "warning")
        elif name not in used:
            text = f"identifier: {name}, {found[name]}"
            yield Decision("identifier", name, text, "--features makes it a predictor", "warning")
