"""Read and check the settings of a config file and of options, keeping the place of each."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

from svmcli.errors import SvmError, suggestion
from svmcli.files.yaml import Document, Keys, read_yaml
from svmcli.settings.applicability import check_local, kernel_of, loss_of, why_inapplicable
from svmcli.settings.axes import SearchAxis, crossed, is_axis, read_axis
from svmcli.settings.declared import (
    CANDIDATE_SETTINGS,
    MAX_CANDIDATES,
    SETTINGS,
    Candidate,
    MemberSettings,
    Settings,
    option_name,
)
from svmcli.settings.values import CLASSIC, PATH
from svmcli.steps import STEPS, StepSpec, recipe_axes
from svmcli.svm import find_formulation
from svmcli.values import FLAG, above_zero, refusal

DEFAULT_SEARCH_FOLDS = 10
DEFAULT_QUANTILE = 0.5

# Each way to write a config key, in lower case, and the setting that it names.
_SETTING_OF_KEY = {
    key.casefold(): name for name, option in SETTINGS.items() for key in (name, *option.keys)
}
# The axes that decide which other settings apply.
_BRANCHING_AXES = ("local", "kernel", "loss")

Locate = Callable[[Keys], str]


class _Entry(NamedTuple):
    """A value as it was given. `locate` returns the place of a part of it, for messages."""

    value: Any
    locate: Locate


@dataclass(frozen=True)
class SubGrid:
    """Fixed settings and the axes over them: a whole config, or one block of its `grid:`.

    places: where each setting that the user gave stands, by its name.
    switched_off: the settings that were given as false or empty, which is their default anyway.
    """

    settings: Settings
    axes: dict[str, SearchAxis]
    places: dict[str, str]
    switched_off: frozenset[str]

    def branches(self) -> list[Settings]:
        """Return the settings for each combination of the branching axes."""
        if self.settings.members:
            return [self.settings]
        axes = [self.axes[name] for name in _BRANCHING_AXES if name in self.axes]
        branches = map(self.settings.with_candidate, crossed(self.settings.candidate, axes))
        return [replace(each, kernel=kernel_of(each)) for each in branches]

    def variants(self) -> Iterator[tuple[Settings, list[SearchAxis]]]:
        """Yield each branch without the settings that do not apply, and with the axes that do."""
        for settings in self.branches():
            unused = {name for name in self.places if not _applies(name, settings)}
            unused.discard("quantile")  # The metrics need it, whatever the loss.
            skipped = {*unused, *_BRANCHING_AXES}
            axes = [axis for name, axis in self.axes.items() if name not in skipped]
            yield replace(settings, **{name: SETTINGS[name].default for name in unused}), axes


def _applies(name: str, settings: Settings) -> bool:
    return any(why_inapplicable(name, member) is None for member, _ in settings.weighted_members())


@dataclass(frozen=True)
class Config:
    """The checked settings of one command.

    settings: what all candidates share.
    blocks: one sub-grid, or one for each entry of `grid:`.
    path: the config file, if there is one.
    search: whether the command is `tune`.
    """

    settings: Settings
    blocks: list[SubGrid]
    path: str | None = None
    search: bool = False

    def resolved(self, **inferred: Any) -> "Config":
        """Return the config with what the data has settled, such as the task, checked again."""
        blocks = [
            replace(block, settings=replace(block.settings, **inferred)) for block in self.blocks
        ]
        return replace(self, settings=replace(self.settings, **inferred), blocks=blocks).checked()

    def gives(self, name: str) -> bool:
        """Return whether the user gave this setting, for all candidates or for some."""
        return any(name in block.places or name in block.switched_off for block in self.blocks)

    def checked(self) -> "Config":
        """Return the config itself, or refuse a setting that applies to no candidate."""
        reasons: dict[tuple[str, str], list[str | None]] = {}
        for block in self.blocks:
            for branch in block.branches():
                for settings, _ in branch.weighted_members():
                    for name, where in block.places.items():
                        reasons.setdefault((name, where), []).append(
                            why_inapplicable(name, settings)
                        )
        for (name, where), found in reasons.items():
            if all(found):
                raise SvmError(f"{name} does not apply {found[0]}", where, "leave it out")
        for block in self.blocks:
            for branch in block.branches():
                _check_members(branch, block.places)
        return self

    def single(self) -> Settings:
        """Return the settings of the first or only model, without those that do not apply to it."""
        return next(self.blocks[0].variants())[0]

    def candidates(self) -> list[Candidate]:
        """Return the full grid, with the first axis changing slowest."""
        self.check_size()
        variants = (variant for block in self.blocks for variant in block.variants())
        return [each for settings, axes in variants for each in crossed(settings.candidate, axes)]

    def check_size(self) -> None:
        """Refuse a grid of more than `MAX_CANDIDATES`, without building it."""
        variants = (variant for block in self.blocks for variant in block.variants())
        total = sum(prod(len(axis.values) for axis in axes) for _, axes in variants)
        if total > MAX_CANDIDATES:
            raise SvmError(
                f"the grid has {total:,} candidates, and the limit is {MAX_CANDIDATES:,}",
                self.path,
                "shorten the axes, or use --search random",
            )


def _check_members(settings: Settings, places: Mapping[str, str]) -> None:
    """Refuse a loss that the task lacks, and a member's own setting that does not apply to it."""
    members = [member for member, _ in settings.weighted_members()]
    for member in members:
        check_local(member)
    for member in members if settings.task else ():
        try:
            find_formulation(member.task or "", loss_of(member))
        except SvmError as error:
            raise SvmError(
                error.what, places.get("loss") or places["members"], error.cure
            ) from None
    if not settings.members:
        return
    for number, (own, member) in enumerate(zip(settings.members, members, strict=True), 1):
        for name in own.values:
            reason = why_inapplicable(name, member) if name in SETTINGS else None
            if reason:
                what = f"{name} of member {number} does not apply {reason}"
                raise SvmError(what, places["members"], "leave it out")


