"""Axes: the values that a search tries for a setting of the model or of a step."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from svmcli.errors import SvmError, suggestion
from svmcli.settings.declared import MAX_CANDIDATES, Candidate
from svmcli.settings.values import CLASS_WEIGHT
from svmcli.values import (
    ValueType,
    choice,
    count,
    is_list,
    number,
    split_list,
)

DEFAULT_STEPS = 5
_RANGE_KINDS = {
    "from": number(),
    "to": number(),
    "steps": count(1, MAX_CANDIDATES),
    "scale": choice("linear", "log"),
}


class Span(NamedTuple):
    """A continuous range, for the searches that draw from all of it and not only from its steps."""

    low: float
    high: float
    log: bool
    whole: bool


@dataclass(frozen=True)
class SearchAxis:
    """The values that a search tries for one setting.

    name: the setting, or `step.setting` for one of a recipe step.
    span: the range that the values were taken from, if they were not listed.
    step: for a step's setting, the step's position in the recipe and the setting's name.
    """

    name: str
    values: tuple[Any, ...]
    span: Span | None = None
    step: tuple[int, str] | None = None

    def assign(self, candidate: Candidate, value: Any) -> Candidate:
        """Return the candidate with this axis set to `value`."""
        if self.step is None:
            return replace(candidate, **{self.name: value})
        position, key = self.step
        steps = list(candidate.recipe or ())
        steps[position] = steps[position].changed(**{key: value})
        return replace(candidate, recipe=tuple(steps))


def crossed(candidate: Candidate, axes: Iterable[SearchAxis]) -> list[Candidate]:
    """Return every combination, with the first axis changing slowest."""
    candidates = [candidate]
    for axis in axes:
        candidates = [axis.assign(each, value) for each in candidates for value in axis.values]
    return candidates


def is_axis(value: Any, kind: ValueType) -> bool:
    """Return whether a value is a list, a range or text with commas. `a=2,b=1` is one value."""
    if isinstance(value, Mapping):
        return kind is not CLASS_WEIGHT
    if isinstance(value, str):
        return "," in value and "=" not in value and not value.startswith('{"')
    return is_list(value)


def read_axis(
    name: str, written: Any, read: Callable[[Any], Any], whole: bool, where: str
) -> SearchAxis:
    """Return the axis for a list or a range. `read` checks a value; `whole` rounds the steps."""
    try:
        span = None
        if isinstance(written, Mapping):
            span, written = _read_range(written, whole)
        values = tuple(dict.fromkeys(map(read, split_list(written))))
    except SvmError as error:
        raise SvmError(error.what, where, error.cure) from None
    if not values:
        raise SvmError("the list is empty", where, "give at least one value")
    return SearchAxis(name, values, span)


def _read_range(written: Mapping[str, Any], whole: bool) -> tuple[Span, list[float]]:
    """Return the span of `{from: 1, to: 100, steps: 5, scale: log}`, and its steps."""
    given: dict[str, Any] = {"steps": DEFAULT_STEPS, "scale": "linear"}
    for key, value in written.items():
        if key not in _RANGE_KINDS:
            raise SvmError(f"a range has no key {key}", cure=suggestion(str(key), _RANGE_KINDS))
        try:
            given[key] = _RANGE_KINDS[key].read(value)
        except SvmError as error:
            raise SvmError(f"{key} of the range: {error.what}", cure=error.cure) from None
    if not {"from", "to"} <= given.keys():
        raise SvmError("a range needs from and to", cure="write {from: 1, to: 100, steps: 5}")
    start = given["from"]
    stop = given["to"]
    span = Span(min(start, stop), max(start, stop), given["scale"] == "log", whole)
    if span.log and span.low <= 0:
        raise SvmError("a range on the log scale must lie above 0")
    spaced = np.geomspace if span.log else np.linspace
    values = spaced(start, stop, given["steps"]).tolist()
    # Twelve digits make 0.25 * 2**k come out exact.
    return span, [round(value) if whole else float(f"{value:.12g}") for value in values]
