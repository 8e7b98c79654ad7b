"""A recipe as it is written, before anything is learned: steps and their checked settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from svmcli.errors import SvmError, suggestion
from svmcli.steps.catalog import STEPS
from svmcli.steps.engine.setting import Setting

# Far more steps than any real recipe has, so that a runaway config is refused quickly.
MAX_STEPS = 1000

Locate = Callable[[tuple[int | str, ...]], str | None]
"""Maps a path in the recipe, such as (2, "corr", "threshold"), to its place in a file."""


@dataclass(frozen=True)
class StepSpec:
    """A step's name and the settings that were given; the others keep their defaults."""

    name: str
    settings: dict[str, Any] = field(hash=False)

    def resolved(self) -> dict[str, Any]:
        """Return every setting of the step, with the defaults filled in."""
        declared = STEPS[self.name].declared()
        return {key: setting.default for key, setting in declared.items()} | self.settings

    def changed(self, **settings: Any) -> "StepSpec":
        """Return the same step with other settings, as a search tries them."""
        return step_spec(self.name, **(self.settings | settings))

    def entry(self) -> str | dict[str, Any]:
        """Return the step as a config holds it; `parse_recipe` reads it back."""
        return {self.name: dict(self.settings)} if self.settings else self.name


def step_spec(name: str, /, **settings: Any) -> StepSpec:
    """Return one checked step, as in `step_spec("corr", threshold=0.8)`."""
    return parse_recipe([{name: settings}])[0]


def parse_recipe(entries: Any, locate: Locate = lambda path: None) -> list[StepSpec]:
    """Check a config's `recipe:`, whose entries are `name` or `{name: {setting: value}}`."""
    specs = []
    for index, name, given in _entries(entries, locate):
        settings = {}
        for key, value in given.items():
            where = locate((index, name, key))
            settings[key] = _setting(name, key, where).check(f"{key} of {name}", value, where)
        specs.append(StepSpec(name, settings))
    return specs


def recipe_axes(
    entries: Any, locate: Locate = lambda path: None
) -> tuple[list[StepSpec], dict[tuple[int, str], Any]]:
    """Split a grid's `recipe:` into its fixed part and its axes.

    An axis maps (index of the step, setting) to the list or range as it was written. The search
    expands it and passes each value to `StepSpec.changed`, which checks it.
    """
    fixed = []
    axes = {}
    for index, name, given in _entries(entries, locate):
        for key, value in given.items():
            setting = _setting(name, key, locate((index, name, key)))
            if isinstance(value, list | tuple | Mapping) and not setting.is_list:
                axes[index, key] = value
        fixed.append({name: {key: given[key] for key in given if (index, key) not in axes}})
    return parse_recipe(fixed, locate), axes


def _entries(entries: Any, locate: Locate) -> list[tuple[int, str, Mapping[str, Any]]]:
    """Return each entry's position, step name and settings as they were written."""
    if isinstance(entries, str) or not isinstance(entries, Sequence):
        raise SvmError("a recipe is a list of steps", locate(()), "start each step with '- '")
    if len(entries) > MAX_STEPS:
        raise SvmError(f"a recipe has at most {MAX_STEPS} steps, not {len(entries)}", locate(()))
    return [(index, *_entry(entry, locate((index,)))) for index, entry in enumerate(entries)]


def _entry(entry: Any, where: str | None) -> tuple[str, Mapping[str, Any]]:
    cure = "write a step as '- nzv' or '- corr: {threshold: 0.8}'"
    if isinstance(entry, str):
        entry = {entry: None}
    if not isinstance(entry, Mapping) or len(entry) != 1:
        raise SvmError("each entry of a recipe is one step", where, cure)
    ((name, given),) = entry.items()
    if name not in STEPS:
        raise SvmError(f"there is no step {name}", where, suggestion(str(name), STEPS))
    if given is not None and not isinstance(given, Mapping):
        raise SvmError(f"the settings of {name} need names", where, cure)
    return name, given or {}


def _setting(step: str, key: str, where: str | None) -> Setting:
    declared = STEPS[step].declared()
    if key not in declared:
        raise SvmError(
            f"the step {step} has no setting {key}", where, suggestion(str(key), declared)
        )
    return declared[key]
