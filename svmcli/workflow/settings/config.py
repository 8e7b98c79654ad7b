"""Settings from a config file and from options, checked, with the place of each."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

from svmcli.errors import SvmError, suggestion
from svmcli.files.yaml import Document, Keys, read_yaml
from svmcli.steps import STEPS, recipe_axes
from svmcli.values import FLAG, refusal
from svmcli.workflow.settings.applicability import kernel_of, obstacle
from svmcli.workflow.settings.axes import SearchAxis, crossed, is_axis, read_axis
from svmcli.workflow.settings.declared import (
    MAX_CANDIDATES,
    SETTINGS,
    Settings,
    option_name,
    settings_in,
)
from svmcli.workflow.settings.values import CLASSIC, PATH

SEARCH_FOLDS = 10
_NAMES = {key.casefold(): name for name, each in SETTINGS.items() for key in (name, *each.keys)}
_BLOCK_SETTINGS = settings_in("Kernel", "Loss", "Recipe")


class _Entry(NamedTuple):
    """A value as it was given. `locate` gives the place of a part of it."""

    value: Any
    locate: Callable[[Keys], str]


@dataclass(frozen=True)
class SubGrid:
    """Fixed settings and the axes over them. `places` says where each given setting stands."""

    settings: Settings
    axes: dict[str, SearchAxis]
    places: dict[str, str]

    def variants(self) -> Iterator[tuple[Settings, list[SearchAxis]]]:
        """For each kernel: the settings, less those that do not apply, and the axes that do."""
        kernels = self.axes["kernel"].values if "kernel" in self.axes else [None]
        for kernel in kernels:
            settings = replace(self.settings, kernel=kernel or kernel_of(self.settings))
            idle = {name for name in self.places if obstacle(name, settings)}
            axes = [axis for name, axis in self.axes.items() if name not in {*idle, "kernel"}]
            yield replace(settings, **{name: SETTINGS[name].default for name in idle}), axes


@dataclass(frozen=True)
class Config:
    """settings: what all candidates share. blocks: one, or one for each entry of `grid:`."""

    settings: Settings
    blocks: list[SubGrid]
    path: str | None = None

    def resolved(self, **found: Any) -> "Config":
        """With what the data has settled, such as the task; checked again in that light."""
        blocks = [replace(each, settings=replace(each.settings, **found)) for each in self.blocks]
        return Config(replace(self.settings, **found), blocks, self.path).checked()

    def checked(self) -> "Config":
        """Refuse a setting that applies to no candidate."""
        reasons: dict[tuple[str, str], list[str | None]] = {}
        for block in self.blocks:
            for settings, _ in block.variants():
                probe = replace(block.settings, kernel=settings.kernel)
                for name, where in block.places.items():
                    reasons.setdefault((name, where), []).append(obstacle(name, probe))
        for (name, where), found in reasons.items():
            if all(found):
                raise SvmError(f"{name} does not apply {found[0]}", where, "leave it out")
        return self

    def candidates(self) -> list[Settings]:
        """The full grid, with the first axis changing slowest."""
        self.check_size()
        variants = (variant for block in self.blocks for variant in block.variants())
        return [each for settings, axes in variants for each in crossed(settings, axes)]

    def check_size(self) -> None:
        variants = (variant for block in self.blocks for variant in block.variants())
        total = sum(prod(len(axis.values) for axis in axes) for _, axes in variants)
        if total > MAX_CANDIDATES:
            raise SvmError(
                f"the grid has {total:,} candidates, and the limit is {MAX_CANDIDATES:,}",
                self.path,
                "shorten the axes, or use --search random",
            )


def configure(
    options: Mapping[str, Any],
    path: str | os.PathLike[str] | None = None,
    search: bool = False,
) -> Config:
    """Read a config file, if any, and the options that win over it.

    search: allow axes, `grid:` and the settings of a search, and cross-validate by default.
    """
    if not isinstance(path, str | os.PathLike | None):
        cure = "give settings as keywords, and the target as a column of the data, with target="
        raise SvmError(refusal(path, "a file name").what, "config", cure)
    file = None if path is None else os.fspath(path)
    shared, grid = ({}, []) if file is None else _file_entries(read_yaml(file))
    given = {}
    for key, value in options.items():
        if value is not None:
            name = _setting_name(key, None)
            given[name] = _Entry(value, lambda _, name=name: option_name(name))  # type: ignore[misc]
    if grid and not search:
        raise SvmError("a grid needs a search", file, "use svm tune")
    top = _block(shared | given, search)
    blocks = [_block(shared | entries | given, search) for entries in grid] or [top]
    return Config(top.settings, blocks, file).checked()


def relocated(entries: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Entries for a config at `path`, whose `data` is relative to it wherever links have put it."""
    data = entries.get("data", "-")
    if "-" in (data, path) or os.path.isabs(data):
        return dict(entries)
    folder, name = os.path.split(data)
    start = os.path.realpath(os.path.dirname(path))
    return {**entries, "data": os.path.relpath(os.path.join(os.path.realpath(folder), name), start)}