def configure(
    options: Mapping[str, Any],
    path: str | os.PathLike[str] | None = None,
    search: bool = False,
) -> Config:
    """Read a config file, if there is one, and the options, which win over it.

    search: allow axes, `grid:` and the settings of a search, and cross-validate by default.
    """
    if not isinstance(path, str | os.PathLike | None):
        cure = "give settings as keywords, and the target as a column of the data, with target="
        raise SvmError(refusal(path, "a file name").what, "config", cure)
    file = None if path is None else os.fspath(path)
    shared: dict[str, _Entry] = {}
    grid: list[dict[str, _Entry]] = []
    if file is not None:
        shared, grid = _file_entries(read_yaml(file))
    given = {}
    for key, value in options.items():
        if value is not None:
            name = _setting_name(key, None)
            given[name] = _Entry(value, partial(_option_place, name))
    if grid and not search:
        raise SvmError("a grid needs a search", file, "use svm tune")
    top = _sub_grid(shared | given, search)
    blocks = [_sub_grid(shared | entries | given, search) for entries in grid] or [top]
    return Config(top.settings, blocks, file, search).checked()


def relocated(entries: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Return the entries for a config file at `path`, with `data` relative to its real folder."""
    data = entries.get("data", "-")
    if "-" in (data, path) or os.path.isabs(data):
        return dict(entries)
    folder, name = os.path.split(data)
    absolute = os.path.join(os.path.realpath(folder), name)
    try:
        return {
            **entries,
            "data": os.path.relpath(absolute, os.path.realpath(os.path.dirname(path))),
        }
    except ValueError:  # On Windows, no relative path leads to another drive.
        return {**entries, "data": absolute}


def _option_place(name: str, keys: Keys) -> str:
    return option_name(name)


def _place_below(locate: Locate, parent: Keys, keys: Keys) -> str:
    return locate((*parent, *keys))


def _setting_name(key: str, where: str | None) -> str:
    """Return the setting that a key names, in any letter case and with - or _."""
    name = _SETTING_OF_KEY.get("_".join(key.casefold().replace("-", " ").split()))
    if key == "grid":
        raise SvmError("a grid stands only at the top level of a config file", where)
    if name is None:
        raise SvmError(f"there is no setting {key}", where, suggestion(key, [*SETTINGS, "grid"]))
    return name


def _file_entries(document: Document) -> tuple[dict[str, _Entry], list[dict[str, _Entry]]]:
    """Return the top-level entries of a config file, and those of each block of its `grid:`."""
    top = {} if document.data is None else document.data
    grid = (top.pop("grid", None) or []) if isinstance(top, dict) else []
    shared = _mapping_entries(document, top, ())
    blocks = []
    for index, block in enumerate(grid if isinstance(grid, list) else [grid]):
        keys = ("grid", index) if isinstance(grid, list) else ("grid",)
        entries = _mapping_entries(document, block, keys)
        _check_candidate_settings(entries, "the whole grid")
        blocks.append(entries)
    return shared, blocks


def _check_candidate_settings(entries: Mapping[str, _Entry], whole: str) -> None:
    for name, entry in entries.items():
        if name not in CANDIDATE_SETTINGS:
            what = f"{name} must be the same for {whole}"
            raise SvmError(what, entry.locate(()), "move it to the top level")


def _mapping_entries(document: Document, mapping: Any, parent: Keys) -> dict[str, _Entry]:
    """Return the entries of the mapping that stands at `parent` in a config file."""
    if not isinstance(mapping, dict):
        cure = "write one setting a line, such as 'cost: 10'"
        raise SvmError("this is no list of settings", document.where(parent), cure)
    entries = {}
    for key, value in mapping.items():
        keys = (*parent, key)
        name = _setting_name(key, document.where(keys))
        if name in entries:
            raise SvmError(f"{name} is given twice", document.where(keys), "keep one")
        if value is None:
            continue
        if SETTINGS[name].kind.textual:
            value = _as_written(document, value, keys)
        if SETTINGS[name].kind is PATH and isinstance(value, str) and value != "-":
            value = os.path.join(os.path.dirname(document.source), os.path.expanduser(value))
        entries[name] = _Entry(value, partial(_place_below, document.where, keys))
    return entries


def _as_written(document: Document, value: Any, keys: Keys) -> Any:
    """Return the text of a value that YAML has read as a number or a flag, such as `01`."""
    if isinstance(value, list):
        return [document.written.get((*keys, index), item) for index, item in enumerate(value)]
    return document.written.get(keys, value)


def _sub_grid(entries: Mapping[str, _Entry], search: bool) -> SubGrid:
    values, axes = _read_entries(entries, search)
    if search and "fold_column" not in entries:
        values.setdefault("cv", DEFAULT_SEARCH_FOLDS)
    if "quantile" in (axes["loss"].values if "loss" in axes else [values.get("loss")]):
        values.setdefault("quantile", DEFAULT_QUANTILE)
    places = {}
    for name, entry in entries.items():
        option = SETTINGS[name]
        # Switching off what is off anyway asks for nothing, and nor does an empty list.
        is_switch_or_list = option.kind is FLAG or (option.default == () and name != "members")
        if name in axes or not (is_switch_or_list and values[name] == option.default):
            places[name] = entry.locate(())
    return SubGrid(Settings(**values), axes, places, frozenset(entries.keys() - places.keys()))


def _read_entries(
    entries: Mapping[str, _Entry], search: bool
) -> tuple[dict[str, Any], dict[str, SearchAxis]]:
    """Return the fields of `Settings`, each axis at its first value, and the axes by name."""
    values: dict[str, Any] = {}
    axes = {}
    for name, entry in entries.items():
        option = SETTINGS[name]
        where = entry.locate(())
        if option.group == "Search" and not search:
            raise SvmError(f"{name} belongs to a search", where, "use svm tune, or leave it out")
        own_axes: list[SearchAxis] = []
        if name == "recipe":
            written = option.read(entry.value, where)
            values["classic_recipe"] = written == CLASSIC
            values[name] = None
            if written != CLASSIC:
                values[name], own_axes = _read_recipe(written, entry.locate)
        elif name == "members":
            values |= _read_members(option.read(entry.value, where), entry.locate, search)
        elif option.axis and is_axis(entry.value, option.kind):
            own_axes = [read_axis(name, entry.value, option.kind.read, option.kind.whole, where)]
            values[name] = own_axes[0].values[0]
        else:
            values[name] = option.read(entry.value, where)
        for axis in own_axes:
            if search:
                axes[axis.name] = axis
            elif len(axis.values) > 1:
                what = f"{axis.name} has several values"
                raise SvmError(what, where, "give one, or compare them with svm tune")
    return values, axes


def _read_members(
    written: int | list[Mapping[str, Any]], locate: Locate, search: bool
) -> dict[str, Any]:
    """Return a search's `max_members`, or the `members` that a fit is given."""
    if isinstance(written, int):
        if written > 1 and not search:
            what = "choosing the members belongs to a search"
            raise SvmError(what, locate(()), f"use svm tune --members {written}")
        return {"max_members": written}
    if search:
        what = "a search chooses the members itself"
        raise SvmError(what, locate(()), "give their number, or use svm fit")
    members = []
    for index, mapping in enumerate(written):
        entries = {}
        weight = 1.0
        for key, value in mapping.items():
            locate_entry = partial(_place_below, locate, (index, key))
            if key == "weight":
                weight = above_zero().check(value, locate_entry(()))
            elif value is not None:
                entries[_setting_name(str(key), locate_entry(()))] = _Entry(value, locate_entry)
        _check_candidate_settings(entries, "all members")
        members.append(MemberSettings(_read_entries(entries, search=False)[0], weight))
    return {"members": tuple(members)}


def _read_recipe(entries: Any, locate: Locate) -> tuple[tuple[StepSpec, ...], list[SearchAxis]]:
    """Return the steps of a written recipe, each axis at its first value, and the axes."""
    steps, written = recipe_axes(entries, locate)
    axes: list[SearchAxis] = []
    for (position, key), values in written.items():
        step = steps[position].name
        declared = STEPS[step].declared()[key]
        name = f"{step}.{key}"
        if any(axis.name == name for axis in axes):
            name = f"{step}{position + 1}.{key}"
        axis = read_axis(
            name,
            values,
            partial(declared.check, f"{key} of {step}"),
            declared.type is int,
            locate((position, step, key)),
        )
        steps[position] = steps[position].changed(**{key: axis.values[0]})
        axes.append(replace(axis, step=(position, key)))
    return tuple(steps), axes