def _setting_name(key: str, where: str | None) -> str:
    name = _NAMES.get("_".join(key.casefold().replace("-", " ").split()))
    if key == "grid":
        raise SvmError("a grid stands only at the top level of a config file", where)
    if name is None:
        raise SvmError(f"there is no setting {key}", where, suggestion(key, [*SETTINGS, "grid"]))
    return name


def _file_entries(document: Document) -> tuple[dict[str, _Entry], list[dict[str, _Entry]]]:
    """The top-level entries, and those of each block of `grid:`."""
    top = {} if document.data is None else document.data
    grid = (top.pop("grid", None) or []) if isinstance(top, dict) else []
    shared = _entries(document, top, ())
    blocks = []
    for at, block in enumerate(grid if isinstance(grid, list) else [grid]):
        keys = ("grid", at) if isinstance(grid, list) else ("grid",)
        blocks.append(_entries(document, block, keys))
        for name, entry in blocks[-1].items():
            if name not in _BLOCK_SETTINGS:
                what = f"{name} must be the same for the whole grid"
                raise SvmError(what, entry.locate(()), "move it to the top level")
    return shared, blocks


def _entries(document: Document, mapping: Any, keys: Keys) -> dict[str, _Entry]:
    if not isinstance(mapping, dict):
        cure = "write one setting a line, such as 'cost: 10'"
        raise SvmError("this is no list of settings", document.where(keys), cure)
    entries = {}
    for key, value in mapping.items():
        at = (*keys, key)
        name = _setting_name(key, document.where(at))
        if name in entries:
            raise SvmError(f"{name} is given twice", document.where(at), "keep one")
        if value is None:
            continue
        if SETTINGS[name].kind.textual:
            value = _as_written(document, value, at)
        if SETTINGS[name].kind is PATH and isinstance(value, str) and value != "-":
            value = os.path.join(os.path.dirname(document.source), os.path.expanduser(value))
        entries[name] = _Entry(value, lambda path, at=at: document.where((*at, *path)))  # type: ignore[misc]
    return entries


def _as_written(document: Document, value: Any, keys: Keys) -> Any:
    if isinstance(value, list):
        return [document.written.get((*keys, at), item) for at, item in enumerate(value)]
    return document.written.get(keys, value)


def _block(entries: dict[str, _Entry], search: bool) -> SubGrid:
    values: dict[str, Any] = {"cv": SEARCH_FOLDS} if search and "fold_column" not in entries else {}
    axes = {}
    places = {}
    for name, entry in entries.items():
        setting = SETTINGS[name]
        where = entry.locate(())
        if setting.group == "Search" and not search:
            raise SvmError(f"{name} belongs to a search", where, "use svm tune, or leave it out")
        if name == "recipe" and setting.read(entry.value, where) == CLASSIC:
            values |= {"recipe": None, "classic_recipe": True}
            found = []
        elif name == "recipe":
            values[name], found = _recipe(setting.read(entry.value, where), entry.locate)
        elif setting.axis and is_axis(entry.value, setting.kind):
            found = [read_axis(name, entry.value, setting.kind.read, setting.kind.whole, where)]
            values[name] = found[0].values[0]
        else:
            values[name] = setting.read(entry.value, where)
            found = []
        for axis in found:
            if search:
                axes[axis.name] = axis
            elif len(axis.values) > 1:
                what = f"{axis.name} has several values"
                raise SvmError(what, where, "give one, or compare them with svm tune")
        # Switching off what is off anyway asks for nothing, and nor does an empty list.
        if not (
            (setting.kind is FLAG or setting.default == ()) and values[name] == setting.default
        ):
            places[name] = where
    return SubGrid(Settings(**values), axes, places)


def _recipe(
    entries: Any, locate: Callable[[Keys], str]
) -> tuple[tuple[Any, ...], list[SearchAxis]]:
    """The steps, each axis at its first value, and the axes."""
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
